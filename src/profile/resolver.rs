//! From a process and an address to a frame, quickly for an address that was seen before.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::{Detail, Frame, FrameId, Naming, Tables};
use crate::intern::GOLDEN_RATIO;
use crate::perfdata::{Record, Recording};
use crate::symbols::{Libraries, LibraryId, Mapping, SymbolOptions};

/// Whose mappings an address is looked up in.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    User,
    Kernel,
    /// Branch stacks do not say.
    Either,
}

impl Side {
    pub fn new(in_kernel: bool) -> Side {
        if in_kernel { Side::Kernel } else { Side::User }
    }
}

const CACHE_BITS: u32 = 15;

#[derive(Clone, Copy)]
struct CacheSlot {
    version: u64,
    address: u64,
    frame: FrameId,
}

/// Follows a recording's records, and resolves addresses as of the last one.
pub struct Resolver {
    pub tables: Tables,
    detail: Detail,
    /// The frames of recent addresses, by the version of the address space that they were in.
    recent: Box<[Option<CacheSlot>]>,
    /// Every frame, by its place in its library, which all processes share.
    known: FxHashMap<(LibraryId, u64, bool), FrameId>,
    /// The frames that were added, each with where it was first met, if those are being kept.
    new_frames: Option<Vec<(FrameId, Mapping, u64)>>,
    symbol_map_folders: Vec<String>,
    symbol_maps: FxHashMap<u32, Option<LibraryId>>,
}

impl Resolver {
    pub fn new(symbols: &SymbolOptions, naming: Naming, detail: Detail) -> Result<Resolver> {
        Ok(Resolver {
            tables: Tables::new(Libraries::new(symbols)?, naming),
            detail,
            recent: vec![None; 1 << CACHE_BITS].into(),
            known: FxHashMap::default(),
            new_frames: None,
            symbol_map_folders: Vec::new(),
            symbol_maps: FxHashMap::default(),
        })
    }

    /// Takes in what `recording` stores about its binaries.
    pub fn prepare_for(&mut self, recording: &Recording) -> Result<()> {
        let libraries = &mut self.tables.libraries;
        libraries.add_features(&recording.features)?;
        let in_symfs =
            ["", "tmp", "data/local/tmp"].map(|folder| libraries.finder().in_symfs(folder));
        // Simpleperf stores a JIT's names in the file, and this machine's pids are not the phone's.
        let on_this_machine = recording.is_from_linux_perf().then(|| "/tmp".to_owned());
        self.symbol_map_folders = in_symfs.into_iter().flatten().chain(on_this_machine).collect();
        Ok(())
    }

    /// Starts keeping what [`Resolver::take_new_frames`] gives.
    pub fn keep_new_frames(&mut self) {
        self.new_frames = Some(Vec::new());
    }

    /// The frames added since the last call, each with the mapping and address that it was met at.
    pub fn take_new_frames(&mut self) -> Vec<(FrameId, Mapping, u64)> {
        self.new_frames.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn wants_lines(&self) -> bool {
        self.detail >= Detail::Lines
    }

    pub fn apply(&mut self, record: &Record) {
        self.tables.processes.apply(record, &mut self.tables.libraries);
    }

    /// The innermost frame at `address`.
    pub fn frame(&mut self, pid: u32, address: u64, side: Side) -> FrameId {
        let processes = &self.tables.processes;
        let in_kernel = match side {
            Side::Either => processes.space(pid).find(address).is_none(),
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
        if self.detail != Detail::InlinedCalls && self.tables.addresses.is_none() {
            for (address, in_kernel) in addresses {
                frames.push(self.frame_in(
                    pid,
                    versions[usize::from(in_kernel)],
                    address,
                    in_kernel,
                ));
            }
            return;
        }
        self.tables.addresses.iter_mut().for_each(|wanted| wanted.truncate(frames.len()));
        for (address, in_kernel) in addresses {
            let frame = self.frame_in(pid, versions[usize::from(in_kernel)], address, in_kernel);
            frames.push(frame);
            if self.detail == Detail::InlinedCalls {
                let outer = |&frame: &FrameId| self.tables[frame].inlined_into;
                frames.extend(std::iter::successors(outer(&frame), outer));
            }
            if let Some(wanted) = &mut self.tables.addresses {
                wanted.resize(frames.len(), address);
            }
        }
    }

    /// Cache keys for the process's side and the kernel's. A forked process shares its parent's
    /// version but not its JIT's names, so the pid goes in too.
    pub fn versions(&self, pid: u32) -> [u64; 2] {
        let processes = &self.tables.processes;
        [processes.space(pid).version() << 32 | u64::from(pid), !processes.kernel_space().version()]
    }

    #[inline(always)]
    fn frame_in(&mut self, pid: u32, version: u64, address: u64, in_kernel: bool) -> FrameId {
        let index = ((address ^ version).wrapping_mul(GOLDEN_RATIO) >> (64 - CACHE_BITS)) as usize;
        match self.recent[index] {
            Some(slot) if slot.version == version && slot.address == address => slot.frame,
            _ => {
                let frame = self.look_up(pid, address, in_kernel);
                self.recent[index] = Some(CacheSlot { version, address, frame });
                frame
            }
        }
    }

    #[inline(never)]
    fn look_up(&mut self, pid: u32, address: u64, in_kernel: bool) -> FrameId {
        let processes = &self.tables.processes;
        let space = if in_kernel { processes.kernel_space() } else { processes.space(pid) };
        let mut mapping = space.find(address).copied().unwrap_or(Mapping::UNKNOWN);
        if !in_kernel && let Some(named_by_jit) = self.jit_mapping(pid, &mapping, address) {
            mapping = named_by_jit;
        }
        let place =
            (mapping.library, self.tables.libraries.recorded_vaddr(&mapping, address), in_kernel);
        if let Some(&frame) = self.known.get(&place) {
            return frame;
        }
        let frame = self.tables.locate(&mapping, address);
        let frame = self.add_with_source(Frame { in_kernel, ..frame });
        self.known.insert(place, frame);
        self.new_frames.iter_mut().for_each(|new| new.push((frame, mapping, address)));
        frame
    }

    fn jit_mapping(&mut self, pid: u32, mapping: &Mapping, address: u64) -> Option<Mapping> {
        let libraries = &mut self.tables.libraries;
        if !libraries.may_hold_jit_code(mapping) {
            return None;
        }
        let find = || libraries.symbol_map(pid, &self.symbol_map_folders);
        let mapping = Mapping {
            library: (*self.symbol_maps.entry(pid).or_insert_with(find))?,
            ..Mapping::UNKNOWN
        };
        libraries.locate(&mapping, address).symbol.map(|_| mapping)
    }

    fn add_with_source(&mut self, frame: Frame) -> FrameId {
        let tables = &mut self.tables;
        let mut levels = if self.detail >= Detail::Lines {
            tables.libraries.source(frame.library, frame.vaddr)
        } else {
            Vec::new()
        };
        if self.detail == Detail::Lines {
            levels.truncate(1);
        }
        let mut outer = None;
        for level in levels.iter().rev() {
            let source = level.file.as_ref().map(|file| (tables.add_name(file), level.line));
            // The outermost function keeps the symbol table's name, as it has without lines.
            let symbol = match outer {
                None => frame.symbol,
                Some(_) => level
                    .function
                    .as_ref()
                    .map(|name| tables.add_named_symbol(frame.library, 0, name)),
            };
            outer = Some(tables.add_frame(Frame { symbol, source, inlined_into: outer, ..frame }));
        }
        outer.unwrap_or_else(|| tables.add_frame(frame))
    }
}
