//! Comparing recordings. Rows are matched by name, so the two sides may be of different builds.

use anyhow::{Result, bail, ensure};
use bstr::ByteSlice;
use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::{Calls, Stack};
use super::costs::{Costs, RunTotal};
use super::runs::{self, Run};
use super::statistics::{FALSE_ROWS, FALSE_TOTALS};
use super::{Cause, Comparison, Config, Row, Section};
use crate::base::intern::Handle;
use crate::profile::{
    Aggregate, Depth, EventId, Grouping, Key, Name, Profile, RowId, Tables, Totals, UnknownName,
};

/// An address means nothing in another build.
pub(super) const UNKNOWN_NAME: UnknownName = UnknownName::Word;

impl<'a> Comparison<'a> {
    /// The first `base_runs` inputs of `profile` are the base's, and the rest the new side's.
    pub fn of_recordings(
        mut profile: Profile,
        base_runs: usize,
        config: &'a Config,
    ) -> Result<Comparison<'a>> {
        let options = &mut profile.options;
        options.naming.unknown = UNKNOWN_NAME;
        options.sort_by(&config.keys, Key::SLICE);
        options.depth = Depth::Stack;
        let mut only = options.take_row_filter();
        let mut totals = Totals::read(&profile)?;
        let file_names = file_names(&mut totals.tables);

        let base_name = |path: &str| path.rsplit('/').next().map(str::to_owned);
        let asked = Vec::from_iter(only.libraries.iter().map(|it| base_name(it)));
        let namesakes = file_names.keys().filter(|path| asked.contains(&base_name(path)));
        only.libraries.extend(namesakes.map(ToString::to_string));

        let inputs = &totals.tables.inputs;
        let flat = inputs.iter().find(|it| !it.metadata.has_stacks());
        if let Some(flat) = flat {
            ensure!(
                !config.show_children || !inputs.iter().any(|it| it.metadata.has_stacks()),
                "{} has no call stacks to compare for --children; record both with -g",
                flat.metadata.name
            );
        }
        let side = |index: usize| usize::from(index >= base_runs);
        let mut runs =
            Vec::from_iter((0..).zip(inputs).map(|(index, it)| Run::of_recording(it, side(index))));
        let events = common_events(&totals, &runs)?;
        let is_memory = totals.tables[events[0]].unit.is_memory();
        let (basis, obstacle) = runs::recorded_basis(&mut runs, config.basis, is_memory);
        let mut comparison = Comparison::new(config, &config.keys, basis, obstacle)?;
        comparison.gates_totals &= only.is_everything();
        comparison.warnings = totals.tables.warnings().collect();
        for (run, input) in runs.iter().zip(inputs) {
            comparison.runs[run.side] += 1;
            comparison.lost_samples[run.side] += input.lost_samples;
        }

        let depth = if config.show_children { Depth::Stack } else { Depth::Leaf };
        let grouping =
            Grouping { keys: &config.keys, depth, only: &only, library_names: Some(&file_names) };
        let mut all_costs = Vec::new();
        for &event in &events {
            let total = |run: &Run| {
                Ok(RunTotal { side: run.side, sum: Default::default(), scale: run.scale(basis)? })
            };
            let runs: Result<_> = runs.iter().map(total).collect();
            let mut costs = Costs { runs: runs?, is_memory };
            totals
                .sums
                .of_event(event)
                .for_each(|(it, sum, _)| costs.runs[it.input as usize].sum.add(sum));
            let (mut section, stacks) =
                comparison.section(&totals, event, &grouping, &costs, events.len());
            if flat.is_none() && !comparison.by_shares {
                comparison.explain(&mut section, &Calls::new(&stacks, &costs));
            }
            comparison.sections.push(section);
            all_costs.push(costs);
        }
        let mut rows = comparison.sections.iter().flat_map(|it| &it.rows);
        ensure!(
            only.is_everything()
                || config.fail_above.is_none()
                || rows.any(|it| it.sums[1].samples > 0),
            "--symbols and --dsos match no row of {}, so there is nothing to judge; a caller needs --children",
            config.names[1]
        );
        comparison.samples = Some((totals, events[0], all_costs.swap_remove(0)));
        Ok(comparison)
    }

    fn section(
        &self,
        Totals { tables, sums }: &Totals,
        event: EventId,
        grouping: &Grouping,
        costs: &Costs,
        event_count: usize,
    ) -> (Section, Vec<Stack>) {
        let (mut groups, mut stacks) = (sums.of_event(event), Vec::new());
        let all =
            Aggregate::new(sums.of_event(event), &tables.stacks, tables, grouping, |links, _| {
                let Some((group, sum, _)) = groups.next() else { return };
                let (frames, mut seen) = (tables.stacks.frames(group.stack), FxHashSet::default());
                let rows =
                    links.iter().zip(0..).filter(|(it, _)| it.is_counted && seen.insert(it.row));
                stacks.push(Stack {
                    run: group.input as usize,
                    sum,
                    thread: self
                        .keys
                        .contains(&Key::Thread)
                        .then(|| tables[group.thread].name.clone()),
                    functions: frames.map(|it| tables.function_of(it).name.clone()).collect(),
                    rows: rows.map(|(link, frame)| (link.row, frame)).collect(),
                });
            });
        let mut parts = vec![costs.zeros(); all.rows.len()];
        for stack in &stacks {
            stack.rows.iter().for_each(|(row, _)| parts[row.index()][stack.run].add(stack.sum));
        }
        let charged = || (0..).zip(&all.rows).filter(|(_, row)| row.inclusive.samples > 0);
        let false_alarms = FALSE_ROWS / (event_count * charged().count()) as f64;
        let mut rows = Vec::from_iter(charged().map(|(index, row)| Row {
            id: RowId::from_index(index),
            names: self.keys.iter().map(|&key| row.key.cell(key)).collect(),
            sums: costs.by_side(&parts[index]),
            share: costs.share(&parts[index], false_alarms),
            cost: costs.cost(&parts[index], false_alarms),
            has_only_moved: false,
        }));
        rows.sort_by(|a, b| {
            let (first, second) = (self.change(a), self.change(b));
            (first.is_noise().cmp(&second.is_noise()))
                .then(second.percent().abs().total_cmp(&first.percent().abs()))
                .then_with(|| a.names.cmp(&b.names))
        });
        let section = Section {
            event: tables[event].name.to_string(),
            unit: tables[event].unit,
            sums: costs.by_side(&costs.wholes()),
            total: costs.cost(&costs.wholes(), FALSE_TOTALS / event_count as f64),
            rows,
            cause: None,
        };
        (section, stacks)
    }

    fn explain(&self, section: &mut Section, calls: &Calls) {
        /// Each takes a pass over the stacks.
        const MOST_ROWS: usize = 200;
        let limit = self.config.fail_above.unwrap_or(0.0);
        for row in section.rows.iter_mut().filter(|it| it.cost.exceeds(limit)).take(MOST_ROWS) {
            row.has_only_moved = calls.has_only_moved(row.id, row.cost.percent(), limit);
        }
        let worst = section.rows.iter().find(|it| it.cost.exceeds(limit) && !it.has_only_moved);
        let cause = match worst {
            _ if self.gates_totals && section.total.exceeds(limit) => calls.cause(None),
            Some(row) => calls.cause(Some(row.id)),
            None => None,
        };
        section.cause = cause.map(|(path, change)| Cause {
            path: path.iter().map(ToString::to_string).collect(),
            change,
        });
    }
}

/// The file name of each module's path. Android installs each build of an app in a new folder.
pub fn file_names(tables: &mut Tables) -> FxHashMap<Name, Name> {
    let paths = Vec::from_iter(tables.modules.iter().map(|it| it.path.clone()));
    let mut file_name =
        |path: &Name| tables.name(path.raw().rsplit_str("/").next().unwrap_or_default());
    paths.iter().map(|path| (path.clone(), file_name(path))).collect()
}

/// The events that every run has sampled. Never empty.
fn common_events(Totals { tables, sums }: &Totals, runs: &[Run]) -> Result<Vec<EventId>> {
    let groups = sums.groups().filter(|(_, sum, _)| sum.weight != 0);
    let sampled = FxHashSet::from_iter(groups.map(|(it, ..)| (it.event, it.input as usize)));
    let has = |event: EventId, run: usize| match tables[event].unit.is_memory() {
        // That a heap holds nothing is a finding.
        true => tables.inputs[run].metadata.events.iter().any(|it| it.unit.is_memory()),
        false => sampled.contains(&(event, run)),
    };
    let (common, lone): (Vec<_>, Vec<_>) =
        tables.shown_events.iter().partition(|&&event| (0..runs.len()).all(|run| has(event, run)));
    let names = |run: usize| {
        let events = lone.iter().filter(|&&event| has(event, run));
        let names = Vec::from_iter(events.map(|&event| &*tables[event].name)).join(", ");
        if names.is_empty() { "none".into() } else { names }
    };
    let odd = (1..runs.len()).find(|&run| names(run) != names(0));
    let told = |run: usize| format!("{} has {}", runs[run].name, names(run));
    let difference = format!("{}, and {}", told(0), told(odd.unwrap_or(1)));
    if common.is_empty() {
        bail!("no event has samples in both: {difference}; record both with the same -e");
    } else if odd.is_some() {
        log::warn!("events that not every run has are left out: {difference}");
    }
    Ok(common)
}
