//! Weighing the samples that `record --trace-offcpu` takes as threads leave the CPU.

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use crate::profile::{Facts, Item};

/// Which samples of a `--trace-offcpu` recording to show.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum OffCpuMode {
    /// Both kinds, as one event
    #[default]
    #[value(name = "mixed-on-off-cpu")]
    Mixed,
    /// Both kinds, each as its own event
    #[value(name = "on-off-cpu")]
    Apart,
    /// Time spent running
    OnCpu,
    /// Time spent waiting
    OffCpu,
}

/// Holds each waiting thread's sample, a `T`, until the thread is seen to run again.
pub struct OffCpu<T> {
    mode: OffCpuMode,
    /// The event whose samples begin a wait. Without one, every sample is shown as it is.
    sched_switch: Option<usize>,
    waiting: FxHashMap<u32, (u64, T)>,
}

impl<T> OffCpu<T> {
    pub fn new(facts: &Facts, mode: Option<OffCpuMode>) -> Result<OffCpu<T>> {
        ensure!(
            mode.is_none() || facts.has_off_cpu_time(),
            "--trace-offcpu needs a recording made with --trace-offcpu, which {} is not",
            facts.name
        );
        facts.check_off_cpu_clock()?;
        let sched_switch = facts.off_cpu_event()?;
        Ok(OffCpu { mode: mode.unwrap_or_default(), sched_switch, waiting: FxHashMap::default() })
    }

    /// Whether the samples of `event` begin a wait.
    pub fn is_wait(&self, event: usize) -> bool {
        self.sched_switch == Some(event)
    }

    /// Whether the samples of `event` are wanted.
    pub fn shows(&self, event: usize) -> bool {
        match self.mode {
            OffCpuMode::OnCpu => !self.is_wait(event),
            OffCpuMode::OffCpu => self.is_wait(event),
            OffCpuMode::Apart | OffCpuMode::Mixed => true,
        }
    }

    /// The event that the samples of `event` count for.
    pub fn shown_event(&self, event: usize) -> usize {
        if self.is_wait(event) && self.mode == OffCpuMode::Mixed { 0 } else { event }
    }

    pub fn begin_wait(&mut self, tid: u32, time: u64, sample: T) {
        self.waiting.insert(tid, (time, sample));
    }

    /// If `item` shows a waiting thread running, the sample that it left with and how long ago.
    #[inline]
    pub fn end_wait(&mut self, item: &Item) -> Option<(T, u64)> {
        self.sched_switch?;
        let (tid, time) = match *item {
            Item::Sample(ref sample) => (sample.tid, sample.time),
            Item::Filtered { tid, time } | Item::Switch { tid, time, is_on: true } => (tid, time),
            _ => return None,
        };
        let (start, sample) = self.waiting.remove(&tid)?;
        Some((sample, time.saturating_sub(start).max(1)))
    }
}
