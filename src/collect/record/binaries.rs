//! Opens the exact file that a process mapped, while it still exists.
//!
//! By the time a sample needs it, its path may lead to a newer build, to nothing, or, from outside
//! the process's mount namespace, to something else altogether.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use bstr::{BString, ByteSlice};
use rustc_hash::FxHashMap;

use super::loaded_image;
use crate::base::bytes::Bytes;
use crate::base::text;
use crate::base::text::cat;
use crate::formats::perfdata::{Attr, AttrFlags, Mmap};
use crate::symbols::binary::{Elf, apk};
use crate::symbols::{Binary, DELETED, Libraries, LibraryId};
use crate::sys::{procfs, system};

/// `cp` writes into a file, which changes what a mapping of it shows. So binaries are copied into
/// memory, up to these sizes, and the rest are watched.
const LARGEST_COPY: u64 = 32 << 20;
const ALL_COPIES: u64 = 128 << 20;

/// Files here are on read-only partitions, or are installed once under a fresh path.
const IMMUTABLE: [&str; 6] =
    ["/system/", "/system_ext/", "/apex/", "/vendor/", "/product/", "/data/app/"];

/// Package managers replace files here by renaming, which leaves a mapping as it is.
const PACKAGED: [&str; 6] = ["/usr/lib", "/usr/bin/", "/usr/sbin/", "/lib", "/bin/", "/sbin/"];

/// How many of a process's open files to search for one that has no path.
const MOST_DESCRIPTORS: usize = 1024;

const VDSO: &str = "[vdso]";

/// The name under which a mapping is recorded.
#[derive(Clone)]
pub struct MappingName {
    pub path: BString,
    /// Where the named file begins within the mapped one. Not 0 for a library in an APK.
    pub offset: u64,
}

/// Identifies one version of a file.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Version {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
    /// Unlike `modified`, no program can set it back. A rename or a `chmod` changes it too.
    changed: (i64, i64),
}

impl Version {
    fn of(file: &Metadata) -> Version {
        Version {
            device: file.dev(),
            inode: file.ino(),
            size: file.size(),
            modified: (file.mtime(), file.mtime_nsec()),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }

    fn at(path: &[u8]) -> Option<Version> {
        text::to_path(path).metadata().ok().as_ref().map(Version::of)
    }

    fn has_same_contents(self, other: Version) -> bool {
        Version { changed: other.changed, ..self } == other
    }

    /// Whether it is what `mmap` mapped at `time`, and no later file that was given its inode.
    fn was_mapped(self, mmap: &Mmap, time: f64) -> bool {
        // A file time in the future only means that a clock was wrong.
        let since = time..system::clock_seconds(libc::CLOCK_REALTIME);
        let is_later =
            |(seconds, nanos): (i64, i64)| since.contains(&(seconds as f64 + nanos as f64 / 1e9));
        let is_still_mapped = || {
            let maps = procfs::maps(mmap.pid).unwrap_or_default();
            maps.iter().any(|map| map.start == mmap.start && map.inode == mmap.inode)
        };
        !is_later(self.changed) || !is_later(self.modified) && is_still_mapped()
    }
}

/// The wall-clock time, in seconds, of a recent record of `attr`.
pub fn wall_time(attr: &Attr, time: u64) -> Option<f64> {
    // The kernel's own clock cannot be read, but stays near the monotonic one.
    let clock = if attr.has(AttrFlags::USE_CLOCKID) { attr.clockid } else { libc::CLOCK_MONOTONIC };
    let age = system::clock_seconds(clock) - time as f64 / 1e9;
    (time != 0).then(|| system::clock_seconds(libc::CLOCK_REALTIME) - age)
}

#[derive(Default)]
pub struct Binaries {
    /// By path, version and, in an archive, the offset mapped.
    known: FxHashMap<(BString, Version, u64), Option<MappingName>>,
    copied_bytes: u64,
    /// The libraries whose files are mapped and might be written to, each with its path.
    watched: FxHashMap<LibraryId, (BString, Version)>,
    next_check: Option<Instant>,
}

impl Binaries {
    /// Opens the code that `mmap` maps and gives it to `libraries`. `None` if no file holds it.
    /// `mapped_at` is a [`wall_time`], or `None` for a mapping that is known to be there now.
    pub fn name(
        &mut self,
        mmap: &Mmap,
        mapped_at: Option<f64>,
        libraries: &mut Libraries,
    ) -> Option<MappingName> {
        let given = mmap.path;
        if given == VDSO.as_bytes() {
            return self.vdso(mmap, libraries);
        }
        let path = given.strip_suffix(DELETED.as_bytes()).unwrap_or(given);
        if !path.starts_with_str("/") || path.starts_with_str("//") {
            return None;
        }
        let is_under = |folders: &[&str]| folders.iter().any(|folder| path.starts_with_str(folder));
        let is_memory = is_under(&["/dev/", "/memfd:", "/SYSV", "/anon_hugepage"]);
        let plain =
            |mark: &str| (!is_memory).then(|| MappingName { path: cat![path, mark], offset: 0 });
        let Some((found, metadata)) = find(mmap, path, path != given) else {
            if let Some(naming) = self.rebuild(mmap, path, libraries) {
                return Some(naming);
            }
            // Keep a different file at that path, now or later, from being taken for this one.
            let is_hidden = text::to_path(path).try_exists().is_err();
            return plain(if is_hidden { "" } else { DELETED });
        };
        let version = Version::of(&metadata);
        // A JIT writes to its memory all the time.
        if !is_memory && mapped_at.is_some_and(|time| !version.was_mapped(mmap, time)) {
            return plain(DELETED);
        }
        let is_archive = [".apk", ".jar", ".zip"].iter().any(|ending| path.ends_with_str(ending));
        let key = (path.into(), version, if is_archive { mmap.file_offset } else { 0 });
        if let Some(naming) = self.known.get(&key) {
            return naming.clone();
        }

        let is_copied = !(is_archive || is_memory || is_under(&IMMUTABLE) || is_under(&PACKAGED))
            && version.size <= LARGEST_COPY.min(ALL_COPIES.saturating_sub(self.copied_bytes));
        let open = || {
            let found = text::to_path(&found);
            let bytes = match is_copied {
                true => std::fs::read(found).ok()?.into(),
                false => Bytes::map_file(&found).ok()?,
            };
            match is_archive.then(|| apk::entry_at(&bytes, mmap.file_offset)).flatten() {
                Some(entry) => Some((
                    Elf::parse(entry.contents().ok()?).ok()?,
                    cat![path, "!/", entry.name],
                    entry.offset,
                )),
                None => Some((Elf::parse(bytes).ok()?, path.into(), 0)),
            }
        };
        let opened = open();
        if !is_memory && Version::at(&found).is_some_and(|now| !now.has_same_contents(version)) {
            return plain(DELETED);
        }
        let naming = match opened {
            Some((elf, name, offset)) => {
                let id = register(elf, &name, libraries);
                self.watched.remove(&id);
                if is_copied {
                    self.copied_bytes += version.size;
                } else if !is_memory && !is_under(&IMMUTABLE) {
                    self.watched.insert(id, (found, version));
                }
                Some(MappingName { path: libraries[id].path.clone(), offset })
            }
            None => plain(""),
        };
        self.known.insert(key, naming.clone());
        naming
    }

    /// Reads a library whose file is out of reach from the memory of its process.
    fn rebuild(
        &mut self,
        mmap: &Mmap,
        path: &[u8],
        libraries: &mut Libraries,
    ) -> Option<MappingName> {
        // Inodes are reused, so this holds for one process only. Its children inherit the mapping.
        let version = Version { inode: mmap.inode, device: mmap.pid.into(), ..Version::default() };
        let naming = self.known.entry((path.into(), version, mmap.start)).or_insert_with(|| {
            let is_scarce = self.copied_bytes >= ALL_COPIES;
            let elf = (mmap.inode != 0 && !is_scarce).then(|| loaded_image::read(mmap))??;
            let (build_id, size) = (elf.build_id(), elf.bytes().len() as u64);
            // The file itself, if another process led to it, has more names.
            let is_same =
                |&id: &LibraryId| build_id.is_some() && libraries[id].build_id == build_id;
            let id = libraries.by_path(path).filter(is_same).unwrap_or_else(|| {
                self.copied_bytes += size;
                register(elf, path, libraries)
            });
            Some(MappingName { path: libraries[id].path.clone(), offset: 0 })
        });
        naming.clone()
    }

    /// Stops `libraries` from using the mapped files that have been written to. The symbols that
    /// were hit before keep their names.
    pub fn forget_overwritten(&mut self, libraries: &mut Libraries) {
        let start = Instant::now();
        if self.next_check.is_some_and(|next| start < next) {
            return;
        }
        self.watched.retain(|&id, (path, old)| {
            let now =
                Version::at(path).filter(|now| (now.device, now.inode) == (old.device, old.inode));
            let is_overwritten = now.is_some_and(|now| !now.has_same_contents(*old));
            if is_overwritten {
                log::warn!("{} was overwritten; it may lack names and callers", libraries[id].path);
                libraries[id].forget_binary();
            }
            !is_overwritten
        });
        // A whole system has thousands of files, so limit the checks to 2% of our time.
        self.next_check = Some(start + (start.elapsed() * 50).min(Duration::from_millis(90)));
    }

    /// The kernel has one vDSO for 32-bit processes and one for 64-bit ones, and no file for either.
    fn vdso(&mut self, mmap: &Mmap, libraries: &mut Libraries) -> Option<MappingName> {
        let is_wide = mmap.start > u32::MAX.into();
        let key = (VDSO.into(), Version::default(), is_wide.into());
        if !self.known.contains_key(&key) {
            let pid = if is_wide == cfg!(target_pointer_width = "64") {
                std::process::id()
            } else {
                mmap.pid
            };
            let Some(elf) = read_vdso(pid) else {
                return Some(MappingName {
                    path: format!("[vdso{}]", if is_wide { 64 } else { 32 }).into(),
                    offset: 0,
                });
            };
            let id = register(elf, VDSO.as_bytes(), libraries);
            let naming = MappingName { path: libraries[id].path.clone(), offset: 0 };
            self.known.insert(key.clone(), Some(naming));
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

/// Opens the file that `mmap` maps.
pub fn open_mapped(mmap: &Mmap) -> Option<File> {
    let path = mmap.path.strip_suffix(DELETED.as_bytes()).unwrap_or(mmap.path);
    File::open(text::to_path(find(mmap, path, path != mmap.path)?.0)).ok()
}

/// A path by which we can reach the mapped file.
fn find(mmap: &Mmap, path: &[u8], is_deleted: bool) -> Option<(BString, Metadata)> {
    let process = format!("/proc/{}", procfs::live_thread(mmap.pid));
    let as_it_sees_it = cat![process, "/root", path];
    let look = |candidate: &[u8]| {
        Some((
            candidate.into(),
            text::to_path(candidate).metadata().ok().filter(Metadata::is_file)?,
        ))
    };
    // The first version of the record has no inode.
    let is_it =
        |(_, metadata): &(BString, Metadata)| !mmap.is_mmap2 || metadata.ino() == mmap.inode;
    let is_on_its_device = |(_, it): &(BString, Metadata)| {
        (libc::major(it.dev() as _) as u32, libc::minor(it.dev() as _) as u32)
            == (mmap.major, mmap.minor)
    };
    let mapped = format!("{process}/map_files/{:x}-{:x}", mmap.start, mmap.start + mmap.len);
    [path, &as_it_sees_it, mapped.as_bytes(), &cat![process, "/exe"]]
        .into_iter()
        .filter_map(look)
        .find(is_it)
        // A stacked file system may show another device and inode than the mapping has.
        .or_else(|| look(&as_it_sees_it).filter(|found| !is_deleted && !is_on_its_device(found)))
        // Only root may follow `map_files`, but the process may still have the file open.
        .or_else(|| {
            let folder = format!("{process}/fd");
            let fds = procfs::numbered_entries(folder.as_ref()).into_iter().take(MOST_DESCRIPTORS);
            let has_its_name = |link: &String| {
                std::fs::read_link(link)
                    .is_ok_and(|to| to.as_os_str().as_encoded_bytes().starts_with(path))
            };
            fds.map(|fd| format!("{folder}/{fd}"))
                .filter(has_its_name)
                .filter_map(|link| look(link.as_bytes()))
                .find(|found| mmap.is_mmap2 && is_it(found) && is_on_its_device(found))
        })
}

/// Gives the binary to `libraries`, under `path` unless a different one has that name already.
fn register(elf: Elf, path: &[u8], libraries: &mut Libraries) -> LibraryId {
    let build_id = elf.build_id();
    let checksum = if build_id.is_none() { elf.code_checksum() } else { None };
    let id = libraries.intern_build(path, build_id, checksum);
    libraries[id].set_binary(Binary { elf, path: path.into() });
    id
}
