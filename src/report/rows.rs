//! The rows of one event's table, in order.

use std::cmp::Reverse;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::graph::{Chains, Graphs, Link, Node};
use super::keys::{PlaceKey, RowKey, ThreadKey};
use super::tally::{Group, Tally, Weight};
use super::{Config, Direction, SortKey};
use crate::intern::{Handle, Interner, Memo, handle};
use crate::profile::{FrameId, Tables};

handle! {
    pub struct RowId;
}

handle! {
    struct PlaceId;
}

handle! {
    struct ThreadId;
}

pub struct Row {
    pub key: RowKey,
    /// The samples that were taken in it.
    pub own: Weight,
    /// Those, and the samples that have it among their callers.
    pub with_children: Weight,
    /// The last group that it was charged with, so that recursion is charged once.
    last_group: usize,
}

pub struct Rows {
    pub total: Weight,
    /// How many samples had a caller that lay in no mapping.
    pub broken_chains: u64,
    all: Vec<Row>,
    shown: Vec<RowId>,
    graphs: Option<Graphs>,
}

impl Rows {
    pub fn new(tally: &Tally, event: usize, tables: &mut Tables, config: &Config) -> Rows {
        let mut builder = Builder {
            config,
            places: Interner::default(),
            threads: Interner::default(),
            of_frame: Memo::default(),
            ids: FxHashMap::default(),
            rows: Rows {
                total: Weight::default(),
                broken_chains: 0,
                all: Vec::new(),
                shown: Vec::new(),
                graphs: None,
            },
            links: Vec::new(),
        };
        let mut chains = config.graph.map(Chains::new);
        for (number, (group, weight)) in
            (1..).zip(tally.groups()).filter(|(_, (group, _))| group.event == event)
        {
            builder.add(number, group, weight, tally.stacks.frames(group.stack), tables);
            chains.iter_mut().for_each(|chains| chains.add(&mut builder.links, weight.period));
        }
        let mut rows = builder.rows;
        rows.graphs = chains.map(|chains| Graphs::new(chains, rows.all.len()));
        rows.choose_and_sort(tables, config);
        rows
    }

    fn choose_and_sort(&mut self, tables: &Tables, config: &Config) {
        let least = self.total.period as f64 * config.percent_limit / 100.0;
        // A row without samples was filtered out, and only names a frame in others' graphs.
        let is_shown =
            |row: &Row| row.with_children.samples > 0 && row.with_children.period as f64 >= least;
        let mut shown: Vec<_> = (0..self.all.len())
            .filter(|&index| is_shown(&self.all[index]))
            .map(RowId::from_index)
            .collect();
        let rank = |id: RowId| {
            let is_repeat =
                self.graphs.as_ref().is_some_and(|graphs| graphs.is_part_of_another(id));
            (
                Reverse(self.row(id).with_children.period),
                is_repeat,
                Reverse(self.row(id).own.period),
            )
        };
        shown.sort_unstable_by(|&a, &b| {
            rank(a)
                .cmp(&rank(b))
                .then_with(|| self.row(a).key.compare(&self.row(b).key, &config.keys, tables))
        });
        shown.truncate(config.max_rows);
        if let Some(graphs) = &mut self.graphs {
            let in_full = config.repeats_graphs || config.keys.contains(&SortKey::VaddrInFile);
            graphs.prepare(&shown, in_full);
        }
        self.shown = shown;
    }

    fn row(&self, id: RowId) -> &Row {
        &self.all[id.index()]
    }

    pub fn shown(&self) -> impl Iterator<Item = &Row> {
        self.shown.iter().map(|&id| self.row(id))
    }

    /// What a graph calls a row.
    pub fn label(&self, id: RowId, tables: &Tables, config: &Config) -> String {
        let value = |key| self.row(id).key.value(key, tables);
        if config.keys.contains(&SortKey::VaddrInFile) {
            format!("{} [+{}]", value(SortKey::Symbol), value(SortKey::VaddrInFile))
        } else if config.keys.contains(&SortKey::SrcLine) {
            format!("{} [{}]", value(SortKey::Symbol), value(SortKey::SrcLine))
        } else {
            value(SortKey::Symbol).to_string()
        }
    }

    /// Graphs are drawn only where rows are named by their functions.
    fn drawn_graphs(&self, config: &Config) -> Option<&Graphs> {
        self.graphs.as_ref().filter(|_| config.keys.contains(&SortKey::Symbol))
    }

    fn own_period_in_graph(&self, id: RowId, config: &Config) -> u64 {
        let is_counted =
            config.has_whole_callers && matches!(config.graph, Some(Direction::CalleeFirst));
        if is_counted { 0 } else { self.row(id).own.period }
    }

    /// Prints the call graph of the shown row at `index`, if it has one.
    pub fn print_graph(
        &self,
        index: usize,
        tables: &Tables,
        config: &Config,
        labels: &mut Memo<RowId, String>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let id = self.shown[index];
        let Some(graphs) = self.drawn_graphs(config) else { return Ok(()) };
        let mut label =
            |id, line: &mut String| *line += labels.get(id, || self.label(id, tables, config));
        graphs.print(id, self.own_period_in_graph(id, config), config, &mut label, out)
    }

    /// Prints that graph with shares of only the samples that have callers.
    #[cfg(perf_events)]
    pub fn print_callers(
        &self,
        index: usize,
        tables: &Tables,
        config: &Config,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut label = |id, line: &mut String| *line += &self.label(id, tables, config);
        self.drawn_graphs(config)
            .map_or(Ok(()), |it| it.print(self.shown[index], 0, config, &mut label, out))
    }

    /// Calls `visit` with each node of that graph, parents first.
    pub fn walk_graph(
        &self,
        index: usize,
        config: &Config,
        visit: impl FnMut(&Node) -> io::Result<()>,
    ) -> io::Result<()> {
        let id = self.shown[index];
        self.drawn_graphs(config).map_or(Ok(()), |graphs| {
            graphs.walk(id, self.own_period_in_graph(id, config), config, visit)
        })
    }
}

struct Builder<'a> {
    config: &'a Config,
    places: Interner<PlaceId, PlaceKey>,
    threads: Interner<ThreadId, ThreadKey>,
    /// Each frame's place, and whether `--dsos` and `--symbols` let it through.
    of_frame: Memo<FrameId, (PlaceId, bool)>,
    ids: FxHashMap<(ThreadId, PlaceId, Option<PlaceId>), RowId>,
    rows: Rows,
    /// The rows of the last group's frames, innermost first.
    links: Vec<Link>,
}

impl Builder<'_> {
    fn add(
        &mut self,
        number: usize,
        group: &Group,
        weight: &Weight,
        mut frames: impl Iterator<Item = FrameId>,
        tables: &mut Tables,
    ) {
        let Config { keys, only, .. } = self.config;
        let name = keys.contains(&SortKey::Comm).then_some(group.thread_name);
        let &Group { pid, pid_reuses, tid, .. } = group;
        let thread = self.threads.intern(ThreadKey { pid, pid_reuses, tid, name });
        let is_thread_allowed = only.allows_thread(group.thread_name, tables);
        self.links.clear();
        while let Some(frame) = frames.next() {
            let is_sampled = self.links.is_empty();
            if !is_sampled && tables[frame].is_unmapped() {
                self.rows.broken_chains += weight.samples;
                break;
            }
            let source = self.config.shows_branches.then(|| frames.next()).flatten();
            let source = source
                .map(|frame| self.places.intern(PlaceKey::of_branch_source(keys, frame, tables)));
            let (place, is_place_allowed) = self.place(frame, tables);
            let id = self.row_id(thread, place, source);
            let row = &mut self.rows.all[id.index()];
            if is_thread_allowed && is_place_allowed && row.last_group != number {
                row.last_group = number;
                row.with_children.add(weight);
                if is_sampled {
                    row.own.add(weight);
                    self.rows.total.add(weight);
                }
            }
            self.links.push(Link { row: id, is_counted: row.last_group == number });
            if !self.config.shows_children {
                break;
            }
        }
    }

    fn place(&mut self, frame: FrameId, tables: &mut Tables) -> (PlaceId, bool) {
        let Config { keys, only, .. } = self.config;
        *self.of_frame.get(frame, || {
            let is_allowed = only.allows_frame(frame, tables);
            (self.places.intern(PlaceKey::new(keys, frame, tables)), is_allowed)
        })
    }

    fn row_id(&mut self, thread: ThreadId, place: PlaceId, source: Option<PlaceId>) -> RowId {
        *self.ids.entry((thread, place, source)).or_insert_with(|| {
            let branch_source = source.map_or_else(PlaceKey::default, |source| self.places[source]);
            let key =
                RowKey { thread: self.threads[thread], place: self.places[place], branch_source };
            self.rows.all.push(Row {
                key,
                own: Weight::default(),
                with_children: Weight::default(),
                last_group: 0,
            });
            RowId::from_index(self.rows.all.len() - 1)
        })
    }
}
