//! What an input says about itself: its events and its origin.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use bstr::BString;

use crate::base::arch::Arch;
use crate::events::{self, Format, TracingData};
use crate::formats::perfdata::extension::{COMMAND_LINES_KEY, WAKERS_KEY};
use crate::formats::perfdata::heap::INTERVAL_KEY;
use crate::formats::perfdata::{
    Attr, AttrFlags, MetaInfo, ReadFormat, Recording, SampleType, event_type,
};

/// What a weight measures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unit {
    /// Occurrences of the event, such as cycles or faults.
    #[default]
    Count,
    /// Time on or off the CPU.
    Nanoseconds,
    /// Bytes that were moved.
    Bytes,
    /// Bytes that were allocated.
    HeapBytes,
    /// Blocks that were allocated.
    HeapBlocks,
}

impl Unit {
    pub(crate) fn of(event: &str) -> Unit {
        match event.split(':').next().unwrap_or(event) {
            "cpu-clock" | "task-clock" => Unit::Nanoseconds,
            name if name.ends_with("-bytes") => Unit::Bytes,
            _ => Unit::Count,
        }
    }

    /// `count`, `nanoseconds` or `bytes`.
    pub fn name(self) -> &'static str {
        match self {
            Unit::Nanoseconds => "nanoseconds",
            Unit::Bytes | Unit::HeapBytes => "bytes",
            Unit::HeapBlocks | Unit::Count => "count",
        }
    }

    /// Whether it measures memory, where amounts matter more than shares.
    pub fn is_memory(self) -> bool {
        matches!(self, Unit::HeapBytes | Unit::HeapBlocks)
    }
}

/// What an input says about itself.
#[derive(Clone, Default)]
pub struct Metadata {
    /// What to call it in messages.
    pub name: String,
    pub cmdline: Option<BString>,
    /// The words of `cmdline`.
    pub arguments: Vec<BString>,
    pub arch: Option<Arch>,
    /// The architecture, as `uname -m` gave it.
    pub machine: Option<String>,
    pub events: Vec<EventInfo>,
    pub meta: MetaInfo,
    /// The keys of `meta`, in the order of the file.
    pub meta_keys: Vec<String>,
    /// The source's own lines for the head of a report: how it was sampled.
    pub notes: Vec<String>,
    /// Likewise: which part of it was chosen.
    pub selection: Vec<String>,
    /// The source's own reasons why its figures may be wrong, a sentence each.
    pub warnings: Vec<String>,
}

impl Metadata {
    /// Whether it was recorded with `--trace-offcpu`.
    pub fn has_off_cpu_time(&self) -> bool {
        self.meta.is_true("trace_offcpu")
    }

    pub fn is_heap(&self) -> bool {
        self.meta.get(INTERVAL_KEY).is_some()
    }

    /// Whether it was recorded with `--wakers`.
    pub fn has_wakers(&self) -> bool {
        self.meta.is_true(WAKERS_KEY)
    }

    /// Whether it was recorded with `--cmdlines`.
    pub fn has_command_lines(&self) -> bool {
        self.meta.is_true(COMMAND_LINES_KEY)
    }

    /// The event whose samples begin off-CPU time, if that was traced.
    pub fn off_cpu_event(&self) -> Result<Option<usize>> {
        let name = &self.name;
        let missing = || {
            format!("{name} says that it traces off-CPU time, but has no sched:sched_switch event")
        };
        let find = || self.events.iter().position(EventInfo::is_sched_switch).with_context(missing);
        self.has_off_cpu_time().then(find).transpose()
    }

    /// For a reader that weighs waits itself, and could not set them beside other samples.
    pub fn check_off_cpu_clock(&self) -> Result<()> {
        let event = &self.events[0];
        ensure!(
            event.unit == Unit::Nanoseconds || !self.has_off_cpu_time(),
            "{} traces off-CPU time along with {}, which is no clock; record with --trace-offcpu -e cpu-clock",
            self.name,
            event.name
        );
        Ok(())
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

    /// When sampling began, by the samples' clock. Only our own recordings say.
    pub fn start_time(&self) -> Option<u64> {
        self.meta.get("start_time")?.parse().ok()
    }

    /// When sampling stopped, by the samples' clock. Only our own recordings say.
    pub fn end_time(&self) -> Option<u64> {
        self.meta.get("end_time")?.parse().ok()
    }

    /// For how many nanoseconds it sampled. Only our own recordings say.
    pub fn sampled_time(&self) -> Option<u64> {
        let span = self.end_time()?.checked_sub(self.start_time()?)?;
        let pauses = self.pauses().into_iter().map(|it| it.end.saturating_sub(it.start));
        Some(pauses.fold(span, u64::saturating_sub))
    }

    /// When nothing was being sampled.
    pub fn pauses(&self) -> Vec<Range<u64>> {
        self.pairs("paused").map(|(from, to)| from..to).collect()
    }

    /// Times by the samples' clock, each with what `CLOCK_BOOTTIME` then read, in order.
    pub fn boot_times(&self) -> Vec<(u64, u64)> {
        BTreeSet::from_iter(self.pairs("boot_times")).into_iter().collect()
    }

    fn pairs(&self, key: &str) -> impl Iterator<Item = (u64, u64)> {
        let pairs = self.meta.get(key).into_iter().flat_map(|list| list.split(','));
        let numbers = |(first, second): (&str, &str)| first.parse().ok().zip(second.parse().ok());
        pairs.filter_map(move |pair| numbers(pair.split_once('-')?))
    }
}

/// One of an input's events.
#[derive(Clone, Default)]
pub struct EventInfo {
    pub name: String,
    pub unit: Unit,
    /// A protobuf trace has only the name.
    pub attr: Option<Attr>,
    /// For a tracepoint, the layout of its samples' raw data.
    pub format: Option<Format>,
}

impl EventInfo {
    /// The period that `--add-counter` gives an event so that it is never sampled.
    pub const NEVER_SAMPLED: u64 = 1 << 62;

    pub fn new(name: String, attr: Option<Attr>) -> EventInfo {
        EventInfo { unit: Unit::of(&name), name, attr, format: None }
    }

    /// Whether it is only read along with another event's samples.
    pub fn is_counter_only(&self) -> bool {
        self.attr.is_some_and(|attr| {
            attr.read_format.contains(ReadFormat::GROUP)
                && !attr.has(AttrFlags::FREQ)
                && attr.sample_period == EventInfo::NEVER_SAMPLED
        })
    }

    /// The name that tracefs gave a tracepoint, and otherwise the event's.
    pub fn title(&self) -> &str {
        self.format.as_ref().map_or(&self.name, |format| &format.name)
    }

    /// Whether its samples have the fields of `format`.
    pub fn has_fields(&self) -> bool {
        self.format.is_some()
            && self.attr.is_some_and(|it| it.sample_type.contains(SampleType::RAW))
    }

    /// Whether its samples mark where threads left the CPU.
    pub fn is_sched_switch(&self) -> bool {
        self.title() == "sched:sched_switch"
    }

    pub fn learn_format(&mut self, data: &TracingData) {
        if let Some(attr) = self.attr.filter(|attr| attr.kind == event_type::TRACEPOINT) {
            self.format = data.format(attr.config);
        }
    }
}

/// The name of event `index`, with `:u` or `:k` if it counted only one of the two.
pub fn event_name(recording: &Recording, index: usize) -> String {
    let attr = &recording.events[index].attr;
    let name = match recording.meta.get("event_type_info") {
        Some(list) => {
            list.lines().filter_map(|line| name_if_of(line, attr)).min().map(str::to_owned)
        }
        None => events::builtin_name(attr.kind, attr.config),
    };
    let Some(name) = name else {
        let from_perf =
            recording.features.event_names().and_then(|names| names.into_iter().nth(index));
        return from_perf.unwrap_or_else(|| "unknown".into());
    };
    match (attr.has(AttrFlags::EXCLUDE_USER), attr.has(AttrFlags::EXCLUDE_KERNEL)) {
        (true, false) => name + ":k",
        (false, true) => name + ":u",
        _ => name,
    }
}

/// Reads a line of `NAME,TYPE,CONFIG`.
fn name_if_of<'a>(line: &'a str, attr: &Attr) -> Option<&'a str> {
    let mut fields = line.rsplitn(3, ',');
    let (config, kind, name) = (fields.next()?.parse(), fields.next()?.parse(), fields.next()?);
    // A CoreSight event's config holds the options of the trace.
    (kind == Ok(attr.kind) && (config == Ok(attr.config) || name.starts_with("cs-etm")))
        .then_some(name)
}
