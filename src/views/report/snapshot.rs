//! The table of a few seconds' samples, for a view that gathers them itself.

use std::io::{self, Write};

use super::columns::Column;
use super::config::{Config, Direction};
use super::rows::Rows;
use crate::base::intern::{Handle, Memo};
use crate::base::table::{Style, Table};
use crate::profile::{
    Details, EventId, EventInfo, FrameFilter, FrameId, LabelsId, Sample, Stacks, Sums, Tables,
    ThreadId, Unit,
};

/// It has stacks of its own, so that they go when it does.
#[derive(Default)]
pub struct Snapshot {
    pub stacks: Stacks<FrameId>,
    pub sums: Sums,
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

    pub fn samples(&self, event: usize) -> u64 {
        self.sums.of_event(EventId::from_index(event)).map(|(_, sum, _)| sum.samples).sum()
    }

    /// Prints the table of one of `events`.
    pub fn print(
        &self,
        (events, event): (&[EventInfo], usize),
        with_callers: bool,
        tables: &Tables,
        config: &Config,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let rows = self.rows(event, tables, config);
        let columns = Column::all(events, Unit::Count, config);
        let mut table = Table::new(columns.iter().map(|column| column.title(events)));
        for row in rows.shown() {
            table.push(columns.iter().map(|column| column.cell(row, &rows, &events[event])));
        }
        let mut graphs = Config {
            keys: config.keys.clone(),
            show_children: true,
            graph: Some(Direction::CalleeFirst),
            repeat_graphs: true,
            ..Config::default()
        };
        let callers = with_callers.then(|| self.rows(event, tables, &graphs));
        // Only for branches: every row of the table has its graph.
        graphs.percent_limit = 0.5;
        let (shown, mut labels) = (Vec::from_iter(rows.shown()), Memo::default());
        table.print_with(&Style::Aligned, out, |index, out| {
            let Some(callers) = &callers else { return Ok(()) };
            let index = callers.shown().position(|row| row.key == shown[index].key);
            index
                .map_or(Ok(()), |index| callers.print_graph(index, true, &graphs, &mut labels, out))
        })
    }
}
