//! A perf.data file as a source.

use std::collections::VecDeque;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::callchain::CallChains;
use super::context::{Context, Interest, Source, Step, Switch};
use super::spe::{self, SpeSamples};
use super::wakeups::Wakeups;
use crate::base::arch::Arch;
use crate::events::TracingData;
use crate::formats::perfdata::{
    self, Counters, Extension, Feature, Record, Recording, SampleType, Timeline, event_type, kind,
};
use crate::profile::metadata::{EventInfo, Metadata, event_name};
use crate::profile::options::Depth;
use crate::profile::resolver::Side;
use crate::profile::sample::{RawSample, UnwindFailure};
use crate::profile::stacks::StackId;

pub fn metadata(recording: &Recording) -> Result<Metadata> {
    let event = |(index, event): (usize, &perfdata::Event)| {
        EventInfo::new(event_name(recording, index), Some(event.attr))
    };
    let mut events: Vec<_> = recording.events.iter().enumerate().map(event).collect();
    if let Some(data) = tracing_data(recording)? {
        events.iter_mut().for_each(|event| event.learn_format(&data));
    }
    events.extend(spe::further_events(recording)?);
    let machine = recording.features.string(Feature::ARCH);
    Ok(Metadata {
        cmdline: recording.features.cmdline(),
        arguments: recording.features.arguments(),
        // The first recordings did not say, and were reported where they were made.
        arch: if recording.features.get(Feature::ARCH).is_some() {
            recording.arch()
        } else {
            Arch::BUILD
        },
        machine,
        events,
        meta: recording.meta.clone(),
        meta_keys: recording.features.meta_entries().map(|(key, _)| key).collect(),
        ..Metadata::default()
    })
}

/// The formats of tracepoints, which upstream keeps in a record before the first sample.
fn tracing_data(recording: &Recording) -> Result<Option<TracingData>> {
    if let Some(data) = recording.features.get(Feature::TRACING_DATA) {
        return TracingData::parse(data).map(Some);
    }
    if recording.events.iter().any(|event| event.attr.kind == event_type::TRACEPOINT) {
        let mut records = recording.records();
        while let Some(raw) = records.next()?.filter(|raw| raw.header.kind != kind::SAMPLE) {
            if let Record::TracingData(data) = raw.parse()? {
                return TracingData::parse(data).map(Some);
            }
        }
    }
    Ok(None)
}

pub fn first_time(recording: &Recording) -> Result<Option<u64>> {
    let mut records = recording.timeline();
    while let Some(raw) = records.next()? {
        if raw.header.kind == kind::SAMPLE {
            return Ok(Some(raw.time()));
        }
    }
    Ok(None)
}

pub struct RecordingSource {
    records: Timeline,
    name: String,
    /// By event.
    is_counter_only: Vec<bool>,
    has_cpu: bool,
    /// Whether samples after an exit record need the mappings, as with Linux perf and SPE.
    keeps_exited: bool,
    spe: Option<SpeSamples>,
    chains: CallChains,
    wakeups: Wakeups,
    counts: Counts,
    /// Of the next sample.
    failure: Option<UnwindFailure>,
    /// What is left of the last sample's branches.
    branches: VecDeque<RawSample>,
    /// Whether samples keep their raw data even if the view does not ask for it.
    pub keep_raw: bool,
}

impl RecordingSource {
    pub fn new(recording: &Recording, context: &mut Context) -> Result<RecordingSource> {
        let events = || recording.events.iter().map(|it| it.attr);
        let spe = SpeSamples::new(recording)?;
        let mut source = RecordingSource {
            records: recording.timeline(),
            name: recording.name.clone(),
            is_counter_only: events()
                .map(|it| EventInfo::new("".into(), Some(it)).is_counter_only())
                .collect(),
            has_cpu: events().all(|attr| attr.sample_type.contains(SampleType::CPU)),
            keeps_exited: recording.is_from_linux_perf() || spe.is_some(),
            spe,
            chains: CallChains::new(recording, context),
            wakeups: Wakeups::default(),
            counts: Counts::new(recording),
            failure: None,
            branches: VecDeque::new(),
            keep_raw: false,
        };
        // Any damage is reported by the pass that meets it.
        if source.chains.unwinds() && has_stack_copies(recording).unwrap_or(true) {
            // A cut chain may be completed from later samples, so the joiner sees them all first.
            while source.next(context)?.is_some() {}
            context.restart();
            source.chains.begin_second_pass();
            (source.records, source.counts) = (recording.timeline(), Counts::new(recording));
        }
        context.lost_samples = recording.meta.dropped_samples();
        Ok(source)
    }
}

/// Upstream leaves `PERF_SAMPLE_STACK_USER` set in a file whose stacks it has unwound and dropped.
fn has_stack_copies(recording: &Recording) -> Result<bool> {
    const USER_SAMPLES_TO_TRY: usize = 100;
    let (mut records, mut tried) = (recording.records(), 0);
    while tried < USER_SAMPLES_TO_TRY
        && let Some(raw) = records.next()?
    {
        if raw.header.kind == kind::SAMPLE {
            let sample = raw.sample()?;
            if !sample.stack.valid().is_empty() {
                return Ok(true);
            }
            tried += usize::from(!sample.mode.is_kernel());
        }
    }
    Ok(false)
}

impl Source for RecordingSource {
    fn next(&mut self, context: &mut Context) -> Result<Option<Step>> {
        loop {
            if let Some(branch) = self.branches.pop_front() {
                return Ok(Some(Step::Sample(branch)));
            }
            if let Some(sample) = self.spe.as_mut().and_then(|spe| spe.next(context)) {
                return Ok(Some(Step::Sample(sample)));
            }
            let raw = match self.records.next() {
                Ok(Some(raw)) => raw,
                Ok(None) => {
                    self.spe.iter_mut().for_each(|spe| spe.reader.warn_of_losses());
                    return Ok(None);
                }
                Err(error) => return Err(error.context(format!("cannot read {}", self.name))),
            };
            if raw.header.kind != kind::SAMPLE {
                let step = match raw.header.kind {
                    kind::AUX => {
                        self.spe.iter_mut().try_for_each(|it| it.take(&raw, context)).map(|()| None)
                    }
                    kind::EXTENSION => extend(&raw, &mut self.wakeups, &mut self.chains, context),
                    _ => follow(&raw, self.keeps_exited, &mut self.failure, context),
                };
                match step? {
                    None => continue,
                    step => return Ok(step),
                }
            }
            // The kernel samples a software counter regardless, which would take its leader's counts.
            if self.is_counter_only[raw.event] {
                continue;
            }
            // Only inlined code sees this, so the fields that it does not read cost nothing.
            let (record, details) = (raw.sample()?, &mut context.details);
            // Before the filter, or a sample would be charged with what its dropped neighbours did.
            details.counts.clear();
            if !record.counters.is_empty() {
                self.counts.since_last(record.counters, &mut details.counts);
            }
            if details.failure.is_some() || self.failure.is_some() {
                details.failure = self.failure.take();
            }
            let mut sample = RawSample {
                event: raw.event,
                thread: context.threads.get(record.pid, record.tid, &mut context.resolver),
                time: record.time,
                weight: record.period,
                cpu: self.has_cpu.then_some(record.cpu),
                stack: StackId::EMPTY,
                is_off_cpu: false,
            };
            let interest =
                if self.keep_raw { Interest::Instant } else { context.interests[raw.event] };
            if !context.admits(&sample, interest) {
                return Ok(Some(Step::Sample(sample)));
            }
            if context.depth == Depth::Branches {
                add_branches(&raw, sample, &mut self.branches, context)?;
                continue;
            }
            sample.stack = match self.chains.known_stack(&record, &mut context.resolver) {
                Some(stack) => stack,
                None => resolve(&raw, &mut self.chains, context)?,
            };
            if context.keep_fields || self.keep_raw {
                record.raw.clone_into(&mut context.details.raw);
            }
            return Ok(Some(Step::Sample(sample)));
        }
    }
}

#[inline(never)]
fn add_branches(
    raw: &perfdata::RawRecord,
    sample: RawSample,
    branches: &mut VecDeque<RawSample>,
    context: &mut Context,
) -> Result<()> {
    let (record, resolver) = (raw.sample()?, &mut context.resolver);
    context.details.counts.clear();
    for branch in record.branches().filter(|it| it.from != 0 && it.to != 0) {
        let ends = [branch.to, branch.from].map(|it| resolver.frame(record.pid, it, Side::Either));
        branches.push_back(RawSample { stack: resolver.tables.stacks.intern(&ends), ..sample });
    }
    Ok(())
}

#[inline(never)]
fn resolve(
    raw: &perfdata::RawRecord,
    chains: &mut CallChains,
    context: &mut Context,
) -> Result<StackId> {
    let record = raw.sample()?;
    if !context.keep_records {
        return Ok(chains.stack(&record, &mut context.resolver));
    }
    let frames = chains.frames(&record, &mut context.resolver);
    context.note_sites(record.pid, frames);
    context.details.address = record.addr;
    context.details.counters = record.counters.iter().collect();
    Ok(context.resolver.tables.stacks.intern(frames))
}

/// Takes in a record that is no sample.
#[inline(never)]
fn follow(
    raw: &perfdata::RawRecord,
    keeps_exited: bool,
    failure: &mut Option<UnwindFailure>,
    context: &mut Context,
) -> Result<Option<Step>> {
    let record = raw.parse()?;
    context.threads.apply(&record, raw.time(), &mut context.resolver);
    if let Some(labeller) = &mut context.labeller {
        labeller.apply(&record, raw.time(), &mut context.resolver.tables);
    }
    match record {
        Record::Switch { is_out, is_preempted, .. } => {
            let id = raw.sample_id()?;
            let cpu = raw.attr.sample_type.contains(SampleType::CPU).then_some(id.cpu);
            let switch = if is_out { Switch::Out { is_preempted } } else { Switch::In { cpu } };
            return Ok(Some(Step::Switch { tid: id.tid, time: id.time, switch }));
        }
        Record::Exit(task) => {
            if !keeps_exited {
                context.resolver.apply(&record);
            }
            return Ok(Some(Step::Exit { tid: task.tid, time: raw.time() }));
        }
        Record::Lost { count, .. } => {
            context.lost_samples = context.lost_samples.saturating_add(count)
        }
        Record::UnwindingResult(result) => *failure = Some(UnwindFailure::from(&result)),
        _ => context.resolver.apply(&record),
    }
    Ok(None)
}

/// Takes in a record of our own.
#[inline(never)]
fn extend(
    raw: &perfdata::RawRecord,
    wakeups: &mut Wakeups,
    chains: &mut CallChains,
    context: &mut Context,
) -> Result<Option<Step>> {
    let record = raw.parse()?;
    if let Some(labeller) = &mut context.labeller {
        labeller.apply(&record, raw.time(), &mut context.resolver.tables);
    }
    Ok(match record {
        _ if !context.wants_wakers => None,
        Record::Extension(Extension::Wakeup(it)) => wakeups.resolve(&it, chains, context),
        Record::Extension(Extension::Uninterruptible { tid, .. }) => {
            Some(Step::Uninterruptible { tid })
        }
        _ => None,
    })
}

/// Turns the running totals of `--add-counter` into what each sample adds.
struct Counts {
    /// By event id: the event's index, and its total at the last sample.
    totals: FxHashMap<u64, (usize, u64)>,
    event_count: usize,
}

impl Counts {
    fn new(recording: &Recording) -> Counts {
        let events = recording.events.iter().enumerate();
        let totals =
            events.flat_map(|(index, event)| event.ids.iter().map(move |&id| (id, (index, 0))));
        Counts { totals: totals.collect(), event_count: recording.events.len() }
    }

    fn since_last(&mut self, counters: Counters, added: &mut Vec<u64>) {
        added.resize(self.event_count, 0);
        for (position, (total, id)) in counters.iter().enumerate() {
            // An id that came later, with a CPU, is of the event at its position in the group.
            let first = (position.min(self.event_count - 1), 0);
            let (event, last) = self.totals.entry(id.unwrap_or(position as u64)).or_insert(first);
            // A total starts again where recordings were merged.
            added[*event] = total.checked_sub(*last).unwrap_or(total);
            *last = total;
        }
    }
}
