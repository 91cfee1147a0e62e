//! Where a recording's bytes come from.

use std::fs::File;
use std::io::ErrorKind::{FileTooLarge, OutOfMemory};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};

use super::Header;
use crate::bytes::{self, Bytes};
use crate::inflate;

/// The most that we hold in memory of a pipe, which cannot be mapped.
const MAX_IN_MEMORY: u64 = 8 << 30;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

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
            return Source::slurp(&mut io::stdin().lock())?.unzipped();
        }
        let metadata = path.metadata()?;
        ensure!(!metadata.is_dir(), "it is a folder, not a recording");
        let mut file = File::open(path)?;
        if metadata.is_file() { Source::from_file(file)? } else { Source::slurp(&mut file)? }
            .unzipped()
    }

    pub fn from_file(file: File) -> Result<Source> {
        Ok(Source::File { len: file.metadata()?.len(), file: Arc::new(file) })
    }

    fn slurp(input: &mut dyn Read) -> Result<Source> {
        let mut bytes = Vec::new();
        input.take(inflate::ALLOWANCE).read_to_end(&mut bytes)?;
        if bytes.len() as u64 == inflate::ALLOWANCE {
            // An endless input such as /dev/zero must not get to fill the memory first.
            let is_trace_or_branch_list = bytes[..10].eq_ignore_ascii_case(b"simpleperf");
            if !is_trace_or_branch_list && !bytes.starts_with(GZIP_MAGIC) {
                Header::parse(&bytes)?;
            }
            input.take(MAX_IN_MEMORY - inflate::ALLOWANCE).read_to_end(&mut bytes)?;
        }
        ensure!(
            (bytes.len() as u64) < MAX_IN_MEMORY,
            "it is larger than the limit of {} GiB for a pipe; save it as a plain file first",
            MAX_IN_MEMORY >> 30
        );
        Ok(Source::Memory(bytes.into()))
    }

    fn unzipped(self) -> Result<Source> {
        if !self.starts_with(GZIP_MAGIC) {
            return Ok(self);
        }
        let packed = self.part(0, self.len())?;
        match inflate::to_end(&mut flate2::bufread::MultiGzDecoder::new(&packed[..]), self.len()) {
            Ok(bytes) => Ok(Source::Memory(bytes.into())),
            Err(error) if matches!(error.kind(), FileTooLarge | OutOfMemory) => {
                Err(anyhow!("{error}; unpack it with gunzip first"))
            }
            Err(error) => Err(error).context("its gzip compression is damaged"),
        }
    }

    /// Fails if the file has been cut since it was opened. The rest of its last page is then zeros.
    pub(super) fn check_whole(&self) -> io::Result<()> {
        match self {
            Source::File { file, len } => bytes::check_len(file, *len),
            Source::Memory(_) => Ok(()),
        }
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
