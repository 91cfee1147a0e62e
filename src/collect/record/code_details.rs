//! What a recording stores of the code that samples hit, besides its symbols. A report may lack the
//! files: JIT code and some dex files are only in memory, and the rest stay on the phone.

use std::collections::{BTreeMap, BTreeSet};

use crate::formats::perfdata::FileSymbols;
use crate::profile::Resolver;
use crate::symbols::{Libraries, LibraryId};

/// By library, the addresses that are in Java code or have no symbol.
pub fn addresses_hit(resolver: &Resolver) -> BTreeMap<LibraryId, BTreeSet<u64>> {
    let mut addresses = BTreeMap::<_, BTreeSet<_>>::new();
    for (id, frame) in resolver.resolved() {
        if frame.symbol.is_some() == resolver.libraries[id].is_java() {
            addresses.entry(id).or_default().insert(frame.vaddr);
        }
    }
    addresses
}

/// Gives `entry` the lines of Java code, or the extents of native functions.
pub fn describe(
    entry: &mut FileSymbols,
    id: LibraryId,
    addresses: &BTreeSet<u64>,
    libraries: &Libraries,
) {
    if libraries[id].is_java() {
        entry.lines = libraries.lines_to_record(id, addresses);
    } else {
        let mut functions =
            Vec::from_iter(addresses.iter().filter_map(|&it| libraries.unwind_entry(id, it)));
        functions.dedup();
        entry.unnamed_functions = functions.iter().flat_map(|it| [it.start, it.end]).collect();
    }
}
