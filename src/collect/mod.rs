//! Measuring what runs: choosing targets and events, opening the events, and reading them.

pub mod app;
mod attach;
mod counters;
mod ending;
mod event;
mod event_set;
mod inheritance;
mod loaded;
mod open_error;
mod probe_sites;
pub mod record;
mod selector;
pub mod stat;
mod targets;
pub mod trial;

pub use self::{
    counters::{Counter, Counters, ThreadInfo},
    ending::Ending,
    event::{Event, Group},
    event_set::{EventSet, OpenEvent, Start},
    open_error::{allow_profiling, check_access, paranoid_fix},
    selector::Selector,
    targets::{Running, Targets},
};
