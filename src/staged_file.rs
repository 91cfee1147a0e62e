//! Replacing an output file only once its successor is worth having.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// A file that is written under a temporary name, and removed unless it is committed.
pub struct StagedFile {
    target: PathBuf,
    /// `None` once committed, or where the target is written in place.
    temporary: Option<PathBuf>,
    /// Whether the target's folder is closed to us, so that only its contents can be replaced.
    is_copied: bool,
}

impl StagedFile {
    /// A device or pipe, or a writable file in a read-only folder, is written in place.
    pub fn create(path: &Path) -> Result<(StagedFile, File)> {
        StagedFile::create_or(path, || StagedFile::in_place(path))
    }

    /// Like [`StagedFile::create`], for a file that is not written after its commit. That lets one
    /// in a read-only folder wait in the system's temporary folder.
    pub fn create_for_whole(path: &Path) -> Result<(StagedFile, File)> {
        StagedFile::create_or(path, || {
            File::options().write(true).open(path)?;
            let (temporary, file) =
                create_temporary(&std::env::temp_dir().join("simpleperf"), path)?;
            let target = path.to_owned();
            Ok((StagedFile { target, temporary: Some(temporary), is_copied: true }, file))
        })
    }

    /// Like [`StagedFile::create`], but fails rather than write in place.
    pub fn create_beside(path: &Path) -> Result<(StagedFile, File)> {
        StagedFile::beside(path).with_context(|| format!("cannot create {}", path.display()))
    }

    fn create_or(
        path: &Path,
        in_closed_folder: impl FnOnce() -> io::Result<(StagedFile, File)>,
    ) -> Result<(StagedFile, File)> {
        let is_descriptor = ["/dev/fd", "/dev/stdout", "/dev/stderr", "/proc"]
            .iter()
            .any(|it| path.starts_with(it));
        let is_file = fs::metadata(path).map(|it| it.is_file());
        let is_closed = |error: &io::Error| {
            matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
        };
        let created = if is_descriptor || matches!(is_file, Ok(false)) {
            StagedFile::in_place(path)
        } else {
            match StagedFile::beside(path) {
                Err(error) if is_file.is_ok() && is_closed(&error) => in_closed_folder(),
                created => created,
            }
        };
        created.with_context(|| format!("cannot create {}", path.display()))
    }

    fn in_place(path: &Path) -> io::Result<(StagedFile, File)> {
        let staged = StagedFile { target: path.to_owned(), temporary: None, is_copied: false };
        Ok((staged, File::create(path)?))
    }

    fn beside(path: &Path) -> io::Result<(StagedFile, File)> {
        // Replace what a link points at, and not the link.
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let (temporary, file) = create_temporary(&target, &target)?;
        Ok((StagedFile { target, temporary: Some(temporary), is_copied: false }, file))
    }

    /// Where it is now, for another program to write.
    #[cfg(feature = "views")]
    pub fn path(&self) -> &Path {
        self.temporary.as_ref().unwrap_or(&self.target)
    }

    /// Gives the file its real name. It may go on being written.
    pub fn commit(&mut self) -> Result<()> {
        if let Some(temporary) = &self.temporary {
            let copy = || {
                io::copy(&mut File::open(temporary)?, &mut File::create(&self.target)?)?;
                fs::remove_file(temporary)
            };
            if self.is_copied { copy() } else { fs::rename(temporary, &self.target) }
                .with_context(|| format!("cannot replace {}", self.target.display()))?;
        }
        self.temporary = None;
        Ok(())
    }
}

/// A new file that is named after `namesake`, with the permissions of `target` if that exists.
fn create_temporary(namesake: &Path, target: &Path) -> io::Result<(PathBuf, File)> {
    // The namesake may have the longest name that a file can.
    let name: String =
        namesake.file_name().unwrap_or_default().to_string_lossy().chars().take(50).collect();
    // A process that was killed may have had our id.
    let mut number = u64::from(std::process::id());
    loop {
        let path = namesake.with_file_name(format!("{name}.{number}.tmp"));
        match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            created => {
                let file = created?;
                if let Ok(existing) = fs::metadata(target) {
                    let _ = file.set_permissions(existing.permissions());
                }
                return Ok((path, file));
            }
        }
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            let _ = fs::remove_file(temporary);
        }
    }
}
