//! Records the heap: a sample for a random subset of the allocations, and the frees of those.
//! See `docs/reference/heap.md`.
//!
//! They come from a library in the process ([`preload`]) or from the kernel ([`probes`]). The main
//! thread unwinds and writes them like any other samples.

mod block;
#[macro_use]
#[path = "../../../../preload/functions.rs"]
mod functions;
mod marks;
mod own_allocator;
mod preload;
mod probes;
mod sampler;
mod session;
mod source;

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
    /// Whether probes may pause the targets. The preloaded library always waits for the recorder.
    pub blocks_client: bool,
    pub longest_pause: Duration,
    /// Otherwise they are used only where the library cannot be.
    pub uses_probes: bool,
    /// Whether anonymous mappings are blocks too.
    pub follows_mmap: bool,
    pub triggers: Triggers,
    /// The end of each is a snapshot.
    pub sections: SidebandRequest,
}

/// Nanoseconds by the clock of the records.
fn now() -> u64 {
    (crate::sys::system::clock_seconds(libc::CLOCK_MONOTONIC) * 1e9) as u64
}
