//! The table of a few seconds' samples, for a view that gathers them itself.

use std::io::{self, Write};

use super::columns::Column;
use super::keys::RowKey;
use super::rows::Rows;
use super::tally::Tally;
use super::{Config, Direction, SortKey, Style, Table};
use crate::profile::{Facts, Sample, Tables};

#[derive(Default)]
pub struct Snapshot(Tally);

/// A row of a snapshot. It means the same in later ones.
#[derive(Clone, Copy)]
pub struct Choice(RowKey);

/// One event's part of a snapshot, as text.
pub struct Listing {
    pub samples: u64,
    pub header: String,
    pub rows: Vec<(Choice, String)>,
}

impl Choice {
    pub fn is_same(&self, other: &Choice, keys: &[SortKey], tables: &Tables) -> bool {
        self.0.compare(&other.0, keys, tables).is_eq()
    }
}

impl Snapshot {
    pub fn add(&mut self, sample: &Sample) {
        self.0.add_sample(sample);
    }

    pub fn is_empty(&self) -> bool {
        self.0.groups().next().is_none()
    }

    /// The first `config.max_rows` rows that have `wanted` in one of their keys, in any case.
    pub fn list(
        &self,
        facts: &Facts,
        event: usize,
        wanted: &str,
        tables: &mut Tables,
        config: &Config,
    ) -> Listing {
        let uncut = Config {
            keys: config.keys.clone(),
            shows_children: config.shows_children,
            ..Config::default()
        };
        let rows = Rows::new(&self.0, event, tables, &uncut);
        let wanted = wanted.to_ascii_lowercase();
        let is_wanted = |row: &RowKey| {
            let text = |&key| row.value(key, tables).to_string().to_ascii_lowercase();
            config.keys.iter().map(text).any(|text| text.contains(&wanted))
        };
        let columns = Column::all(facts, config);
        let mut table = Table::new(columns.iter().map(|column| column.title(facts)));
        let mut choices = Vec::new();
        for row in rows.shown().filter(|row| is_wanted(&row.key)).take(config.max_rows) {
            let cell = |column: &Column| column.cell(row, &rows, &facts.events[event], tables);
            table.push(columns.iter().map(|column| cell(column).replace('\n', "?")));
            choices.push(Choice(row.key));
        }
        let mut text = Vec::new();
        // Writing to memory cannot fail.
        let _ = table.print(&Style::Aligned, &mut text);
        let text = String::from_utf8_lossy(&text);
        let mut lines = text.lines().map(str::to_owned);
        Listing {
            samples: rows.total.samples,
            header: lines.next().unwrap_or_default(),
            rows: choices.into_iter().zip(lines).collect(),
        }
    }

    /// The callers of the rows that `keys` make.
    pub fn callers(&self, event: usize, keys: &[SortKey], tables: &mut Tables) -> Callers {
        let mut config = Config {
            keys: keys.to_vec(),
            shows_children: true,
            graph: Some(Direction::CalleeFirst),
            repeats_graphs: true,
            ..Config::default()
        };
        let rows = Rows::new(&self.0, event, tables, &config);
        // Only for branches: a filter may bring any row into view.
        config.percent_limit = 0.5;
        Callers { rows, config }
    }
}

pub struct Callers {
    rows: Rows,
    config: Config,
}

impl Callers {
    pub fn print(&self, choice: Choice, tables: &Tables, out: &mut dyn Write) -> io::Result<()> {
        let is_chosen = |key| choice.is_same(&Choice(key), &self.config.keys, tables);
        let Some(index) = self.rows.shown().position(|row| is_chosen(row.key)) else {
            return Ok(());
        };
        self.rows.print_callers(index, tables, &self.config, out)
    }
}
