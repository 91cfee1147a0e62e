//! Replacing an output file only once its successor is worth having.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// A file that is written under a temporary name, and removed unless it is committed.
pub struct StagedFile {
    target: PathBuf,
    /// `None` once committed, or where the target is written in place.
    temporary: Option<PathBuf>,
}

impl StagedFile {
    pub fn create(path: &Path) -> Result<(StagedFile, File)> {
        // Replace what a link points at, and not the link.
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let mut name = target.file_name().unwrap_or_default().to_owned();
        name.push(format!(".{}.tmp", std::process::id()));
        let temporary = target.with_file_name(name);
        let open = |path: &Path, is_new| {
            File::options()
                .read(is_new)
                .write(true)
                .create_new(is_new)
                .create(true)
                .truncate(true)
                .open(path)
        };

        // A device or pipe, or a writable file in a read-only folder, can only be written in place.
        let existing = fs::metadata(path).ok();
        let is_replaceable = existing.as_ref().is_none_or(|it| it.is_file())
            && !path.starts_with("/dev/fd")
            && !path.starts_with("/dev/stdout");
        if is_replaceable && let Ok(file) = open(&temporary, true) {
            if let Some(existing) = existing {
                let _ = file.set_permissions(existing.permissions());
            }
            return Ok((StagedFile { target, temporary: Some(temporary) }, file));
        }
        let file =
            open(path, false).with_context(|| format!("cannot create {}", path.display()))?;
        Ok((StagedFile { target, temporary: None }, file))
    }

    /// Gives the file its real name. It may go on being written.
    pub fn commit(&mut self) -> Result<()> {
        if let Some(temporary) = &self.temporary {
            fs::rename(temporary, &self.target)
                .with_context(|| format!("cannot replace {}", self.target.display()))?;
        }
        self.temporary = None;
        Ok(())
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            let _ = fs::remove_file(temporary);
        }
    }
}
