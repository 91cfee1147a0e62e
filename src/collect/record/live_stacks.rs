//! Snapshots of the live stacks of threads whose chains are cut, as evidence for the joiner.
//!
//! Samples arrive late, so a snapshot says nothing about the sample that prompted it. It is held
//! until the thread's samples reach its time, and goes to the joiner in order with them.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::base::bytes::Words;
use crate::formats::perfdata::{Registers, Sample};
use crate::profile::Resolver;
use crate::sys::{procfs, system};
use crate::unwind::{Chain, Joiner, Unwinder};

/// Snapshots are taken at random intervals up to this, to avoid aliasing with the program.
const LONGEST_INTERVAL: Duration = Duration::from_millis(8);

/// How many snapshots to take of a thread after its last cut chain.
const SNAPSHOTS_PER_CHAIN: u32 = 12;

/// The most threads to watch. Each costs one stack copy of memory.
const MAX_WATCHED: usize = 256;

/// A thread's latest sample whose chain was cut.
#[derive(Default)]
struct Watch {
    pid: u32,
    /// The `abi` and `mask` of its registers, and their values.
    layout: (u64, u64),
    registers: Vec<u8>,
    stack: Vec<u8>,
    chain: Chain,
    looks_left: u32,
}

#[derive(Default)]
pub struct LiveStacks {
    watched: FxHashMap<u32, Watch>,
    /// Each thread's snapshots, oldest first: the time, and the frames from the cut outwards.
    pending: FxHashMap<u32, VecDeque<(u64, Chain)>>,
    next_snapshot: Option<Instant>,
}

impl LiveStacks {
    /// Starts taking snapshots of the thread of `sample`, whose `chain` is cut.
    pub fn watch(&mut self, sample: &Sample, chain: &Chain) {
        if self.watched.len() >= MAX_WATCHED && !self.watched.contains_key(&sample.tid) {
            return;
        }
        let watch = self.watched.entry(sample.tid).or_default();
        if outermost(&watch.chain) != outermost(chain) {
            (watch.pid, watch.layout) = (sample.pid, (sample.registers.abi, sample.registers.mask));
            sample.registers.values.as_bytes().clone_into(&mut watch.registers);
            sample.stack.valid().clone_into(&mut watch.stack);
            watch.chain.clone_from(chain);
        }
        watch.looks_left = SNAPSHOTS_PER_CHAIN;
        self.next_snapshot.get_or_insert_with(Instant::now);
    }

    pub fn next_snapshot(&self) -> Option<Instant> {
        self.next_snapshot
    }

    /// Takes a snapshot of each watched thread. `now` reads the clock of the samples.
    pub fn take_snapshots(
        &mut self,
        unwinder: &mut Unwinder,
        resolver: &Resolver,
        now: impl Fn() -> u64,
    ) {
        let cpu_time = || Duration::from_nanos(system::clock_nanos(libc::CLOCK_THREAD_CPUTIME_ID));
        let (began, used) = (Instant::now(), cpu_time());
        self.watched.retain(|&tid, watch| {
            let ((abi, mask), mut whole) = (watch.layout, Chain::default());
            if unwinder.complete_from_memory(
                Registers { abi, mask, values: Words::new(&watch.registers) },
                &watch.stack,
                resolver.processes.space(watch.pid),
                &resolver.libraries,
                &mut whole,
                |address, buffer| procfs::read_some_memory(tid, address, buffer),
            ) {
                let inner = watch.chain.ips.len().saturating_sub(1).min(whole.ips.len());
                whole.ips.drain(..inner);
                whole.sps.drain(..inner);
                self.pending.entry(tid).or_default().push_back((now(), whole));
            }
            watch.looks_left -= 1;
            watch.looks_left > 0
        });
        let random = RandomState::new().hash_one(began) as u8;
        // Snapshots take at most a tenth of our time.
        let pause = LONGEST_INTERVAL * u32::from(random) / 255 + 10 * (cpu_time() - used);
        self.next_snapshot = (!self.watched.is_empty()).then(|| began + pause);
    }

    /// Passes `joiner` the snapshots from before `sample`, whose frames are `chain`.
    pub fn catch_up(&mut self, joiner: &mut Joiner, sample: &Sample, chain: &Chain) {
        let Some(snapshots) = self.pending.get_mut(&sample.tid) else { return };
        while snapshots.front().is_some_and(|(time, _)| *time < sample.time)
            && let Some((_, outer)) = snapshots.pop_front()
        {
            // If the frame has returned by this sample, the last snapshot may already be stale.
            let is_last = snapshots.front().is_none_or(|(time, _)| *time >= sample.time);
            if !is_last || may_be_within(chain, &outer) {
                joiner.add_snapshot(sample.tid, &outer);
            }
        }
    }

    /// Ends the watch of a thread that has exited, or begun another program.
    pub fn forget(&mut self, joiner: &mut Joiner, tid: u32) {
        self.watched.remove(&tid);
        let mut snapshots = self.pending.remove(&tid).unwrap_or_default();
        snapshots.pop_back();
        snapshots.iter().for_each(|(_, outer)| joiner.add_snapshot(tid, outer));
    }

    /// Passes `joiner` the snapshots that no sample followed.
    pub fn finish(&mut self, joiner: &mut Joiner) {
        for (tid, snapshots) in self.pending.drain() {
            snapshots.iter().for_each(|(_, outer)| joiner.add_snapshot(tid, outer));
        }
    }
}

fn outermost(chain: &Chain) -> Option<(&u64, &u64)> {
    chain.ips.last().zip(chain.sps.last())
}

/// Whether `chain` has a frame where the innermost of `outer` is, or ends before it would.
fn may_be_within(chain: &Chain, outer: &Chain) -> bool {
    outer.sps.first().is_some_and(|sp| chain.sps.last() < Some(sp) || chain.sps.contains(sp))
}
