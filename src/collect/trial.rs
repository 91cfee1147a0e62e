//! Tests of a CPU's PMU that work by counting.
//!
//! `perf_event_open` accepts more events than there are counters, and raw events that the CPU
//! lacks. So each test counts a small workload, on a thread pinned to the CPU.

use std::hint::black_box;

use super::{Event, Group};
use crate::events::{CpuScope, EventSpec, EventType};
use crate::formats::perfdata::{AttrFlags, event_type};
use crate::sys::{PerfFd, Reading, Scope, system};

/// How many hardware counters are free on `cpu`. `None` if we may not run there.
pub fn free_counters(cpu: u32) -> Option<usize> {
    const MOST: usize = 64;
    let cycles = alone(EventType::new("cpu-cycles", event_type::HARDWARE, 0));
    on_cpu(cpu, || {
        let fit = |&n: &usize| count(&vec![cycles.clone(); n], cpu).is_some_and(never_waited);
        (1..=MOST).take_while(fit).count()
    })
}

/// Whether `groups` would be multiplexed on `cpu`.
pub fn would_multiplex(groups: &[Group], cpu: u32) -> bool {
    let competes = |event: &Event| {
        event.spec.event.needs_counter() && !matches!(event.spec.event.reach, CpuScope::Uncore(_))
    };
    let is_there = |group: &&Group| !group.cpus_among(&[cpu]).is_empty();
    let rivals = groups.iter().filter(|group| group.events.iter().any(competes)).filter(is_there);
    let rivals: Vec<Group> = rivals.cloned().collect();
    on_cpu(cpu, || count(&rivals, cpu)).flatten().is_some_and(|readings| !never_waited(readings))
}

/// Whether `event` counts anything on `cpu`. `None` if it cannot even be opened.
pub fn counts_something(event: &EventType, cpu: u32) -> Option<bool> {
    Some(on_cpu(cpu, || count(&[alone(event.clone())], cpu))??[0].count > 0)
}

fn alone(event: EventType) -> Group {
    Group { events: vec![EventSpec::from(event).into()], cpus: None }
}

fn never_waited(readings: Vec<Reading>) -> bool {
    readings.iter().all(|reading| reading.running > 0 && reading.running == reading.enabled)
}

fn on_cpu<T: Send>(cpu: u32, trial: impl FnOnce() -> T + Send) -> Option<T> {
    let pinned = || system::pin_to_cpu(cpu).ok().map(|()| trial());
    std::thread::scope(|scope| scope.spawn(pinned).join().ok().flatten())
}

/// Each event's count over a small workload. `None` if any fails to open.
fn count(groups: &[Group], cpu: u32) -> Option<Vec<Reading>> {
    let mut fds = Vec::new();
    for mut group in groups.iter().cloned() {
        for event in &mut group.events {
            event.attr.flags.remove(AttrFlags::INHERIT | AttrFlags::EXCLUDE_USER);
            event.attr.flags.insert(AttrFlags::EXCLUDE_KERNEL);
        }
        fds.extend(group.open(Scope::CALLER, cpu).ok()?);
    }
    let read = |fd: &PerfFd| fd.read().ok().flatten().unwrap_or_default();
    let before: Vec<Reading> = fds.iter().map(read).collect();
    // Allocation, branches, loads and stores, so that the common events all happen.
    black_box((0..2000).map(|n| black_box(n).to_string()).collect::<Vec<_>>());
    Some(fds.iter().zip(before).map(|(fd, before)| read(fd).since(before)).collect())
}
