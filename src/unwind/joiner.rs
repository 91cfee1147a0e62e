//! Completing chains that were cut because the stack was deeper than its copy.
//!
//! For each thread the joiner keeps what the samples so far say is on its stack. A new chain
//! replaces the part that it covers, so callers that the thread was seen to leave are never
//! attached again. Where a chain overlaps nothing known, there is a gap above it. A later sample,
//! taken when the thread has come part of the way back, may show what was in the gap.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use rustc_hash::FxHashMap;

use super::{Chain, Ending};
use crate::sort;

/// The most frames to keep for the threads, and again for closed gaps: 3 MiB each.
const FRAME_BUDGET: usize = 1 << 17;

/// The unknown callers of one frame. Gaps are numbered in the order in which they open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gap(NonZeroU64);

#[derive(Clone, Copy)]
struct Frame {
    ip: u64,
    sp: u64,
    /// Set if the frame before this one is not known to be its caller.
    gap: Option<Gap>,
}

#[derive(Default)]
struct Thread {
    /// Outermost first.
    frames: Vec<Frame>,
    last_seen: u64,
}

/// Joins the chains of samples as they come.
pub struct Joiner {
    min_matching: usize,
    threads: FxHashMap<u32, Thread>,
    thread_frame_count: usize,
    /// What turned out to be in each gap. That may itself end in a gap.
    closed: BTreeMap<Gap, Chain>,
    closed_frame_count: usize,
    /// Counts the chains.
    clock: NonZeroU64,
}

impl Joiner {
    /// Chains are joined where at least `min_matching` frames have the same ip and sp.
    pub fn new(min_matching: usize) -> Joiner {
        Joiner {
            min_matching: min_matching.max(1),
            threads: FxHashMap::default(),
            thread_frame_count: 0,
            closed: BTreeMap::new(),
            closed_frame_count: 0,
            clock: NonZeroU64::MIN,
        }
    }

    /// Learns from the thread's next chain, and adds the callers that earlier ones showed.
    /// Returns whether the chain is now whole. If not, keep it for [`Joiner::retry`].
    pub fn join(&mut self, tid: u32, chain: &mut Chain, ending: Ending) -> bool {
        let Some(&outermost_sp) = chain.sps.last() else { return false };
        self.clock = self.clock.saturating_add(1);
        let thread = self.threads.entry(tid).or_default();
        thread.last_seen = self.clock.get();
        let frames = &mut thread.frames;
        let own_len = chain.len();
        let overlaps = |frames: &[Frame], at, chain: &Chain, index| {
            overlaps(&frames[at..], chain, index, self.min_matching)
        };

        // How many known frames lie beyond the chain, and whether its outermost one is next.
        let (kept, gap) = if ending.is_whole() {
            (0, None)
        } else if let Some(at) =
            (0..frames.len()).rfind(|&at| overlaps(frames, at, chain, own_len - 1))
        {
            chain.gap = frames[at].gap;
            for caller in frames[..at].iter().rev() {
                if chain.gap.is_some() {
                    break;
                }
                chain.push(caller.ip, caller.sp);
                chain.gap = caller.gap;
            }
            (at, frames[at].gap)
        } else {
            chain.gap = Some(Gap(self.clock));
            (frames.iter().take_while(|frame| frame.sp > outermost_sp).count(), chain.gap)
        };

        for at in kept..frames.len() {
            if let Some(gap) = frames[at].gap.filter(|&gap| Some(gap) != chain.gap)
                && let Some(index) = (0..own_len).rfind(|&index| overlaps(frames, at, chain, index))
            {
                let (ips, sps) = (chain.ips[index + 1..].to_vec(), chain.sps[index + 1..].to_vec());
                self.closed_frame_count += ips.len() + OVERHEAD;
                self.closed.insert(gap, Chain { ips, sps, gap: chain.gap });
            }
        }

        self.thread_frame_count -= frames.capacity();
        frames.truncate(kept);
        let own = chain.ips.iter().zip(&chain.sps).take(own_len).rev();
        frames.extend(own.map(|(&ip, &sp)| Frame { ip, sp, gap: None }));
        frames[kept].gap = gap;
        self.thread_frame_count += frames.capacity();
        if frames.len() > 2 * Chain::MAX_LEN {
            self.forget(tid);
        }
        self.keep_to_budget();
        chain.gap.is_none()
    }

    /// Adds to a chain that [`Joiner::join`] could not complete the callers that later samples
    /// have shown. Returns whether it is now whole.
    pub fn retry(&self, chain: &mut Chain) -> bool {
        // Each step leads outwards; the bound is for chains whose stack pointers are nonsense.
        for _ in 0..Chain::MAX_LEN {
            let Some(callers) = chain.gap.and_then(|gap| self.closed.get(&gap)) else { break };
            if chain.len() >= Chain::MAX_LEN {
                break;
            }
            chain.ips.extend(&callers.ips);
            chain.sps.extend(&callers.sps);
            chain.gap = callers.gap;
        }
        chain.gap.is_none() && chain.len() != 0
    }

    /// The callers that have since been seen in `gap`, and whether they reach the first frame.
    pub fn callers(&self, gap: Gap) -> (Vec<u64>, bool) {
        let mut callers = Chain { gap: Some(gap), ..Chain::default() };
        self.retry(&mut callers);
        (callers.ips, callers.gap.is_none())
    }

    /// Forgets the stack of a thread that has exited or called `exec`.
    pub fn forget(&mut self, tid: u32) {
        self.thread_frame_count -= self.threads.remove(&tid).map_or(0, |it| it.frames.capacity());
    }

    fn keep_to_budget(&mut self) {
        while self.closed_frame_count > FRAME_BUDGET
            && let Some((_, oldest)) = self.closed.pop_first()
        {
            self.closed_frame_count -= oldest.len() + OVERHEAD;
        }
        if self.thread_frame_count > FRAME_BUDGET {
            let mut by_age: Vec<_> =
                self.threads.iter().map(|(&tid, thread)| (thread.last_seen, tid)).collect();
            sort::ascending(&mut by_age);
            by_age[..by_age.len() / 2].iter().for_each(|&(_, tid)| self.forget(tid));
        }
    }
}

/// What a closed gap costs besides its frames, in frames.
const OVERHEAD: usize = 4;

/// Whether the first `count` of `known` are the chain's frames from `index` inwards.
fn overlaps(known: &[Frame], chain: &Chain, index: usize, count: usize) -> bool {
    count <= known.len().min(index + 1)
        && known[..count].iter().enumerate().all(|(depth, frame)| {
            (frame.ip, frame.sp) == (chain.ips[index - depth], chain.sps[index - depth])
                && (depth == 0 || frame.gap.is_none())
        })
}
