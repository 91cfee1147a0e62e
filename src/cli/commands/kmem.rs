//! `simpleperf kmem`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::report;
use crate::cli::args::profile::ProfileArgs;
use crate::cli::output;
use crate::profile::Options;
use crate::views::kmem::{self, Config, Key};
use crate::views::report::Direction;

/// Record and report the kernel's slab allocations
#[derive(clap::Args)]
#[command(
    flatten_help = true,
    arg_required_else_help = false,
    after_help = "Examples:
  simpleperf kmem record -g --duration 2
  simpleperf kmem report --slab-sort bytes_alloc,caller -g"
)]
pub struct Args {
    // Optional, or `kmem --help` would be refused for want of it.
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Record every allocation and free
    #[cfg(perf_events)]
    Record {
        /// Any of record's options, and a command. Here -g is --call-graph fp, --slab changes
        /// nothing, and without -p, -t, -u or --app the whole system is recorded
        #[arg(value_name = "RECORD_OPTIONS", trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<std::ffi::OsString>,
    },
    /// Show who allocated how much
    Report(Box<ReportArgs>),
}

#[derive(clap::Args)]
#[command(args_override_self = true)]
struct ReportArgs {
    /// The recording
    #[arg(short, value_name = "FILE", default_value = "perf.data")]
    input: PathBuf,

    /// Write the report to FILE
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Report slab allocations, which is the default
    #[arg(long = "slab")]
    _slab: bool,

    /// The columns, in order of sorting: hit, bytes_req, bytes_alloc, fragment, pingpong, and to set
    /// rows apart caller, ptr, gfp_flags
    #[arg(
        long,
        value_name = "KEY,...",
        default_value = "hit,caller,bytes_req,bytes_alloc,fragment,pingpong"
    )]
    slab_sort: String,

    /// Also charge each function with what the functions that it calls allocate
    #[arg(long)]
    children: bool,

    /// Under each row, draw what calls it (callee) or what it calls (caller); implies --children
    #[arg(short, value_name = "callee|caller", num_args = 0..=1, default_missing_value = "callee", value_parser = report::direction)]
    graph: Option<Direction>,

    #[command(flatten)]
    profile: ProfileArgs,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result<ExitCode> {
    match args.command.context("No subcommand specified: give `kmem record` or `kmem report`")? {
        #[cfg(perf_events)]
        Command::Record { words } => record(words, out),
        Command::Report(args) => report(*args, out).map(|()| ExitCode::SUCCESS),
    }
}

fn key(name: &str) -> Result<Key> {
    let known = || Key::ALL.map(|(_, name, _)| name).join(", ");
    let key = Key::ALL.into_iter().find(|key| key.1 == name).map(|(key, ..)| key);
    key.with_context(|| format!("unknown sort key '{name}'; the keys are {}", known()))
}

fn report(args: ReportArgs, out: &mut dyn Write) -> Result<()> {
    let config = Config {
        keys: args.slab_sort.split(',').map(key).collect::<Result<_>>()?,
        show_children: args.children || args.graph.is_some(),
        graph: args.graph,
        style: output::table_style(args.output.as_deref()),
    };
    let profile = args.profile.open(&[args.input], Options::tracepoints())?;
    output::write_to(args.output.as_deref(), out, |out| kmem::report(profile, &config, out))
}

/// Runs `record` with the allocator's tracepoints and `words`.
#[cfg(perf_events)]
fn record(mut words: Vec<std::ffi::OsString>, out: &mut dyn Write) -> Result<ExitCode> {
    use clap::{Arg, ArgAction, FromArgMatches};

    use crate::cli::args::targets::TargetArgs;
    use crate::cli::usage::usage_error;

    let parse = |words: &[std::ffi::OsString]| {
        let slab = Arg::new("slab").long("slab").action(ArgAction::SetTrue);
        let line = ["simpleperf".into(), "record".into()].into_iter().chain(words.iter().cloned());
        let line: Vec<_> = line.collect();
        let command = crate::cli::command().mut_subcommand("record", |record| record.arg(slab));
        let matches = command.try_get_matches_from(&line).map_err(usage_error)?.remove_subcommand();
        anyhow::Ok((matches.unwrap_or_default().1, line))
    };
    let (given, line) = parse(&words)?;
    // The common options count here too, though the first pass took them for record's.
    if given.get_flag("help") || given.get_flag("version") {
        return crate::cli::run(line.into_iter().filter(|word| word != "--slab"), out);
    }
    let quiet = given.get_flag("quiet").then_some(crate::base::logger::Severity::Error);
    given.get_one("log").copied().or(quiet).into_iter().for_each(crate::base::logger::set_severity);
    if given.get_flag("log_to_android_buffer") {
        crate::cli::use_android_buffer();
    }
    let mut targets = TargetArgs::from_arg_matches(&given)?;
    let command = words.split_off(words.len() - std::mem::take(&mut targets.command).len());

    let selector = crate::collect::Selector::new();
    let mut line = Vec::new();
    for name in kmem::ALLOCATIONS.into_iter().chain(kmem::FREES) {
        if selector.catalog.tracepoints.find(name)?.is_some() {
            line.extend(["-e", name].map(Into::into));
        }
    }
    anyhow::ensure!(!line.is_empty(), "this kernel has no kmem tracepoints");
    line.extend((targets.is_empty() && !given.contains_id("app")).then(|| "-a".into()));
    // Call sites are not among the sampled addresses, so keep the kernel's whole symbol table.
    line.push("--no-dump-symbols".into());
    for word in words {
        match word.to_str() {
            Some("-g") => line.extend(["--call-graph", "fp"].map(Into::into)),
            Some("--slab") => {}
            _ => line.push(word),
        }
    }
    line.extend(command);
    let (matches, line) = parse(&line)?;
    super::record::run(super::record::Args::from_arg_matches(&matches)?, &matches, &line, out)
}
