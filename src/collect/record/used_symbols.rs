//! The build ids and symbols that samples hit, which let the file be reported anywhere.

use std::collections::BTreeMap;

use bstr::BString;
use rustc_hash::FxHashSet;

use super::code_details;
use super::jits::Jits;
use crate::formats::perfdata::{
    BuildIdEntry, Feature, Features, FileKind, FileSymbols, RecordedSymbol,
};
use crate::profile::{Resolver, SymbolId};
use crate::symbols::binary::Elf;
use crate::symbols::jit::perf_map_name;
use crate::symbols::{Layout, Libraries, LibraryId, Mapping};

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
    pub jits: Jits,
}

impl UsedSymbols {
    pub fn new(keep_symbols: bool, keep_build_ids: bool) -> UsedSymbols {
        let (files, symbols) = Default::default();
        UsedSymbols { keep_symbols, keep_build_ids, files, symbols, jits: Jits::new() }
    }

    /// The libraries that were hit and have source lines, and that a report will not find at their
    /// paths: they are in another mount namespace, or gone.
    pub fn out_of_reach(&self, libraries: &Libraries) -> Vec<LibraryId> {
        const MOST_BYTES: usize = 64 << 20;
        let mut room = MOST_BYTES;
        let is_needed = |&id: &LibraryId| {
            let (library, Some(image)) = (&libraries[id], libraries.image(id)) else {
                return false;
            };
            let is_same = |there: Elf| match library.build_id {
                Some(_) => there.build_id() == library.build_id,
                None => there.code_checksum() == library.code_checksum,
            };
            if !library.path.starts_with(b"/")
                || image.elf.section(".debug_info").is_none()
                || Elf::open(&image.path).is_ok_and(is_same)
            {
                return false;
            }
            let left = room.checked_sub(image.elf.bytes().len());
            room = left.unwrap_or_else(|| {
                let path = &library.path;
                log::warn!(
                    "{path} is too large to store; for its lines, give reports --symdir a copy"
                );
                room
            });
            left.is_some()
        };
        let used =
            self.files.iter().filter(|it| self.keep_symbols && it.1.entry.kind == FileKind::Elf);
        used.filter_map(|(path, _)| libraries.by_path(path)).filter(is_needed).collect()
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
                lines: Vec::new(),
                unnamed_functions: Vec::new(),
            };
            UsedFile { entry, build_id: None, saved: None }
        })
    }

    fn note_jit_symbols(&mut self, is_last: bool) {
        for (pid, symbols) in self.jits.symbols(is_last) {
            let name = perf_map_name(pid);
            let entry =
                &mut self.file(name.as_bytes(), FileKind::SymbolMap, Layout::IDENTITY).entry;
            if is_last {
                entry.symbols.clear();
            }
            entry.symbols.extend(symbols);
        }
    }

    /// Sets the `build_id` and `file2` sections of `features` to what is new since the last call.
    pub fn add_new(&mut self, resolver: &mut Resolver, features: &mut Features) {
        self.add(resolver, false, features);
    }

    /// Sets those sections to everything that was hit.
    pub fn add_all(&mut self, resolver: &mut Resolver, features: &mut Features) {
        self.files.values_mut().for_each(|file| file.saved = None);
        self.add(resolver, true, features);
        if self.keep_symbols {
            self.jits.describe(features);
        }
    }

    fn add(&mut self, resolver: &mut Resolver, is_last: bool, features: &mut Features) {
        self.note_new_frames(resolver);
        if self.keep_symbols {
            self.note_jit_symbols(is_last);
        }
        if is_last && self.keep_symbols {
            for (id, addresses) in code_details::addresses_hit(resolver) {
                if let Some(file) = self.files.get_mut(&resolver.libraries[id].path) {
                    code_details::describe(&mut file.entry, id, &addresses, &resolver.libraries);
                }
            }
        }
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
                    lines: entry.lines.clone(),
                    unnamed_functions: entry.unnamed_functions.clone(),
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
