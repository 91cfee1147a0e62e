//! Recognizes calls, PLT stubs, signal trampolines and `clone` in the code around an address.

use super::machine::{Abi, Frame, Register};
use super::rule::{Rule, Value};
use crate::base::arch::Arch;

/// The code on either side of an address.
#[derive(Clone, Copy)]
pub struct Code<'a> {
    pub arch: Arch,
    /// Whether the address had its lowest bit set, as a return address into Thumb code has.
    pub is_thumb: bool,
    pub before: &'a [u8],
    pub after: &'a [u8],
}

/// A call instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    /// To this many bytes past its return address. Only x86's targets are worked out.
    Relative(i32),
    Other,
}

impl Code<'_> {
    fn word_before(&self) -> Option<u32> {
        self.before.last_chunk().copied().map(u32::from_le_bytes)
    }

    /// Whether 32-bit ARM code is Thumb. A sample does not say, but most ARM instructions begin
    /// with the condition "always".
    pub fn looks_like_thumb(&self) -> bool {
        let count_always = |words: &mut dyn Iterator<Item = &[u8; 4]>| {
            // Floating point looks the same in both.
            let telling = words.take(64).filter(|word| !matches!(word[3], 0xec..=0xef));
            telling.take(6).filter(|word| word[3] >> 4 == 0xe).count()
        };
        let behind = count_always(&mut self.before.as_rchunks().1.iter().rev());
        let ahead = count_always(&mut self.after.as_chunks().0.iter());
        let is_arm = self.before.len().is_multiple_of(4) && (ahead >= 5 || ahead + behind >= 6);
        self.arch == Arch::Arm && !is_arm
    }

    /// The rule `offset` bytes into an x86_64 function, by the pushes and the `sub` that it begins
    /// with, if any. Assembly often leaves those out of its table, as bionic's `memcpy` and `pow` do.
    pub fn x86_prologue_rule(&self, offset: u64) -> Option<Rule> {
        let start = self.before.len().checked_sub(offset.try_into().ok()?)?;
        let (mut rest, mut size) = (&self.before[start..], 0);
        let abi = Abi::of(self.arch);
        let mut rule = Rule::at_entry(abi);
        loop {
            // Of the pushed registers, only this one can matter to the callers' rules.
            if let [0x55, ..] = rest {
                rule.saved.push((abi.fp, i32::try_from(-size - 16).ok()?));
            }
            (size, rest) = match rest {
                [0xf3, 0x0f, 0x1e, 0xfa, rest @ ..] => (size, rest),
                [0x50..=0x57, rest @ ..] | [0x41, 0x50..=0x57, rest @ ..] => (size + 8, rest),
                [0x48, 0x83, 0xec, room @ 0..=0x7f, rest @ ..] => (size + i64::from(*room), rest),
                _ => break,
            };
        }
        rule.cfa = Value::Register(abi.sp, size + 8);
        let is_at_return = self.after.first() == Some(&0xc3);
        (size != 0 && !is_at_return).then_some(rule)
    }

    /// Whether this is where an x86_64 fiber of Boost.Context returns to: past the `push %rbp` and
    /// `jmp *%rbx` that began it, at a call of `_exit(0)`.
    pub fn ends_fiber(&self) -> bool {
        self.arch == Arch::X86_64
            && self.before.ends_with(&[0x55, 0xff, 0xe3])
            && self.after.starts_with(&[0x48, 0x31, 0xff, 0xe8])
    }

    /// How far to step back from this return address, to be within the call.
    pub fn step_back(&self) -> u8 {
        let is_long = |word| word & 0xe000_f000 == 0xe000_f000;
        match self.arch {
            Arch::Arm if self.is_thumb && !self.word_before().is_some_and(is_long) => 2,
            Arch::Arm => 4,
            arch => default_step_back(arch),
        }
    }

    /// The call instruction just before this address, if there is one.
    pub fn call(&self) -> Option<Call> {
        let word = self.word_before()?;
        let is = |mask, pattern| word & mask == pattern;
        let is_call = match self.arch {
            Arch::X86 | Arch::X86_64 => match self.before {
                [.., 0xe8, _, _, _, _] => return Some(Call::Relative(word as i32)),
                _ => (2..=7).any(|len| {
                    let start = self.before.len().saturating_sub(len);
                    indirect_call_len(&self.before[start..]) == Some(len)
                }),
            },
            // bl; blr, also with authentication.
            Arch::Arm64 => is(0xfc00_0000, 0x9400_0000) || is(0xfeff_f000, 0xd63f_0000),
            // bl or blx; blx to a register.
            Arch::Arm if self.is_thumb => {
                is(0xc000_f800, 0xc000_f000) || is(0xff87_0000, 0x4780_0000)
            }
            // bl; blx; blx to a register.
            Arch::Arm => {
                is(0x0f00_0000, 0x0b00_0000)
                    || is(0xfe00_0000, 0xfa00_0000)
                    || is(0x0fff_fff0, 0x012f_ff30)
            }
            // jal or jalr that links to ra; c.jalr.
            Arch::Riscv64 => is(0xff7, 0x0e7) || is(0xf07f_0000, 0x9002_0000),
        };
        is_call.then_some(Call::Other)
    }

    /// The rule for a PLT stub. On the way to the dynamic linker, x86's push a word or two.
    pub fn stub_rule(&self) -> Rule {
        let abi = Abi::of(self.arch);
        let pushed = match (self.before, self.after) {
            _ if abi.link.is_some() => return Rule::at_entry(abi),
            ([.., 0xff, 0x35 | 0xb3, _, _, _, _], [0xff, 0x25 | 0xa3, ..]) => 2,
            (_, [0xff, 0x35 | 0xb3, ..]) | ([.., 0x68, _, _, _, _], [0xe9, ..]) => 1,
            _ => 0,
        };
        let size = (1 + pushed) * i64::from(self.arch.word_size());
        Rule { cfa: Value::Register(abi.sp, size), ..Rule::at_entry(abi) }
    }

    /// The rule for leaving a signal handler, if this is the `sigreturn` that it returns to. The
    /// kernel keeps the interrupted registers in a `sigcontext` on the stack.
    pub fn sigreturn(&self) -> Option<Rule> {
        const SIGINFO: i64 = 128;
        const NONE: Register = Register::MAX;
        let x86 = || vec![NONE, NONE, NONE, NONE, 7, 6, 5, 4, 3, 2, 1, 0, NONE, NONE, 8];
        let (offset, order): (i64, Vec<Register>) = match (self.arch, self.after) {
            (Arch::X86_64, [0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05, ..])
            | (Arch::X86_64, [0xb8, 15, 0, 0, 0, 0x0f, 0x05, ..]) => {
                (40, (8..16).chain([5, 4, 6, 3, 1, 0, 2, 7, 16]).collect())
            }
            (Arch::X86, [0x58, 0xb8, 119, 0, 0, 0, 0xcd, 0x80, ..]) => (4, x86()),
            (Arch::X86, [0xb8, 173, 0, 0, 0, 0xcd, 0x80, ..]) => (12 + SIGINFO + 20, x86()),
            (Arch::Arm64, [0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4, ..]) => {
                (SIGINFO + 184, (0..33).collect())
            }
            (Arch::Riscv64, [0x93, 0x08, 0xb0, 0x08, 0x73, 0, 0, 0, ..]) => {
                (SIGINFO + 176, [32].into_iter().chain(1..32).collect())
            }
            // The number goes into r7 by an ARM, a Thumb or a Thumb-2 instruction.
            (
                Arch::Arm,
                [number @ (119 | 173), 0x70, 0xa0, 0xe3, _, _, _, 0xef, ..]
                | [number @ (119 | 173), 0x27, 0, 0xdf, ..]
                | [0x4f, 0xf0, number @ (119 | 173), 0x07, 0, 0xdf, ..],
            ) => (if *number == 173 { SIGINFO + 32 } else { 32 }, (0..16).collect()),
            _ => return None,
        };
        let abi = Abi::of(self.arch);
        let slots = order.into_iter().zip((0..).step_by(self.arch.word_size().into()));
        Some(Rule {
            saved: slots.filter(|&(register, _)| register != NONE).collect(),
            is_signal_frame: true,
            ..Rule::new(abi.sp, offset, abi.pc)
        })
    }
}

/// How far to step back from a return address whose code cannot be read.
pub fn default_step_back(arch: Arch) -> u8 {
    match arch {
        Arch::X86 | Arch::X86_64 => 1,
        Arch::Arm => 2,
        Arch::Arm64 | Arch::Riscv64 => 4,
    }
}

/// The length of the x86 `call *operand` that `code` begins with.
fn indirect_call_len(code: &[u8]) -> Option<usize> {
    let [0xff, operand, rest @ ..] = code else { return None };
    let (mode, has_index) = (operand >> 6, operand & 7 == 4 && operand >> 6 != 3);
    let base = if has_index { rest.first()? & 7 } else { operand & 7 };
    let displacement = match (mode, base) {
        (0, 5) | (2, _) => 4,
        (1, _) => 1,
        _ => 0,
    };
    (operand >> 3 & 7 == 2).then_some(2 + usize::from(has_index) + displacement)
}

/// Whether `frame` is the child's side of a `clone` that has just returned. It has its parent's pc
/// and registers, but none of its callers.
pub fn is_clone_child<'a>(frame: &Frame, code: impl FnOnce() -> Option<Code<'a>>) -> bool {
    const CLONE3: u64 = 435;
    // The registers for the result and the number, the number of clone, and the instruction.
    let (result, number, clone, system_call): (_, _, _, &[&[u8]]) = match frame.abi.arch {
        Arch::Arm64 => (0, 8, 220, &[&[0x01, 0, 0, 0xd4]]),
        Arch::Riscv64 => (10, 17, 220, &[&[0x73, 0, 0, 0]]),
        Arch::Arm => (0, 7, 120, &[&[0, 0, 0, 0xef], &[0, 0xdf]]),
        // Here the result replaces the number, so look at how that was loaded.
        Arch::X86 | Arch::X86_64 => {
            let is_clone = |code: Code| match code.before {
                [.., 0xb8, 0xb3, 1, 0, 0, 0x0f, 0x05] => true,
                [.., 0xb8, 56, 0, 0, 0, 0x0f, 0x05] => frame.get(4) == frame.sp(),
                _ => false,
            };
            return frame.get(0) == 0 && code().is_some_and(is_clone);
        }
    };
    // `fork` is a clone too, but one that passes no stack.
    let has_new_stack = frame.get(number) == clone && frame.get(result + 1) == frame.sp();
    frame.get(result) == 0
        && (has_new_stack || frame.get(number) == CLONE3)
        && code().is_some_and(|code| system_call.iter().any(|it| code.before.ends_with(it)))
}
