//! Summing samples by thread and stack, before any name is looked at.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::{Config, SortKey};
use crate::intern::{Handle, Interner, handle};
use crate::process::ThreadName;
use crate::profile::{Item, Profile, Sample, StackId, Stacks};

/// How much some samples come to.
#[derive(Clone, Default)]
pub struct Weight {
    pub samples: u64,
    pub period: u64,
    /// By event, for a recording made with `--add-counter`.
    pub counts: Vec<u64>,
}

impl Weight {
    #[inline]
    fn add_parts(&mut self, samples: u64, period: u64, counts: &[u64]) {
        self.samples += samples;
        self.period = self.period.saturating_add(period);
        if !counts.is_empty() {
            self.counts.resize(counts.len(), 0);
            self.counts
                .iter_mut()
                .zip(counts)
                .for_each(|(sum, &count)| *sum = sum.saturating_add(count));
        }
    }

    #[inline]
    pub fn add(&mut self, other: &Weight) {
        self.add_parts(other.samples, other.period, &other.counts);
    }
}

/// Samples that every row treats alike.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Group {
    pub event: usize,
    pub pid: u32,
    pub pid_reuses: u32,
    pub tid: u32,
    pub thread_name: ThreadName,
    /// With `-b`, a branch's target and then its source.
    pub stack: StackId,
}

handle! {
    struct GroupId;
}

/// The weight of each group, in order of first appearance.
#[derive(Default)]
pub struct Tally {
    pub stacks: Stacks,
    groups: Interner<GroupId, Group>,
    weights: Vec<Weight>,
}

impl Tally {
    pub fn groups(&self) -> impl Iterator<Item = (&Group, &Weight)> {
        self.groups.iter().map(|(_, group)| group).zip(&self.weights)
    }

    /// Adds a sample so that rows of any keys can be made.
    #[cfg(perf_events)]
    pub fn add_sample(&mut self, sample: &Sample) {
        let &Sample { event, pid, tid, thread_name, period, .. } = sample;
        let stack = self.stacks.intern(sample.frames);
        self.add(Group { event, pid, pid_reuses: 0, tid, thread_name, stack }, period, &[]);
    }

    #[inline]
    fn add(&mut self, group: Group, period: u64, counts: &[u64]) {
        let index = self.groups.intern(group).index();
        if index == self.weights.len() {
            self.weights.push(Weight::default());
        }
        self.weights[index].add_parts(1, period, counts);
    }
}

/// With `--trace-offcpu`, a sample weighs the time until its thread's next one, and the samples
/// taken as threads leave the CPU count for every other event too.
struct OffCpuClock {
    sched_switch: usize,
    event_count: usize,
    /// By event and thread: the last sample, its time and its counts.
    waiting: FxHashMap<(usize, u32), (Group, u64, Vec<u64>)>,
}

impl OffCpuClock {
    fn add(&mut self, group: Group, sample: &Sample, tally: &mut Tally) {
        let events = if group.event == self.sched_switch {
            0..self.event_count
        } else {
            group.event..group.event + 1
        };
        for event in events.filter(|&event| event != self.sched_switch) {
            let next = (Group { event, ..group }, sample.time, sample.counts.to_vec());
            if let Some((last, time, counts)) = self.waiting.insert((event, sample.tid), next) {
                let last = Group { thread_name: group.thread_name, ..last };
                tally.add(last, sample.time.saturating_sub(time).max(1), &counts);
            }
        }
    }
}

pub fn count(profile: &mut Profile, config: &Config) -> Result<Tally> {
    let facts = &profile.facts;
    let mut off_cpu = facts.off_cpu_event()?.map(|sched_switch| OffCpuClock {
        sched_switch,
        event_count: facts.events.len(),
        waiting: FxHashMap::default(),
    });
    let (by_pid, by_tid) =
        (config.keys.contains(&SortKey::Pid), config.keys.contains(&SortKey::Tid));
    let mut tally = Tally::default();
    profile.read(config.addresses(), |_, item| {
        let Item::Sample(sample) = item else { return Ok(()) };
        let group = |stack| Group {
            event: sample.event,
            pid: if by_pid { sample.pid } else { 0 },
            pid_reuses: if by_pid { sample.pid_reuses() } else { 0 },
            tid: if by_tid { sample.tid } else { 0 },
            thread_name: sample.thread_name,
            stack,
        };
        if config.shows_branches {
            for ends in sample.frames.chunks(2) {
                let stack = tally.stacks.intern(ends);
                tally.add(group(stack), sample.period, &[]);
            }
            return Ok(());
        }
        let group = group(tally.stacks.intern(sample.frames));
        match &mut off_cpu {
            Some(clock) => clock.add(group, &sample, &mut tally),
            None => tally.add(group, sample.period, sample.counts),
        }
        Ok(())
    })?;
    Ok(tally)
}
