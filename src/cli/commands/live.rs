//! `simpleperf top` and `simpleperf monitor`, and how any view is put on the recorder.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ArgMatches;

use super::report;
use crate::base::values;
use crate::cli::args::app::{self, AppArgs};
use crate::cli::args::sampling::{FilterArgs, SamplingArgs, between};
use crate::cli::args::targets::{EventArgs, TargetArgs};
use crate::cli::output;
use crate::collect::record::{self, Config, Destination, Sampling, View};
use crate::collect::{self, Targets};
use crate::live::{Monitor, Top, TopConfig};
use crate::symbols::SymbolOptions;
use crate::sys::Signals;

/// Show the hottest functions as they change
#[derive(clap::Args)]
#[command(
    after_help = "Without a target it shows the whole system. Where standard output is no terminal,
it prints one table after another.

Examples:
  simpleperf top
  simpleperf top -g -p 1234
  simpleperf top -d 5 --duration 60 >hot.txt"
)]
pub struct TopArgs {
    /// Show a new table this often
    #[arg(short = 'd', value_name = "SECONDS", default_value = "2", value_parser = values::seconds)]
    period_of_table: Duration,

    /// What sets rows apart: comm, pid, tid, program, dso, symbol, vaddr_in_file
    #[arg(short, long, value_name = "KEY,...", default_value = "dso,symbol")]
    sort: String,

    /// With -g, also charge each function with the functions that it calls
    #[arg(long, overrides_with = "no_children")]
    children: bool,

    /// Charge it only with its own samples, as is the default
    #[arg(long)]
    no_children: bool,

    /// Leave out samples in the kernel
    #[arg(short = 'K', conflicts_with = "hide_user")]
    hide_kernel: bool,

    /// Leave out samples in user space
    #[arg(short = 'U')]
    hide_user: bool,

    /// The most rows in a table that does not go to a terminal
    #[arg(short = 'E', long, value_name = "ROWS", default_value = "20", value_parser = values::unsigned::<usize>)]
    entries: usize,

    /// Take the kernel's symbols from this image
    #[arg(short = 'k', long, value_name = "VMLINUX")]
    vmlinux: Option<PathBuf>,

    #[command(flatten)]
    source: SourceArgs,
}

/// Print each sample as it happens
#[derive(clap::Args)]
#[command(after_help = "Examples:
  simpleperf monitor -a -e sched:sched_process_exec
  simpleperf monitor -p 1234 -e page-faults -c 1 -g")]
pub struct MonitorArgs {
    #[command(flatten)]
    source: SourceArgs,
}

/// The samples that a view is to get.
#[derive(clap::Args)]
struct SourceArgs {
    /// Look under DIR too for the binaries' symbols and unwind tables
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,

    /// The share of CPU time that the kernel may spend sampling before it lowers the rate
    #[arg(long, value_name = "PERCENT", value_parser = between::<1, 100>)]
    cpu_percent: Option<u64>,

    #[command(flatten)]
    targets: TargetArgs,
    #[command(flatten)]
    app: AppArgs,
    #[command(flatten)]
    events: EventArgs,
    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten)]
    filter: FilterArgs,
}

pub fn top(mut args: TopArgs, matches: &ArgMatches, out: &mut dyn Write) -> Result<()> {
    let keys = args.sort.split(',').map(|name| report::sort_key(name, true));
    let keys = keys.collect::<Result<Vec<_>>>()?;
    ensure!(
        keys.iter().all(|key| key.is_live()),
        "top cannot sort by source lines, branches or anything but threads and code; use `record` and `report`"
    );
    ensure!(!args.children || args.source.sampling.has_stacks(), "--children needs -g");
    let view = Top::new(TopConfig {
        period: args.period_of_table,
        keys,
        show_children: args.children,
        hide_kernel: args.hide_kernel,
        hide_user: args.hide_user,
        max_rows: args.entries,
    });
    args.source.targets.system_wide |=
        args.source.targets.is_empty() && args.source.app.app.is_none();
    args.source.feed("top", Box::new(view), args.vmlinux, matches, out)
}

pub fn monitor(args: MonitorArgs, matches: &ArgMatches, out: &mut dyn Write) -> Result<()> {
    ensure!(
        ["events", "group"].iter().any(|id| matches.contains_id(id)),
        "No event to record. Choose one with -e; `simpleperf list` shows them"
    );
    args.source.feed("monitor", Box::<Monitor>::default(), None, matches, out)
}

impl SourceArgs {
    fn feed(
        self,
        subcommand: &str,
        view: Box<dyn View>,
        vmlinux: Option<PathBuf>,
        matches: &ArgMatches,
        out: &mut dyn Write,
    ) -> Result<()> {
        let (signals, out_file) = self.app.connect()?;
        ensure!(
            out_file.is_none(),
            "{subcommand} writes to standard output, so it takes no --out-fd"
        );
        collect::check_access()?;
        if let Some(package) = self.app.out_of_reach() {
            return app::delegate(package, subcommand, matches, None, &signals);
        }
        let targets = self.app.targets(&self.targets, &signals)?;
        let mut selector = self.events.selector()?;
        let sampling =
            self.sampling.choose(&self.targets, &self.events, false, matches, &mut selector)?;
        let mut config = config(sampling, targets, self.targets);
        (config.filter, config.uids) = self.filter.filters();
        config.buffers = self.sampling.buffers();
        config.control.cpu_percent = self.cpu_percent.map(|percent| percent as u32);
        let symbols = SymbolOptions { symfs: self.symfs, vmlinux, ..Default::default() };
        watch(config, Destination::View(view, symbols), &signals, out)
    }
}

/// Samples `targets` for as long as `args` say.
pub fn config(sampling: Sampling, targets: Option<Targets>, args: TargetArgs) -> Config {
    let mut config = Config::for_view(sampling, targets, args.command);
    config.control.duration = args.duration;
    config
}

pub fn watch(
    config: Config,
    view: Destination,
    signals: &Signals,
    out: &mut dyn Write,
) -> Result<()> {
    output::write_to(None, out, |out| record::run(config, view, signals, out).map(drop))
}
