//! Naming the events of a recording, which stores only their numbers.

use crate::events::{self, Format, TracingData};
use crate::perfdata::{Attr, AttrFlags, ReadFormat, Recording, event_type};

/// One of a profile's events.
#[derive(Clone, Default)]
pub struct EventInfo {
    pub name: String,
    /// A protobuf trace has only the name.
    pub attr: Option<Attr>,
    /// For a tracepoint, the layout of its samples' raw data.
    pub format: Option<Format>,
}

impl EventInfo {
    /// The period that `--add-counter` gives an event so that it is never sampled.
    pub const NEVER_SAMPLED: u64 = 1 << 62;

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
