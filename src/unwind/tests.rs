//! Stacks and chains that are made by hand. `tests/cli/unwind.rs` has those of real programs.

use super::expression::Expression;
use super::machine::{Frame, Stack};
use super::*;
use crate::base::bytes::Words;
use crate::formats::perfdata::{Mmap, Record};
use crate::process::Processes;
use crate::symbols::binary::Elf;
use crate::symbols::{Binary, SymbolOptions};

const CODE: u64 = 0x40_0000;
const STACK: u64 = 0x7000_0000;
const CUT: Ending = Ending::OutOfStack(0);

fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// An x86_64 program with no tables or symbols. Its entry point is at 0x100, and indirect calls
/// return to 0x110, 0x210, 0x310 and 0x410.
struct Program {
    processes: Processes,
    libraries: Libraries,
    unwinder: Unwinder,
}

impl Program {
    fn new(mode: Mode) -> Program {
        let ident = u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0");
        let header = [ident, 0, 0x1_003e_0002, 0x100, 64, 0, 0x0038_0040_0000_0000, 1];
        let mut file =
            bytes_of(&[&header[..], &[0x5_0000_0001, 0, 0, 0, 0x1000, 0x1000, 1]].concat());
        file.resize(0x1000, 0x90);
        (1..5).for_each(|page| file[0x100 * page + 0xe..][..2].copy_from_slice(&[0xff, 0xd0]));
        file[0x500..][..7].copy_from_slice(&[0xb8, 0xb3, 1, 0, 0, 0x0f, 0x05]);

        let mut libraries = Libraries::new(&SymbolOptions::default()).unwrap();
        let mut processes = Processes::default();
        let mmap = Mmap { start: CODE, len: 0x1000, path: b"/program", ..Mmap::default() };
        processes.apply(&Record::Mmap(mmap), &mut libraries);
        let id = libraries.by_path("/program").unwrap();
        libraries[id].set_binary(Binary { elf: Elf::parse(file.into()).unwrap(), path: "".into() });
        let unwinder = Unwinder::new(Arch::X86_64, &MetaInfo::default(), mode);
        Program { processes, libraries, unwinder }
    }

    fn unwind(&mut self, fp: u64, pc: u64, stack: &[u64]) -> (Vec<u64>, Ending) {
        let (values, mut chain) = (bytes_of(&[fp, STACK, CODE + pc]), Chain::default());
        let (space, stack) = (self.processes.space(0), bytes_of(stack));
        let ending =
            self.unwinder.unwind(bp_sp_ip(&values), &stack, space, &self.libraries, &mut chain);
        (chain.ips.iter().map(|ip| ip - CODE).collect(), ending)
    }

    /// Completes the first four words of [`RECORDS`] from `memory`.
    fn complete(&mut self, memory: &[u64]) -> Option<usize> {
        let (values, memory) = (bytes_of(&[STACK + 8, STACK, CODE + 0x420]), bytes_of(memory));
        let read = |address: u64, buffer: &mut [u8]| {
            std::io::Read::read(&mut &memory[(address - STACK) as usize..], buffer).unwrap()
        };
        let (space, copy) = (self.processes.space(0), bytes_of(&RECORDS[..4]));
        let (registers, mut chain) = (bp_sp_ip(&values), Chain::default());
        self.unwinder
            .complete_from_memory(registers, &copy, space, &self.libraries, &mut chain, read)
            .then_some(chain.len())
    }
}

fn bp_sp_ip(values: &[u8]) -> Registers<'_> {
    Registers { abi: 2, mask: 0x1c0, values: Words::new(values) }
}

/// Three frame records, with a local below each.
const RECORDS: [u64; 9] =
    [7, STACK + 32, CODE + 0x310, 7, STACK + 56, CODE + 0x210, 7, 0, CODE + 0x110];

#[test]
fn frame_pointers_lead_to_the_entry_point() {
    let whole = (vec![0x420, 0x30f, 0x20f, 0x10f], Ending::FirstFrame);
    assert_eq!(Program::new(Mode::BestEffort).unwind(STACK + 8, 0x420, &RECORDS), whole);
    let tables_only = Program::new(Mode::CfiOnly).unwind(STACK + 8, 0x420, &RECORDS);
    assert_eq!(tables_only, (vec![0x420], Ending::NoUnwindInfo));
}

#[test]
fn a_leaf_without_a_record_keeps_its_caller() {
    let mut stack = RECORDS;
    stack[0] = CODE + 0x410;
    let (ips, _) = Program::new(Mode::BestEffort).unwind(STACK + 8, 0x600, &stack);
    assert_eq!(ips, [0x600, 0x40f, 0x30f, 0x20f, 0x10f]);
}

#[test]
fn an_address_that_follows_no_call_is_no_frame() {
    let mut stack = RECORDS;
    (stack[0], stack[5]) = (CODE + 0x411, CODE + 0x220);
    let chain = Program::new(Mode::BestEffort).unwind(STACK + 8, 0x420, &stack);
    assert_eq!(chain, (vec![0x420, 0x30f], Ending::NoUnwindInfo));
}

#[test]
fn endings_tell_their_causes_apart() {
    let mut program = Program::new(Mode::BestEffort);
    assert_eq!(program.unwind(STACK + 8, 0x420, &RECORDS[..5]).1, Ending::OutOfStack(STACK + 40));
    assert_eq!(program.unwind(STACK + 8, 0x420, &[]), (vec![0x420], Ending::NoStack));
    assert_eq!(program.unwind(0, 0x2000, &RECORDS).1, Ending::NoMapping(CODE + 0x2000));
    // Just after clone3 has returned 0, the frame pointer is still the parent's.
    assert_eq!(program.unwind(STACK + 8, 0x507, &RECORDS), (vec![0x507], Ending::FirstFrame));
}

#[test]
fn a_record_that_points_at_itself_ends_the_chain() {
    let stack = [7, STACK + 8, CODE + 0x310];
    assert_eq!(Program::new(Mode::BestEffort).unwind(STACK + 8, 0x420, &stack).0, [0x420, 0x30f]);
}

#[test]
fn memory_completes_a_chain_only_while_its_outermost_frame_is_there() {
    let mut program = Program::new(Mode::BestEffort);
    assert_eq!(program.complete(&RECORDS), Some(4));
    assert_eq!(program.complete(&RECORDS[..7]), None);
    let mut moved_on = RECORDS;
    moved_on[2] = CODE + 0x410;
    assert_eq!(program.complete(&moved_on), None);
}

#[test]
fn the_recorded_mask_strips_signatures() {
    let mut meta = MetaInfo::default();
    meta.set(PAC_MASK_KEY, "0x7fff8000000000");
    let unwinder = Unwinder::new(Arch::Arm64, &meta, Mode::CfiOnly);
    let mask = unwinder.code_mask(Arch::Arm64, &AddressSpace::default());
    assert_eq!(0xb457_1273_d6b5_01a4 & mask, 0x73_d6b5_01a4);
}

fn evaluate(operations: &[u8], pc: u64) -> Result<u64, Ending> {
    let values = bytes_of(&[0, STACK, pc]);
    let frame = Frame::sampled(Arch::X86_64, bp_sp_ip(&values), u64::MAX).unwrap();
    let stack = bytes_of(&[5, 6]);
    Expression(operations.into()).evaluate(&frame, &Stack::new(Arch::X86_64, STACK, &stack), None)
}

#[test]
fn expressions_compute_and_read_the_stack() {
    // What GNU ld writes for a PLT: rsp + 8 + ((rip & 15) >= 11) * 8
    let plt = [0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22];
    assert_eq!(evaluate(&plt, 0x1016), Ok(STACK + 8));
    assert_eq!(evaluate(&plt, 0x101b), Ok(STACK + 16));
    assert_eq!(evaluate(&[0x77, 8, 0x06], 0), Ok(6));
    assert_eq!(evaluate(&[0x77, 16, 0x06], 0), Err(Ending::OutOfStack(STACK + 16)));
}

#[test]
fn bad_expressions_fail() {
    let (endless, by_zero, empty_stack) = ([0x2f, 0xfd, 0xff], [0x31, 0x30, 0x1b], [0x22; 3]);
    for operations in [endless, by_zero, empty_stack] {
        assert_eq!(evaluate(&operations, 0), Err(Ending::NoUnwindInfo));
    }
}

/// The frames from `inner` out to `outer` of a stack on which frame N has the ip `path + N`.
fn chain(path: u64, inner: u64, outer: u64) -> Chain {
    let mut chain = Chain::default();
    (outer..=inner).rev().for_each(|depth| chain.push(path + depth, STACK - 16 * depth));
    chain
}

/// Gives the joiner a cut chain of thread 1, and keeps it.
fn cut(joiner: &mut Joiner, mut chain: Chain) -> Chain {
    assert!(!joiner.join(1, &mut chain, CUT));
    chain
}

/// The outer frames of path 100 from depth 4, with `caller` as the function at depth 1.
fn called_by(caller: u64) -> Chain {
    let mut outer = chain(100, 4, 0);
    outer.ips[3] = caller;
    outer
}

#[test]
fn earlier_chains_of_the_same_thread_complete_a_cut_one() {
    let mut joiner = Joiner::new(1);
    assert!(joiner.join(1, &mut chain(100, 5, 0), Ending::FirstFrame));
    let mut of_another = chain(100, 9, 4);
    joiner.join(2, &mut of_another, CUT);
    let [mut deep, mut deepest] =
        [(9, 4), (13, 8)].map(|it| cut(&mut joiner, chain(100, it.0, it.1)));
    joiner.forget(1);
    let mut of_successor = cut(&mut joiner, chain(100, 13, 8));
    assert!(joiner.retry(&mut deep) && joiner.retry(&mut deepest));
    assert_eq!((deepest.ips, deepest.sps), (chain(100, 13, 0).ips, chain(100, 13, 0).sps));
    assert!(!joiner.retry(&mut of_another) && !joiner.retry(&mut of_successor));
}

#[test]
fn joining_needs_as_many_matching_frames_as_asked() {
    for (outer, is_joined) in [(4, false), (3, true)] {
        let mut joiner = Joiner::new(3);
        joiner.join(1, &mut chain(100, 5, 0), Ending::FirstFrame);
        let mut deep = cut(&mut joiner, chain(100, 9, outer));
        assert_eq!(joiner.retry(&mut deep), is_joined);
    }
}

#[test]
fn callers_that_the_thread_has_left_are_not_attached() {
    let mut joiner = Joiner::new(1);
    joiner.join(1, &mut chain(100, 5, 0), Ending::FirstFrame);
    joiner.join(1, &mut chain(200, 1, 0), Ending::FirstFrame);
    let mut deep = cut(&mut joiner, chain(100, 9, 4));

    // Nor are those of a later visit, after the thread was seen elsewhere once more.
    joiner.join(1, &mut chain(200, 1, 0), Ending::FirstFrame);
    joiner.join(1, &mut chain(100, 5, 0), Ending::FirstFrame);
    assert!(!joiner.retry(&mut deep));
    assert_eq!(deep.len(), 6);
}

#[test]
fn later_chains_complete_one_that_is_retried() {
    let mut joiner = Joiner::new(1);
    joiner.join(1, &mut chain(200, 2, 0), Ending::FirstFrame);
    let mut deepest = cut(&mut joiner, chain(100, 13, 8));
    cut(&mut joiner, chain(100, 9, 4));
    assert!(!joiner.retry(&mut deepest));
    joiner.join(1, &mut chain(100, 5, 0), Ending::FirstFrame);
    joiner.join(1, &mut chain(200, 13, 0), Ending::FirstFrame);
    assert!(joiner.retry(&mut deepest));
    assert_eq!(deepest.ips, chain(100, 13, 0).ips);
}

/// The caller that each sample gets, if the snapshot after it shows the one in `snapshots` (0 for
/// none).
fn callers_given(snapshots: &[u64]) -> Vec<u64> {
    let mut joiner = Joiner::new(1);
    let mut sample_and_snapshot = |&caller: &u64| {
        let sample = cut(&mut joiner, chain(100, 9, 4));
        if caller != 0 {
            joiner.add_snapshot(1, &called_by(caller));
        }
        sample
    };
    let samples: Vec<_> = snapshots.iter().map(&mut sample_and_snapshot).collect();
    let caller = |mut it: Chain| if joiner.retry(&mut it) { it.ips[8] } else { 0 };
    samples.into_iter().map(caller).collect()
}

#[test]
fn where_callers_follow_one_another_only_samples_between_two_sightings_get_them() {
    let snapshots = [[7; 10], [8; 10]].concat();
    assert_eq!(callers_given(&snapshots), [&[0][..], &[7; 9], &[0], &[8; 9]].concat());
}

#[test]
fn one_brief_visit_by_another_caller_discredits_all() {
    assert_eq!(callers_given(&[&[7; 20][..], &[8], &[7; 20]].concat()), [0; 41]);
}

#[test]
fn looks_reach_an_eighth_beyond_their_span_or_half_of_a_long_one() {
    let snapshots = [&[0; 600][..], &[7; 1001]].concat();
    assert_eq!(callers_given(&snapshots), [&[0; 101][..], &[7; 1500]].concat());
    let snapshots = [&[0; 10][..], &[7; 17]].concat();
    assert_eq!(callers_given(&snapshots), [&[0; 9][..], &[7; 18]].concat());
}

#[test]
fn the_calls_of_a_large_function_share_its_caller_but_keep_their_addresses() {
    let mut joiner = Joiner::new(1);
    joiner.add_large_function(1, 104..106);
    let at_another_call = |mut chain: Chain, index: usize| {
        chain.ips[index] = 105;
        chain
    };
    joiner.join(1, &mut at_another_call(chain(100, 9, 0), 5), Ending::FirstFrame);
    cut(&mut joiner, chain(100, 9, 4));
    let mut deep = cut(&mut joiner, chain(100, 13, 8));
    cut(&mut joiner, at_another_call(chain(100, 4, 4), 0));
    assert!(joiner.retry(&mut deep));
    assert_eq!(deep.ips, chain(100, 13, 0).ips);
}

#[test]
fn the_joiner_forgets_idle_threads_first() {
    let mut joiner = Joiner::new(1);
    for tid in 0..300 {
        joiner.join(tid, &mut chain(100, 1000, 0), Ending::FirstFrame);
    }
    for (tid, is_remembered) in [(299, true), (0, false)] {
        let mut deep = chain(100, 9, 4);
        joiner.join(tid, &mut deep, CUT);
        assert_eq!(joiner.retry(&mut deep), is_remembered);
    }
}
