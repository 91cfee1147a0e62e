//! Listing a function's instructions, with the source lines that they came from.

use std::collections::BTreeSet;

use super::objdump::{CodeRange, Instructions};
use super::source::SourceFiles;
use super::{Line, Listing};
use crate::profile::{FrameId, Tables};
use crate::symbols::binary::LineTable;

/// The symbol around `frame`, unless its instructions belong to the function it was inlined into.
fn range_of(frame: FrameId, tables: &Tables) -> Option<CodeRange> {
    let symbol =
        tables.symbol_of(frame).filter(|it| it.len > 0 && tables[frame].inlined_into.is_none())?;
    Some(CodeRange { start: symbol.start, end: symbol.start.saturating_add(symbol.len) })
}

/// The symbols around `frames`. Static functions of one name are one function with several.
pub fn ranges(tables: &Tables, frames: &[FrameId]) -> BTreeSet<CodeRange> {
    frames.iter().filter_map(|&frame| range_of(frame, tables)).collect()
}

pub struct Lister<'a> {
    pub tables: &'a Tables,
    pub instructions: &'a Instructions,
    pub lines: Option<&'a LineTable>,
    /// Without them, a source line is named but not quoted.
    pub sources: Option<&'a mut SourceFiles>,
}

impl Lister<'_> {
    pub fn listings(&mut self, frames: &[FrameId], context: usize) -> Vec<Listing> {
        let ranges = ranges(self.tables, frames);
        ranges.into_iter().filter_map(|range| self.listing(range, frames, context)).collect()
    }

    fn listing(&mut self, range: CodeRange, frames: &[FrameId], context: usize) -> Option<Listing> {
        let (tables, instructions) = (self.tables, self.instructions.get(&range)?);
        let mut frames_of = vec![Vec::new(); instructions.len()];
        for &frame in frames.iter().filter(|&&frame| range_of(frame, tables) == Some(range)) {
            // A caller's address is somewhere within its call instruction.
            let after = instructions.partition_point(|it| it.address <= tables[frame].vaddr);
            frames_of.get_mut(after.saturating_sub(1))?.push(frame);
        }
        let sampled: Vec<usize> =
            (0..frames_of.len()).filter(|&i| !frames_of[i].is_empty()).collect();
        let is_shown = |index: usize| {
            let nearest = sampled.partition_point(|it| it.saturating_add(context) < index);
            sampled.get(nearest).is_some_and(|it| it.abs_diff(index) <= context)
        };

        let (mut lines, mut last_origin) = (Vec::new(), None);
        for (index, (instruction, frames)) in instructions.iter().zip(frames_of).enumerate() {
            if !is_shown(index) {
                if index == 0 || is_shown(index - 1) {
                    lines.push(Line::gap());
                }
                last_origin = None;
                continue;
            }
            let origin = self.origin(instruction.address);
            if origin != last_origin {
                lines.extend(origin.as_deref().map(Line::remark));
                last_origin = origin;
            }
            let (label, text) = (format!("{:x}", instruction.address), instruction.text.clone());
            lines.push(Line { label, text, frames });
        }
        Some(Listing { title: format!("assembly, {:#x} to {:#x}", range.start, range.end), lines })
    }

    /// The source line that the instruction at `address` came from.
    fn origin(&mut self, address: u64) -> Option<String> {
        let frame = self.lines?.frames(address).ok()?.into_iter().next()?;
        let (file, line) = (frame.file?, frame.line);
        let name = file.rsplit(['/', '\\']).next()?;
        let unit = (self.lines?, address);
        let text =
            self.sources.as_mut().and_then(|it| it.line(&file, unit, line)).unwrap_or_default();
        (line > 0).then(|| format!("{name}:{line}  {}", text.trim()).trim_end().to_owned())
    }
}
