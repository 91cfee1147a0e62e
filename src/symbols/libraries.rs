//! All the libraries of one recording, and the way from a mapped address to a symbol.

use std::ops::{Index, IndexMut};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;

use super::finder::Found;
use super::kernel::KernelSources;
use super::{Binary, Finder, KERNEL_PATH, Layout, Library};
use crate::binary::{
    Elf, LineTable, SourceFrame, Symbol, SymbolKinds, SymbolTable, apk, dex, parse_kallsyms,
    parse_perf_map,
};
use crate::build_id::BuildId;
use crate::bytes::Bytes;
use crate::intern::{Handle, handle};
use crate::perfdata::{Features, FileKind, Mmap, Record};
use crate::text;

/// What the kernel calls memory with no file behind it.
pub const ANONYMOUS_PATH: &str = "//anon";

handle! {
    /// A library among [`Libraries`].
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

/// What lies at an address.
pub struct Location<'a> {
    /// The mapping's library, or the kernel for a module that has no symbols of its own.
    pub library: LibraryId,
    /// The address as that library's symbols and debug information give it.
    pub vaddr: u64,
    pub symbol: Option<Symbol<'a>>,
}

/// Where to look for symbols, besides the recording and the paths that it names.
#[derive(Clone, Default)]
pub struct SymbolOptions {
    pub symfs: Option<PathBuf>,
    pub symdirs: Vec<PathBuf>,
    pub vmlinux: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
}

/// The libraries by path. Files are opened, and symbols read, only when an address needs them.
pub struct Libraries {
    all: Vec<Library>,
    by_path: FxHashMap<String, LibraryId>,
    /// By the ids that records of 2016 gave them.
    by_old_id: FxHashMap<u64, LibraryId>,
    build_ids: FxHashMap<String, BuildId>,
    finder: Finder,
    kernel: KernelSources,
}

impl Libraries {
    pub fn new(options: &SymbolOptions) -> Result<Libraries> {
        let (mut finder, mut kernel) = (Finder::default(), KernelSources::default());
        options.symfs.iter().try_for_each(|folder| finder.set_symfs(folder))?;
        options.symdirs.iter().try_for_each(|folder| finder.add_symdir(folder))?;
        if let Some(path) = &options.vmlinux {
            let path = path.to_string_lossy().into_owned();
            let elf = Elf::open(&path).with_context(|| format!("cannot read --vmlinux {path}"))?;
            kernel.vmlinux = Some(Rc::new(Binary { elf, path }));
        }
        if let Some(path) = &options.kallsyms {
            let (table, bad_line) = parse_kallsyms(&text::read_file(path)?);
            if let Some(line) = bad_line {
                log::warn!("{}:{line}: expected `ADDRESS TYPE NAME`", path.display());
            } else if table.is_empty() {
                log::warn!(
                    "{} shows no addresses; copy it as root, with kernel.kptr_restrict at 0",
                    path.display()
                );
            }
            ensure!(
                bad_line.is_none() || !table.is_empty(),
                "{} is not a kallsyms file",
                path.display()
            );
            kernel.kallsyms = Some(Rc::new(table));
        }
        Ok(Libraries { kernel, ..Libraries::with_finder(finder) })
    }

    pub fn with_finder(finder: Finder) -> Libraries {
        let all = vec![
            Library::new("unknown", FileKind::Unknown, None),
            Library::new(KERNEL_PATH, FileKind::Kernel, None),
            Library::new(ANONYMOUS_PATH, FileKind::Elf, None),
        ];
        let known = [LibraryId::KERNEL, LibraryId::ANONYMOUS];
        let by_path = known.map(|id| (all[id.index()].path.clone(), id)).into_iter().collect();
        Libraries {
            all,
            by_path,
            by_old_id: FxHashMap::default(),
            build_ids: FxHashMap::default(),
            finder,
            kernel: KernelSources::default(),
        }
    }

    /// Takes in the build ids, symbols and binaries that a recording stores.
    pub fn add_features(&mut self, features: &Features) -> Result<()> {
        for entry in features.build_ids()? {
            self.build_ids.entry(entry.path).or_insert(entry.id);
        }
        self[LibraryId::KERNEL].build_id = self.build_ids.get(KERNEL_PATH).copied();
        for file in features.files()? {
            let id = self.intern(&file.path, file.kind);
            let library = &mut self[id];
            library.kind = if id == LibraryId::KERNEL { FileKind::Kernel } else { file.kind };
            library
                .set_layout(Layout { min_vaddr: file.min_vaddr, offset: file.offset_of_min_vaddr });
            library.dex_offsets = file.dex_offsets;
            for symbol in file.symbols {
                library.add_symbol(symbol.start, symbol.len.into(), symbol.name);
            }
        }
        for (file, contents) in features.embedded_files()? {
            if let Some(elf) = contents.and_then(|bytes| Elf::parse(bytes).ok()) {
                let id = self.intern(&file.path, FileKind::Elf);
                self[id].set_binary(Binary { elf, path: file.path });
            }
        }
        Ok(())
    }

    /// Takes in the symbols that a record holds, if it is of such a kind.
    pub fn apply(&mut self, record: &Record) {
        match *record {
            Record::KernelSymbols(list) if self.kernel.kallsyms.is_none() => {
                self.kernel.kallsyms = Some(Rc::new(parse_kallsyms(&text::decode(list)).0));
                self[LibraryId::KERNEL].table.take();
            }
            Record::Dso { kind, id, min_vaddr, path } => {
                let library = self.intern(&text::decode(path), kind);
                self[library].set_layout(Layout { min_vaddr, offset: None });
                self.by_old_id.insert(id, library);
            }
            Record::Symbol { start, len, dso, name } => {
                if let Some(&library) = self.by_old_id.get(&dso) {
                    self[library].add_symbol(start, len, name);
                }
            }
            _ => {}
        }
    }

    /// The library at `path`, which is of `kind` if it is new.
    pub fn intern(&mut self, path: &str, kind: FileKind) -> LibraryId {
        if kind == FileKind::Kernel {
            return LibraryId::KERNEL;
        }
        self.by_path(path).unwrap_or_else(|| {
            let id = LibraryId::from_index(self.all.len());
            self.all.push(Library::new(path, kind, self.build_ids.get(path).copied()));
            self.by_path.insert(path.to_owned(), id);
            id
        })
    }

    pub fn by_path(&self, path: &str) -> Option<LibraryId> {
        self.by_path.get(path).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (LibraryId, &Library)> {
        self.all.iter().enumerate().map(|(index, library)| (LibraryId::from_index(index), library))
    }

    pub fn finder(&self) -> &Finder {
        &self.finder
    }

    /// The mapping that a record describes.
    pub fn mapping(&mut self, mmap: &Mmap) -> Mapping {
        let path = text::decode(text::clip(mmap.path));
        let library = match &*path {
            // Linux perf appends the symbol that the image begins at. Kallsyms also lists BPF code.
            _ if mmap.in_kernel && (path.starts_with(KERNEL_PATH) || path.starts_with("[bpf]")) => {
                LibraryId::KERNEL
            }
            _ if mmap.in_kernel => self.intern(&path, FileKind::KernelModule),
            _ => self.intern(&path, FileKind::Elf),
        };
        self[library].build_id = self[library].build_id.or(mmap.build_id);
        let end = mmap.start.saturating_add(mmap.len);
        Mapping { start: mmap.start, end, file_offset: mmap.file_offset, library, prot: mmap.prot }
    }

    /// Whether a JIT's map may name what is in `mapping`.
    pub fn may_hold_jit_code(&self, mapping: &Mapping) -> bool {
        mapping.library == LibraryId::UNKNOWN || self[mapping.library].is_anonymous()
    }

    /// The names that a JIT gave the code of process `pid`: those in the recording, or else those
    /// in a `perf-PID.map` in the first of `folders` that has one.
    pub fn symbol_map(&mut self, pid: u32, folders: &[String]) -> Option<LibraryId> {
        let name = format!("perf-{pid}.map");
        self.by_path(&name).or_else(|| {
            let mut paths = folders.iter().map(|folder| text::to_path(folder).join(&name));
            let path = paths.find(|path| path.is_file())?;
            let list = text::read_found_file(&path).inspect_err(|error| log::warn!("{error:#}"));
            let (table, bad_line) = parse_perf_map(&list.ok()?);
            if let Some(line) = bad_line {
                log::warn!("{}:{line}: expected `START SIZE NAME`", path.display());
            }
            let id = self.intern(&name, FileKind::SymbolMap);
            self[id].set_symbols(table);
            Some(id)
        })
    }

    fn found(&self, id: LibraryId) -> &Found {
        let library = &self[id];
        library.found.get_or_init(|| match (library.kind, &self.kernel.vmlinux) {
            (FileKind::Kernel, Some(vmlinux)) => {
                let expected = library.build_id.or(vmlinux.elf.build_id());
                let found = self.finder.find(&vmlinux.path, expected, Some(vmlinux.clone()));
                found.refusal.iter().for_each(|refusal| log::warn!("{refusal}"));
                Found { refusal: None, ..found }
            }
            (FileKind::Kernel | FileKind::KernelModule | FileKind::Elf, _) => {
                self.finder.find(&library.path, library.build_id, library.known_binary.clone())
            }
            _ => Found::default(),
        })
    }

    /// The files on this machine that match the library, best first.
    pub fn binaries(&self, id: LibraryId) -> &[Rc<Binary>] {
        &self.found(id).binaries
    }

    /// The file that holds the library's code, and so tells its layout and unwind tables.
    pub fn image(&self, id: LibraryId) -> Option<&Rc<Binary>> {
        self.binaries(id).iter().find(|binary| !binary.elf.is_debug_only())
    }

    /// Why a file that was looked at for the library could not be used.
    pub fn refusal(&self, id: LibraryId) -> Option<&str> {
        self[id].found.get()?.refusal.as_deref()
    }

    /// The symbols from outside the recording.
    fn table(&self, id: LibraryId) -> &SymbolTable {
        let library = &self[id];
        library.table.get_or_init(|| {
            let binaries = self.binaries(id);
            let best = binaries.iter().find(|binary| binary.elf.has_symtab()).or(binaries.first());
            match (library.kind, best) {
                (FileKind::Dex, _) => self.dex_symbols(library).unwrap_or_default().into(),
                (FileKind::Kernel, None) => self.kernel.run_time_symbols(library.build_id),
                (FileKind::Kernel, Some(binary)) => {
                    binary.elf.symbols(SymbolKinds::Functions).into()
                }
                (FileKind::KernelModule, Some(binary)) => {
                    binary.elf.symbols(SymbolKinds::TextSection).into()
                }
                (_, Some(binary)) => binary.elf.symbols(SymbolKinds::Code).into(),
                (_, None) => Rc::default(),
            }
        })
    }

    fn dex_symbols(&self, library: &Library) -> Option<SymbolTable> {
        let in_archive = apk::split_path(&library.path);
        let path = in_archive.map_or(&*library.path, |(archive, _)| archive);
        let mut paths = self.finder.in_symfs(path).into_iter().chain([path.to_owned()]);
        let mut file = paths.find_map(|path| Bytes::map_file(&text::to_path(&path)).ok())?;
        if let Some((_, entry)) = in_archive {
            file = apk::entry_named(&file, entry).and_then(|entry| entry.contents()).ok()?;
        }
        let (table, outcome) = dex::symbols(&file, &library.dex_offsets);
        outcome.unwrap_or_else(|error| log::warn!("cannot read {}: {error:#}", library.path));
        Some(table)
    }

    /// Every symbol known for the library.
    pub fn symbols(&self, id: LibraryId) -> impl Iterator<Item = Symbol<'_>> {
        self[id].recorded_symbols().chain(self.table(id).from(0))
    }

    /// How many names the library's own table has for the code at `start`.
    pub fn name_count(&self, id: LibraryId, start: u64) -> usize {
        self.table(id).name_count(start)
    }

    /// How the library's addresses relate to positions in `mapping`.
    pub fn layout(&self, mapping: &Mapping) -> Layout {
        let id = mapping.library;
        *self[id].layout.get_or_init(|| {
            let first_code =
                |binary: &Rc<Binary>| binary.elf.code_segments().min_by_key(|it| it.vaddr).copied();
            let identity = Layout { min_vaddr: 0, offset: Some(0) };
            match (self[id].kind, self.image(id), self.binaries(id).first()) {
                (FileKind::KernelModule, ..) => self.module_layout(mapping).unwrap_or(identity),
                (_, Some(image), _) => first_code(image)
                    .map_or(identity, |it| Layout { min_vaddr: it.vaddr, offset: Some(it.offset) }),
                (_, _, Some(debug_only)) => Layout {
                    min_vaddr: first_code(debug_only).map_or(0, |it| it.vaddr & !0xfff),
                    offset: None,
                },
                _ => Layout { min_vaddr: 0, offset: None },
            }
        })
    }

    /// Where the kernel put a module's `.text` depends on its version, so take the first symbol
    /// that both kallsyms and the module's file have.
    fn module_layout(&self, mapping: &Mapping) -> Option<Layout> {
        self.binaries(mapping.library).first()?;
        let in_file: FxHashMap<&[u8], u64> =
            self.table(mapping.library).from(0).map(|it| (it.name, it.start)).collect();
        let mut in_memory = self
            .symbols(LibraryId::KERNEL)
            .filter(|it| (mapping.start..mapping.end).contains(&it.start));
        in_memory.find_map(|symbol| {
            let min_vaddr = *in_file.get(symbol.name.split(|&byte| byte == b' ').next()?)?;
            Some(Layout { min_vaddr, offset: Some(symbol.start - mapping.start) })
        })
    }

    /// `address` as the recording's stored symbols give it, which assumes one segment of code.
    pub fn recorded_vaddr(&self, mapping: &Mapping, address: u64) -> u64 {
        let from_start = address.wrapping_sub(mapping.start);
        match self[mapping.library].kind {
            _ if mapping.is_jit() => address,
            FileKind::Kernel | FileKind::SymbolMap | FileKind::Unknown => address,
            FileKind::Dex => mapping.offset_of(address),
            kind @ (FileKind::Elf | FileKind::KernelModule) => {
                let Layout { min_vaddr, offset } = self.layout(mapping);
                let position =
                    if kind == FileKind::Elf { mapping.offset_of(address) } else { from_start };
                offset
                    .map_or(from_start, |offset| position.wrapping_sub(offset))
                    .wrapping_add(min_vaddr)
            }
        }
    }

    /// `address` as the library's own symbols, debug information and unwind tables give it.
    pub fn vaddr(&self, mapping: &Mapping, address: u64) -> u64 {
        let id = mapping.library;
        let exact = match self[id].kind {
            // The kernel is loaded at a random address; its mapping begins where `.text` does.
            FileKind::Kernel if mapping.start != 0 => {
                let text =
                    self.binaries(id).first().and_then(|vmlinux| vmlinux.elf.section(".text"));
                text.map(|text| address.wrapping_sub(mapping.start).wrapping_add(text.vaddr))
            }
            // Several segments of code, as BOLT makes, may each lie differently in the file.
            FileKind::Elf if !mapping.is_jit() && self.layout(mapping).offset.is_some() => {
                self.image(id).and_then(|image| image.elf.code_vaddr(mapping.offset_of(address)))
            }
            _ => None,
        };
        exact.unwrap_or_else(|| self.recorded_vaddr(mapping, address))
    }

    /// What lies at `address`, which is within `mapping`.
    pub fn locate(&self, mapping: &Mapping, address: u64) -> Location<'_> {
        let (library, vaddr) = (mapping.library, self.vaddr(mapping, address));
        let symbol = self.symbol(library, vaddr, self.recorded_vaddr(mapping, address));
        if symbol.is_none() && self[library].kind == FileKind::KernelModule {
            // Kallsyms lists the modules too, but a vmlinux does not.
            let library = LibraryId::KERNEL;
            return Location {
                library,
                vaddr: address,
                symbol: self.symbol(library, address, address),
            };
        }
        Location { library, vaddr, symbol }
    }

    fn symbol(&self, id: LibraryId, vaddr: u64, recorded_vaddr: u64) -> Option<Symbol<'_>> {
        let shift = vaddr.wrapping_sub(recorded_vaddr);
        let recorded = self[id].recorded_at_or_before(recorded_vaddr);
        let recorded = recorded
            .map(|it| Symbol { start: it.start.wrapping_add(shift), ..it })
            .filter(|it| it.covers(vaddr));
        let is_kernel = id == LibraryId::KERNEL;
        let may_know_better = self.finder.has_user_folders()
            || is_kernel && (self.kernel.vmlinux.is_some() || self.kernel.kallsyms.is_some());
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

    /// The source at `vaddr`, innermost first. Empty where there is no debug information.
    pub fn source(&self, id: LibraryId, vaddr: u64) -> Vec<SourceFrame> {
        let load = || {
            // A module's DWARF is not relocated, so its addresses and strings would be wrong.
            let binaries =
                if self[id].kind == FileKind::KernelModule { &[] } else { self.binaries(id) };
            binaries.iter().find_map(|binary| {
                LineTable::new(&binary.elf, &binary.path)
                    .inspect_err(|error| {
                        log::warn!("cannot read the DWARF in {}: {error}", binary.path)
                    })
                    .ok()?
            })
        };
        let table = self[id].lines.get_or_init(load).as_ref();
        table.and_then(|table| table.frames(vaddr).ok()).unwrap_or_default()
    }
}

impl Index<LibraryId> for Libraries {
    type Output = Library;

    fn index(&self, id: LibraryId) -> &Library {
        &self.all[id.index()]
    }
}

impl IndexMut<LibraryId> for Libraries {
    fn index_mut(&mut self, id: LibraryId) -> &mut Library {
        &mut self.all[id.index()]
    }
}
