//! The build ids and symbols that samples hit, which let the file be reported anywhere.

use std::collections::BTreeMap;
use std::time::SystemTime;

use bstr::BString;
use rustc_hash::FxHashSet;

use super::jit_symbols::JitSymbols;
use crate::formats::perfdata::{
    BuildIdEntry, Feature, Features, FileKind, FileSymbols, RecordedSymbol,
};
use crate::profile::{Resolver, SymbolId};
use crate::symbols::{Layout, Libraries, LibraryId, Mapping, perf_map_name};

struct UsedFile {
    entry: FileSymbols,
    build_id: Option<crate::base::build_id::BuildId>,
    /// How many of the symbols an earlier checkpoint holds, if one holds the file at all.
    saved: Option<usize>,
}

pub struct UsedSymbols {
    pub keep_symbols: bool,
    pub keep_build_ids: bool,
    files: BTreeMap<BString, UsedFile>,
    symbols: FxHashSet<SymbolId>,
    began: SystemTime,
    jits: BTreeMap<u32, JitSymbols>,
}

impl UsedSymbols {
    pub fn new(keep_symbols: bool, keep_build_ids: bool) -> UsedSymbols {
        let (files, symbols, jits) = Default::default();
        UsedSymbols { keep_symbols, keep_build_ids, files, symbols, began: SystemTime::now(), jits }
    }

    pub fn note_address_in_no_file(&mut self, pid: u32, address: u64) {
        if self.keep_symbols {
            self.jits.entry(pid).or_insert_with(|| JitSymbols::new(pid, self.began)).note(address);
        }
    }

    /// Notes that library `id` was hit, at an address in `mapping`.
    pub fn note_file(&mut self, libraries: &Libraries, id: LibraryId, mapping: &Mapping) {
        let library = &libraries[id];
        if id == LibraryId::UNKNOWN || library.is_anonymous() {
            return;
        }
        let has_layout =
            id == mapping.library && matches!(library.kind, FileKind::Elf | FileKind::KernelModule);
        let layout = if has_layout { libraries.layout(mapping) } else { Layout::IDENTITY };
        let file = self.file(&library.path, library.kind, layout);
        (file.build_id, file.entry.dex_offsets) = (library.build_id, library.dex_offsets.clone());
        file.entry.code_checksum = library.code_checksum;
    }

    /// Notes the frames that `resolver` has met since the last call.
    fn note_new_frames(&mut self, resolver: &mut Resolver) {
        for (frame, mapping, address) in resolver.take_new_frames() {
            let (tables, libraries) = (&resolver.tables, &resolver.libraries);
            let (origin, frame) = (resolver.origin(frame), &tables[frame]);
            for id in [origin.mapped, origin.library] {
                self.note_file(libraries, id, &mapping);
            }
            if let Some(id) =
                frame.symbol.filter(|&id| self.keep_symbols && self.symbols.insert(id))
                && let Some(file) = self.files.get_mut(&libraries[origin.library].path)
            {
                let recorded_vaddr = if origin.library == origin.mapped {
                    libraries.recorded_vaddr(&mapping, address)
                } else {
                    address
                };
                let symbol = &tables[id];
                let recorded = RecordedSymbol {
                    start: recorded_vaddr.wrapping_sub(frame.vaddr.wrapping_sub(symbol.start)),
                    len: symbol.len.min(u32::MAX.into()) as u32,
                    name: symbol.mangled.raw().to_vec(),
                };
                // Upstream keeps as many of a function's aliases from the recording as it has,
                // takes the rest from the binary, and shows whichever comes last.
                let copies = libraries.name_count(origin.library, symbol.start).max(1);
                file.entry.symbols.extend(std::iter::repeat_n(recorded, copies));
            }
        }
    }

    fn file(
        &mut self,
        path: &[u8],
        kind: FileKind,
        Layout { min_vaddr, offset }: Layout,
    ) -> &mut UsedFile {
        self.files.entry(path.into()).or_insert_with(|| {
            let entry = FileSymbols {
                path: path.into(),
                kind,
                min_vaddr,
                offset_of_min_vaddr: offset,
                symbols: Vec::new(),
                dex_offsets: Vec::new(),
                code_checksum: None,
            };
            UsedFile { entry, build_id: None, saved: None }
        })
    }

    fn note_jit_symbols(&mut self, is_last: bool) {
        let mut jits = std::mem::take(&mut self.jits);
        for (&pid, jit) in &mut jits {
            let new = jit.update(is_last).to_vec();
            let symbols = if is_last { jit.all() } else { new };
            if !symbols.is_empty() {
                let layout = Layout::IDENTITY;
                let entry = &mut self
                    .file(perf_map_name(pid).as_bytes(), FileKind::SymbolMap, layout)
                    .entry;
                if is_last {
                    entry.symbols.clear();
                }
                entry.symbols.extend(symbols);
            }
        }
        self.jits = jits;
    }

    /// Sets the `build_id` and `file2` sections of `features` to what is new since the last call.
    pub fn add_new(&mut self, resolver: &mut Resolver, features: &mut Features) {
        self.add(resolver, false, features);
    }

    /// Sets those sections to everything that was hit.
    pub fn add_all(&mut self, resolver: &mut Resolver, features: &mut Features) {
        self.files.values_mut().for_each(|file| file.saved = None);
        self.add(resolver, true, features);
    }

    fn add(&mut self, resolver: &mut Resolver, is_last: bool, features: &mut Features) {
        self.note_new_frames(resolver);
        self.note_jit_symbols(is_last);
        let (mut build_ids, mut files) = (Vec::new(), Vec::new());
        for UsedFile { entry, build_id, saved } in self.files.values_mut() {
            if let Some(id) = build_id.filter(|_| saved.is_none()) {
                BuildIdEntry::encode(
                    &mut build_ids,
                    &entry.path,
                    id,
                    matches!(entry.kind, FileKind::Kernel | FileKind::KernelModule),
                );
            }
            if *saved != Some(entry.symbols.len()) {
                let mut symbols = entry.symbols[saved.unwrap_or(0)..].to_vec();
                symbols.sort_by_key(|symbol| symbol.start);
                FileSymbols {
                    symbols,
                    path: entry.path.clone(),
                    dex_offsets: entry.dex_offsets.clone(),
                    ..*entry
                }
                .encode(&mut files);
            }
            *saved = Some(entry.symbols.len());
        }
        if self.keep_build_ids {
            features.set(Feature::BUILD_ID, build_ids);
        }
        features.set(Feature::FILE2, files);
    }
}
