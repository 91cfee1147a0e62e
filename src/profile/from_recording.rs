//! A perf.data file as a profile.

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::walker::Walker;
use super::{
    Addresses, EventInfo, Facts, Item, Resolver, Sample, Tables, UnwindFailure, event_name,
};
use crate::arch::Arch;
use crate::events::TracingData;
use crate::perfdata::{self, Counters, Feature, Record, Recording, SampleType, kind};
use crate::process::SampleFilter;

pub(super) fn facts(recording: &Recording) -> Result<Facts> {
    let event = |(index, event): (usize, &perfdata::Event)| EventInfo {
        name: event_name(recording, index),
        attr: Some(event.attr),
        format: None,
    };
    let mut facts = Facts {
        cmdline: recording.features.cmdline(),
        // The first recordings did not say, and were reported where they were made.
        arch: if recording.features.get(Feature::ARCH).is_some() {
            recording.arch()
        } else {
            Arch::BUILD
        },
        events: recording.events.iter().enumerate().map(event).collect(),
        meta: recording.meta.clone(),
        meta_keys: recording.features.meta_entries().map(|(key, _)| key).collect(),
        machine: recording.features.string(Feature::ARCH),
        ..Facts::default()
    };
    if let Some(data) = recording.features.get(Feature::TRACING_DATA) {
        learn_formats(&mut facts, data)?;
    }
    Ok(facts)
}

fn learn_formats(facts: &mut Facts, tracing_data: &[u8]) -> Result<()> {
    let data = TracingData::parse(tracing_data)?;
    facts.events.iter_mut().for_each(|event| event.learn_format(&data));
    Ok(())
}

pub(super) fn read(
    recording: &Recording,
    facts: &mut Facts,
    resolver: &mut Resolver,
    filter: &mut SampleFilter,
    addresses: Addresses,
    mut visit: impl FnMut(&mut Tables, Item) -> Result<()>,
) -> Result<()> {
    let has_branches =
        |event: &perfdata::Event| event.attr.sample_type.contains(SampleType::BRANCH_STACK);
    ensure!(
        addresses != Addresses::Branches || recording.events.iter().all(has_branches),
        "{} has no branch stacks; record it with -b or -j",
        recording.name
    );
    let mut walker = Walker::new(recording, resolver, addresses);
    if walker.joins() {
        look_ahead(recording, resolver, filter, &mut walker)?;
    }
    visit(&mut resolver.tables, Item::Lost(recording.meta.dropped_samples()))?;
    let mut counts = Counts::new(recording);
    let (mut failure, is_from_linux_perf) = (None, recording.is_from_linux_perf());
    recording.visit(|raw| {
        if raw.header.kind == kind::SAMPLE {
            let record = &raw.sample()?;
            // The kernel samples a software counter regardless, which would take its leader's counts.
            if facts.events[raw.event].is_counter_only() {
                return Ok(());
            }
            // Before the filter, or a sample would be charged with what its dropped neighbours did.
            let (counts, failure) = (counts.since_last(record.counters), failure.take());
            if !filter.admits(record, &resolver.tables.processes) {
                let dropped = Item::Filtered { tid: record.tid, time: record.time };
                return visit(&mut resolver.tables, dropped);
            }
            let thread_name = resolver.tables.processes.thread(record.pid, record.tid).name;
            let frames = walker.frames(record, resolver);
            let sample =
                Sample { counts, failure, ..Sample::new(raw.event, record, thread_name, frames) };
            return visit(&mut resolver.tables, Item::Sample(sample));
        }
        match raw.parse()? {
            Record::Switch { is_out, .. } => {
                let id = raw.sample_id()?;
                visit(
                    &mut resolver.tables,
                    Item::Switch { tid: id.tid, time: id.time, is_on: !is_out },
                )
            }
            Record::Lost { count, .. } => visit(&mut resolver.tables, Item::Lost(count)),
            Record::UnwindingResult(result) => {
                failure = Some(UnwindFailure::from(&result));
                Ok(())
            }
            // A thread is sampled for a while after its exit record, and Linux perf still names it.
            Record::Exit(_) if is_from_linux_perf => Ok(()),
            Record::TracingData(data) => {
                learn_formats(facts, data)?;
                visit(&mut resolver.tables, Item::Formats(&facts.events))
            }
            other => {
                resolver.apply(&other);
                Ok(())
            }
        }
    })
}

/// Shows `walker` every sample once, so that it can complete a chain from later ones.
fn look_ahead(
    recording: &Recording,
    resolver: &mut Resolver,
    filter: &mut SampleFilter,
    walker: &mut Walker,
) -> Result<()> {
    recording.visit(|raw| {
        match raw.parse()? {
            Record::Sample(sample) if filter.admits(&sample, &resolver.tables.processes) => {
                resolver.tables.processes.thread(sample.pid, sample.tid);
                walker.frames(&sample, resolver);
            }
            Record::Exit(_) if recording.is_from_linux_perf() => {}
            other => resolver.apply(&other),
        }
        Ok(())
    })?;
    resolver.tables.processes.restart();
    walker.begin_second_pass();
    Ok(())
}

/// Turns the running totals of `--add-counter` into what each sample adds.
struct Counts {
    /// By event id: the event's index, and its total at the last sample.
    totals: FxHashMap<u64, (usize, u64)>,
    added: Vec<u64>,
}

impl Counts {
    fn new(recording: &Recording) -> Counts {
        let events = recording.events.iter().enumerate();
        let totals =
            events.flat_map(|(index, event)| event.ids.iter().map(move |&id| (id, (index, 0))));
        Counts { totals: totals.collect(), added: vec![0; recording.events.len()] }
    }

    #[inline]
    fn since_last(&mut self, counters: Counters) -> &[u64] {
        if counters.len() == 0 {
            return &[];
        }
        self.added.fill(0);
        let last_event = self.added.len() - 1;
        for (position, (total, id)) in counters.iter().enumerate() {
            // An id that came later, with a CPU, is of the event at its position in the group.
            let (event, last) = self
                .totals
                .entry(id.unwrap_or(position as u64))
                .or_insert((position.min(last_event), 0));
            // A total starts again where recordings were merged.
            self.added[*event] = total.checked_sub(*last).unwrap_or(total);
            *last = total;
        }
        &self.added
    }
}
