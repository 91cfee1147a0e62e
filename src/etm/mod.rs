//! CoreSight instruction traces, as ETMv4 and ETE units write them.
//!
//! A trace holds little more than one bit for each branch. OpenCSD turns its bytes into packets,
//! which give [`PathLister`] those bits, and with the traced code at hand, into elements, which
//! give [`RangeCounter`] the instructions that ran. [`follow`] gets from the one to the other later.
//!
//! [`SpeReader`] reads Arm SPE's samples, which arrive in the same way.

mod blocks;
mod decoder;
mod dump;
mod frames;
mod items;
#[cfg_attr(not(opencsd), path = "no_opencsd.rs")]
mod opencsd;
mod paths;
mod place;
mod ranges;
mod replay;
mod spe;
mod unit;
mod waypoint;

pub use blocks::Block;
pub use decoder::{Decoder, Listener, MachineState, Source};
pub use dump::{Dump, Stages};
pub use items::{Depth, Element};
pub use opencsd::check_decoder;
pub use paths::PathLister;
pub use place::{address_in_binary, binary_key};
pub use ranges::{Range, RangeCounter, end_of_run, follow};
pub use replay::{Replay, has_trace};
pub use spe::{SpeReader, spe_event};
pub use unit::{TraceUnit, config};
