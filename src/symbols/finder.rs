//! Finding the files on this machine that match a binary named in a recording.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, ensure};
use bstr::{BString, ByteSlice};
use rustc_hash::FxHashMap;
use walkdir::WalkDir;

use super::identity::{Identity, unnumbered_path};
use super::{Binary, KERNEL_PATH, caches};
use crate::base::build_id::BuildId;
use crate::base::text;
use crate::base::text::cat;
use crate::symbols::binary::dex::DexLines;
use crate::symbols::binary::{Elf, Plt, Supplement, SymbolTable, UnwindEntries};

const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

/// What was found for one binary.
#[derive(Default)]
pub(super) struct Found {
    /// The files that match, best first. A stripped one and its debug file are both here.
    pub binaries: Vec<Rc<Binary>>,
    /// Why a file at the expected path was rejected, and what to do about it.
    pub refusal: Option<String>,
    // The rest is worked out when first needed.
    /// What a debuginfod server has, and then `binaries`.
    pub with_fetched: OnceCell<Vec<Rc<Binary>>>,
    pub fetched_symbols: OnceCell<SymbolTable>,
    pub plt: OnceCell<Plt>,
    pub unwind_entries: OnceCell<UnwindEntries>,
    pub dex: OnceCell<Option<DexLines>>,
    /// By address and depth: an index into the library's recorded lines, and the line.
    pub line_index: OnceCell<BTreeMap<(u64, u32), (usize, u32)>>,
}

/// The places to look in.
#[derive(Clone, Default)]
pub struct Finder {
    /// Whether to match by file name where no file has the right build id.
    pub match_by_name: bool,
    symfs: Option<BString>,
    by_build_id: FxHashMap<BuildId, Vec<BString>>,
    in_symdirs: Vec<BString>,
    /// Those of `in_symdirs` that can be matched only by their code.
    without_build_id: Vec<BString>,
    /// The files under `--symdir` that may hold bytecode.
    pub(super) dex_containers: Vec<BString>,
}

fn path_bytes(path: &Path) -> BString {
    path.as_os_str().as_encoded_bytes().into()
}

impl Finder {
    /// Looks for each binary under `folder` by its path, and in the folder's `build_id_list`.
    pub fn set_symfs(&mut self, folder: &Path) -> Result<()> {
        ensure!(folder.is_dir(), "--symfs {} is not a folder", folder.display());
        let root = path_bytes(folder);
        let list = folder.join("build_id_list");
        if list.is_file() {
            let lines = text::read_bytes(&list)?;
            for (number, line) in text::byte_lines(&lines).filter(|it| !text::is_comment(it.1)) {
                let entry = line.split_once_str("=").and_then(|(id, file)| {
                    Some((BuildId::parse(id.to_str().ok()?.trim())?, file.trim_ascii()))
                });
                match entry {
                    Some((id, file)) => {
                        let paths = self.by_build_id.entry(id).or_default();
                        paths.push(cat![root, "/", file]);
                        // The list may have been written on Windows.
                        if file.contains(&b'\\') {
                            paths.push(cat![root, "/", file.replace("\\", "/")]);
                        }
                    }
                    None => log::warn!("{}:{number}: expected `BUILD_ID=PATH`", list.display()),
                }
            }
        }
        self.symfs = Some(root);
        Ok(())
    }

    /// Indexes every ELF file under `folder` by its build id, and notes those with bytecode.
    pub fn add_symdir(&mut self, folder: &Path) -> Result<()> {
        ensure!(folder.is_dir(), "--symdir {} is not a folder", folder.display());
        for path in paths_under(folder) {
            let Ok(elf) = Elf::open(&path) else {
                let has_dex =
                    [".apk", ".jar", ".dex", ".vdex"].iter().any(|it| path.ends_with_str(it));
                self.dex_containers.extend(has_dex.then_some(path));
                continue;
            };
            self.in_symdirs.push(path.clone());
            match Supplement::id_of(&elf) {
                Some(id) => self.by_build_id.entry(id).or_default().push(path),
                None if elf.is_debug_only() || elf.segments().is_empty() => {}
                None => self.without_build_id.push(path),
            }
        }
        Ok(())
    }

    /// Whether the user named any place to look.
    pub fn has_user_folders(&self) -> bool {
        self.symfs.is_some() || !self.in_symdirs.is_empty()
    }

    /// Where `path` would be under `--symfs`.
    pub fn in_symfs(&self, path: &[u8]) -> Option<BString> {
        Some(cat![self.symfs.as_ref()?, "/", path.trim_start_with(|c| c == '/')])
    }

    /// The file that holds the code of the binary that was mapped from `path`.
    pub fn image(
        &self,
        path: &[u8],
        build_id: Option<BuildId>,
        code_checksum: Option<u32>,
    ) -> Option<Rc<Binary>> {
        let identity = Identity { build_id, code_checksum, ..Identity::default() };
        self.find(path, identity, None)
            .binaries
            .into_iter()
            .find(|binary| !binary.elf.is_debug_only())
    }

    /// The file that `dwz` moved part of a binary's debug information to.
    pub(super) fn supplement(&self, wanted: &Supplement) -> Option<Elf> {
        let id = wanted.id?;
        let listed = self.by_build_id.get(&id).into_iter().flatten().cloned();
        let paths = listed.chain(self.in_symfs(&wanted.path)).chain([in_system_folder(id)]);
        let mut files = paths.chain(cached(id)).flat_map(Elf::open);
        files.find(|elf| Supplement::id_of(elf) == Some(id))
    }

    /// Among the files with the same file name as `path`, the one whose folders match it best.
    fn with_same_name<'a>(&'a self, path: &'a [u8]) -> &'a [u8] {
        let wanted = if path == KERNEL_PATH.as_bytes() { b"vmlinux" } else { path };
        let likeness = |candidate: &&BString| {
            let pairs = candidate.rsplit(|byte| b"/\\".contains(byte)).zip(wanted.rsplit_str("/"));
            pairs.take_while(|(ours, theirs)| ours == theirs).count()
        };
        let best = self.in_symdirs.iter().rev().max_by_key(likeness);
        best.filter(|best| likeness(best) > 0).map_or(path, |best| best)
    }

    /// Finds the binary that was mapped from `path`. `known` is that binary, if it is at hand.
    pub(super) fn find(
        &self,
        path: &[u8],
        mut wanted: Identity,
        known: Option<Rc<Binary>>,
    ) -> Found {
        let open =
            |path: &[u8]| Elf::open(path).map(|elf| Rc::new(Binary { elf, path: path.into() }));
        let mut found = Found::default();
        let is_renamed = wanted.is_by_contents() && !text::to_path(path).exists();
        let path = if is_renamed { unnumbered_path(path) } else { path };
        let is_known = known.is_some();
        let mut in_place = known.map_or_else(|| open(path), Ok);
        if !wanted.is_by_contents() {
            if !is_known && in_place.is_ok() && wanted.is_replaced(path) {
                in_place = Err(std::io::Error::from(std::io::ErrorKind::NotFound).into());
                found.refusal = Some(format!(
                    "{} is not used: it has been replaced since the recording, which has no build id for it; pass --symfs a folder that holds the right file",
                    path.as_bstr()
                ));
            }
            wanted.build_id = in_place.as_ref().ok().and_then(|binary| binary.elf.build_id());
        }
        let expected = wanted.build_id;

        let mut refusal = None;
        let mut consider = |path: &[u8], binary: Result<Rc<Binary>>, is_its_place: bool| {
            match binary.and_then(|it| wanted.check_contents(&it.elf).map(|()| it)) {
                Ok(binary) => found.binaries.push(binary),
                Err(error) if is_its_place && !is_absent(&error) => {
                    refusal.get_or_insert(format!(
                        "{} is not used: {error:#}; pass --symdir a folder that holds the right file", path.as_bstr()
                    ));
                }
                Err(_) => {}
            }
        };
        for candidate in expected.and_then(|id| self.by_build_id.get(&id)).into_iter().flatten() {
            consider(candidate, open(candidate), true);
        }
        if wanted.code_checksum.is_some() {
            for candidate in &self.without_build_id {
                consider(candidate, open(candidate), false);
            }
        }
        let name = path.rsplit_str("/").next().unwrap_or(path);
        for (candidate, is_its_place) in [(self.in_symfs(path), true), (self.in_symfs(name), false)]
        {
            if let Some(candidate) = candidate {
                consider(&candidate, open(&candidate), is_its_place);
            }
        }
        for candidate in
            [cat![SYSTEM_DEBUG_FOLDER, path]].into_iter().chain(expected.map(in_system_folder))
        {
            consider(&candidate, open(&candidate), false);
        }
        // A recording from another machine may name a path that means something else here.
        let is_last_resort = wanted.is_by_contents() && !self.has_user_folders();
        consider(path, in_place, is_last_resort);
        let copies = expected.into_iter().flat_map(cached).flat_map(|it| open(&it));
        let copies = Vec::from_iter(copies.filter(|it| it.elf.build_id() == expected));
        refusal.take_if(|_| !copies.is_empty());
        found.binaries.extend(copies);
        if self.match_by_name && found.binaries.is_empty() {
            found.binaries.extend(open(self.with_same_name(path)));
        }
        found.refusal = refusal.or(found.refusal.filter(|_| found.binaries.is_empty()));

        let linked = found.binaries.iter().find_map(|binary| follow_debug_link(binary));
        found.binaries.extend(linked.map(Rc::new));
        found
    }
}

fn in_system_folder(id: BuildId) -> BString {
    let digits = id.unpadded();
    format!("{SYSTEM_DEBUG_FOLDER}/.build-id/{}/{}.debug", &digits[..2], &digits[2..]).into()
}

fn cached(id: BuildId) -> impl Iterator<Item = BString> {
    caches::candidates(id).map(|path| path_bytes(&path))
}

fn paths_under(folder: &Path) -> impl Iterator<Item = BString> {
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    entries.flatten().map(|entry| path_bytes(entry.path()))
}

/// Calls `visit` with every ELF file under `folder`.
pub fn visit_binaries(folder: &Path, mut visit: impl FnMut(Binary)) {
    for path in paths_under(folder) {
        if let Ok(elf) = Elf::open(&path) {
            visit(Binary { elf, path });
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
    let folder = binary.path.rfind_byteset("/\\").map_or(&b"."[..], |end| &binary.path[..end]);
    [folder.into(), cat![folder, "/.debug"], cat![SYSTEM_DEBUG_FOLDER, folder]].iter().find_map(
        |folder| {
            let path = cat![folder, "/", name];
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
        },
    )
}
