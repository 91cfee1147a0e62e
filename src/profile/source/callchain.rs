//! Finding the frames of a sample record: from its call chain, and by unwinding its stack.

use super::context::Context;
use super::short_chains::{Key, ShortChains};
use crate::base::arch::Arch;
use crate::base::bytes::Words;
use crate::base::intern::Memo;
use crate::formats::perfdata::{Recording, Sample, SampleType, context};
use crate::profile::last_chains::LastChains;
use crate::profile::options::Depth;
use crate::profile::resolver::Resolver;
use crate::profile::stacks::StackId;
use crate::profile::tables::FrameId;
use crate::unwind::{Chain, Joiner, Mode, Unwinder};

pub struct CallChains {
    wants_callers: bool,
    /// What to take off a caller's address, so that it has the line of the call and not the next.
    return_adjustment: u64,
    stacks: Option<StackWalker>,
    frames: Vec<FrameId>,
    /// The stack of each frame alone.
    leaves: Memo<FrameId, StackId>,
    short_chains: ShortChains,
    last: LastChains<StackId>,
}

/// For a recording whose samples still have their registers and stacks.
struct StackWalker {
    unwinder: Unwinder,
    joiner: Joiner,
    /// The joiner of an earlier pass, which has seen the samples still to come.
    foresight: Option<Joiner>,
    chain: Chain,
}

impl CallChains {
    pub fn new(recording: &Recording, context: &Context) -> CallChains {
        let wants_callers = context.depth == Depth::Stack;
        let has_stacks =
            recording.events.iter().any(|it| it.attr.sample_type.contains(SampleType::STACK_USER));
        let arch = recording.arch().or(Arch::BUILD).filter(|_| wants_callers && has_stacks);
        let stacks = arch.map(|arch| StackWalker {
            unwinder: Unwinder::new(arch, &recording.meta, Mode::BestEffort),
            joiner: Joiner::new(1),
            foresight: None,
            chain: Chain::default(),
        });
        // Simpleperf has done this when it recorded.
        let is_adjusted = context.resolver.wants_lines() && recording.is_from_linux_perf();
        CallChains {
            wants_callers,
            return_adjustment: is_adjusted.into(),
            stacks,
            frames: Vec::new(),
            leaves: Memo::default(),
            short_chains: ShortChains::default(),
            last: LastChains::default(),
        }
    }

    pub fn unwinds(&self) -> bool {
        self.stacks.is_some()
    }

    pub fn begin_second_pass(&mut self) {
        if let Some(stacks) = &mut self.stacks {
            stacks.foresight = Some(std::mem::replace(&mut stacks.joiner, Joiner::new(1)));
        }
    }

    /// The sample's stack, if that takes only a look in a cache.
    #[inline(always)]
    pub fn known_stack(&mut self, sample: &Sample, resolver: &mut Resolver) -> Option<StackId> {
        let key = self.key(sample, resolver)?;
        if self.wants_callers {
            return self.short_chains.get(key);
        }
        let frame =
            resolver.frame_in(sample.pid, key.versions[0], sample.ip, sample.mode.is_kernel());
        Some(*self.leaves.get(frame, || resolver.tables.stacks.push(StackId::EMPTY, frame)))
    }

    /// What [`CallChains::frames`] comes to.
    pub fn stack(&mut self, sample: &Sample, resolver: &mut Resolver) -> StackId {
        let key = self.key(sample, resolver).filter(|_| self.wants_callers);
        if let Some(key) = key
            && let Some(stack) = self.by_last_chain(sample, resolver)
        {
            self.short_chains.insert(key, stack);
            return stack;
        }
        let frames = self.frames(sample, resolver);
        resolver.tables.stacks.intern(frames)
    }

    /// `None` if the sample needs more than its addresses looked up.
    #[inline(always)]
    fn key<'a>(&self, sample: &Sample<'a>, resolver: &mut Resolver) -> Option<Key<'a>> {
        let needs_unwinding = self.stacks.is_some() && !sample.stack.valid().is_empty();
        if needs_unwinding || !resolver.has_frame_per_address() {
            return None;
        }
        resolver.map_jit_code(sample.pid, sample.time);
        let [user, kernel] = resolver.versions(sample.pid);
        let versions = if sample.mode.is_kernel() { [kernel, user] } else { [user, kernel] };
        Some(Key { versions, ip: sample.ip, chain: sample.callchain })
    }

    /// Looks up only the callers that the thread's last sample lacked. Gives up if there are markers
    /// among the user's.
    fn by_last_chain(&mut self, sample: &Sample, resolver: &mut Resolver) -> Option<StackId> {
        let (pid, frames) = (sample.pid, &mut self.frames);
        let (inner, callers) = split_off_user_callers(sample.callchain)?;
        let versions = resolver.versions(pid);
        let known = self.last.shared_with(sample.tid, versions, callers.iter());
        let new_callers = callers.split_at(callers.len() - known.len()).0;
        frames.clear();
        resolver.extend(
            frames,
            pid,
            at_calls(sample.frames_along(inner.iter()), self.return_adjustment),
        );
        for address in new_callers.iter() {
            let call =
                (address < context::FIRST).then(|| address.wrapping_sub(self.return_adjustment))?;
            frames.push(resolver.frame_in(pid, versions[0], call, false));
        }
        let mut stack = known.last().map_or(StackId::EMPTY, |&(_, stack)| stack);
        let mut addresses = new_callers.iter();
        for &frame in frames.iter().rev() {
            stack = resolver.tables.stacks.push(stack, frame);
            if let Some(address) = addresses.next_back() {
                known.push((address, stack));
            }
        }
        Some(stack)
    }

    /// Innermost first, and never empty.
    pub fn frames(&mut self, sample: &Sample, resolver: &mut Resolver) -> &[FrameId] {
        let (frames, pid) = (&mut self.frames, sample.pid);
        frames.clear();
        resolver.map_jit_code(pid, sample.time);
        if !self.wants_callers {
            resolver.extend(frames, pid, [(sample.ip, sample.mode.is_kernel())].into_iter());
            return frames;
        }
        resolver.extend(frames, pid, at_calls(sample.frames(), self.return_adjustment));
        if let Some(stacks) = self.stacks.as_mut().filter(|_| !sample.stack.valid().is_empty()) {
            let ips = stacks.unwind(sample, resolver);
            let is_repeat = sample.frames().nth(1).is_none() && ips.first() == Some(&sample.ip);
            resolver.extend(frames, pid, ips.iter().skip(is_repeat.into()).map(|&ip| (ip, false)));
        }
        frames
    }
}

/// Takes `adjustment` off each return address.
#[inline(always)]
fn at_calls(
    frames: impl Iterator<Item = (u64, bool)>,
    adjustment: u64,
) -> impl Iterator<Item = (u64, bool)> {
    let mut callee_in_kernel = None;
    frames.map(move |(address, in_kernel)| {
        let is_return = callee_in_kernel.replace(in_kernel) == Some(in_kernel);
        (address.wrapping_sub(if is_return { adjustment } else { 0 }), in_kernel)
    })
}

/// Splits `chain` after its first user address, unless a marker stands in that place.
fn split_off_user_callers(chain: Words) -> Option<(Words, Words)> {
    let first =
        chain.iter().position(|word| word == context::USER).map_or(chain.len(), |it| it + 1);
    let is_address = chain.get(first).is_none_or(|word| word < context::FIRST);
    is_address.then(|| chain.split_at(chain.len().min(first + 1)))
}

impl StackWalker {
    fn unwind(&mut self, sample: &Sample, resolver: &Resolver) -> &[u64] {
        let (space, stack) = (resolver.processes.space(sample.pid), sample.stack.valid());
        let ending = self.unwinder.unwind(
            sample.registers,
            stack,
            space,
            &resolver.libraries,
            &mut self.chain,
        );
        if (ending.is_whole() || ending.is_cut())
            && !self.joiner.join(sample.tid, &mut self.chain, ending)
            && let Some(foresight) = &self.foresight
        {
            foresight.retry(&mut self.chain);
        }
        &self.chain.ips
    }
}
