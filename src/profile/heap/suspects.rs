//! Finding the stacks that hold more at each snapshot than at the one before.

use rustc_hash::FxHashMap;

use super::Snapshots;
use crate::profile::{Sample, StackId, Stacks};

/// A stack in one process, whichever thread it was on.
type Site = (u32, u32, StackId);

pub struct Suspects<'a> {
    snapshots: &'a Snapshots,
    stacks: Stacks,
    /// What a site had gained by a snapshot since the one before, where anything changed.
    gains: FxHashMap<(Site, usize), i64>,
    verdicts: FxHashMap<Site, bool>,
}

impl<'a> Suspects<'a> {
    pub fn new(snapshots: &'a Snapshots) -> Suspects<'a> {
        let (stacks, gains, verdicts) = Default::default();
        Suspects { snapshots, stacks, gains, verdicts }
    }

    fn site(&mut self, sample: &Sample) -> Site {
        (sample.pid, sample.pid_reuses(), self.stacks.intern(sample.frames))
    }

    pub fn add(&mut self, sample: &Sample) {
        let Some(block) = sample.block else { return };
        let [born, freed] = [sample.time, block.freed].map(|time| self.snapshots.first_from(time));
        if born != freed {
            let (site, bytes) = (self.site(sample), block.bytes.min(i64::MAX as u64) as i64);
            for (snapshot, change) in [(born, bytes), (freed, -bytes)] {
                let gain = self.gains.entry((site, snapshot)).or_default();
                *gain = gain.saturating_add(change);
            }
        }
    }

    /// Whether the stack of `sample` is one, once every sample has been added.
    pub fn include(&mut self, sample: &Sample) -> bool {
        let site = self.site(sample);
        let grew = |snapshot| self.gains.get(&(site, snapshot)).is_some_and(|&gain| gain > 0);
        *self.verdicts.entry(site).or_insert_with(|| self.snapshots.compared().skip(1).all(grew))
    }
}
