//! The binaries that running processes have loaded, or that a command will.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use bstr::{BString, ByteSlice};

use super::Targets;
use crate::base::bytes::{Bytes, until_nul};
use crate::base::text::{self, cat};
use crate::symbols::binary::Elf;
use crate::sys::procfs;

/// A file with code in it.
pub struct Loaded {
    /// Where we can open it.
    pub path: PathBuf,
    /// What its process calls it.
    pub name: BString,
    /// An offset within the code, which tells the libraries of an APK apart.
    pub offset: u64,
}

impl From<PathBuf> for Loaded {
    fn from(path: PathBuf) -> Loaded {
        Loaded { name: path.as_os_str().as_bytes().into(), path, offset: 0 }
    }
}

/// Opens only a regular file, as a process may have mapped a device.
pub fn map_file(path: &Path) -> Option<Bytes> {
    Bytes::map_file(Some(path).filter(|path| path.is_file())?).ok()
}

pub fn open_elf(path: &Path) -> Option<Elf> {
    Elf::parse(map_file(path)?).ok()
}

pub fn as_seen_by(pid: u32, path: &[u8]) -> PathBuf {
    text::to_path(cat![format!("/proc/{}/root", procfs::live_thread(pid)), path])
}

/// The code that running processes have, even if it has since been replaced on disk.
pub fn mapped_by(targets: &Targets) -> Vec<Loaded> {
    let (mut all, mut seen) = (Vec::new(), BTreeSet::new());
    for pid in targets.processes() {
        let tid = procfs::live_thread(pid);
        for map in procfs::maps(pid).unwrap_or_default() {
            let part = if map.name.ends_with(b".apk") { map.offset } else { 0 };
            if map.is_executable() && map.inode != 0 && seen.insert((map.device, map.inode, part)) {
                let exact = format!("/proc/{tid}/map_files/{:x}-{:x}", map.start, map.end);
                let exact = Some(PathBuf::from(exact)).filter(|path| path.exists());
                let path = exact.unwrap_or_else(|| as_seen_by(pid, &map.name));
                all.push(Loaded { path, name: map.name, offset: map.offset });
            }
        }
    }
    all
}

/// The file that a command's first word stands for.
pub fn find_program(program: &OsStr) -> Option<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return Some(program.into());
    }
    let folders = std::env::var_os("PATH")?;
    std::env::split_paths(&folders).map(|it| it.join(program)).find(|it| it.is_file())
}

pub fn loader_of(program: &Path) -> Option<PathBuf> {
    let elf = open_elf(program)?;
    let segment = elf.segments().iter().find(|it| it.kind == object::elf::PT_INTERP)?;
    let name = elf.bytes().part(segment.offset, segment.file_size)?;
    text::to_path(until_nul(&name)).canonicalize().ok()
}

/// The libraries of `program`, which the loaders of glibc, musl and bionic list without running it.
pub fn libraries_of(program: &Path) -> Vec<PathBuf> {
    let list = || {
        let mut loader = Command::new(loader_of(program)?);
        loader.arg("--list").arg(program.canonicalize().ok()?).stdin(Stdio::null()).output().ok()
    };
    let list = list().map(|output| output.stdout).unwrap_or_default();
    let path = |line: &[u8]| {
        let (_, path) = line.rsplit_once_str(" (")?.0.split_once_str(" => ")?;
        Some(text::to_path(path))
    };
    list.lines().filter_map(path).collect()
}
