//! The binary cache: the files that a recording names, gathered on the host in the NDK's layout.

mod from_phone;
mod wanted;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Phone, phone};
use crate::base::bytes::Bytes;
use crate::base::staged_file::StagedFile;
use crate::base::text;
use crate::base::text::cat;
use crate::symbols::binary::Elf;
use crate::symbols::{Binary, visit_binaries};

use wanted::Wanted;
pub use wanted::{Needs, Scope};

/// Where the NDK's scripts keep it, and where the views look.
pub const DEFAULT_FOLDER: &str = "binary_cache";

/// How much symbol and debug information a copy of a binary has.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum DebugLevel {
    Stripped,
    MiniDebugInfo,
    Symbols,
    Lines,
}

impl DebugLevel {
    pub fn of(elf: &Elf) -> DebugLevel {
        let has = |name| elf.section(name).is_some();
        if has(".debug_line") || has(".zdebug_line") {
            DebugLevel::Lines
        } else if has(".symtab") {
            DebugLevel::Symbols
        } else if has(".gnu_debugdata") {
            DebugLevel::MiniDebugInfo
        } else {
            DebugLevel::Stripped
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
    // Index what was pulled, even if the phone has disconnected.
    write_index(folder)?;
    pulled?;

    // Few people have their phone's kernel image, and the recording has its names.
    let files = needs.files.iter().filter(|file| file.is_on_phone());
    let (present, absent): (Vec<&Wanted>, Vec<&Wanted>) = files.partition(|it| it.is_in(folder));
    let all = present.len() + absent.len();
    log::info!("{} has {} of the recording's {all} binaries.", folder.display(), present.len());
    if !absent.is_empty() {
        let paths: Vec<_> = absent.iter().take(5).map(|file| file.path.to_string()).collect();
        let more = if absent.len() > paths.len() { " and more" } else { "" };
        log::warn!("missing are {}{more}; name a folder that has them with -lib", paths.join(", "));
    }
    Ok(())
}

fn copy_matches(folder: &Path, files: &[Wanted], lib_folder: &Path) -> Result<()> {
    let mut result = Ok(());
    visit_binaries(lib_folder, |Binary { elf, path }| {
        let (id, name) = (elf.build_id(), path.rsplit(|byte| b"/\\".contains(byte)).next());
        let is_match = |file: &&Wanted| {
            let is_namesake = name == Some(file.name()) && file.container() == file.path;
            file.build_id == id && (id.is_some() || is_namesake && !elf.is_debug_only())
        };
        for file in files.iter().filter(is_match) {
            let mut place = file.place(folder);
            // A debug-only file has no code to unwind or disassemble, so it is stored beside the
            // binary.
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

/// Whether the file at `place` is the same build as `other`, and no more stripped.
fn is_as_good(place: &Path, other: &Elf) -> bool {
    open(place).is_ok_and(|held| {
        let has_same_code = || {
            let [ours, theirs] = [&held, other].map(|elf| elf.section_data(".text"));
            ours.zip(theirs).is_some_and(|(ours, theirs)| ours[..] == theirs[..])
        };
        held.build_id() == other.build_id()
            && DebugLevel::of(&held) >= DebugLevel::of(other)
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

/// Writes `build_id_list` for the whole folder, so that earlier recordings still find their files.
fn write_index(folder: &Path) -> Result<()> {
    let mut lines = Vec::new();
    visit_binaries(folder, |Binary { elf, path }| {
        if let (Some(id), Ok(within)) = (elf.build_id(), text::to_path(&path).strip_prefix(folder))
        {
            let parts = bstr::join("/", within.iter().map(|it| it.as_encoded_bytes()));
            lines.push(cat![format!("{id}="), parts, "\n"]);
        }
    });
    lines.sort();
    store(&folder.join("build_id_list"), &bstr::concat(lines))
}
