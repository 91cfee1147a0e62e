//! Choosing samples by their CPU, process, thread and time.

use bstr::ByteSlice;
use regex::Regex;

use super::time_ranges::TimeRanges;
use super::{Processes, ThreadName};
use crate::base::intern::Memo;
use crate::formats::perfdata::Sample;

/// Things to keep and things to drop. With nothing to keep, everything else is kept.
#[derive(Clone)]
pub struct Selection<T> {
    pub include: Vec<T>,
    pub exclude: Vec<T>,
}

impl<T> Default for Selection<T> {
    fn default() -> Self {
        Selection { include: Vec::new(), exclude: Vec::new() }
    }
}

impl<T> Selection<T> {
    pub fn is_everything(&self) -> bool {
        self.include.is_empty() && self.exclude.is_empty()
    }

    fn extend(&mut self, more: Selection<T>) {
        self.include.extend(more.include);
        self.exclude.extend(more.exclude);
    }

    pub fn admits(&self, matches: impl Fn(&T) -> bool) -> bool {
        (self.include.is_empty() || self.include.iter().any(&matches))
            && !self.exclude.iter().any(&matches)
    }
}

/// The conditions that a sample must all meet.
#[derive(Clone, Default)]
pub struct SampleFilter {
    pub cpus: Selection<u32>,
    pub pids: Selection<u32>,
    pub tids: Selection<u32>,
    pub process_names: Selection<Regex>,
    pub thread_names: Selection<Regex>,
    /// The whole names that a thread may have.
    pub comms: Vec<String>,
    pub times: Option<TimeRanges>,
    /// Whether a name is admitted for a process, and for a thread.
    verdicts: Memo<ThreadName, [bool; 2]>,
}

impl SampleFilter {
    /// Adds the lists of `more`, as if its options had been given after these.
    pub fn extend(&mut self, more: SampleFilter) {
        self.cpus.extend(more.cpus);
        self.pids.extend(more.pids);
        self.tids.extend(more.tids);
        self.process_names.extend(more.process_names);
        self.thread_names.extend(more.thread_names);
        self.comms.extend(more.comms);
        self.times = more.times.or(self.times.take());
        self.verdicts = Memo::default();
    }

    /// Whether it admits every thread.
    pub fn admits_all_threads(&self) -> bool {
        [&self.pids, &self.tids].iter().all(|it| it.is_everything())
            && [&self.process_names, &self.thread_names].iter().all(|it| it.is_everything())
    }

    #[inline]
    #[cfg_attr(not(perf_events), allow(dead_code))]
    pub fn admits(&mut self, sample: &Sample, processes: &Processes) -> bool {
        self.cpus.admits(|&cpu| cpu == sample.cpu)
            && self.pids.admits(|&pid| pid == sample.pid)
            && self.tids.admits(|&tid| tid == sample.tid)
            && self
                .times
                .as_ref()
                .is_none_or(|times| times.contain(sample.pid, sample.tid, sample.time))
            && self.admits_names(sample, processes)
    }

    pub fn is_everything(&self) -> bool {
        self.admits_all_threads() && self.cpus.is_everything() && self.times.is_none()
    }

    /// Takes the ids and the names of a process and of one of its threads.
    pub fn admits_thread(&self, [pid, tid]: [u32; 2], [process, thread]: [&str; 2]) -> bool {
        self.pids.admits(|&it| it == pid)
            && self.tids.admits(|&it| it == tid)
            && self.process_names.admits(|it| it.is_match(process))
            && self.thread_names.admits(|it| it.is_match(thread))
            && (self.comms.is_empty() || self.comms.iter().any(|it| it == thread))
    }

    fn admits_names(&mut self, sample: &Sample, processes: &Processes) -> bool {
        let selections = [&self.process_names, &self.thread_names];
        let name = |which| match which {
            0 => processes.process_name(sample.pid),
            _ => processes.find(sample.tid).map(|thread| thread.name),
        };
        (0..2).all(|which| {
            selections[which].is_everything()
                || name(which).is_some_and(|name| {
                    let matches =
                        |regex: &Regex| regex.is_match(&processes.name(name).to_str_lossy());
                    self.verdicts.get(name, || selections.map(|it| it.admits(matches)))[which]
                })
        })
    }
}
