//! `trace-sched`: how long each thread ran by the scheduler's own account, and which ones spin.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use bstr::BString;

use super::report::graph::percent;
use crate::base::table::{Style, Table};
use crate::base::text::cat;
use crate::events::Field;
use crate::profile::{self, Depth, EventInfo, Profile};

pub const EVENT: &str = "sched:sched_stat_runtime";

/// Rows with a smaller share, in percent, are left out.
const LEAST_SHARE: f64 = 0.01;

#[derive(Clone)]
pub struct Config {
    pub show_threads: bool,
    /// A thread spins if it runs for more than `spin_rate` of any stretch this long.
    pub spin_period: Duration,
    pub spin_rate: f64,
    pub style: Style,
}

/// Prints the runtimes in a recording.
pub fn report(mut profile: Profile, config: Config, out: &mut dyn Write) -> Result<()> {
    (profile.options.depth, profile.options.ignore_symbols) = (Depth::Leaf, true);
    let metadata = &profile.first.metadata;
    let mut runtimes = Runtimes::new(&metadata.events, config).with_context(|| {
        format!("{EVENT} isn't recorded in {}; record with `-a -e {EVENT}`", metadata.name)
    })?;
    let tables = profile.for_each(|tables, sample, details| {
        runtimes.add(details.event, &tables[sample.thread], sample.time, &details.raw);
        Ok(())
    })?;
    runtimes.print(tables.inputs[0].untold_loss(), out)
}

/// A stretch of time, and how much of it a thread ran for.
#[derive(Clone, Copy)]
struct Stretch {
    start: u64,
    end: u64,
    rate: f64,
}

/// Looks for stretches, none overlapping another, in which one thread hardly left the CPU.
#[derive(Default)]
struct Spins {
    /// The time and runtime of each sample in the current stretch.
    window: VecDeque<(u64, u64)>,
    runtime: u128,
    count: u64,
    worst: Option<Stretch>,
}

impl Spins {
    fn add(&mut self, end: u64, runtime: u64, config: &Config) {
        self.window.push_back((end, runtime));
        self.runtime += u128::from(runtime);
        let is_long_enough = |&(start, _): &(u64, u64)| {
            u128::from(end.saturating_sub(start)) >= config.spin_period.as_nanos().max(1)
        };
        while self.window.get(1).is_some_and(is_long_enough) {
            self.runtime -= u128::from(self.window.pop_front().unwrap_or_default().1);
        }
        let Some(&(start, _)) = self.window.front().filter(|it| is_long_enough(it)) else { return };
        let rate = self.runtime as f64 / (end - start) as f64;
        if rate > config.spin_rate {
            let rate = rate.min(1.0);
            if self.worst.is_none_or(|worst| rate > worst.rate) {
                self.worst = Some(Stretch { start, end, rate });
            }
            self.window.clear();
            (self.count, self.runtime) = (self.count + 1, 0);
        }
    }
}

#[derive(Default)]
struct Thread {
    /// Its process and its own id, once it has been sampled itself.
    ids: Option<(u32, u32)>,
    name: BString,
    runtime: u64,
    spins: Spins,
}

struct Process<'a> {
    pid: u32,
    name: BString,
    runtime: u64,
    threads: Vec<(u32, &'a Thread)>,
}

/// The runtime of each thread so far.
pub struct Runtimes {
    config: Config,
    event: usize,
    /// The sampled thread and the one that ran. Both ids are those outside any pid namespace.
    sampled_tid: Field,
    running_tid: Field,
    name: Field,
    runtime: Field,
    threads: BTreeMap<u32, Thread>,
    /// Threads whose ids another process has taken since.
    replaced: Vec<Thread>,
    process_names: BTreeMap<u32, BString>,
    /// The process that is tracing, if that is known.
    pub tracer: Option<u32>,
}

impl Runtimes {
    /// Gives nothing unless [`EVENT`] and its format are among `events`.
    pub fn new(events: &[EventInfo], config: Config) -> Option<Runtimes> {
        let event = events.iter().position(|event| event.title() == EVENT)?;
        let field = |name| events[event].format.as_ref()?.field(name).cloned();
        Some(Runtimes {
            config,
            event,
            sampled_tid: field("common_pid")?,
            running_tid: field("pid")?,
            name: field("comm")?,
            runtime: field("runtime")?,
            threads: BTreeMap::new(),
            replaced: Vec::new(),
            process_names: BTreeMap::new(),
            tracer: None,
        })
    }

    pub fn add(&mut self, event: usize, sampled_thread: &profile::Thread, time: u64, raw: &[u8]) {
        let raw = if event == self.event { raw } else { &[] };
        let numbers =
            [&self.sampled_tid, &self.running_tid, &self.runtime].map(|it| it.integer(raw));
        let ([Some(sampled), Some(running), Some(runtime)], Some(name)) =
            (numbers, self.name.string(raw))
        else {
            return;
        };
        // A waker also updates the account of whatever runs on the other CPU, so the two may differ.
        let thread = self.threads.entry(running as u32).or_default();
        // A thread that has all but exited has no ids any more.
        let ids = (sampled_thread.pid.raw(), sampled_thread.tid.raw());
        if running == sampled && ids.0 != u32::MAX && ids.1 != u32::MAX {
            if thread.ids.is_some_and(|known| known != ids) {
                self.replaced.push(std::mem::take(thread));
            }
            if thread.ids.replace(ids).is_none() {
                self.process_names.insert(ids.0, sampled_thread.process_name.raw().into());
            }
        }
        name.clone_into(&mut thread.name);
        thread.runtime = thread.runtime.saturating_add(runtime);
        thread.spins.add(time, runtime, &self.config);
    }

    /// The processes but the tracer, and their threads, the busiest first.
    fn processes(&self) -> Vec<Process<'_>> {
        let mut processes = BTreeMap::new();
        let replaced = self.replaced.iter().map(|thread| (&0, thread));
        for (&id, thread) in replaced.chain(&self.threads) {
            let (pid, tid) = thread.ids.unwrap_or((id, id));
            let process = processes.entry(pid).or_insert_with(|| {
                let name = self.process_names.get(&pid).cloned().unwrap_or_default();
                Process { pid, name, runtime: 0, threads: Vec::new() }
            });
            if pid == tid {
                process.name = thread.name.clone();
            }
            process.runtime = process.runtime.saturating_add(thread.runtime);
            process.threads.push((tid, thread));
        }
        let is_tracer =
            |it: &Process| self.tracer.map_or(it.name == "simpleperf", |pid| pid == it.pid);
        let mut processes: Vec<_> = processes.into_values().filter(|it| !is_tracer(it)).collect();
        processes.sort_by_key(|process| (Reverse(process.runtime), process.pid));
        for process in &mut processes {
            process.threads.sort_by_key(|&(tid, thread)| (Reverse(thread.runtime), tid));
        }
        processes
    }

    /// `lost` is how many records never arrived.
    pub fn print(&self, lost: u64, out: &mut dyn Write) -> Result<()> {
        let processes = self.processes();
        let total = processes.iter().fold(0, |sum, process| process.runtime.saturating_add(sum));
        if lost > 0 {
            log::warn!("{lost} records were lost, so these runtimes are too low");
        }
        writeln!(out, "Total Runtime: {:.3} ms", total as f64 / 1e6)?;
        let first_column = usize::from(!self.config.show_threads);
        let mut table = Table::new(
            ["Type", "Runtime", "Percentage", "Pid", "Name"][first_column..].iter().copied(),
        );
        let mut add_row = |kind: &str, runtime: u64, id: u32, name: &BString| {
            let share = percent(runtime, total);
            let runtime = format!("{:.3} ms", runtime as f64 / 1e6);
            let cells =
                [kind.into(), runtime, format!("{share:.2}%"), id.to_string()].map(BString::from);
            if share >= LEAST_SHARE {
                table.push(cells.into_iter().chain([name.clone()]).skip(first_column));
            }
        };
        for process in &processes {
            add_row("Process", process.runtime, process.pid, &process.name);
            for (tid, thread) in process.threads.iter().filter(|_| self.config.show_threads) {
                add_row("Thread", thread.runtime, *tid, &thread.name);
            }
        }
        table.print(&self.config.style, out)?;
        processes.iter().try_for_each(|process| print_spins(process, out))
    }
}

fn print_spins(process: &Process, out: &mut dyn Write) -> Result<()> {
    for (tid, Thread { name, spins, .. }) in &process.threads {
        let Some(Stretch { start, end, rate }) = spins.worst else { continue };
        let length = (end - start) as f64;
        let count = format!("Detect {} spin loops in process ", spins.count);
        out.write_all(&cat![count, process.name, format!(" ({}) thread ", process.pid), name])?;
        writeln!(
            out,
            " ({tid}),\nmax rate at [{:.6} s - {:.6} s], taken {:.3} ms / {:.3} ms ({:.2}%).",
            start as f64 / 1e9,
            end as f64 / 1e9,
            length * rate / 1e6,
            length / 1e6,
            100.0 * rate
        )?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::Format;
    use crate::profile::{Tables, TaskId};

    const MS: u64 = 1_000_000;
    const CONFIG: Config = Config {
        style: Style::Aligned,
        show_threads: false,
        spin_period: Duration::from_secs(1),
        spin_rate: 0.8,
    };

    /// The spins of a thread that runs for so many ms in each 10.
    fn spins(runtimes: impl Iterator<Item = u64>) -> u64 {
        let mut spins = Spins::default();
        (1..).zip(runtimes).for_each(|(tick, ms)| spins.add(tick * 10 * MS, ms * MS, &CONFIG));
        assert!(spins.window.len() <= 101);
        spins.count
    }

    #[test]
    fn a_spin_is_found_after_a_long_calm_and_counted_once_a_period() {
        let calm = || std::iter::repeat_n(1, 6000);
        assert_eq!(spins(calm()), 0);
        assert_eq!(spins(calm().chain([10; 100]).chain(calm())), 1);
        assert_eq!(spins([9; 505].into_iter()), 5);
    }

    #[test]
    fn the_thread_that_ran_is_charged_and_not_the_waker() {
        let format = "name: sched_stat_runtime\nfield:int common_pid; offset:0; size:1;\n\
            field:int pid; offset:1; size:1;\nfield:u64 runtime; offset:2; size:4;\n\
            field:char comm[2]; offset:6; size:2;";
        let events =
            [EventInfo { format: Some(Format::parse("sched", format)), ..Default::default() }];
        let name = Tables::default().name("app");
        let mut runtimes = Runtimes::new(&events, CONFIG).unwrap();
        for (sampled, running, runtime) in [(1, 2, 30), (1, 1, 1), (2, 2, 40)] {
            let raw = [sampled, running, runtime, 0, 0, 0, b'0' + running, 0];
            let (id, name) = (TaskId::first(sampled.into()), name.clone());
            let thread = profile::Thread { pid: id, tid: id, process_name: name.clone(), name };
            runtimes.add(0, &thread, 0, &raw);
        }
        let totals = Vec::from_iter(runtimes.processes().iter().map(|it| (it.pid, it.runtime)));
        assert_eq!(totals, [(2, 70), (1, 1)]);
    }
}
