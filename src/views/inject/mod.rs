//! `inject`: from recorded branches to the profiles that compilers and BOLT optimise by.
//!
//! Every input becomes a [`BranchList`], and those are merged. Text needs the binaries too, to turn
//! the list into [`Profiles`]. Only a trace goes straight there, which is more exact.

mod profile;
mod recorded;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use regex::Regex;

use crate::etm::Stages;
use crate::formats::branch_list::{BinaryKey, BranchList};
use crate::formats::perfdata::{Recording, Source};
use crate::symbols::Finder;

pub use profile::Profiles;

pub struct Config {
    pub inputs: Vec<PathBuf>,
    /// Whether the result is to be [`Gathered::into_profiles`].
    pub wants_profiles: bool,
    pub finder: Finder,
    pub ignores_build_ids: bool,
    pub binaries: Option<Regex>,
    pub excludes_recorder: bool,
    pub excluded_processes: Vec<Regex>,
    pub dump: Stages,
    /// How many threads read branch lists.
    pub jobs: usize,
}

impl Config {
    fn wants_binary(&self, path: &[u8]) -> bool {
        self.binaries.as_ref().is_none_or(|pattern| pattern.is_match(&path.to_str_lossy()))
    }

    /// For what is read from a branch list.
    fn rekey(&self, key: BinaryKey) -> Option<BinaryKey> {
        let build_id = key.build_id.filter(|_| !self.ignores_build_ids);
        self.wants_binary(&key.path).then_some(BinaryKey { build_id, ..key })
    }

    fn warn_that_processes_are_unknown(&self) {
        if self.excludes_recorder || !self.excluded_processes.is_empty() {
            log::warn!("A branch list does not tell processes apart, so none of it is excluded.");
        }
    }
}

/// What the inputs hold.
#[derive(Default)]
pub struct Gathered {
    pub list: BranchList,
    profiles: Profiles,
}

impl Gathered {
    pub fn into_profiles(mut self, finder: &Finder) -> Profiles {
        self.profiles.add_list(&self.list, finder);
        self.profiles
    }
}

/// Reads and merges the inputs. `out` gets what `--dump-etm` asks for.
pub fn gather(config: &Config, out: &mut dyn Write) -> Result<Gathered> {
    let (recordings, lists): (Vec<_>, Vec<_>) =
        config.inputs.iter().map(PathBuf::as_path).partition(|path| is_recording(path));
    let mut gathered = Gathered::default();
    if !lists.is_empty() {
        config.warn_that_processes_are_unknown();
        let failures;
        (gathered.list, failures) = read_lists(&lists, config)?;
        // Of a fleet's thousands of lists, a few are always cut short.
        let mut failures = failures.into_iter();
        let fatal = (failures.len() == config.inputs.len()).then(|| failures.next_back()).flatten();
        failures.for_each(|error| log::warn!("{error:#}; leaving it out"));
        fatal.map_or(Ok(()), Err)?;
    }
    for path in recordings {
        let recording = Recording::open(path)?;
        recorded::add(&recording, config, &mut gathered, out)
            .with_context(|| format!("cannot convert {}", recording.name))?;
    }
    Ok(gathered)
}

/// A pipe can be read only once, so it is taken for a recording unseen.
pub fn is_recording(path: &Path) -> bool {
    let is_pipe =
        path == Path::new("-") || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
    is_pipe || Source::open(path).is_ok_and(|source| source.starts_with(b"PERFILE"))
}

pub fn read_list(path: &Path) -> Result<BranchList> {
    let read = || {
        let source = Source::open(path)?;
        BranchList::parse(&source.part(0, source.len())?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// The lists merged, and why any could not be read.
fn read_lists(paths: &[&Path], config: &Config) -> Result<(BranchList, Vec<anyhow::Error>)> {
    let read_some = |paths: &[&Path]| {
        let (mut merged, mut failures) = (BranchList::default(), Vec::new());
        for path in paths {
            match read_list(path) {
                Ok(list) => merged.merge(list, &|key| config.rekey(key))?,
                Err(error) => failures.push(error),
            }
        }
        anyhow::Ok((merged, failures))
    };
    std::thread::scope(|scope| {
        let shares = paths.chunks(paths.len().div_ceil(config.jobs));
        let threads: Vec<_> = shares.map(|share| scope.spawn(|| read_some(share))).collect();
        let (mut merged, mut failures) = (BranchList::default(), Vec::new());
        for thread in threads {
            let (list, more) = thread.join().unwrap_or_else(|it| std::panic::resume_unwind(it))?;
            merged.merge(list, &Some)?;
            failures.extend(more);
        }
        Ok((merged, failures))
    })
}
