//! Flame graphs as SVG files that need nothing else, and can zoom and search in a browser.

mod svg;
mod tree;

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::io::Write;

use anyhow::{Context, Result};
use rustc_hash::FxBuildHasher;

use super::format::{Encoding, Exporter};
use crate::base::values;
use crate::profile::{Options, Profile, Totals, Unit};
use crate::views::web::{Colour, Kind, WAITING, notes};

pub use svg::{Look, Picture};
pub use tree::{Layout, Node, Tree};

/// Frames below this share, in percent, are too narrow to be worth their bytes.
pub const DEFAULT_PERCENT_LIMIT: f64 = 0.01;

#[derive(clap::Args)]
pub struct FlameGraph {
    /// flamegraph: the heading [default: the recording's name]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,

    /// flamegraph: begin at the sampled functions, with their callers beneath
    #[arg(long)]
    bottom_up: bool,

    /// flamegraph: leave out frames below this share
    #[arg(long, value_name = "PERCENT", default_value_t = DEFAULT_PERCENT_LIMIT, value_parser = values::percent)]
    percent_limit: f64,
}

impl Exporter for FlameGraph {
    const NAME: &str = "flamegraph";
    const ABOUT: &str = "An SVG with zoom and search";
    const ENDINGS: &[&str] = &[".svg"];
    const ENCODING: Encoding = Encoding::Text;

    fn write(self, profile: Profile, out: &mut dyn Write) -> Result<()> {
        draw(&Totals::read(&profile)?, &profile.options, &self, out)
    }
}

/// Draws the first event that has samples.
fn draw(totals: &Totals, options: &Options, style: &FlameGraph, out: &mut dyn Write) -> Result<()> {
    let tables = &totals.tables;
    let id = totals.events().next().context("there are no samples to draw")?;
    totals.warn_of_other_events(id);
    let layout =
        Layout { show_threads: true, split_libraries: true, is_bottom_up: style.bottom_up };
    // The two sides are time on the CPU and time off it.
    let tree = Tree::new(totals, id, layout, |group| usize::from(group.is_off_cpu));

    let (event, total) = (&tables[id], tree.root().both());
    let look = |node: &Node| {
        let (sum, waiting) = (node.both(), node.sides[1]);
        let percent = 100.0 * sum.share_of(&total);
        let mut details =
            format!("{percent:.2}%, {}, {} samples", amount(sum.weight, event.unit), sum.samples);
        if waiting.weight != 0 {
            details += &format!(", {:.0}% of it off the CPU", 100.0 * waiting.share_of(&sum));
        }
        Look { colour: colour(node), details, waiting: waiting.share_of(&sum), shares: None }
    };
    let is_drawn = |&kind: &Kind| tree.nodes().iter().any(|it| it.label.kind == Some(kind));
    let kinds = Kind::ALL.into_iter().filter(is_drawn).map(|it| (it.label(), it.tint()));
    let waiting = (tree.root().sides[1].weight != 0).then_some(("Off the CPU", WAITING));
    let inputs = match &tables.inputs[..] {
        [only] => only.metadata.name.clone(),
        all => format!("{} recordings", all.len()),
    };
    let mut subtitle = format!(
        "{}: {} in {} samples",
        event.name,
        amount(total.weight, event.unit),
        total.samples
    );
    let lost = tables.inputs.iter().fold(0u64, |sum, input| sum.saturating_add(input.lost_samples));
    if lost != 0 {
        subtitle += &format!(", and {lost} lost");
    }
    subtitle.extend(tables.warnings().map(|warning| format!("; {warning}")));
    let of_inputs =
        BTreeSet::from_iter(tables.inputs.iter().flat_map(|it| notes::of_input(&it.metadata)));
    let notes = of_inputs.into_iter().cloned().chain(notes::filters(options));
    subtitle.extend(notes.map(|note| format!("; {note}")));
    let picture = Picture {
        title: style.title.as_deref().unwrap_or(&inputs),
        subtitle: &subtitle,
        key: &Vec::from_iter(kinds.chain(waiting)),
        percent_limit: style.percent_limit,
        width: &|node| node.both().share_of(&total),
        look: &look,
    };
    Ok(picture.write(&tree, out)?)
}

/// The kind of code picks the hue, and the name a shade of it, so that neighbours stand apart.
fn colour(node: &Node) -> Colour {
    const PALEST: f64 = 0.24;
    let Some(kind) = node.label.kind else { return Kind::Unknown.tint() };
    let shade = FxBuildHasher.hash_one(&*node.label.name) % 101;
    blend(kind.tint(), [255; 3], PALEST * shade as f64 / 100.0)
}

/// The colour that is `part` of the way between two.
pub fn blend(from: Colour, to: Colour, part: f64) -> Colour {
    std::array::from_fn(|i| (f64::from(from[i]) * (1.0 - part) + f64::from(to[i]) * part) as u8)
}

/// A weight, in the largest unit that it has one of.
pub fn amount(weight: u64, unit: Unit) -> String {
    let (step, names): (f64, &[&str]) = match unit {
        Unit::Nanoseconds => (1000.0, &["ns", "µs", "ms", "s"]),
        Unit::Bytes | Unit::HeapBytes => (1024.0, &["B", "KiB", "MiB", "GiB"]),
        Unit::HeapBlocks => (1000.0, &["blocks", "k blocks", "M blocks", "G blocks"]),
        Unit::Count => (1000.0, &["events", "k events", "M events", "G events"]),
    };
    let power =
        (1..names.len()).take_while(|&power| weight as f64 >= step.powi(power as i32)).count();
    let decimals = if power == 0 { 0 } else { 2 };
    format!("{:.decimals$} {}", weight as f64 / step.powi(power as i32), names[power])
}
