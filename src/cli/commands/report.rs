//! `simpleperf report`

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::base::table::Style;
use crate::base::values;
use crate::cli::args::profile::{ProfileArgs, last_input};
use crate::cli::output;
use crate::profile::{Key, Options, Profile, UnknownName};
use crate::views::report::{self, Config, Direction, Format};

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

    /// What sets rows apart: comm, pid, tid, dso, symbol, vaddr_in_file, srcline, srcfile, program,
    /// cmdline, section, state, time, cpu, field:NAME of a tracepoint, and with -b dso_from, dso_to, symbol_from, symbol_to
    #[arg(short, long, value_name = "KEY,...", default_value = "comm,pid,tid,dso,symbol")]
    sort: String,

    /// With --sort time, how long each slice is [default: 0.1]
    #[arg(long, value_name = "SECONDS", value_parser = values::seconds)]
    time_slice: Option<Duration>,

    /// Also charge each function with the functions that it calls
    #[arg(long, alias = "unwind", overrides_with = "no_children")]
    children: bool,

    /// Charge it only with its own samples; -g then draws who called it in those
    #[arg(long)]
    no_children: bool,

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

    /// Print a table, as it does anyway; `browse` is the interactive view
    #[arg(long, conflicts_with = "json")]
    stdio: bool,

    #[arg(from_global)]
    quiet: bool,

    /// Put all addresses without a symbol under `unknown`
    #[arg(long)]
    no_show_ip: bool,

    #[command(flatten)]
    profile: ProfileArgs,
}

pub fn direction(text: &str) -> Result<Direction> {
    match text {
        "caller" => Ok(Direction::CallerFirst),
        "callee" => Ok(Direction::CalleeFirst),
        _ => bail!("expected caller or callee"),
    }
}

pub fn sort_key(name: &str, has_branches: bool) -> Result<Key> {
    if let Some(field) = name.strip_prefix("field:") {
        return Ok(Key::Field(field.to_owned().leak()));
    }
    let known = || Key::ALL.map(|(_, name, _)| name).join(", ") + " and field:NAME";
    let key = Key::ALL.into_iter().map(|(key, ..)| key).find(|key| key.is_called(name));
    let key =
        key.with_context(|| format!("unknown sort key '{name}'; the keys are {}", known()))?;
    ensure!(has_branches || !key.needs_branches(), "the sort key '{name}' needs -b");
    Ok(key)
}

pub fn run(args: Args, out: &mut dyn Write) -> Result<()> {
    run_with(args, out, report::report)
}

pub fn run_with(
    args: Args,
    out: &mut dyn Write,
    print: impl FnOnce(Profile, &Config, &mut dyn Write) -> Result<()>,
) -> Result<()> {
    ensure!(args.percent_limit >= 0.0, "--percent-limit must be zero or more");
    let keys = args.sort.split(',').map(|name| sort_key(name, args.branches));
    let keys: Vec<Key> = keys.collect::<Result<_>>()?;
    ensure!(
        args.time_slice.is_none() || keys.contains(&Key::Time),
        "--time-slice needs --sort time"
    );
    let time_slice = args.time_slice.map_or(Key::SLICE, values::nanos);
    ensure!(time_slice >= 100_000, "--time-slice must be at least 0.0001");
    let config = Config {
        keys,
        time_slice,
        show_branches: args.branches,
        show_children: (args.children || args.graph.is_some()) && !args.no_children,
        // In its own samples, a function calls nothing.
        graph: args.graph.map(|it| if args.no_children { Direction::CalleeFirst } else { it }),
        repeat_graphs: args.full_callgraph,
        max_graph_depth: args.max_stack.map_or(usize::MAX, |depth| depth as usize),
        percent_limit: args.percent_limit,
        max_rows: usize::MAX,
        show_periods: args.raw_period,
        show_sample_count: args.sample_count,
        show_event_count: args.print_event_count,
        show_headings: !args.quiet,
        format: match (args.json, args.csv) {
            (true, _) => Format::Json,
            (_, true) => Format::Table(Style::Csv { separator: args.csv_separator }),
            _ => Format::Table(output::table_style(args.output.as_deref())),
        },
    };
    let mut preset = Options::report();
    preset.naming.unknown = if args.no_show_ip { UnknownName::Word } else { UnknownName::Address };
    // Programs that read a report expect upstream's names.
    preset.naming.tidy = matches!(config.format, Format::Table(Style::Fitted(_)));
    let profile = args.profile.open(&[last_input(&args.input)], preset)?;
    output::write_to(args.output.as_deref(), out, |out| print(profile, &config, out))
}
