//! Finding the frames of a sample record: from its call chain, and by unwinding its stack.

use super::context::Context;
use crate::base::arch::Arch;
use crate::formats::perfdata::{Recording, Sample, SampleType};
use crate::profile::options::Depth;
use crate::profile::resolver::Resolver;
use crate::profile::tables::FrameId;
use crate::unwind::{Chain, Joiner, Mode, Unwinder};

pub struct CallChains {
    wants_callers: bool,
    /// What to take off a caller's address, so that it has the line of the call and not the next.
    return_adjustment: u64,
    stacks: Option<StackWalker>,
    frames: Vec<FrameId>,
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

    /// Innermost first, and never empty.
    #[inline]
    pub fn frames(&mut self, sample: &Sample, resolver: &mut Resolver) -> &[FrameId] {
        let (frames, pid) = (&mut self.frames, sample.pid);
        frames.clear();
        resolver.map_jit_code(pid, sample.time);
        if !self.wants_callers {
            resolver.extend(frames, pid, [(sample.ip, sample.mode.is_kernel())].into_iter());
            return frames;
        }
        let mut callee_in_kernel = None;
        let adjust = |(address, in_kernel): (u64, bool)| {
            let is_return = callee_in_kernel.replace(in_kernel) == Some(in_kernel);
            (address.wrapping_sub(if is_return { self.return_adjustment } else { 0 }), in_kernel)
        };
        resolver.extend(frames, pid, sample.frames().map(adjust));
        if let Some(stacks) = self.stacks.as_mut().filter(|_| !sample.stack.valid().is_empty()) {
            let ips = stacks.unwind(sample, resolver);
            let is_repeat = sample.frames().nth(1).is_none() && ips.first() == Some(&sample.ip);
            resolver.extend(frames, pid, ips.iter().skip(is_repeat.into()).map(|&ip| (ip, false)));
        }
        frames
    }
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
