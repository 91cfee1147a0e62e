//! What is mapped where.

use std::rc::Rc;

use crate::symbols::Mapping;

/// Mappings in order of address, none overlapping. A forked process shares its parent's.
#[derive(Clone, Default)]
pub struct AddressSpace {
    mappings: Rc<Vec<Mapping>>,
    version: u64,
}

impl AddressSpace {
    /// Two spaces of one version have the same mappings, so caches can be keyed by it.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn mappings(&self) -> &[Mapping] {
        &self.mappings
    }

    #[inline]
    pub fn find(&self, address: u64) -> Option<&Mapping> {
        let index = self.mappings.partition_point(|mapping| mapping.end <= address);
        self.mappings.get(index).filter(|mapping| mapping.start <= address)
    }

    /// Maps `new` over whatever was there. The kernel reports no unmapping, so this is also how
    /// stale mappings go away.
    pub(super) fn insert(&mut self, new: Mapping, last_version: &mut u64) {
        if new.start >= new.end || self.find(new.start) == Some(&new) {
            return;
        }
        let mappings = Rc::make_mut(&mut self.mappings);
        let first = mappings.partition_point(|old| old.end <= new.start);
        let end = mappings.partition_point(|old| old.start < new.end);
        let covered = &mappings[first..end];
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
        *last_version += 1;
        self.version = *last_version;
    }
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
            space.mappings().iter().map(|it| (it.start, it.end, it.file_offset)).collect();
        assert_eq!(ranges, [(10, 20, 100), (20, 30, 0), (30, 50, 120), (55, 85, 7), (85, 90, 305)]);
        assert!(space.find(50).is_none());
    }
}
