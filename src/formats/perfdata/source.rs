//! Where a recording's bytes come from.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind::{FileTooLarge, OutOfMemory};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};

use super::Header;
use crate::base::bytes::{self, Bytes};
use crate::base::inflate;

/// The most that we hold in memory of a pipe, which cannot be mapped.
const MAX_IN_MEMORY: u64 = 8 << 30;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// A file that is mapped piece by piece, or the contents of a pipe or a gzipped file.
#[derive(Clone)]
pub enum Source {
    File { file: Arc<File>, len: u64, path: Option<Arc<Path>> },
    Memory(Bytes),
}

impl Source {
    /// Opens `path`, or standard input for `-`, and undoes gzip.
    pub fn open(path: &Path) -> Result<Source> {
        if path == Path::new("-") {
            return Source::slurp(&mut io::stdin().lock())?.unzipped();
        }
        // `perf record --threads` and `--kcore` write a folder, with the header in this file.
        let inner = path.join("data");
        let path = if inner.is_file() { &inner } else { path };
        let metadata = path.metadata()?;
        ensure!(!metadata.is_dir(), "it is a folder, not a recording");
        let mut file = File::open(path)?;
        if !metadata.is_file() {
            return Source::slurp(&mut file)?.unzipped();
        }
        Source::from_file(file, Some(path))?.unzipped()
    }

    pub fn from_file(file: File, path: Option<&Path>) -> Result<Source> {
        let (len, path) = (file.metadata()?.len(), path.map(Arc::from));
        Ok(Source::File { file: Arc::new(file), len, path })
    }

    /// The files `data.N` beside this one, in which Linux perf's threads wrote their records.
    pub(super) fn thread_files(&self) -> Result<Vec<Source>> {
        let Source::File { path: Some(path), .. } = self else { return Ok(Vec::new()) };
        let mut files = BTreeMap::new();
        for entry in path.canonicalize()?.with_file_name("").read_dir()? {
            let path = entry?.path();
            let number = || path.extension()?.to_str()?.parse::<u32>().ok();
            if let Some(number) = number().filter(|_| path.file_stem() == Some("data".as_ref())) {
                ensure!(path.is_file(), "{} is not a file", path.display());
                files.insert(number, Source::from_file(File::open(&path)?, Some(&path))?);
            }
        }
        let missing = (0..).zip(files.keys()).find(|(expected, number)| expected != *number);
        missing.map_or(Ok(()), |(number, _)| Err(anyhow!("its file data.{number} is missing")))?;
        Ok(files.into_values().collect())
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

    /// Fails if the file was truncated after it was opened. The rest of its last page then reads as
    /// zeros.
    pub(super) fn check_whole(&self) -> io::Result<()> {
        match self {
            Source::File { file, len, .. } => bytes::check_len(file, *len),
            Source::Memory(_) => Ok(()),
        }
    }

    /// `None` for a pipe or a gzipped file.
    pub fn metadata(&self) -> Option<std::fs::Metadata> {
        let Source::File { file, .. } = self else { return None };
        file.metadata().ok()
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
            Source::File { file, len: file_len, .. } => {
                offset.checked_add(len).filter(|end| end <= file_len).with_context(cut)?;
                Ok(Bytes::map_part(file, offset, len.try_into()?)?)
            }
            Source::Memory(bytes) => bytes.part(offset, len).with_context(cut),
        }
    }
}
