//! Threads and address spaces, as the records of a recording change them.

mod address_space;
mod filter;
mod filter_args;
mod jit;
mod time_ranges;

use std::cell::Cell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::base::intern::{Interner, handle};
use crate::formats::perfdata::{Record, Task};
use crate::symbols::{Libraries, Mapping};

pub use address_space::AddressSpace;
pub use filter::{SampleFilter, Selection};
pub use filter_args::FilterArgs;
#[cfg(perf_events)]
pub use filter_args::ThreadFilterArgs;
#[cfg(fuzzing)]
pub use time_ranges::TimeRanges;

handle! {
    /// A name that some thread had.
    pub struct ThreadName;
}

/// A live thread.
#[derive(Clone, Copy, Debug)]
pub struct Thread {
    pub pid: u32,
    pub name: ThreadName,
}

/// What a thread and its process are called.
#[derive(Clone, Copy)]
pub struct Names {
    pub own: ThreadName,
    pub process: Option<ThreadName>,
}

#[derive(Default)]
struct Process {
    space: AddressSpace,
    thread_count: u32,
    /// What the main thread was called, if it has exited before the others.
    last_name: Option<ThreadName>,
}

/// The state of the machine at one point in a recording.
#[derive(Default)]
pub struct Processes {
    threads: FxHashMap<u32, Thread>,
    processes: FxHashMap<u32, Process>,
    kernel: AddressSpace,
    nothing_mapped: AddressSpace,
    names: Interner<ThreadName, Rc<[u8]>>,
    last_version: u64,
    /// The pid that [`Processes::version`] was last asked about, and its answer, while that holds.
    last_asked: Cell<Option<(u32, u64)>>,
    /// By pid, how many of the functions that its JIT logged have been mapped.
    mapped_jit_functions: FxHashMap<u32, usize>,
}

impl Processes {
    /// Follows a record that starts, ends or names a thread, or maps something.
    pub fn apply(&mut self, record: &Record, libraries: &mut Libraries) {
        libraries.apply(record);
        match record {
            Record::Mmap(mmap) => {
                let mapping = libraries.mapping(mmap);
                if mmap.in_kernel {
                    self.kernel.insert(mapping, &mut self.last_version);
                } else {
                    self.thread(mmap.pid, mmap.tid);
                    self.map_sparing_jit_code(mmap.pid, mapping, libraries);
                }
            }
            Record::Comm { pid, tid, name } => self.set_name(*pid, *tid, name),
            Record::Fork(task) => self.fork(task),
            Record::Exit(task) => self.exit(task.pid, task.tid),
            _ => {}
        }
    }

    /// Forgets all threads and mappings, to follow a recording once more. Names stay valid.
    pub fn restart(&mut self) {
        let names = std::mem::take(&mut self.names);
        *self = Processes { names, last_version: self.last_version, ..Processes::default() };
    }

    /// The thread `tid` of process `pid`, which begins now if no record has announced it.
    #[inline]
    pub fn thread(&mut self, pid: u32, tid: u32) -> Thread {
        match self.find(tid) {
            Some(thread) if thread.pid == pid => thread,
            _ => self.begin_thread(pid, tid),
        }
    }

    /// The thread `tid`, if it is alive.
    #[inline]
    pub fn find(&self, tid: u32) -> Option<Thread> {
        self.threads.get(&tid).copied()
    }

    /// What process `pid` is called, if it is alive.
    pub fn process_name(&self, pid: u32) -> Option<ThreadName> {
        self.find(pid).map(|main| main.name).or_else(|| self.processes.get(&pid)?.last_name)
    }

    /// Those of [`Processes::thread`].
    pub fn names(&mut self, pid: u32, tid: u32) -> Names {
        Names { own: self.thread(pid, tid).name, process: self.process_name(pid) }
    }

    /// Whether process `pid` has live threads besides its main one.
    pub fn has_other_threads(&self, pid: u32) -> bool {
        let count = self.processes.get(&pid).map_or(0, |process| process.thread_count);
        count > u32::from(self.find(pid).is_some())
    }

    fn begin_thread(&mut self, pid: u32, tid: u32) -> Thread {
        if let Some(earlier_owner) = self.find(tid) {
            self.exit(earlier_owner.pid, tid);
        }
        let name = match (pid, tid) {
            // The idle task is in no `/proc`, so no record names it.
            (0, 0) => self.names.intern_ref(&b"swapper"[..]),
            _ if pid == tid => self.names.intern_ref(&b"unknown"[..]),
            _ => self.process_name(pid).unwrap_or_else(|| self.thread(pid, pid).name),
        };
        self.processes.entry(pid).or_default().thread_count += 1;
        *self.threads.entry(tid).or_insert(Thread { pid, name })
    }

    pub fn set_name(&mut self, pid: u32, tid: u32, name: &[u8]) {
        self.thread(pid, tid);
        self.threads.insert(tid, Thread { pid, name: self.names.intern_ref(name) });
    }

    pub fn name(&self, name: ThreadName) -> &[u8] {
        &self.names[name]
    }

    /// The mappings of process `pid`.
    pub fn space(&self, pid: u32) -> &AddressSpace {
        self.processes.get(&pid).map_or(&self.nothing_mapped, |process| &process.space)
    }

    /// Of [`Processes::space`]. Every sample asks, and mostly for the same process as the last.
    #[inline(always)]
    pub fn version(&self, pid: u32) -> u64 {
        match self.last_asked.get() {
            Some((last, version)) if last == pid => version,
            _ => {
                let version = self.space(pid).version();
                self.last_asked.set(Some((pid, version)));
                version
            }
        }
    }

    pub fn kernel_space(&self) -> &AddressSpace {
        &self.kernel
    }

    fn map(&mut self, pid: u32, mapping: Mapping) {
        self.last_asked.take();
        self.processes.entry(pid).or_default().space.insert(mapping, &mut self.last_version);
    }

    fn fork(&mut self, &Task { pid, parent_pid, tid, parent_tid }: &Task) {
        let is_possible = tid != parent_tid && (pid == tid || pid == parent_pid);
        if !is_possible {
            return;
        }
        let name = self.thread(parent_pid, parent_tid).name;
        self.thread(pid, tid);
        self.threads.insert(tid, Thread { pid, name });
        if pid != parent_pid {
            let inherited = self.space(parent_pid).clone();
            if self.space(pid).mappings().next().is_none() {
                self.last_asked.take();
                self.processes.entry(pid).or_default().space = inherited;
            } else {
                inherited.mappings().for_each(|&mapping| self.map(pid, mapping));
            }
        }
    }

    pub fn exit(&mut self, pid: u32, tid: u32) {
        if let Some(thread) = self.find(tid).filter(|thread| thread.pid == pid) {
            self.threads.remove(&tid);
            let process = self.processes.entry(pid).or_default();
            process.thread_count -= 1;
            if pid == tid {
                process.last_name = Some(thread.name);
            }
            if process.thread_count == 0 {
                self.last_asked.take();
                self.processes.remove(&pid);
            }
        }
    }
}
