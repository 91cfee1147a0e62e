//! Converts run-time addresses to a binary and an address in it.

use crate::formats::branch_list::{BinaryKey, Kind};
use crate::formats::perfdata::FileKind;
use crate::symbols::{Layout, Libraries, Mapping};

/// Whether neither the recording nor a file has the layout of the binary in `mapping`.
fn has_no_layout(libraries: &Libraries, mapping: &Mapping) -> bool {
    libraries[mapping.library].kind == FileKind::Elf
        && libraries.layout(mapping) == Layout { min_vaddr: 0, offset: None }
        && libraries.binaries(mapping.library).is_empty()
}

/// `address` as the binary's own headers give it.
pub fn address_in_binary(libraries: &Libraries, mapping: &Mapping, address: u64) -> u64 {
    match has_no_layout(libraries, mapping) {
        // Most linkers make the two equal.
        true => mapping.offset_of(address),
        false => libraries.vaddr(mapping, address),
    }
}

/// The binary in `mapping`. Warns if [`address_in_binary`] has to guess.
pub fn binary_key(libraries: &Libraries, mapping: &Mapping) -> BinaryKey {
    let (library, file) =
        (&libraries[mapping.library], libraries.binaries(mapping.library).first());
    if has_no_layout(libraries, mapping) && !library.is_anonymous() {
        log::warn!(
            "Taking offsets in {} for its addresses. To be sure of them, give its folder to --symdir.",
            library.path
        );
    }
    let kind = match library.kind {
        FileKind::Kernel => Kind::Kernel { start: if file.is_some() { 0 } else { mapping.start } },
        FileKind::KernelModule => Kind::KernelModule { start: 0, end: 0 },
        _ => Kind::Elf,
    };
    let in_place = file.filter(|file| file.path == library.path);
    let build_id = library.build_id.or_else(|| in_place?.elf.build_id());
    BinaryKey::new(library.path.clone(), build_id, kind)
}
