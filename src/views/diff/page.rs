//! A comparison as an HTML report.

use std::io::Write;

use anyhow::{Context, Result};

use super::Comparison;
use super::recordings::UNKNOWN_NAME;
use super::runs::Basis;
use super::statistics::{FALSE_ROWS, critical};
use crate::profile::{Key, Profile};
use crate::views::html::{self, ComparedEvent, ComparedRun, Sides};

impl Comparison<'_> {
    /// `profile` is the one that was compared.
    pub fn write_page(&self, mut profile: Profile, out: &mut dyn Write) -> Result<()> {
        let (totals, _, costs) =
            self.samples.as_ref().context("the results of stat have no stacks to show")?;
        profile.options.naming.unknown = UNKNOWN_NAME;
        profile.options.has_warned = true;
        let by_freedom = |false_alarms| {
            Vec::from_iter((0..costs.runs.len() - 1).map(|it| critical(false_alarms, it as f64)))
        };
        let events = self.sections.iter().map(|section| ComparedEvent {
            name: section.event.clone(),
            total: by_freedom(section.total.false_alarms),
            row: by_freedom(section.rows.first().map_or(FALSE_ROWS, |it| it.cost.false_alarms)),
            frame: by_freedom(FALSE_ROWS / totals.tables.stacks.iter().count().max(1) as f64),
        });
        let runs = costs.runs.iter().map(|run| ComparedRun { side: run.side, scale: run.scale });
        let obstacle =
            self.obstacle.iter().map(|it| format!("Costs cannot be compared, since {it}"));
        let sides = Sides {
            names: self.config.names.clone(),
            notes: [
                format!("Basis: {}", self.method()),
                "Each lane has the base above the new side".into(),
            ]
            .into_iter()
            .chain(obstacle)
            .collect(),
            by_shares: self.by_shares && !costs.is_memory,
            is_per_second: self.basis == Basis::Second,
            is_memory: costs.is_memory,
            splits_libraries: self.keys.contains(&Key::Library),
            runs: runs.collect(),
            events: events.collect(),
        };
        let config = html::Config {
            join_namesakes: true,
            min_function_share: Some(self.config.percent_limit / 100.0),
            comparison: Some(sides),
            ..html::Config::default()
        };
        html::write(profile, &config, out)
    }
}
