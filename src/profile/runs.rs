//! The stretches in which threads were on a CPU.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::section::ThreadId;

#[derive(Clone)]
pub struct Run {
    pub thread: ThreadId,
    pub cpu: u32,
    pub time: Range<u64>,
    pub ends_in_exit: bool,
}

/// Pairs each thread's coming onto a CPU with its leaving.
#[derive(Default)]
pub(super) struct Runs {
    /// By tid, since when it has run and where.
    open: FxHashMap<u32, (u64, u32)>,
    /// By tid, as of its latest sample.
    threads: FxHashMap<u32, ThreadId>,
}

impl Runs {
    pub fn switch_in(&mut self, tid: u32, time: u64, cpu: u32) {
        self.open.insert(tid, (time, cpu));
    }

    /// A thread that was running when the recording began has no switch to show for it.
    pub fn sample(&mut self, tid: u32, thread: ThreadId, time: u64, cpu: u32) {
        self.threads.insert(tid, thread);
        self.open.entry(tid).or_insert((time, cpu));
    }

    pub fn end(&mut self, tid: u32, time: u64, ends_in_exit: bool) -> Option<Run> {
        let thread =
            if ends_in_exit { self.threads.remove(&tid) } else { self.threads.get(&tid).copied() };
        let (start, cpu) = self.open.remove(&tid)?;
        Some(Run { thread: thread?, cpu, time: start..time, ends_in_exit })
    }

    pub fn end_all(&mut self, time: u64) -> Vec<Run> {
        let tids = Vec::from_iter(self.open.keys().copied());
        tids.into_iter().filter_map(|tid| self.end(tid, time, false)).collect()
    }
}
