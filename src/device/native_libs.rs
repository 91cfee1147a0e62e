//! Unstripped libraries on the phone, where the recorder unwinds and looks up names.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::Phone;
use super::cache::DebugLevel;
use super::phone::{self, Stamp};
use super::shell::sh;
use crate::base::arch::Arch;
use crate::base::build_id::BuildId;
use crate::base::text;
use crate::symbols::{Binary, visit_binaries};

/// Shared with the NDK's scripts.
pub const FOLDER: &str = "/data/local/tmp/native_libs";

struct Library {
    path: PathBuf,
    name: String,
    build_id: Option<BuildId>,
    debug_level: DebugLevel,
}

/// Makes [`FOLDER`] hold the libraries under `folders`. With no folders, it keeps what an earlier
/// run put there. Says whether it exists.
pub fn sync(phone: &Phone, folders: &[PathBuf]) -> Result<bool> {
    if folders.is_empty() {
        return phone.holds(&sh!("[ -d {} ]", FOLDER));
    }
    let libraries = choose(folders, phone.arch);
    if libraries.is_empty() {
        log::debug!("-lib has no shared library for this phone");
    }
    // adb pushes as the shell user, whoever made the folder.
    phone.run(&sh!("mkdir -p {0} && {{ chown shell {0} 2>/dev/null; true; }}", FOLDER))?;
    let listing = phone.ask(&sh!("cd {} && stat -c %s:%Y/%n -- *", FOLDER))?.unwrap_or_default();
    let mut stale: BTreeMap<&str, Option<Stamp>> = (listing.lines())
        .filter_map(|line| line.split_once('/').map(|(stamp, name)| (name, Stamp::parse(stamp))))
        .collect();

    let mut index = String::new();
    for Library { path, name, build_id, .. } in &libraries {
        if stale.remove(name.as_str()) != Some(Stamp::of(path)) {
            log::info!("Pushing {}.", path.display());
            phone.push(path, &format!("{FOLDER}/{name}"))?;
        }
        index.extend(build_id.map(|id| format!("{id}={name}\n")));
    }
    for name in stale.keys() {
        phone.run(&sh!("rm -f {}/{}", FOLDER, name))?;
    }
    let list = phone::stage(&std::env::temp_dir().join("build_id_list"))?;
    fs::write(list.path(), index)?;
    phone.push(list.path(), &format!("{FOLDER}/build_id_list"))?;
    // Without root, the recorder runs as the app.
    phone.ask(&sh!("chmod -R a+rX {}", FOLDER))?;
    Ok(true)
}

/// The least stripped copy of each library that the phone can run.
fn choose(folders: &[PathBuf], phone: Arch) -> Vec<Library> {
    let mut best: BTreeMap<String, Library> = BTreeMap::new();
    let mut consider = |Binary { elf, path }| {
        let can_run = elf.arch().is_some_and(|arch| {
            arch == phone
                || matches!((phone, arch), (Arch::Arm64, Arch::Arm) | (Arch::X86_64, Arch::X86))
        });
        if !path.ends_with(b".so") || !can_run || elf.is_debug_only() {
            return;
        }
        let (path, build_id) = (text::to_path(&path), elf.build_id());
        // One without a build id is found by its name. The others' names need not be unique.
        let name = build_id.map_or_else(
            || path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            |id| format!("{}.so", id.unpadded()),
        );
        let debug_level = DebugLevel::of(&elf);
        if best.get(&name).is_none_or(|other| other.debug_level < debug_level) {
            best.insert(name.clone(), Library { path, name, build_id, debug_level });
        }
    };
    folders.iter().for_each(|folder| visit_binaries(folder, &mut consider));
    best.into_values().collect()
}
