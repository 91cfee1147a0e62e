//! A mapped range, and the handle of its library.

use crate::base::intern::handle;
use crate::formats::perfdata::Mmap;

/// What the kernel calls memory with no file behind it.
pub const ANONYMOUS_PATH: &str = "//anon";

handle! {
    /// A library among [`super::Libraries`].
    pub struct LibraryId;
}

impl LibraryId {
    /// Stands in where an address is in no mapping.
    pub const UNKNOWN: LibraryId = LibraryId(0);
    pub const KERNEL: LibraryId = LibraryId(1);
    /// Memory with no file behind it.
    pub const ANONYMOUS: LibraryId = LibraryId(2);
}

/// A range of addresses that holds part of a library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    pub library: LibraryId,
    /// The `PROT_*` bits, or 0 if the recording does not have them.
    pub prot: u32,
}

impl Mapping {
    pub const UNKNOWN: Mapping =
        Mapping { start: 0, end: u64::MAX, file_offset: 0, library: LibraryId::UNKNOWN, prot: 0 };

    /// Where in the file `address` lies.
    pub fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.file_offset)
    }

    /// Whether its library's symbols and unwind tables use run-time addresses.
    pub fn is_jit(&self) -> bool {
        self.prot & Mmap::PROT_JIT != 0
    }
}
