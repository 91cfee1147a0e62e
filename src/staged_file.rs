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
        // A device or pipe, or a writable file in a read-only folder, can only be written in place.
        let is_descriptor =
            ["/dev/fd", "/dev/stdout", "/proc"].iter().any(|it| path.starts_with(it));
        let is_replaceable =
            !is_descriptor && fs::metadata(path).ok().is_none_or(|it| it.is_file());
        if is_replaceable && let Ok(staged) = StagedFile::create_beside(path) {
            return Ok(staged);
        }
        let file =
            File::create(path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok((StagedFile { target: path.to_owned(), temporary: None }, file))
    }

    /// Like [`StagedFile::create`], but fails rather than write in place.
    pub fn create_beside(path: &Path) -> Result<(StagedFile, File)> {
        // Replace what a link points at, and not the link.
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let mut name = target.file_name().unwrap_or_default().to_owned();
        name.push(format!(".{}.tmp", std::process::id()));
        let temporary = target.with_file_name(name);
        let file = File::create_new(&temporary)
            .with_context(|| format!("cannot create {}", temporary.display()))?;
        if let Ok(existing) = fs::metadata(&target) {
            let _ = file.set_permissions(existing.permissions());
        }
        Ok((StagedFile { target, temporary: Some(temporary) }, file))
    }

    /// Where it is now, for another program to write.
    #[cfg(feature = "views")]
    pub fn path(&self) -> &Path {
        self.temporary.as_ref().unwrap_or(&self.target)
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
