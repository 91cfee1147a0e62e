//! Counts events, and measures how long each was multiplexed out.
//!
//! The kernel reports `time_enabled` and `time_running`. But a thread's event is bound to one CPU,
//! so their difference mixes multiplexing with time on other CPUs. To separate the two, each thread
//! gets a baseline event on each CPU: a software event, which is never multiplexed, and so runs
//! exactly as long as the thread does there.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bstr::BString;

use super::{Event, EventSet, Group, OpenEvent, Start, Targets};
use crate::events::{EventSpec, EventType};
use crate::formats::perfdata::{AttrFlags, event_type};
use crate::sys::{Reading, Scope, procfs};

/// One event's reading for one thread on one CPU.
#[derive(Clone, Copy, Debug)]
pub struct Counter {
    /// The event's place among those of [`Counters::groups`].
    pub event: usize,
    pub scope: Scope,
    pub cpu: u32,
    pub id: u64,
    pub reading: Reading,
    /// Nanoseconds for which it should have counted, but had no hardware counter.
    pub missed: u64,
    /// It was pinned and could not be scheduled, so its count is lost.
    pub is_evicted: bool,
}

impl Counter {
    /// The difference from an earlier reading of the same counter.
    pub fn since(self, earlier: &Counter) -> Counter {
        let missed = self.missed.saturating_sub(earlier.missed);
        Counter { reading: self.reading.since(earlier.reading), missed, ..self }
    }
}

/// A thread's ids and name, saved because it may exit before the report.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadInfo {
    pub tid: u32,
    pub pid: u32,
    pub name: BString,
}

/// Events that are being counted.
pub struct Counters {
    set: EventSet,
    /// 1 if the set's first group is the baseline event, and otherwise 0.
    baselines: usize,
    pub threads: HashMap<u32, ThreadInfo>,
    /// Threads so new that they may not have set their names yet.
    new_threads: Vec<(u32, Instant)>,
}

impl Counters {
    pub fn open(groups: &[Group], targets: &Targets, start: Start) -> Result<Counters> {
        let mut events = groups.iter().flat_map(|group| &group.events);
        let watched = events.find(|event| event.spec.event.needs_counter());
        // As the first group, the baseline is enabled last, and disabled and read first. So the
        // time between system calls never looks like multiplexing.
        let baseline = watched.filter(|_| !targets.are_per_cpu()).map(witness_for);
        let baselines = usize::from(baseline.is_some());
        let groups = baseline.into_iter().chain(groups.iter().cloned()).collect();
        let set = EventSet::open(groups, targets, start)?;
        let mut threads = HashMap::new();
        note_threads(set.fds(), &mut threads);
        Ok(Counters { set, baselines, threads, new_threads: Vec::new() })
    }

    /// The groups as they were opened.
    pub fn groups(&self) -> &[Group] {
        &self.set.groups()[self.baselines..]
    }

    pub fn enable(&mut self) -> Result<()> {
        self.set.enable()
    }

    pub fn disable(&mut self) -> Result<()> {
        self.set.disable()
    }

    /// Starts counting for the threads that have appeared.
    pub fn adopt_new_threads(&mut self) -> Result<()> {
        const TIME_TO_BE_NAMED: Duration = Duration::from_millis(100);
        let known = self.set.fds().len();
        let opened = self.set.open_new_threads();
        let found = note_threads(&self.set.fds()[known..], &mut self.threads);
        self.new_threads.extend(found.into_iter().map(|tid| (tid, Instant::now())));
        self.new_threads.retain(|(tid, found)| {
            if let (Some(thread), Some(name)) = (self.threads.get_mut(tid), procfs::comm(*tid)) {
                thread.name = name;
            }
            found.elapsed() < TIME_TO_BE_NAMED
        });
        opened.map(drop)
    }

    /// Every counter's total so far. Each keeps its place from one call to the next.
    pub fn read(&self) -> Result<Vec<Counter>> {
        let mut counters = Vec::with_capacity(self.set.fds().len());
        let mut time_on_cpu = HashMap::new();
        for &OpenEvent { ref fd, event, scope, cpu, id } in self.set.fds() {
            let reading = fd.read().context("cannot read a counter")?;
            let (is_evicted, reading) = (reading.is_none(), reading.unwrap_or_default());
            match event.checked_sub(self.baselines) {
                Some(event) => {
                    counters.push(Counter {
                        event,
                        scope,
                        cpu,
                        id,
                        reading,
                        missed: 0,
                        is_evicted,
                    });
                }
                None => drop(time_on_cpu.insert((scope, cpu), reading.running)),
            }
        }
        find_missed_time(&mut counters, &time_on_cpu);
        Ok(counters)
    }
}

fn witness_for(watched: &Event) -> Group {
    const DUMMY: u64 = 9;
    // If the baseline fails to open, so would the user's event: report it under that name.
    let name = watched.spec.name();
    let mut baseline =
        Event::from(EventSpec::from(EventType::new(name, event_type::SOFTWARE, DUMMY)));
    baseline.attr.flags = AttrFlags::EXCLUDE_KERNEL | (watched.attr.flags & AttrFlags::INHERIT);
    Group { events: vec![baseline], cpus: None }
}

/// Adds the threads of `fds` that are not yet in `threads`, and gives their ids.
fn note_threads(fds: &[OpenEvent], threads: &mut HashMap<u32, ThreadInfo>) -> Vec<u32> {
    let mut found = Vec::new();
    for open in fds {
        let Scope::Thread(tid) = open.scope else { continue };
        threads.entry(tid).or_insert_with(|| {
            found.push(tid);
            let name = procfs::comm(tid).unwrap_or_else(|| "unknown".into());
            ThreadInfo { tid, pid: procfs::process_of(tid).unwrap_or(tid), name }
        });
    }
    found
}

/// Sets [`Counter::missed`], given how long each thread's baseline ran on each CPU.
fn find_missed_time(counters: &mut [Counter], time_on_cpu: &HashMap<(Scope, u32), u64>) {
    // Before Linux 6.2, software and hardware events keep time apart, and drift a little at each
    // context switch. An event's own times settle it when they add up over the CPUs.
    let mut totals: HashMap<(usize, Scope), Reading> = HashMap::new();
    for Counter { event, scope, reading, .. } in &*counters {
        let total = totals.entry((*event, *scope)).or_default();
        total.enabled = total.enabled.max(reading.enabled);
        total.running += reading.running;
    }
    for Counter { event, scope, cpu, reading, missed, .. } in counters {
        let total = totals[&(*event, *scope)];
        let due = match scope {
            Scope::System | Scope::Cgroup(_) => reading.enabled,
            _ if total.running > 0 && total.running >= total.enabled - total.enabled / 1000 => 0,
            _ => time_on_cpu.get(&(*scope, *cpu)).copied().unwrap_or(0),
        };
        *missed = due.saturating_sub(reading.running);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time missed by an event that ran for `running` on the first CPUs, while its thread ran
    /// for 600 on CPU 0 and 400 on CPU 1.
    fn missed(running: &[u64]) -> Vec<u64> {
        let scope = Scope::Thread(7);
        let counter = |(cpu, &running)| {
            let reading = Reading { count: 1, enabled: 1000, running };
            Counter { event: 0, scope, cpu, id: 0, reading, missed: 0, is_evicted: false }
        };
        let mut counters: Vec<_> = (0..).zip(running).map(counter).collect();
        find_missed_time(&mut counters, &HashMap::from([((scope, 0), 600), ((scope, 1), 400)]));
        counters.iter().map(|counter| counter.missed).collect()
    }

    #[test]
    fn migration_is_not_multiplexing() {
        assert_eq!(missed(&[600, 400]), [0, 0]);
        assert_eq!(missed(&[600]), [0], "an event that only one cluster has");
        assert_eq!(missed(&[590, 410]), [0, 0], "clocks that drift apart");
    }

    #[test]
    fn multiplexing_is_found_on_the_cpu_where_it_happened() {
        assert_eq!(missed(&[300, 400]), [300, 0]);
        assert_eq!(missed(&[450]), [150]);
        assert_eq!(missed(&[0, 0]), [600, 400]);
    }
}
