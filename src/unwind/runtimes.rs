//! Rules for code that DWARF in an ELF file does not describe: Go's, and a JIT's.

use super::dwarf::{Context, Table};
use super::machine::Abi;
use super::rule::{Rule, Value};
use crate::base::arch::Arch;
use crate::formats::perfdata::JitFunction;

/// The rule of a Go function that has moved the stack pointer by `size` since its entry.
pub fn go_rule(arch: Arch, size: u32) -> Option<Rule> {
    let (abi, size, word) = (Abi::of(arch), i32::try_from(size).ok()?, i32::from(arch.word_size()));
    let mut rule = Rule::at_entry(abi);
    if size == 0 {
        return Some(rule);
    }
    // A link register is saved at the bottom of the frame, with the frame pointer just below it.
    match abi.link {
        Some(link) => {
            rule = Rule { saved: vec![(link, -size)], ..Rule::new(abi.sp, size.into(), link) }
        }
        None => rule.cfa = Value::Register(abi.sp, i64::from(size) + i64::from(word)),
    }
    match arch {
        Arch::X86_64 => rule.saved.push((abi.fp, -2 * word)),
        Arch::Arm64 => rule.saved.push((abi.fp, (-size).checked_sub(word)?)),
        _ => {}
    }
    Some(rule)
}

/// The rule `offset` bytes into `function`, if its JIT gave a table.
pub fn jit_rule(
    arch: Arch,
    function: &JitFunction,
    offset: u64,
    context: &mut Context,
) -> Option<Rule> {
    // The table is relative to the code, so any address but 0 will do.
    const START: u64 = 0x1000;
    let vaddr = START + u64::from(function.len).next_multiple_of(8);
    let table = Table::loose_eh_frame(function.eh_frame.clone().into(), vaddr, arch);
    table.rule(START.checked_add(offset)?, context)
}

/// The function that CPython calls from the trampolines of `-X perf`, one for each Python function.
pub const PYTHON_EVALUATOR: &[u8] = b"_PyEval_EvalFrameDefault";

/// The rule at the call in such a trampoline, whose frame is two words in every version. On x86_64,
/// older ones do not save the frame pointer.
pub fn python_trampoline_rule(arch: Arch, saves_frame_pointer: bool) -> Rule {
    let abi = Abi::of(arch);
    let return_register = abi.link.unwrap_or(abi.pc);
    let mut rule = Rule::new(abi.sp, 16, return_register);
    rule.saved.push((return_register, -8));
    rule.saved.extend(saves_frame_pointer.then_some((abi.fp, -16)));
    rule
}
