//! Pausing the targets while the recorder catches up.
//!
//! A thread of ours stops them with ptrace. When that thread ends, however it does, the kernel
//! resumes them. SIGSTOP would outlast a killed recorder, and would show in the target's shell.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::collect::record::queue::Queue;
use crate::sys::{procfs, system};

const LOOK_INTERVAL: Duration = Duration::from_millis(1);

pub struct Backpressure {
    timeout: Duration,
    /// The last one.
    pause: Option<Pause>,
    has_given_up: bool,
    /// The nanoseconds of all pauses.
    pub paused: Arc<AtomicU64>,
}

impl Backpressure {
    pub fn new(timeout: Duration) -> Backpressure {
        Backpressure { timeout, pause: None, has_given_up: false, paused: Arc::default() }
    }

    /// Once a ring or the queue is half full, pauses `processes` until the rings are empty and the
    /// queue nearly so.
    pub fn apply_if_behind(&mut self, queue: &Queue, processes: impl Iterator<Item = u32>) {
        if queue.room() > queue.size() / 2 && !queue.pressure.has_backlog() {
            return;
        }
        self.apply(queue, processes);
        // The rings may hold more than the queue has room for.
        let is_paused = || self.pause.as_ref().is_some_and(|pause| !pause.is_finished());
        while queue.room() < queue.size() / 3 && queue.pressure.queued_bytes() > 0 && is_paused() {
            std::thread::sleep(LOOK_INTERVAL);
        }
    }

    fn apply(&mut self, queue: &Queue, processes: impl Iterator<Item = u32>) {
        if let Some(ended) = self.pause.take_if(|pause| pause.is_finished()) {
            self.has_given_up = !ended.end();
        }
        if self.pause.is_some() || self.has_given_up {
            return;
        }
        let (processes, timeout): (Vec<u32>, _) = (processes.collect(), self.timeout);
        let (pressure, low_water, paused) =
            (queue.pressure.clone(), queue.size() / 4, self.paused.clone());
        self.pause = Pause::start(move || {
            let began = Instant::now();
            let has_caught_up = || pressure.queued_bytes() <= low_water && !pressure.has_backlog();
            let outcome = hold(&processes, timeout, has_caught_up);
            paused.fetch_add(began.elapsed().as_nanos() as u64, Relaxed);
            outcome.inspect_err(|why| log::warn!("--block-client gives up: {why}.")).is_ok()
        });
    }
}

impl Drop for Backpressure {
    fn drop(&mut self) {
        self.pause.take().map(Pause::end);
    }
}

/// The ptrace thread, which returns its tid and whether the pause helped.
struct Pause(JoinHandle<(u32, bool)>);

impl Pause {
    fn start(work: impl FnOnce() -> bool + Send + 'static) -> Option<Pause> {
        let thread = std::thread::Builder::new().name("pause".into());
        thread.spawn(|| (system::tid(), work())).ok().map(Pause)
    }

    fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    /// Waits until the targets are free, and gives whether the pause helped.
    fn end(self) -> bool {
        let Ok((tid, has_helped)) = self.0.join() else { return false };
        // A thread can be joined before the kernel has let its tracees go. Until then, the next
        // pause would take it for a debugger.
        while procfs::threads(std::process::id()).contains(&tid) {
            std::thread::sleep(LOOK_INTERVAL);
        }
        has_helped
    }
}

fn hold(processes: &[u32], timeout: Duration, is_done: impl Fn() -> bool) -> Result<(), String> {
    let (began, mut held) = (Instant::now(), BTreeSet::new());
    // Threads may start others until they have stopped.
    for _ in 0..2 {
        for tid in processes.iter().flat_map(|&pid| procfs::threads(pid)) {
            if held.insert(tid)
                && let Err(error) = system::hold_thread(tid)
                && procfs::is_alive(tid)
            {
                return Err(format!("cannot pause thread {tid}, perhaps for a debugger: {error}"));
            }
        }
        std::thread::sleep(LOOK_INTERVAL);
    }
    while !is_done() {
        if began.elapsed() >= timeout {
            return Err(format!("the recorder has not caught up in {timeout:?}"));
        }
        std::thread::sleep(LOOK_INTERVAL);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_can_follow_another_at_once() {
        let mut target = std::process::Command::new("sleep").arg("600").spawn().unwrap();
        let pid = target.id();
        let hold_and_end_slowly = move || {
            let is_held = system::hold_thread(pid).is_ok();
            // The kernel closes a thread's own files between the join and freeing its tracees.
            // SAFETY: it takes no pointer, and this thread uses no descriptor of another.
            if unsafe { libc::unshare(libc::CLONE_FILES) } == 0 {
                (0..500).for_each(|_| std::mem::forget(std::io::pipe()));
            }
            is_held
        };
        let refusals = (0..200).filter(|_| !Pause::start(hold_and_end_slowly).unwrap().end());
        let refusals = refusals.count();
        target.kill().unwrap();
        target.wait().unwrap();
        assert_eq!(refusals, 0);
    }
}
