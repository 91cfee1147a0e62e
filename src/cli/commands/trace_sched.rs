//! `simpleperf trace-sched`

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::base::values;
use crate::cli::output;
use crate::profile::{Options, Profile};
use crate::views::sched::{self, Config};

/// Show how long each process ran, and warn of threads that spin
#[derive(clap::Args)]
#[command(
    after_help = "Without a target it traces the whole system, for 10 seconds unless --duration says otherwise.

Examples:
  simpleperf trace-sched --duration 5 --show-threads
  simpleperf trace-sched --record-file perf.data --check-spinloop 0.5"
)]
pub struct Args {
    /// Show each thread too
    #[arg(long)]
    show_threads: bool,

    /// Warn of threads that run for most of any stretch this long
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = values::seconds)]
    check_spinloop: Duration,

    /// How much of that stretch, above 0 and up to 1
    #[arg(long, value_name = "RATE", default_value = "0.8", value_parser = rate)]
    spin_rate: f64,

    /// Read a recording of sched:sched_stat_runtime in place of tracing
    #[arg(long, value_name = "FILE")]
    record_file: Option<PathBuf>,

    /// Charge each runtime to the thread that ran, which is the default
    #[arg(long, hide = true)]
    exact: bool,

    #[cfg(perf_events)]
    #[command(flatten)]
    targets: crate::cli::args::targets::TargetArgs,
}

fn rate(text: &str) -> Result<f64> {
    let rate = text.parse().ok().filter(|&rate| 0.0 < rate && rate <= 1.0);
    rate.context("expected a number above 0 and up to 1")
}

pub fn run(args: Args, out: &mut dyn Write) -> Result<()> {
    let config = Config {
        show_threads: args.show_threads,
        spin_period: args.check_spinloop,
        spin_rate: args.spin_rate,
        style: output::table_style(None),
    };
    #[cfg(perf_events)]
    match args.record_file {
        None => return trace(args.targets, config, out),
        Some(_) => anyhow::ensure!(
            args.targets.is_empty(),
            "--record-file reads a whole recording, so it takes no target"
        ),
    }
    let path = args.record_file.context("only Linux can be traced; give --record-file")?;
    let profile = Profile::with_options(&[path], Options::tracepoints())?;
    output::write_to(None, out, |out| sched::report(profile, config, out))
}

#[cfg(perf_events)]
fn trace(
    mut args: crate::cli::args::targets::TargetArgs,
    config: Config,
    out: &mut dyn Write,
) -> Result<()> {
    use super::live;
    use crate::collect::record::{Clock, Destination, Rate, Sampling};
    use crate::collect::{self, Group, Selector};

    let signals = crate::sys::Signals::install()?;
    args.system_wide |= args.is_empty();
    if args.command.is_empty() {
        args.duration.get_or_insert(Duration::from_secs(10));
    }
    let targets = args.targets()?;
    collect::check_access()?;
    let mut event = Selector::new().event(sched::EVENT)?;
    Rate::apply(None, &mut event);
    let groups = vec![Group { events: vec![event], cpus: None }];
    let sampling = Sampling::new(groups, Clock::choose(None)?, args.inherits());
    let view = Box::new(crate::live::TraceSched::new(config));
    let view = Destination::View(view, Default::default());
    live::watch(live::config(sampling, targets, args), view, &signals, out)
}
