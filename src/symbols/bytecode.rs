//! Finding the dex files that a recording names, and reading their methods and lines.

use bstr::ByteSlice;

use super::{Libraries, Library, LibraryId, Mapping};
use crate::base::bytes::Bytes;
use crate::base::text;
use crate::symbols::binary::dex::{self, DexLines};
use crate::symbols::binary::{SourceFrame, SymbolTable, apk};

impl Library {
    /// The file that holds it, and its name within that if it was extracted.
    fn container_and_entry(&self) -> (&[u8], Option<&[u8]>) {
        apk::split_path(&self.path).map_or((&self.path, None), |(apk, entry)| (apk, Some(entry)))
    }

    /// Its bytes, if `container` is a copy of its file.
    fn contents_in(&self, container: &[u8]) -> Option<Bytes> {
        let file = Bytes::map_file(&text::to_path(container)).ok()?;
        match self.container_and_entry().1.filter(|_| !container.ends_with_str(".dex")) {
            Some(entry) => apk::entry_named(&file, entry).and_then(|it| it.contents()).ok(),
            None => Some(file),
        }
    }
}

impl Libraries {
    /// The library's bytes under `--symfs`, and at its own path.
    fn copies_by_path(&self, library: &Library) -> impl Iterator<Item = Bytes> {
        let (path, _) = library.container_and_entry();
        let paths = self.finder.in_symfs(path).into_iter().chain([path.into()]);
        paths.filter_map(|path| library.contents_in(&path))
    }

    pub(super) fn dex_symbols(&self, library: &Library) -> Option<SymbolTable> {
        let file = self.copies_by_path(library).next()?;
        let (table, outcome) = dex::symbols(&file, &library.dex_offsets);
        outcome.unwrap_or_else(|error| log::warn!("cannot read {}: {error:#}", library.path));
        Some(table)
    }

    /// A recording has no build ids for dex files. One counts as the same build if it has every
    /// recorded method in its place.
    pub(super) fn dex_lines(&self, library: &Library) -> Option<DexLines> {
        let elsewhere = self.finder.dex_containers.iter().filter(|_| !library.recorded.is_empty());
        let copies = self.copies_by_path(library);
        let copies = copies.chain(elsewhere.filter_map(|path| library.contents_in(path)));
        let mut candidates = copies.map(|file| DexLines::new(file, &library.dex_offsets));
        candidates.find(|lines| library.recorded_symbols().all(|method| lines.has(method)))
    }

    /// The library's dex files, which are kept once they have been read.
    pub(super) fn dex(&self, id: LibraryId) -> Option<&DexLines> {
        self.found(id).dex.get_or_init(|| self.dex_lines(&self[id])).as_ref()
    }

    /// Sets those that are in no file.
    #[cfg_attr(not(perf_events), allow(dead_code))]
    pub fn set_dex(&self, id: LibraryId, contents: Bytes) {
        let _ = self.found(id).dex.set(Some(DexLines::new(contents, &self[id].dex_offsets)));
    }

    pub(super) fn dex_source(
        &self,
        id: LibraryId,
        dex: Option<&DexLines>,
        offset: u64,
    ) -> Option<Vec<SourceFrame>> {
        let method = self.locate(&Mapping { library: id, ..Mapping::UNKNOWN }, offset).symbol?;
        Some(dex?.frames(method, offset))
    }
}
