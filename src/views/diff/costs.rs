//! From the samples of some code in each run to the change in its cost and its share.

use super::statistics::{Change, Moments};
use crate::profile::Sum;

/// One event's totals in each run, against which its parts are measured.
pub struct Costs {
    pub runs: Vec<RunTotal>,
    pub is_memory: bool,
}

pub struct RunTotal {
    pub side: usize,
    pub sum: Sum,
    /// What turns its weights into costs.
    pub scale: f64,
}

impl Costs {
    /// A sum for each run, to be filled in.
    pub fn zeros(&self) -> Vec<Sum> {
        vec![Sum::default(); self.runs.len()]
    }

    pub fn wholes(&self) -> Vec<Sum> {
        self.runs.iter().map(|run| run.sum).collect()
    }

    /// `parts` has a sum for each run, as it does below.
    pub fn by_side(&self, parts: &[Sum]) -> [Sum; 2] {
        let mut sides = [Sum::default(); 2];
        self.runs.iter().zip(parts).for_each(|(run, &part)| sides[run.side].add(part));
        sides
    }

    /// Its percentages are of the base's total. A heap's are of the greater total, as either may be 0.
    pub fn cost(&self, parts: &[Sum], false_alarms: f64) -> Change {
        let [base, new] = self.moments(&self.wholes(), |run| run.scale).map(|it| it.mean);
        let whole = if self.is_memory { base.max(new) } else { base };
        Change::new(self.moments(parts, |run| run.scale), whole, false_alarms)
    }

    /// A heap has only amounts: a leak that is mended makes nothing else grow.
    pub fn share(&self, parts: &[Sum], false_alarms: f64) -> Change {
        if self.is_memory {
            return self.cost(parts, false_alarms);
        }
        Change::new(self.moments(parts, |run| 1.0 / run.sum.weight as f64), 1.0, false_alarms)
    }

    fn moments(&self, parts: &[Sum], scale: impl Fn(&RunTotal) -> f64) -> [Moments; 2] {
        let part: f64 = parts.iter().map(|it| it.weight as f64).sum();
        let usual = part / self.runs.iter().map(|it| it.sum.weight as f64).sum::<f64>();
        let mut sides = [Moments::default(); 2];
        for (run, &part) in self.runs.iter().zip(parts) {
            sides[run.side].add(match self.is_memory {
                true => Moments::of_run(
                    part.weight as f64 * scale(run),
                    part.squares * scale(run).powi(2),
                ),
                false => Moments::of_samples(part, run.sum, usual, scale(run)),
            });
        }
        sides
    }
}
