//! What a source works with, and what it gives.

use anyhow::Result;

use crate::profile::filter::Filter;
use crate::profile::labels::Labeller;
use crate::profile::options::{Depth, Options};
use crate::profile::resolver::Resolver;
use crate::profile::sample::{Details, RawSample, Site};
use crate::profile::tables::FrameId;
use crate::profile::threads::Threads;
use crate::profile::wait::Waker;
use crate::symbols::Mapping;

pub trait Source {
    /// The next thing that happened. For a sample, it also fills in the context's details.
    fn next(&mut self, context: &mut Context) -> Result<Option<Step>>;
}

#[derive(Clone, Copy)]
pub enum Step {
    Sample(RawSample),
    Switch {
        tid: u32,
        time: u64,
        switch: Switch,
    },
    /// With `Options::thread_states`. It comes again once the waker's stack is known.
    Wakeup {
        tid: u32,
        waker: Waker,
    },
    /// The thread's next or present wait is uninterruptible.
    Uninterruptible {
        tid: u32,
    },
    Exit {
        tid: u32,
        time: u64,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Switch {
    In { cpu: Option<u32> },
    Out { is_preempted: bool },
}

/// What is wanted of an event's samples.
#[derive(Clone, Copy, PartialEq)]
pub enum Interest {
    None,
    Instant,
    /// They last for some time, so most filters must wait until they have been weighed.
    Interval,
}

pub struct Context {
    pub resolver: Resolver,
    pub threads: Threads,
    pub filter: Filter,
    /// By event.
    pub interests: Vec<Interest>,
    pub depth: Depth,
    pub keep_records: bool,
    pub keep_fields: bool,
    pub wants_wakers: bool,
    pub labeller: Option<Labeller>,
    pub details: Details,
    pub recorded_samples: u64,
    pub lost_samples: u64,
}

impl Context {
    pub fn new(mut resolver: Resolver, options: &Options, depth: Depth) -> Context {
        resolver.addresses = options.keep_records.then(Vec::new);
        Context {
            resolver,
            threads: Threads::default(),
            filter: Filter::new(options.filter.clone()),
            interests: Vec::new(),
            depth,
            keep_records: options.keep_records,
            keep_fields: options.keep_records
                || options.keep_fields
                || options.has_thread_states()
                || !options.labels.fields.is_empty(),
            wants_wakers: options.has_thread_states(),
            labeller: None,
            details: Details::default(),
            recorded_samples: 0,
            lost_samples: 0,
        }
    }

    /// Forgets what has happened, for another pass over the same input.
    pub fn restart(&mut self) {
        self.resolver.processes.restart();
        (self.threads, self.recorded_samples, self.lost_samples) = Default::default();
    }

    /// Counts a sample, and says whether its stack is worth resolving.
    #[inline(always)]
    pub fn admits(&mut self, sample: &RawSample, interest: Interest) -> bool {
        self.recorded_samples += 1;
        match self.filter.is_everything() {
            true => interest != Interest::None,
            false => self.passes_filter(*sample, interest),
        }
    }

    fn passes_filter(&mut self, sample: RawSample, interest: Interest) -> bool {
        let (filter, tables) = (&mut self.filter, &self.resolver.tables);
        filter.admits_cpu(sample.cpu)
            && match interest {
                Interest::None => false,
                Interest::Interval => true,
                Interest::Instant => {
                    filter.admits_thread(sample.thread, tables)
                        && filter.admits_time(sample.thread, sample.time, tables)
                }
            }
    }

    /// Notes where the frames that were last resolved lay in process `pid`.
    pub fn note_sites(&mut self, pid: u32, frames: &[FrameId]) {
        let Resolver { tables, processes, addresses, .. } = &self.resolver;
        let spaces = [processes.space(pid), processes.kernel_space()];
        let site = |(index, &frame): (usize, &FrameId)| {
            let address = addresses.as_ref().and_then(|it| it.get(index).copied());
            let address = address.unwrap_or(tables[frame].vaddr);
            let mapping = spaces[usize::from(tables[frame].in_kernel)].find(address);
            Site { address, mapping: *mapping.unwrap_or(&Mapping::UNKNOWN) }
        };
        self.details.in_kernel = frames.first().is_some_and(|&frame| tables[frame].in_kernel);
        self.details.sites.clear();
        self.details.sites.extend(frames.iter().enumerate().map(site));
    }
}
