//! Making each sample's call chain, from what the kernel gave and by unwinding.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Instant;

use super::{CallGraph, FailureDetail, Unwinding, When};
use crate::arch::Arch;
use crate::bytes::Words;
use crate::perfdata::{CpuMode, MetaInfo, Sample, UnwindingResult, context, encode};
use crate::profile::Tables;
use crate::unwind::{Chain, Ending, Gap, Joiner, Mode, Unwinder};

/// Why a stack does not reach its thread's first frame.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortfall {
    TooDeep,
    NoUnwindInfo,
    NoMapping,
    UnreadableBinary,
    NoStack,
}

impl Shortfall {
    fn of(ending: Ending) -> Option<Shortfall> {
        Some(match ending {
            Ending::FirstFrame | Ending::NoRegisters => return None,
            Ending::OutOfStack(_) | Ending::TooDeep => Shortfall::TooDeep,
            Ending::NoUnwindInfo | Ending::RepeatedFrame => Shortfall::NoUnwindInfo,
            Ending::NoMapping(_) => Shortfall::NoMapping,
            Ending::UnreadableBinary => Shortfall::UnreadableBinary,
            Ending::NoStack => Shortfall::NoStack,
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
    reads_live_stacks: bool,
    keeps: FailureDetail,
    chain: Chain,
    pub shortfalls: BTreeMap<Shortfall, u64>,
    /// Without them, memory does not grow with the recording, but some deep stacks stay cut.
    pub keeps_loose_ends: bool,
    /// The samples, by number, whose callers later ones may yet show.
    loose_ends: Vec<(u64, Gap)>,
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
            // The live stack is matched by one frame, and is soon gone.
            reads_live_stacks: config.when == When::WhileRecording
                && config.min_frames_to_join == Some(1),
            keeps: config.keeps,
            chain: Chain::default(),
            shortfalls: BTreeMap::new(),
            keeps_loose_ends: true,
            loose_ends: Vec::new(),
        })
    }

    /// Appends the user frames of sample `number` to `chain`. If unwinding fails and that is to be
    /// kept, `failure` gets the record that says why, and is otherwise left empty.
    pub fn extend(
        &mut self,
        chain: &mut Vec<u64>,
        number: u64,
        sample: &Sample,
        tables: &Tables,
        failure: &mut Vec<u8>,
    ) {
        let began = (self.keeps > FailureDetail::Nothing).then(Instant::now);
        let space = tables.processes.space(sample.pid);
        let ending = self.unwinder.unwind(
            sample.registers,
            sample.stack.valid(),
            space,
            &tables.libraries,
            &mut self.chain,
        );
        if let Some(began) = began.filter(|_| ending.error_code() != 0) {
            self.describe_failure(sample, ending, began, failure);
        }
        let is_joined = (ending.is_whole() || ending.is_cut()) && self.join(sample, ending, tables);
        if let Some(shortfall) = Shortfall::of(ending).filter(|_| !is_joined) {
            *self.shortfalls.entry(shortfall).or_default() += 1;
            let gap = self.chain.gap().filter(|_| self.keeps_loose_ends);
            self.loose_ends.extend(gap.map(|gap| (number, gap)));
        }
        // Within `exec`, the registers are still those of the program that is gone.
        let is_stale = |&ip: &u64| ending == Ending::NoStack && space.find(ip).is_none();
        if self.chain.ips.first().is_some_and(|ip| !is_stale(ip)) {
            chain.push(context::USER);
            chain.extend(&self.chain.ips);
        }
    }

    /// Whether the chain is whole, by itself or with the thread's other samples or its live stack.
    fn join(&mut self, sample: &Sample, ending: Ending, tables: &Tables) -> bool {
        let Some(joiner) = &mut self.joiner else { return false };
        let (stack, chain, space) =
            (sample.stack.valid(), &mut self.chain, tables.processes.space(sample.pid));
        let mut memory = None;
        let read = |address, buffer: &mut [u8]| {
            let open = || File::open(format!("/proc/{}/mem", sample.tid)).ok();
            let memory = memory.get_or_insert_with(open).as_ref();
            memory.and_then(|memory| memory.read_at(buffer, address).ok()).unwrap_or(0)
        };
        joiner.join(sample.tid, chain, ending)
            || self.reads_live_stacks
                && self.unwinder.complete_from_memory(
                    sample.registers,
                    stack,
                    space,
                    &tables.libraries,
                    chain,
                    read,
                )
                && joiner.join(sample.tid, chain, Ending::FirstFrame)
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
        self.joiner.iter_mut().for_each(|joiner| joiner.forget(tid));
    }

    /// Whether later samples showed callers that earlier ones lack.
    pub fn has_late_callers(&self) -> bool {
        let callers =
            |&(_, gap): &(u64, Gap)| self.joiner.as_ref().map(|joiner| joiner.callers(gap).0);
        self.loose_ends.iter().filter_map(callers).any(|callers| !callers.is_empty())
    }

    /// Those callers of sample `number`, and whether they make its stack whole.
    pub fn late_callers(&self, number: u64) -> Option<(Vec<u64>, bool)> {
        let index = self.loose_ends.binary_search_by_key(&number, |&(number, _)| number).ok()?;
        Some(self.joiner.as_ref()?.callers(self.loose_ends[index].1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bytes::Put;
    use crate::perfdata::{Attr, SampleType};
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
