//! The columns of `report`, which scripts know by name and position.

use super::graph::percent;
use super::rows::{Row, Rows};
use super::tally::Weight;
use super::{Config, Format, SortKey, Style, heap};
use crate::profile::{EventInfo, Facts, Tables};

/// Which of a row's weights a column shows.
#[derive(Clone, Copy)]
pub enum Scope {
    /// Its own, in a table that has no other.
    Only,
    Own,
    WithChildren,
}

#[derive(Clone, Copy)]
pub enum Column {
    Share(Scope),
    /// The period in place of the share.
    Period(Scope),
    /// A heap's bytes or blocks.
    Amount(Scope),
    Samples,
    EventCount(Scope),
    /// The count of one of the events that `--add-counter` reads.
    Counter(Scope, usize),
    Key(SortKey),
    EventName,
}

impl Column {
    pub fn all(facts: &Facts, config: &Config) -> Vec<Column> {
        let scopes = if config.shows_children {
            &[Scope::WithChildren, Scope::Own][..]
        } else {
            &[Scope::Only]
        };
        let each = |column: fn(Scope) -> Column| scopes.iter().copied().map(column);
        let mut columns: Vec<_> =
            each(if config.shows_periods { Column::Period } else { Column::Share }).collect();
        if facts.heap.is_some() {
            columns =
                scopes.iter().flat_map(|&it| [Column::Amount(it), Column::Share(it)]).collect();
        }
        columns.extend(config.shows_sample_count.then_some(Column::Samples));
        if config.shows_event_count && facts.events.iter().any(EventInfo::is_counter_only) {
            columns.extend(
                (0..facts.events.len()).flat_map(|event| {
                    scopes.iter().map(move |&scope| Column::Counter(scope, event))
                }),
            );
        } else if config.shows_event_count {
            columns.extend(each(Column::EventCount));
        }
        columns.extend(config.keys.iter().copied().map(Column::Key));
        let has_counts = config.shows_event_count || facts.heap.is_some();
        if matches!(config.format, Format::Table(Style::Csv { .. })) && !has_counts {
            columns.extend(each(Column::EventCount).chain([Column::EventName]));
        }
        columns
    }

    pub fn title(self, facts: &Facts) -> String {
        let pick = |scope: Scope, titles: [&str; 3]| titles[scope as usize].to_owned();
        let counts = ["EventCount", "SelfEventCount", "AccEventCount"];
        match self {
            Column::Amount(scope) => {
                pick(scope, ["", "Self ", "Children "]) + facts.heap.as_ref().map_or("", heap::unit)
            }
            Column::Share(Scope::Only) if facts.heap.is_some() => "Share".into(),
            Column::Share(scope) | Column::Period(scope) => {
                pick(scope, ["Overhead", "Self", "Children"])
            }
            Column::Samples => "Sample".into(),
            Column::EventCount(scope) => pick(scope, counts),
            Column::Counter(scope, event) => {
                format!("{}_{}", pick(scope, counts), facts.events[event].name)
            }
            Column::Key(key) => key.title().into(),
            Column::EventName => "EventName".into(),
        }
    }

    pub fn cell(self, row: &Row, rows: &Rows, event: &EventInfo, tables: &Tables) -> String {
        let weight = |scope| -> &Weight {
            match scope {
                Scope::Only | Scope::Own => &row.own,
                Scope::WithChildren => &row.with_children,
            }
        };
        match self {
            Column::Share(scope) => {
                format!("{:.2}%", percent(weight(scope).period, rows.total.period))
            }
            Column::Period(scope) | Column::Amount(scope) | Column::EventCount(scope) => {
                weight(scope).period.to_string()
            }
            Column::Samples => row.own.samples.to_string(),
            Column::Counter(scope, event) => {
                weight(scope).counts.get(event).unwrap_or(&0).to_string()
            }
            Column::Key(key) => row.key.value(key, tables).to_string(),
            Column::EventName => event.title().into(),
        }
    }
}
