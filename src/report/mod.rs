//! Text views of a profile: the table of where time went, its call graphs, and a file's records.

mod columns;
pub mod debug_unwind;
mod dump;
mod graph;
pub mod heap;
mod json;
mod keys;
pub mod kmem;
mod rows;
pub mod sched;
#[cfg(perf_events)]
mod snapshot;
mod table;
mod tally;

use std::io::Write;

use anyhow::Result;

use crate::intern::Memo;
use crate::process::ThreadName;
use crate::profile::{Addresses, EventInfo, Facts, FrameId, Profile, Tables, Unwinding};

pub use dump::{dump, dump_features};
pub use graph::Direction;
pub use keys::SortKey;
#[cfg(perf_events)]
pub use snapshot::{Choice, Listing, Snapshot};
pub use table::{Style, Table};

use columns::Column;
use rows::Rows;

/// What `report` shows.
pub struct Config {
    pub keys: Vec<SortKey>,
    /// Whether rows are the ends of branches, and not sampled addresses.
    pub shows_branches: bool,
    /// Whether a function is also charged with what it calls.
    pub shows_children: bool,
    pub graph: Option<Direction>,
    /// Whether to print a graph even when it is wholly part of another.
    pub repeats_graphs: bool,
    /// Whether the callers in a graph add up to 100%. Android's simpleperf counts the samples of
    /// the function itself twice there, which scripts may rely on.
    pub has_whole_callers: bool,
    pub max_graph_depth: usize,
    /// The least share, in percent, for a row or a branch of a graph to be shown.
    pub percent_limit: f64,
    pub max_rows: usize,
    pub shows_periods: bool,
    pub shows_sample_count: bool,
    pub shows_event_count: bool,
    pub unwinding: Unwinding,
    pub only: NameFilter,
    pub format: Format,
}

/// The names that a row must have. An empty list allows any.
#[derive(Default)]
pub struct NameFilter {
    pub threads: Vec<String>,
    pub libraries: Vec<String>,
    pub symbols: Vec<String>,
}

impl NameFilter {
    fn chooses(&self) -> bool {
        [&self.threads, &self.libraries, &self.symbols].iter().any(|names| !names.is_empty())
    }

    fn allows_thread(&self, name: ThreadName, tables: &Tables) -> bool {
        self.threads.is_empty() || is_among(&self.threads, tables.processes.name(name))
    }

    fn allows_frame(&self, frame: FrameId, tables: &mut Tables) -> bool {
        (self.libraries.is_empty()
            || is_among(&self.libraries, tables.libraries[tables[frame].mapped].display_name()))
            && (self.symbols.is_empty() || {
                let name = tables.function_name(frame);
                is_among(&self.symbols, &tables[name])
            })
    }
}

fn is_among(list: &[String], name: &str) -> bool {
    list.iter().any(|allowed| allowed == name)
}

pub enum Format {
    Table(Style),
    Json,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            keys: SortKey::DEFAULT.to_vec(),
            shows_branches: false,
            shows_children: false,
            graph: None,
            repeats_graphs: false,
            has_whole_callers: false,
            max_graph_depth: usize::MAX,
            percent_limit: 0.0,
            max_rows: usize::MAX,
            shows_periods: false,
            shows_sample_count: false,
            shows_event_count: false,
            unwinding: Unwinding::TablesOnly,
            only: NameFilter::default(),
            format: Format::Table(Style::Aligned),
        }
    }
}

impl Config {
    fn addresses(&self) -> Addresses {
        match (self.shows_branches, self.shows_children) {
            (true, _) => Addresses::Branches,
            (_, true) => Addresses::UnwoundChain(self.unwinding),
            _ => Addresses::Sampled,
        }
    }
}

/// Reads `profile` and prints a table for each of its events.
pub fn report(profile: &mut Profile, config: &Config, out: &mut dyn Write) -> Result<()> {
    let tally = tally::count(profile, config)?;
    profile.warn_of_shortfalls();
    let (facts, tables) = profile.parts();
    // Off-CPU samples are shown as part of the other events.
    let is_shown = |event: &EventInfo| {
        !(event.is_counter_only() || facts.has_off_cpu_time() && event.is_sched_switch())
    };
    let shown = facts.events.iter().enumerate().filter(|(_, event)| is_shown(event));
    let sections: Vec<_> =
        shown.map(|(index, event)| (event, Rows::new(&tally, index, tables, config))).collect();
    if config.shows_children && !config.shows_branches && !facts.has_stacks() {
        log::warn!(
            "{} has no call stacks, so no function has children; record with -g",
            facts.name
        );
    }
    if config.only.chooses() && sections.iter().all(|(_, rows)| rows.shown().next().is_none()) {
        log::warn!("no row is left; --comms, --dsos and --symbols take whole names and paths");
    }
    match &config.format {
        Format::Json => json::print(facts, &sections, tables, config, out)?,
        Format::Table(style) => print_tables(facts, &sections, tables, config, style, out)?,
    }
    Ok(())
}

fn print_tables(
    facts: &Facts,
    sections: &[(&EventInfo, Rows)],
    tables: &Tables,
    config: &Config,
    style: &Style,
    out: &mut dyn Write,
) -> Result<()> {
    print_origin(facts, out)?;
    let columns = Column::all(facts, config);
    let mut table = Table::new(columns.iter().map(|column| column.title(facts)));
    for (index, (event, rows)) in sections.iter().enumerate() {
        write!(out, "{}", if index == 0 { "" } else { "\n" })?;
        print_heading(facts, event, rows, out)?;
        table.clear();
        for row in rows.shown() {
            table.push(columns.iter().map(|column| column.cell(row, rows, event, tables)));
        }
        let mut labels = Memo::default();
        table.print_with(style, out, |index, out| {
            rows.print_graph(index, tables, config, &mut labels, out)
        })?;
    }
    Ok(())
}

fn print_origin(facts: &Facts, out: &mut dyn Write) -> Result<()> {
    if let Some(cmdline) = &facts.cmdline {
        writeln!(out, "Cmdline: {cmdline}")?;
    }
    writeln!(out, "Arch: {}", facts.arch.map_or("unknown", |arch| arch.name()))?;
    Ok(facts.heap.iter().try_for_each(|heap| heap::print_facts(heap, out))?)
}

fn print_event(event: &EventInfo, out: &mut dyn Write) -> Result<()> {
    let numbers = event.attr.map(|attr| format!(" (type {}, config {})", attr.kind, attr.config));
    Ok(writeln!(out, "Event: {}{}", event.title(), numbers.unwrap_or_default())?)
}

fn print_heading(facts: &Facts, event: &EventInfo, rows: &Rows, out: &mut dyn Write) -> Result<()> {
    facts.heap.iter().try_for_each(|heap| heap::print_choice(heap, out))?;
    print_event(event, out)?;
    writeln!(out, "Samples: {}", rows.total.samples)?;
    if rows.broken_chains != 0 {
        let percent = rows.broken_chains as f64 * 100.0 / rows.total.samples as f64;
        writeln!(out, "Error Callchains: {}, {percent:.6}%", rows.broken_chains)?;
    }
    let unit = if facts.has_off_cpu_time() { "Time in ns" } else { "Event count" };
    let unit = facts.heap.as_ref().map_or(unit, heap::unit);
    Ok(writeln!(out, "{unit}: {}\n", rows.total.period)?)
}
