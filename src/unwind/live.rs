//! Continues a cut chain by reading the stack of the running thread.
//!
//! No sample sees the outer frames if a single frame is larger than the copy, if the thread went deep
//! between two samples, or if they are on another stack, as under a handler on a `sigaltstack`.

use super::machine::{MAX_STACK_SIZE, Stack, address_mask};
use super::{Chain, Ending, Unwinder};
use crate::formats::perfdata::Registers;
use crate::process::AddressSpace;
use crate::symbols::Libraries;

/// Saved registers lie this near to the stack pointer or to one another.
const NEAR: u64 = 1024;

impl Unwinder {
    /// Makes `chain`, which [`Unwinder::unwind`] gave for these arguments, whole, or else leaves it
    /// as it is and returns false. `read` fills a buffer from an address in the sampled process,
    /// and returns how many bytes it got.
    ///
    /// The outer frames are the current ones, which may differ from those at the time of the
    /// sample.
    pub fn complete_from_memory(
        &mut self,
        registers: Registers,
        stack: &[u8],
        space: &AddressSpace,
        libraries: &Libraries,
        chain: &mut Chain,
        mut read: impl FnMut(u64, &mut [u8]) -> usize,
    ) -> bool {
        let arch = self.kernel_arch.with_width(registers.is_64_bit());
        let (mask, mut longer) = (self.code_mask(arch, space), Chain::default());
        let mut ending = self.unwind(registers, stack, space, libraries, &mut longer);
        let (Some(&sp), Some(&ip), Some(&[callee_sp, outer_sp])) =
            (longer.sps.first(), longer.ips.last(), longer.sps.last_chunk())
        else {
            return false;
        };
        let (start, has_switched) = (sp & address_mask(arch), longer.ends_on_other_stack);

        // The outermost frame is still there if the slot in which its callee kept the return
        // address still has it.
        let copy = Stack::new(arch, sp, stack);
        let size = usize::from(arch.word_size());
        let is_outer_elsewhere = has_switched && copy.is_elsewhere(outer_sp, 0);
        let end = if is_outer_elsewhere { callee_sp.saturating_add(NEAR) } else { outer_sp };
        let slots = (callee_sp..end).step_by(size).map_while(|at| Some((at, copy.word(at).ok()?)));
        let Some((slot, return_address)) =
            slots.filter(|(_, word)| (word & mask).wrapping_sub(ip) <= 4).last()
        else {
            return false;
        };
        let is_still_there = |read: &mut dyn FnMut(u64, &mut [u8]) -> usize| {
            let mut word = [0; 8];
            read(slot, &mut word[..size]) == size && u64::from_le_bytes(word) == return_address
        };
        if !is_still_there(&mut read) {
            return false;
        }

        let (mut own, mut other) = (stack.to_vec(), Vec::new());
        let other_start = match ending {
            Ending::OutOfStack(address) if has_switched => {
                let lowest = if is_outer_elsewhere { outer_sp.min(address) } else { address };
                // Below its stack pointer, the page before may not be mapped.
                let lowest = lowest & address_mask(arch);
                lowest.saturating_sub(NEAR).max(lowest & !0xfff)
            }
            _ => 0,
        };
        while let Ending::OutOfStack(address) = ending {
            let (start, bytes) =
                if has_switched { (other_start, &mut other) } else { (start, &mut own) };
            let (have, needed) = (bytes.len(), address.wrapping_sub(start));
            if !(have.saturating_sub(size) as u64..MAX_STACK_SIZE).contains(&needed) {
                return false;
            }
            bytes.resize(needed as usize + needed as usize / 2 + 4096, 0);
            let count = read(start.wrapping_add(have as u64), &mut bytes[have..]);
            if ((have + count) as u64) < needed + size as u64 || count == 0 {
                return false;
            }
            bytes.truncate(have + count);
            let stacks = [&own[..], &other];
            ending =
                self.unwind_across(registers, stacks, other_start, space, libraries, &mut longer);
        }
        let is_whole = ending.is_whole() && is_still_there(&mut read);
        if is_whole {
            *chain = longer;
        }
        is_whole
    }
}
