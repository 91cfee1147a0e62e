//! From packets to a branch list, which needs none of the traced code.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::items::{Flow, Packet};
use super::{Listener, Source, address_in_binary, binary_key};
use crate::formats::branch_list::{BranchList, Hardware, Path, Paths};
use crate::symbols::{Libraries, LibraryId, Mapping};

/// Cuts each unit's branches into paths, at every address that the trace gives.
#[derive(Default)]
pub struct PathLister {
    /// By the unit's id.
    walks: BTreeMap<u8, Walk>,
    /// Each with one of its mappings.
    binaries: BTreeMap<LibraryId, (Mapping, Paths)>,
}

#[derive(Default)]
struct Walk {
    /// Where the next branches begin a path, if that is known.
    address: Option<u64>,
    /// Where `path` lies, once it has begun.
    mapping: Option<Mapping>,
    path: Path,
}

impl PathLister {
    fn end_path(&mut self, id: u8, next: Option<u64>) {
        let walk = self.walks.entry(id).or_default();
        if let Some(mapping) = walk.mapping.take().filter(|_| !walk.path.is_empty()) {
            let (_, paths) =
                self.binaries.entry(mapping.library).or_insert((mapping, Paths::default()));
            paths.add(&walk.path, 1);
        }
        walk.path.clear();
        walk.address = next;
    }

    /// The paths through the binaries whose names `is_wanted` accepts.
    pub fn finish(
        mut self,
        libraries: &Libraries,
        is_wanted: &dyn Fn(&[u8]) -> bool,
    ) -> BranchList {
        let ids: Vec<u8> = self.walks.keys().copied().collect();
        ids.into_iter().for_each(|id| self.end_path(id, None));
        let mut list = BranchList { hardware: Some(Hardware::Etm), ..BranchList::default() };
        for (library, (mapping, paths)) in self.binaries {
            if is_wanted(&libraries[library].path) {
                list.paths.insert(binary_key(libraries, &mapping), paths);
            }
        }
        list
    }
}

impl Listener for PathLister {
    fn reset(&mut self, id: u8) {
        self.end_path(id, None);
    }

    fn packet(&mut self, source: &Source, _: u32, packet: &Packet, _: &dyn Display) {
        match packet.flow() {
            Flow::At(address) => self.end_path(source.id, Some(address)),
            Flow::Unknown | Flow::Damaged => self.end_path(source.id, None),
            Flow::Branches { taken, count } => {
                let walk = self.walks.entry(source.id).or_default();
                if let Some(address) = walk.address.take()
                    && let Some(mapping) = source.mapping(address)
                {
                    walk.path.start = address_in_binary(source.libraries, mapping, address);
                    walk.mapping = Some(*mapping);
                }
                if walk.mapping.is_some() {
                    (0..count.min(32)).for_each(|bit| walk.path.push(taken >> bit & 1 == 1));
                }
            }
            Flow::Synchronised | Flow::Unchanged => {}
        }
    }
}
