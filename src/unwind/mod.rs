//! From a thread's registers and a copy of its stack to a call chain. `docs/internals/unwinding.md` tells
//! what is tried, and in which order.

#![cfg_attr(not(perf_events), allow(dead_code, reason = "only the recorder sees live stacks"))]

mod best_effort;
mod cfi_only;
mod chain;
mod code;
mod dwarf;
mod exidx;
mod expression;
mod image;
mod instruction;
mod joiner;
mod live;
mod lookahead;
mod machine;
mod rule;
mod runtimes;
mod shortcut;
mod sites;
#[cfg(test)]
mod tests;

use crate::base::arch::Arch;
use crate::formats::perfdata::{MetaInfo, Registers};
use crate::process::AddressSpace;
use crate::symbols::Libraries;
use machine::{Frame, Stack};
use shortcut::Shortcut;
use sites::{SiteCache, Sites};

pub use chain::{Chain, Ending, Gap};
pub use joiner::Joiner;

/// The meta key that tells which bits of an arm64 return address hold its signature.
pub const PAC_MASK_KEY: &str = "arm64_pac_mask";

/// A sample's stack pointer, at which its copy of the stack begins. `arch` is the kernel's.
pub fn stack_pointer(arch: Arch, registers: Registers) -> Option<u64> {
    Frame::sampled(arch.with_width(registers.is_64_bit()), registers, 0).map(|frame| frame.sp())
}

/// How far to go where the unwind tables do not help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Falls back to frame pointers and the link register, and checks what they give.
    BestEffort,
    /// Gives the same frames and error codes as upstream.
    CfiOnly,
}

/// Unwinds the samples of one recording. What it caches belongs to that recording's [`Libraries`]
/// and address spaces.
pub struct Unwinder {
    kernel_arch: Arch,
    pac_mask: Option<u64>,
    mode: Mode,
    cache: SiteCache,
    shortcut: Shortcut,
    /// What the kernel found by the frame pointers of the next sample, from its pc on, if anything.
    /// Only that leads onto a stack that was not copied.
    pub by_kernel: Vec<u64>,
}

impl Unwinder {
    /// `arch` is the kernel's; each sample says whether its process is a 32-bit one.
    pub fn new(arch: Arch, meta: &MetaInfo, mode: Mode) -> Unwinder {
        let pac_mask = meta.get(PAC_MASK_KEY).and_then(|mask| match mask.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => mask.parse().ok(),
        });
        Unwinder {
            kernel_arch: arch,
            pac_mask,
            mode,
            cache: SiteCache::new(mode),
            shortcut: Shortcut::default(),
            by_kernel: Vec::new(),
        }
    }

    /// Replaces `chain` with the user-mode frames of one sample. `stack` is the valid part of the
    /// copy. The chain has at least the sampled frame, unless there are no registers.
    pub fn unwind(
        &mut self,
        registers: Registers,
        stack: &[u8],
        space: &AddressSpace,
        libraries: &Libraries,
        chain: &mut Chain,
    ) -> Ending {
        let ending = self.unwind_across(registers, [stack, &[]], 0, space, libraries, chain);
        self.by_kernel.clear();
        ending
    }

    /// Like [`Unwinder::unwind`], with the bytes of a second stack, from `other_start` on.
    #[inline]
    fn unwind_across(
        &mut self,
        registers: Registers,
        [stack, other]: [&[u8]; 2],
        other_start: u64,
        space: &AddressSpace,
        libraries: &Libraries,
        chain: &mut Chain,
    ) -> Ending {
        let arch = self.kernel_arch.with_width(registers.is_64_bit());
        let Some(frame) = Frame::sampled(arch, registers, self.code_mask(arch, space)) else {
            chain.clear();
            return Ending::NoRegisters;
        };
        let mut stack = Stack::new(arch, frame.sp(), stack);
        stack.other = (other_start, other);
        chain.clear();
        let mut sites = Sites { cache: &mut self.cache, arch, space, libraries };
        match self.mode {
            Mode::BestEffort => best_effort::walk(
                &frame,
                &stack,
                &self.by_kernel,
                &mut sites,
                &mut self.shortcut,
                chain,
            ),
            Mode::CfiOnly => cfi_only::walk(frame, &stack, &mut sites, chain),
        }
    }

    /// The bits of a return address that are address, and neither signature nor tag.
    fn code_mask(&self, arch: Arch, space: &AddressSpace) -> u64 {
        let mask = machine::address_mask(arch);
        match (arch, self.pac_mask, space.mappings().next_back()) {
            (Arch::Arm64, Some(signature), _) => mask & !signature,
            // Linux perf does not store the mask, but a signature lies above all that is mapped.
            (Arch::Arm64, None, Some(highest)) => {
                const NARROWEST_ADDRESS_SPACE: u64 = (1 << 39) - 1;
                mask & u64::MAX >> (highest.end - 1).max(NARROWEST_ADDRESS_SPACE).leading_zeros()
            }
            _ => mask,
        }
    }
}
