//! The samples of one event, in order of time for each thread and each CPU.

use std::ops::Range;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use crate::profile::{Input, Profile, StackId, State, Tables, TaskId, ThreadId, Unit, Wait};

/// A sample on the CPU, or a stretch off it in one state.
#[derive(Clone, Copy)]
pub struct Slice {
    pub time: u64,
    pub weight: u64,
    pub thread: ThreadId,
    pub stack: StackId,
    pub cpu: Option<u32>,
    pub wait: Option<Wait>,
}

impl Slice {
    pub fn state(&self) -> State {
        self.wait.map_or(State::Running, |wait| wait.state)
    }

    /// A sample on the CPU is an instant.
    pub fn span(&self) -> Range<u64> {
        self.time..self.time.saturating_add(if self.wait.is_some() { self.weight } else { 1 })
    }

    /// The part of its span that is in `stretch`.
    pub fn clip(&self, stretch: &Range<u64>) -> Range<u64> {
        let start = self.time.max(stretch.start);
        start..self.span().end.min(stretch.end).max(start)
    }
}

#[derive(Default)]
pub struct Timeline {
    pub running: Vec<Slice>,
    /// They do not overlap.
    pub waits: Vec<Slice>,
}

impl Timeline {
    pub fn samples_in(&self, stretch: &Range<u64>) -> &[Slice] {
        within(&self.running, stretch)
    }

    pub fn waits_in(&self, stretch: &Range<u64>) -> &[Slice] {
        within(&self.waits, stretch)
    }

    /// When the thread is first known to have existed.
    pub fn start(&self) -> Option<u64> {
        let ran = self.running.first().map(|it| it.time.saturating_sub(it.weight));
        ran.into_iter().chain(self.waits.first().map(|it| it.time)).min()
    }
}

fn within<'a>(slices: &'a [Slice], stretch: &Range<u64>) -> &'a [Slice] {
    let later = &slices[slices.partition_point(|it| it.span().end <= stretch.start)..];
    &later[..later.partition_point(|it| it.time < stretch.end)]
}

pub struct Timelines {
    pub tables: Tables,
    /// Whether the weights on the CPU are nanoseconds.
    pub is_timed: bool,
    pub threads: FxHashMap<TaskId, Timeline>,
    cpus: FxHashMap<u32, Vec<Slice>>,
    nothing: Timeline,
}

impl Timelines {
    pub fn read(profile: &Profile) -> Result<Timelines> {
        let (mut threads, mut cpus) = <(FxHashMap<_, Timeline>, FxHashMap<_, Vec<_>>)>::default();
        let tables = profile.for_each(|tables, sample, details| {
            if tables.shown_events.first() != Some(&sample.event) {
                return Ok(());
            }
            let slice = Slice {
                time: sample.time,
                weight: sample.weight,
                thread: sample.thread,
                stack: sample.stack,
                cpu: sample.cpu,
                wait: details.wait,
            };
            let timeline = threads.entry(tables[sample.thread].tid).or_default();
            if slice.wait.is_some() {
                timeline.waits.push(slice);
            } else {
                timeline.running.push(slice);
                sample.cpu.inspect(|&cpu| cpus.entry(cpu).or_default().push(slice));
            }
            Ok(())
        })?;
        let lists = threads.values_mut().flat_map(|it| [&mut it.running, &mut it.waits]);
        lists.chain(cpus.values_mut()).for_each(|list| list.sort_by_key(|it| it.time));

        let unit = tables.shown_events.first().map_or(Unit::Count, |&event| tables[event].unit);
        let metadata = &tables.inputs[0].metadata;
        let (name, is_timed) = (&metadata.name, unit == Unit::Nanoseconds);
        ensure!(!unit.is_memory(), "{name} is a heap recording; use `heap report --section`");
        ensure!(
            is_timed || !metadata.has_off_cpu_time(),
            "latency needs the clock of {name}, so leave out --event-filter"
        );
        Ok(Timelines { tables, is_timed, threads, cpus, nothing: Timeline::default() })
    }

    pub fn input(&self) -> &Input {
        &self.tables.inputs[0]
    }

    pub fn has_waits(&self) -> bool {
        self.input().metadata.has_off_cpu_time()
    }

    pub fn of(&self, thread: ThreadId) -> &Timeline {
        self.threads.get(&self.tables[thread].tid).unwrap_or(&self.nothing)
    }

    pub fn on_cpu(&self, cpu: u32, stretch: &Range<u64>) -> &[Slice] {
        self.cpus.get(&cpu).map_or(&[], |slices| within(slices, stretch))
    }
}
