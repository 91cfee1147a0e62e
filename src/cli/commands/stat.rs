//! The flags of `stat`.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{ArgAction, ArgMatches};

use crate::base::series::Series;
use crate::base::values;
use crate::cli::args::app::{self, AppArgs};
use crate::cli::args::series::SeriesArgs;
use crate::cli::args::targets::{EventArgs, TargetArgs};
use crate::collect::stat::{self, Config, Format, Layout, SortKey};
use crate::collect::{self, Event, Group, Running, Selector, Targets, trial};
use crate::events::EventSpec;
use crate::sys::{self, Feature, devfreq, system};

const DEFAULT_EVENTS: [&str; 9] = [
    "cpu-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "instructions",
    "branch-instructions",
    "branch-misses",
    "task-clock",
    "context-switches",
    "page-faults",
];

/// What each `-d` adds.
const DETAILED_EVENTS: [&[&str]; 3] = [
    &["L1-dcache-loads", "L1-dcache-load-misses", "LLC-loads", "LLC-load-misses"],
    &[
        "L1-icache-loads",
        "L1-icache-load-misses",
        "dTLB-loads",
        "dTLB-load-misses",
        "iTLB-loads",
        "iTLB-load-misses",
    ],
    &["L1-dcache-prefetches", "L1-dcache-prefetch-misses"],
];

/// Count events in a command, in running processes or in the whole system
#[derive(clap::Args)]
#[command(mut_arg("cpu", |cpu| cpu.visible_short_alias('c')))]
#[command(after_help = "Examples:
  simpleperf stat ./program its arguments
  simpleperf stat -e cpu-cycles,instructions -p 1234 --duration 10 --per-thread --csv
  simpleperf stat -r 10 -o runs/ --versus ./new-build ./old-build")]
pub struct Args {
    #[command(flatten)]
    targets: TargetArgs,

    #[command(flatten)]
    app: AppArgs,

    /// Also count threads that start later, each by itself
    #[arg(long, requires_all = ["per_thread", "no_inherit"])]
    monitor_new_thread: bool,

    /// Run the command N times, and show means and standard deviations. 0 runs until interrupted
    #[arg(short, long, value_name = "N", requires = "command")]
    #[arg(conflicts_with_all = ["interval", "each_interval", "per_thread", "verbose"])]
    repeat: Option<usize>,

    /// Exit with the command's exit code
    #[arg(long, requires = "command")]
    use_cmd_exit_code: bool,

    #[command(flatten)]
    events: EventArgs,

    /// Add cache events: -d for data, -dd also for instructions and TLBs, -ddd also for prefetches
    #[arg(short, long, action = ArgAction::Count)]
    detailed: u8,

    /// Show for what share of the time each event had a counter
    #[arg(long, help_heading = "Hardware counters")]
    scale: bool,

    /// Print what events that took turns on the counters really counted, and not estimates of the whole
    #[arg(long, conflicts_with = "scale", help_heading = "Hardware counters")]
    no_scale: bool,

    /// Fail unless every event can be counted all the time
    #[arg(long, help_heading = "Hardware counters")]
    no_multiplexing: bool,

    /// Only show how many hardware counters each CPU has free
    #[arg(long, help_heading = "Hardware counters")]
    print_hw_counter: bool,

    /// Borrow the counters of Qualcomm's memory-latency governor, by switching to the performance
    /// governor for this run. Needs root
    #[arg(long, help_heading = "Hardware counters")]
    use_devfreq_counters: bool,

    #[command(flatten)]
    report: ReportArgs,

    #[command(flatten)]
    series: SeriesArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Report")]
struct ReportArgs {
    /// Write to a file, not to standard output. A folder, such as runs/, gets each run as
    /// run-001.json and so on
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Comma-separated values
    #[arg(long)]
    csv: bool,

    /// One line of JSON for each report
    #[arg(long, conflicts_with = "csv")]
    json: bool,

    /// Report the totals so far after every so many milliseconds, and not at the end
    #[arg(long, value_name = "MS", value_parser = milliseconds)]
    interval: Option<Duration>,

    /// Start each interval's counts from zero
    #[arg(long)]
    interval_only_values: bool,

    /// Short for --interval MS --interval-only-values
    #[arg(short = 'I', value_name = "MS", value_parser = milliseconds, conflicts_with = "interval")]
    each_interval: Option<Duration>,

    /// A row for each CPU
    #[arg(long, short = 'A')]
    per_core: bool,

    /// A row for each thread
    #[arg(long)]
    per_thread: bool,

    /// The order of those rows
    #[arg(long, value_name = "KEY,...", value_delimiter = ',', action = ArgAction::Set)]
    #[arg(default_value = "count_per_thread,tid,cpu,count")]
    sort: Vec<SortKey>,

    /// Also show each counter as the kernel reports it
    #[arg(short, long)]
    verbose: bool,
}

fn milliseconds(text: &str) -> Result<Duration> {
    let time = values::seconds(text).map(|time| time / 1000);
    time.map_err(|_| anyhow!("expected a number of milliseconds, more than zero"))
}

pub fn run(args: Args, matches: &ArgMatches, out: &mut dyn Write) -> Result<ExitCode> {
    if args.print_hw_counter {
        print_hardware_counters(out)?;
        return Ok(ExitCode::SUCCESS);
    }
    let series = choose_series(&args)?;
    let (signals, mut out_file) = args.app.connect()?;
    // When `adb shell` goes away, so should we.
    sys::exit_with_parent();
    if let Some(package) = args.app.out_of_reach() {
        let create = |path: &PathBuf| {
            File::create(path).with_context(|| format!("cannot create {}", path.display()))
        };
        let file = args.report.output.as_ref().map(create).transpose()?.or(out_file);
        app::delegate(package, "stat", matches, file.as_ref(), &signals)?;
        return Ok(ExitCode::SUCCESS);
    }
    let _governors = args.use_devfreq_counters.then(devfreq::release_counters).transpose()?;
    let mut selector = args.events.selector()?;
    let (groups, unsupported) = choose_events(&args, matches, &mut selector)?;
    let targets = match args.app.targets(&args.targets, &signals)? {
        Some(Targets::System) if args.report.per_thread => {
            Some(Targets::Running(Running { everyone: true, ..Running::default() }))
        }
        Some(Targets::Cgroup(_)) if args.report.per_thread => {
            anyhow::bail!("--cgroup counts by CPU, so it rules out --per-thread")
        }
        targets => targets,
    };

    let report = args.report;
    let uses_our_own_flags = args.scale || args.detailed > 0 || args.repeat.is_some();
    let config = Config {
        groups,
        unsupported,
        targets,
        commands: args.series.commands(&args.targets.command)?,
        duration: args.targets.duration,
        interval: report.interval.or(report.each_interval),
        interval_only_values: report.interval_only_values || report.each_interval.is_some(),
        repeat: args.repeat,
        monitor_new_threads: args.monitor_new_thread,
        forbid_multiplexing: args.no_multiplexing,
        use_command_exit_code: args.use_cmd_exit_code,
        layout: Layout {
            per_thread: report.per_thread,
            per_core: report.per_core,
            sort: report.sort,
            scale: args.scale,
            keep_raw: args.no_scale,
            upstream_ratios: !uses_our_own_flags,
        },
        format: match (report.csv, report.json) {
            (true, _) => Format::Csv,
            (_, true) => Format::Json,
            _ => Format::Text,
        },
        verbose: report.verbose,
        output: report.output.filter(|_| series.is_none()),
        series,
    };
    let out: &mut dyn Write = if let Some(file) = &mut out_file { file } else { out };
    stat::run(&config, &signals, out).map(ExitCode::from)
}

/// The runs to keep, if `-o` is a folder.
fn choose_series(args: &Args) -> Result<Option<Series>> {
    let is_folder =
        |path: &&PathBuf| path.as_os_str().as_encoded_bytes().ends_with(b"/") || path.is_dir();
    let Some(folder) = args.report.output.as_ref().filter(is_folder) else {
        ensure!(
            args.series.versus.is_none() && !args.series.append,
            "--versus and --append need a folder of runs, such as `-o runs/`"
        );
        return Ok(None);
    };
    let has_intervals = args.report.interval.or(args.report.each_interval).is_some();
    ensure!(
        !has_intervals && !args.use_cmd_exit_code && args.app.out_of_reach().is_none(),
        "a folder of runs rules out --interval, -I, --use-cmd-exit-code, and --app without root"
    );
    Ok(Some(args.series.series(folder, "json", args.repeat.unwrap_or(1))))
}

/// The groups to count, and the events of `-d` that this machine lacks.
fn choose_events(
    args: &Args,
    matches: &ArgMatches,
    selector: &mut Selector,
) -> Result<(Vec<Group>, Vec<EventSpec>)> {
    let named = args.events.groups(matches, selector)?;
    let mut groups: Vec<Group> = named.into_iter().map(|(_, group)| group).collect();
    let named: Vec<EventSpec> =
        groups.iter().flat_map(|group| &group.events).map(|event| event.spec.clone()).collect();
    for spec in &named {
        ensure!(
            !(spec.event.is_clock() && spec.modifiers.choose_privilege()),
            "the kernel cannot split {} into user and kernel time; leave out the modifier",
            spec.spelling
        );
    }

    collect::check_access()?;
    let suffix = if Feature::KernelEvents.is_supported() { "" } else { ":u" };
    let alone = |event: Event| Group { events: vec![event], cpus: args.events.last_cpus() };
    if named.is_empty() {
        for name in DEFAULT_EVENTS {
            let event = selector.event(&format!("{name}{suffix}"))?;
            if event.is_supported() && (suffix.is_empty() || !event.spec.event.is_clock()) {
                groups.push(alone(event));
            }
        }
    }
    let mut unsupported = Vec::new();
    ensure!(
        usize::from(args.detailed) <= DETAILED_EVENTS.len(),
        "-d can be given at most three times"
    );
    for name in DETAILED_EVENTS[..args.detailed.into()].concat() {
        let event = selector.event(&format!("{name}{suffix}"))?;
        if !event.is_supported() {
            unsupported.push(event.spec);
        } else if !named.contains(&event.spec) {
            groups.push(alone(event));
        }
    }
    args.targets.set_inheritance(&mut groups);
    Ok((groups, unsupported))
}

fn print_hardware_counters(out: &mut dyn Write) -> Result<()> {
    collect::check_access()?;
    for cpu in system::online_cpus()? {
        match trial::free_counters(cpu) {
            Some(n) => {
                writeln!(out, "There are {n} CPU PMU hardware counters available on cpu {cpu}.")?
            }
            None => {
                log::warn!("This process may not run on cpu {cpu}, so cannot test its counters.")
            }
        }
    }
    Ok(())
}
