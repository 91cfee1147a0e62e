//! Measuring what runs: choosing targets and events, opening the events, and reading them.

pub mod app;
mod counters;
mod event_set;
mod refusal;
mod selector;
mod targets;
pub mod trial;

pub use self::{
    counters::{Counter, Counters, Thread},
    event_set::{Event, EventSet, Group, OpenEvent, Start},
    refusal::{allow_profiling, check_access},
    selector::Selector,
    targets::{Running, Targets},
};
