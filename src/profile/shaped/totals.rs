//! Samples summed by thread and stack, for views that have no time axis.

use std::path::PathBuf;

use anyhow::Result;

use super::{Catalog, Config, EventId, ThreadId};
use crate::intern::{Handle, Interner, handle};
use crate::profile::StackId;

/// Samples that differ only in their time and weight.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Group {
    pub input: usize,
    pub event: EventId,
    pub thread: ThreadId,
    pub stack: StackId,
    pub is_off_cpu: bool,
}

/// What some samples come to.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub samples: u64,
    pub weight: u64,
    /// The sum of the squares of the weights, which tells how far `weight` can be trusted. For a
    /// heap, whose blocks had known chances, it is the variance of `weight`.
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

handle! {
    struct GroupId;
}

pub struct Totals {
    pub catalog: Catalog,
    groups: Interner<GroupId, Group>,
    sums: Vec<Sum>,
}

impl Totals {
    pub fn read(inputs: &[PathBuf], config: &Config) -> Result<Totals> {
        let (mut groups, mut sums) = (Interner::default(), Vec::new());
        let catalog = super::read(inputs, config, |_, sample| {
            let &super::Sample { input, event, thread, stack, is_off_cpu, weight, .. } = sample;
            let id: GroupId = groups.intern(Group { input, event, thread, stack, is_off_cpu });
            sums.resize(groups.len(), Sum::default());
            let squares = (weight as f64).powi(2) * sample.block.map_or(1.0, |it| 1.0 - it.chance);
            sums[id.index()].add(Sum { samples: 1, weight, squares });
            Ok(())
        })?;
        Ok(Totals { catalog, groups, sums })
    }

    /// In order of their first samples.
    pub fn groups(&self) -> impl Iterator<Item = (&Group, Sum)> {
        self.groups.iter().map(|(_, group)| group).zip(self.sums.iter().copied())
    }

    pub fn of_event(&self, event: EventId) -> impl Iterator<Item = (&Group, Sum)> {
        self.groups().filter(move |(group, _)| group.event == event)
    }

    /// The events that have samples, in the order in which the inputs list them.
    pub fn events(&self) -> impl Iterator<Item = EventId> {
        let all = self.catalog.events.iter().map(|(event, _)| event);
        all.filter(|&event| self.of_event(event).next().is_some())
    }

    /// For a view that can show only `shown`: says what it leaves out.
    pub fn warn_of_other_events(&self, shown: EventId) {
        let name = |event: EventId| &*self.catalog[event].name;
        let others: Vec<&str> = self.events().filter(|&event| event != shown).map(name).collect();
        if !others.is_empty() {
            let (shown, others) = (name(shown), others.join(", "));
            log::warn!("showing {shown} and not {others}; choose with --event-filter");
        }
    }
}
