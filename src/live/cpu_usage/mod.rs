//! `cpu-usage`: how busy the system, its cores, processes and threads are, by `/proc` and `/sys` alone.

mod history;
mod interval;
mod print;
mod reading;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::io::Write;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::base::screen::{Key, Screen};
use crate::sys::{Signals, system, wait_readable};
use history::History;
use interval::{Dropped, Figure, Interval, Row, Subject};
use reading::{Clocks, Reading, Source};

pub use print::Format;

pub struct Config {
    /// The processes to follow. Without any, the `busiest` are shown.
    pub pids: BTreeSet<u32>,
    pub busiest: usize,
    pub per_core: bool,
    pub per_thread: bool,
    pub with_children: bool,
    pub interval: Duration,
    /// Whether the interval gives way to a longer or shorter one as the load falls or rises.
    pub is_adaptive: bool,
    pub duration: Option<Duration>,
    pub format: Format,
}

/// Turns readings into the rows to show.
struct Meter<'a> {
    config: &'a Config,
    source: Source,
    /// The processes to read, unless all are.
    pids: Option<BTreeSet<u32>>,
    last: Reading,
    history: History,
    rows: Vec<Row>,
    /// The time until the next reading.
    pace: Duration,
}

impl Meter<'_> {
    /// Takes the baseline.
    fn new(config: &Config, source: Source, clocks: Clocks) -> Result<Meter<'_>> {
        let pids = (!config.pids.is_empty() || config.busiest == 0).then(|| config.pids.clone());
        let last = source.read(clocks, pids.as_ref(), config.per_thread);
        if last.cores.is_empty() {
            const PROBLEM: &str =
                "cannot read /proc/stat, nor cpufreq's and cpuidle's times in /sys";
            ensure!(
                !config.pids.is_empty(),
                "{PROBLEM}; run in `adb shell`, or choose a process with -p"
            );
            log::warn!("{PROBLEM}, so only processes are shown");
        }
        Ok(Meter {
            config,
            source,
            pids,
            last,
            history: History::default(),
            rows: Vec::new(),
            pace: config.interval,
        })
    }

    fn advance(&mut self, clocks: Clocks) -> Result<(), Dropped> {
        let mut new = self.source.read(clocks, self.pids.as_ref(), self.config.per_thread);
        if let Some(pids) = &mut self.pids {
            // A followed process that has ended is not to be mistaken for the heir of its pid.
            let start = |reading: &Reading, pid| reading.tasks.get(&(pid, None)).map(|it| it.start);
            pids.retain(|&pid| {
                start(&new, pid).is_some() && start(&new, pid) == start(&self.last, pid)
            });
            new.tasks.retain(|(pid, _), _| pids.contains(pid));
            pids.retain(|&pid| !new.tasks[&(pid, None)].is_zombie);
        }
        let old = std::mem::replace(&mut self.last, new);
        let interval = Interval::between(&old, &self.last, self.config.with_children)?;
        self.rows =
            self.choose(interval.rows.iter().map(|row| (row.clone(), row.total())).collect());
        for row in &mut self.rows {
            if let Subject::Task((pid, None), _) = row.subject
                && row.name.len() >= 15
                && let Some(whole) = self.source.whole_name(pid, &row.name)
            {
                row.name = whole;
            }
        }
        self.history.add(&interval, &self.rows);
        self.pace = match self.rows.first().map(Row::total).filter(|_| self.config.is_adaptive) {
            Some(load) if load < 5.0 => Duration::from_millis(1000),
            Some(load) if load > 70.0 => Duration::from_millis(300),
            _ => self.config.interval,
        };
        Ok(())
    }

    /// Of rows in order of subject, each with its weight, those to show: the system, the cores, and
    /// then the heaviest processes, each before its threads.
    fn choose(&self, mut rows: Vec<(Row, f64)>) -> Vec<Row> {
        let is_ranking = self.config.pids.is_empty();
        let first_task = rows.partition_point(|(row, _)| !matches!(row.subject, Subject::Task(..)));
        let mut tasks = rows.split_off(first_task);
        rows.retain(|(row, _)| self.config.per_core || row.subject == Subject::System);
        tasks.retain(|&(_, weight)| !is_ranking || weight > 0.0);
        tasks.sort_by(|a, b| b.1.total_cmp(&a.1));
        let id = |row: &Row| if let Subject::Task(id, _) = row.subject { id } else { (0, None) };
        let processes = tasks.iter().filter(|(row, _)| id(row).1.is_none());
        for process in processes.take(if is_ranking { self.config.busiest } else { usize::MAX }) {
            let is_its_thread = |row: &Row| id(row).0 == id(&process.0).0 && id(row).1.is_some();
            rows.push(process.clone());
            rows.extend(tasks.iter().filter(|(row, _)| is_its_thread(row)).cloned());
        }
        rows.into_iter().map(|(row, _)| row).collect()
    }

    fn has_lost_its_targets(&self) -> bool {
        !self.config.pids.is_empty() && self.pids.as_ref().is_some_and(BTreeSet::is_empty)
    }

    fn print_interval(&self, time: f64, out: &mut dyn Write) -> Result<()> {
        if self.config.format != Format::Table {
            let print = |row| print::record(self.config.format, "interval", time, row, out);
            return Ok(self.rows.iter().try_for_each(print)?);
        }
        writeln!(out, "\nAt {time:.1} s")?;
        print::table(&self.rows, "Total", None, out)?;
        Ok(out.flush()?)
    }

    fn draw(&self, screen: &mut Screen) -> Result<()> {
        let mut text = format!("{}  q quits.\n\n", print::LEGEND).into_bytes();
        let trend = |row: &Row| self.history.trend(row.subject);
        if !self.rows.is_empty() {
            print::table(&self.rows, "Total", Some(("History", &trend)), &mut text)?;
        }
        Ok(screen.draw_text(&text)?)
    }

    fn print_summary(&self, time: f64, out: &mut dyn Write) -> Result<()> {
        let (means, format) = (self.choose(self.history.means()), self.config.format);
        if means.is_empty() {
            log::warn!("no interval was measured, so there is no summary");
        } else if format == Format::Table {
            writeln!(out, "\nSummary of {time:.1} s")?;
            let peak = |row: &Row| print::cell(&self.history.peak(row), Figure::Total);
            print::table(&means, "Mean", Some(("Peak", &peak)), out)?;
        } else {
            for mean in &means {
                print::record(format, "mean", time, mean, out)?;
                print::record(format, "peak", time, &self.history.peak(mean), out)?;
            }
        }
        Ok(())
    }
}

fn now() -> Clocks {
    // Being preempted between the two clocks would look like a suspend.
    loop {
        let [awake, with_suspends, after] =
            [libc::CLOCK_MONOTONIC, libc::CLOCK_BOOTTIME, libc::CLOCK_MONOTONIC]
                .map(system::clock_seconds);
        if after - awake < 0.01 {
            return Clocks { awake, with_suspends };
        }
    }
}

/// Measures until the time is up, the processes end, or someone says to stop.
pub fn run(config: &Config, signals: &Signals, out: &mut dyn Write) -> Result<()> {
    let began = Instant::now();
    let mut meter = Meter::new(config, Source("/".into()), now())?;
    let mut screen = (config.format == Format::Table).then(Screen::open).flatten();
    match (&mut screen, config.format) {
        (Some(screen), _) => meter.draw(screen)?,
        (_, Format::Table) => writeln!(out, "{}", print::LEGEND)?,
        (_, Format::Csv) => writeln!(out, "{}", print::FIELDS.join(","))?,
        (_, Format::Json) => {}
    }
    out.flush()?;
    let end = config.duration.unwrap_or(Duration::MAX);
    let mut time = Duration::ZERO;
    // A sliver of an interval holds too few ticks to mean anything. The last whole one takes it
    // in, and one that remains after we woke late is left out.
    while (time.is_zero() || time + meter.pace / 4 < end) && !meter.has_lost_its_targets() {
        let next = time.saturating_add(meter.pace);
        let next = if next.saturating_add(meter.pace / 2) > end { end } else { next };
        if !wait(|| next.saturating_sub(began.elapsed()), signals, screen.as_mut())? {
            break;
        }
        time = began.elapsed();
        match (meter.advance(now()), &mut screen) {
            (Ok(()), Some(screen)) => meter.draw(screen)?,
            (Ok(()), None) => meter.print_interval(time.as_secs_f64(), out)?,
            (Err(Dropped::Suspend), _) => log::info!("Dropped an interval that spans a suspend."),
            (Err(Dropped::CounterRanBackwards), _) => {
                log::info!("Dropped an interval in which a counter ran backwards.")
            }
        }
    }
    if screen.is_some() {
        drop(screen);
        writeln!(out, "{}", print::LEGEND)?;
    }
    meter.print_summary(time.as_secs_f64(), out)
}

/// Waits until no time is `left`, and returns false if asked to stop before that.
fn wait(
    left: impl Fn() -> Duration,
    signals: &Signals,
    mut screen: Option<&mut Screen>,
) -> Result<bool> {
    let mut fds = vec![signals.as_fd()];
    fds.extend(screen.as_deref().and_then(Screen::input));
    loop {
        wait_readable(&fds, Some(left()))?;
        let has_quit = |it: &mut Screen| {
            it.keys(Duration::ZERO).is_none_or(|keys| keys.contains(&Key::Char('q')))
        };
        if signals.stop_requested() || screen.as_deref_mut().is_some_and(has_quit) {
            return Ok(false);
        }
        if left().is_zero() {
            return Ok(true);
        }
    }
}
