//! What is to be run in an app.

use std::ffi::OsString;
use std::fs::File;

use super::relay::Spool;

/// One option for the half inside.
pub struct Flag {
    /// Its main spelling, with the dashes.
    pub name: String,
    pub words: Vec<OsString>,
}

impl Flag {
    /// Only our own program has it, and a job can do without.
    pub const WAKER_STACKS: &str = "--waker-stacks";

    pub fn bare(name: &str) -> Flag {
        Flag { name: name.to_owned(), words: vec![name.into()] }
    }

    pub fn new(name: &str, value: impl Into<OsString>) -> Flag {
        Flag { name: name.to_owned(), words: vec![name.into(), value.into()] }
    }
}

/// What a job's events have to do with the kernel.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum KernelUse {
    None,
    /// They count there too, where that is allowed.
    Included,
    /// They count nowhere else, or name it.
    Required,
}

/// Where a job's result goes.
pub enum Output<'a> {
    Stdout,
    /// As it comes.
    Stream(File),
    Spool(&'a Spool),
}

/// A subcommand to run in an app.
pub struct Job<'a> {
    pub subcommand: &'a str,
    pub flags: Vec<Flag>,
    pub kernel: KernelUse,
    pub output: Output<'a>,
    /// The file of `--start_profiling_fd`.
    pub start_notice: Option<File>,
}

impl Job<'_> {
    pub(super) fn is_live(&self) -> bool {
        ["top", "monitor"].contains(&self.subcommand)
    }

    pub(super) fn measures(&self) -> bool {
        self.subcommand != "api-collect"
    }

    pub(super) fn has_flag(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag.name == name)
    }
}
