//! Opening a profile, and choosing its options.

use std::path::{Path, PathBuf};

use crate::base::error::Error;
use crate::base::values;
use crate::profile::{Detail, OffCpuMode, Options, Profile};

impl Profile {
    /// Opens a perf.data file of simpleperf or Linux perf, or an Android Studio trace. It may be
    /// gzipped, and `-` is standard input.
    ///
    /// ```
    /// use simpleperf::{Error, Profile};
    ///
    /// assert!(matches!(Profile::open("absent.data"), Err(Error::Io(_))));
    /// assert!(matches!(Profile::open("Cargo.toml"), Err(Error::Input(_))));
    /// ```
    pub fn open(path: impl AsRef<Path>) -> Result<Profile, Error> {
        Profile::with_options(&[path], Options::default()).map_err(Error::classify)
    }

    /// Adds a further input. Equal events, threads and functions add up.
    pub fn and(mut self, path: impl Into<PathBuf>) -> Profile {
        self.others.push(path.into());
        self
    }

    /// Also looks for binaries anywhere under `folder`, by their build ids.
    pub fn symdir(mut self, folder: impl Into<PathBuf>) -> Profile {
        self.options.symbols.symdirs.push(folder.into());
        self
    }

    /// Also looks for each binary under `folder`, by its path on the device.
    pub fn symfs(mut self, folder: impl Into<PathBuf>) -> Profile {
        self.options.symbols.symfs = Some(folder.into());
        self
    }

    /// Gives frames their source lines, and inlined calls frames of their own, wherever debug
    /// information is found.
    pub fn inline(mut self) -> Profile {
        self.options.detail = Detail::InlinedCalls;
        self
    }

    /// Keeps only the threads with a match for `regex`, or for an earlier one, in their name.
    pub fn threads(mut self, regex: &str) -> Result<Profile, Error> {
        self.options
            .filter
            .thread_names
            .include
            .push(values::regex(regex).map_err(Error::argument)?);
        Ok(self)
    }

    /// Keeps only the time within the sections called `name`, or an earlier name.
    pub fn section(mut self, name: &str) -> Profile {
        self.options.focus.sections.push(name.to_owned());
        self
    }

    /// Keeps only the time within the `count` slowest sections.
    pub fn slowest(mut self, count: usize) -> Profile {
        self.options.focus.slowest = Some(count);
        self
    }

    /// Keeps only the samples of one event, such as `cpu-clock:u`.
    pub fn event(mut self, name: &str) -> Profile {
        self.options.event = Some(name.to_owned());
        self
    }

    /// Chooses what to show of a recording that was made with `--trace-offcpu`.
    pub fn off_cpu(mut self, mode: OffCpuMode) -> Profile {
        self.options.off_cpu = Some(mode);
        self
    }

    /// Hides ART's frames around Java methods, and shows a compiled method as its interpreted self.
    pub fn tidy_java(mut self) -> Profile {
        self.options.rewrite.java = Options::scripts().rewrite.java;
        self
    }

    /// Drops the frames with a match for `regex` in their function's name.
    pub fn remove_functions(mut self, regex: &str) -> Result<Profile, Error> {
        self.options.rewrite.removed_functions.push(values::regex(regex).map_err(Error::argument)?);
        Ok(self)
    }
}
