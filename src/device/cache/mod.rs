//! The binary cache: the files that a recording names, gathered on the host in the NDK's layout.

mod from_phone;
mod wanted;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Phone, phone};
use crate::binary::Elf;
use crate::bytes::Bytes;
use crate::staged_file::StagedFile;
use crate::symbols::{Binary, visit_binaries};
use crate::text;

use wanted::Wanted;
pub use wanted::{Needs, Scope};

/// Where the NDK's scripts keep it, and where the views look.
pub const DEFAULT_FOLDER: &str = "binary_cache";

/// How much a copy of a binary tells about its code.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Richness {
    Stripped,
    MiniDebugInfo,
    Symbols,
    Lines,
}

impl Richness {
    pub fn of(elf: &Elf) -> Richness {
        let has = |name| elf.section(name).is_some();
        if has(".debug_line") || has(".zdebug_line") {
            Richness::Lines
        } else if has(".symtab") {
            Richness::Symbols
        } else if has(".gnu_debugdata") {
            Richness::MiniDebugInfo
        } else {
            Richness::Stripped
        }
    }
}

/// Gathers what a recording `needs` into `folder`: from `lib_folders`, and the rest from the phone.
pub fn fill(
    folder: &Path,
    needs: &Needs,
    lib_folders: &[PathBuf],
    phone: Option<&Phone>,
) -> Result<()> {
    create_folder(folder)?;
    for lib_folder in lib_folders {
        copy_matches(folder, &needs.files, lib_folder)?;
    }
    let pulled = phone.map_or(Ok(()), |phone| from_phone::pull(phone, folder, needs));
    // What did arrive is of use even if the phone was lost.
    write_index(folder)?;
    pulled?;

    // Few people have their phone's kernel image, and the recording has its names.
    let files = needs.files.iter().filter(|file| file.is_on_phone());
    let (present, absent): (Vec<&Wanted>, Vec<&Wanted>) = files.partition(|it| it.is_in(folder));
    let all = present.len() + absent.len();
    log::info!("{} has {} of the recording's {all} binaries.", folder.display(), present.len());
    if !absent.is_empty() {
        let paths: Vec<&str> = absent.iter().take(5).map(|file| file.path.as_str()).collect();
        let more = if absent.len() > paths.len() { " and more" } else { "" };
        log::warn!("missing are {}{more}; name a folder that has them with -lib", paths.join(", "));
    }
    Ok(())
}

fn copy_matches(folder: &Path, files: &[Wanted], lib_folder: &Path) -> Result<()> {
    let mut result = Ok(());
    visit_binaries(lib_folder, |Binary { elf, path }| {
        let (id, name) = (elf.build_id(), path.rsplit(['/', '\\']).next());
        let is_match = |file: &&Wanted| {
            let is_namesake = name == Some(file.name()) && file.container() == file.path;
            file.build_id == id && (id.is_some() || is_namesake && !elf.is_debug_only())
        };
        for file in files.iter().filter(is_match) {
            let mut place = file.place(folder);
            // It has no code to unwind or disassemble, so it goes beside the real thing.
            if elf.is_debug_only() {
                place.as_mut_os_string().push(".debug");
            }
            if result.is_ok() && !is_as_good(&place, &elf) {
                log::debug!("copying {path} to {}", place.display());
                result = store(&place, elf.bytes());
            }
        }
    });
    result
}

fn open(path: &Path) -> Result<Elf> {
    Elf::parse(Bytes::map_file(path)?)
}

/// Whether the file at `place` is the same build as `other`, and tells no less.
fn is_as_good(place: &Path, other: &Elf) -> bool {
    open(place).is_ok_and(|held| {
        let has_same_code = || {
            let [ours, theirs] = [&held, other].map(|elf| elf.section_data(".text"));
            ours.zip(theirs).is_some_and(|(ours, theirs)| ours[..] == theirs[..])
        };
        held.build_id() == other.build_id()
            && Richness::of(&held) >= Richness::of(other)
            && (held.build_id().is_some() || has_same_code())
    })
}

fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))
}

fn stage(place: &Path) -> Result<StagedFile> {
    place.parent().map(create_folder).transpose()?;
    phone::stage(place)
}

fn store(place: &Path, contents: &[u8]) -> Result<()> {
    let mut staged = stage(place)?;
    fs::write(staged.path(), contents)
        .with_context(|| format!("cannot write {}", place.display()))?;
    staged.commit()
}

/// Lists everything in the folder, so that it goes on serving earlier recordings too.
fn write_index(folder: &Path) -> Result<()> {
    let mut lines = Vec::new();
    visit_binaries(folder, |Binary { elf, path }| {
        if let (Some(id), Ok(within)) = (elf.build_id(), text::to_path(&path).strip_prefix(folder))
        {
            let parts: Vec<_> =
                within.iter().map(|it| text::decode(it.as_encoded_bytes())).collect();
            lines.push(format!("{id}={}\n", parts.join("/")));
        }
    });
    lines.sort();
    store(&folder.join("build_id_list"), &text::encode(lines.concat().as_bytes()))
}
