//! A comparison as a flame graph: red where a stack grew, and blue where it shrank.

use std::io::Write;

use anyhow::{Context, Result};

use super::Comparison;
use super::costs::{Costs, RunTotal};
use super::statistics::FALSE_ROWS;
use crate::profile::Key;
use crate::views::export::flamegraph::{
    DEFAULT_PERCENT_LIMIT, Layout, Look, Node, Picture, Tree, blend,
};
use crate::views::web::Colour;

const UNCHANGED: Colour = [218, 220, 224];

/// The colours of the least and the greatest change.
const GROWN: [Colour; 2] = [[255, 205, 200], [245, 95, 85]];
const SHRUNK: [Colour; 2] = [[200, 220, 255], [90, 150, 245]];

impl Comparison<'_> {
    /// Draws the first event.
    pub fn draw(&self, out: &mut dyn Write) -> Result<()> {
        let (totals, event, costs) =
            self.samples.as_ref().context("the results of stat have no stacks to draw")?;
        let (section, wholes) = (&self.sections[0], self.sections[0].sums);
        totals.warn_of_other_events(*event);
        let layout = Layout {
            show_threads: self.config.keys.contains(&Key::Thread),
            split_libraries: self.config.keys.contains(&Key::Library),
            is_bottom_up: false,
        };
        let tree = Tree::new(totals, *event, layout, |group| costs.runs[group.input as usize].side);
        // A tree sums each side's runs, so each node is given the run-to-run noise of the total.
        let side = |side: usize| {
            let mean = [section.total.before, section.total.after][side];
            RunTotal { side, sum: wholes[side], scale: mean / wholes[side].weight.max(1) as f64 }
        };
        let costs = Costs { runs: vec![side(0), side(1)], is_memory: costs.is_memory };
        let change = |node: &Node| {
            let false_alarms = FALSE_ROWS / tree.nodes().len() as f64;
            if self.by_shares {
                return costs.share(&node.sides, false_alarms);
            }
            let mut cost = costs.cost(&node.sides, false_alarms);
            cost.noise = cost.noise.max(section.total.noise * node.sides[0].share_of(&wholes[0]));
            cost
        };
        let real = tree.nodes().iter().map(change).filter(|change| !change.is_noise());
        let greatest = real.map(|change| change.percent().abs()).fold(0.0, f64::max);
        let shares = |node: &Node| [0, 1].map(|side| node.sides[side].share_of(&wholes[side]));
        let look = |node: &Node| {
            let change = change(node);
            let ([before, after], points) = (self.ends(section, &change), change.percent());
            let [least, most] = if points > 0.0 { GROWN } else { SHRUNK };
            let (colour, remark) = match change.is_noise() {
                true => (UNCHANGED, ", within noise"),
                false => (blend(least, most, points.abs() / greatest), ""),
            };
            let details = format!("{before} to {after} ({points:+.2}%{remark})");
            Look { colour, details, waiting: 0.0, shares: Some(shares(node)) }
        };
        let ([base, new], event) = (&self.config.names, &section.event);
        let warnings: String = self.warnings.iter().map(|it| format!("; {it}")).collect();
        let basis = self.basis_name();
        let picture = Picture {
            title: &format!("{base} to {new}"),
            subtitle: &format!("{event}, by {basis}{warnings}"),
            key: &[("Grew", GROWN[1]), ("Shrank", SHRUNK[1]), ("Within noise", UNCHANGED)],
            percent_limit: self.config.percent_limit.max(DEFAULT_PERCENT_LIMIT),
            // The mean of both shares, so that code that went away is drawn as well as new code.
            width: &|node| shares(node).iter().sum::<f64>() / 2.0,
            look: &look,
        };
        Ok(picture.write(&tree, out)?)
    }
}
