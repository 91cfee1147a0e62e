//! The table of a few seconds' samples, for a view that gathers them itself.

use std::io::{self, Write};

use bstr::{BString, ByteSlice};

use super::columns::Column;
use super::config::{Config, Direction};
use super::rows::Rows;
use crate::base::intern::{Handle, Memo};
use crate::base::table::{Style, Table};
use crate::profile::{
    Details, EventId, EventInfo, FrameFilter, FrameId, Key, LabelsId, RowKey, Sample, Stacks, Sums,
    Tables, ThreadId, Unit,
};

/// It has stacks of its own, so that they go when it does.
#[derive(Default)]
pub struct Snapshot {
    stacks: Stacks<FrameId>,
    sums: Sums,
}

/// One event's part of a snapshot, as text.
pub struct Listing {
    pub samples: u64,
    pub header: BString,
    /// A key means the same in later snapshots.
    pub rows: Vec<(RowKey, BString)>,
}

impl Snapshot {
    pub fn add(&mut self, event: usize, thread: ThreadId, frames: &[FrameId], weight: u64) {
        let (event, stack) = (EventId::from_index(event), self.stacks.intern(frames));
        let sample = Sample {
            input: 0,
            event,
            time: 0,
            weight,
            thread,
            stack,
            cpu: None,
            is_off_cpu: false,
            labels: LabelsId::NONE,
        };
        self.sums.add(&sample, &Details::default());
    }

    pub fn is_empty(&self) -> bool {
        self.sums.groups().next().is_none()
    }

    fn rows(&self, event: usize, tables: &Tables, config: &Config) -> Rows {
        let groups = self.sums.of_event(EventId::from_index(event));
        Rows::new(groups, &self.stacks, tables, &FrameFilter::default(), config)
    }

    /// The first `config.max_rows` rows that have `wanted` in one of their keys, in any case.
    pub fn list(
        &self,
        events: &[EventInfo],
        event: usize,
        wanted: &str,
        tables: &Tables,
        config: &Config,
    ) -> Listing {
        let rows = self.rows(event, tables, &Config { max_rows: usize::MAX, ..config.clone() });
        let wanted = wanted.to_ascii_lowercase();
        let is_wanted = |row: &RowKey| {
            let text = |&key| row.value(key).to_string().to_ascii_lowercase();
            config.keys.iter().map(text).any(|text| text.contains(&wanted))
        };
        let columns = Column::all(events, Unit::Count, config);
        let mut table = Table::new(columns.iter().map(|column| column.title(events)));
        let mut keys = Vec::new();
        for row in rows.shown().filter(|row| is_wanted(&row.key)).take(config.max_rows) {
            table.push(columns.iter().map(|column| column.cell(row, &rows, &events[event])));
            keys.push(row.key.clone());
        }
        let mut text = Vec::new();
        // Writing to memory cannot fail.
        let _ = table.print(&Style::Aligned, &mut text);

        let mut lines = text.lines().map(BString::from);
        Listing {
            samples: rows.all.total.samples,
            header: lines.next().unwrap_or_default(),
            rows: keys.into_iter().zip(lines).collect(),
        }
    }

    /// The callers of the rows that `keys` make.
    pub fn callers(&self, event: usize, keys: &[Key], tables: &Tables) -> Callers {
        let mut config = Config {
            keys: keys.to_vec(),
            show_children: true,
            graph: Some(Direction::CalleeFirst),
            repeat_graphs: true,
            ..Config::default()
        };
        let rows = self.rows(event, tables, &config);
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
    pub fn print(&self, key: &RowKey, out: &mut dyn Write) -> io::Result<()> {
        let Some(index) = self.rows.shown().position(|row| row.key == *key) else { return Ok(()) };
        self.rows.print_graph(index, true, &self.config, &mut Memo::default(), out)
    }
}
