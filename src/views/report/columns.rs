//! The columns of `report`, which scripts know by name and position.

use bstr::BString;

use super::config::{Config, Format};
use super::graph::percent;
use super::rows::Rows;
use crate::base::table::Style;
use crate::profile::{EventInfo, Key, Row, Unit};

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
    /// Bytes or blocks of memory.
    Amount(Scope, Unit),
    /// The share, beside an amount.
    ShareOfAmount(Scope),
    Samples,
    EventCount(Scope),
    /// The count of one of the events that `--add-counter` reads.
    Counter(Scope, usize),
    Key(Key),
    EventName,
}

impl Column {
    pub fn all(events: &[EventInfo], unit: Unit, config: &Config) -> Vec<Column> {
        let scopes = if config.show_children {
            &[Scope::WithChildren, Scope::Own][..]
        } else {
            &[Scope::Only]
        };
        let each = |column: fn(Scope) -> Column| scopes.iter().copied().map(column);
        let mut columns: Vec<_> =
            each(if config.show_periods { Column::Period } else { Column::Share }).collect();
        if unit.is_memory() {
            let both = |&scope| [Column::Amount(scope, unit), Column::ShareOfAmount(scope)];
            columns = scopes.iter().flat_map(both).collect();
        }
        columns.extend(config.show_sample_count.then_some(Column::Samples));
        if config.show_event_count && events.iter().any(EventInfo::is_counter_only) {
            columns.extend(
                (0..events.len()).flat_map(|event| {
                    scopes.iter().map(move |&scope| Column::Counter(scope, event))
                }),
            );
        } else if config.show_event_count {
            columns.extend(each(Column::EventCount));
        }
        columns.extend(config.keys.iter().copied().map(Column::Key));
        let has_counts = config.show_event_count || unit.is_memory();
        if matches!(config.format, Format::Table(Style::Csv { .. })) && !has_counts {
            columns.extend(each(Column::EventCount).chain([Column::EventName]));
        }
        columns
    }

    pub fn title(self, events: &[EventInfo]) -> String {
        let pick = |scope: Scope, titles: [&str; 3]| titles[scope as usize].to_owned();
        let counts = ["EventCount", "SelfEventCount", "AccEventCount"];
        match self {
            Column::Amount(scope, unit) => {
                let name = if unit == Unit::HeapBytes { "Bytes" } else { "Blocks" };
                pick(scope, ["", "Self ", "Children "]) + name
            }
            Column::ShareOfAmount(scope) => pick(scope, ["Share", "Self", "Children"]),
            Column::Share(scope) | Column::Period(scope) => {
                pick(scope, ["Overhead", "Self", "Children"])
            }
            Column::Samples => "Sample".into(),
            Column::EventCount(scope) => pick(scope, counts),
            Column::Counter(scope, event) => {
                format!("{}_{}", pick(scope, counts), events[event].name)
            }
            Column::Key(key) => key.title().into(),
            Column::EventName => "EventName".into(),
        }
    }

    pub fn cell(self, row: &Row, rows: &Rows, event: &EventInfo) -> BString {
        let pick = |scope| match scope {
            Scope::Only | Scope::Own => (row.own.weight, &row.own_counts),
            Scope::WithChildren => (row.inclusive.weight, &row.inclusive_counts),
        };
        let text = match self {
            Column::Share(scope) | Column::ShareOfAmount(scope) => {
                format!("{:.2}%", percent(pick(scope).0, rows.all.total.weight))
            }
            Column::Period(scope) | Column::Amount(scope, _) | Column::EventCount(scope) => {
                pick(scope).0.to_string()
            }
            Column::Samples => row.own.samples.to_string(),
            Column::Counter(scope, event) => pick(scope).1.get(event).unwrap_or(&0).to_string(),
            Column::Key(key) => return row.key.cell(key),
            Column::EventName => event.title().into(),
        };
        text.into()
    }
}
