//! Finding the file in which a process's JIT describes its code.
//!
//! Nothing removes these files, pids are reused, and anyone may write to `/tmp`. So one is taken
//! only if the process can have written it.

use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

/// Where to look, and what is known of the process.
#[derive(Clone, Default)]
pub struct Search {
    pub paths: Vec<PathBuf>,
    /// Who may own the file, besides root. If empty, anyone may.
    pub owners: Vec<u32>,
    pub started: Option<SystemTime>,
    pub exited: Option<SystemTime>,
}

impl Search {
    /// The first file that the process can have written. An error says why one was rejected.
    pub fn find(&self) -> Result<Option<&Path>> {
        let mut outcome = Ok(None);
        for path in &self.paths {
            let Some(file) = path.metadata().ok().filter(Metadata::is_file) else { continue };
            match self.check(path, &file) {
                Ok(()) => return Ok(Some(path)),
                Err(error) => {
                    outcome = Err(error.context(format!("{} is not used", path.display())))
                }
            }
        }
        outcome
    }

    fn check(&self, path: &Path, file: &Metadata) -> Result<()> {
        for owner in [file, &path.symlink_metadata()?].into_iter().filter_map(owner) {
            let is_trusted = owner == 0 || self.owners.is_empty() || self.owners.contains(&owner);
            ensure!(is_trusted, "it belongs to another user, {owner}");
        }
        let modified = file.modified().context("it has no time")?;
        ensure!(self.started.is_none_or(|it| it <= modified), "it is older than the process");
        ensure!(
            self.exited.is_none_or(|it| modified <= it),
            "it was written after the process exited"
        );
        Ok(())
    }
}

pub fn owner(file: &Metadata) -> Option<u32> {
    #[cfg(unix)]
    return Some(std::os::unix::fs::MetadataExt::uid(file));
    #[cfg(not(unix))]
    return Some(file).and(None);
}
