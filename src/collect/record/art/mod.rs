//! Synthesizes the mappings that name Java and Kotlin code, which the kernel does not report.
//!
//! ART lists its JIT code and its dex files for debuggers ([`list`]). A sample is handled after it
//! was taken, so reading the lists just before that finds all that it may have hit. Each JIT
//! method becomes a mapping of the ELF file that describes it, and each dex file a mapping too,
//! which the interpreter's dex pc falls in.

mod dex_files;
mod list;

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use bstr::BString;
use rustc_hash::FxHashMap;

use crate::base::arch::Arch;
use crate::base::bytes::Bytes;
use crate::formats::perfdata::{FileKind, Mmap};
use crate::symbols::binary::{Elf, SymbolKinds};
use crate::symbols::{Binary, Libraries, LibraryId};
use crate::sys::procfs;
use list::{Entry, List};

/// A mapping to synthesize.
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub prot: u32,
    pub path: BString,
}

/// The processes that run ART.
#[derive(Default)]
pub struct Art {
    runtimes: FxHashMap<u32, Runtime>,
    /// For each libart.so, its architecture and the addresses of its JIT and dex lists.
    exports: FxHashMap<LibraryId, Option<(Arch, u64, u64)>>,
    /// The sizes of all JIT images so far. Each is named as if they lay in one file.
    images_size: u64,
    has_warned: bool,
}

struct Runtime {
    jit: List,
    dex: List,
    /// Whether the lists were read since the samples at hand were taken.
    is_fresh: bool,
    /// The JIT methods that have a mapping, by address: their end and name.
    mapped: BTreeMap<u64, (u64, Rc<[u8]>)>,
    /// What was read, and awaits the next sample.
    new_dex_files: Vec<Region>,
    new_methods: Vec<Method>,
    /// Methods that reuse an address, held until the samples reach their time. Oldest first.
    successors: VecDeque<Method>,
}

struct Method {
    start: u64,
    end: u64,
    name: Rc<[u8]>,
    time: u64,
    image: Rc<Image>,
}

struct Image {
    path: BString,
    offset: u64,
    file: Bytes,
}

impl Art {
    /// Starts following the process if `library` is libart.so.
    pub fn notice(&mut self, mmap: &Mmap, libraries: &mut Libraries) {
        if !mmap.path.ends_with(b"/libart.so") && !mmap.path.ends_with(b"/libartd.so") {
            return;
        }
        let mapping = libraries.mapping(mmap);
        let Some(Binary { elf, .. }) = libraries.image(mapping.library).map(|it| &**it) else {
            return;
        };
        let exports = self.exports.entry(mapping.library).or_insert_with(|| {
            let jit = elf.address_of("__jit_debug_descriptor")?;
            Some((elf.arch()?, jit, elf.address_of("__dex_debug_descriptor")?))
        });
        let Some((arch, jit, dex)) = *exports else { return };
        let bias = mapping.start.wrapping_sub(libraries.vaddr(&mapping, mapping.start));
        let list = |vaddr| List::new(mmap.pid, arch, bias.wrapping_add(vaddr));
        self.runtimes.entry(mmap.pid).or_insert_with(|| Runtime::new(list(jit), list(dex)));
    }

    /// Whether `mmap` is of a JIT's code cache, and so would hide the methods in it.
    pub fn is_code_cache(&self, mmap: &Mmap) -> bool {
        const NAMES: [&str; 4] =
            ["/memfd:jit-", "/memfd:/jit-", "[anon:dalvik-jit-", "/dev/ashmem/dalvik-jit-"];
        self.runtimes.get(&mmap.pid).is_some_and(|runtime| {
            let is_memory = mmap.path.starts_with(b"//") || !mmap.path.starts_with(b"/");
            NAMES.iter().any(|name| mmap.path.starts_with(name.as_bytes()))
                || is_memory && runtime.has_code_in(mmap.start, mmap.start.saturating_add(mmap.len))
        })
    }

    pub fn fork(&mut self, parent: u32, pid: u32) {
        self.forget(pid);
        if let Some(Runtime { jit, dex, mapped, .. }) = self.runtimes.get(&parent) {
            let fresh = Runtime::new(jit.in_child(pid), dex.in_child(pid));
            self.runtimes.insert(pid, Runtime { mapped: mapped.clone(), ..fresh });
        }
    }

    /// Notes that a process has ended, or runs another program.
    pub fn forget(&mut self, pid: u32) {
        self.runtimes.remove(&pid);
    }

    /// Marks the lists as stale: the next samples may be newer than the last read.
    pub fn mark_stale(&mut self) {
        self.runtimes.values_mut().for_each(|runtime| runtime.is_fresh = false);
    }

    /// Reads every process's lists. Samples wait in the rings for a while, in which their code may
    /// be unloaded or their process may end.
    pub fn read_all(&mut self, libraries: &mut Libraries) {
        for pid in self.runtimes.keys().copied().collect::<Vec<_>>() {
            self.read(pid, libraries);
        }
    }

    /// Makes the next read also find what the zygote has compiled.
    pub fn rescan_zygote(&mut self) {
        self.runtimes.values_mut().for_each(|runtime| runtime.jit.force_rescan());
    }

    /// The mappings that a sample of `pid` needs and that are not yet synthesized. `time` is the
    /// sample's, if it is by the monotonic clock.
    #[inline]
    pub fn new_mappings(
        &mut self,
        pid: u32,
        time: Option<u64>,
        libraries: &mut Libraries,
    ) -> Vec<Region> {
        if self.runtimes.get(&pid).is_some_and(|runtime| !runtime.is_fresh) {
            self.read(pid, libraries);
        }
        let runtime = self.runtimes.get_mut(&pid);
        runtime.map_or_else(Vec::new, |runtime| {
            runtime.new_mappings(time.unwrap_or(u64::MAX), libraries)
        })
    }

    /// Whether no process has a runtime.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.runtimes.is_empty()
    }

    fn read(&mut self, pid: u32, libraries: &mut Libraries) {
        let Some(runtime) = self.runtimes.get_mut(&pid) else { return };
        runtime.is_fresh = true;
        if let Err(error) = runtime.read(pid, &mut self.images_size, libraries)
            && error.raw_os_error() != Some(libc::ESRCH)
            && !std::mem::replace(&mut self.has_warned, true)
        {
            log::warn!(
                "cannot read the memory of process {pid}, so its Java methods will have no names: {error}; use --app, or run as root"
            );
        }
    }
}

impl Runtime {
    fn new(jit: List, dex: List) -> Runtime {
        Runtime {
            jit,
            dex,
            is_fresh: false,
            mapped: BTreeMap::new(),
            new_dex_files: Vec::new(),
            new_methods: Vec::new(),
            successors: VecDeque::new(),
        }
    }

    fn read(
        &mut self,
        pid: u32,
        images_size: &mut u64,
        libraries: &mut Libraries,
    ) -> std::io::Result<()> {
        const LARGEST_IMAGE: u64 = 4 << 20;
        let images = self.jit.read_new(|entry| copy(pid, entry, LARGEST_IMAGE))?;
        let dex_files = self.dex.read_new(|_| ())?;
        if images.is_empty() && dex_files.is_empty() {
            return Ok(());
        }
        let maps = procfs::maps(pid).unwrap_or_default();
        let register = |(entry, ())| dex_files::register(pid, entry, &maps, libraries);
        self.new_dex_files.extend(dex_files.into_iter().filter_map(register));
        for (entry, file) in images {
            let Some(elf) = file.and_then(|file| Elf::parse(file.into()).ok()) else { continue };
            let is_zygotes = maps.iter().any(|map| {
                (map.start..map.end).contains(&entry.address)
                    && map.name.starts_with(b"/memfd:jit-zygote-cache")
            });
            let (cache, offset) = (if is_zygotes { "zygote" } else { "app" }, *images_size);
            *images_size += entry.size;
            let path = format!("perf.data_jit_{cache}_cache:{offset}-{images_size}").into();
            let image = Rc::new(Image { path, offset, file: elf.bytes().clone() });
            let symbols = elf.symbols(SymbolKinds::Functions);
            self.new_methods.extend(symbols.from(0).filter(|it| it.len != 0).map(|it| Method {
                start: it.start,
                end: it.start.saturating_add(it.len),
                name: it.name.into(),
                time: entry.time,
                image: image.clone(),
            }));
        }
        Ok(())
    }

    fn has_code_in(&self, start: u64, end: u64) -> bool {
        self.mapped.range(..end).next_back().is_some_and(|(_, &(its_end, _))| its_end > start)
    }

    fn new_mappings(&mut self, time: u64, libraries: &mut Libraries) -> Vec<Region> {
        let mut regions = std::mem::take(&mut self.new_dex_files);
        // ART packs old methods into new images, so an entry's time may be later than its code's.
        // Only where other code was known to be is there a reason to wait for it.
        for method in std::mem::take(&mut self.new_methods) {
            if self.has_code_in(method.start, method.end) {
                self.successors.push_back(method);
            } else {
                regions.extend(self.map(method, libraries));
            }
        }
        while self.successors.front().is_some_and(|method| method.time <= time) {
            regions.extend(self.successors.pop_front().and_then(|it| self.map(it, libraries)));
        }
        regions
    }

    /// The mapping for `method`, unless it has one from another image.
    fn map(&mut self, method: Method, libraries: &mut Libraries) -> Option<Region> {
        let Method { start, end, name, image, .. } = method;
        if self.mapped.get(&start).is_some_and(|known| known.0 == end && known.1 == name) {
            return None;
        }
        while self.has_code_in(start, end) {
            let overlapped = *self.mapped.range(..end).next_back()?.0;
            self.mapped.remove(&overlapped);
        }
        self.mapped.insert(start, (end, name));
        let path = image.path.clone();
        if libraries.by_path(&path).is_none() {
            let id = libraries.intern(&path, FileKind::Elf);
            let elf = Elf::parse(image.file.clone()).ok()?;
            libraries[id].set_binary(Binary { elf, path: path.clone() });
        }
        Some(Region { start, end, offset: image.offset, prot: Mmap::PROT_JIT, path })
    }
}

/// The file of `entry`, unless it is larger than `limit`. It is read in pieces, since the size is
/// only the process's claim.
fn copy(pid: u32, entry: Entry, limit: u64) -> Option<Vec<u8>> {
    const PIECE: usize = 1 << 20;
    let size = Some(entry.size).filter(|&size| size <= limit)? as usize;
    let mut file = Vec::new();
    for done in (0..size).step_by(PIECE) {
        file.resize(size.min(done + PIECE), 0);
        procfs::read_memory(pid, entry.address.checked_add(done as u64)?, &mut file[done..])
            .ok()?;
    }
    Some(file)
}
