//! The rows of one event's table, in order, with their graphs.

use std::cmp::Reverse;
use std::io::{self, Write};

use bstr::BString;

use super::config::{Config, Direction};
use super::graph::{Chains, Graphs, Node};
use crate::base::intern::{Handle, Memo};
use crate::base::text::cat;
use crate::profile::{
    Aggregate, EventInfo, FrameFilter, FrameId, Group, Grouping, Key, Metadata, Row, RowId, Stacks,
    Sum, Tables, Unit,
};
use crate::views::short_names::short_names;

/// One event's part of a report.
pub struct Section<'a> {
    pub info: &'a EventInfo,
    pub unit: Unit,
    pub rows: Rows,
}

impl Section<'_> {
    /// What the heading, and JSON, call its weights.
    pub fn unit_names(&self, metadata: &Metadata) -> (&'static str, &'static str) {
        match self.unit {
            Unit::HeapBytes => ("Bytes", "bytes"),
            Unit::HeapBlocks => ("Blocks", "blocks"),
            Unit::Nanoseconds if metadata.has_off_cpu_time() => ("Time in ns", "ns"),
            _ => ("Event count", "events"),
        }
    }

    /// Whether the callers in a graph add up to 100%. Where upstream has the same report, they are
    /// its figures: shares of the function's own samples and of those that have a caller, summed.
    pub fn has_whole_callers(&self) -> bool {
        self.unit.is_memory()
    }
}

pub struct Rows {
    pub all: Aggregate,
    shown: Vec<RowId>,
    graphs: Option<Graphs>,
}

impl Rows {
    pub fn new<'a>(
        groups: impl Iterator<Item = (&'a Group, Sum, &'a [u64])>,
        stacks: &Stacks<FrameId>,
        tables: &Tables,
        only: &FrameFilter,
        config: &Config,
    ) -> Rows {
        let grouping =
            Grouping { keys: &config.keys, depth: config.depth(), only, library_names: None };
        let mut chains = config.graph.map(Chains::new);
        let mut all = Aggregate::new(groups, stacks, tables, &grouping, |links, weight| {
            if !config.show_children {
                // A row's graph is then of its own samples.
                links.iter_mut().skip(1).for_each(|link| link.is_counted = false);
            }
            chains.iter_mut().for_each(|chains| chains.add(links, weight));
        });
        if !config.show_children {
            all.rows.iter_mut().for_each(|row| row.inclusive = row.own);
        }
        let mut graphs = chains.map(|chains| Graphs::new(chains, all.rows.len()));

        let least = all.total.weight as f64 * config.percent_limit / 100.0;
        let is_shown =
            |row: &Row| row.inclusive.samples > 0 && row.inclusive.weight as f64 >= least;
        let rank = |(index, row): (usize, &Row)| {
            let id = RowId::from_index(index);
            let is_repeat = graphs.as_ref().is_some_and(|graphs| graphs.is_part_of_another(id));
            ((Reverse(row.inclusive.weight), is_repeat, Reverse(row.own.weight)), id)
        };
        let mut ranked: Vec<_> =
            all.rows.iter().enumerate().filter(|(_, row)| is_shown(row)).map(rank).collect();
        let key = |id: &RowId| &all.rows[id.index()].key;
        ranked.sort_unstable_by(|a, b| {
            a.0.cmp(&b.0).then_with(|| key(&a.1).compare(key(&b.1), &config.keys))
        });
        if config.keys.first() == Some(&Key::Time) {
            ranked.sort_by_key(|(_, id)| key(id).value(Key::Time));
        }
        let shown: Vec<_> = ranked.into_iter().map(|(_, id)| id).take(config.max_rows).collect();
        if let Some(graphs) = &mut graphs {
            graphs.prepare(&shown, config.repeat_graphs || config.keys.contains(&Key::Address));
        }
        // Graphs order the rows, but are drawn only where those are named by their functions.
        Rows { all, shown, graphs: graphs.filter(|_| config.keys.contains(&Key::Function)) }
    }

    fn row(&self, id: RowId) -> &Row {
        &self.all.rows[id.index()]
    }

    pub fn shown(&self) -> impl Iterator<Item = &Row> {
        self.shown.iter().map(|&id| self.row(id))
    }

    /// What a graph calls a row.
    pub fn label(&self, id: RowId, config: &Config) -> BString {
        let value = |key| self.row(id).key.cell(key);
        if config.keys.contains(&Key::Address) {
            cat![value(Key::Function), " [+", value(Key::Address), "]"]
        } else if config.keys.contains(&Key::Line) {
            cat![value(Key::Function), " [", value(Key::Line), "]"]
        } else {
            value(Key::Function)
        }
    }

    /// Fills `labels` with short ones.
    pub fn shorten_labels(&self, config: &Config, labels: &mut Memo<RowId, BString>) {
        let names = Vec::from_iter(
            self.all.rows.iter().map(|row| row.key.value(Key::Function).to_string()),
        );
        let short = short_names(&Vec::from_iter(names.iter().map(|it| &**it)));
        for (index, short) in short.into_iter().enumerate() {
            let id = RowId::from_index(index);
            let (label, name) = (self.label(id, config), self.row(id).key.cell(Key::Function));
            labels.get(id, || cat![short, &label[name.len()..]]);
        }
    }

    fn own_weight_in_graph(&self, id: RowId, has_whole_callers: bool, config: &Config) -> u64 {
        let is_in_chains = (has_whole_callers || !config.show_children)
            && config.graph == Some(Direction::CalleeFirst);
        if is_in_chains { 0 } else { self.row(id).own.weight }
    }

    /// Prints the call graph of the shown row at `index`, if it has one.
    pub fn print_graph(
        &self,
        index: usize,
        has_whole_callers: bool,
        config: &Config,
        labels: &mut Memo<RowId, BString>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let (id, Some(graphs)) = (self.shown[index], &self.graphs) else { return Ok(()) };
        let mut label = |id, line: &mut Vec<u8>| {
            line.extend_from_slice(labels.get(id, || self.label(id, config)))
        };
        graphs.print(
            id,
            self.own_weight_in_graph(id, has_whole_callers, config),
            config,
            &mut label,
            out,
        )
    }

    /// Calls `visit` with each node of that graph, parents first.
    pub fn walk_graph(
        &self,
        index: usize,
        has_whole_callers: bool,
        config: &Config,
        visit: impl FnMut(&Node) -> io::Result<()>,
    ) -> io::Result<()> {
        let (id, Some(graphs)) = (self.shown[index], &self.graphs) else { return Ok(()) };
        graphs.walk(id, self.own_weight_in_graph(id, has_whole_callers, config), config, visit)
    }
}
