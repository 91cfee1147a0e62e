//! Telling apart the threads and processes that had one id at different times.

use rustc_hash::FxHashMap;

use super::resolver::Resolver;
use super::tables::{TaskId, Thread, ThreadId};
use crate::formats::perfdata::Record;
use crate::process::Names;

/// After its exit record, a thread goes on to free its memory and wake its joiner or parent. Any
/// later than this, its id is taken to have gone to a stranger.
const LONGEST_EXIT: u64 = 10_000_000_000;

#[derive(Clone, Copy)]
struct Exit {
    time: u64,
    /// If it was known until then.
    names: Option<Names>,
}

/// The latest thread to have some tid.
struct Life {
    pid: u32,
    reuses: u32,
    exit: Option<Exit>,
    /// Its entry in the tables, as of some generation.
    cached: Option<(u64, ThreadId)>,
}

impl Life {
    fn new(pid: u32, reuses: u32) -> Life {
        Life { pid, reuses, exit: None, cached: None }
    }
}

/// Knows the threads that have been sampled or have exited.
#[derive(Default)]
pub struct Threads {
    lives: FxHashMap<u32, Life>,
    pid_reuses: FxHashMap<u32, u32>,
    /// Counts the records that may have renamed a thread or its process.
    generation: u64,
    /// The ids and the thread of the last sample, if no such record has come since.
    last: Option<((u32, u32), ThreadId)>,
}

impl Threads {
    /// Follows a record, before `resolver` does.
    pub fn apply(&mut self, record: &Record, time: u64, resolver: &mut Resolver) {
        match *record {
            Record::Fork(task) if task.tid != task.parent_tid => {
                self.reuse(task.pid, task.tid, task.pid == task.tid, resolver);
            }
            Record::Comm { pid, tid, .. } if self.has_exited(tid) => {
                // After `exec` in another thread, that one goes on under the main thread's id.
                let is_new_process = pid == tid && !resolver.processes.has_other_threads(pid);
                self.reuse(pid, tid, is_new_process, resolver);
            }
            Record::Comm { .. } => {}
            Record::Exit(task) => {
                let known = resolver.processes.find(task.tid).filter(|it| it.pid == task.pid);
                let names = known.map(|_| resolver.processes.names(task.pid, task.tid));
                let life = self.lives.entry(task.tid).or_insert(Life::new(task.pid, 0));
                // Each event of a recording may have sent one.
                life.exit.get_or_insert(Exit { time, names });
                self.pid_reuses.entry(task.pid).or_default();
            }
            _ => return,
        }
        (self.generation, self.last) = (self.generation + 1, None);
    }

    fn reuse(&mut self, pid: u32, tid: u32, is_new_process: bool, resolver: &mut Resolver) {
        if let Some(life) = self.lives.get_mut(&tid) {
            // Its mappings must not pass for those of the new thread.
            resolver.processes.exit(life.pid, tid);
            *life = Life::new(pid, life.reuses.saturating_add(1));
        }
        if let Some(reuses) = self.pid_reuses.get_mut(&pid).filter(|_| is_new_process) {
            *reuses = reuses.saturating_add(1);
        }
    }

    pub fn has_exited(&self, tid: u32) -> bool {
        self.lives.get(&tid).is_some_and(|life| life.exit.is_some())
    }

    /// The process of thread `tid`, if that may still be on its way out at `time`.
    pub fn exiting(&self, tid: u32, time: u64) -> Option<u32> {
        let life = self.lives.get(&tid)?;
        (time.saturating_sub(life.exit?.time) <= LONGEST_EXIT).then_some(life.pid)
    }

    /// The thread of a sample.
    #[inline(always)]
    pub fn get(&mut self, pid: u32, tid: u32, resolver: &mut Resolver) -> ThreadId {
        if let Some((_, thread)) = self.last.filter(|it| it.0 == (pid, tid)) {
            return thread;
        }
        let thread = match self.lives.get(&tid) {
            Some(&Life { pid: owner, cached: Some((generation, thread)), .. })
                if owner == pid && generation == self.generation =>
            {
                thread
            }
            _ => self.look_up(pid, tid, resolver),
        };
        self.last = Some(((pid, tid), thread));
        thread
    }

    #[inline(never)]
    fn look_up(&mut self, pid: u32, tid: u32, resolver: &mut Resolver) -> ThreadId {
        let life = self.lives.entry(tid).or_insert(Life::new(pid, 0));
        if life.pid != pid {
            // Tasks that are all but gone share the tid -1, which tells nothing apart.
            let reuses = if tid == u32::MAX { 0 } else { life.reuses.saturating_add(1) };
            *life = Life::new(pid, reuses);
        }
        let last_names = life.exit.and_then(|exit| exit.names);
        let names = last_names.unwrap_or_else(|| resolver.processes.names(pid, tid));
        let pid = TaskId { reuses: *self.pid_reuses.entry(pid).or_default(), ..TaskId::first(pid) };
        let thread =
            resolver.thread(pid, TaskId { reuses: life.reuses, ..TaskId::first(tid) }, names);
        life.cached = Some((self.generation, thread));
        thread
    }

    /// `thread` under the name that it has now, unless another thread has taken its id.
    pub fn renamed(&mut self, thread: ThreadId, resolver: &mut Resolver) -> Option<ThreadId> {
        let Thread { pid, tid, .. } = resolver.tables[thread];
        self.lives.get(&tid.raw()).filter(|life| life.reuses == tid.reuses)?;
        let is_alive = resolver.processes.find(tid.raw()).is_some();
        Some(if is_alive { self.get(pid.raw(), tid.raw(), resolver) } else { thread })
    }
}
