//! The judgement of `diff`, for a view that sums two recordings itself.

use super::costs::{Costs, RunTotal};
use super::runs::{self, Basis, Run};
use super::statistics::{Change, FALSE_ROWS};
use crate::profile::{Input, Sum};

pub struct Pair {
    costs: Costs,
    /// `None` if only shares can be compared.
    basis: Option<Basis>,
    false_alarms: f64,
}

impl Pair {
    /// `inputs` are the base and the new recording, whose samples come to `wholes`. The more `rows`
    /// are judged, the more it takes for one to count as changed.
    pub fn new(inputs: &[Input], wholes: [Sum; 2], is_memory: bool, rows: usize) -> Pair {
        let mut runs = [0, 1].map(|side| Run::of_recording(&inputs[side], side));
        let (basis, obstacle) = runs::recorded_basis(&mut runs, None, is_memory);
        let scales = runs.each_ref().map(|run| run.scale(basis).ok());
        let has_costs = obstacle.is_none() && scales.iter().all(Option::is_some);
        let total =
            |side: usize| RunTotal { side, sum: wholes[side], scale: scales[side].unwrap_or(1.0) };
        Pair {
            costs: Costs { runs: vec![total(0), total(1)], is_memory },
            basis: has_costs.then_some(basis),
            false_alarms: FALSE_ROWS / rows.max(1) as f64,
        }
    }

    /// Of some code, by its sums in the two recordings.
    pub fn change(&self, parts: &[Sum; 2]) -> Change {
        match self.basis {
            Some(_) => self.costs.cost(parts, self.false_alarms),
            None => self.costs.share(parts, self.false_alarms),
        }
    }

    /// How the total changed, and by what measure.
    pub fn describe(&self) -> String {
        let percent = self.costs.cost(&self.costs.wholes(), self.false_alarms).percent();
        match self.basis {
            Some(Basis::Run) => format!("{percent:+.2}% a run"),
            Some(Basis::Second) => format!("{percent:+.2}% a second"),
            None => "by shares".into(),
        }
    }
}
