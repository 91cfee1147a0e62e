//! From a process and an address to a frame, quickly for an address that was seen before.

use anyhow::Result;
use bstr::BString;
use rustc_hash::FxHashMap;

use super::tables::{
    Execution, Frame, FrameId, Function, FunctionId, Module, ModuleId, ModuleKind, Name, Symbol,
    SymbolId, Tables, TaskId, Thread, ThreadId,
};
use crate::base::intern::{GOLDEN_RATIO, Handle, Memo, boxed_array};
use crate::base::text;
use crate::base::text::cat;
use crate::formats::perfdata::{FileKind, Record, Recording};
use crate::process::{Names, Processes, ThreadName};
use crate::symbols::binary::{OriginalMethod, ProguardMap, SourceFrame};
use crate::symbols::demangle::without_module_hash;
use crate::symbols::{Libraries, LibraryId, Location, Mapping, SymbolOptions};

/// How much to find out about each frame. Anything but symbols needs debug information.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    #[default]
    Symbols,
    Lines,
    /// Lines, and a frame for each function that was inlined.
    InlinedCalls,
}

/// How to spell names.
#[derive(Clone, Default)]
pub struct Naming {
    pub keep_mangled: bool,
    pub unknown: UnknownName,
    /// Whether to depart from upstream's names: a function without a symbol is called by its start,
    /// and a hash that LLVM appended goes from upstream's recordings too.
    pub tidy: bool,
    pub proguard: ProguardMap,
    /// Whether the temporary files in which old recordings kept JIT code are one `[JIT cache]`.
    pub merge_jit_files: bool,
}

impl Naming {
    /// The cheapest, for a caller that shows no names.
    #[cfg(perf_events)]
    pub fn raw() -> Naming {
        Naming { keep_mangled: true, unknown: UnknownName::Word, ..Naming::default() }
    }
}

/// What to call a frame that has no symbol.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum UnknownName {
    /// `libc.so[+6a55c]`
    #[default]
    Address,
    /// `*libc.so[+6a55c]`
    MarkedAddress,
    /// `unknown`
    Word,
}

/// Whose mappings an address is looked up in.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    User,
    Kernel,
    /// Branch stacks do not say.
    Either,
}

/// The libraries of the current input that a frame's `function` and `mapped` stand for.
#[derive(Clone, Copy)]
pub struct Origin {
    pub library: LibraryId,
    pub mapped: LibraryId,
}

impl Origin {
    pub(super) fn of(library: LibraryId) -> Origin {
        Origin { library, mapped: library }
    }
}

const CACHE_BITS: u32 = 15;

#[derive(Clone, Copy)]
struct CacheSlot {
    version: u64,
    address: u64,
    frame: FrameId,
}

impl CacheSlot {
    /// Neither side's version gets this far.
    fn empty() -> CacheSlot {
        CacheSlot { version: 1 << 63, address: 0, frame: FrameId::from_index(0) }
    }
}

/// Follows one recording's records, and resolves addresses as of the last one.
pub struct Resolver {
    pub tables: Tables,
    pub libraries: Libraries,
    pub processes: Processes,
    pub(super) naming: Naming,
    /// Set this to be told the run-time address of each frame of the latest sample.
    pub(super) addresses: Option<Vec<u64>>,
    detail: Detail,
    /// The frames of recent addresses, by the version of the address space that they were in.
    recent: Box<[CacheSlot; 1 << CACHE_BITS]>,
    /// Every frame, by its place in its library, which all processes share.
    known: FxHashMap<(LibraryId, u64, bool), FrameId>,
    /// By frame.
    origins: Vec<Origin>,
    /// A library's module depends on its kind, which a later record can change.
    modules: FxHashMap<(LibraryId, FileKind), ModuleId>,
    /// By mangled name, so that each is demangled once.
    functions: FxHashMap<(ModuleId, Name), FunctionId>,
    thread_names: Memo<ThreadName, Name>,
    /// The frames that were added, each with where it was first met, if those are being kept.
    new_frames: Option<Vec<(FrameId, Mapping, u64)>>,
    symbol_maps: FxHashMap<u32, Option<LibraryId>>,
}

impl Resolver {
    pub fn new(symbols: &SymbolOptions, naming: Naming, detail: Detail) -> Result<Resolver> {
        Ok(Resolver {
            tables: Tables::default(),
            libraries: Libraries::new(symbols)?,
            processes: Processes::default(),
            naming,
            addresses: None,
            detail,
            recent: boxed_array(CacheSlot::empty()),
            known: FxHashMap::default(),
            origins: Vec::new(),
            modules: FxHashMap::default(),
            functions: FxHashMap::default(),
            thread_names: Memo::default(),
            new_frames: None,
            symbol_maps: FxHashMap::default(),
        })
    }

    /// Takes in what `recording` stores about its binaries.
    pub fn prepare_for(&mut self, recording: &Recording) -> Result<()> {
        self.libraries.add_recording(recording)
    }

    /// Starts keeping what [`Resolver::take_new_frames`] gives.
    #[cfg(perf_events)]
    pub fn keep_new_frames(&mut self) {
        self.new_frames = Some(Vec::new());
    }

    /// The frames added since the last call, each with the mapping and address that it was met at.
    #[cfg(perf_events)]
    pub fn take_new_frames(&mut self) -> Vec<(FrameId, Mapping, u64)> {
        self.new_frames.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// The innermost frame of each address so far, with the library that was mapped there.
    pub fn resolved(&self) -> impl Iterator<Item = (LibraryId, &Frame)> {
        self.known.iter().map(|(&(library, ..), &frame)| (library, &self.tables[frame]))
    }

    #[inline]
    pub fn origin(&self, frame: FrameId) -> Origin {
        self.origins[frame.index()]
    }

    /// `NAME (PATH[+ADDRESS])`
    pub fn describe(&self, frame: FrameId, name: &[u8]) -> BString {
        let path = &self.libraries[self.origin(frame).library].path;
        cat![name, " (", path, format!("[+{:x}])", self.tables[frame].vaddr)]
    }

    pub fn wants_lines(&self) -> bool {
        self.detail >= Detail::Lines
    }

    pub(super) fn wants_inlined_calls(&self) -> bool {
        self.detail == Detail::InlinedCalls
    }

    /// Whether an address comes to one frame and nothing else.
    #[inline]
    pub(super) fn has_frame_per_address(&self) -> bool {
        self.detail != Detail::InlinedCalls && self.addresses.is_none()
    }

    pub fn apply(&mut self, record: &Record) {
        self.processes.apply(record, &mut self.libraries);
    }

    /// Maps the code that the JIT of process `pid` had made by `time`. Call it before each sample.
    #[inline(always)]
    pub fn map_jit_code(&mut self, pid: u32, time: u64) {
        self.processes.map_jit_code(pid, time, &self.libraries);
    }

    /// Names JIT code of process `pid` for the samples to come.
    #[cfg(perf_events)]
    pub fn add_jit_symbols(
        &mut self,
        pid: u32,
        symbols: Vec<crate::formats::perfdata::RecordedSymbol>,
    ) {
        let id =
            self.libraries.intern(crate::symbols::jit::perf_map_name(pid), FileKind::SymbolMap);
        for symbol in symbols {
            self.libraries[id].replace_symbols(symbol.start, symbol.len.into(), symbol.name);
        }
        self.symbol_maps.insert(pid, Some(id));
        self.known.retain(|&(library, ..), _| library != id);
        self.recent.fill(CacheSlot::empty());
    }

    /// The thread under the names that it and its process have now.
    pub fn thread(&mut self, pid: TaskId, tid: TaskId, names: Names) -> ThreadId {
        let [name, process_name] = [Some(names.own), names.process].map(|name| {
            let Some(name) = name else { return self.tables.name("unknown") };
            self.thread_names.get(name, || self.tables.name(self.processes.name(name))).clone()
        });
        self.tables.threads.intern(Thread { pid, tid, name, process_name })
    }

    /// The innermost frame at `address`.
    pub fn frame(&mut self, pid: u32, address: u64, side: Side) -> FrameId {
        let in_kernel = match side {
            Side::Either => self.processes.space(pid).find(address).is_none(),
            side => side == Side::Kernel,
        };
        self.frame_in(pid, self.versions(pid)[usize::from(in_kernel)], address, in_kernel)
    }

    /// Appends the frames at `addresses`, each given with whether it is the kernel's.
    #[inline]
    pub fn extend(
        &mut self,
        frames: &mut Vec<FrameId>,
        pid: u32,
        addresses: impl Iterator<Item = (u64, bool)>,
    ) {
        let versions = self.versions(pid);
        if self.has_frame_per_address() {
            for (address, in_kernel) in addresses {
                let version = versions[usize::from(in_kernel)];
                frames.push(self.frame_in(pid, version, address, in_kernel));
            }
            return;
        }
        self.addresses.iter_mut().for_each(|wanted| wanted.truncate(frames.len()));
        for (address, in_kernel) in addresses {
            let frame = self.frame_in(pid, versions[usize::from(in_kernel)], address, in_kernel);
            let outer = |&frame: &FrameId| self.tables[frame].inlined_into;
            frames.extend(std::iter::successors(Some(frame), outer));
            self.addresses.iter_mut().for_each(|wanted| wanted.resize(frames.len(), address));
        }
    }

    /// Cache keys for the process's side and the kernel's. A forked process shares its parent's
    /// version but not its JIT's names, so the pid goes in too.
    #[inline(always)]
    pub fn versions(&self, pid: u32) -> [u64; 2] {
        let processes = &self.processes;
        [processes.version(pid) << 32 | u64::from(pid), !processes.kernel_space().version()]
    }

    /// Like [`Resolver::frame`], given that side's one of the [`Resolver::versions`].
    #[inline(always)]
    pub fn frame_in(&mut self, pid: u32, version: u64, address: u64, in_kernel: bool) -> FrameId {
        let index = ((address ^ version).wrapping_mul(GOLDEN_RATIO) >> (64 - CACHE_BITS)) as usize;
        match self.recent[index] {
            slot if slot.version == version && slot.address == address => slot.frame,
            _ => {
                let frame = self.look_up(pid, address, in_kernel);
                self.recent[index] = CacheSlot { version, address, frame };
                frame
            }
        }
    }

    #[inline(never)]
    fn look_up(&mut self, pid: u32, address: u64, in_kernel: bool) -> FrameId {
        let processes = &self.processes;
        let space = if in_kernel { processes.kernel_space() } else { processes.space(pid) };
        let mut mapping = space.find(address).copied().unwrap_or(Mapping::UNKNOWN);
        if !in_kernel && let Some(named_by_jit) = self.jit_mapping(pid, &mapping, address) {
            mapping = named_by_jit;
        }
        let place = (mapping.library, self.libraries.recorded_vaddr(&mapping, address), in_kernel);
        if let Some(&frame) = self.known.get(&place) {
            return frame;
        }
        let Location { library, vaddr, symbol } = self.libraries.locate(&mapping, address);
        let symbol = symbol.map(|it| (it.start, it.len, self.tables.name(it.name)));
        let symbol = symbol.map(|(start, len, name)| self.add_symbol(library, start, len, name));
        let origin = Origin { library, mapped: mapping.library };
        let frame = Frame { in_kernel, ..self.new_frame(origin, vaddr, symbol) };
        let frame = self.add_with_source(frame, origin);
        self.known.insert(place, frame);
        self.new_frames.iter_mut().for_each(|new| new.push((frame, mapping, address)));
        frame
    }

    fn jit_mapping(&mut self, pid: u32, mapping: &Mapping, address: u64) -> Option<Mapping> {
        let libraries = &mut self.libraries;
        if !libraries.may_hold_jit_code(mapping) {
            return None;
        }
        let find = || libraries.symbol_map(pid);
        let mapping = Mapping {
            library: (*self.symbol_maps.entry(pid).or_insert_with(find))?,
            ..Mapping::UNKNOWN
        };
        libraries.locate(&mapping, address).symbol.map(|_| mapping)
    }

    /// `frame`, of the current input, as it would be had lines been asked for. For a view that needs
    /// those of a few frames only.
    pub fn with_source(&mut self, frame: FrameId) -> FrameId {
        if self.wants_lines() {
            return frame;
        }
        let origin = self.origin(frame);
        self.detail = Detail::Lines;
        self.find_files(self.tables.function_of(frame).module, origin.library);
        let frame = self.add_with_source(self.tables[frame].clone(), origin);
        self.detail = Detail::Symbols;
        frame
    }

    fn find_files(&mut self, module: ModuleId, library: LibraryId) {
        let module = &mut self.tables.modules[module.index()];
        module.binaries = self.libraries.binaries_with_lines(library).to_vec();
        module.lines = self.libraries.line_table(library).cloned();
    }

    fn add_with_source(&mut self, mut frame: Frame, origin: Origin) -> FrameId {
        let mut levels = match self.detail {
            Detail::Symbols => Vec::new(),
            _ => self.libraries.source(origin.library, frame.vaddr),
        };
        let source = |level: &SourceFrame, tables: &mut Tables| {
            level.file.as_ref().map(|file| (tables.name(file), level.line))
        };
        if let (Detail::Lines, [_, .., outermost]) = (self.detail, &levels[..]) {
            frame.call_source = source(outermost, &mut self.tables);
            levels.truncate(1);
        }
        let mut inlined_into = None;
        for level in levels.iter().rev() {
            let source = source(level, &mut self.tables);
            let mut frame = Frame { source, inlined_into, ..frame.clone() };
            // The outermost function keeps the symbol table's name, as it has without lines.
            if inlined_into.is_some() {
                let name = level.function.as_ref().map(|name| self.tables.name(name));
                frame.symbol = name.map(|name| self.add_symbol(origin.library, 0, 0, name));
                frame.function = self.new_frame(origin, frame.vaddr, frame.symbol).function;
            }
            inlined_into = Some(self.add_frame(frame, origin));
        }
        inlined_into.unwrap_or_else(|| self.add_frame(frame, origin))
    }

    /// A user-mode frame without a source.
    pub(super) fn new_frame(
        &mut self,
        origin: Origin,
        vaddr: u64,
        symbol: Option<SymbolId>,
    ) -> Frame {
        let function = match symbol {
            Some(symbol) => self.tables[symbol].function,
            None => self.unknown_function(origin.library, vaddr),
        };
        Frame {
            function,
            mapped: self.module(origin.mapped),
            vaddr,
            symbol,
            source: None,
            call_source: None,
            inlined_into: None,
            in_kernel: false,
            execution: Execution::Native,
        }
    }

    pub(super) fn add_frame(&mut self, frame: Frame, origin: Origin) -> FrameId {
        let frame = self.tables.frames.intern(frame);
        self.origins.resize(self.tables.frames.len(), origin);
        self.origins[frame.index()] = origin;
        frame
    }

    pub(super) fn add_symbol(
        &mut self,
        library: LibraryId,
        start: u64,
        len: u64,
        mangled: Name,
    ) -> SymbolId {
        let key = (self.module(library), mangled.clone());
        let function = self.functions.get(&key).copied().unwrap_or_else(|| {
            let name = self.readable_name(key.0, &mangled);
            let function = self.tables.functions.intern(Function { module: key.0, name });
            *self.functions.entry(key).or_insert(function)
        });
        self.tables.symbols.intern(Symbol { function, start, len, mangled })
    }

    /// Takes a trace's word for how a name is spelt, unless the options say otherwise.
    pub(super) fn spell(&mut self, library: LibraryId, mangled: Name, readable: &[u8]) {
        let module = self.module(library);
        if !self.naming.keep_mangled && self.original_name(module, &mangled).is_none() {
            let function = Function { module, name: self.tables.name(readable) };
            self.functions.insert((module, mangled), self.tables.functions.intern(function));
        }
    }

    /// What a Java method was called before ProGuard or R8.
    pub(super) fn original_name(&self, module: ModuleId, name: &str) -> Option<OriginalMethod> {
        let may_be_renamed = !self.naming.proguard.is_empty() && self.tables[module].is_java();
        may_be_renamed.then(|| self.naming.proguard.original(method_name(name))).flatten()
    }

    fn readable_name(&mut self, module: ModuleId, mangled: &Name) -> Name {
        if mangled.raw().len() >= text::MAX_NAME_LEN {
            let (path, limit) = (&self.tables[module].path, text::MAX_NAME_LEN >> 10);
            log::warn!("a name in {path} is cut at the limit of {limit} KiB");
        }
        let keeps_hash = self.libraries.is_recorded_by_upstream && !self.naming.tidy;
        let bare =
            if keeps_hash { mangled.raw().into() } else { without_module_hash(mangled.raw()) };
        match self.original_name(module, mangled) {
            Some(original) => self.tables.name(&original.name),
            None if self.naming.keep_mangled => mangled.clone(),
            None => match self.libraries.dialect.demangle_bytes(&bare) {
                name if name.len() > text::MAX_NAME_LEN => mangled.clone(),
                name => self.tables.name(&name),
            },
        }
    }

    fn unknown_function(&mut self, library: LibraryId, vaddr: u64) -> FunctionId {
        let file = self.libraries[library].file_name();
        let is_by_start = self.naming.tidy && self.naming.unknown != UnknownName::Word;
        let function = is_by_start.then(|| self.libraries.unwind_entry(library, vaddr)).flatten();
        let vaddr = function.map_or(vaddr, |code| code.start);
        let name = match self.naming.unknown {
            UnknownName::Address => self.tables.name(cat![file, format!("[+{vaddr:x}]")]),
            UnknownName::MarkedAddress => {
                self.tables.name(cat!["*", file, format!("[+{vaddr:x}]")])
            }
            UnknownName::Word => self.tables.name("unknown"),
        };
        let module = self.module(library);
        self.tables.functions.intern(Function { module, name })
    }

    fn module(&mut self, id: LibraryId) -> ModuleId {
        let (libraries, library) = (&self.libraries, &self.libraries[id]);
        let wants_lines = self.wants_lines();
        *self.modules.entry((id, library.kind)).or_insert_with(|| {
            let kind = match () {
                _ if id == LibraryId::UNKNOWN => ModuleKind::Unmapped,
                _ if library.kind == FileKind::Dex => ModuleKind::Dex,
                _ if library.is_jit_code() => ModuleKind::Jit,
                _ if library.is_java() => ModuleKind::Oat,
                _ => ModuleKind::Native,
            };
            let is_jit_file = kind == ModuleKind::Jit && library.display_name() == library.path;
            let is_merged = is_jit_file && self.naming.merge_jit_files;
            let binaries = if wants_lines { libraries.binaries_with_lines(id) } else { &[] };
            let has_layout = library.kind == FileKind::Elf && kind != ModuleKind::Jit;
            let anywhere = Mapping { library: id, ..Mapping::UNKNOWN };
            let module = Module {
                path: self.tables.name(if is_merged {
                    Module::JIT_CACHE.as_bytes()
                } else {
                    library.display_name()
                }),
                kind,
                layout: (has_layout && wants_lines).then(|| libraries.layout(&anywhere)),
                build_id: library.build_id.or_else(|| binaries.first()?.elf.build_id()),
                binaries: binaries.to_vec(),
                lines: wants_lines.then(|| libraries.line_table(id).cloned()).flatten(),
            };
            self.tables.add_module(module)
        })
    }
}

/// `a.B.c` out of a Java method's full signature, `void a.B.c(int)`.
pub(super) fn method_name(name: &str) -> &str {
    match name.split_once('(') {
        Some((head, _)) => head.rsplit(' ').next().unwrap_or(head),
        None => name,
    }
}
