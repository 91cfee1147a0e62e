//! Thread states, as the `sched_switch` and `sched_waking` events that would have caused them.
//!
//! A CPU is idle whenever no recorded thread has it. A thread is stopped, in state T, whenever the
//! recording or its filters say nothing of it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::proto::{FtraceBundle, FtraceEvent, Packet, SchedSwitch, SchedWaking};
use super::writer::Writer;
use crate::profile::{Sample, State, Tables, TaskId, ThreadId, Wait, Waker};

/// Values of `prev_state`.
const RUNNABLE: i64 = 0;
const STOPPED: i64 = 4;
const DEAD: i64 = 16;

const IN_INTERRUPT: u32 = 0x08;
const EVENTS_PER_BUNDLE: usize = 1000;

/// Of those at one time, the earlier kind comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Leave(i64),
    /// It is in this state from now on, though it has not just run.
    Become(i64),
    /// By this thread, or an interrupt.
    Wake(Option<ThreadId>),
    Enter,
}

fn prev_state(state: State) -> i64 {
    match state {
        State::Running | State::Runnable => RUNNABLE,
        State::Sleeping | State::Blocked => 1,
        State::Io => 2,
    }
}

/// Each with its time, CPU and thread, in order.
fn changes(waits: &[(Sample, Wait)], tables: &Tables) -> Vec<(u64, Change, u32, ThreadId)> {
    let (runs, tid) = (&tables.inputs[0].runs, |thread: ThreadId| tables[thread].tid);
    let end_of = |sample: &Sample| sample.time.saturating_add(sample.weight);
    let mut states: BTreeMap<(TaskId, u64), i64> = waits
        .iter()
        .map(|(it, wait)| ((tid(it.thread), it.time), prev_state(wait.state)))
        .collect();
    let starts = BTreeSet::from_iter(
        states.keys().copied().chain(runs.iter().map(|it| (tid(it.thread), it.time.start))),
    );
    let mut changes = Vec::new();
    for run in runs {
        let unseen = if run.ends_in_exit { DEAD } else { STOPPED };
        let state = states.remove(&(tid(run.thread), run.time.end)).unwrap_or(unseen);
        changes.push((run.time.start, Change::Enter, run.cpu, run.thread));
        changes.push((run.time.end, Change::Leave(state), run.cpu, run.thread));
    }
    for (sample, wait) in waits {
        let next = (tid(sample.thread), end_of(sample));
        if !starts.contains(&next) {
            changes.push((next.1, Change::Become(STOPPED), sample.cpu.unwrap_or(0), sample.thread));
        } else if let Some(Waker { thread, cpu, .. }) = wait.waker {
            states.remove(&next);
            changes.push((next.1, Change::Wake(thread), cpu, sample.thread));
        }
    }
    for (sample, _) in waits {
        let state = states.remove(&(tid(sample.thread), sample.time));
        changes.extend(
            state.map(|it| {
                (sample.time, Change::Become(it), sample.cpu.unwrap_or(0), sample.thread)
            }),
        );
    }
    changes.sort();
    changes
}

pub fn write(waits: &[(Sample, Wait)], tables: &Tables, writer: &mut Writer) -> io::Result<()> {
    let tid = |thread: Option<ThreadId>| thread.map_or(0, |it| tables[it].tid.id);
    let name =
        |thread: Option<ThreadId>| Some(thread.map_or("swapper", |it| &tables[it].name).to_owned());
    // By CPU, who has it, and its events.
    let mut cpus: BTreeMap<u32, (Option<ThreadId>, Vec<FtraceEvent>)> = BTreeMap::new();
    for (time, change, cpu, thread) in changes(waits, tables) {
        let (timestamp, thread) = (Some(writer.boot_time(time)), Some(thread));
        let (current, events) = cpus.entry(cpu).or_default();
        let event =
            |by| FtraceEvent { timestamp, tid: Some(tid(by) as u32), ..FtraceEvent::default() };
        let switch = |prev, state, next| {
            let (prev_tid, next_tid) = (Some(tid(prev)), Some(tid(next)));
            let switch = SchedSwitch {
                prev_comm: name(prev),
                prev_tid,
                prev_state: Some(state),
                next_comm: name(next),
                next_tid,
            };
            FtraceEvent { switch: Some(switch), ..event(prev) }
        };
        match change {
            Change::Enter => {
                events.push(switch(std::mem::replace(current, thread), RUNNABLE, thread))
            }
            Change::Leave(state) if tid(*current) == tid(thread) => {
                *current = None;
                events.push(switch(thread, state, None));
            }
            // Only a switch can set a state, so the thread runs for no time.
            Change::Leave(state) | Change::Become(state) => {
                events
                    .extend([switch(*current, RUNNABLE, thread), switch(thread, state, *current)]);
            }
            Change::Wake(waker) => events.push(FtraceEvent {
                waking: Some(SchedWaking {
                    comm: name(thread),
                    tid: Some(tid(thread)),
                    target_cpu: Some(cpu as i32),
                }),
                common_flags: Some(if waker.is_none() { IN_INTERRUPT } else { 0 }),
                ..event(waker)
            }),
        }
    }
    for (cpu, (_, events)) in cpus {
        let mut events = events.into_iter().peekable();
        while events.peek().is_some() {
            let bundle = FtraceBundle {
                cpu: Some(cpu),
                events: events.by_ref().take(EVENTS_PER_BUNDLE).collect(),
            };
            writer.write(Packet { ftrace: Some(bundle), ..Packet::default() })?;
        }
    }
    Ok(())
}
