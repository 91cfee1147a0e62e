//! The options of the pipeline, which every view of a recording takes.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use regex::Regex;

use crate::base::values;
use crate::process::FilterArgs;
use crate::profile::heap::Metric;
use crate::profile::{Detail, Focus, FrameFilter, OffCpuMode, Options, Profile, ThreadPool};
use crate::symbols::{Debuginfod, SymbolOptions};

/// Where the NDK's scripts gather a recording's binaries.
const BINARY_CACHE: &str = "binary_cache";

#[derive(clap::Args)]
#[command(next_help_heading = "Symbols")]
pub struct SymbolArgs {
    /// Look for each binary under DIR by its path on the device [default: ./binary_cache]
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
    pub fn options(self) -> Result<SymbolOptions> {
        let cache = || Some(PathBuf::from(BINARY_CACHE)).filter(|folder| folder.is_dir());
        Ok(SymbolOptions {
            symfs: self.symfs.or_else(cache),
            symdirs: self.symdir,
            vmlinux: self.vmlinux,
            kallsyms: self.kallsyms,
            debuginfod: Debuginfod::from_env()?.map(Into::into),
        })
    }
}

#[derive(clap::Args)]
pub struct ProfileArgs {
    #[command(flatten)]
    stacks: StackArgs,

    #[command(flatten)]
    symbols: SymbolArgs,

    /// Restore Java and Kotlin names from this ProGuard or R8 map; may be repeated
    #[arg(long, value_name = "FILE", help_heading = "Symbols")]
    proguard_mapping_file: Vec<PathBuf>,

    /// Leave C++ and Rust names mangled
    #[arg(long, help_heading = "Symbols")]
    no_demangle: bool,

    /// Show a stripped function as one row, also in output that follows upstream's
    #[arg(long, help_heading = "Symbols")]
    tidy_names: bool,

    #[command(flatten)]
    filter: FilterArgs,

    #[command(flatten)]
    names: NameArgs,

    #[command(flatten)]
    focus: FocusArgs,

    #[command(flatten)]
    heap: HeapArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Stacks and threads")]
struct StackArgs {
    /// Show inlined functions as frames of their own; needs debug information
    #[arg(long)]
    inline: bool,

    /// Keep the frames of ART's interpreter around Java methods, as `report` and `browse` do by default
    #[arg(long, overrides_with = "no_show_art_frames")]
    show_art_frames: bool,

    /// Hide those frames
    #[arg(long)]
    no_show_art_frames: bool,

    /// Show a compiled Java method as its interpreted self, as all but those two do by default
    #[arg(long, overrides_with = "no_merge_java_methods")]
    merge_java_methods: bool,

    /// Keep the two apart
    #[arg(long)]
    no_merge_java_methods: bool,

    /// Drop frames with a match in their function's name
    #[arg(long, value_name = "REGEX", value_parser = values::regex)]
    remove_method: Vec<Regex>,

    /// Show all threads whose whole name matches as one thread
    #[arg(long, value_name = "REGEX", value_parser = ThreadPool::new)]
    aggregate_threads: Vec<ThreadPool>,

    /// What to show of a recording made with --trace-offcpu [default: mixed-on-off-cpu]
    #[arg(long, value_name = "MODE")]
    trace_offcpu: Option<OffCpuMode>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sample filters")]
struct NameArgs {
    /// The same as --include-pid
    #[arg(long, value_name = "PID,...", value_delimiter = ',', value_parser = values::id)]
    pids: Vec<u32>,

    /// The same as --include-tid
    #[arg(long, value_name = "TID,...", value_delimiter = ',', value_parser = values::id)]
    tids: Vec<u32>,

    /// Keep only threads with exactly these names
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    comms: Vec<String>,

    /// Keep only these libraries' rows, or the stacks that have them
    #[arg(long, value_name = "PATH,...", value_delimiter = ',')]
    dsos: Vec<String>,

    /// Keep only these functions' rows, or the stacks that have them
    #[arg(long = "symbols", value_name = "NAME;...", value_delimiter = ';')]
    functions: Vec<String>,

    /// Likewise, for functions with a match in their name
    #[arg(long, value_name = "REGEX", value_parser = values::regex)]
    symbols_matching: Vec<Regex>,

    /// Keep only the samples of this event, such as cpu-clock:u
    #[arg(long, value_name = "EVENT")]
    event_filter: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sample filters")]
struct FocusArgs {
    /// Keep only the time within the sections of this name; may be repeated
    #[arg(long, value_name = "NAME")]
    section: Vec<String>,

    /// Keep only the time within the N slowest sections
    #[arg(long, value_name = "N", value_parser = values::positive)]
    slowest: Option<usize>,

    /// Keep only this stretch, in seconds from the start. Either end may be left out
    #[arg(long, value_name = "FROM,TO", value_parser = values::time_range)]
    time: Option<Range<u64>>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Heap recordings")]
struct HeapArgs {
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

    /// The longest that a short-lived block lasts [default: 1]
    #[arg(long, value_name = "MS", value_parser = values::milliseconds)]
    lifetime: Option<Duration>,

    /// Charge the callers of the program's own allocation functions, which have a match in their
    /// name; may be repeated
    #[arg(long, value_name = "REGEX", value_parser = values::regex)]
    wrappers: Vec<Regex>,
}

fn pair(text: &str) -> Result<[String; 2]> {
    let (first, second) = text.split_once(',').context("expected two snapshots, such as 1,2")?;
    Ok([first.into(), second.into()])
}

impl ProfileArgs {
    /// The one event that was asked for.
    pub fn event(&self) -> Option<&str> {
        self.names.event_filter.as_deref()
    }

    /// Opens `inputs` with these options on top of a subcommand's `preset`.
    pub fn open(self, inputs: &[impl AsRef<Path>], preset: Options) -> Result<Profile> {
        let (mut options, ProfileArgs { stacks, names, heap, .. }) = (preset, &self);
        if stacks.inline {
            options.detail = Detail::InlinedCalls;
        }
        let java = &mut options.rewrite.java;
        java.hide_art = stacks.no_show_art_frames || java.hide_art && !stacks.show_art_frames;
        java.keep_art = stacks.show_art_frames;
        java.merge_methods =
            stacks.merge_java_methods || java.merge_methods && !stacks.no_merge_java_methods;
        options.rewrite.removed_functions = stacks.remove_method.clone();
        options.rewrite.thread_pools = stacks.aggregate_threads.clone();
        options.off_cpu = stacks.trace_offcpu;

        options.naming.tidy |= self.tidy_names;
        options.naming.keep_mangled = self.no_demangle;
        for path in &self.proguard_mapping_file {
            options.naming.proguard.add_file(path)?;
        }
        options.heap.metric = heap.metric;
        options.heap.snapshot = heap.dump.clone();
        options.heap.between = heap.between.clone();
        options.heap.only_suspects = heap.suspects;
        options.heap.lifetime = heap.lifetime.map(values::nanos);
        options.heap.wrappers = heap.wrappers.clone();
        options.event = names.event_filter.clone();

        let NameArgs { pids, tids, comms, dsos, functions, symbols_matching, .. } = self.names;
        options.frames = FrameFilter { libraries: dsos, functions, patterns: symbols_matching };
        options.filter = self.filter.filter()?;
        options.filter.pids.include.extend(pids);
        options.filter.tids.include.extend(tids);
        options.filter.comms = comms;
        let FocusArgs { section: sections, slowest, time } = self.focus;
        options.focus = Focus { sections, slowest, time };
        options.symbols = self.symbols.options()?;
        Profile::with_options(inputs, options)
    }
}

/// For a view that takes any number of recordings, as the NDK's scripts do.
#[derive(clap::Args)]
pub struct InputArgs {
    /// The recordings or protobuf traces, gzipped or not; - is standard input
    #[arg(
        short,
        alias = "record-file",
        long = "input",
        value_name = "FILE",
        default_value = "perf.data"
    )]
    inputs: Vec<PathBuf>,

    #[command(flatten)]
    profile: ProfileArgs,
}

impl InputArgs {
    pub fn open(self) -> Result<Profile> {
        self.open_with(Options::scripts())
    }

    pub fn open_with(self, preset: Options) -> Result<Profile> {
        self.profile.open(&self.inputs, preset)
    }
}

/// Of a subcommand that reads one file, the last `-i` counts, as upstream.
pub fn last_input(inputs: &[PathBuf]) -> &Path {
    let last = inputs.last().map_or(Path::new("perf.data"), PathBuf::as_path);
    if inputs.iter().any(|input| input != last) {
        log::warn!("only {} is read; `simpleperf merge` joins recordings", last.display());
    }
    last
}

/// Lets a subcommand that has [`ProfileArgs`] take its options as the NDK's scripts do: with `_` for
/// `-`, under their short names, and in place of a script, with several values after one flag.
pub fn accept_script_spellings(command: clap::Command) -> clap::Command {
    let has = |id: &str| command.get_arguments().any(|arg| arg.get_id() == id);
    if !has("aggregate_threads") {
        return command.mut_subcommands(accept_script_spellings);
    }
    let takes_lists = has("inputs");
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
