//! Which instructions ran, and how often: from elements, or from the paths of a branch list.

use std::collections::BTreeMap;
use std::fmt::Display;

use rustc_hash::FxHashMap;

use super::items::{Element, InstructionRun};
use super::waypoint::{self, InstructionSet, Waypoint};
use super::{Listener, Source};
use crate::base::arch::Arch;
use crate::base::bytes::Bytes;
use crate::formats::branch_list::Paths;
use crate::symbols::binary::Elf;
use crate::symbols::{Libraries, LibraryId, Mapping};

/// Instructions that ran one after another, by their addresses in the binary.
#[derive(Clone, Copy)]
pub struct Range {
    pub first: u64,
    pub last: u64,
    /// Where the last one jumps to, if the instruction itself says.
    pub target: Option<u64>,
    pub runs: u64,
    /// How many of the runs ended in a jump.
    pub jumps: u64,
}

/// Counts the ranges that the decoder finds.
#[derive(Default)]
pub struct RangeCounter {
    /// Each with one of its mappings. A binary whose code was missing has no ranges.
    binaries: BTreeMap<LibraryId, (Mapping, FxHashMap<InstructionRun, u64>)>,
}

impl Listener for RangeCounter {
    fn element(&mut self, source: &Source, _: u32, element: &Element, _: &dyn Display) {
        let run = element.run();
        let address = run.map(|it| it.start).or(element.unreadable_address());
        let Some(mapping) = address.and_then(|address| source.mapping(address)) else { return };
        let (_, counts) =
            self.binaries.entry(mapping.library).or_insert((*mapping, FxHashMap::default()));
        if let Some(run) = run {
            let start = source.libraries.vaddr(mapping, run.start);
            *counts.entry(InstructionRun { start, ..run }).or_default() += 1;
        }
    }
}

impl RangeCounter {
    /// For each binary that the trace entered, a mapping of it and its ranges.
    pub fn finish(self, libraries: &Libraries) -> impl Iterator<Item = (Mapping, Vec<Range>)> {
        self.binaries.into_values().map(|(mapping, counts)| {
            let range = |(run, runs): (InstructionRun, u64)| {
                let last = run.start.wrapping_add(run.len);
                let image = libraries.image(mapping.library);
                let end =
                    image.and_then(|it| next_waypoint(&it.elf, last | u64::from(run.is_thumb)));
                let target = end.and_then(|(_, waypoint)| waypoint.target()).map(|it| it & !1);
                let jumps = if run.ends_in_jump { runs } else { 0 };
                Range { first: run.start, last, target, runs, jumps }
            };
            (mapping, counts.into_iter().map(range).collect())
        })
    }
}

/// Follows `paths` through the code of `elf`. `vaddr` says where in it their addresses are.
pub fn follow(paths: &Paths, elf: &Elf, vaddr: impl Fn(u64) -> Option<u64>) -> Vec<Range> {
    let mut ranges: FxHashMap<u64, Option<(Range, Waypoint)>> = FxHashMap::default();
    for (path, count) in paths.iter() {
        let Some(mut address) = vaddr(path.start) else { continue };
        for is_taken in path.outcomes() {
            let find = || {
                let (last, waypoint) = next_waypoint(elf, address)?;
                let target = waypoint.target().map(|it| it & !1);
                Some((Range { first: address & !1, last, target, runs: 0, jumps: 0 }, waypoint))
            };
            let Some((range, waypoint)) = ranges.entry(address).or_insert_with(find) else { break };
            range.runs = range.runs.saturating_add(count);
            if is_taken && waypoint.is_branch() {
                range.jumps = range.jumps.saturating_add(count);
                let Some(target) = waypoint.target() else { break };
                address = target;
            } else {
                address = range.last.wrapping_add(waypoint.size) | address & 1;
            }
        }
    }
    ranges.into_values().flatten().map(|(range, _)| range).collect()
}

/// The branch that ends the instructions from `address` on.
pub fn end_of_run(elf: &Elf, mut address: u64) -> Option<u64> {
    loop {
        match next_waypoint(elf, address)? {
            (at, waypoint) if waypoint.is_branch() => return Some(at),
            (at, barrier) => address = at.checked_add(barrier.size)?,
        }
    }
}

/// The first waypoint at or after `address`, whose bit 0 marks Thumb code, and where it is.
fn next_waypoint(elf: &Elf, address: u64) -> Option<(u64, Waypoint)> {
    let set = match elf.arch()? {
        Arch::Arm64 => InstructionSet::A64,
        Arch::Arm if address & 1 == 1 => InstructionSet::T32,
        Arch::Arm => InstructionSet::A32,
        _ => return None,
    };
    let is_module = elf.segments().is_empty();
    let (at, found) = waypoint::find(&code_from(elf, address & !1)?, address & !1, set)?;
    // Until a module is loaded, its calls to other sections point at themselves.
    Some((at, if is_module && found.target() == Some(at) { found.without_target() } else { found }))
}

fn code_from(elf: &Elf, address: u64) -> Option<Bytes> {
    if !elf.segments().is_empty() {
        return elf.loaded_from(address);
    }
    let text = elf.section_data(".text")?;
    text.part(address, (text.len() as u64).checked_sub(address)?)
}
