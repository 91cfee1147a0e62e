//! How much memory a heap recording's running processes held as time went by.

use crate::profile::heap::Metric;
use crate::profile::{Details, Sample, Tables};

/// About one for every two pixels.
const STEPS: u64 = 500;

#[derive(Default)]
pub struct Held {
    /// By input: when bytes came or went, and how many.
    changes: Vec<Vec<(u64, i64)>>,
}

impl Held {
    pub fn add(&mut self, tables: &Tables, sample: &Sample, details: &Details) {
        let is_counted = |_: &_| *tables[sample.event].name == *Metric::TotalSize.name();
        let Some(block) = details.block.filter(is_counted) else { return };
        self.changes.resize(tables.inputs.len(), Vec::new());
        let bytes = block.bytes.min(i64::MAX as u64) as i64;
        let gone = block.freed.min(block.abandoned);
        self.changes[sample.input].extend([(sample.time, bytes), (gone, -bytes)]);
    }

    pub fn sort(&mut self) {
        self.changes.iter_mut().for_each(|changes| changes.sort_by_key(|&(time, _)| time));
    }

    /// The most that was held in each of some equal steps from `start` to `end`.
    pub fn peaks(&self, input: usize, start: u64, end: u64) -> Vec<i64> {
        let mut changes = self.changes.get(input).into_iter().flatten().peekable();
        let mut level = 0i64;
        let peak = |step: u64| {
            let until =
                start + (u128::from(end - start) * u128::from(step) / u128::from(STEPS)) as u64;
            let mut peak = level;
            while let Some((_, change)) = changes.next_if(|&&(time, _)| time <= until) {
                level = level.saturating_add(*change);
                peak = peak.max(level);
            }
            peak
        };
        (1..=STEPS).map(peak).collect()
    }
}
