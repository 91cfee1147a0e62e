//! What is mapped where.

use std::rc::Rc;

use crate::symbols::Mapping;

/// A run that grows longer than this is split.
const MAX_RUN_LEN: usize = 256;

/// Mappings in order of address, none overlapping. A forked process shares its parent's.
///
/// They are kept in runs, so that a change copies or moves only those near it.
#[derive(Clone, Default)]
pub struct AddressSpace {
    runs: Rc<Vec<Run>>,
    version: u64,
}

#[derive(Clone, Default)]
struct Run {
    /// Where its last mapping ends.
    end: u64,
    mappings: Rc<Vec<Mapping>>,
}

impl AddressSpace {
    /// Two spaces of one version have the same mappings, so caches can be keyed by it.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn mappings(&self) -> impl DoubleEndedIterator<Item = &Mapping> {
        self.runs.iter().flat_map(|run| run.mappings.iter())
    }

    /// The mappings that end above `address`.
    pub fn mappings_from(&self, address: u64) -> impl Iterator<Item = &Mapping> {
        let runs = &self.runs[self.runs.partition_point(|run| run.end <= address)..];
        runs.iter().flat_map(|run| run.mappings.iter()).skip_while(move |it| it.end <= address)
    }

    #[inline]
    pub fn find(&self, address: u64) -> Option<&Mapping> {
        let run = self.runs.get(self.runs.partition_point(|run| run.end <= address))?;
        let index = run.mappings.partition_point(|mapping| mapping.end <= address);
        run.mappings.get(index).filter(|mapping| mapping.start <= address)
    }

    /// Maps `new` over whatever was there. The kernel reports no unmapping, so this is also how
    /// stale mappings go away.
    pub(super) fn insert(&mut self, new: Mapping, last_version: &mut u64) {
        if new.start >= new.end || self.find(new.start) == Some(&new) {
            return;
        }
        let runs = Rc::make_mut(&mut self.runs);
        if runs.is_empty() {
            runs.push(Run::default());
        }
        let first = runs.partition_point(|run| run.end <= new.start).min(runs.len() - 1);
        let last = runs.partition_point(|run| run.end < new.end).min(runs.len() - 1);
        if last > first {
            // The runs between these two are wholly covered.
            let highest = runs.drain(first + 1..=last).next_back().unwrap_or_default();
            Rc::make_mut(&mut runs[first].mappings).extend(highest.mappings.iter());
        }
        let mappings = Rc::make_mut(&mut runs[first].mappings);
        cover(mappings, new);
        let upper = (mappings.len() > MAX_RUN_LEN).then(|| mappings.split_off(mappings.len() / 2));
        runs[first].end = end_of(mappings);
        if let Some(upper) = upper {
            runs.insert(first + 1, Run { end: end_of(&upper), mappings: Rc::new(upper) });
        }
        *last_version += 1;
        self.version = *last_version;
    }
}

fn end_of(mappings: &[Mapping]) -> u64 {
    mappings.last().map_or(0, |last| last.end)
}

fn cover(mappings: &mut Vec<Mapping>, new: Mapping) {
    let first = mappings.partition_point(|old| old.end <= new.start);
    let end = mappings.partition_point(|old| old.start < new.end);
    let covered = &mappings[first..end];
    if covered.is_empty() {
        return mappings.insert(first, new);
    }
    let below = covered
        .first()
        .filter(|old| old.start < new.start)
        .map(|&old| Mapping { end: new.start, ..old });
    let above = covered.last().filter(|old| old.end > new.end).map(|&old| Mapping {
        start: new.end,
        file_offset: old.offset_of(new.end),
        ..old
    });
    mappings.splice(first..end, [below, Some(new), above].into_iter().flatten());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_mapping_cuts_those_beneath_it() {
        let (mut space, mut version) = (AddressSpace::default(), 0);
        for (start, end, file_offset) in
            [(10, 50, 100), (60, 70, 200), (80, 90, 300), (20, 30, 0), (55, 85, 7)]
        {
            space.insert(Mapping { start, end, file_offset, ..Mapping::UNKNOWN }, &mut version);
        }
        let ranges: Vec<_> =
            space.mappings().map(|it| (it.start, it.end, it.file_offset)).collect();
        assert_eq!(ranges, [(10, 20, 100), (20, 30, 0), (30, 50, 120), (55, 85, 7), (85, 90, 305)]);
        assert!(space.find(50).is_none());
    }

    #[test]
    fn runs_behave_as_one_list() {
        let (mut space, mut list) = (AddressSpace::default(), Vec::new());
        let (mut rng, mut most_runs) = (fastrand::Rng::with_seed(0), 0);
        for step in 0..6000 {
            let start = rng.u64(..100_000);
            let len = if step % 1500 == 0 { 50_000 } else { rng.u64(1..60) };
            let new = Mapping { start, end: start + len, file_offset: step, ..Mapping::UNKNOWN };
            space.insert(new, &mut 0);
            cover(&mut list, new);
            let address = rng.u64(..100_000);
            let expected = list.iter().find(|it| (it.start..it.end).contains(&address));
            assert!(space.find(address) == expected, "step {step}");
            assert!(space.mappings_from(address).next() == list.iter().find(|it| it.end > address));
            most_runs = most_runs.max(space.runs.len());
        }
        assert!(space.mappings().eq(&list) && most_runs > 4);
    }
}
