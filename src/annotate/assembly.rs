//! Listing a function's instructions, with the source lines that they came from.

use std::collections::BTreeSet;

use super::objdump::{CodeRange, Instructions};
use super::source::SourceFiles;
use super::{Line, Listing};
use crate::binary::LineTable;
use crate::profile::shaped::{Catalog, Place, PlaceId};

/// The symbol around `place`, unless its instructions belong to the function it was inlined into.
fn range_of(place: &Place) -> Option<CodeRange> {
    let (start, len) = place.symbol.filter(|&(_, len)| len > 0 && !place.is_inlined)?;
    Some(CodeRange { start, end: start.saturating_add(len) })
}

/// The symbols around `places`. Static functions of one name are one function with several.
pub fn ranges(catalog: &Catalog, places: &[PlaceId]) -> BTreeSet<CodeRange> {
    places.iter().filter_map(|&place| range_of(&catalog[place])).collect()
}

pub struct Lister<'a> {
    pub catalog: &'a Catalog,
    pub instructions: &'a Instructions,
    pub lines: Option<&'a LineTable>,
    /// Without them, a source line is named but not quoted.
    pub sources: Option<&'a mut SourceFiles>,
}

impl Lister<'_> {
    pub fn listings(&mut self, places: &[PlaceId], context: usize) -> Vec<Listing> {
        let ranges = ranges(self.catalog, places);
        ranges.into_iter().filter_map(|range| self.listing(range, places, context)).collect()
    }

    fn listing(&mut self, range: CodeRange, places: &[PlaceId], context: usize) -> Option<Listing> {
        let (catalog, instructions) = (self.catalog, self.instructions.get(&range)?);
        let mut places_of = vec![Vec::new(); instructions.len()];
        for &place in places.iter().filter(|&&place| range_of(&catalog[place]) == Some(range)) {
            // A caller's address is somewhere within its call instruction.
            let after = instructions.partition_point(|it| it.address <= catalog[place].vaddr);
            places_of.get_mut(after.saturating_sub(1))?.push(place);
        }
        let sampled: Vec<usize> =
            (0..places_of.len()).filter(|&i| !places_of[i].is_empty()).collect();
        let is_shown = |index: usize| {
            let nearest = sampled.partition_point(|it| it.saturating_add(context) < index);
            sampled.get(nearest).is_some_and(|it| it.abs_diff(index) <= context)
        };

        let (mut lines, mut last_origin) = (Vec::new(), None);
        for (index, (instruction, places)) in instructions.iter().zip(places_of).enumerate() {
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
            lines.push(Line { label, text, places });
        }
        Some(Listing { title: format!("assembly, {:#x} to {:#x}", range.start, range.end), lines })
    }

    /// The source line that the instruction at `address` came from.
    fn origin(&mut self, address: u64) -> Option<String> {
        let frame = self.lines?.frames(address).ok()?.into_iter().next()?;
        let (file, line) = (frame.file?, frame.line);
        let name = file.rsplit(['/', '\\']).next()?;
        let text = self.sources.as_mut().and_then(|it| it.line(&file, line)).unwrap_or_default();
        (line > 0).then(|| format!("{name}:{line}  {}", text.trim()).trim_end().to_owned())
    }
}
