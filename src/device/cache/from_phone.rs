//! Pulling what the cache still lacks.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Needs, Wanted, is_as_good, open, store};
use crate::base::bytes::Bytes;
use crate::base::progress::Progress;
use crate::base::staged_file::StagedFile;
use crate::base::text;
use crate::device::Phone;
use crate::device::phone::{self, Stamp};
use crate::device::shell::sh;
use crate::symbols::binary::{Elf, apk};

pub fn pull(phone: &Phone, cache: &Path, needs: &Needs) -> Result<()> {
    // An APK is pulled once, however many libraries it holds.
    let mut lacking: BTreeMap<String, Vec<&Wanted>> = BTreeMap::new();
    for file in needs.files.iter().filter(|file| file.is_on_phone()) {
        let container = text::lossy(file.container());
        let is_current = file.is_in(cache)
            && (file.build_id.is_some()
                || phone.stamp(&container)? == Stamp::of(&file.place(cache)));
        if !is_current {
            lacking.entry(container).or_default().push(file);
        }
    }
    let mut progress = Progress::start("Pulling binaries".to_owned(), "files");
    for (path, files) in lacking {
        let Some(pulled) = fetch(phone, &path, cache, needs.package.as_deref())? else { continue };
        for file in files {
            if let Err(error) = keep(file, pulled.path(), cache) {
                log::warn!("{} is not cached: {error:#}", file.path);
            }
        }
        progress.step();
    }
    if needs.files.iter().any(Wanted::is_kernel) && phone.is_root() {
        pull_kernel_symbols(phone, &cache.join("kallsyms"))?;
    }
    Ok(())
}

/// A temporary copy of `path`, or `None` if the phone has no such file that we may read.
fn fetch(
    phone: &Phone,
    path: &str,
    cache: &Path,
    package: Option<&str>,
) -> Result<Option<StagedFile>> {
    let incoming = cache.join("incoming");
    if phone.stamp(path)?.is_some()
        && let Ok(pulled) = phone.pull(path, &incoming)
    {
        return Ok(Some(pulled));
    }
    // adbd may read less than a shell, such as no odex files, and a shell less than the app.
    let copy = phone::unique_path("copy");
    let mut read = sh!("[ -f {0} ] && cat {0} >{1}", path, copy);
    if let Some(package) = package {
        let as_app = sh!("[ -f {0} ] && cat {0}", path).to_string();
        read = sh!("{} || run-as {} sh -c {} >{}", read, package, as_app, copy);
    }
    let is_copied = phone.holds(&sh!("{{ {}; }} && chmod a+r {}", read, copy))?;
    let pulled = is_copied.then(|| phone.pull(&copy, &incoming)).transpose();
    phone.run(&sh!("rm -f {}", copy))?;
    pulled.with_context(|| format!("cannot pull {path}"))
}

/// Stores `file` in the cache. `pulled` is that file, or its APK.
fn keep(file: &Wanted, pulled: &Path, cache: &Path) -> Result<()> {
    let place = file.place(cache);
    let mut contents = Bytes::map_file(pulled)?;
    if file.build_id.is_some() {
        if let Some((_, name)) = apk::split_path(&file.path) {
            contents = apk::entry_named(&contents, name)?.contents()?;
        }
        ensure!(
            Elf::parse(contents.clone())?.build_id() == file.build_id,
            "the phone now has another build of it than was recorded"
        );
        return store(&place, &contents);
    }
    if open(pulled).is_ok_and(|elf| is_as_good(&place, &elf)) {
        return Ok(());
    }
    store(&place, &contents)?;
    // Keeping the phone's mtime lets a later run skip the pull.
    let time = fs::metadata(pulled)?.modified()?;
    Ok(fs::File::options().write(true).open(&place)?.set_modified(time)?)
}

/// Lowers `kptr_restrict` for root only, and only during the copy.
fn pull_kernel_symbols(phone: &Phone, place: &Path) -> Result<()> {
    const SETTING: &str = "/proc/sys/kernel/kptr_restrict";
    let copy = phone::unique_path("kallsyms");
    phone.run(&sh!(
        "umask 077; old=$(cat {0}); [ $old != 2 ] || echo 1 >{0}; cat /proc/kallsyms >{1}; \
         [ $old != 2 ] || echo 2 >{0}; true",
        SETTING,
        copy
    ))?;
    phone.take(&copy, place)
}
