//! Making each sample's call chain, from what the kernel gave and by unwinding.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use super::live_stacks::LiveStacks;
use super::{CallGraph, FailureDetail, Unwinding, When};
use crate::base::arch::Arch;
use crate::base::bytes::Words;
use crate::collect::Group;
use crate::formats::perfdata::{
    AttrFlags, CpuMode, MetaInfo, Sample, UnwindingResult, context, encode,
};
use crate::profile::Resolver;
use crate::unwind::{Chain, Ending, Gap, Joiner, Mode, Unwinder};

/// Why a stack does not reach its thread's first frame.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum IncompleteCause {
    TooDeep,
    OtherStack,
    NoUnwindInfo,
    JitCode,
    NoMapping,
    UnreadableBinary,
    NoStack,
}

impl IncompleteCause {
    fn of(ending: Ending, chain: &Chain, pid: u32, resolver: &Resolver) -> Option<IncompleteCause> {
        let ends_in_jit_code = || {
            let mapping = chain.ips.last().and_then(|&ip| resolver.processes.space(pid).find(ip));
            mapping.is_some_and(|it| resolver.libraries[it.library].is_anonymous())
        };
        Some(match ending {
            Ending::FirstFrame | Ending::NoRegisters => return None,
            Ending::SharedStack => IncompleteCause::OtherStack,
            _ if chain.ends_on_other_stack => IncompleteCause::OtherStack,
            Ending::UnreadableBinary | Ending::NoUnwindInfo if ends_in_jit_code() => {
                IncompleteCause::JitCode
            }
            Ending::OutOfStack(_) | Ending::TooDeep => IncompleteCause::TooDeep,
            Ending::NoUnwindInfo | Ending::RepeatedFrame => IncompleteCause::NoUnwindInfo,
            Ending::NoMapping(_) => IncompleteCause::NoMapping,
            Ending::UnreadableBinary => IncompleteCause::UnreadableBinary,
            Ending::NoStack => IncompleteCause::NoStack,
        })
    }
}

/// Steps each return address in the kernel's chain back into its call, so that a call that ends a
/// function is charged to that function.
pub fn step_back(chain: &mut Vec<u64>, arch: Arch) {
    // A return address into Thumb code has its lowest bit set.
    let step = if matches!(arch, Arch::Arm | Arch::Arm64) { 2 } else { 1 };
    let mut is_return = false;
    chain.retain_mut(|address| {
        let is_marker = *address >= context::FIRST;
        if !std::mem::replace(&mut is_return, !is_marker) || is_marker {
            return true;
        }
        address.checked_sub(step).map(|call| *address = call).is_some()
    });
}

/// Has the kernel walk the frame pointers as well as copy the stack. Only it can see the stack that
/// a thread has just left, as Go's threads do for every call into the vDSO.
pub fn add_frame_pointer_walk(groups: &mut [Group]) {
    let events = groups.iter_mut().flat_map(|group| &mut group.events);
    for event in events.filter(|event| event.attr.sample_stack_user != 0) {
        event.attr.flags -= AttrFlags::EXCLUDE_CALLCHAIN_USER;
    }
}

/// Keeps the first user address of `chain`, and takes its callers from the CPU's branch record.
pub fn use_branches(chain: &mut Vec<u64>, sample: &Sample) {
    if let Some(marker) = chain.iter().position(|&address| address == context::USER) {
        chain.truncate(marker + 2);
        chain.extend(sample.branches().map(|call| call.from));
    }
}

/// Moves a sample from the kernel to the user code that entered it. Returns false if there is none.
pub fn hide_kernel(chain: &mut Vec<u64>, sample: &mut Sample) -> bool {
    chain
        .drain(..chain.iter().position(|&address| address == context::USER).unwrap_or(chain.len()));
    chain.get(1).map(|&ip| (sample.ip, sample.mode) = (ip, CpuMode::USER)).is_some()
}

/// Unwinds the user part of samples, and joins the chains of deep stacks.
pub struct UserChains {
    unwinder: Unwinder,
    joiner: Option<Joiner>,
    live_stacks: Option<LiveStacks>,
    keeps: FailureDetail,
    chain: Chain,
    pub incomplete_by_cause: BTreeMap<IncompleteCause, u64>,
    /// The samples, by number, whose chains were cut. They are joined once all evidence is in.
    cut_chains: Vec<(u64, Gap)>,
    /// Those of them that were cut by a switch of stacks.
    switched_chains: Vec<Gap>,
}

impl UserChains {
    pub fn new(
        call_graph: Option<CallGraph>,
        config: Unwinding,
        arch: Arch,
        meta: &MetaInfo,
    ) -> Option<UserChains> {
        matches!(call_graph, Some(CallGraph::Dwarf(_))).then(|| UserChains {
            unwinder: Unwinder::new(arch, meta, Mode::BestEffort),
            joiner: config.min_frames_to_join.map(Joiner::new),
            // A live stack is matched by a single frame, and must be read while recording.
            live_stacks: (config.when == When::WhileRecording
                && config.min_frames_to_join == Some(1))
            .then(LiveStacks::default),
            keeps: config.keeps,
            chain: Chain::default(),
            incomplete_by_cause: BTreeMap::new(),
            cut_chains: Vec::new(),
            switched_chains: Vec::new(),
        })
    }

    /// Appends the user frames of sample `number` to `chain`. If unwinding fails and that is to be
    /// kept, `failure` gets the record that says why, and is otherwise left empty.
    pub fn extend(
        &mut self,
        chain: &mut Vec<u64>,
        number: u64,
        sample: &Sample,
        resolver: &Resolver,
        failure: &mut Vec<u8>,
    ) {
        let began = (self.keeps > FailureDetail::Nothing).then(Instant::now);
        let space = resolver.processes.space(sample.pid);
        if let Some(marker) = chain.iter().position(|&address| address == context::USER) {
            chain.truncate(marker);
            let user_part = sample.callchain.iter().skip_while(|&it| it != context::USER).skip(1);
            self.unwinder.by_kernel.extend(user_part);
        }
        let ending = self.unwinder.unwind(
            sample.registers,
            sample.stack.valid(),
            space,
            &resolver.libraries,
            &mut self.chain,
        );
        if let Some(began) = began.filter(|_| ending.error_code() != 0) {
            self.describe_failure(sample, ending, began, failure);
        }
        if let Some(cause) = IncompleteCause::of(ending, &self.chain, sample.pid, resolver) {
            *self.incomplete_by_cause.entry(cause).or_default() += 1;
        }
        self.tell_joiner(number, sample, ending, resolver);
        // Within `exec`, the registers are still those of the program that is gone.
        let is_stale = |&ip: &u64| ending == Ending::NoStack && space.find(ip).is_none();
        if self.chain.ips.first().is_some_and(|ip| !is_stale(ip)) {
            chain.push(context::USER);
            chain.extend(&self.chain.ips);
        }
    }

    fn tell_joiner(&mut self, number: u64, sample: &Sample, ending: Ending, resolver: &Resolver) {
        let Some(joiner) = self.joiner.as_mut().filter(|_| ending.is_whole() || ending.is_cut())
        else {
            return;
        };
        if let Some(live_stacks) = &mut self.live_stacks {
            if let Some(function) = large_function(&self.chain, ending, sample.pid, resolver) {
                joiner.add_large_function(sample.tid, function);
            }
            live_stacks.catch_up(joiner, sample, &self.chain);
            if ending.is_cut() {
                live_stacks.watch(sample, &self.chain);
            }
        }
        joiner.join(sample.tid, &mut self.chain, ending);
        self.cut_chains.extend(self.chain.gap().map(|gap| (number, gap)));
        self.switched_chains.extend(self.chain.gap().filter(|_| self.chain.ends_on_other_stack));
    }

    /// Notes that a thread cannot run for long without a sample.
    pub fn expect_timed_samples(&mut self) {
        self.joiner.iter_mut().for_each(|joiner| joiner.samples_time = true);
    }

    /// When to call [`UserChains::take_snapshots`].
    pub fn next_snapshot(&self) -> Option<Instant> {
        self.live_stacks.as_ref()?.next_snapshot()
    }

    /// Takes snapshots of the threads whose chains are cut, if they are due.
    pub fn take_snapshots(&mut self, resolver: &Resolver, now: impl Fn() -> u64) {
        let is_due =
            |it: &&mut LiveStacks| it.next_snapshot().is_some_and(|next| next <= Instant::now());
        if let Some(live_stacks) = self.live_stacks.as_mut().filter(is_due) {
            live_stacks.take_snapshots(&mut self.unwinder, resolver, now);
        }
    }

    fn describe_failure(
        &self,
        sample: &Sample,
        ending: Ending,
        began: Instant,
        record: &mut Vec<u8>,
    ) {
        let bytes = |words: &[u64]| -> Vec<u8> {
            words.iter().flat_map(|word| word.to_le_bytes()).collect()
        };
        let (ips, sps) = (bytes(&self.chain.ips), bytes(&self.chain.sps));
        let stack_start = self.chain.sps.first().copied().unwrap_or(0);
        let mut result = UnwindingResult {
            time: sample.time,
            used_time: began.elapsed().as_nanos() as u64,
            error_code: ending.error_code(),
            error_addr: ending.error_address(),
            stack_start,
            stack_end: stack_start.saturating_add(sample.stack.valid().len() as u64),
            ..UnwindingResult::default()
        };
        if self.keeps == FailureDetail::Everything {
            (result.registers, result.stack) = (sample.registers, sample.stack);
            (result.ips, result.sps) = (Words::new(&ips), Words::new(&sps));
        }
        encode::unwinding_result(record, &result);
    }

    /// Forgets the stack of a thread that has exited, or begun another program.
    pub fn forget(&mut self, tid: u32) {
        if let Some(joiner) = &mut self.joiner {
            self.live_stacks.iter_mut().for_each(|it| it.forget(joiner, tid));
            joiner.forget(tid);
        }
    }

    /// Call it after the last sample.
    pub fn finish(&mut self) {
        if let (Some(joiner), Some(live_stacks)) = (&mut self.joiner, &mut self.live_stacks) {
            live_stacks.finish(joiner);
        }
    }

    /// Whether there is evidence for callers that a cut chain lacks.
    pub fn has_late_callers(&self) -> bool {
        let callers =
            |&(_, gap): &(u64, Gap)| self.joiner.as_ref().map(|joiner| joiner.callers(gap).0);
        self.cut_chains.iter().filter_map(callers).any(|callers| !callers.is_empty())
    }

    /// How many of the chains that joining makes whole were cut by a switch of stacks.
    pub fn joined_across_stacks(&self) -> u64 {
        let is_whole = |&&gap: &&Gap| self.joiner.as_ref().is_some_and(|it| it.callers(gap).1);
        self.switched_chains.iter().filter(is_whole).count() as u64
    }

    /// The joined callers of sample `number`, and whether they make its stack whole.
    pub fn late_callers(&self, number: u64) -> Option<(Vec<u64>, bool)> {
        let index = self.cut_chains.binary_search_by_key(&number, |&(number, _)| number).ok()?;
        Some(self.joiner.as_ref()?.callers(self.cut_chains[index].1))
    }
}

/// The addresses of the function at which `chain` was cut, if its frame is large.
fn large_function(
    chain: &Chain,
    ending: Ending,
    pid: u32,
    resolver: &Resolver,
) -> Option<Range<u64>> {
    const LARGE_FRAME: u64 = 32 << 10;
    let (Ending::OutOfStack(needed), false) = (ending, chain.ends_on_other_stack) else {
        return None;
    };
    let ip = *chain
        .ips
        .last()
        .filter(|_| chain.sps.last() < Some(&needed.saturating_sub(LARGE_FRAME)))?;
    let location = resolver.libraries.locate(resolver.processes.space(pid).find(ip)?, ip);
    let symbol = location.symbol?;
    let start = ip.wrapping_sub(location.vaddr).wrapping_add(symbol.start);
    Some(start..start.saturating_add(symbol.len))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::bytes::Put;
    use crate::formats::perfdata::{Attr, SampleType};
    use context::{KERNEL, USER};

    #[test]
    fn only_return_addresses_are_stepped_back() {
        let mut chain = vec![KERNEL, 900, 910, USER, 100, 110, 0, 120];
        step_back(&mut chain, Arch::Arm64);
        assert_eq!(chain, [KERNEL, 900, 908, USER, 100, 108, 118]);
    }

    #[test]
    fn the_branch_record_gives_the_callers() {
        let mut body = Vec::new();
        [2, 0x20, 0x90, 0, 0x10, 0x18, 0].into_iter().for_each(|word| body.put_u64(word));
        let attr = Attr { sample_type: SampleType::BRANCH_STACK, ..Attr::default() };
        let mut chain = vec![KERNEL, 900, USER, 0x99, 0xbad];
        use_branches(&mut chain, &Sample::parse(&attr, 0, &body).unwrap());
        assert_eq!(chain, [KERNEL, 900, USER, 0x99, 0x20, 0x10]);
    }
}
