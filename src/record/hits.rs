//! The build ids and symbols that samples hit, which let the file be reported anywhere.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use crate::binary::parse_perf_map;
use crate::perfdata::{BuildIdEntry, Feature, Features, FileKind, FileSymbols, RecordedSymbol};
use crate::profile::{Resolver, SymbolId};
use crate::sort;
use crate::symbols::{Layout, Libraries, LibraryId, Mapping};
use crate::sys::procfs;
use crate::text;

/// Where JIT compilers leave their `perf-PID.map`.
const SYMBOL_MAP_FOLDERS: [&str; 2] = ["/tmp", "/data/local/tmp"];

/// The largest such map that is read again at every checkpoint, and not only at the end.
const LARGEST_MAP_TO_REREAD: u64 = 1 << 20;

struct HitFile {
    entry: FileSymbols,
    build_id: Option<crate::build_id::BuildId>,
    /// How many of the symbols an earlier checkpoint holds, if one holds the file at all.
    saved: Option<usize>,
}

#[derive(Default)]
pub struct Hits {
    pub keeps_symbols: bool,
    pub keeps_build_ids: bool,
    files: BTreeMap<String, HitFile>,
    symbols: FxHashSet<SymbolId>,
    /// By process, the addresses that lay in no file.
    in_no_file: BTreeMap<u32, BTreeSet<u64>>,
}

impl Hits {
    pub fn new(keeps_symbols: bool, keeps_build_ids: bool) -> Hits {
        Hits { keeps_symbols, keeps_build_ids, ..Hits::default() }
    }

    pub fn note_address_in_no_file(&mut self, pid: u32, address: u64) {
        self.in_no_file.entry(pid).or_default().insert(address);
    }

    /// Notes that library `id` was hit, at an address in `mapping`.
    pub fn note_file(&mut self, libraries: &Libraries, id: LibraryId, mapping: &Mapping) {
        let library = &libraries[id];
        if id == LibraryId::UNKNOWN || library.is_anonymous() {
            return;
        }
        let has_layout =
            id == mapping.library && matches!(library.kind, FileKind::Elf | FileKind::KernelModule);
        let layout = if has_layout {
            libraries.layout(mapping)
        } else {
            Layout { min_vaddr: 0, offset: Some(0) }
        };
        let file = self.file(&library.path, library.kind, layout);
        (file.build_id, file.entry.dex_offsets) = (library.build_id, library.dex_offsets.clone());
    }

    /// Notes the frames that `resolver` has met since the last call.
    fn note_new_frames(&mut self, resolver: &mut Resolver) {
        for (frame, mapping, address) in resolver.take_new_frames() {
            let (tables, libraries) = (&resolver.tables, &resolver.tables.libraries);
            let frame = tables[frame];
            for id in [frame.mapped, frame.library] {
                self.note_file(libraries, id, &mapping);
            }
            if let Some(id) =
                frame.symbol.filter(|&id| self.keeps_symbols && self.symbols.insert(id))
                && let Some(file) = self.files.get_mut(&libraries[frame.library].path)
            {
                let recorded_vaddr = if frame.library == frame.mapped {
                    libraries.recorded_vaddr(&mapping, address)
                } else {
                    address
                };
                let symbol = tables[id];
                let recorded = RecordedSymbol {
                    start: recorded_vaddr.wrapping_sub(frame.vaddr.wrapping_sub(symbol.start)),
                    len: symbol.len.min(u32::MAX.into()) as u32,
                    name: text::encode(tables[symbol.mangled].as_bytes()).into_owned(),
                };
                // Android's simpleperf keeps as many of a function's aliases from the recording as
                // it has, takes the rest from the binary, and shows whichever comes last.
                let copies = libraries.name_count(frame.library, symbol.start).max(1);
                file.entry.symbols.extend(std::iter::repeat_n(recorded, copies));
            }
        }
    }

    fn file(
        &mut self,
        path: &str,
        kind: FileKind,
        Layout { min_vaddr, offset }: Layout,
    ) -> &mut HitFile {
        self.files.entry(path.to_owned()).or_insert_with(|| {
            let entry = FileSymbols {
                path: path.to_owned(),
                kind,
                min_vaddr,
                offset_of_min_vaddr: offset,
                symbols: Vec::new(),
                dex_offsets: Vec::new(),
            };
            HitFile { entry, build_id: None, saved: None }
        })
    }

    /// Names the addresses in no file from their processes' maps, those of at most `max_size`.
    fn note_jit_symbols(&mut self, max_size: u64) {
        let mut found = Vec::new();
        for (pid, addresses) in
            self.in_no_file.iter_mut().filter(|(_, addresses)| !addresses.is_empty())
        {
            let name = format!("perf-{pid}.map");
            // A process in a container has a /tmp of its own.
            let roots = [format!("/proc/{pid}/root"), String::new()];
            let in_app = procfs::process_name(*pid).map(|process| {
                text::to_path(&format!(
                    "/data/data/{}/{name}",
                    process.split(':').next().unwrap_or("")
                ))
            });
            let paths = roots.iter().flat_map(|root| {
                SYMBOL_MAP_FOLDERS.map(|folder| text::to_path(&format!("{root}{folder}/{name}")))
            });
            let path = paths
                .chain(in_app)
                .find(|path| path.metadata().is_ok_and(|it| it.is_file() && it.len() <= max_size));
            let Some(path) = path else { continue };
            let Ok(list) = text::read_found_file(&path) else {
                continue;
            };
            // The last line may be half written.
            let list =
                if max_size == u64::MAX { &list } else { &list[..list.rfind('\n').unwrap_or(0)] };
            let (table, bad_line) = parse_perf_map(list);
            if let Some(line) = bad_line.filter(|_| max_size == u64::MAX) {
                log::warn!("{}:{line}: expected `START SIZE NAME`", path.display());
            }
            let mut symbols = BTreeMap::new();
            addresses.retain(|&address| {
                let symbol = table.find(address).map(|it| RecordedSymbol {
                    start: it.start,
                    len: it.len as u32,
                    name: it.name.to_vec(),
                });
                symbol.map(|symbol| symbols.insert(symbol.start, symbol)).is_none()
            });
            found.push((name, symbols));
        }
        for (name, mut symbols) in found.into_iter().filter(|(_, symbols)| !symbols.is_empty()) {
            let known = &mut self
                .file(&name, FileKind::SymbolMap, Layout { min_vaddr: 0, offset: Some(0) })
                .entry
                .symbols;
            known.iter().for_each(|symbol| drop(symbols.remove(&symbol.start)));
            known.extend(symbols.into_values());
        }
    }

    /// Sets the `build_id` and `file2` sections of `features` to what is new since the last call.
    pub fn add_news(&mut self, resolver: &mut Resolver, features: &mut Features) {
        self.add(resolver, LARGEST_MAP_TO_REREAD, features);
    }

    /// Sets those sections to everything that was hit.
    pub fn add_all(&mut self, resolver: &mut Resolver, features: &mut Features) {
        self.files.values_mut().for_each(|file| file.saved = None);
        self.add(resolver, u64::MAX, features);
    }

    fn add(&mut self, resolver: &mut Resolver, max_map_size: u64, features: &mut Features) {
        self.note_new_frames(resolver);
        if self.keeps_symbols {
            self.note_jit_symbols(max_map_size);
        }
        let (mut build_ids, mut files) = (Vec::new(), Vec::new());
        for HitFile { entry, build_id, saved } in self.files.values_mut() {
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
                sort::by_key(&mut symbols, |symbol| symbol.start);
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
        if self.keeps_build_ids {
            features.set(Feature::BUILD_ID, build_ids);
        }
        features.set(Feature::FILE2, files);
    }
}
