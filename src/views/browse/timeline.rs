//! Weights by thread and time, gathered along with the sums.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::profile::{EventId, Sample, ThreadId};

/// Beyond this, slices become ten times as long.
const MOST_SLICES: u64 = 1000;

pub struct Timeline {
    /// Where the first slice begins, in nanoseconds from the start of the recording.
    pub origin: u64,
    /// A power of ten.
    pub slice: u64,
    pub weights: FxHashMap<(EventId, ThreadId, u16), u64>,
}

impl Timeline {
    pub fn new(origin: u64) -> Timeline {
        Timeline { origin, slice: 100_000, weights: FxHashMap::default() }
    }

    /// `start` is when the recording began.
    #[inline]
    pub fn add(&mut self, sample: &Sample, start: u64) {
        let time = sample.time.saturating_sub(start).saturating_sub(self.origin);
        if sample.is_off_cpu {
            return self.add_wait(sample, time..time.saturating_add(sample.weight));
        }
        self.reach(time);
        self.charge(sample, time, sample.weight);
    }

    fn add_wait(&mut self, sample: &Sample, mut wait: Range<u64>) {
        self.reach(wait.end);
        while !wait.is_empty() {
            let part = (self.slice - wait.start % self.slice).min(wait.end - wait.start);
            self.charge(sample, wait.start, part);
            wait.start += part;
        }
    }

    #[inline]
    fn charge(&mut self, sample: &Sample, time: u64, weight: u64) {
        let key = (sample.event, sample.thread, (time / self.slice) as u16);
        let sum = self.weights.entry(key).or_default();
        *sum = sum.saturating_add(weight);
    }

    #[inline]
    fn reach(&mut self, time: u64) {
        while time / MOST_SLICES >= self.slice {
            self.slice *= 10;
            for ((event, thread, index), weight) in std::mem::take(&mut self.weights) {
                let sum = self.weights.entry((event, thread, index / 10)).or_default();
                *sum = sum.saturating_add(weight);
            }
        }
    }
}
