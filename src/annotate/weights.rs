//! Sharing out the weights of stacks among functions or lines.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::intern::Handle;
use crate::profile::StackId;
use crate::profile::shaped::{Catalog, EventId, PlaceId, Sample};

/// The weight of the samples that fell in something, and of those that have it on their stack.
#[derive(Clone, Copy, Default)]
pub struct Share {
    pub own: u64,
    pub total: u64,
}

/// The weight of each stack, for each event.
#[derive(Default)]
pub struct StackWeights(BTreeMap<EventId, FxHashMap<StackId, u64>>);

impl StackWeights {
    pub fn add(&mut self, sample: &Sample) {
        let weight = self.0.entry(sample.event).or_default().entry(sample.stack).or_default();
        *weight = weight.saturating_add(sample.weight);
    }

    /// The events that have samples, each with the weight of them all.
    pub fn events(&self) -> impl Iterator<Item = (EventId, u64)> {
        let sum =
            |stacks: &FxHashMap<_, u64>| stacks.values().copied().fold(0, u64::saturating_add);
        self.0.iter().map(move |(&event, stacks)| (event, sum(stacks)))
    }

    /// Indexed by function.
    pub fn of_functions(&self, catalog: &Catalog, event: EventId) -> Vec<Share> {
        let count = catalog.functions.len();
        self.share_out(catalog, event, count, |place| [catalog[place].function.index()])
    }

    /// The shares of `count` things, of which `things_at` says which a place belongs to.
    pub(super) fn share_out<I: IntoIterator<Item = usize>>(
        &self,
        catalog: &Catalog,
        event: EventId,
        count: usize,
        things_at: impl Fn(PlaceId) -> I,
    ) -> Vec<Share> {
        // With the last stack that added to each, so that a recursion counts once.
        let mut shares = vec![(Share::default(), StackId::EMPTY); count];
        for (&stack, &weight) in self.0.get(&event).into_iter().flatten() {
            for (depth, place) in catalog.stacks.frames(stack).enumerate() {
                for thing in things_at(place) {
                    let (share, last_stack) = &mut shares[thing];
                    if std::mem::replace(last_stack, stack) != stack {
                        share.total = share.total.saturating_add(weight);
                        share.own = share.own.saturating_add(if depth == 0 { weight } else { 0 });
                    }
                }
            }
        }
        shares.into_iter().map(|(share, _)| share).collect()
    }
}
