//! The options of the views that stand in for the NDK's scripts.

use std::path::{Path, PathBuf};

use anyhow::Result;
use regex_lite::Regex;

use super::input::{HeapArgs, ReadingArgs};
use super::values;
use crate::profile::shaped::{Config, OffCpuMode, ThreadPool};
use crate::profile::{Detail, Options};

/// Where the NDK's scripts gather a recording's binaries.
const BINARY_CACHE: &str = "binary_cache";

/// Recordings, and how to shape their samples.
#[derive(clap::Args)]
pub struct ViewArgs {
    /// The recordings or protobuf traces, gzipped or not; - is standard input
    #[arg(
        short,
        alias = "record-file",
        long = "input",
        value_name = "FILE",
        default_value = "perf.data"
    )]
    pub inputs: Vec<PathBuf>,

    #[command(flatten)]
    pub shape: ShapeArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Stacks and threads")]
pub struct ShapeArgs {
    /// Show inlined functions as frames of their own; needs debug information
    #[arg(long)]
    inline: bool,

    /// Keep the frames of ART's interpreter around Java methods
    #[arg(long, overrides_with = "no_show_art_frames")]
    show_art_frames: bool,

    #[arg(long, hide = true)]
    no_show_art_frames: bool,

    /// Drop frames with a match in their function's name
    #[arg(long, value_name = "REGEX", value_parser = values::regex)]
    remove_method: Vec<Regex>,

    /// Show all threads whose whole name matches as one thread
    #[arg(long, value_name = "REGEX", value_parser = ThreadPool::new)]
    aggregate_threads: Vec<ThreadPool>,

    /// What to show of a recording made with --trace-offcpu [default: mixed-on-off-cpu]
    #[arg(long, value_name = "MODE")]
    trace_offcpu: Option<OffCpuMode>,

    /// Keep only the samples of this event, such as cpu-clock:u
    #[arg(long, value_name = "EVENT", help_heading = "Sample filters")]
    event_filter: Option<String>,

    #[command(flatten)]
    reading: ReadingArgs,

    #[command(flatten)]
    heap: HeapArgs,
}

impl ShapeArgs {
    /// Functions without a symbol are named by their address, and no lines are looked up unless
    /// for `--inline`. A view that wants otherwise changes `options`.
    pub fn config(self) -> Result<Config> {
        let detail = if self.inline { Detail::InlinedCalls } else { Detail::Symbols };
        let mut options = Options { detail, heap: self.heap.choice(), ..self.reading.options()? };
        let cache = Path::new(BINARY_CACHE);
        if options.symbols.symfs.is_none() && cache.is_dir() {
            log::debug!("looking for binaries in ./{BINARY_CACHE}");
            options.symbols.symfs = Some(cache.to_owned());
        }
        Ok(Config {
            options,
            shows_art_frames: self.show_art_frames,
            removed_methods: self.remove_method,
            thread_pools: self.aggregate_threads,
            only_event: self.event_filter,
            off_cpu: self.trace_offcpu,
            ..Config::default()
        })
    }
}

/// Lets a subcommand that has [`ShapeArgs`] take its options as the NDK's scripts do: with `_` for
/// `-`, under their short names, and with several values after one flag.
pub fn accept_script_spellings(command: clap::Command) -> clap::Command {
    if !command.get_arguments().any(|arg| arg.get_id() == "aggregate_threads") {
        return command;
    }
    // A list of values would swallow the arguments that follow it.
    let takes_lists = command.get_positionals().next().is_none();
    command.mut_args(|arg| {
        let arg = match arg.get_long() {
            Some("include-pid") => arg.alias("pid"),
            Some("include-tid") => arg.alias("tid"),
            Some("include-thread-name") => arg.alias("comm"),
            _ => arg,
        };
        let names: Vec<&str> =
            arg.get_long().into_iter().chain(arg.get_all_aliases().into_iter().flatten()).collect();
        let respelt: Vec<&'static str> = (names.iter())
            .flat_map(|name| [name.replace('-', "_"), name.replace('_', "-")])
            .filter(|name| !names.contains(&name.as_str()))
            .map(|name| &*name.leak())
            .collect();
        let is_list = takes_lists && matches!(arg.get_action(), clap::ArgAction::Append);
        if is_list { arg.num_args(1..) } else { arg }.aliases(respelt)
    })
}
