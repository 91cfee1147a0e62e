//! Where a recording's bytes come from.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::bytes::Bytes;

/// The most that we hold in memory for an input that cannot be mapped.
const MAX_IN_MEMORY: u64 = 8 << 30;

/// A file that is mapped piece by piece, or the contents of a pipe or a gzipped file.
#[derive(Clone)]
pub enum Source {
    File { file: Arc<File>, len: u64 },
    Memory(Bytes),
}

impl Source {
    /// Opens `path`, or standard input for `-`, and undoes gzip.
    pub fn open(path: &Path) -> Result<Source> {
        if path == Path::new("-") {
            return Source::slurp(io::stdin().lock())?.unzipped();
        }
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        ensure!(!metadata.is_dir(), "it is a folder, not a recording");
        if metadata.is_file() { Source::from_file(file)? } else { Source::slurp(file)? }.unzipped()
    }

    pub fn from_file(file: File) -> Result<Source> {
        Ok(Source::File { len: file.metadata()?.len(), file: Arc::new(file) })
    }

    fn slurp(input: impl Read) -> Result<Source> {
        let mut bytes = Vec::new();
        input.take(MAX_IN_MEMORY).read_to_end(&mut bytes)?;
        ensure!(
            (bytes.len() as u64) < MAX_IN_MEMORY,
            "a piped or gzipped input may hold at most {} GiB; save it as a plain file first",
            MAX_IN_MEMORY >> 30
        );
        Ok(Source::Memory(bytes.into()))
    }

    fn unzipped(self) -> Result<Source> {
        if !self.starts_with(b"\x1f\x8b") {
            return Ok(self);
        }
        match &self {
            Source::File { file, .. } => {
                (&**file).rewind()?;
                Source::slurp(flate2::read::MultiGzDecoder::new(&**file))
            }
            Source::Memory(bytes) => Source::slurp(flate2::read::MultiGzDecoder::new(&bytes[..])),
        }
        .context("its gzip compression is damaged")
    }

    pub fn len(&self) -> u64 {
        match self {
            Source::File { len, .. } => *len,
            Source::Memory(bytes) => bytes.len() as u64,
        }
    }

    pub fn starts_with(&self, magic: &[u8]) -> bool {
        self.part(0, magic.len() as u64).is_ok_and(|start| *start == *magic)
    }

    /// The `len` bytes at `offset`.
    pub fn part(&self, offset: u64, len: u64) -> Result<Bytes> {
        let cut = || format!("it ends at byte {}, within {len} bytes at {offset}", self.len());
        match self {
            Source::File { file, len: file_len } => {
                offset.checked_add(len).filter(|end| end <= file_len).with_context(cut)?;
                Ok(Bytes::map_part(file, offset, len.try_into()?)?)
            }
            Source::Memory(bytes) => bytes.part(offset, len).with_context(cut),
        }
    }
}
