//! Checks that a file is the binary that was recorded.

use std::time::SystemTime;

use anyhow::{Result, ensure};
use bstr::{BString, ByteSlice};

use crate::base::build_id::BuildId;
use crate::base::text;
use crate::symbols::binary::Elf;

/// An ELF file, and where it was found.
pub struct Binary {
    pub elf: Elf,
    pub path: BString,
}

/// The suffix of a mapped file that was deleted or replaced.
pub const DELETED: &str = " (deleted)";

/// What a recording knows of a binary. Each field counts only if those before it are missing,
/// except that the last two count together.
#[derive(Clone, Copy, Default)]
pub(super) struct Identity {
    pub build_id: Option<BuildId>,
    pub code_checksum: Option<u32>,
    #[cfg_attr(not(perf_events), allow(dead_code))]
    pub inode: Option<u64>,
    pub recorded_at: Option<SystemTime>,
}

impl Identity {
    pub fn is_by_contents(&self) -> bool {
        self.build_id.is_some() || self.code_checksum.is_some()
    }

    pub fn check_contents(&self, elf: &Elf) -> Result<()> {
        if self.build_id.is_none() && self.code_checksum.is_some() && !elf.is_debug_only() {
            ensure!(elf.code_checksum() == self.code_checksum, "its code is not what was recorded");
            return Ok(());
        }
        let show = |id: Option<BuildId>| id.map_or("none".into(), |id| id.to_string());
        let (actual, expected) = (elf.build_id(), self.build_id);
        ensure!(
            actual == expected,
            "its build id is {}, and the recording's is {}",
            show(actual),
            show(expected)
        );
        Ok(())
    }

    /// Whether the file at the recorded `path` has been replaced, judging by its inode.
    pub fn is_replaced(&self, path: &[u8]) -> bool {
        let Ok(file) = text::to_path(path).metadata() else { return false };
        // An overlay file system may put its layer's number in the high bits.
        #[cfg(unix)]
        if self
            .inode
            .is_some_and(|it| it as u32 != std::os::unix::fs::MetadataExt::ino(&file) as u32)
        {
            return true;
        }
        // An mtime in the future only means that a clock was wrong.
        let times = self.recorded_at.zip(file.modified().ok());
        times.is_some_and(|(recorded, modified)| {
            recorded < modified && modified <= SystemTime::now()
        })
    }
}

/// `name` without its [`DELETED`] or ` (2)` suffix.
pub(super) fn unnumbered_path(name: &[u8]) -> &[u8] {
    let parts = name.strip_suffix(b")").and_then(|name| name.rsplit_once_str(" ("));
    let is_ours =
        |number: &[u8]| number.to_str_lossy().parse::<u32>().is_ok() || number == b"deleted";
    parts.filter(|(_, number)| is_ours(number)).map_or(name, |(path, _)| path)
}
