//! Working out the state and the waker of each wait, from the scheduler's events.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::metadata::{EventInfo, Metadata};
use super::source::{Step, Switch};
use super::state::State;
use super::wait::Waker;
use crate::base::ranges::Ranges;
use crate::events::Field;

/// A waker may get to a thread that is still on its way off the CPU, but not earlier than this.
const LONGEST_SWITCH: u64 = 100_000;

pub struct Scheduler {
    prev_state: Option<Field>,
    /// Whether the recording marks every uninterruptible wait some other way.
    marks_io: bool,
    losses: Ranges,
    /// By tid, what has been seen since it last came onto a CPU.
    threads: FxHashMap<u32, Seen>,
}

#[derive(Default)]
struct Seen {
    is_preempted: bool,
    is_uninterruptible: bool,
    waker: Option<Waker>,
}

impl Scheduler {
    pub fn new(metadata: &Metadata, sched_switch: &EventInfo, losses: Ranges) -> Scheduler {
        let format = sched_switch.format.as_ref().filter(|_| sched_switch.has_fields());
        Scheduler {
            prev_state: format.and_then(|it| it.field("prev_state")).cloned(),
            marks_io: metadata.has_wakers(),
            losses,
            threads: FxHashMap::default(),
        }
    }

    pub fn follow(&mut self, step: &Step) {
        match *step {
            Step::Switch { tid, switch: Switch::Out { is_preempted }, .. } => {
                self.threads.entry(tid).or_default().is_preempted = is_preempted;
            }
            Step::Uninterruptible { tid } => {
                self.threads.entry(tid).or_default().is_uninterruptible = true
            }
            Step::Wakeup { tid, waker } => self.threads.entry(tid).or_default().waker = Some(waker),
            _ => {}
        }
    }

    /// Notes that the thread runs again, or has gone.
    pub fn forget(&mut self, tid: u32) {
        self.threads.remove(&tid);
    }

    /// The state in which `wait` began, and what woke the thread. `raw` is its `sched_switch`'s.
    pub fn explain(&mut self, tid: u32, wait: &Range<u64>, raw: &[u8]) -> (State, Option<Waker>) {
        let seen = self.threads.remove(&tid).unwrap_or_default();
        let is_whole = !self.losses.overlaps(wait);
        let state = match self.prev_state.as_ref().and_then(|field| field.integer(raw)) {
            Some(bits) => State::from_prev_state(bits),
            None if seen.is_preempted => State::Runnable,
            None if seen.is_uninterruptible => State::Io,
            None if self.marks_io && is_whole => State::Sleeping,
            None => State::Blocked,
        };
        // Across a loss, this may be two waits, and the wake-up the other's.
        let is_ours = |it: &Waker| is_whole && it.time.saturating_add(LONGEST_SWITCH) >= wait.start;
        (state, seen.waker.filter(|it| state != State::Runnable && is_ours(it)))
    }
}
