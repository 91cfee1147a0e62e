//! What is browsed: the sums of a recording, of two, or of the last few seconds.

use rustc_hash::FxHashMap;

use super::timeline::Timeline;
use crate::profile::{EventId, FrameId, Name, Resolver, Stacks, Sums, Tables, Unit};

pub struct ShownEvent {
    pub id: EventId,
    pub name: String,
    pub unit: Unit,
}

pub struct Samples<'a> {
    pub resolver: &'a mut Resolver,
    pub sums: &'a Sums,
    /// The stacks of `sums`, unless they are those of the tables.
    pub stacks: Option<&'a Stacks<FrameId>>,
    /// Never empty.
    pub events: &'a [ShownEvent],
    pub timeline: Option<&'a Timeline>,
    /// Of two recordings: what to call libraries, so that they match.
    pub library_names: Option<&'a FxHashMap<Name, Name>>,
}

impl Samples<'_> {
    pub fn tables(&self) -> &Tables {
        &self.resolver.tables
    }

    pub fn stacks(&self) -> &Stacks<FrameId> {
        self.stacks.unwrap_or(&self.tables().stacks)
    }

    pub fn is_diff(&self) -> bool {
        self.tables().inputs.len() == 2
    }
}
