//! `simpleperf cpu-usage`

use std::io::Write;
use std::time::Duration;

use anyhow::Result;

use crate::base::values;
use crate::cli::args::app;
use crate::cli::args::sampling::between;
use crate::cli::output;
use crate::collect::{self, Running};
use crate::live::cpu_usage::{self, Config, Format};
use crate::sys::Signals;

/// Show how busy the system, its cores, processes and threads are
#[derive(clap::Args)]
#[command(after_help = "It reads only /proc and /sys, so it needs no permission for perf events.
100% is all cores for the system, and one core for every other row.

Examples:
  simpleperf cpu-usage --per-core
  simpleperf cpu-usage -p 1234 --per-thread --duration 10 --csv")]
pub struct Args {
    /// Follow these processes, by id or by a regular expression for their names, until they end
    #[arg(short = 'p', value_name = "PID|PATTERN,...", value_delimiter = ',')]
    processes: Vec<String>,

    /// Follow an Android app's processes, once it runs
    #[arg(long, value_name = "PACKAGE", conflicts_with_all = ["processes", "top"], value_parser = app::package)]
    app: Option<String>,

    /// Without -p or --app, how many of the busiest processes to show
    #[arg(long, value_name = "COUNT", default_value = "5", conflicts_with = "processes", value_parser = values::unsigned::<usize>)]
    top: usize,

    /// Show each core, with its frequency
    #[arg(long)]
    per_core: bool,

    /// Show the threads of the processes
    #[arg(long)]
    per_thread: bool,

    /// Add the time of the children that a process has waited for
    #[arg(long)]
    children: bool,

    /// The time between readings
    #[arg(long, value_name = "MS", default_value = "500", value_parser = between::<10, 0xffff_ffff>)]
    interval: u64,

    /// Read every 1000 ms under 5% load, every 300 ms over 70%, and otherwise every 500 ms
    #[arg(long, conflicts_with = "interval")]
    adaptive: bool,

    /// Stop after this long
    #[arg(long, value_name = "SECONDS", value_parser = values::seconds)]
    duration: Option<Duration>,

    /// Print CSV
    #[arg(long)]
    csv: bool,

    /// Print a line of JSON for each row
    #[arg(long, conflicts_with = "csv")]
    json: bool,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result<()> {
    let signals = Signals::install()?;
    let mut running = Running::default();
    args.processes.iter().try_for_each(|process| running.add_processes(process))?;
    let pids = match &args.app {
        Some(package) => collect::app::wait_for(package, &signals)?.processes(),
        None => running.processes,
    };
    let config = Config {
        pids,
        busiest: args.top,
        per_core: args.per_core,
        per_thread: args.per_thread,
        with_children: args.children,
        interval: Duration::from_millis(args.interval),
        is_adaptive: args.adaptive,
        duration: args.duration,
        format: match (args.csv, args.json) {
            (true, _) => Format::Csv,
            (_, true) => Format::Json,
            _ => Format::Table,
        },
    };
    output::write_to(None, out, |out| cpu_usage::run(&config, &signals, out))
}
