//! Finding the `perf-PID.map` in which a JIT names its code.
//!
//! Nothing removes these files, pids are reused, and anyone may write to `/tmp`. So a map is taken
//! only if the process can have written it.

use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;

use crate::base::text;
use crate::symbols::binary::{SymbolTable, parse_perf_map};

/// Where to look for one process's map, and what is known of the process.
#[derive(Default)]
pub struct PerfMapSearch {
    pub paths: Vec<PathBuf>,
    /// Who may own the map, besides root. If empty, anyone may.
    pub owners: Vec<u32>,
    pub started: Option<SystemTime>,
    pub exited: Option<SystemTime>,
}

/// What the map of process `pid` is called, on disk and in recordings.
pub fn perf_map_name(pid: u32) -> String {
    format!("perf-{pid}.map")
}

impl PerfMapSearch {
    /// The first map that the process can have written, and its size. An error says why one was
    /// rejected.
    pub fn find(&self) -> Result<Option<(&Path, u64)>> {
        let mut outcome = Ok(None);
        for path in &self.paths {
            let Some(file) = path.metadata().ok().filter(Metadata::is_file) else { continue };
            match self.check(path, &file) {
                Ok(()) => return Ok(Some((path, file.len()))),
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

/// Reads a map. If the JIT `may_be_writing`, a last line without an end is left out.
pub fn read_perf_map(path: &Path, may_be_writing: bool) -> Result<SymbolTable> {
    let list = text::read_found_file(path)?;
    let end = if may_be_writing { list.rfind_byte(b'\n').unwrap_or(0) } else { list.len() };
    let (table, bad_line) = parse_perf_map(&list[..end]);
    if let Some(line) = bad_line.filter(|_| !may_be_writing) {
        log::warn!("{}:{line}: expected `START SIZE NAME`", path.display());
    }
    Ok(table)
}

pub(super) fn owner(file: &Metadata) -> Option<u32> {
    #[cfg(unix)]
    return Some(std::os::unix::fs::MetadataExt::uid(file));
    #[cfg(not(unix))]
    return Some(file).and(None);
}
