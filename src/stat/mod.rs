//! `stat`: counting events while the targets run, and reporting the totals.

mod comments;
mod print;
mod rows;
mod warnings;

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

pub use self::print::Format;
pub use self::rows::{Layout, SortKey};
use self::rows::{Report, Row};
use self::warnings::Coverage;
use crate::collect::{Counter, Counters, Group, Start, Targets};
use crate::events::EventSpec;
use crate::sys::{self, Signals, Workload, system};
use crate::text;

/// What to count, for how long, and how to show it.
pub struct Config {
    pub groups: Vec<Group>,
    /// Events that get a row although this machine lacks them.
    pub unsupported: Vec<EventSpec>,
    /// `None` stands for the command.
    pub targets: Option<Targets>,
    pub command: Vec<OsString>,
    pub duration: Option<Duration>,
    pub interval: Option<Duration>,
    /// Whether each interval's report starts from zero.
    pub interval_only_values: bool,
    /// How many runs to average, where zero is until interrupted.
    pub repeat: Option<usize>,
    pub monitor_new_threads: bool,
    pub forbid_multiplexing: bool,
    pub use_command_exit_code: bool,
    pub layout: Layout,
    pub format: Format,
    /// Whether to show each counter before the totals.
    pub verbose: bool,
    pub output: Option<PathBuf>,
}

/// Counts and reports, and gives the exit code.
pub fn run(config: &Config, signals: &Signals, stdout: &mut dyn Write) -> Result<u8> {
    if config.forbid_multiplexing {
        warnings::refuse_multiplexing(&config.groups)?;
    }
    let online = system::online_cpus()?;
    let mut session =
        Session { config, signals, stdout, file: None, coverage: Coverage::default() };
    let mut reports = Vec::new();
    let mut failure = None;
    loop {
        let run = session.count_once()?;
        failure = failure.or(run.status.filter(|status| !status.success()));
        // A run that was cut short would drag the mean down.
        if !run.was_interrupted || reports.is_empty() {
            reports.push(run.report);
        }
        if run.was_interrupted || reports.len() == config.repeat.unwrap_or(1) {
            break;
        }
    }
    match (config.repeat, config.interval) {
        (Some(_), _) => session.print(Report::mean(reports, &config.layout))?,
        (None, None) => reports.into_iter().try_for_each(|report| session.print(report))?,
        (None, Some(_)) => {}
    }
    session.coverage.judge(config)?;
    if system::online_cpus()? != online {
        log::warn!("CPUs went online or offline meanwhile, so the counts may lack some of theirs.");
    }
    match failure {
        Some(status) if config.use_command_exit_code => return Ok(sys::exit_code(status)),
        Some(status) => match (status.code(), status.signal()) {
            (Some(code), _) => log::warn!("child process exited with exit code {code}"),
            (_, signal) => {
                log::warn!("child process was terminated by signal {}", signal.unwrap_or(0))
            }
        },
        None => {}
    }
    Ok(0)
}

struct Session<'a> {
    config: &'a Config,
    signals: &'a Signals,
    stdout: &'a mut dyn Write,
    file: Option<File>,
    coverage: Coverage,
}

/// One run's totals, and how it ended.
struct Run {
    report: Report,
    /// The command's status, unless we ended it.
    status: Option<ExitStatus>,
    was_interrupted: bool,
}

impl Session<'_> {
    fn count_once(&mut self) -> Result<Run> {
        let config = self.config;
        let fork = || Workload::fork(&config.command, self.signals);
        let mut workload = (!config.command.is_empty()).then(fork).transpose()?;
        let (targets, start) = match (&config.targets, &workload) {
            (Some(targets), _) => (targets.clone(), Start::OnEnable),
            (None, workload) => {
                let pid = workload.as_ref().context("nothing to count")?.pid();
                (Targets::Command(pid), Start::OnExec)
            }
        };
        let mut counters = Counters::open(&config.groups, &targets, start)?;
        if let Some(workload) = &workload
            && let Some(thread) = counters.threads.get_mut(&workload.pid())
        {
            // Until its exec, it has our name.
            workload.name().clone_into(&mut thread.name);
        }

        let began = Instant::now();
        if start == Start::OnEnable {
            counters.enable()?;
        }
        // Callers take the file's appearance as the sign that counting has begun.
        if let (Some(path), None) = (&config.output, &self.file) {
            let file = File::create(path);
            self.file = Some(file.with_context(|| format!("cannot create {}", path.display()))?);
        }
        workload.as_mut().map(Workload::start).transpose()?;
        let was_interrupted = self.wait(began, &mut counters, &targets, workload.as_mut())?;
        counters.disable()?;
        let elapsed = began.elapsed();
        let status = workload.as_mut().and_then(Workload::stop);
        if config.interval.is_some_and(|interval| elapsed < interval) {
            log::warn!("the run ended within its first interval, so there is nothing to print");
        }

        let totals = counters.read()?;
        self.coverage.add(counters.groups(), &totals);
        let report = Report::new(&counters, totals, &config.layout, elapsed, elapsed);
        Ok(Run { report, status, was_interrupted })
    }

    /// Waits for the end of the run, with a report after each interval. Says whether a signal
    /// ended it.
    fn wait(
        &mut self,
        began: Instant,
        counters: &mut Counters,
        targets: &Targets,
        mut workload: Option<&mut Workload>,
    ) -> Result<bool> {
        // Nothing tells us when a thread starts, or when a process that is not our child ends.
        const THREAD_SCAN: Duration = Duration::from_millis(1);
        const LIFE_CHECK: Duration = Duration::from_millis(100);
        let config = self.config;
        let mut reports = config.interval.map(Ticker::new);
        let mut scans = config.monitor_new_threads.then(|| Ticker::new(THREAD_SCAN));
        let mut checks = matches!(targets, Targets::Running(_)).then(|| Ticker::new(LIFE_CHECK));
        let mut previous = (Vec::new(), Duration::ZERO);
        loop {
            let ticks = [&reports, &scans, &checks].into_iter().flatten().map(|ticker| ticker.next);
            let next = ticks.chain(config.duration).min();
            let timeout = next.map(|next| next.saturating_sub(began.elapsed()));
            sys::wait_readable(&[self.signals.as_fd()], timeout)?;

            let now = began.elapsed();
            let is_due = |ticker: &mut Option<Ticker>| ticker.as_mut().is_some_and(|t| t.tick(now));
            if is_due(&mut reports) {
                self.report_interval(counters, now, &mut previous)?;
            }
            if self.signals.stop_requested() {
                return Ok(true);
            }
            if workload.as_mut().is_some_and(|workload| workload.status().is_some())
                || config.duration.is_some_and(|duration| now >= duration)
                || (is_due(&mut checks) && !targets.are_alive())
            {
                return Ok(false);
            }
            if is_due(&mut scans)
                && let Err(error) = counters.adopt_new_threads()
            {
                log::warn!("Threads that start from now on are not counted: {error:#}");
                scans = None;
            }
        }
    }

    /// Prints the counts at `now`. `previous` is the totals to start from, and their time.
    fn report_interval(
        &mut self,
        counters: &Counters,
        now: Duration,
        previous: &mut (Vec<Counter>, Duration),
    ) -> Result<()> {
        let totals = counters.read()?;
        let mut gains = totals.clone();
        for (gain, earlier) in gains.iter_mut().zip(&previous.0) {
            *gain = gain.since(earlier);
        }
        let report = Report::new(counters, gains, &self.config.layout, now, now - previous.1);
        if self.config.interval_only_values {
            *previous = (totals, now);
        }
        self.print(report)
    }

    fn print(&mut self, mut report: Report) -> Result<()> {
        let config = self.config;
        comments::add_sums(&mut report.rows, &config.layout);
        comments::add_comments(&mut report, &config.layout);
        report.rows.extend(config.unsupported.iter().map(Row::unsupported));
        let page = print::render(&report, config)?;
        let page = text::encode(page.as_bytes());
        match (&mut self.file, &config.output) {
            (Some(file), Some(path)) => {
                file.write_all(&page).with_context(|| format!("cannot write {}", path.display()))
            }
            _ => Ok(self.stdout.write_all(&page).and_then(|()| self.stdout.flush())?),
        }
    }
}

/// Something that is due at every multiple of a period. Ticks that we sleep through are skipped.
struct Ticker {
    period: Duration,
    next: Duration,
}

impl Ticker {
    fn new(period: Duration) -> Ticker {
        Ticker { period, next: period }
    }

    fn tick(&mut self, now: Duration) -> bool {
        let is_due = now >= self.next;
        if is_due {
            let late = now.as_nanos() % self.period.as_nanos().max(1);
            self.next = now + self.period - Duration::from_nanos(late as u64);
        }
        is_due
    }
}
