//! Where finished records go: into a file, into memory for a while, or straight to a view that shows them as they come.

use std::io::{self, Write};
use std::os::fd::BorrowedFd;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::Output;
use super::flight::Flight;
use crate::formats::perfdata::{self, Features, Writer, encode};
use crate::profile::{EventInfo, FrameId, Resolver, TaskId, ThreadId};
use crate::symbols::SymbolOptions;

/// What a recording is for.
pub enum Destination {
    File(Output),
    View(Box<dyn View>, SymbolOptions),
}

pub struct LiveSample<'a> {
    /// An index into the view's events.
    pub event: usize,
    pub thread: ThreadId,
    /// Innermost first.
    pub frames: &'a [FrameId],
    pub record: &'a perfdata::Sample<'a>,
}

/// Takes samples as they happen, once they are filtered, unwound and resolved.
pub trait View {
    /// Called when the events are open, and before anything else.
    fn begin(&mut self, events: Vec<EventInfo>) -> Result<()>;

    fn take(&mut self, resolver: &Resolver, sample: &LiveSample);

    /// What else to wake for, such as the keyboard.
    fn input(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Called whenever the recorder wakes, which is at least ten times a second, with the number
    /// of records lost so far. Returns whether to go on.
    fn update(&mut self, resolver: &mut Resolver, lost: u64, out: &mut dyn Write) -> Result<bool>;

    /// Called after the last sample.
    fn finish(&mut self, resolver: &mut Resolver, lost: u64, out: &mut dyn Write) -> Result<()>;
}

pub enum Sink {
    File(Writer),
    Flight(Box<Flight>),
    Live(Live),
}

pub struct Live {
    pub view: Box<dyn View>,
    pub event_of_id: FxHashMap<u64, usize>,
}

impl Live {
    pub fn take(&mut self, resolver: &mut Resolver, record: &perfdata::Sample, frames: &[FrameId]) {
        let event = self.event_of_id.get(&record.id).copied().unwrap_or(0);
        let names = resolver.processes.names(record.pid, record.tid);
        let thread = resolver.thread(TaskId::first(record.pid), TaskId::first(record.tid), names);
        self.view.take(resolver, &LiveSample { event, thread, frames, record });
    }
}

impl Sink {
    pub fn writer(&self) -> Option<&Writer> {
        if let Sink::File(writer) = self { Some(writer) } else { None }
    }

    pub fn flight(&mut self) -> Option<&mut Flight> {
        if let Sink::Flight(flight) = self { Some(flight) } else { None }
    }

    pub fn is_live(&self) -> bool {
        matches!(self, Sink::Live(_))
    }

    /// A view needs only samples, which come through [`Live::take`].
    #[inline(always)]
    pub fn record(&mut self, record: &[u8]) -> io::Result<()> {
        match self {
            Sink::File(writer) => return writer.record(record),
            Sink::Flight(flight) => flight.push(record),
            Sink::Live(_) => {}
        }
        Ok(())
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
