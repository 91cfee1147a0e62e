//! Choosing samples by their thread, CPU and time, and frames by their names.

use std::ops::Range;

use regex::Regex;

use super::focus::Spans;
use super::tables::{FrameId, Tables, Thread, ThreadId};
use crate::base::intern::Memo;
use crate::process::SampleFilter;

/// A [`SampleFilter`] that judges each thread once.
pub struct Filter {
    filter: SampleFilter,
    has_conditions: bool,
    verdicts: Memo<ThreadId, bool>,
    pub spans: Option<Spans>,
}

impl Filter {
    pub fn new(filter: SampleFilter) -> Filter {
        let has_conditions = !filter.is_everything() || !filter.comms.is_empty();
        Filter { filter, has_conditions, verdicts: Memo::default(), spans: None }
    }

    #[inline]
    pub fn is_everything(&self) -> bool {
        !self.has_conditions && self.spans.is_none()
    }

    #[inline]
    pub fn admits_cpu(&self, cpu: Option<u32>) -> bool {
        self.filter.cpus.admits(|&wanted| Some(wanted) == cpu)
    }

    #[inline]
    pub fn admits_thread(&mut self, thread: ThreadId, tables: &Tables) -> bool {
        *self.verdicts.get(thread, || {
            let Thread { pid, tid, name, process_name } = &tables[thread];
            self.filter.admits_thread([pid.raw(), tid.raw()], [process_name, name])
        })
    }

    #[inline]
    pub fn admits_time(&self, thread: ThreadId, time: u64, tables: &Tables) -> bool {
        self.filter.times.as_ref().is_none_or(|times| {
            times.contain(tables[thread].pid.raw(), tables[thread].tid.raw(), time)
        }) && self.spans.as_ref().is_none_or(|spans| spans.contain(&tables[thread], time))
    }

    /// The parts of a stretch of a thread's time that are admitted, in order.
    pub fn clip(&self, thread: &Thread, stretch: Range<u64>) -> Vec<Range<u64>> {
        let parts = match &self.filter.times {
            Some(times) => times.clip(thread.pid.raw(), thread.tid.raw(), stretch),
            None => vec![stretch],
        };
        match &self.spans {
            Some(spans) => parts.into_iter().flat_map(|part| spans.clip(thread, part)).collect(),
            None => parts,
        }
    }
}

/// The frames that are of interest. A list that is empty allows any.
#[derive(Clone, Default)]
pub struct FrameFilter {
    /// Whole paths.
    pub libraries: Vec<String>,
    /// Whole names. A function must be among these, or match one of `patterns`.
    pub functions: Vec<String>,
    pub patterns: Vec<Regex>,
}

impl FrameFilter {
    pub fn is_everything(&self) -> bool {
        self.libraries.is_empty() && !self.names_functions()
    }

    pub fn names_functions(&self) -> bool {
        !self.functions.is_empty() || !self.patterns.is_empty()
    }

    pub fn admits(&self, frame: FrameId, tables: &Tables) -> bool {
        let (path, name) = (&*tables[tables[frame].mapped].path, &*tables.function_of(frame).name);
        (self.libraries.is_empty() || self.libraries.iter().any(|it| it == path))
            && (!self.names_functions()
                || self.functions.iter().any(|it| it == name)
                || self.patterns.iter().any(|it| it.is_match(name)))
    }
}
