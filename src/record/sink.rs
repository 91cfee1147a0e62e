//! Where finished records go: into a file, or straight to a view that shows them as they come.

use std::io::{self, Write};
use std::os::fd::BorrowedFd;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::chains::UserChains;
use super::hits::Hits;
use super::intake::Intake;
use super::store::{Shaping, Store};
use super::{CallGraph, Config, Output, facts, kernel};
use crate::arch::Arch;
use crate::collect::{Event, EventSet};
use crate::perfdata::{self, Features, MetaInfo, Writer, encode};
use crate::profile::{Detail, EventInfo, FrameId, Naming, Resolver, Sample, Tables};
use crate::symbols::SymbolOptions;

/// What a recording is for.
pub enum Destination {
    File(Output),
    View(Box<dyn View>, SymbolOptions),
}

/// Takes samples as they happen, once they are filtered, unwound and resolved.
pub trait View {
    /// Called when the events are open, and before anything else.
    fn begin(&mut self, events: Vec<EventInfo>) -> Result<()>;

    fn take(&mut self, tables: &mut Tables, sample: &Sample);

    /// What else to wake for, such as the keyboard.
    fn input(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Called whenever the recorder wakes, which is at least ten times a second, with the number
    /// of records lost so far. Returns whether to go on.
    fn update(&mut self, tables: &mut Tables, lost: u64, out: &mut dyn Write) -> Result<bool>;

    /// Called after the last sample.
    fn finish(&mut self, tables: &mut Tables, lost: u64, out: &mut dyn Write) -> Result<()>;
}

pub enum Sink {
    File(Writer),
    Live(Live),
}

pub struct Live {
    pub view: Box<dyn View>,
    event_of_id: FxHashMap<u64, usize>,
}

impl Live {
    pub fn take(&mut self, tables: &mut Tables, record: &perfdata::Sample, frames: &[FrameId]) {
        let event = self.event_of_id.get(&record.id).copied().unwrap_or(0);
        let thread_name = tables.processes.thread(record.pid, record.tid).name;
        self.view.take(tables, &Sample::new(event, record, thread_name, frames));
    }
}

impl Sink {
    pub fn writer(&self) -> Option<&Writer> {
        if let Sink::File(writer) = self { Some(writer) } else { None }
    }

    /// A view needs only samples, which come through [`Live::take`].
    pub fn record(&mut self, record: &[u8]) -> io::Result<()> {
        if let Sink::File(writer) = self { writer.record(record) } else { Ok(()) }
    }

    pub fn finish(&mut self, features: &Features) -> io::Result<()> {
        if let Sink::File(writer) = self { writer.finish(features) } else { Ok(()) }
    }

    /// Says which event each of some new ids belongs to.
    pub fn add_ids(&mut self, ids: &[(usize, u64)]) -> io::Result<()> {
        if let Sink::Live(live) = self {
            live.event_of_id.extend(ids.iter().map(|&(event, id)| (id, event)));
        }
        let mut record = Vec::new();
        encode::event_ids(&mut record, ids);
        self.record(&record)
    }
}

/// The stages that lead from the rings to `view`.
pub fn feed(
    mut view: Box<dyn View>,
    symbols: &SymbolOptions,
    config: &mut Config,
    set: &EventSet,
    listed_events: usize,
    arch: Arch,
) -> Result<Intake> {
    let events: Vec<_> = set.events().take(listed_events).collect();
    let hides_kernel = kernel::is_off_limits(&events);
    let (kernel_regions, _) = kernel::regions_to_show(hides_kernel);
    let resolver = Resolver::new(symbols, Naming::default(), Detail::Symbols)?;
    view.begin(describe(&events))?;

    let event_of_id = set.fds().iter().map(|open| (open.id, open.event)).collect();
    let sink = Sink::Live(Live { view, event_of_id });
    let mut store = Store::new(sink, resolver, Hits::new(true, false), None);
    let (call_graph, mut meta) = (config.sampling.call_graph, MetaInfo::default());
    facts::add_signature_mask(call_graph, &mut meta);
    store.user_chains = UserChains::new(call_graph, config.unwinding, arch, &meta);
    store.shaping = Shaping {
        steps_back: Some(arch),
        takes_callers_from_branches: call_graph == Some(CallGraph::LastBranches),
        hides_kernel,
        ..Shaping::default()
    };

    let (filter, uids) = (std::mem::take(&mut config.filter), std::mem::take(&mut config.uids));
    let mut intake = Intake::new(store, events[0].attr, set.fds()[0].id, filter, uids);
    intake.describe_kernel(&kernel_regions)?;
    Ok(intake)
}

fn describe(events: &[&Event]) -> Vec<EventInfo> {
    let formats = facts::tracing_data(events).ok().flatten();
    let describe = |event: &&Event| {
        let mut info = EventInfo { name: event.spec.name(), attr: Some(event.attr), format: None };
        formats.iter().for_each(|formats| info.learn_format(formats));
        info
    };
    events.iter().map(describe).collect()
}
