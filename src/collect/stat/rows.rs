//! From counters to the rows of a report: summing, scaling, sorting and averaging.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::Duration;

use clap::ValueEnum;

use crate::base::stopped_by::StoppedBy;
use crate::collect::{Counter, Counters, ThreadInfo};
use crate::events::EventSpec;
use crate::sys::Scope;

/// Which rows a report has, and in which order.
#[derive(Default)]
pub struct Layout {
    pub per_thread: bool,
    pub per_core: bool,
    pub sort: Vec<SortKey>,
    /// Whether every count is scaled up for the time that it had no counter, and shows that share.
    pub scale: bool,
    /// Whether not even the counts of multiplexed events are scaled.
    pub keep_raw: bool,
    /// Whether to print only the ratios that upstream would. It mistakes a thread's time on other
    /// CPUs for multiplexing, and so leaves most out.
    pub upstream_ratios: bool,
}

impl Layout {
    pub fn scales(&self, row: &Row) -> bool {
        self.scale
            || !self.keep_raw
                && row.spec.event.needs_counter()
                && is_multiplexed(row.running, row.missed)
    }
}

/// The margin is for clocks that disagree a little.
pub fn is_multiplexed(running: u64, missed: u64) -> bool {
    missed > running / 200
}

/// What rows of one event are ordered by.
#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum SortKey {
    Count,
    CountPerThread,
    Cpu,
    Pid,
    Tid,
    Comm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Counted,
    /// It should have counted but never had a counter, so there is nothing to scale.
    NotCounted,
    NotSupported,
}

/// A rate or ratio printed after a count, such as `1.8 GHz`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comment {
    PerSecond(f64),
    Percent(f64, &'static str),
    Plain(f64, &'static str),
}

impl Comment {
    /// The figure and its unit, as a report prints them.
    pub fn words(self) -> (String, &'static str) {
        match self {
            Comment::Plain(value, unit) => (format!("{value:.6}"), unit),
            Comment::Percent(value, unit) => (format!("{value:.6}%"), unit),
            Comment::PerSecond(rate) => {
                // A rate just short of a unit would print as 999.9xx or 1000.000 of the smaller.
                let (size, unit) = match rate {
                    999_900_000.0.. => (1e9, "G/sec"),
                    999_900.0.. => (1e6, "M/sec"),
                    1e3.. => (1e3, "K/sec"),
                    _ => (1.0, "/sec"),
                };
                (format!("{:.3}", rate / size), unit)
            }
        }
    }
}

/// One event's total, perhaps for one thread or one CPU.
#[derive(Clone)]
pub struct Row {
    pub spec: Rc<EventSpec>,
    /// The event's place on the command line, and its group's.
    pub event: usize,
    pub group: usize,
    pub thread: Option<ThreadInfo>,
    pub cpu: Option<u32>,
    pub status: Status,
    pub count: u64,
    /// The sums of the kernel's two times, and of [`Counter::missed`].
    pub enabled: u64,
    pub running: u64,
    pub missed: u64,
    /// Over repeated runs, the count's unrounded mean and its standard deviation.
    pub spread: Option<(f64, f64)>,
    /// Whether it is the sum of a `:u` row and a `:k` row.
    pub is_generated: bool,
    pub comment: Option<Comment>,
}

impl Row {
    pub fn new(spec: Rc<EventSpec>, event: usize, group: usize) -> Row {
        Row {
            spec,
            event,
            group,
            thread: None,
            cpu: None,
            status: Status::Counted,
            count: 0,
            enabled: 0,
            running: 0,
            missed: 0,
            spread: None,
            is_generated: false,
            comment: None,
        }
    }

    pub fn unsupported(spec: &EventSpec) -> Row {
        Row { status: Status::NotSupported, ..Row::new(Rc::new(spec.clone()), 0, 0) }
    }

    pub fn tid(&self) -> Option<u32> {
        self.thread.as_ref().map(|thread| thread.tid)
    }

    /// The fraction of the time due for which it had a counter.
    pub fn share_counted(&self) -> f64 {
        match self.missed {
            0 if self.status == Status::Counted => 1.0,
            missed => self.running as f64 / (self.running + missed).max(1) as f64,
        }
    }

    fn scale_up(&mut self) {
        if self.running > 0 {
            let due = u128::from(self.running) + u128::from(self.missed);
            let scaled = u128::from(self.count) * due / u128::from(self.running);
            self.count = scaled.try_into().unwrap_or(u64::MAX);
        } else if self.missed > 0 {
            self.status = Status::NotCounted;
        }
    }
}

/// Everything that one printing shows.
#[derive(Clone, Default)]
pub struct Report {
    pub rows: Vec<Row>,
    /// What the rows were summed from, in the order of the events.
    pub counters: Vec<(Rc<EventSpec>, Counter)>,
    /// Seconds since counting began.
    pub elapsed: f64,
    /// The seconds that the counts cover.
    pub span: f64,
    /// For a mean, how many runs it is of, and the standard deviation of their times.
    pub runs: Option<(usize, f64)>,
    /// `None` while counting goes on. A mean has that of its least whole run.
    pub stopped_by: Option<StoppedBy>,
    /// Which of two commands it is of.
    pub side: Option<&'static str>,
}

impl Report {
    pub fn new(
        source: &Counters,
        mut counters: Vec<Counter>,
        layout: &Layout,
        elapsed: Duration,
        span: Duration,
    ) -> Report {
        let groups = source.groups().iter().enumerate();
        let events: Vec<_> = groups
            .flat_map(|(i, group)| group.events.iter().map(move |e| (Rc::new(e.spec.clone()), i)))
            .collect();
        counters.sort_by_key(|counter| counter.event);

        let mut sums = BTreeMap::new();
        for counter in &counters {
            let thread = match counter.scope {
                Scope::Thread(tid) if layout.per_thread => source.threads.get(&tid),
                _ => None,
            };
            let cpu = layout.per_core.then_some(counter.cpu);
            let row = sums.entry((counter.event, thread, cpu)).or_insert_with(|| {
                let (spec, group) = events[counter.event].clone();
                Row { thread: thread.cloned(), cpu, ..Row::new(spec, counter.event, group) }
            });
            row.count = row.count.saturating_add(counter.reading.count);
            row.enabled += counter.reading.enabled;
            row.running += counter.reading.running;
            row.missed += counter.missed;
            if counter.is_evicted {
                row.status = Status::NotCounted;
            }
        }
        let mut rows: Vec<Row> = sums.into_values().collect();
        rows.iter_mut().filter(|row| layout.scales(row)).for_each(Row::scale_up);
        if layout.per_thread || layout.per_core {
            rows.retain(|row| row.running > 0 || row.status != Status::Counted);
            sort(&mut rows, &layout.sort);
        }
        let counters = counters.into_iter().map(|c| (events[c.event].0.clone(), c)).collect();
        let (elapsed, span) = (elapsed.as_secs_f64(), span.as_secs_f64());
        Report { rows, counters, elapsed, span, ..Report::default() }
    }

    /// The mean of several runs. A row that a run lacks counts as zero there.
    pub fn mean(reports: Vec<Report>, layout: &Layout) -> Report {
        let runs = reports.len();
        let (elapsed, time_deviation) = spread(reports.iter().map(|report| report.elapsed), runs);
        let stopped_by = reports.iter().filter_map(|report| report.stopped_by).max();
        let mut alike: BTreeMap<_, Vec<Row>> = BTreeMap::new();
        for row in reports.into_iter().flat_map(|report| report.rows) {
            alike.entry((row.event, row.cpu)).or_default().push(row);
        }
        let average = |rows: Vec<Row>| {
            // A run in which it never had a counter says nothing about the count.
            let unknown = rows.iter().filter(|row| row.status != Status::Counted).count();
            let of = |field: fn(&Row) -> u64, runs| {
                spread(rows.iter().map(|row| field(row) as f64), runs)
            };
            let known = rows.iter().filter(|row| row.status == Status::Counted);
            let (count, deviation) = spread(known.map(|row| row.count as f64), runs - unknown);
            Row {
                status: if unknown == rows.len() { Status::NotCounted } else { Status::Counted },
                count: count.round() as u64,
                spread: Some((count, deviation)),
                enabled: of(|row| row.enabled, runs).0 as u64,
                running: of(|row| row.running, runs).0 as u64,
                missed: of(|row| row.missed, runs).0 as u64,
                ..rows[0].clone()
            }
        };
        let mut rows: Vec<Row> = alike.into_values().map(average).collect();
        sort(&mut rows, &layout.sort);
        let runs = Some((runs, time_deviation));
        Report { rows, elapsed, span: elapsed, runs, stopped_by, ..Report::default() }
    }
}

/// The mean and sample standard deviation of `values`, padded with zeros to `n` of them.
fn spread(values: impl Iterator<Item = f64> + Clone, n: usize) -> (f64, f64) {
    let mean = values.clone().sum::<f64>() / n.max(1) as f64;
    let padded = values.chain(std::iter::repeat(0.0)).take(n);
    let squares: f64 = padded.map(|value| (value - mean).powi(2)).sum();
    (mean, (squares / (n.max(2) - 1) as f64).sqrt())
}

/// Orders the rows of each event. Counts go from high to low, and all else from low to high.
fn sort(rows: &mut [Row], keys: &[SortKey]) {
    let mut per_thread: HashMap<_, u64> = HashMap::new();
    for row in rows.iter().filter(|row| row.thread.is_some()) {
        let total = per_thread.entry((row.event, row.tid())).or_default();
        *total = total.saturating_add(row.count);
    }
    let total = |row: &Row| per_thread.get(&(row.event, row.tid()));
    rows.sort_by(|a, b| {
        let threads = a.thread.as_ref().zip(b.thread.as_ref());
        let by = |key: &SortKey| match key {
            SortKey::Count => b.count.cmp(&a.count),
            SortKey::CountPerThread => total(b).cmp(&total(a)),
            SortKey::Cpu => a.cpu.cmp(&b.cpu),
            SortKey::Tid => a.tid().cmp(&b.tid()),
            SortKey::Pid => threads.map_or(Ordering::Equal, |(a, b)| a.pid.cmp(&b.pid)),
            SortKey::Comm => threads.map_or(Ordering::Equal, |(a, b)| a.name.cmp(&b.name)),
        };
        keys.iter().map(by).fold(a.event.cmp(&b.event), Ordering::then)
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::EventType;

    fn row(count: u64) -> Row {
        Row { count, ..Row::new(Rc::new(EventType::new("event", 0, 0).into()), 0, 0) }
    }

    #[test]
    fn scaling_fills_in_the_missed_time() {
        let mut partial = Row { running: 750, missed: 250, ..row(3 << 60) };
        partial.scale_up();
        assert_eq!((partial.count, partial.share_counted()), (4 << 60, 0.75));
        let mut never = Row { missed: 1000, ..row(0) };
        never.scale_up();
        assert_eq!((never.status, never.share_counted()), (Status::NotCounted, 0.0));
    }

    #[test]
    fn a_mean_has_the_sample_standard_deviation() {
        let runs = [vec![row(10)], vec![row(20)], vec![]];
        let runs = runs.map(|rows| Report { rows, elapsed: 2.0, ..Report::default() });
        let mean = Report::mean(runs.into(), &Layout::default());
        assert_eq!((mean.rows[0].count, mean.rows[0].spread), (10, Some((10.0, 10.0))));
        assert_eq!((mean.elapsed, mean.runs), (2.0, Some((3, 0.0))));
    }

    #[test]
    fn sort_keys_apply_in_order() {
        let order = |keys: &[SortKey]| {
            let mut rows = [(1, "b", 0, 5), (1, "b", 1, 4), (2, "a", 0, 7), (2, "a", 1, 1)].map(
                |(tid, name, cpu, count)| {
                    let thread = Some(ThreadInfo { tid, pid: 9 - tid, name: name.into() });
                    Row { thread, cpu: Some(cpu), ..row(count) }
                },
            );
            sort(&mut rows, keys);
            rows.map(|row| row.count)
        };
        assert_eq!(order(&[SortKey::Count]), [7, 5, 4, 1]);
        assert_eq!(order(&[SortKey::CountPerThread, SortKey::Cpu]), [5, 4, 7, 1]);
        assert_eq!(order(&[SortKey::Cpu, SortKey::Comm]), [7, 5, 1, 4]);
        assert_eq!(order(&[SortKey::Pid, SortKey::Count]), [7, 1, 5, 4]);
    }
}
