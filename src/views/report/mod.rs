//! `report`: the table of where time went, and its call graphs.

mod columns;
mod config;
pub(super) mod graph;
pub(super) mod json;
mod rows;
#[cfg(perf_events)]
mod snapshot;
pub(super) mod text;

use std::io::Write;

use anyhow::Result;

use crate::profile::{Depth, Profile, Sums};

pub use config::{Config, Direction, Format};
#[cfg(perf_events)]
pub use snapshot::Snapshot;

use rows::{Rows, Section};

/// Prints a table for each event of a profile of one input.
pub fn report(mut profile: Profile, config: &Config, out: &mut dyn Write) -> Result<()> {
    let options = &mut profile.options;
    options.depth = config.depth();
    options.sort_by(&config.keys, config.time_slice);
    let only = options.take_row_filter();
    let (mut reader, mut sums) = (profile.reader()?, Sums::default());
    while let Some(sample) = reader.next_sample()? {
        sums.add(&sample, reader.details());
    }
    let (metadata, tables) = (reader.metadata(), reader.tables());
    let shown = metadata.events.iter().zip(reader.events());
    let sections = Vec::from_iter(shown.filter_map(|(info, &event)| {
        let rows = Rows::new(sums.of_event(event?), &tables.stacks, tables, &only, config);
        Some(Section { info, unit: tables[event?].unit, rows })
    }));
    if config.depth() == Depth::Stack && !metadata.has_stacks() {
        let name = &metadata.name;
        log::warn!("{name} has no call stacks, so no function has children; record with -g");
    }
    if !only.is_everything() && sections.iter().all(|it| it.rows.shown().next().is_none()) {
        log::warn!("no row is left; --dsos and --symbols take whole names and paths");
    }
    Ok(match &config.format {
        Format::Json => json::print(&reader, &sections, config, out),
        Format::Table(style) => text::print(metadata, &sections, config, style, out),
    }?)
}
