//! Keeping the probes in the targets' children, on kernels before 6.12.
//!
//! The kernel keeps a uprobe in a process while one of its living threads owns an event for it. But
//! on a context switch between two threads that inherited the same events, it swaps their perf
//! contexts. If one thread then exits, it takes the other's events with it, and the other's process
//! silently loses its probes. Newer kernels do not swap events with `PERF_SAMPLE_READ`. On older
//! ones, each process gets anchors: idle events that are not inherited, and that only we close.

use std::collections::BTreeMap;
use std::io;

use crate::events::EventType;
use crate::formats::perfdata::{Attr, AttrFlags, Record};
use crate::sys::{PerfFd, Scope, system};

/// An event of `probe` that records nothing, and that no child inherits.
pub fn open_idle(probe: &EventType, scope: Scope) -> io::Result<PerfFd> {
    let &EventType { kind, config, .. } = probe;
    let attr = Attr { kind, config, flags: AttrFlags::DISABLED, ..Attr::default() };
    PerfFd::open(&attr, scope, None, None)
}

struct Anchor {
    _events: Vec<PerfFd>,
    /// When they were opened, if the process had been running without them.
    late_until: Option<u64>,
    is_first_generation: bool,
}

pub struct Anchors {
    probes: Vec<EventType>,
    by_pid: BTreeMap<u32, Anchor>,
    /// How many processes may have been without probes for a moment.
    pub exposed: u64,
}

impl Anchors {
    /// Anchors `targets`, which have the events of `probes`.
    pub fn new(probes: Vec<EventType>, targets: impl IntoIterator<Item = u32>) -> Anchors {
        let mut anchors = Anchors { probes, by_pid: BTreeMap::new(), exposed: 0 };
        targets.into_iter().for_each(|pid| anchors.add(pid, true));
        anchors
    }

    fn add(&mut self, pid: u32, is_first_generation: bool) {
        // It may be gone already.
        let open = |probe| open_idle(probe, Scope::Thread(pid)).ok();
        let _events = self.probes.iter().filter_map(open).collect();
        let late_until = (!is_first_generation).then(|| system::clock_nanos(libc::CLOCK_MONOTONIC));
        self.by_pid.insert(pid, Anchor { _events, late_until, is_first_generation });
    }

    pub fn follow(&mut self, record: &Record, time: u64) {
        match record {
            Record::Fork(task) if task.pid == task.tid => self.add(task.pid, false),
            Record::Exit(task) => {
                // The events of a target itself are not inherited, so are never swapped.
                if self.by_pid.get(&task.pid).is_some_and(|it| it.is_first_generation) {
                    return;
                }
                if task.pid == task.tid {
                    self.by_pid.remove(&task.pid);
                }
                for anchor in self.by_pid.values_mut() {
                    self.exposed += u64::from(anchor.late_until.take().is_some_and(|it| time < it));
                }
            }
            _ => {}
        }
    }
}
