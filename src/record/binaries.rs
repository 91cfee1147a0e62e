//! Getting hold of the very file that a process mapped, while it is still there.
//!
//! By the time a sample needs it, its path may lead to a newer build, to nothing, or, from outside
//! the process's mount namespace, to something else altogether.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use rustc_hash::FxHashMap;

use crate::binary::{Elf, apk};
use crate::bytes::Bytes;
use crate::perfdata::{FileKind, Mmap};
use crate::symbols::{Binary, Libraries};
use crate::sys::procfs;
use crate::text;

const DELETED: &str = " (deleted)";
const VDSO: &str = "[vdso]";

/// What the recording calls a mapping.
#[derive(Clone)]
pub struct Naming {
    pub path: String,
    /// Where the named file begins within the mapped one. Not 0 for a library in an APK.
    pub offset: u64,
}

/// One state of one file: its inode, size and time of change, and for an APK the offset mapped.
type Version = (u64, u64, i64, i64, u64);

#[derive(Default)]
pub struct Binaries {
    known: FxHashMap<(String, Version), Option<Naming>>,
}

impl Binaries {
    /// Opens the code that `mmap` maps and gives it to `libraries`. `None` if no file holds it.
    pub fn name(&mut self, mmap: &Mmap, libraries: &mut Libraries) -> Option<Naming> {
        let given = text::decode(mmap.path);
        if given == VDSO {
            return self.vdso(mmap, libraries);
        }
        let path = given.strip_suffix(DELETED).unwrap_or(&given);
        let is_memory =
            ["//", "/dev/", "/memfd:", "/SYSV"].iter().any(|prefix| path.starts_with(prefix));
        if !path.starts_with('/') || path.starts_with("//") {
            return None;
        }
        let Some((found, metadata)) = find(mmap, path, path != given) else {
            // Keep a different file at that path from being taken for this one.
            let mark = if text::to_path(path).exists() { DELETED } else { "" };
            return (!is_memory).then(|| Naming { path: format!("{path}{mark}"), offset: 0 });
        };
        let is_archive = [".apk", ".jar", ".zip"].iter().any(|ending| path.ends_with(ending));
        let version = (
            metadata.ino(),
            metadata.size(),
            metadata.mtime(),
            metadata.mtime_nsec(),
            if is_archive { mmap.file_offset } else { 0 },
        );
        let open = || {
            let bytes = Bytes::map_file(&text::to_path(&found)).ok()?;
            match is_archive.then(|| apk::entry_at(&bytes, mmap.file_offset)).flatten() {
                Some(entry) => Some((
                    Elf::parse(entry.contents().ok()?).ok()?,
                    format!("{path}!/{}", entry.name),
                    entry.offset,
                )),
                None => Some((Elf::parse(bytes).ok()?, path.to_owned(), 0)),
            }
        };
        let naming = self.known.entry((path.to_owned(), version)).or_insert_with(|| match open() {
            Some((elf, path, offset)) => {
                Some(Naming { path: register(elf, &path, libraries), offset })
            }
            None => (!is_memory).then(|| Naming { path: path.to_owned(), offset: 0 }),
        });
        naming.clone()
    }

    /// The kernel has one vDSO for 32-bit processes and one for 64-bit ones, and no file for either.
    fn vdso(&mut self, mmap: &Mmap, libraries: &mut Libraries) -> Option<Naming> {
        let is_wide = mmap.start > u32::MAX.into();
        let key = (VDSO.to_owned(), (is_wide.into(), 0, 0, 0, 0));
        if !self.known.contains_key(&key) {
            let pid = if is_wide == cfg!(target_pointer_width = "64") {
                std::process::id()
            } else {
                mmap.pid
            };
            let Some(elf) = read_vdso(pid) else {
                return Some(Naming {
                    path: format!("[vdso{}]", if is_wide { 64 } else { 32 }),
                    offset: 0,
                });
            };
            self.known.insert(
                key.clone(),
                Some(Naming { path: register(elf, VDSO, libraries), offset: 0 }),
            );
        }
        self.known[&key].clone()
    }
}

fn read_vdso(pid: u32) -> Option<Elf> {
    let map = procfs::maps(pid).ok()?.into_iter().find(|map| map.name == VDSO)?;
    let mut image = vec![0; (map.end - map.start) as usize];
    procfs::read_memory(pid, map.start, &mut image).ok()?;
    Elf::parse(image.into()).ok()
}

/// A path by which we can reach the mapped file.
fn find(mmap: &Mmap, path: &str, is_deleted: bool) -> Option<(String, Metadata)> {
    let process = format!("/proc/{}", mmap.pid);
    let as_it_sees_it = format!("{process}/root{path}");
    let look = |candidate: &str| {
        Some((
            candidate.to_owned(),
            text::to_path(candidate).metadata().ok().filter(Metadata::is_file)?,
        ))
    };
    // The first version of the record has no inode.
    let is_it = |(_, metadata): &(String, Metadata)| !mmap.is_mmap2 || metadata.ino() == mmap.inode;
    let mapped = format!("{process}/map_files/{:x}-{:x}", mmap.start, mmap.start + mmap.len);
    [path, &as_it_sees_it, &mapped, &format!("{process}/exe")]
        .into_iter()
        .filter_map(look)
        .find(is_it)
        .or_else(|| {
            // A stacked file system may show another device and inode than the mapping has.
            let is_stacked = |(_, it): &(String, Metadata)| {
                (libc::major(it.dev() as _) as u32, libc::minor(it.dev() as _) as u32)
                    != (mmap.major, mmap.minor)
            };
            look(&as_it_sees_it).filter(|found| !is_deleted && is_stacked(found))
        })
}

/// Gives the binary to `libraries`, under `path` unless a different one has that name already.
fn register(elf: Elf, path: &str, libraries: &mut Libraries) -> String {
    let build_id = elf.build_id();
    let is_free_or_same = |name: &String| {
        libraries
            .by_path(name)
            .is_none_or(|id| build_id.is_some() && libraries[id].build_id == build_id)
    };
    let mut names =
        std::iter::once(path.to_owned()).chain((2..).map(|number| format!("{path} ({number})")));
    let name = names.find(is_free_or_same).unwrap_or_default();
    let id = libraries.intern(&name, FileKind::Elf);
    libraries[id].build_id = build_id;
    libraries[id].set_binary(Binary { elf, path: path.to_owned() });
    name
}
