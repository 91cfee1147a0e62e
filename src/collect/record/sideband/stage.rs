//! Setting the sources up, and passing each record by them.

use std::ffi::OsStr;

use anyhow::{Context, Result};

use super::call_probes::CallProbes;
use super::calls::Calls;
use super::losses::RingLosses;
use super::threads::Members;
use super::trace_feed::TraceFeed;
use super::trace_reader::TraceReader;
use super::wakers::Wakers;
use crate::base::arch::Arch;
use crate::collect::record::anchors::Anchors;
use crate::collect::record::drain::Drain;
use crate::collect::record::preprocess::Preprocessor;
use crate::collect::record::sampling::Sampling;
use crate::collect::{EventSet, OpenEvent, Selector, Targets};
use crate::formats::perfdata::extension::{Channel, Loss, SECTIONS_KEY, WAKERS_KEY};
use crate::formats::perfdata::{Extension, RawRecord, Record};
use crate::sys::{Feature, procfs};

/// What to record besides samples.
#[derive(Clone, Default)]
pub struct Request {
    /// Given if markers are wanted: the tags for ATrace, where there is that.
    pub markers: Option<u64>,
    /// Each call of these is a section.
    pub functions: Vec<String>,
    /// The places of the user's own return probes.
    pub return_probes: Vec<String>,
    pub wakers: Option<WakerSource>,
}

/// What tells whom a wake-up was for.
#[derive(Clone, Copy, PartialEq)]
pub enum WakerSource {
    Fields,
    /// For Android's shell, which may not have the fields of perf's samples.
    TraceBuffer,
    /// For an app, whose recording the shell completes.
    Elsewhere,
}

impl Request {
    /// The meta keys that are true of the recording.
    pub fn keys(&self) -> impl Iterator<Item = &'static str> {
        let has_sections = self.markers.is_some() || !self.functions.is_empty();
        let has_wakers = self.wakers.is_some_and(|it| it != WakerSource::Elsewhere);
        has_sections.then_some(SECTIONS_KEY).into_iter().chain(has_wakers.then_some(WAKERS_KEY))
    }
}

pub struct Sideband {
    members: Members,
    reader: Option<TraceReader>,
    feed: TraceFeed,
    calls: Option<Calls>,
    source: Option<WakerSource>,
    /// With the place of their event in the set.
    wakers: Option<(usize, Wakers)>,
    /// Given if the rings bring anything that is paired.
    losses: Option<RingLosses>,
    /// Records to store before the next one.
    new: Vec<u8>,
    anchors: Option<Anchors>,
    /// Last, since the kernel keeps a probe that has an event.
    probes: Option<CallProbes>,
}

impl Sideband {
    /// Adds the events that `request` needs to `sampling`. Call it before they are opened, so that
    /// the trace buffer gets each hit first.
    pub fn start(
        request: &Request,
        sampling: &mut Sampling,
        (targets, program): (&Targets, Option<&OsStr>),
        arch: Arch,
    ) -> Result<Option<Sideband>> {
        let Request { markers, functions, return_probes, wakers: source } = request;
        let return_probes = if sampling.call_graph.is_some() { &return_probes[..] } else { &[] };
        let (probes, calls) =
            CallProbes::add(functions, return_probes, targets, program, arch)?.unzip();
        if markers.is_none() && source.is_none() && calls.is_none() {
            return Ok(None);
        }
        sampling.probes = probes.iter().flat_map(|it| it.events.clone()).collect();
        let wants_scheduler = *source == Some(WakerSource::TraceBuffer);
        let reader = (markers.is_some() || wants_scheduler)
            .then(|| TraceReader::start(*markers, wants_scheduler, sampling.clock));
        let mut members = Members::default();
        members.inherit = sampling.inherits || targets.are_per_cpu();
        Ok(Some(Sideband {
            members,
            reader: reader.transpose()?,
            feed: TraceFeed::default(),
            losses: (calls.is_some() || source.is_some()).then(RingLosses::default),
            calls,
            source: *source,
            wakers: None,
            new: Vec::new(),
            anchors: None,
            probes,
        }))
    }

    /// Call it once `events` are open. The file lists the first `listed` of them.
    pub fn attach(&mut self, events: &EventSet, listed: usize, targets: &Targets) -> Result<()> {
        if let Some((source, event)) = self.source.zip(events.events().nth(listed)) {
            let field = || {
                let format = Selector::new().catalog.tracepoints.format(&event.spec.event.name);
                format
                    .and_then(|it| it.field("pid").cloned())
                    .context("cannot read sched_waking's format")
            };
            let wakee = (source == WakerSource::Fields).then(field).transpose()?;
            self.wakers = Some((listed, Wakers::new(event, wakee, *targets == Targets::System)));
        }
        if let Some(probes) = self.probes.as_ref().filter(|_| !targets.are_per_cpu())
            && !Feature::InheritedCounts.is_supported()
        {
            let probes = probes.events.iter().map(|it| it.spec.event.clone()).collect();
            self.anchors = Some(Anchors::new(probes, targets.processes()));
        }
        self.add_events(events.fds());
        Ok(())
    }

    fn add_events(&mut self, events: &[OpenEvent]) {
        if let Some((index, wakers)) = &mut self.wakers {
            wakers.ids.extend(events.iter().filter(|it| it.event == *index).map(|it| it.id));
        }
    }

    /// Takes in a CPU that has come online, with its events.
    pub fn add_cpu(&mut self, cpu: u32, events: &[OpenEvent]) -> Result<()> {
        self.add_events(events);
        self.reader.iter_mut().try_for_each(|reader| reader.add_cpu(cpu))
    }

    /// Call it whenever the events have been turned on, which was at `time`.
    pub fn resume(&mut self, time: u64, targets: &Targets) {
        self.feed.start.get_or_insert(time);
        self.calls.iter_mut().for_each(Calls::forget);
        for tid in targets.threads() {
            if procfs::process_of(tid).is_some_and(|pid| self.members.add(pid, tid)) {
                self.wakers.iter_mut().for_each(|(_, wakers)| wakers.unwatched.push(tid));
            }
        }
    }

    /// Call it after each batch.
    pub fn keep_up_with(&mut self, drain: &mut Drain) {
        self.wakers.iter_mut().for_each(|(_, wakers)| wakers.watch_new_threads(drain));
        if let Some(dropped) = drain.pressure.take_dropped_span().filter(|_| self.losses.is_some())
        {
            let loss =
                Loss { start: dropped.start, end: dropped.end, channel: Channel::Perf, count: 0 };
            Extension::Loss(loss).append_to(&mut self.new);
        }
    }

    /// Call it before each batch.
    pub fn read_trace_buffer(&mut self, now: u64) -> Result<()> {
        if let Some(reader) = &mut self.reader {
            // A thread may be a target that the rings have yet to announce.
            reader.read(now, |_| true, &mut self.feed.entries)?;
            self.feed.sort();
        }
        Ok(())
    }

    /// Reads the trace buffer up to `end`, and lets go of it.
    pub fn stop(&mut self, end: u64) -> Result<()> {
        self.read_trace_buffer(end)?;
        self.reader = None;
        Ok(())
    }

    pub fn take(&mut self, raw: RawRecord, next: &mut Preprocessor) -> Result<()> {
        let record = raw.parse()?;
        self.feed.advance(raw.time(), &self.members, &mut self.new);
        self.losses.iter_mut().for_each(|it| it.follow(&raw, &record, &mut self.new));
        let Record::Sample(sample) = record else {
            self.follow(&raw, &record);
            self.flush(next)?;
            return next.take(raw);
        };
        let is_probe = self.calls.as_mut().is_some_and(|it| it.take(&sample, &mut self.new));
        self.flush(next)?;
        if is_probe {
            return Ok(());
        }
        let repaired = self.calls.as_ref().and_then(|calls| calls.repair(&raw, &sample));
        let raw = repaired.as_ref().map_or(raw, |bytes| RawRecord { bytes, ..raw });
        if let Some((_, wakers)) = &mut self.wakers {
            let sample = raw.sample()?;
            if self.members.process_of(sample.tid).is_some() {
                next.prepare_for(&sample)?;
            }
            if wakers.take(&sample, &self.members, &mut next.store)? {
                return Ok(());
            }
        }
        next.take(raw)
    }

    fn follow(&mut self, raw: &RawRecord, record: &Record) {
        let new_thread = self.members.follow(record);
        self.feed.follow(raw, record, &self.members, &mut self.new);
        self.calls.iter_mut().for_each(|calls| calls.follow(raw, record, &mut self.new));
        self.anchors.iter_mut().for_each(|anchors| anchors.follow(record, raw.time()));
        if let Some((_, wakers)) = &mut self.wakers {
            wakers.unwatched.extend(new_thread);
            wakers.follow(raw, record);
        }
    }

    fn flush(&mut self, next: &mut Preprocessor) -> Result<()> {
        let taken = if self.new.is_empty() { Ok(()) } else { next.take_all(&self.new) };
        self.new.clear();
        taken
    }

    /// Stores what happened up to `time`, before which the rings hold nothing more.
    pub fn settle(&mut self, time: u64, next: &mut Preprocessor) -> Result<()> {
        self.feed.advance(time, &self.members, &mut self.new);
        self.flush(next)
    }

    /// The records of the sections that are still open, cut at `time`.
    pub fn open_sections(&self, time: u64) -> Vec<u8> {
        let mut records = Vec::new();
        let open = self.feed.markers.open().chain(self.calls.iter().flat_map(Calls::open));
        open.for_each(|section| section.cut(time, &mut records));
        records
    }
}
