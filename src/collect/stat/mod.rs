//! `stat`: counting events while the targets run, and reporting the totals.

mod comments;
mod print;
mod rows;
mod warnings;

use std::ffi::OsString;
use std::fs::{self, File};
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
use crate::base::series::{SIDES, Series};
use crate::base::stopped_by::StoppedBy;
use crate::collect::{Counter, Counters, Ending, Group, Start, Targets};
use crate::events::EventSpec;
use crate::sys::{self, Signals, Workload, system};

/// What to count, for how long, and how to show it.
pub struct Config {
    pub groups: Vec<Group>,
    /// Events that get a row although this machine lacks them.
    pub unsupported: Vec<EventSpec>,
    /// `None` stands for the command.
    pub targets: Option<Targets>,
    /// One, which may be empty, or one for each side of `series`.
    pub commands: Vec<Vec<OsString>>,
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
    /// Given if each run is kept in a file of its own.
    pub series: Option<Series>,
}

/// Counts and reports, and gives the exit code.
pub fn run(config: &Config, signals: &Signals, stdout: &mut dyn Write) -> Result<u8> {
    if config.forbid_multiplexing {
        warnings::refuse_multiplexing(&config.groups)?;
    }
    let online = system::online_cpus()?;
    let mut session =
        Session { config, signals, stdout, file: None, coverage: Coverage::default() };
    let mut failure = None;
    let sides = match &config.series {
        Some(series) => session.count_series(series)?,
        None => vec![session.count_repeatedly(&mut failure)?],
    };
    for (reports, side) in sides.into_iter().zip(SIDES).filter(|it| !it.0.is_empty()) {
        let side = (config.commands.len() > 1).then_some(side);
        match (config.repeat, config.interval) {
            (Some(_), _) => {
                session.print(Report { side, ..Report::mean(reports, &config.layout) })?
            }
            (None, None) => reports.into_iter().try_for_each(|report| session.print(report))?,
            (None, Some(_)) => {}
        }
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

impl Session<'_> {
    /// The reports of the runs. `failure` gets the status of the first command that failed.
    fn count_repeatedly(&mut self, failure: &mut Option<ExitStatus>) -> Result<Vec<Report>> {
        let mut reports = Vec::new();
        loop {
            let (report, ending) = self.count_once(0)?;
            *failure = failure.or(ending.failure());
            // A run that was cut short would drag the mean down.
            if !ending.was_interrupted() || reports.is_empty() {
                reports.push(report);
            }
            if ending.was_interrupted() || reports.len() == self.config.repeat.unwrap_or(1) {
                return Ok(reports);
            }
        }
    }

    /// Writes each run to its file, and gives the reports of each side.
    fn count_series(&mut self, series: &Series) -> Result<Vec<Vec<Report>>> {
        let mut sides = vec![Vec::new(); self.config.commands.len()];
        for turn in series.begin()? {
            let (report, ending) = self.count_once(turn.side)?;
            if ending.was_interrupted() && series.rounds == 0 {
                break;
            }
            turn.make(|path| {
                ending.check_whole()?;
                self.coverage.check_multiplexing(self.config)?;
                Ok(fs::write(path, self.render(report.clone(), Format::Json)?)?)
            })?;
            sides[turn.side].push(report);
        }
        Ok(sides)
    }

    fn count_once(&mut self, side: usize) -> Result<(Report, Ending)> {
        let (config, command) = (self.config, &self.config.commands[side]);
        let fork = || Workload::fork(command, self.signals);
        let mut workload = (!command.is_empty()).then(fork).transpose()?;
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
            thread.name = workload.name().into();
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
        let stopped_by = self.wait(began, &mut counters, &targets, workload.as_mut())?;
        counters.disable()?;
        let elapsed = began.elapsed();
        let status = workload.as_mut().and_then(Workload::stop);
        if config.interval.is_some_and(|interval| elapsed < interval) {
            log::warn!("the run ended within its first interval, so there is nothing to print");
        }

        let totals = counters.read()?;
        self.coverage.add(counters.groups(), &totals);
        let report = Report::new(&counters, totals, &config.layout, elapsed, elapsed);
        Ok((Report { stopped_by: Some(stopped_by), ..report }, Ending { stopped_by, status }))
    }

    /// Waits for the end of the run, with a report after each interval.
    fn wait(
        &mut self,
        began: Instant,
        counters: &mut Counters,
        targets: &Targets,
        mut workload: Option<&mut Workload>,
    ) -> Result<StoppedBy> {
        // New threads, and the exit of a process that is not our child, must be polled for.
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
                return Ok(StoppedBy::Request);
            }
            if workload.as_mut().is_some_and(|workload| workload.status().is_some())
                || (is_due(&mut checks) && !targets.are_alive())
            {
                return Ok(StoppedBy::Exit);
            }
            if config.duration.is_some_and(|duration| now >= duration) {
                return Ok(StoppedBy::Duration);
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

    fn render(&self, mut report: Report, format: Format) -> Result<Vec<u8>> {
        let config = self.config;
        comments::add_sums(&mut report.rows, &config.layout);
        comments::add_comments(&mut report, &config.layout);
        report.rows.extend(config.unsupported.iter().map(Row::unsupported));
        Ok(print::render(&report, format, config)?)
    }

    fn print(&mut self, report: Report) -> Result<()> {
        let page = self.render(report, self.config.format)?;
        match (&mut self.file, &self.config.output) {
            (Some(file), Some(path)) => {
                file.write_all(&page).with_context(|| format!("cannot write {}", path.display()))
            }
            _ => Ok(self.stdout.write_all(&page).and_then(|()| self.stdout.flush())?),
        }
    }
}

/// A periodic timer. Missed ticks are skipped.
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
