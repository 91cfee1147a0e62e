//! The sample filters as options. The C interface takes them in this form too.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, FromArgMatches};
use regex::Regex;

use super::filter::{SampleFilter, Selection};
use super::time_ranges::TimeRanges;
use crate::base::values::{self, CpuList};

/// The filters that work both while recording and afterwards.
#[derive(clap::Args)]
#[command(next_help_heading = "Sample filters")]
pub struct ThreadFilterArgs {
    /// Keep only these processes
    #[arg(long, value_name = "PID,...", value_delimiter = ',', value_parser = values::id)]
    include_pid: Vec<u32>,

    /// Drop these processes
    #[arg(long, value_name = "PID,...", value_delimiter = ',', value_parser = values::id)]
    exclude_pid: Vec<u32>,

    /// Keep only these threads
    #[arg(long, value_name = "TID,...", value_delimiter = ',', value_parser = values::id)]
    include_tid: Vec<u32>,

    /// Drop these threads
    #[arg(long, value_name = "TID,...", value_delimiter = ',', value_parser = values::id)]
    exclude_tid: Vec<u32>,

    /// Keep only processes with a match in their name
    #[arg(long, value_name = "REGEX", value_parser = values::regex)]
    include_process_name: Vec<Regex>,

    /// Drop processes with a match in their name
    #[arg(long, value_name = "REGEX", value_parser = values::regex)]
    exclude_process_name: Vec<Regex>,

    /// Keep only threads with a match in their name
    #[arg(long, value_name = "REGEX", value_parser = values::regex)]
    include_thread_name: Vec<Regex>,

    /// Drop threads with a match in their name
    #[arg(long, value_name = "REGEX", value_parser = values::regex)]
    exclude_thread_name: Vec<Regex>,
}

impl ThreadFilterArgs {
    pub fn filter(self) -> SampleFilter {
        let mut filter = SampleFilter::default();
        filter.pids = Selection { include: self.include_pid, exclude: self.exclude_pid };
        filter.tids = Selection { include: self.include_tid, exclude: self.exclude_tid };
        filter.process_names =
            Selection { include: self.include_process_name, exclude: self.exclude_process_name };
        filter.thread_names =
            Selection { include: self.include_thread_name, exclude: self.exclude_thread_name };
        filter
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sample filters")]
pub struct FilterArgs {
    /// Keep only these CPUs, such as 0-3,6
    #[arg(long, value_name = "CPUS", value_parser = values::cpus)]
    cpu: Vec<CpuList>,

    /// Keep only the time ranges in FILE
    #[arg(long, value_name = "FILE")]
    filter_file: Option<PathBuf>,

    #[command(flatten)]
    threads: ThreadFilterArgs,
}

impl FilterArgs {
    pub fn filter(self) -> Result<SampleFilter> {
        let mut filter = self.threads.filter();
        filter.cpus.include = self.cpu.into_iter().flat_map(|list| list.0).collect();
        filter.times = self.filter_file.as_deref().map(TimeRanges::read).transpose()?;
        Ok(filter)
    }

    /// Reads words such as `--include-pid 12`.
    pub fn parse(words: &[String]) -> Result<SampleFilter> {
        let command = FilterArgs::augment_args(clap::Command::new("filters").no_binary_name(true));
        let command =
            command.args_override_self(true).mut_args(|arg| arg.allow_hyphen_values(true));
        FilterArgs::from_arg_matches(&command.try_get_matches_from(words)?)?.filter()
    }
}
