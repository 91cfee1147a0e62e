//! Weighing the samples that `record --trace-offcpu` takes as threads leave the CPU.
//!
//! Such a sample stands for the time until its thread is next seen running, or else until the
//! recording ends. Waits are weighed before they are filtered, so filters divide the total.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::metadata::{Metadata, Unit};
use super::options::OffCpuMode;
use super::sample::Details;
use super::source::{Context, RawSample, Step};
use super::stacks::StackId;

/// The weighing stage of an input with off-CPU time.
pub struct OffCpu {
    /// `None` leaves waits unweighed, and only marks where the last ones end.
    mode: Option<OffCpuMode>,
    sched_switch: usize,
    /// The events that are sampled on the CPU.
    running: Vec<usize>,
    /// By event, whether a sample weighs the time until the next. Besides waits, those of an event
    /// that is no clock must, or the two could not be added up.
    is_interval: Vec<bool>,
    pauses: Vec<Range<u64>>,
    end_time: Option<u64>,
    latest: u64,
    /// By tid, the samples whose time is still running.
    open: FxHashMap<u32, Vec<(RawSample, Details)>>,
    /// What has been weighed.
    pub ready: VecDeque<(Step, Details)>,
}

impl OffCpu {
    pub fn new(metadata: &Metadata, mode: Option<OffCpuMode>, raw: bool) -> Result<Option<OffCpu>> {
        let Some(sched_switch) = metadata.off_cpu_event()? else {
            ensure!(
                mode.is_none(),
                "--trace-offcpu needs a recording made with --trace-offcpu, which {} is not",
                metadata.name
            );
            return Ok(None);
        };
        let (events, mode) = (&metadata.events, mode.or((!raw).then(OffCpuMode::default)));
        let is_running = |&event: &usize| event != sched_switch && !events[event].is_counter_only();
        Ok(Some(OffCpu {
            mode,
            sched_switch,
            running: (0..events.len()).filter(is_running).collect(),
            is_interval: (events.iter())
                .map(|event| mode.is_some() && event.unit != Unit::Nanoseconds)
                .collect(),
            pauses: metadata.pauses(),
            end_time: metadata.end_time(),
            latest: 0,
            open: FxHashMap::default(),
            ready: VecDeque::new(),
        }))
    }

    /// Whether the weights of `event` come from here, in nanoseconds, and are filtered here too.
    pub fn weighs(&self, event: usize) -> bool {
        self.is_interval[event]
    }

    /// Whether any samples will count for `event`.
    pub fn shows(&self, event: usize) -> bool {
        match self.mode {
            None | Some(OffCpuMode::Apart) => true,
            Some(OffCpuMode::OffCpu) => event == self.sched_switch,
            Some(OffCpuMode::OnCpu | OffCpuMode::Mixed) => event != self.sched_switch,
        }
    }

    /// Whether the samples of `event` count for any.
    pub fn uses(&self, event: usize) -> bool {
        self.shows(event) || self.mode == Some(OffCpuMode::Mixed)
    }

    pub fn add(&mut self, step: Step, context: &mut Context) {
        match step {
            Step::Sample(sample) => self.add_sample(sample, context),
            Step::Switch { tid, time, is_on } => {
                self.latest = self.latest.max(time);
                if is_on {
                    self.close(tid, time, |it| it.is_off_cpu, context);
                }
                if self.mode.is_none() {
                    self.ready.push_back((step, Details::default()));
                }
            }
            Step::Exit { tid, time } => {
                self.latest = self.latest.max(time);
                self.close(tid, time, |it| it.is_off_cpu, context);
                self.open.remove(&tid);
            }
        }
    }

    fn add_sample(&mut self, sample: RawSample, context: &mut Context) {
        let (tid, is_wait) =
            (context.resolver.tables[sample.thread].tid.raw(), sample.event == self.sched_switch);
        self.latest = self.latest.max(sample.time);
        let has_ended = |it: &RawSample| is_wait || it.is_off_cpu || it.event == sample.event;
        self.close(tid, sample.time, has_ended, context);
        if sample.stack == StackId::EMPTY {
            return;
        }
        if !self.weighs(sample.event) {
            self.ready.push_back((Step::Sample(sample), std::mem::take(&mut context.details)));
        }
        // The idle task is not waiting while others run, and nor is a thread that has exited.
        let can_wait = !matches!(tid, 0 | u32::MAX) && !context.threads.has_exited(tid);
        if if is_wait { can_wait } else { self.weighs(sample.event) } {
            let sample = RawSample { is_off_cpu: is_wait, ..sample };
            self.open.entry(tid).or_default().push((sample, std::mem::take(&mut context.details)));
        }
    }

    fn close(
        &mut self,
        tid: u32,
        end: u64,
        has_ended: impl Fn(&RawSample) -> bool,
        context: &mut Context,
    ) {
        let Some(open) = self.open.get_mut(&tid) else { return };
        for (sample, details) in Vec::from_iter(open.extract_if(.., |(it, _)| has_ended(it))) {
            self.weigh(sample, details, end, context);
        }
    }

    fn weigh(&mut self, sample: RawSample, details: Details, end: u64, context: &mut Context) {
        let Context { threads, resolver, filter, .. } = context;
        // A new thread often waits before it names itself.
        let Some(thread) = threads.renamed(sample.thread, resolver) else { return };
        if self.mode.is_none() || !filter.admits_thread(thread, &resolver.tables) {
            return;
        }
        let stretch = sample.time..end.max(sample.time.saturating_add(1));
        let parts = filter.clip(&resolver.tables[thread], stretch);
        let weight = parts.iter().map(|part| self.unpaused_length(part)).sum();
        let Some(first) = parts.first().filter(|_| weight > 0) else { return };
        let is_mixed = sample.is_off_cpu && self.mode == Some(OffCpuMode::Mixed);
        for &event in if is_mixed { &self.running } else { std::slice::from_ref(&sample.event) } {
            let sample = RawSample { event, thread, time: first.start, weight, ..sample };
            self.ready.push_back((Step::Sample(sample), details.clone()));
        }
    }

    fn unpaused_length(&self, part: &Range<u64>) -> u64 {
        let overlap =
            |it: &Range<u64>| it.end.min(part.end).saturating_sub(it.start.max(part.start));
        self.pauses.iter().map(overlap).fold(part.end - part.start, u64::saturating_sub)
    }

    /// Ends the waits that outlast the recording. A hang is one.
    pub fn finish(&mut self, context: &mut Context) {
        let end = self.end_time.unwrap_or(0).max(self.latest);
        let tables = &context.resolver.tables;
        // A trace has no exit records, and a recording may have lost them.
        let is_exiting =
            |stack| tables.stacks.frames(stack).any(|it| tables.mangled_name(it) == "do_exit");
        let mut waits: Vec<_> = (self.open.drain().flat_map(|(_, open)| open))
            .filter(|(it, _)| it.is_off_cpu && it.time < end && !is_exiting(it.stack))
            .collect();
        waits.sort_by_key(|(it, _)| (it.time, it.thread));
        for (sample, details) in waits {
            if self.mode.is_none() && self.end_time.is_some() {
                let tid = context.resolver.tables[sample.thread].tid.raw();
                self.ready
                    .push_back((Step::Switch { tid, time: end, is_on: true }, Details::default()));
            }
            self.weigh(sample, details, end, context);
        }
    }
}
