//! From an address to a symbol: the recording's, or a better one from a file.

use super::{Libraries, LibraryId, Mapping};
use crate::formats::perfdata::FileKind;
use crate::symbols::binary::{PLT_SUFFIX, Symbol};

/// An address, resolved to a library and a symbol.
pub struct Location<'a> {
    /// The mapping's library, or the kernel for a module that has no symbols of its own.
    pub library: LibraryId,
    /// The address as that library's symbols and debug information give it.
    pub vaddr: u64,
    pub symbol: Option<Symbol<'a>>,
}

impl Libraries {
    /// Resolves `address`, which is within `mapping`.
    pub fn locate(&self, mapping: &Mapping, address: u64) -> Location<'_> {
        let library = mapping.library;
        let (exact, recorded_vaddr) =
            (self.exact_vaddr(mapping, address), self.recorded_vaddr(mapping, address));
        let vaddr = exact.unwrap_or(recorded_vaddr);
        let recorded =
            |id: LibraryId, at| self[id].recorded_at_or_before(at).filter(|it| it.covers(at));
        let symbol = match exact {
            None if self[library].kind == FileKind::Elf && self.has_segments_to_place(library) => {
                recorded(library, vaddr)
            }
            _ => self.symbol(library, vaddr, recorded_vaddr),
        };
        if symbol.is_none() && self[library].kind == FileKind::KernelModule {
            // Kallsyms lists the modules too, but a vmlinux does not.
            let library = LibraryId::KERNEL;
            let symbol = match self.binaries(library) {
                [] => self.symbol(library, address, address),
                _ => recorded(library, address),
            };
            return Location { library, vaddr: address, symbol };
        }
        let symbol = match symbol {
            Some(it) if it.name != PLT_SUFFIX.as_bytes() => symbol,
            _ => (self.plt_stub(library, vaddr).or(symbol))
                .or_else(|| self.fetched_symbol(library, vaddr)),
        };
        Location { library, vaddr, symbol }
    }

    fn symbol(&self, id: LibraryId, vaddr: u64, recorded_vaddr: u64) -> Option<Symbol<'_>> {
        let shift = vaddr.wrapping_sub(recorded_vaddr);
        let recorded = self[id].recorded_at_or_before(recorded_vaddr);
        let recorded = recorded
            .map(|it| Symbol { start: it.start.wrapping_add(shift), ..it })
            .filter(|it| it.covers(vaddr));
        let is_kernel = id == LibraryId::KERNEL;
        let may_know_better =
            self.finder.has_user_folders() || is_kernel && self.kernel.has_own_source();
        if recorded.is_some() && !may_know_better {
            return recorded;
        }
        // An unstripped file may have a function within what the recorder took for one long one.
        match (recorded, self.table(id).find(vaddr)) {
            (Some(recorded), Some(found)) if found.start > recorded.start => Some(found),
            // Kallsyms has no lengths, so the recorded one includes the padding.
            (Some(recorded), Some(found)) if is_kernel && found.start == recorded.start => {
                Some(Symbol { len: found.len, ..recorded })
            }
            (recorded, found) => recorded.or(found),
        }
    }
}
