//! Finding the frames of a sample that a view asked for.

use super::{Addresses, FrameId, Resolver, Side, Unwinding};
use crate::arch::Arch;
use crate::perfdata::{Recording, Sample, SampleType};
use crate::unwind::{Chain, Joiner, Mode, Unwinder};

pub(super) struct Walker {
    addresses: Addresses,
    /// What to take off a caller's address, so that it has the line of the call and not the next.
    return_adjustment: u64,
    stacks: Option<StackWalker>,
    frames: Vec<FrameId>,
}

/// For a recording whose samples still have their registers and stacks.
struct StackWalker {
    unwinder: Unwinder,
    joiner: Option<Joiner>,
    /// The joiner of an earlier pass, which has seen the samples still to come.
    foresight: Option<Joiner>,
    chain: Chain,
}

impl Walker {
    pub fn new(recording: &Recording, resolver: &Resolver, addresses: Addresses) -> Walker {
        let has_stacks =
            recording.events.iter().any(|it| it.attr.sample_type.contains(SampleType::STACK_USER));
        let stacks = match (addresses, recording.arch().or(Arch::BUILD)) {
            (Addresses::UnwoundChain(unwinding), Some(arch)) if has_stacks => {
                let does_its_best = unwinding == Unwinding::BestEffort;
                let mode = if does_its_best { Mode::BestEffort } else { Mode::CfiOnly };
                let (unwinder, joiner) = (
                    Unwinder::new(arch, &recording.meta, mode),
                    does_its_best.then(|| Joiner::new(1)),
                );
                Some(StackWalker { unwinder, joiner, foresight: None, chain: Chain::default() })
            }
            _ => None,
        };
        // Simpleperf has done this when it recorded.
        let return_adjustment = u64::from(resolver.wants_lines() && recording.is_from_linux_perf());
        Walker { addresses, return_adjustment, stacks, frames: Vec::new() }
    }

    /// Whether it joins cut chains, which it does better in a second pass.
    pub fn joins(&self) -> bool {
        self.stacks.as_ref().is_some_and(|stacks| stacks.joiner.is_some())
    }

    pub fn begin_second_pass(&mut self) {
        self.stacks
            .iter_mut()
            .for_each(|stacks| stacks.foresight = stacks.joiner.replace(Joiner::new(1)));
    }

    #[inline]
    pub fn frames(&mut self, sample: &Sample, resolver: &mut Resolver) -> &[FrameId] {
        let (frames, pid) = (&mut self.frames, sample.pid);
        frames.clear();
        match self.addresses {
            Addresses::Sampled => {
                resolver.extend(frames, pid, [(sample.ip, sample.mode.is_kernel())].into_iter())
            }
            Addresses::Chain | Addresses::UnwoundChain(_) => {
                let mut callee_in_kernel = None;
                let adjust = |(address, in_kernel): (u64, bool)| {
                    let is_return = callee_in_kernel.replace(in_kernel) == Some(in_kernel);
                    (
                        address.wrapping_sub(if is_return { self.return_adjustment } else { 0 }),
                        in_kernel,
                    )
                };
                resolver.extend(frames, pid, sample.frames().map(adjust));
                if let Some(stacks) =
                    self.stacks.as_mut().filter(|_| !sample.stack.valid().is_empty())
                {
                    let ips = stacks.unwind(sample, resolver);
                    let is_repeat =
                        sample.frames().nth(1).is_none() && ips.first() == Some(&sample.ip);
                    resolver.extend(
                        frames,
                        pid,
                        ips.iter().skip(is_repeat.into()).map(|&ip| (ip, false)),
                    );
                }
            }
            Addresses::Branches => {
                let taken = sample.branches().filter(|branch| branch.from != 0 && branch.to != 0);
                let ends = taken.flat_map(|branch| [branch.to, branch.from]);
                frames.extend(ends.map(|address| resolver.frame(pid, address, Side::Either)));
            }
        }
        frames
    }
}

impl StackWalker {
    fn unwind(&mut self, sample: &Sample, resolver: &Resolver) -> &[u64] {
        let (space, libraries) =
            (resolver.tables.processes.space(sample.pid), &resolver.tables.libraries);
        let ending = self.unwinder.unwind(
            sample.registers,
            sample.stack.valid(),
            space,
            libraries,
            &mut self.chain,
        );
        if let Some(joiner) = self.joiner.as_mut().filter(|_| ending.is_whole() || ending.is_cut())
            && !joiner.join(sample.tid, &mut self.chain, ending)
            && let Some(foresight) = &self.foresight
        {
            foresight.retry(&mut self.chain);
        }
        &self.chain.ips
    }
}
