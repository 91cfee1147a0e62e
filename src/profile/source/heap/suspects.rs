//! Finding the stacks that hold more at each snapshot than at the one before.

use rustc_hash::FxHashMap;

use super::snapshots::Snapshots;
use crate::profile::sample::Block;
use crate::profile::sample::RawSample;
use crate::profile::stacks::StackId;
use crate::profile::tables::{Tables, TaskId};

/// A stack in one process, whichever thread it was on.
type Site = (TaskId, StackId);

#[derive(Default)]
pub struct Suspects {
    /// What a site had gained by a snapshot since the one before, where anything changed.
    gains: FxHashMap<(Site, usize), i64>,
    verdicts: FxHashMap<Site, bool>,
}

impl Suspects {
    pub fn add(
        &mut self,
        sample: &RawSample,
        block: &Block,
        snapshots: &Snapshots,
        tables: &Tables,
    ) {
        let [born, freed] = [sample.time, block.freed].map(|time| snapshots.first_from(time));
        if born != freed {
            let site = (tables[sample.thread].pid, sample.stack);
            let bytes = block.bytes.min(i64::MAX as u64) as i64;
            for (snapshot, change) in [(born, bytes), (freed, -bytes)] {
                let gain = self.gains.entry((site, snapshot)).or_default();
                *gain = gain.saturating_add(change);
            }
        }
    }

    /// Whether the stack of `sample` is one, once every sample has been added.
    pub fn include(&mut self, sample: &RawSample, snapshots: &Snapshots, tables: &Tables) -> bool {
        let site = (tables[sample.thread].pid, sample.stack);
        let grew = |snapshot| self.gains.get(&(site, snapshot)).is_some_and(|&gain| gain > 0);
        *self.verdicts.entry(site).or_insert_with(|| snapshots.compared().skip(1).all(grew))
    }
}
