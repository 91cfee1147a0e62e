//! `simpleperf report`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::input::{ReadingArgs, last_input};
use super::{output, values};
use crate::profile::{Detail, Options, Profile, UnknownName, Unwinding, heap};
use crate::report::{self, Config, Direction, Format, NameFilter, SortKey, Style};

/// Show where the time in a recording went
#[derive(clap::Args)]
#[command(after_help = "Examples:
  simpleperf report --sort dso
  simpleperf report -g --percent-limit 1 --symdir out/symbols
  simpleperf report --sort symbol,srcline --inline")]
pub struct Args {
    /// The recording or protobuf trace, gzipped or not; - is standard input
    #[arg(short, value_name = "FILE", default_value = "perf.data")]
    input: Vec<PathBuf>,

    /// Write the report to FILE
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// What sets rows apart: comm, pid, tid, dso, symbol, vaddr_in_file, srcline, srcfile, and with
    /// -b dso_from, dso_to, symbol_from, symbol_to
    #[arg(long, value_name = "KEY,...", default_value = "comm,pid,tid,dso,symbol")]
    sort: String,

    /// Also charge each function with the functions that it calls
    #[arg(long)]
    children: bool,

    /// Under each row, draw what it calls (caller) or what calls it (callee); implies --children
    #[arg(short, long = "call-graph", value_name = "caller|callee", num_args = 0..=1, default_missing_value = "caller", value_parser = direction)]
    graph: Option<Direction>,

    /// With -g, also draw the graphs that are part of another row's
    #[arg(long)]
    full_callgraph: bool,

    /// With -g, draw no more than this many levels
    #[arg(long, value_name = "LEVELS", value_parser = values::unsigned::<u32>)]
    max_stack: Option<u32>,

    /// Leave out rows, and branches of graphs, below this share
    #[arg(long, value_name = "PERCENT", default_value_t = 0.0)]
    percent_limit: f64,

    /// Show inlined functions as frames of their own; needs debug information
    #[arg(long)]
    inline: bool,

    /// Unwind the stacks of a --no-unwind or Linux perf recording as `record` would; implies --children
    #[arg(long)]
    unwind: bool,

    /// Report the branches of a recording made with -b or -j
    #[arg(short)]
    branches: bool,

    /// Add a column with each row's number of samples
    #[arg(short = 'n')]
    sample_count: bool,

    /// Add columns with each row's event counts, also of `record --add-counter`
    #[arg(long)]
    print_event_count: bool,

    /// Show event counts in place of percentages
    #[arg(long)]
    raw_period: bool,

    /// Print the table as CSV
    #[arg(long)]
    csv: bool,

    /// With --csv, what goes between fields
    #[arg(long, value_name = "TEXT", default_value = ",")]
    csv_separator: String,

    /// Print the report as JSON
    #[arg(long, conflicts_with = "csv")]
    json: bool,

    /// Leave C++ and Rust names mangled
    #[arg(long)]
    no_demangle: bool,

    /// Put all addresses without a symbol under `unknown`
    #[arg(long)]
    no_show_ip: bool,

    #[command(flatten)]
    reading: ReadingArgs,

    /// The same as --include-pid
    #[arg(long, value_name = "PID,...", value_delimiter = ',', value_parser = values::id)]
    pids: Vec<u32>,

    /// The same as --include-tid
    #[arg(long, value_name = "TID,...", value_delimiter = ',', value_parser = values::id)]
    tids: Vec<u32>,

    /// Keep only threads with exactly these names
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    comms: Vec<String>,

    /// Keep only rows of these libraries
    #[arg(long, value_name = "PATH,...", value_delimiter = ',')]
    dsos: Vec<String>,

    /// Keep only rows of these functions
    #[arg(long = "symbols", value_name = "NAME;...", value_delimiter = ';')]
    functions: Vec<String>,
}

pub fn direction(text: &str) -> Result<Direction> {
    match text {
        "caller" => Ok(Direction::CallerFirst),
        "callee" => Ok(Direction::CalleeFirst),
        _ => bail!("expected caller or callee"),
    }
}

pub fn sort_key(name: &str, has_branches: bool) -> Result<SortKey> {
    let known = || SortKey::ALL.map(|(_, name, _)| name).join(", ");
    let key = SortKey::ALL.into_iter().map(|(key, ..)| key).find(|key| key.name() == name);
    let key =
        key.with_context(|| format!("unknown sort key '{name}'; the keys are {}", known()))?;
    ensure!(has_branches || !key.needs_branches(), "the sort key '{name}' needs -b");
    Ok(key)
}

pub fn run(args: Args, out: &mut dyn Write) -> Result<()> {
    run_with(args, heap::Choice::default(), out, &report::report)
}

type Print<'a> = dyn Fn(&mut Profile, &Config, &mut dyn Write) -> Result<()> + 'a;

pub fn run_with(args: Args, heap: heap::Choice, out: &mut dyn Write, print: &Print) -> Result<()> {
    ensure!(args.percent_limit >= 0.0, "--percent-limit must be zero or more");
    let keys = args.sort.split(',').map(|name| sort_key(name, args.branches));
    let mut config = Config {
        keys: keys.collect::<Result<_>>()?,
        shows_branches: args.branches,
        shows_children: args.children || args.graph.is_some() || args.unwind,
        graph: args.graph,
        repeats_graphs: args.full_callgraph,
        has_whole_callers: false,
        max_graph_depth: args.max_stack.map_or(usize::MAX, |depth| depth as usize),
        percent_limit: args.percent_limit,
        max_rows: usize::MAX,
        shows_periods: args.raw_period,
        shows_sample_count: args.sample_count,
        shows_event_count: args.print_event_count,
        unwinding: if args.unwind { Unwinding::BestEffort } else { Unwinding::TablesOnly },
        only: NameFilter { threads: args.comms, libraries: args.dsos, symbols: args.functions },
        format: match (args.json, args.csv) {
            (true, _) => Format::Json,
            (_, true) => Format::Table(Style::Csv { separator: args.csv_separator }),
            _ => Format::Table(Style::Aligned),
        },
    };
    let detail = match (args.inline, config.keys.iter().any(|key| key.needs_lines())) {
        (true, _) => Detail::InlinedCalls,
        (_, true) => Detail::Lines,
        _ => Detail::Symbols,
    };
    let mut options = Options { detail, heap, ..args.reading.options()? };
    options.naming.keeps_mangled = args.no_demangle;
    options.naming.unknown = if args.no_show_ip { UnknownName::Word } else { UnknownName::Address };
    options.filter.pids.include.extend(args.pids);
    options.filter.tids.include.extend(args.tids);
    let mut profile = Profile::open(last_input(&args.input), options)?;
    config.has_whole_callers = profile.facts.heap.is_some();
    output::write_text(args.output.as_deref(), out, |out| print(&mut profile, &config, out))
}
