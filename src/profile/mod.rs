//! The one stream of resolved, filtered samples that every view reads.

mod event;
mod from_recording;
mod from_trace;
pub mod heap;
mod java;
mod missing;
mod resolver;
#[cfg(feature = "views")]
pub mod shaped;
mod stacks;
mod tables;
mod walker;

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::arch::Arch;
use crate::bytes::Bytes;
use crate::perfdata::{self, MetaInfo, Recording, SampleType, Source, UnwindingResult};
use crate::process::{SampleFilter, ThreadName};
use crate::symbols::SymbolOptions;
use crate::trace;

pub use event::{EventInfo, event_name};
pub use java::{Execution, JavaFrames};
pub use resolver::{Resolver, Side};
pub use stacks::{StackId, Stacks};
pub use tables::{Frame, FrameId, NameId, Naming, SymbolId, Tables, UnknownName};

/// How to read a profile.
#[derive(Clone, Default)]
pub struct Options {
    pub symbols: SymbolOptions,
    pub naming: Naming,
    pub filter: SampleFilter,
    pub detail: Detail,
    pub heap: heap::Choice,
}

/// How much to find out about each frame. Anything but symbols needs debug information.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Detail {
    #[default]
    Symbols,
    Lines,
    /// Lines, and a frame for each function that was inlined.
    InlinedCalls,
}

/// Which of a sample's addresses a view needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Addresses {
    Sampled,
    /// The call chain, as it was recorded.
    Chain,
    /// The call chain, with the user part unwound from the stack if the recording still has that.
    UnwoundChain(Unwinding),
    Branches,
}

/// How to unwind a recording that was made with `--no-unwind`, or by Linux perf.
#[derive(Clone, Copy, PartialEq)]
pub enum Unwinding {
    /// By unwind tables alone, as Android's simpleperf does.
    TablesOnly,
    /// As `record` would have: also by frame pointers, and joining cut chains.
    BestEffort,
}

/// Something that happened during a recording.
pub enum Item<'a> {
    Sample(Sample<'a>),
    /// A sample that the filters dropped. It still shows that its thread was running.
    Filtered {
        tid: u32,
        time: u64,
    },
    /// A thread came onto a CPU, or left it.
    Switch {
        tid: u32,
        time: u64,
        is_on: bool,
    },
    Lost(u64),
    /// The formats of the tracepoints, where a record brings them.
    Formats(&'a [EventInfo]),
}

/// A sample that passed the filters.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    /// An index into [`Facts::events`].
    pub event: usize,
    pub time: u64,
    pub period: u64,
    pub pid: u32,
    pub tid: u32,
    pub thread_name: ThreadName,
    /// Innermost first. For [`Addresses::Branches`], the target and source of each branch in turn.
    pub frames: &'a [FrameId],
    /// With `--add-counter`, how much each event has counted since the sample before.
    pub counts: &'a [u64],
    /// Why the recorder could not unwind it, if it kept that.
    pub failure: Option<UnwindFailure>,
    /// In a heap recording, the memory that it stands for.
    pub block: Option<&'a heap::Block>,
    /// The record itself. A protobuf trace has none.
    pub record: Option<&'a perfdata::Sample<'a>>,
}

impl<'a> Sample<'a> {
    /// `record`, with no counts and no failure.
    pub fn new(
        event: usize,
        record: &'a perfdata::Sample<'a>,
        thread_name: ThreadName,
        frames: &'a [FrameId],
    ) -> Sample<'a> {
        let &perfdata::Sample { time, period, pid, tid, .. } = record;
        Sample {
            event,
            time,
            period,
            pid,
            tid,
            thread_name,
            frames,
            counts: &[],
            failure: None,
            block: None,
            record: Some(record),
        }
    }

    /// How many earlier processes had its pid. Only a heap recording tells.
    pub fn pid_reuses(&self) -> u32 {
        self.block.map_or(0, |block| block.pid_reuses)
    }
}

/// `1234`, or `1234#2` for the second process with that pid.
pub fn pid_label(pid: u32, reuses: u32) -> String {
    if reuses == 0 { pid.to_string() } else { format!("{pid}#{}", u64::from(reuses) + 1) }
}

/// The part of an [`UnwindingResult`] that views show.
#[derive(Clone, Copy)]
pub struct UnwindFailure {
    pub code: u64,
    pub address: u64,
    pub stack_end: u64,
}

impl From<&UnwindingResult<'_>> for UnwindFailure {
    fn from(result: &UnwindingResult) -> UnwindFailure {
        UnwindFailure {
            code: result.error_code,
            address: result.error_addr,
            stack_end: result.stack_end,
        }
    }
}

/// What a profile says about itself.
#[derive(Clone, Default)]
pub struct Facts {
    /// What to call it in messages.
    pub name: String,
    pub cmdline: Option<String>,
    pub arch: Option<Arch>,
    pub events: Vec<EventInfo>,
    pub meta: MetaInfo,
    /// The keys of `meta`, in the order of the file.
    pub meta_keys: Vec<String>,
    /// The architecture, as `uname -m` gave it.
    pub machine: Option<String>,
    pub heap: Option<heap::HeapFacts>,
}

impl Facts {
    /// Whether it was recorded with `--trace-offcpu`.
    pub fn has_off_cpu_time(&self) -> bool {
        self.meta.is_true("trace_offcpu")
    }

    /// The event whose samples begin off-CPU time, if that was traced.
    pub fn off_cpu_event(&self) -> Result<Option<usize>> {
        let missing = || {
            format!(
                "{} says that it traces off-CPU time, but has no sched:sched_switch event",
                self.name
            )
        };
        let find = || self.events.iter().position(EventInfo::is_sched_switch).with_context(missing);
        self.has_off_cpu_time().then(find).transpose()
    }

    /// Whether samples may have callers. A trace does not say, so it may.
    pub fn has_stacks(&self) -> bool {
        let stacks = SampleType::CALLCHAIN | SampleType::STACK_USER;
        self.events.iter().any(|it| it.attr.is_none_or(|attr| attr.sample_type.intersects(stacks)))
    }

    /// When the recording ended, in seconds since 1970.
    pub fn timestamp(&self) -> Option<u64> {
        self.meta.get("timestamp")?.parse().ok()
    }

    /// Refuses off-CPU time that could not be set beside the weights of the other samples.
    pub fn check_off_cpu_clock(&self) -> Result<()> {
        let event = &self.events[0].name;
        let is_timed = ["cpu-clock", "task-clock"].iter().any(|clock| event.starts_with(clock));
        ensure!(
            is_timed || !self.has_off_cpu_time(),
            "{} traces off-CPU time along with {event}, which is no clock; record with --trace-offcpu -e cpu-clock",
            self.name
        );
        Ok(())
    }
}

enum Input {
    Recording(Box<Recording>),
    Trace(Bytes),
}

/// An open recording or protobuf trace.
pub struct Profile {
    pub facts: Facts,
    resolver: Resolver,
    filter: SampleFilter,
    input: Input,
    heap: Option<heap::Heap>,
}

impl Profile {
    /// Opens `path`, or standard input for `-`.
    pub fn open(path: &Path, options: Options) -> Result<Profile> {
        let Options { symbols, naming, filter, detail, heap: choice } = options;
        let name = path.display().to_string();
        let cannot_read = || format!("cannot read {name}");
        let source = Source::open(path).with_context(cannot_read)?;
        let mut resolver = Resolver::new(&symbols, naming, detail)?;
        let (mut facts, input) = if source.starts_with(trace::MAGIC.as_bytes()) {
            ensure!(
                filter.cpus.is_everything(),
                "{name} is a protobuf trace, which does not say what CPU a sample was on"
            );
            let bytes = source.part(0, source.len())?;
            (from_trace::facts(&bytes).with_context(cannot_read)?, Input::Trace(bytes))
        } else {
            let recording = Recording::from_source(source, name.clone())?;
            resolver.prepare_for(&recording).with_context(cannot_read)?;
            let has_cpu = |it: &perfdata::Event| it.attr.sample_type.contains(SampleType::CPU);
            ensure!(
                filter.cpus.is_everything() || recording.events.iter().all(has_cpu),
                "{name} does not say what CPU a sample was on; Linux perf needs --sample-cpu for that"
            );
            let clock = recording.meta.get("clockid").unwrap_or("perf");
            if let Some(wanted) = filter.times.as_ref().map(|times| &times.clock) {
                ensure!(
                    wanted == clock,
                    "the filter file's times are by the {wanted} clock, but {name} was recorded with the {clock} clock"
                );
            }
            (
                from_recording::facts(&recording).with_context(cannot_read)?,
                Input::Recording(Box::new(recording)),
            )
        };
        let heap = match &input {
            Input::Recording(recording) => heap::Heap::open(recording, &choice)?,
            Input::Trace(_) => None,
        };
        match &heap {
            Some(heap) => (facts.events, facts.heap) = (heap.events(), Some(heap.facts.clone())),
            None => ensure!(!choice.is_explicit(), "{name} is not a heap recording"),
        }
        Ok(Profile { facts: Facts { name, ..facts }, resolver, filter, input, heap })
    }

    /// Calls `visit` with everything that happened, in order. It can be read more than once.
    pub fn read(
        &mut self,
        addresses: Addresses,
        mut visit: impl FnMut(&mut Tables, Item) -> Result<()>,
    ) -> Result<()> {
        if let (Some(heap), Input::Recording(recording)) = (&self.heap, &self.input) {
            // The innermost frames may be the allocator's, so even the sampled one takes the chain.
            let addresses =
                if addresses == Addresses::Sampled { Addresses::Chain } else { addresses };
            let (facts, resolver, filter) = (&mut self.facts, &mut self.resolver, &mut self.filter);
            let mut source = |visit: &mut heap::Visit| {
                resolver.tables.processes.restart();
                from_recording::read(recording, facts, resolver, filter, addresses, visit)
            };
            return heap.read(&mut source, &mut visit);
        }
        self.resolver.tables.processes.restart();
        match &self.input {
            Input::Recording(recording) => from_recording::read(
                recording,
                &mut self.facts,
                &mut self.resolver,
                &mut self.filter,
                addresses,
                visit,
            ),
            Input::Trace(bytes) => from_trace::read(
                bytes,
                &self.facts,
                &mut self.resolver.tables,
                &mut self.filter,
                addresses,
                visit,
            ),
        }
    }

    /// The perf.data file, unless the profile is a protobuf trace.
    pub fn recording(&self) -> Option<&Recording> {
        match &self.input {
            Input::Recording(recording) => Some(recording),
            Input::Trace(_) => None,
        }
    }

    /// Makes sure that the facts have the formats of tracepoints, which old recordings keep among
    /// their records.
    pub fn learn_formats(&mut self) -> Result<()> {
        if self.facts.events.iter().any(|event| event.format.is_some()) {
            return Ok(());
        }
        self.read(Addresses::Sampled, |_, _| Ok(()))
    }

    /// The facts, and the frames and names that samples refer to.
    pub fn parts(&mut self) -> (&Facts, &mut Tables) {
        (&self.facts, &mut self.resolver.tables)
    }

    /// Says, after reading, what the view will lack and what to do about it.
    pub fn warn_of_shortfalls(&self) {
        if self.filter.has_refused_all() {
            log::warn!("the filters drop every sample of {}", self.facts.name);
        }
        if matches!(self.input, Input::Recording(_)) {
            missing::warn(&self.resolver.tables, self.resolver.wants_lines());
        }
    }
}
