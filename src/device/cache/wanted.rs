//! Which files a recording needs, and where each belongs in the cache.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bstr::{BString, ByteSlice};
use rustc_hash::FxHashSet;

use crate::base::build_id::BuildId;
use crate::base::text;
use crate::base::text::cat;
use crate::formats::perfdata::{FileKind, Recording};
use crate::profile::{Options, Profile};
use crate::symbols::KERNEL_PATH;
use crate::symbols::binary::apk;

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// The files that a sample or its stack is in.
    Sampled,
    /// Those, and all that were mapped or have a build id in the recording.
    Every,
}

/// What one recording needs.
pub struct Needs {
    pub(super) files: Vec<Wanted>,
    /// The recorded app, whose private files `run-as` can read.
    pub(super) package: Option<String>,
}

pub(super) struct Wanted {
    /// As it was on the phone.
    pub path: BString,
    pub build_id: Option<BuildId>,
}

impl Needs {
    pub fn of(recording: &Path, scope: Scope) -> Result<Needs> {
        let options = Options { keep_switches: true, ignore_symbols: true, ..Options::default() };
        let profile = Profile::with_options(&[recording], options)?;
        let (mut reader, mut stacks) = (profile.reader()?, FxHashSet::default());
        while let Some(sample) = reader.next_sample()? {
            stacks.insert(sample.stack);
        }
        let resolver = reader.resolver();
        let frames = resolver.tables.frames_in(stacks.into_iter());
        let sampled =
            FxHashSet::from_iter(frames.into_iter().map(|it| resolver.origin(it).library));
        let mut ids: BTreeMap<BString, Option<BuildId>> = (resolver.libraries.iter())
            .filter(|(id, _)| scope == Scope::Every || sampled.contains(id))
            .filter(|(_, it)| !it.is_anonymous() && !it.is_jit_code())
            .filter(|(_, it)| it.kind != FileKind::SymbolMap)
            .map(|(_, it)| (it.path.clone(), it.build_id))
            .collect();
        if scope == Scope::Every {
            let listed = Recording::open(recording)?.features.build_ids()?;
            ids.extend(listed.into_iter().map(|entry| (entry.path, Some(entry.id))));
        }
        let files = ids.into_iter().map(|(path, build_id)| Wanted { path, build_id });
        Ok(Needs {
            files: files
                .filter(|it| it.is_on_phone() || it.build_id.is_some() || it.is_kernel())
                .collect(),
            package: profile.first.metadata.meta.get("app_package_name").map(str::to_owned),
        })
    }
}

impl Wanted {
    pub fn is_kernel(&self) -> bool {
        self.path == KERNEL_PATH
    }

    /// Whether there is a file to pull, as there is not for `[vdso]` or shared memory.
    pub fn is_on_phone(&self) -> bool {
        self.path.starts_with_str("/")
            && !["//", "/dev/", "/proc/", "/memfd:"].iter().any(|it| self.path.starts_with_str(it))
            && !self.path.ends_with_str(" (deleted)")
    }

    pub fn name(&self) -> &[u8] {
        if self.is_kernel() {
            b"vmlinux"
        } else {
            self.path.rsplit_str("/").next().unwrap_or_default()
        }
    }

    /// The file to pull: this one, or its APK.
    pub fn container(&self) -> &[u8] {
        apk::split_path(&self.path).map_or(&self.path, |(archive, _)| archive)
    }

    /// `BUILD_ID/NAME`. Without a build id it can only be found by its path, in its archive if any.
    pub fn place(&self, cache: &Path) -> PathBuf {
        let within = match self.build_id {
            Some(id) => cat![format!("{:0<40}/", id.unpadded()), self.name()],
            None if self.is_kernel() => self.name().into(),
            None => self.container().into(),
        };
        // Prevents path traversal out of the cache.
        let parts = within.split_str("/").filter(|part| !part.is_empty()).map(|part| match part {
            b"." | b".." => "_".into(),
            _ if cfg!(windows) => {
                part.to_str_lossy().replace(['\\', ':', '*', '?', '"', '<', '>', '|'], "_").into()
            }
            _ => text::to_path(part),
        });
        parts.fold(cache.to_owned(), |path, part| path.join(part))
    }

    pub fn is_in(&self, cache: &Path) -> bool {
        match self.build_id {
            Some(id) => super::open(&self.place(cache)).is_ok_and(|it| it.build_id() == Some(id)),
            None => self.place(cache).is_file(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_always_within_the_cache() {
        let place = |path: &str, id: &[u8]| {
            Wanted { path: path.into(), build_id: BuildId::new(id) }.place(Path::new("c"))
        };
        let id = format!("c/ab{}", "0".repeat(38));
        assert_eq!(place("/a/base.apk!/lib/x.so", &[0xab]), Path::new(&id).join("x.so"));
        assert_eq!(place(KERNEL_PATH, &[0xab]), Path::new(&id).join("vmlinux"));
        assert_eq!(place("/a/..", &[0xab]), Path::new(&id).join("_"));
        assert_eq!(place("/../..//x.so", &[]), Path::new("c/_/_/x.so"));
    }
}
