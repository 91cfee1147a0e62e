//! Listing a function's instructions, with the source lines that they came from.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::objdump::{CodeRange, Instructions};
use super::source::SourceFiles;
use super::{Line, Listing};
use crate::profile::{FrameId, Tables};
use crate::symbols::Binary;
use crate::symbols::binary::{LineTable, UnwindEntries};

/// The file with a module's instructions.
pub struct Image {
    pub binary: Rc<Binary>,
    unwind_entries: OnceCell<UnwindEntries>,
}

impl Image {
    pub fn new(binary: &Rc<Binary>) -> Image {
        Image { binary: binary.clone(), unwind_entries: OnceCell::new() }
    }

    /// The symbol around `frame`, or else its unwind entry. An inlined function has none, as its
    /// instructions belong to its host.
    pub fn range_of(&self, frame: FrameId, tables: &Tables) -> Option<CodeRange> {
        let entries = || self.unwind_entries.get_or_init(|| UnwindEntries::of(&self.binary.elf));
        let code = match tables.symbol_of(frame) {
            _ if tables[frame].inlined_into.is_some() => return None,
            Some(symbol) => symbol.start..symbol.start.saturating_add(symbol.len),
            None => entries().find(tables[frame].vaddr)?,
        };
        (!code.is_empty()).then_some(CodeRange { start: code.start, end: code.end })
    }

    /// The code around `frames`. Static functions of one name are one function with several symbols.
    pub fn ranges(&self, frames: &[FrameId], tables: &Tables) -> BTreeSet<CodeRange> {
        frames.iter().filter_map(|&frame| self.range_of(frame, tables)).collect()
    }
}

pub struct Lister<'a> {
    pub tables: &'a Tables,
    pub image: &'a Image,
    pub instructions: &'a Instructions,
    pub lines: Option<&'a LineTable>,
    /// Without them, a source line is named but not quoted.
    pub sources: Option<&'a mut SourceFiles>,
}

impl Lister<'_> {
    pub fn listings(&mut self, frames: &[FrameId], context: usize) -> Vec<Listing> {
        let ranges = self.image.ranges(frames, self.tables);
        ranges.into_iter().filter_map(|range| self.listing(range, frames, context)).collect()
    }

    fn listing(&mut self, range: CodeRange, frames: &[FrameId], context: usize) -> Option<Listing> {
        let (tables, instructions) = (self.tables, self.instructions.get(&range)?);
        let mut frames_of = vec![Vec::new(); instructions.len()];
        for &frame in
            frames.iter().filter(|&&frame| self.image.range_of(frame, tables) == Some(range))
        {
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
        let unit = Some((self.lines?, address));
        let text =
            self.sources.as_mut().and_then(|it| it.line(&file, unit, line)).unwrap_or_default();
        (line > 0).then(|| format!("{name}:{line}  {}", text.trim()).trim_end().to_owned())
    }
}
