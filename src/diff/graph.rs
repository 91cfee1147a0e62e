//! A comparison as a flame graph: red where a stack's share grew, and blue where it shrank.

use std::io::Write;

use anyhow::Result;

use super::{Change, Comparison, change};
use crate::export::flamegraph::{DEFAULT_PERCENT_LIMIT, Layout, Look, Node, Picture, Tree, blend};
use crate::report::SortKey;

const UNCHANGED: [u8; 3] = [218, 220, 224];

/// The colours of the least and the greatest change.
const GROWN: [[u8; 3]; 2] = [[255, 205, 200], [245, 95, 85]];
const SHRUNK: [[u8; 3]; 2] = [[200, 220, 255], [90, 150, 245]];

impl Comparison<'_> {
    /// Draws the first event.
    pub fn draw(&self, out: &mut dyn Write) -> Result<()> {
        let (event, wholes) = (self.sections[0].event, self.sections[0].totals);
        self.totals.warn_of_other_events(event);
        let layout = Layout {
            shows_threads: self.config.keys.contains(&SortKey::Comm),
            splits_libraries: self.config.keys.contains(&SortKey::Dso),
            is_bottom_up: false,
        };
        let tree = Tree::new(self.totals, event, layout, |group| group.input);
        let change = |node: &Node| change(self.totals, node.sides, wholes, tree.nodes().len());
        let real = tree.nodes().iter().map(change).filter(|change| !change.is_noise());
        let greatest = real.map(|change| change.points().abs()).fold(0.0, f64::max);
        let look = |node: &Node| {
            let change @ Change { before, after, .. } = change(node);
            let points = change.points();
            let [least, most] = if points > 0.0 { GROWN } else { SHRUNK };
            let (colour, remark) = match change.is_noise() {
                true => (UNCHANGED, ", within noise"),
                false => (blend(least, most, points.abs() / greatest), ""),
            };
            Look { colour, details: format!("{before:.2}% to {after:.2}% ({points:+.2}{remark})") }
        };
        let ([base, new], event) = (self.input_names(), &self.totals.catalog[event].name);
        let warnings: String = self.totals.catalog.warnings().map(|it| format!("; {it}")).collect();
        let picture = Picture {
            title: &format!("{base} to {new}"),
            subtitle: &format!("{event}: red grew, blue shrank, grey is within noise{warnings}"),
            percent_limit: self.config.percent_limit.max(DEFAULT_PERCENT_LIMIT),
            // The mean of both shares, so that code that went away is drawn as well as new code.
            width: &|node| {
                (node.sides[0].share_of(&wholes[0]) + node.sides[1].share_of(&wholes[1])) / 2.0
            },
            look: &look,
        };
        Ok(picture.write(&tree, out)?)
    }
}
