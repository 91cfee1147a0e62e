//! Loading a library's files, symbol table and line table, each when it is first needed.

use std::rc::Rc;

use bstr::ByteSlice;

use super::finder::Found;
use super::identity::Identity;
use super::{Binary, DELETED, Libraries, Library, LibraryId};
use crate::formats::perfdata::FileKind;
use crate::symbols::binary::{GoTable, LineTable, SourceFrame, Symbol, SymbolKinds, SymbolTable};

impl Libraries {
    pub(super) fn found(&self, id: LibraryId) -> &Found {
        let library = &self[id];
        let &Library { build_id, code_checksum, inode, .. } = library;
        let identity =
            Identity { build_id, code_checksum, inode, recorded_at: self.origin.written };
        library.found.get_or_init(|| match (library.kind, &self.kernel.vmlinux) {
            (FileKind::Kernel, Some(vmlinux)) => {
                let found = self.finder.find(&vmlinux.path, identity, Some(vmlinux.clone()));
                found.refusal.iter().for_each(|refusal| log::warn!("{refusal}"));
                Found { refusal: None, ..found }
            }
            (FileKind::Kernel | FileKind::KernelModule | FileKind::Elf, _) => {
                self.finder.find(&library.path, identity, library.known_binary.clone())
            }
            _ => Found::default(),
        })
    }

    /// The files on this machine that match the library, best first.
    pub fn binaries(&self, id: LibraryId) -> &[Rc<Binary>] {
        &self.found(id).binaries
    }

    /// The file that has the library's code, and so its layout and unwind tables.
    pub fn image(&self, id: LibraryId) -> Option<&Rc<Binary>> {
        self.binaries(id).iter().find(|binary| !binary.elf.is_debug_only())
    }

    /// Why a local file was rejected for the library, and what to do about it.
    pub fn refusal(&self, id: LibraryId) -> Option<String> {
        let (library, found) = (&self[id], self[id].found.get()?);
        let path = &library.path;
        if found.refusal.is_some() || !found.binaries.is_empty() || !library.recorded.is_empty() {
            return found.refusal.clone();
        }
        match library.kind {
            FileKind::Kernel | FileKind::KernelModule if self.kernel.has_moved.get() => {
                Some(format!(
                    "{path} lacks names, as the kernel has been restarted since the recording; pass --kallsyms a copy from that boot"
                ))
            }
            FileKind::Elf if library.build_id.is_none() && !library.is_anonymous() => {
                let path = path
                    .strip_suffix(DELETED.as_bytes())
                    .filter(|it| !it.starts_with(b"/dev/"))?
                    .as_bstr();
                Some(format!(
                    "{path} has no names: it was replaced or deleted before the recorder could read it"
                ))
            }
            _ => None,
        }
    }

    /// The symbols from outside the recording.
    pub(super) fn table(&self, id: LibraryId) -> &SymbolTable {
        let library = &self[id];
        library.table.get_or_init(|| {
            let binaries = self.binaries(id);
            let best = binaries.iter().find(|binary| binary.elf.has_symtab()).or(binaries.first());
            match (library.kind, best) {
                (FileKind::Dex, _) => self.dex_symbols(library).unwrap_or_default().into(),
                (FileKind::Kernel, None) => {
                    self.kernel.run_time_symbols(library.build_id, &self.origin)
                }
                (FileKind::Kernel, Some(binary)) => {
                    binary.elf.symbols(SymbolKinds::Functions).into()
                }
                (FileKind::KernelModule, Some(binary)) => {
                    binary.elf.symbols(SymbolKinds::TextSection).into()
                }
                (_, Some(binary)) => {
                    let table = binary.elf.symbols(SymbolKinds::Code);
                    let go = (!binary.elf.has_symtab()).then(|| self.go_table(id)).flatten();
                    go.map(|go| go.symbols(&table)).unwrap_or(table).into()
                }
                (_, None) => Rc::default(),
            }
        })
    }

    fn go_table(&self, id: LibraryId) -> Option<&GoTable> {
        self[id].go.get_or_init(|| GoTable::new(&self.image(id)?.elf)).as_ref()
    }

    /// Every symbol known for the library.
    pub fn symbols(&self, id: LibraryId) -> impl Iterator<Item = Symbol<'_>> {
        self[id].recorded_symbols().chain(self.table(id).from(0))
    }

    /// How many names the library's own table has for the code at `start`.
    #[cfg_attr(not(perf_events), allow(dead_code))]
    pub fn name_count(&self, id: LibraryId, start: u64) -> usize {
        self.table(id).name_count(start)
    }

    /// The library's DWARF.
    pub fn line_table(&self, id: LibraryId) -> Option<&Rc<LineTable>> {
        let load = || {
            // A module's DWARF is not relocated, so its addresses and strings would be wrong.
            let is_module = self[id].kind == FileKind::KernelModule;
            let binaries = if is_module { &[] } else { self.binaries_with_lines(id) };
            binaries.iter().map(Rc::as_ref).find_map(|Binary { elf, path }| {
                LineTable::with_search(elf, path, &|wanted| self.supplement(wanted))
                    .inspect_err(|error| log::warn!("cannot read the DWARF in {path}: {error}"))
                    .ok()?
            })
        };
        self[id].lines.get_or_init(|| load().map(Rc::new)).as_ref()
    }

    /// The source at `vaddr`, innermost first. Empty where there is no debug information.
    pub fn source(&self, id: LibraryId, vaddr: u64) -> Vec<SourceFrame> {
        let in_files = || match self[id].kind {
            FileKind::Dex => self.dex_source(id, self.dex(id), vaddr),
            _ => self.line_table(id)?.frames(vaddr).ok(),
        };
        let frames = self.recorded_source(id, vaddr).or_else(in_files).filter(|it| !it.is_empty());
        let of_runtime = || self.jit_source(id, vaddr).or_else(|| self.go_table(id)?.source(vaddr));
        frames.unwrap_or_else(|| of_runtime().into_iter().collect())
    }
}
