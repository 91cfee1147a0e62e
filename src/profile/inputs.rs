//! A profile: the files that it is read from, and how.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::options::Options;
use super::reader::Reader;
use super::sample::{Details, Sample};
use super::source::File;
use super::tables::Tables;
use crate::base::progress::Progress;

/// Recordings or protobuf traces, and the options to read them with. It can be read many times.
#[derive(Clone)]
pub struct Profile {
    /// Stays open, as it may be standard input.
    pub(crate) first: File,
    /// These are opened one at a time.
    pub(crate) others: Vec<PathBuf>,
    pub(crate) options: Options,
}

impl Profile {
    pub(crate) fn with_options(paths: &[impl AsRef<Path>], options: Options) -> Result<Profile> {
        let (first, others) = paths.split_first().context("there is no input")?;
        // A pipe or a gzipped file is read whole when it is opened.
        let name = first.as_ref().file_name().unwrap_or_default().display();
        let _progress =
            options.show_progress.then(|| Progress::start(format!("Reading {name}"), "samples"));
        let others = others.iter().map(|path| path.as_ref().to_owned()).collect();
        Ok(Profile { first: File::open(first.as_ref())?, others, options })
    }

    pub(crate) fn reader(&self) -> Result<Reader> {
        Reader::new(self.first.clone(), self.others.clone(), self.options.clone())
    }

    /// Calls `visit` with each sample of each input in turn.
    #[inline]
    pub(crate) fn for_each(
        &self,
        mut visit: impl FnMut(&Tables, &Sample, &Details) -> Result<()>,
    ) -> Result<Tables> {
        let mut reader = self.reader()?;
        while let Some(sample) = reader.next_sample()? {
            visit(reader.tables(), &sample, reader.details())?;
        }
        Ok(reader.into_tables())
    }
}
