//! Recording: from the kernel's rings to a perf.data file.
//!
//! One thread only drains the ring buffers ([`drain`]). The main thread filters the records and
//! synthesizes missing ones ([`preprocess`]), then unwinds, collects symbols and writes
//! ([`store`]). A live view or the [`flight`] recorder replaces the file at the last stage
//! ([`sink`]). Sections and wake-ups come in before the first ([`sideband`]).

mod address_filter;
mod anchors;
mod art;
mod batches;
mod binaries;
mod boot_clock;
mod chains;
mod code_details;
mod control;
mod coresight;
mod drain;
mod feed;
mod file;
mod flight;
pub mod heap;
mod jit_symbols;
mod jits;
mod kernel;
mod kernel_symbols;
mod live_stacks;
mod loaded_image;
mod metadata;
mod moved_text;
mod periods;
mod preprocess;
mod queue;
mod rewrite;
mod ring_reader;
mod ring_sizes;
mod runtimes;
mod sampling;
mod session;
mod sideband;
mod sink;
mod store;
mod summary;
mod timeline;
mod trace;
mod used_symbols;
mod waits;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use bstr::BString;

use crate::collect::Targets;
use crate::process::{SampleFilter, Selection};

pub use address_filter::AddressFilter;
pub use coresight::Timing;
pub use flight::{FlightPlan, Trigger};
pub use sampling::{CallGraph, Clock, Rate, Sampling, branch};
pub use session::run;
pub use sideband::{AppListener, Request as SidebandRequest, WakerSource};
pub use sink::{Destination, LiveSample, View};
pub use trace::{Trace, set_up as set_up_trace, set_up_spe};

/// What to record, and how.
pub struct Config {
    pub sampling: Sampling,
    /// Given if one of the events traces instructions.
    pub trace: Option<Trace>,
    pub sideband: SidebandRequest,
    /// `None` to record `command`.
    pub targets: Option<Targets>,
    pub command: Vec<OsString>,
    /// Whether to ask runtimes to name their code.
    pub asks_jits: bool,
    pub filter: SampleFilter,
    pub uids: Selection<u32>,
    pub unwinding: Unwinding,
    pub buffers: Buffers,
    pub control: Control,
}

impl Config {
    /// The configuration for a [`View`]. Chains are not joined, since joining keeps state for
    /// samples until the end.
    pub fn for_view(
        sampling: Sampling,
        targets: Option<Targets>,
        command: Vec<OsString>,
    ) -> Config {
        Config {
            sampling,
            trace: None,
            sideband: SidebandRequest::default(),
            targets,
            command,
            asks_jits: false,
            filter: SampleFilter::default(),
            uids: Selection::default(),
            unwinding: Unwinding {
                when: When::WhileRecording,
                min_frames_to_join: None,
                keeps: FailureDetail::Nothing,
            },
            buffers: Buffers {
                ring_pages: None,
                queue_size: 64 << 20,
                may_cut_stacks: true,
                trace: None,
            },
            control: Control::default(),
        }
    }
}

/// What to do with the registers and stacks of `--call-graph dwarf`.
#[derive(Clone, Copy)]
pub struct Unwinding {
    pub when: When,
    /// How many frames two chains must share to be joined, unless none are.
    pub min_frames_to_join: Option<usize>,
    pub keeps: FailureDetail,
}

#[derive(Clone, Copy, PartialEq)]
pub enum When {
    WhileRecording,
    Afterwards,
    Never,
}

/// How much to store about a sample that could not be unwound.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum FailureDetail {
    Nothing,
    Reason,
    /// Its registers, stack and binaries too.
    Everything,
}

#[derive(Clone, Copy)]
pub struct Buffers {
    /// The pages in each CPU's ring. Without it, as many as suit the events and are allowed.
    pub ring_pages: Option<usize>,
    /// The most bytes that may wait between the two threads.
    pub queue_size: usize,
    /// Whether stacks are cut short, before samples are dropped, when that runs low.
    pub may_cut_stacks: bool,
    /// Known once the events are open.
    pub trace: Option<drain::TraceBuffer>,
}

/// The file, and what goes in it besides records.
#[derive(Clone)]
pub struct Output {
    pub path: PathBuf,
    pub compression: Option<u32>,
    pub size_limit: Option<u64>,
    /// Given if only the last seconds are to be written.
    pub flight: Option<FlightPlan>,
    pub has_build_ids: bool,
    pub has_symbols: bool,
    /// Whether the kernel's whole symbol table stands in for the symbols that were hit.
    pub has_kallsyms: bool,
    pub symfs: Option<PathBuf>,
    pub cmdline: Vec<BString>,
    pub extra_meta: BTreeMap<String, String>,
}

/// When recording starts and stops, and how the caller is notified.
#[derive(Default)]
pub struct Control {
    pub delay: Duration,
    pub duration: Option<Duration>,
    /// Gets `STARTED`, and is closed.
    pub start_notice: Option<File>,
    pub takes_commands: bool,
    pub realtime_priority: Option<i32>,
    pub cpu_percent: Option<u32>,
}
