//! Completing chains that were cut because the stack was deeper than its copy.
//!
//! A cut chain lacks the caller of its outermost frame. Other samples of the thread may have it,
//! and so may a snapshot of its live stack. But between samples a thread can return from a frame,
//! and reach the same ip and sp through another caller. So callers are attached only once the whole
//! recording is known, one frame at a time, and only if all of these hold:
//!
//! - The caller was observed in the same activation of the frame: no sample in between showed the
//!   thread elsewhere.
//! - If the frame ever had another caller, each lasted for many observations, and this one was
//!   observed both before and after the sample.
//! - If only snapshots observed it, the sample lies within their time span, or within a fraction of
//!   that span of it.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Chain, Ending, Gap};

/// The most frames to keep for the threads' stacks: 7 MiB.
const FRAME_BUDGET: usize = 1 << 17;

/// The most activations to keep: 32 MiB. Chains that need more stay cut.
const ACTIVATION_BUDGET: usize = 1 << 19;

/// A caller that changes after fewer observations than this could change between any two.
const STEADY_OBSERVATIONS: u64 = 8;

/// Snapshots are trusted for samples outside their span by up to this fraction of it.
const REACH_DIVISOR: u64 = 8;

/// A span of this many samples reaches further, back over the time that a large program's symbols
/// take to load.
const LONG_SPAN: u64 = 1000;
const LONG_REACH_DIVISOR: u64 = 2;

/// When a frame's caller was observed, in logical time: a thread's samples are even, and snapshots
/// odd.
#[derive(Clone, Copy)]
struct Observations {
    first: u64,
    last: u64,
    by_sample: bool,
}

#[derive(Clone, Copy)]
struct KnownFrame {
    ip: u64,
    sp: u64,
    /// Set if the frame before this one is known to be its caller, or if it is known to have none.
    observations: Option<Observations>,
    activation: Option<u32>,
}

/// A thread's number, and a frame's [`canonical_ip`] and stack pointer.
type Site = (u32, u64, u64);

/// One call of a function, from entry to return. Kept only if a cut chain depends on it.
struct Activation {
    site: Site,
    observations: Option<Observations>,
    caller: Option<u32>,
    caller_ip: u64,
}

/// The callers that a site has had, over all of its activations.
struct CallerHistory {
    caller_ip: u64,
    /// The observations since the caller last changed.
    streak: u64,
    has_changed: bool,
    is_erratic: bool,
}

#[derive(Default)]
struct ThreadStack {
    /// Unlike its id, this is never reused.
    number: u32,
    /// What is believed to be on its stack, outermost first.
    frames: Vec<KnownFrame>,
    time: u64,
    last_seen: u64,
    has_activations: bool,
    /// Set if the last chain was a sample's and whole, which observes all the frames. It stands in for
    /// their `last`, to save a pass over them.
    all_observed_at: Option<u64>,
    large_functions: Vec<Range<u64>>,
}

/// Gathers the evidence from a recording's chains, and then completes those that were cut.
#[derive(Default)]
pub struct Joiner {
    min_matching: usize,
    /// Whether a thread cannot run for long without a sample. A snapshot is then trusted for the
    /// samples on either side of it.
    pub samples_time: bool,
    threads: FxHashMap<u32, ThreadStack>,
    thread_count: u32,
    frame_count: usize,
    chain_count: u64,
    activations: Vec<Activation>,
    histories: FxHashMap<Site, CallerHistory>,
    scratch: Vec<KnownFrame>,
}

impl Joiner {
    /// Chains are joined where at least `min_matching` frames have the same ip and sp.
    pub fn new(min_matching: usize) -> Joiner {
        Joiner { min_matching, ..Joiner::default() }
    }

    /// Learns from the thread's next chain, and returns whether that is whole. If not, it gets a
    /// [`Gap`] for [`Joiner::retry`]. The same chains in the same order get the same gaps.
    pub fn join(&mut self, tid: u32, chain: &mut Chain, ending: Ending) -> bool {
        if chain.len() == 0 {
            return false;
        }
        let mut thread = self.take_thread(tid);
        thread.time += 2;
        let outermost = self.merge(&mut thread, chain, ending.is_whole(), true);
        if !ending.is_whole() {
            let time = thread.time;
            chain.gap =
                self.activation(&mut thread, outermost).map(|activation| Gap { activation, time });
        }
        self.put_thread(tid, thread);
        ending.is_whole()
    }

    /// Registers a function whose frame is likely larger than the stack copy. Its calls count as
    /// one activation, since most may return before a snapshot is taken.
    pub fn add_large_function(&mut self, tid: u32, function: Range<u64>) {
        const MOST_PER_THREAD: usize = 16;
        let mut thread = self.take_thread(tid);
        let known = &mut thread.large_functions;
        if known.len() < MOST_PER_THREAD && !known.contains(&function) {
            known.push(function);
        }
        self.put_thread(tid, thread);
    }

    /// Adds a snapshot of the thread's live stack, taken since its last sample. `outer` leads from
    /// a frame at which a chain was cut to the thread's first frame.
    pub fn add_snapshot(&mut self, tid: u32, outer: &Chain) {
        let Some((&ip, &sp)) = outer.ips.first().zip(outer.sps.first()) else { return };
        let is_there = |it: &ThreadStack| {
            it.frames.iter().any(|frame| frame.is((ip, sp), &it.large_functions))
        };
        // Below the stack pointer, a frame that the thread has left can look as if it were there.
        if self.threads.get(&tid).is_some_and(is_there) {
            let mut thread = self.take_thread(tid);
            self.merge(&mut thread, outer, true, false);
            self.put_thread(tid, thread);
        }
    }

    /// Adds the callers that there is evidence for. Returns whether the chain is now whole.
    pub fn retry(&self, chain: &mut Chain) -> bool {
        let Some(mut gap) = chain.gap else { return false };
        while chain.len() < Chain::MAX_LEN
            && let Some(activation) = self.activations.get(gap.activation as usize)
            && self.is_trusted(activation, gap.time)
        {
            let Some(caller) = activation.caller else {
                chain.gap = None;
                return true;
            };
            let (_, _, sp) = self.activations[caller as usize].site;
            chain.push(activation.caller_ip, sp);
            gap.activation = caller;
        }
        chain.gap = Some(gap);
        false
    }

    /// The callers in `gap` that there is evidence for, and whether they reach the first frame.
    pub fn callers(&self, gap: Gap) -> (Vec<u64>, bool) {
        let mut callers = Chain { gap: Some(gap), ..Chain::default() };
        let is_whole = self.retry(&mut callers);
        (callers.ips, is_whole)
    }

    /// Forgets the stack of a thread that has exited or called `exec`.
    pub fn forget(&mut self, tid: u32) {
        self.frame_count -= self.threads.remove(&tid).map_or(0, |it| it.frames.capacity());
    }

    /// Whether the caller of `activation` can be trusted at `time`, by the rules at the top.
    fn is_trusted(&self, activation: &Activation, time: u64) -> bool {
        let (Some(seen), Some(history)) =
            (activation.observations, self.histories.get(&activation.site))
        else {
            return false;
        };
        let distance = seen.first.saturating_sub(time).max(time.saturating_sub(seen.last));
        if history.has_changed {
            return distance == 0 && !history.is_erratic && history.streak >= STEADY_OBSERVATIONS;
        }
        let span = seen.last - seen.first;
        let divisor = if span / 2 >= LONG_SPAN { LONG_REACH_DIVISOR } else { REACH_DIVISOR };
        let reach = span / divisor + u64::from(self.samples_time);
        seen.by_sample || distance <= reach
    }

    /// Replaces the known frames that `chain` covers. Returns the index of its outermost frame.
    fn merge(
        &mut self,
        thread: &mut ThreadStack,
        chain: &Chain,
        is_whole: bool,
        is_sample: bool,
    ) -> usize {
        let observes_all = is_whole && is_sample && !thread.has_activations;
        let was_all_observed = thread.all_observed_at.take();
        if let Some(time) = was_all_observed.filter(|_| !observes_all) {
            let observed = thread.frames.iter_mut().filter_map(|it| it.observations.as_mut());
            observed.for_each(|seen| seen.last = time);
        }
        let own = || chain.ips.iter().copied().zip(chain.sps.iter().copied()).rev();
        let (frames, outermost) = (&mut thread.frames, own().next().unwrap_or_default());
        let large = &thread.large_functions;
        let find = || frames.iter().rposition(|it| it.is(outermost, large));
        let outside = || frames.iter().take_while(|it| it.sp > outermost.1).count();
        let kept = if is_whole { 0 } else { find().unwrap_or_else(outside) };
        // Most outer frames are those of the last sample, and stay where they are.
        let mut shared = 0;
        for (it, (ip, sp)) in frames[kept..].iter().zip(own()) {
            if it.ip != ip || it.sp != sp {
                break;
            }
            shared += 1;
        }
        self.scratch.clear();
        self.scratch.extend(frames.drain(kept + shared..));
        let (mut known, mut matches, mut ends_in_match) = (&self.scratch[..], shared, shared > 0);
        let inner = chain.len() - shared;
        for (&ip, &sp) in chain.ips[..inner].iter().zip(&chain.sps[..inner]).rev() {
            // A frame that the chain contradicts has been left, and so have its callees.
            let is_left = |it: &KnownFrame| {
                !it.is((ip, sp), large) && (it.observations.is_some() || it.sp > sp)
            };
            while known.first().is_some_and(is_left) {
                known = without_callees(&known[1..]);
            }
            let same = known.first().copied().filter(|it| it.is((ip, sp), large));
            frames.push(KnownFrame {
                ip,
                ..same.unwrap_or(KnownFrame { ip, sp, observations: None, activation: None })
            });
            ends_in_match = same.is_some();
            known = match same {
                Some(frame) if frame.ip == ip => &known[1..],
                // It has gone on to another call.
                Some(_) => without_callees(&known[1..]),
                None => known,
            };
            matches += usize::from(ends_in_match);
        }
        let end = frames.len();
        let is_unmatched = matches < self.min_matching;
        if is_unmatched {
            frames[kept..]
                .iter_mut()
                .for_each(|it| (it.observations, it.activation) = (None, None));
        } else if !is_sample && ends_in_match {
            frames.extend_from_slice(known);
        }
        let time = thread.time + u64::from(!is_sample);
        let observe = |frame: &mut KnownFrame| {
            let new = Observations { first: time, last: time, by_sample: false };
            let seen = frame.observations.get_or_insert(new);
            (seen.last, seen.by_sample) = (time, seen.by_sample || is_sample);
        };
        let with_callers = (kept + usize::from(!is_whole)).min(end)..end;
        if thread.has_activations {
            for index in with_callers {
                observe(&mut thread.frames[index]);
                self.note_caller(thread, index);
            }
        } else {
            let can_skip = observes_all && was_all_observed.is_some() && !is_unmatched;
            thread.frames[with_callers][if can_skip { shared } else { 0 }..]
                .iter_mut()
                .for_each(observe);
            thread.all_observed_at = observes_all.then_some(time);
        }
        kept
    }

    /// Records an observation of the caller of the frame at `index`.
    fn note_caller(&mut self, thread: &mut ThreadStack, index: usize) {
        let KnownFrame { ip, sp, observations, activation } = thread.frames[index];
        if let Some(activation) = activation {
            match self.activations[activation as usize].observations {
                Some(_) => self.activations[activation as usize].observations = observations,
                None => return self.link(thread, index, activation),
            }
        }
        if let Some(history) = self.histories.get_mut(&thread.site(ip, sp)) {
            history.add(caller_ip(thread, index));
        }
    }

    /// The activation of the frame at `index`, created if need be along with those of its known
    /// callers.
    fn activation(&mut self, thread: &mut ThreadStack, index: usize) -> Option<u32> {
        let mut first = index;
        while first > 0
            && thread.frames[first].activation.is_none()
            && thread.frames[first].observations.is_some()
        {
            first -= 1;
        }
        for index in first..=index {
            let KnownFrame { ip, sp, observations, activation: None } = thread.frames[index] else {
                continue;
            };
            let activation = (self.activations.len() < ACTIVATION_BUDGET)
                .then_some(self.activations.len() as u32)?;
            self.activations.push(Activation {
                site: thread.site(ip, sp),
                observations: None,
                caller: None,
                caller_ip: 0,
            });
            (thread.frames[index].activation, thread.has_activations) = (Some(activation), true);
            if observations.is_some() {
                self.link(thread, index, activation);
            }
        }
        thread.frames[index].activation
    }

    /// Links `activation`, which is that of the frame at `index`, to its observed caller.
    fn link(&mut self, thread: &mut ThreadStack, index: usize, activation: u32) {
        let caller = index.checked_sub(1).and_then(|caller| self.activation(thread, caller));
        let (activation, caller_ip) =
            (&mut self.activations[activation as usize], caller_ip(thread, index));
        if caller.is_some() || index == 0 {
            (activation.caller, activation.caller_ip) = (caller, caller_ip);
            activation.observations = thread.frames[index].observations;
        }
        let streak = activation.observations.map_or(0, |seen| (seen.last - seen.first) / 2);
        let new = CallerHistory { caller_ip, streak, has_changed: false, is_erratic: false };
        self.histories.entry(activation.site).or_insert(new).add(caller_ip);
    }

    fn take_thread(&mut self, tid: u32) -> ThreadStack {
        let thread = self.threads.remove(&tid).unwrap_or_else(|| {
            self.thread_count = self.thread_count.wrapping_add(1);
            ThreadStack { number: self.thread_count, ..ThreadStack::default() }
        });
        self.frame_count -= thread.frames.capacity();
        thread
    }

    /// Keeps to the budget by forgetting the threads that have been idle longest.
    fn put_thread(&mut self, tid: u32, mut thread: ThreadStack) {
        if thread.frames.len() > 2 * Chain::MAX_LEN {
            thread.frames = Vec::new();
        }
        self.chain_count += 1;
        self.frame_count += thread.frames.capacity();
        self.threads.insert(tid, ThreadStack { last_seen: self.chain_count, ..thread });
        if self.frame_count > FRAME_BUDGET {
            let mut by_age: Vec<_> =
                self.threads.iter().map(|(&tid, thread)| (thread.last_seen, tid)).collect();
            by_age.sort_unstable();
            by_age[..by_age.len() / 2].iter().for_each(|&(_, tid)| self.forget(tid));
        }
    }
}

/// The ip by which frames are compared: `ip`, or the start of its large function.
fn canonical_ip(ip: u64, large_functions: &[Range<u64>]) -> u64 {
    large_functions.iter().find(|it| it.contains(&ip)).map_or(ip, |function| function.start)
}

impl KnownFrame {
    fn is(&self, (ip, sp): (u64, u64), large: &[Range<u64>]) -> bool {
        self.sp == sp && canonical_ip(self.ip, large) == canonical_ip(ip, large)
    }
}

impl ThreadStack {
    fn site(&self, ip: u64, sp: u64) -> Site {
        (self.number, canonical_ip(ip, &self.large_functions), sp)
    }
}

/// `frames` from the first one that is not known to be called by the one before.
fn without_callees(frames: &[KnownFrame]) -> &[KnownFrame] {
    &frames[frames.iter().take_while(|it| it.observations.is_some()).count()..]
}

fn caller_ip(thread: &ThreadStack, index: usize) -> u64 {
    index.checked_sub(1).map_or(0, |caller| thread.frames[caller].ip)
}

impl CallerHistory {
    fn add(&mut self, caller_ip: u64) {
        if caller_ip != self.caller_ip {
            self.is_erratic |= self.streak < STEADY_OBSERVATIONS;
            (self.caller_ip, self.streak, self.has_changed) = (caller_ip, 0, true);
        }
        self.streak += 1;
    }
}
