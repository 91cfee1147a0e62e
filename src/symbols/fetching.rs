//! When a library is worth asking a debuginfod server for: only once this machine's files lack
//! something that a view needs.

use std::rc::Rc;

use super::debuginfod::Artifact;
use super::{Binary, Libraries, LibraryId};
use crate::base::text;
use crate::formats::perfdata::FileKind;
use crate::symbols::binary::{Elf, LineTable, Supplement, Symbol, SymbolKinds};

impl Libraries {
    pub fn has_servers(&self) -> bool {
        self.debuginfod.is_some()
    }

    /// Its debug file, and its code too unless that is among `local`.
    fn fetch(&self, id: LibraryId, local: &[Rc<Binary>]) -> Vec<Rc<Binary>> {
        let library = &self[id];
        let build_id = library.build_id.or_else(|| local.first()?.elf.build_id());
        let wanted =
            self.debuginfod.as_ref().zip(build_id).filter(|_| library.kind == FileKind::Elf);
        let Some((servers, build_id)) = wanted else { return Vec::new() };
        let fetch = |artifact| servers.fetch(build_id, artifact, &text::lossy(library.file_name()));
        let Some(debug) = fetch(Artifact::DebugInfo) else { return Vec::new() };
        let lacks_code = debug.elf.is_debug_only() && local.iter().all(|it| it.elf.is_debug_only());
        let code = lacks_code.then(|| fetch(Artifact::Executable)).flatten();
        [debug].into_iter().chain(code).map(Rc::new).collect()
    }

    /// The library's files, with those of a server unless one here `suffices`.
    fn binaries_with(&self, id: LibraryId, suffices: fn(&Elf) -> bool) -> &[Rc<Binary>] {
        let found = self.found(id);
        if self.debuginfod.is_none() || found.binaries.iter().any(|it| suffices(&it.elf)) {
            return &found.binaries;
        }
        let local = &found.binaries;
        found.with_fetched.get_or_init(|| [self.fetch(id, local), local.clone()].concat())
    }

    /// Like [`Libraries::binaries`], for a view that needs debug information.
    pub fn binaries_with_lines(&self, id: LibraryId) -> &[Rc<Binary>] {
        self.binaries_with(id, LineTable::is_in)
    }

    /// For an address that nothing here has a name for.
    pub(super) fn fetched_symbol(&self, id: LibraryId, vaddr: u64) -> Option<Symbol<'_>> {
        let (all, found) = (self.binaries_with(id, Elf::has_symtab), self.found(id));
        let debug = all.first().filter(|_| all.len() > found.binaries.len())?;
        found.fetched_symbols.get_or_init(|| debug.elf.symbols(SymbolKinds::Code)).find(vaddr)
    }

    pub(super) fn supplement(&self, wanted: &Supplement) -> Option<Elf> {
        self.finder.supplement(wanted).or_else(|| {
            let label = text::lossy(&wanted.path);
            Some(self.debuginfod.as_ref()?.fetch(wanted.id?, Artifact::DebugInfo, &label)?.elf)
        })
    }
}
