//! Finding the binaries that have a `malloc`, and putting probes on them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;

use super::calls::{FUNCTIONS, Probe, WRAPPERS};
use crate::base::arch::Arch;
use crate::base::text;
use crate::collect::Targets;
use crate::collect::loaded::{self, as_seen_by, open_elf};
use crate::collect::record::heap::functions::Signature;
use crate::collect::record::heap::own_allocator;
use crate::events::{EventType, Tracepoints};
use crate::formats::perfdata::Mmap;
use crate::symbols::binary::Elf;
use crate::sys::{ProbeKind, Probes, system, tracefs};

/// A binary that defines `malloc` and `free`.
struct Allocator {
    file: File,
    elf: Elf,
    /// What it has before their names.
    prefixes: Vec<&'static str>,
}

impl Allocator {
    fn open(path: &Path) -> Option<Allocator> {
        let elf = open_elf(path)?;
        let prefixes = own_allocator::prefixes(|name| offset_of(&elf, name).is_some());
        (!prefixes.is_empty()).then_some(Allocator { file: File::open(path).ok()?, elf, prefixes })
    }

    /// The offset of each function that a probe can follow.
    fn functions(&self) -> Vec<(u64, Signature)> {
        let has = |name: &str| offset_of(&self.elf, name).is_some();
        // A return probe stops an exception, so the C++ library's `operator new` is left alone.
        let bypasses_malloc = ["mallocx", "mi_malloc", "tc_malloc"].into_iter().any(has);
        let all = FUNCTIONS.iter().chain(if bypasses_malloc { WRAPPERS } else { &[] });
        let all = all.filter(|it| Probe::ALL.contains(&Probe::Entry(it.1)));
        let is_of_another = |name: &str| {
            ["mi_", "tc_"].iter().any(|it| name.starts_with(it) && !self.prefixes.contains(it))
        };
        let mut found = Vec::new();
        for &(name, signature) in all.filter(|it| !is_of_another(it.0)) {
            let prefixes = self.prefixes.iter().filter(|it| it.contains("je"));
            let names = [""].iter().chain(prefixes).map(|prefix| format!("{prefix}{name}"));
            found.extend(names.filter_map(|name| Some((offset_of(&self.elf, &name)?, signature))));
        }
        found
    }
}

/// Where in the file to probe the function `name`.
fn offset_of(elf: &Elf, name: &str) -> Option<u64> {
    // The kernel emulates a push or a jump, but steps through these at the cost of a second trap.
    // They change no argument: `endbr64` and `test %rdi,%rdi`.
    const SKIPPED_ON_X86: [&[u8]; 2] = [&[0xf3, 0x0f, 0x1e, 0xfa], &[0x48, 0x85, 0xff]];
    let vaddr = elf.address_of(name).or_else(|| elf.mini_debug_info()?.address_of(name))?;
    // No process runs a file without segments, such as an object file.
    elf.code_segments().next()?;
    let mut offset = elf.code_offset(vaddr)?;
    for skipped in SKIPPED_ON_X86.iter().filter(|_| elf.arch() == Some(Arch::X86_64)) {
        let length = skipped.len() as u64;
        offset += if *elf.bytes().part(offset, length)? == **skipped { length } else { 0 };
    }
    Some(offset)
}

/// The probes, which are removed when this is dropped. They fire only in threads that have one of
/// the events open.
pub struct Allocators {
    /// In the order of [`Probe::ALL`].
    pub events: Vec<(Probe, EventType)>,
    _probes: Probes,
    arch: Arch,
    /// The inodes of the binaries that are probed, or that have been looked at since.
    seen: BTreeSet<u64>,
}

impl Allocators {
    /// Probes `named`, and whichever allocators `targets` have or are likely to load.
    pub fn probe(
        named: &[PathBuf],
        targets: &Targets,
        program: Option<&OsStr>,
        arch: Arch,
        is_gated: bool,
    ) -> Result<Allocators> {
        let mut allocators = Vec::new();
        for path in named {
            let allocator = Allocator::open(path).filter(|it| it.elf.arch() == Some(arch));
            allocators.push(allocator.with_context(|| {
                format!("{} is no {arch} binary with symbols for malloc and free", path.display())
            })?);
        }
        let mut candidates = match targets {
            Targets::Running(_) => {
                loaded::mapped_by(targets).into_iter().map(|it| it.path).collect()
            }
            _ => program.map(loaded_by_command).unwrap_or_default(),
        };
        candidates.extend(system_libraries(arch));
        let found = candidates.iter().filter_map(|path| Allocator::open(path));
        allocators.extend(found.filter(|it| it.elf.arch() == Some(arch)));
        ensure!(
            !allocators.is_empty(),
            "found no {arch} binary with symbols for malloc and free; name one with --allocator"
        );
        // An older kernel takes a second probe of one name to replace the first.
        let shares_events = system::kernel_version() >= (5, 4);

        let group = format!("simpleperf_heap_{}", std::process::id());
        let (mut probes, mut places) = (Probes::default(), BTreeSet::new());
        let mut used = Vec::new();
        for allocator @ Allocator { file, .. } in &allocators {
            let identity = file.metadata().map(|it| (it.dev(), it.ino()))?;
            let functions = allocator.functions().into_iter();
            for (offset, signature) in functions.filter(|it| places.insert((identity, it.0))) {
                // By its descriptor, since the kernel's syntax has no room for a space in a path.
                let place = format!("/proc/self/fd/{}:{offset:#x}", file.as_raw_fd());
                let wanted = [
                    ('p', Probe::Entry(signature), true),
                    ('r', Probe::Return, signature != Signature::Free),
                    ('r', Probe::BareReturn, signature == Signature::Realloc && is_gated),
                ];
                for (action, probe, _) in wanted.into_iter().filter(|it| it.2) {
                    let number = if shares_events { String::new() } else { used.len().to_string() };
                    let name = probe.name() + &number;
                    let definition = format!("{action}:{group}/{name} {place}");
                    probes.add_to_event(ProbeKind::User, &definition)?;
                    if !used.contains(&(probe, name.clone())) {
                        used.push((probe, name));
                    }
                }
            }
        }
        let tracepoints = Tracepoints::Tracefs(Box::new(tracefs::locate));
        let event = |(probe, name): (Probe, String)| {
            let event = tracepoints.find(&format!("{group}:{name}"))?;
            Ok((probe, event.context("the kernel made no probe event")?))
        };
        used.sort_by_key(|(probe, _)| Probe::ALL.iter().position(|it| it == probe));
        let events = used.into_iter().map(event);
        Ok(Allocators {
            events: events.collect::<Result<_>>()?,
            _probes: probes,
            arch,
            seen: places.into_iter().map(|((_, inode), _)| inode).collect(),
        })
    }

    /// Reports an allocator without probes that a target has mapped. Probing it now would miss its
    /// earlier calls.
    pub fn check(&mut self, pid: u32, inode: u64, path: &[u8]) -> Option<String> {
        if !path.starts_with(b"/") || !self.seen.insert(inode) {
            return None;
        }
        let paths = [as_seen_by(pid, path), text::to_path(path)];
        let allocator = paths.iter().find_map(|path| Allocator::open(path))?;
        let path = path.as_bstr();
        Some(if allocator.elf.arch() == Some(self.arch) {
            format!("the allocator in {path} was not followed; record with --allocator {path}")
        } else {
            format!("the allocator in {path} was not followed, as it is not {} code", self.arch)
        })
    }

    pub fn check_mapping(&mut self, mmap: &Mmap) -> Option<String> {
        self.check(mmap.pid, mmap.inode, mmap.path)
    }
}

fn loaded_by_command(program: &OsStr) -> Vec<PathBuf> {
    let preloaded = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    let preloaded = preloaded.as_bytes().split(|byte| b": ".contains(byte));
    let preloaded = preloaded.map(|path| OsStr::from_bytes(path).into());
    let program = loaded::find_program(program);
    let libraries = program.iter().flat_map(|it| loaded::libraries_of(it)).collect::<Vec<_>>();
    program.into_iter().flat_map(with_c_library).chain(libraries).chain(preloaded).collect()
}

/// `program`, its loader, which for musl is the C library, and the glibc beside that.
fn with_c_library(program: PathBuf) -> Vec<PathBuf> {
    let loader = loaded::loader_of(&program);
    let glibc = loader.as_ref().map(|loader| loader.with_file_name("libc.so.6"));
    [Some(program), loader, glibc].into_iter().flatten().collect()
}

/// What the programs that the targets go on to run most likely use.
fn system_libraries(arch: Arch) -> Vec<PathBuf> {
    let machine = if arch == Arch::Arm64 { "aarch64" } else { arch.name() };
    let mut paths = with_c_library("/bin/sh".into());
    paths.push("/system/lib64/libc.so".into());
    paths.push(format!("/lib/{machine}-linux-gnu/libc.so.6").into());
    paths.push(format!("/lib/ld-musl-{machine}.so.1").into());
    paths
}
