//! Samples summed by thread and stack, before any name is looked at.

use anyhow::Result;

use super::inputs::Profile;
use super::sample::{Details, Sample};
use super::stacks::StackId;
use super::tables::{EventId, LabelsId, Tables, ThreadId};
use crate::base::intern::{Handle, Interner, Memo, handle};

/// Samples that differ only in their time and weight.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Group {
    pub input: u32,
    pub event: EventId,
    pub thread: ThreadId,
    pub stack: StackId,
    pub is_off_cpu: bool,
    pub labels: LabelsId,
}

/// What some samples come to.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub samples: u64,
    pub weight: u64,
    /// The sum of the squares of the weights, which tells how far `weight` can be trusted. Where
    /// samples had known chances, it is the variance of `weight`.
    pub squares: f64,
}

impl Sum {
    #[inline]
    pub fn add(&mut self, other: Sum) {
        self.samples += other.samples;
        self.weight = self.weight.saturating_add(other.weight);
        self.squares += other.squares;
    }

    /// What part of `whole` this is, from 0 to 1.
    pub fn share_of(&self, whole: &Sum) -> f64 {
        self.weight as f64 / whole.weight.max(1) as f64
    }
}

/// Adds the counts of `record --add-counter`, which are by event.
pub(super) fn add_counts(sums: &mut Vec<u64>, counts: &[u64]) {
    sums.resize(counts.len().max(sums.len()), 0);
    sums.iter_mut().zip(counts).for_each(|(sum, &count)| *sum = sum.saturating_add(count));
}

handle! {
    struct GroupId;
}

/// The sum of each group, in order of their first samples.
#[derive(Default)]
pub struct Sums {
    groups: Interner<GroupId, Group>,
    /// The group of each stack's last sample, which is mostly that of its next.
    last_groups: Memo<StackId, GroupId>,
    sums: Vec<Sum>,
    /// Empty unless samples have counters.
    counts: Vec<Vec<u64>>,
}

impl Sums {
    #[inline(always)]
    pub fn add(&mut self, sample: &Sample, details: &Details) {
        let &Sample { input, event, thread, stack, is_off_cpu, labels, weight, .. } = sample;
        let group = Group { input: input as u32, event, thread, stack, is_off_cpu, labels };
        let id = self.last_groups.get(stack, || self.groups.intern(group));
        if self.groups[*id] != group {
            *id = self.groups.intern(group);
        }
        let index = id.index();
        if index == self.sums.len() {
            self.sums.push(Sum::default());
        }
        let squares = (weight as f64).powi(2) * details.block.map_or(1.0, |it| 1.0 - it.chance);
        self.sums[index].add(Sum { samples: 1, weight, squares });
        if !details.counts.is_empty() {
            self.counts.resize(self.sums.len(), Vec::new());
            add_counts(&mut self.counts[index], &details.counts);
        }
    }

    /// Each group, with its sum and its counters.
    pub fn groups(&self) -> impl Iterator<Item = (&Group, Sum, &[u64])> {
        self.groups.iter().map(|(id, group)| {
            (group, self.sums[id.index()], self.counts.get(id.index()).map_or(&[][..], |it| it))
        })
    }

    pub fn of_event(&self, event: EventId) -> impl Iterator<Item = (&Group, Sum, &[u64])> {
        self.groups().filter(move |(group, ..)| group.event == event)
    }

    pub fn stacks(&self) -> impl Iterator<Item = StackId> {
        self.groups.iter().map(|(_, group)| group.stack)
    }
}

/// A whole profile, summed, for views that have no time axis.
pub struct Totals {
    pub tables: Tables,
    pub sums: Sums,
}

impl Totals {
    pub fn read(profile: &Profile) -> Result<Totals> {
        let mut sums = Sums::default();
        let tables = profile.for_each(|_, sample, details| {
            sums.add(sample, details);
            Ok(())
        })?;
        Ok(Totals { tables, sums })
    }

    /// The events that have samples, in the order in which the inputs list them.
    pub fn events(&self) -> impl Iterator<Item = EventId> {
        let shown = self.tables.shown_events.iter().copied();
        shown.filter(|&event| self.sums.of_event(event).next().is_some())
    }

    /// For a view that can show only `shown`: says what it leaves out.
    pub fn warn_of_other_events(&self, shown: EventId) {
        let name = |event: EventId| &*self.tables[event].name;
        let others: Vec<&str> = self.events().filter(|&event| event != shown).map(name).collect();
        if !others.is_empty() {
            let (shown, others) = (name(shown), others.join(", "));
            log::warn!("showing {shown} and not {others}; choose with --event-filter");
        }
    }
}
