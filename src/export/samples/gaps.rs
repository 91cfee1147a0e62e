//! Gaps: runs of a thread's samples whose chains are broken. A short one would cut a stack chart
//! in two, so it is dropped.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::process::ThreadName;
use crate::profile::Sample;
use crate::sort;

struct Gap {
    len: u64,
    /// What the thread was called when the gap ended.
    name: ThreadName,
}

struct Thread {
    /// Its last name.
    name: ThreadName,
    gaps: VecDeque<Gap>,
    is_in_gap: bool,
    /// How much of the first gap [`Gaps::admit`] has seen.
    passed: u64,
}

/// Is shown every sample through [`Gaps::measure`], and then again through [`Gaps::admit`].
pub struct Gaps {
    longest_dropped: u64,
    threads: FxHashMap<(u32, u32), Thread>,
}

impl Gaps {
    pub fn new(longest_dropped: u64) -> Gaps {
        Gaps { longest_dropped, threads: FxHashMap::default() }
    }

    pub fn measure(&mut self, sample: &Sample, is_whole: bool) {
        let name = sample.thread_name;
        let new = || Thread { name, gaps: VecDeque::new(), is_in_gap: false, passed: 0 };
        let thread = self.threads.entry((sample.pid, sample.tid)).or_insert_with(new);
        let len = u64::from(!is_whole);
        match thread.gaps.back_mut().filter(|_| thread.is_in_gap) {
            Some(gap) => *gap = Gap { len: gap.len + len, name },
            None => thread.gaps.extend((!is_whole).then_some(Gap { len, name })),
        }
        (thread.name, thread.is_in_gap) = (name, !is_whole);
    }

    /// The thread name to show the sample with, or `None` if it is dropped.
    pub fn admit(&mut self, sample: &Sample, is_whole: bool) -> Option<ThreadName> {
        if is_whole {
            return Some(sample.thread_name);
        }
        let thread = self.threads.get_mut(&(sample.pid, sample.tid))?;
        let &Gap { len, name } = thread.gaps.front()?;
        thread.passed += 1;
        if thread.passed == len {
            thread.gaps.pop_front();
            thread.passed = 0;
        }
        (len > self.longest_dropped).then_some(name)
    }

    /// The pid, tid and last name of every thread that had a sample, in order.
    pub fn threads(&self) -> Vec<(u32, u32, ThreadName)> {
        let mut threads: Vec<_> =
            self.threads.iter().map(|(&(pid, tid), thread)| (pid, tid, thread.name)).collect();
        sort::ascending(&mut threads);
        threads
    }
}
