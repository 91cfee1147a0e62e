//! Telling the threads that are recorded from the strangers that wake them.

use std::time::{Duration, Instant};

use bstr::BString;
use rustc_hash::FxHashMap;

use crate::formats::perfdata::Record;
use crate::sys::procfs;

/// The threads that have our events.
#[derive(Default)]
pub struct Members {
    pids: FxHashMap<u32, u32>,
    /// By pid.
    counts: FxHashMap<u32, u32>,
    pub inherit: bool,
}

impl Members {
    /// Returns whether it is new.
    pub fn add(&mut self, pid: u32, tid: u32) -> bool {
        let is_new = !self.pids.contains_key(&tid);
        if is_new {
            self.pids.insert(tid, pid);
            *self.counts.entry(pid).or_default() += 1;
        }
        is_new
    }

    /// Gives the thread that `record` adds, if it adds one.
    pub fn follow(&mut self, record: &Record) -> Option<u32> {
        match *record {
            Record::Fork(task) if self.inherit => self.add(task.pid, task.tid).then_some(task.tid),
            Record::Comm { pid, tid, .. } if self.inherit => self.add(pid, tid).then_some(tid),
            Record::Exit(task) => {
                let pid = self.pids.remove(&task.tid)?;
                let count = self.counts.remove(&pid).filter(|&count| count > 1)?;
                self.counts.insert(pid, count - 1);
                None
            }
            _ => None,
        }
    }

    pub fn process_of(&self, tid: u32) -> Option<u32> {
        self.pids.get(&tid).copied()
    }

    pub fn has_process(&self, pid: u32) -> bool {
        self.counts.contains_key(&pid)
    }
}

/// The pids and names of other threads, as `/proc` gave them a moment ago.
#[derive(Default)]
pub struct Strangers {
    known: FxHashMap<u32, (u32, BString)>,
    since: Option<Instant>,
}

impl Strangers {
    pub fn get(&mut self, tid: u32) -> &(u32, BString) {
        if self.since.is_none_or(|since| since.elapsed() > Duration::from_secs(1)) {
            *self = Strangers { known: FxHashMap::default(), since: Some(Instant::now()) };
        }
        self.known.entry(tid).or_insert_with(|| {
            let name = procfs::comm(tid).filter(|name| !name.is_empty());
            (procfs::process_of(tid).unwrap_or(tid), name.unwrap_or("unknown".into()))
        })
    }
}
