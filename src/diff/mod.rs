//! Comparing two profiles. Rows are matched by name, so the two may be of different builds.

mod change;
mod graph;
mod print;

use std::rc::Rc;

use anyhow::{Result, ensure};

use crate::intern::{Handle, Interner, Memo, handle};
use crate::profile::shaped::{Catalog, EventId, PlaceId, Sum, Totals};
use crate::report::{Format, SortKey};

use change::Change;

/// The keys whose values mean the same in another run.
pub const KEYS: [SortKey; 5] =
    [SortKey::Comm, SortKey::Dso, SortKey::Symbol, SortKey::SrcFile, SortKey::SrcLine];

pub struct Config {
    /// Some of [`KEYS`].
    pub keys: Vec<SortKey>,
    pub shows_children: bool,
    /// Rows below this share on both sides are not printed. They are still judged.
    pub percent_limit: f64,
    pub format: Format,
}

struct Row {
    /// One for each key.
    names: Vec<Rc<str>>,
    sums: [Sum; 2],
    change: Change,
}

/// The rows of one event: real changes first, and among those the largest.
struct Section {
    event: EventId,
    totals: [Sum; 2],
    rows: Vec<Row>,
}

pub struct Comparison<'a> {
    totals: &'a Totals,
    config: &'a Config,
    /// Never empty.
    sections: Vec<Section>,
}

impl<'a> Comparison<'a> {
    /// `totals` are of two inputs: the base, and then the new one.
    pub fn new(totals: &'a Totals, config: &'a Config) -> Result<Comparison<'a>> {
        let inputs = || totals.catalog.inputs.iter().map(|input| &input.facts);
        if let Some(flat) = inputs().find(|facts| !facts.has_stacks()) {
            ensure!(
                !config.shows_children || !inputs().any(|facts| facts.has_stacks()),
                "{} has no call stacks to compare for --children; record both with -g",
                flat.name
            );
        }
        // That a heap holds nothing is a finding.
        let is_heap = are_heaps(totals);
        let events = totals.catalog.events.iter().map(|(event, _)| event);
        let events = events.filter(|&event| is_heap || totals.of_event(event).next().is_some());
        let all = events.map(|event| Section::new(totals, event, config));
        let (sections, lone): (Vec<_>, Vec<_>) = all
            .partition(|section| is_heap || section.totals.iter().all(|total| total.weight != 0));
        let catalog = &totals.catalog;
        let sampled = |side: usize| {
            let events = lone.iter().filter(|section| section.totals[side].weight != 0);
            let names: Vec<&str> = events.map(|section| &*catalog[section.event].name).collect();
            let names = if names.is_empty() { "none".into() } else { names.join(", ") };
            format!("{} has {names}", catalog.inputs[side].facts.name)
        };
        ensure!(
            !sections.is_empty(),
            "no event has samples in both: {}, and {}; record both with the same -e",
            sampled(0),
            sampled(1)
        );
        if !lone.is_empty() {
            log::warn!("events of one side only are left out: {}, and {}", sampled(0), sampled(1));
        }
        Ok(Comparison { totals, config, sections })
    }

    /// Names the row that grew most, if any grew by more than `points` and beyond noise.
    pub fn complaint(&self, points: f64) -> Option<String> {
        let rows = self.sections.iter().flat_map(|it| it.rows.iter().map(|row| (it.event, row)));
        let grown: Vec<_> = rows
            .filter(|(_, row)| row.change.points() > points && !row.change.is_noise())
            .collect();
        let &(event, worst) = grown
            .iter()
            .max_by(|(_, a), (_, b)| a.change.points().total_cmp(&b.change.points()))?;
        let Change { before, after, .. } = worst.change;
        let (name, event) = (worst.names.join(" "), &self.totals.catalog[event].name);
        Some(format!(
            "{} grew from {before:.2}% to {after:.2}% of {event}; rows beyond --fail-above {points}: {}",
            name.replace(char::is_control, "?"),
            grown.len()
        ))
    }
}

fn are_heaps(totals: &Totals) -> bool {
    totals.catalog.inputs.iter().all(|input| input.facts.heap.is_some())
}

fn change(totals: &Totals, parts: [Sum; 2], wholes: [Sum; 2], row_count: usize) -> Change {
    let compare = if are_heaps(totals) { Change::of_amounts } else { Change::new };
    compare(parts, wholes, row_count)
}

handle! {
    /// What the keys say of a place.
    struct CodeId;
}

handle! {
    /// What `comm` says of a thread.
    struct CommId;
}

handle! {
    struct RowId;
}

impl Section {
    fn new(totals: &Totals, event: EventId, config: &Config) -> Section {
        let catalog = &totals.catalog;
        let mut codes: Interner<CodeId, Vec<Option<Rc<str>>>> = Interner::default();
        let mut comms: Interner<CommId, Rc<str>> = Interner::default();
        let mut by_place: Memo<PlaceId, CodeId> = Memo::default();
        let mut keys: Interner<RowId, (CommId, CodeId)> = Interner::default();
        // With each row's sums, the last group that was added to them.
        let mut sums: Vec<([Sum; 2], Option<usize>)> = Vec::new();
        let mut wholes = [Sum::default(); 2];

        let by_thread = config.keys.contains(&SortKey::Comm);
        let depth = if config.shows_children { usize::MAX } else { 1 };
        for (number, (group, sum)) in totals.of_event(event).enumerate() {
            wholes[group.input].add(sum);
            let comm = comms.intern_ref(if by_thread { &*catalog[group.thread].name } else { "" });
            for place in catalog.stacks.frames(group.stack).take(depth) {
                let names =
                    || config.keys.iter().map(|&key| name_of(place, key, catalog)).collect();
                let row = keys.intern((comm, *by_place.get(place, || codes.intern(names()))));
                sums.resize(keys.len(), Default::default());
                // A recursive function gets each sample once.
                let (sides, last) = &mut sums[row.index()];
                if last.replace(number) != Some(number) {
                    sides[group.input].add(sum);
                }
            }
        }

        let row = |((_, &(comm, code)), (sums, _)): ((_, &(CommId, CodeId)), _)| Row {
            names: codes[code]
                .iter()
                .map(|name| name.as_ref().unwrap_or(&comms[comm]).clone())
                .collect(),
            sums,
            change: change(totals, sums, wholes, keys.len()),
        };
        let mut rows: Vec<Row> = keys.iter().zip(sums).map(row).collect();
        rows.sort_by(|a, b| {
            (a.change.is_noise().cmp(&b.change.is_noise()))
                .then(b.change.points().abs().total_cmp(&a.change.points().abs()))
                .then_with(|| a.names.cmp(&b.names))
        });
        Section { event, totals: wholes, rows }
    }
}

/// `None` for the key that is the thread's to answer.
fn name_of(place: PlaceId, key: SortKey, catalog: &Catalog) -> Option<Rc<str>> {
    let (file, line) =
        catalog[place].source.as_ref().map_or(("??", 0), |(file, line)| (file, *line));
    Some(match key {
        // Not the path: Android installs each build of an app in a new folder.
        SortKey::Dso => catalog.module_of(place).file_name().into(),
        SortKey::Symbol => catalog.function_of(place).name.clone(),
        SortKey::SrcFile => file.into(),
        SortKey::SrcLine => format!("{file}:{line}").into(),
        _ => return None,
    })
}
