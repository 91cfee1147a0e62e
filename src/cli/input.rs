//! The options for reading a recording: which samples to take, and how to name their addresses.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use regex_lite::Regex;

use super::values::{self, CpuList};
use crate::process::{SampleFilter, Selection, TimeRanges};
use crate::profile::Options;
use crate::profile::heap::{Choice, Metric};
use crate::symbols::SymbolOptions;

#[derive(clap::Args)]
#[command(next_help_heading = "Symbols")]
pub struct SymbolArgs {
    /// Look for each binary under DIR by its path on the device
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,

    /// Look for binaries anywhere under DIR by their build ids; may be repeated
    #[arg(long, value_name = "DIR")]
    symdir: Vec<PathBuf>,

    /// Take the kernel's symbols from this image
    #[arg(long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,

    /// Take the kernel's symbols from this copy of /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,
}

impl SymbolArgs {
    pub fn options(self) -> SymbolOptions {
        SymbolOptions {
            symfs: self.symfs,
            symdirs: self.symdir,
            vmlinux: self.vmlinux,
            kallsyms: self.kallsyms,
        }
    }
}

#[derive(clap::Args)]
pub struct ReadingArgs {
    #[command(flatten)]
    symbols: SymbolArgs,

    /// Restore Java and Kotlin names from this ProGuard or R8 map; may be repeated
    #[arg(long, value_name = "FILE", help_heading = "Symbols")]
    proguard_mapping_file: Vec<PathBuf>,

    #[command(flatten)]
    filter: FilterArgs,
}

impl ReadingArgs {
    pub fn options(self) -> Result<Options> {
        let (symbols, filter) = (self.symbols.options(), self.filter.filter()?);
        let mut options = Options { symbols, filter, ..Options::default() };
        for path in &self.proguard_mapping_file {
            options.naming.proguard.add_file(path)?;
        }
        Ok(options)
    }
}

/// Of a subcommand that reads one file, the last `-i` counts, as in Android's simpleperf.
pub fn last_input(inputs: &[PathBuf]) -> &Path {
    let last = inputs.last().map_or(Path::new("perf.data"), PathBuf::as_path);
    if inputs.iter().any(|input| input != last) {
        log::warn!("only {} is read; `simpleperf merge` joins recordings", last.display());
    }
    last
}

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
}

#[derive(clap::Args)]
#[command(next_help_heading = "Heap recordings")]
pub struct HeapArgs {
    /// What to add up
    #[arg(long)]
    metric: Option<Metric>,

    /// The snapshot to show [default: the last]
    #[arg(long, value_name = "NUMBER|NAME")]
    dump: Option<String>,

    /// Keep only the blocks that were allocated between two snapshots
    #[arg(long, value_name = "A,B", value_parser = pair)]
    between: Option<[String; 2]>,

    /// Keep only the stacks that hold more at each snapshot than at the one before
    #[arg(long)]
    suspects: bool,
}

fn pair(text: &str) -> Result<[String; 2]> {
    let (first, second) = text.split_once(',').context("expected two snapshots, such as 1,2")?;
    Ok([first.into(), second.into()])
}

impl HeapArgs {
    pub fn choice(self) -> Choice {
        Choice {
            metric: self.metric,
            takes_every_metric: false,
            snapshot: self.dump,
            between: self.between,
            only_suspects: self.suspects,
        }
    }
}

/// Reads the sample filters from words such as `--include-pid 12`.
#[cfg(feature = "views")]
pub fn parse_filter(words: &[String]) -> Result<SampleFilter> {
    use clap::{Args, FromArgMatches};
    let command = FilterArgs::augment_args(clap::Command::new("filters").no_binary_name(true));
    let command = command.args_override_self(true).mut_args(|arg| arg.allow_hyphen_values(true));
    let matches = command.try_get_matches_from(words).map_err(super::usage_error)?;
    FilterArgs::from_arg_matches(&matches)?.filter()
}
