//! Weighing the samples that `record --trace-offcpu` takes as threads leave the CPU.
//!
//! Such a sample stands for the time until its thread is next seen running, or else until the
//! recording ends. Waits are weighed before they are filtered, so filters divide the total.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::metadata::{Metadata, Unit};
use super::options::{Depth, OffCpuMode, Options};
use super::runs::{Run, Runs};
use super::sample::{Details, RawSample};
use super::scheduler::Scheduler;
use super::source::{Context, Step, Switch};
use super::stacks::StackId;
use super::state::State;
use super::wait::Wait;
use crate::base::ranges::Ranges;

/// The weighing stage of an input with off-CPU time.
pub struct OffCpu {
    /// `None` leaves waits unweighed, and only marks where the last ones end.
    mode: Option<OffCpuMode>,
    sched_switch: usize,
    /// The events that measure time on the CPU.
    running: Vec<usize>,
    /// By event, whether a sample weighs the time until the next. Besides waits, those of a file
    /// without a clock must, or the two could not be added up.
    is_interval: Vec<bool>,
    /// All but the pauses.
    sampling: Ranges,
    end_time: Option<u64>,
    latest: u64,
    /// Given if the view wants thread states.
    scheduler: Option<Scheduler>,
    /// Given if it wants those.
    runs: Option<Runs>,
    /// By tid, the samples whose time is still running.
    open: FxHashMap<u32, Vec<(RawSample, Details)>>,
    /// What has been weighed.
    pub ready: VecDeque<(Step, Details)>,
}

/// How a sample's time ended.
#[derive(Clone, Copy)]
enum End {
    /// Its thread ran, on this CPU if that is known.
    Ran(Option<u32>),
    OfRecording,
}

impl OffCpu {
    pub fn new(metadata: &Metadata, options: &Options, losses: &Ranges) -> Result<Option<OffCpu>> {
        let Some(sched_switch) = metadata.off_cpu_event()? else {
            ensure!(
                options.off_cpu.is_none(),
                "--trace-offcpu needs a recording made with --trace-offcpu, which {} is not",
                metadata.name
            );
            return Ok(None);
        };
        let is_raw = options.keep_switches || options.depth == Depth::Branches;
        let (events, mode) =
            (&metadata.events, options.off_cpu.or((!is_raw).then(Default::default)));
        let is_clock = |event: usize| events[event].unit == Unit::Nanoseconds;
        // Beside a clock, any other event is only counted.
        let is_running = |&event: &usize| {
            event != sched_switch
                && !events[event].is_counter_only()
                && (is_clock(event) || !is_clock(0))
        };
        let is_interval = |event| event == sched_switch || is_running(&event) && !is_clock(event);
        Ok(Some(OffCpu {
            mode,
            sched_switch,
            running: (0..events.len()).filter(is_running).collect(),
            is_interval: (0..events.len()).map(|it| mode.is_some() && is_interval(it)).collect(),
            sampling: Ranges::from_iter(metadata.pauses()).complement(),
            end_time: metadata.end_time(),
            latest: 0,
            scheduler: (options.has_thread_states())
                .then(|| Scheduler::new(metadata, &events[sched_switch], losses.clone())),
            runs: options.keep_runs.then(Runs::default),
            open: FxHashMap::default(),
            ready: VecDeque::new(),
        }))
    }

    pub fn sched_switch(&self) -> usize {
        self.sched_switch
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
        self.scheduler.iter_mut().for_each(|scheduler| scheduler.follow(&step));
        if let Some(run) = self.follow_runs(&step, context) {
            self.admit_run(run, context);
        }
        match step {
            Step::Sample(sample) => self.add_sample(sample, context),
            Step::Switch { tid, time, switch } => {
                self.latest = self.latest.max(time);
                if let Switch::In { cpu } = switch {
                    self.close(tid, time, cpu, |it| it.is_off_cpu, context);
                    self.scheduler.iter_mut().for_each(|scheduler| scheduler.forget(tid));
                }
                if self.mode.is_none() {
                    self.ready.push_back((step, Details::default()));
                }
            }
            Step::Exit { tid, time } => {
                self.latest = self.latest.max(time);
                self.close(tid, time, None, |it| it.is_off_cpu, context);
                self.open.remove(&tid);
                self.scheduler.iter_mut().for_each(|scheduler| scheduler.forget(tid));
            }
            Step::Wakeup { .. } | Step::Uninterruptible { .. } => {}
        }
    }

    /// Gives the run that `step` ends, if it ends one.
    fn follow_runs(&mut self, step: &Step, context: &Context) -> Option<Run> {
        let runs = self.runs.as_mut()?;
        match *step {
            Step::Switch { tid, time, switch: Switch::In { cpu } } => {
                runs.switch_in(tid, time, cpu?)
            }
            Step::Exit { tid, time } => return runs.end(tid, time, true),
            Step::Sample(RawSample { event, thread, time, cpu, .. }) => {
                let (tid, is_wait) =
                    (context.resolver.tables[thread].tid.raw(), event == self.sched_switch);
                if can_wait(tid, context) && (is_wait || self.running.contains(&event)) {
                    runs.sample(tid, thread, time, cpu?);
                    return is_wait.then(|| runs.end(tid, time, false))?;
                }
            }
            _ => {}
        }
        None
    }

    fn admit_run(&self, run: Run, Context { resolver, filter, .. }: &mut Context) {
        let tables = &mut resolver.tables;
        if !filter.admits_thread(run.thread, tables) || !filter.admits_cpu(Some(run.cpu)) {
            return;
        }
        let parts = filter.clip(&tables[run.thread], run.time.clone());
        let parts = parts.iter().flat_map(|part| self.sampling.clip(part)).map(|time| Run {
            ends_in_exit: run.ends_in_exit && time.end == run.time.end,
            time,
            ..run
        });
        if let Some(input) = tables.inputs.last_mut() {
            input.runs.extend(parts);
        }
    }

    fn add_sample(&mut self, sample: RawSample, context: &mut Context) {
        let (tid, is_wait) =
            (context.resolver.tables[sample.thread].tid.raw(), sample.event == self.sched_switch);
        self.latest = self.latest.max(sample.time);
        context.details.wait = None;
        // A counted event may fire in the midst of a switch, so it does not show that a wait is over.
        if is_wait || self.running.contains(&sample.event) {
            let has_ended = |it: &RawSample| is_wait || it.is_off_cpu || it.event == sample.event;
            self.close(tid, sample.time, sample.cpu, has_ended, context);
        }
        if sample.stack == StackId::EMPTY {
            return;
        }
        if !self.weighs(sample.event) {
            self.ready.push_back((Step::Sample(sample), std::mem::take(&mut context.details)));
        }
        if if is_wait { can_wait(tid, context) } else { self.weighs(sample.event) } {
            let sample = RawSample { is_off_cpu: is_wait, ..sample };
            self.open.entry(tid).or_default().push((sample, std::mem::take(&mut context.details)));
        }
    }

    fn close(
        &mut self,
        tid: u32,
        time: u64,
        cpu: Option<u32>,
        has_ended: impl Fn(&RawSample) -> bool,
        context: &mut Context,
    ) {
        let Some(open) = self.open.get_mut(&tid) else { return };
        for (sample, details) in Vec::from_iter(open.extract_if(.., |(it, _)| has_ended(it))) {
            self.weigh(sample, details, time, End::Ran(cpu), context);
        }
    }

    fn weigh(
        &mut self,
        sample: RawSample,
        mut details: Details,
        until: u64,
        end: End,
        context: &mut Context,
    ) {
        let Context { threads, resolver, filter, .. } = context;
        // A new thread often waits before it names itself.
        let Some(thread) = threads.renamed(sample.thread, resolver) else { return };
        if self.mode.is_none() || !filter.admits_thread(thread, &resolver.tables) {
            return;
        }
        let (tid, sample) = (resolver.tables[thread].tid.raw(), RawSample { thread, ..sample });
        let mut stretch = sample.time..until.max(sample.time.saturating_add(1));
        if let Some(scheduler) = self.scheduler.as_mut().filter(|_| sample.is_off_cpu) {
            let (state, waker) = scheduler.explain(tid, &stretch, &details.raw);
            let next_cpu = if let End::Ran(cpu) = end { cpu } else { None };
            let wait = Wait {
                state,
                waker,
                has_ended: matches!(end, End::Ran(_)),
                was_woken: false,
                next_cpu,
            };
            details.wait = Some(wait);
            if let Some(woken) =
                waker.map(|it| it.time.max(stretch.start.saturating_add(1)).min(stretch.end))
            {
                self.admit(sample, &details, stretch.start..woken, context);
                details.wait =
                    Some(Wait { state: State::Runnable, waker: None, was_woken: true, ..wait });
                stretch.start = woken;
            }
        }
        self.admit(sample, &details, stretch, context);
    }

    /// Passes on what the filters leave of `stretch`, as one sample unless the view needs its parts.
    fn admit(
        &mut self,
        sample: RawSample,
        details: &Details,
        stretch: Range<u64>,
        context: &Context,
    ) {
        let thread = &context.resolver.tables[sample.thread];
        let parts = context.filter.clip(thread, stretch);
        let is_mixed = sample.is_off_cpu && self.mode == Some(OffCpuMode::Mixed);
        let events = if is_mixed { &self.running } else { std::slice::from_ref(&sample.event) };
        let mut pass_on = |parts: &[Range<u64>]| {
            let sampled = parts.iter().flat_map(|part| self.sampling.clip(part));
            let weight = sampled.map(|it| it.end - it.start).sum();
            let Some(first) = parts.first().filter(|_| weight > 0) else { return };
            for &event in events {
                let sample = RawSample { event, time: first.start, weight, ..sample };
                self.ready.push_back((Step::Sample(sample), details.clone()));
            }
        };
        match &context.labeller {
            Some(labeller) => {
                let pieces = parts.into_iter().flat_map(|part| labeller.cut(thread, part));
                pieces.for_each(|piece| pass_on(&[piece]));
            }
            None if self.scheduler.is_some() => parts.chunks(1).for_each(pass_on),
            None => pass_on(&parts),
        }
    }

    /// Ends the waits that outlast the recording. A hang is one.
    pub fn finish(&mut self, context: &mut Context) {
        let end = self.end_time.unwrap_or(0).max(self.latest);
        for run in self.runs.as_mut().map(|runs| runs.end_all(end)).unwrap_or_default() {
            self.admit_run(run, context);
        }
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
                let (tid, switch) =
                    (context.resolver.tables[sample.thread].tid.raw(), Switch::In { cpu: None });
                self.ready.push_back((Step::Switch { tid, time: end, switch }, Details::default()));
            }
            self.weigh(sample, details, end, End::OfRecording, context);
        }
    }
}

/// The idle task is not waiting while others run, and nor is a thread that has exited.
fn can_wait(tid: u32, context: &Context) -> bool {
    !matches!(tid, 0 | u32::MAX) && !context.threads.has_exited(tid)
}
