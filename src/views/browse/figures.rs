//! The columns of costs with which every list begins.

use ratatui_core::layout::Rect;
use ratatui_core::style::Style;

use super::calls::{Cost, NEW, Sides};
use super::canvas::{BOLD, Canvas, DIM, GREEN, PLAIN, RED, YELLOW, split};
use crate::base::screen::Key;
use crate::base::terminal::Paint;
use crate::base::text::with_commas;
use crate::profile::Unit;
use crate::views::diff::Pair;
use crate::views::export::flamegraph;
use crate::views::report::graph::percent;

#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    Own,
    Total,
}

impl Measure {
    pub fn of(self, cost: &Cost) -> &Sides {
        if self == Measure::Own { &cost.own } else { &cost.total }
    }

    pub fn title(self) -> &'static str {
        if self == Measure::Own { "Self" } else { "Total" }
    }
}

pub struct Figures<'a> {
    /// Judges changes, if there are two recordings.
    pub pair: Option<&'a Pair>,
    /// The weight that counts as 100%.
    pub whole: u64,
    pub unit: Unit,
    /// What the list is ordered by. Of two recordings, only this is shown.
    pub main: Measure,
    pub shows_both: bool,
    /// Whether to show weights in place of shares.
    pub shows_amounts: bool,
}

impl Figures<'_> {
    fn measures(&self) -> Vec<Measure> {
        if self.shows_both { vec![Measure::Own, Measure::Total] } else { vec![self.main] }
    }

    fn put(&self, canvas: &mut Canvas, line: &mut Rect, text: &str, style: Style) -> Rect {
        let width = if self.shows_amounts { 11 } else { 7 } + usize::from(self.pair.is_some());
        canvas.put(line, &format!("{text:>width$} "), style)
    }

    /// With `is_sortable`, a click on the other measure's title sorts by it.
    pub fn titles(&self, canvas: &mut Canvas, line: &mut Rect, is_sortable: bool) {
        if self.pair.is_some() {
            for title in ["Before", "After", self.main.title()] {
                self.put(canvas, line, title, BOLD);
            }
            canvas.put(line, "±", BOLD);
        } else {
            for measure in self.measures() {
                let is_choice = is_sortable && self.shows_both;
                let mark = if is_choice && measure == self.main { "↓" } else { "" };
                let area = self.put(canvas, line, &format!("{mark}{}", measure.title()), BOLD);
                canvas
                    .buttons
                    .extend((is_choice && measure != self.main).then_some((area, Key::Char('c'))));
            }
        }
        split(line, 1);
    }

    /// A line without samples, such as a heading, has blanks.
    pub fn draw(&self, canvas: &mut Canvas, line: &mut Rect, cost: &Cost) {
        let Figures { pair, whole, .. } = *self;
        let is_blank = cost.total.iter().all(|sum| sum.samples == 0);
        let mut put =
            |text: String, style| self.put(canvas, line, if is_blank { "" } else { &text }, style);
        if let Some(pair) = pair {
            let (sides, change) = (self.main.of(cost), pair.change(self.main.of(cost)));
            for (sum, scaled) in sides.iter().zip([change.before, change.after]) {
                put(self.figure(sum.weight, change.percent_of(scaled)), PLAIN);
            }
            let style = match change.difference() {
                _ if change.is_noise() => DIM,
                0.0.. => RED.bold(),
                _ => GREEN.bold(),
            };
            put(format!("{:+.2}%", change.percent()), style);
            canvas.put(line, if change.is_noise() && !is_blank { "~" } else { " " }, DIM);
        } else {
            for measure in self.measures() {
                let weight = measure.of(cost)[NEW].weight;
                let percent = percent(weight, whole);
                put(self.figure(weight, percent), heat(percent));
            }
        }
        split(line, 1);
    }

    fn figure(&self, weight: u64, percent: f64) -> String {
        match self.unit {
            _ if !self.shows_amounts => format!("{percent:.2}%"),
            Unit::Count | Unit::HeapBlocks if weight < 1_000_000_000 => with_commas(weight),
            Unit::Count | Unit::HeapBlocks => format!("{:.2} G", weight as f64 / 1e9),
            unit => flamegraph::amount(weight, unit),
        }
    }

    /// What puts a row ahead of others: its weight, or a real change and its size.
    pub fn rank(&self, cost: &Cost) -> (u64, u64) {
        match self.pair.map(|pair| pair.change(self.main.of(cost))) {
            // The bits of positive numbers are in their order.
            Some(change) => (u64::from(!change.is_noise()), change.percent().abs().to_bits()),
            None if self.main == Measure::Own => (cost.own[NEW].weight, cost.total[NEW].weight),
            None => (cost.total[NEW].weight, cost.own[NEW].weight),
        }
    }
}

fn heat(percent: f64) -> Style {
    match Paint::of_percent(percent) {
        Paint::Red => RED.bold(),
        Paint::Yellow => YELLOW,
        Paint::Dim => DIM,
        _ => PLAIN,
    }
}
