//! Finding the files on this machine that match a binary named in a recording.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use super::KERNEL_PATH;
use crate::binary::Elf;
use crate::build_id::BuildId;
use crate::sort;
use crate::text;

const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

/// An ELF file, and where it was found.
pub struct Binary {
    pub elf: Elf,
    pub path: String,
}

/// What was found for one binary.
#[derive(Default)]
pub(super) struct Found {
    /// The files that match, best first. A stripped one and its debug file are both here.
    pub binaries: Vec<Rc<Binary>>,
    /// A file that lay where the binary belongs but could not be used, and why.
    pub refusal: Option<String>,
}

/// The places to look in.
#[derive(Clone, Default)]
pub struct Finder {
    /// Whether a file of the right name will do where none has the right build id.
    pub goes_by_name: bool,
    symfs: Option<String>,
    by_build_id: FxHashMap<BuildId, Vec<String>>,
    in_symdirs: Vec<String>,
}

fn path_text(path: &Path) -> String {
    text::decode(path.as_os_str().as_encoded_bytes()).into_owned()
}

impl Finder {
    /// Looks for each binary under `folder` by its path, and in the folder's `build_id_list`.
    pub fn set_symfs(&mut self, folder: &Path) -> Result<()> {
        ensure!(folder.is_dir(), "--symfs {} is not a folder", folder.display());
        let root = path_text(folder);
        let list = folder.join("build_id_list");
        if list.is_file() {
            for (number, line) in text::lines(&text::read_file(&list)?) {
                let entry = line
                    .split_once('=')
                    .and_then(|(id, file)| Some((BuildId::parse(id.trim())?, file)));
                match entry {
                    Some((id, file)) => self
                        .by_build_id
                        .entry(id)
                        .or_default()
                        .push(format!("{root}/{}", file.trim())),
                    None => log::warn!("{}:{number}: expected `BUILD_ID=PATH`", list.display()),
                }
            }
        }
        self.symfs = Some(root);
        Ok(())
    }

    /// Indexes every ELF file under `folder` by its build id.
    pub fn add_symdir(&mut self, folder: &Path) -> Result<()> {
        ensure!(folder.is_dir(), "--symdir {} is not a folder", folder.display());
        visit_binaries(folder, |Binary { elf, path }| {
            self.in_symdirs.push(path.clone());
            if let Some(id) = elf.build_id() {
                self.by_build_id.entry(id).or_default().push(path);
            }
        });
        Ok(())
    }

    /// Whether the user named any place to look.
    pub fn has_user_folders(&self) -> bool {
        self.symfs.is_some() || !self.by_build_id.is_empty()
    }

    /// Where `path` would be under `--symfs`.
    pub fn in_symfs(&self, path: &str) -> Option<String> {
        Some(format!("{}/{}", self.symfs.as_ref()?, path.trim_start_matches('/')))
    }

    /// The file that holds the code of the binary that was mapped from `path`.
    pub fn image(&self, path: &str, id: Option<BuildId>) -> Option<Rc<Binary>> {
        self.find(path, id, None).binaries.into_iter().find(|binary| !binary.elf.is_debug_only())
    }

    /// Of the files with the name that `path` ends in, the one whose folders are most like its own.
    fn namesake<'a>(&'a self, path: &'a str) -> &'a str {
        let wanted = if path == KERNEL_PATH { "vmlinux" } else { path };
        let likeness = |candidate: &&String| {
            let pairs = candidate.rsplit(['/', '\\']).zip(wanted.rsplit('/'));
            pairs.take_while(|(ours, theirs)| ours == theirs).count()
        };
        let best = self.in_symdirs.iter().rev().max_by_key(likeness);
        best.filter(|best| likeness(best) > 0).map_or(path, String::as_str)
    }

    /// Finds the binary that was mapped from `path`. `known` is that binary, if it is at hand.
    pub(super) fn find(
        &self,
        path: &str,
        expected: Option<BuildId>,
        known: Option<Rc<Binary>>,
    ) -> Found {
        let open =
            |path: &str| Elf::open(path).map(|elf| Rc::new(Binary { elf, path: path.to_owned() }));
        let in_place = known.map_or_else(|| open(path), Ok);
        let expected = expected.or_else(|| in_place.as_ref().ok()?.elf.build_id());
        let check = |binary: Result<Rc<Binary>>| {
            let show = |id: Option<BuildId>| id.map_or("none".into(), |id| id.to_string());
            let actual = binary.as_ref().ok().map(|binary| binary.elf.build_id());
            if let Some(actual) = actual {
                ensure!(
                    actual == expected,
                    "its build id is {}, and the recording's is {}",
                    show(actual),
                    show(expected)
                );
            }
            binary
        };

        let mut found = Found::default();
        let mut consider = |path: &str, binary, is_its_place: bool| match check(binary) {
            Ok(binary) => found.binaries.push(binary),
            Err(error) if is_its_place && !is_absent(&error) => {
                found.refusal.get_or_insert(format!("{path} is not used: {error:#}"));
            }
            Err(_) => {}
        };
        for candidate in expected.and_then(|id| self.by_build_id.get(&id)).into_iter().flatten() {
            consider(candidate, open(candidate), true);
        }
        let name = path.rsplit('/').next().unwrap_or(path);
        for (candidate, is_its_place) in [(self.in_symfs(path), true), (self.in_symfs(name), false)]
        {
            if let Some(candidate) = candidate {
                consider(&candidate, open(&candidate), is_its_place);
            }
        }
        let by_id = expected
            .map(|id| id.unpadded())
            .map(|id| format!("/.build-id/{}/{}.debug", &id[..2], &id[2..]));
        for candidate in [Some(path), by_id.as_deref()].into_iter().flatten() {
            let candidate = format!("{SYSTEM_DEBUG_FOLDER}{candidate}");
            consider(&candidate, open(&candidate), false);
        }
        // A recording from another machine may name a path that means something else here.
        let is_last_hope = expected.is_some() && !self.has_user_folders();
        consider(path, in_place, is_last_hope);
        if self.goes_by_name && found.binaries.is_empty() {
            found.binaries.extend(open(self.namesake(path)));
        }

        let linked = found.binaries.iter().find_map(|binary| follow_debug_link(binary));
        found.binaries.extend(linked.map(Rc::new));
        found
    }
}

/// Calls `visit` with every ELF file under `folder`.
pub fn visit_binaries(folder: &Path, mut visit: impl FnMut(Binary)) {
    let (mut pending, mut seen) = (vec![folder.to_owned()], FxHashSet::default());
    while let Some(folder) = pending.pop() {
        // Links may lead in a circle.
        let is_new = folder.canonicalize().is_ok_and(|real| seen.insert(real));
        let Some(entries) = folder.read_dir().ok().filter(|_| is_new) else { continue };
        let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
        sort::ascending(&mut paths);
        for path in paths {
            let name = path_text(&path);
            if path.is_dir() {
                pending.push(path);
            } else if let Ok(elf) = Elf::open(&name) {
                visit(Binary { elf, path: name });
            }
        }
    }
}

fn is_absent(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}

/// Looks where GDB does: beside the binary, in `.debug` there, and under the system's debug folder.
fn follow_debug_link(binary: &Binary) -> Option<Binary> {
    let (name, crc) = binary.elf.debug_link()?;
    let folder = binary.path.rsplit_once(['/', '\\']).map_or(".", |(folder, _)| folder);
    [folder.to_owned(), format!("{folder}/.debug"), format!("{SYSTEM_DEBUG_FOLDER}{folder}")]
        .iter()
        .find_map(|folder| {
            let path = format!("{folder}/{name}");
            let elf = Elf::open(&path).ok()?;
            let matches = match binary.elf.build_id() {
                Some(id) => elf.build_id() == Some(id),
                None => {
                    let mut sum = flate2::Crc::new();
                    sum.update(elf.bytes());
                    sum.sum() == crc
                }
            };
            matches.then_some(Binary { elf, path })
        })
}
