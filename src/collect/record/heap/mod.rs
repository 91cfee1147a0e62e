//! Records the heap: uprobes on the allocator's functions, and a sample for a random subset of the
//! allocations. See `docs/reference/heap.md`.
//!
//! The kernel drops most unsampled calls ([`bpf_sampler`]). The drain thread pairs the others with
//! their returns ([`calls`]) and keeps only the sampled blocks ([`tracker`]). The main thread
//! unwinds and writes those like any other samples.

mod allocators;
mod backpressure;
mod bpf_sampler;
mod calls;
mod marks;
mod sampler;
mod session;
mod tracker;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::{Buffers, SidebandRequest};
use crate::collect::Targets;

pub use marks::Triggers;
pub use session::run;

/// What to record, and how.
pub struct Config {
    /// `None` to record `command`.
    pub targets: Option<Targets>,
    pub command: Vec<OsString>,
    pub duration: Option<Duration>,
    /// Binaries with a `malloc`, besides those that are found.
    pub allocators: Vec<PathBuf>,
    /// The bytes that are allocated for each sample, on average.
    pub sampling_interval: u32,
    /// How many bytes of stack are copied at each allocation.
    pub stack_size: u32,
    pub buffers: Buffers,
    /// How long the targets may be paused at a time, if they may.
    pub longest_pause: Option<Duration>,
    pub triggers: Triggers,
    /// The end of each is a snapshot.
    pub sections: SidebandRequest,
}

/// Nanoseconds by the clock of the records.
fn now() -> u64 {
    (crate::sys::system::clock_seconds(libc::CLOCK_MONOTONIC) * 1e9) as u64
}
