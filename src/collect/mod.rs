//! Measuring what runs: choosing targets and events, opening the events, and reading them.

mod event_set;
mod refusal;
mod selector;
mod targets;

#[allow(unused_imports)]
pub use self::{
    event_set::{Event, EventSet, Group, OpenEvent, Start},
    selector::Selector,
    targets::{Running, Targets},
};
