//! The allocator's functions, and what a probe's hit says about a call of one.

use crate::arch::Arch;
use crate::perfdata::Sample;

/// How a function takes its arguments. A probe of an entry gives this as its only field.
#[derive(Clone, Copy, PartialEq)]
pub enum Signature {
    Malloc,
    Calloc,
    Realloc,
    Memalign,
    PosixMemalign,
    Free,
}

impl Signature {
    const ALL: [Signature; 6] = {
        use Signature::*;
        [Malloc, Calloc, Realloc, Memalign, PosixMemalign, Free]
    };
}

pub const FUNCTIONS: [(&str, Signature); 9] = [
    ("malloc", Signature::Malloc),
    ("valloc", Signature::Malloc),
    ("pvalloc", Signature::Malloc),
    ("calloc", Signature::Calloc),
    ("realloc", Signature::Realloc),
    ("memalign", Signature::Memalign),
    ("aligned_alloc", Signature::Memalign),
    ("posix_memalign", Signature::PosixMemalign),
    ("free", Signature::Free),
];

/// What an allocating function was asked for.
#[derive(Clone, Copy, Default)]
pub struct Request {
    pub size: u64,
    /// The block that `realloc` replaces, or 0.
    pub replaces: u64,
    /// Where `posix_memalign` puts the address.
    pub destination: Option<u64>,
}

/// One hit of a probe. `sp` is the caller's, so a call and its return have the same.
pub enum Hit {
    Call { sp: u64, request: Request },
    Return { sp: u64, pc: u64, result: u64 },
    Free { address: u64 },
}

/// Where a call's values are among a sample's registers.
#[derive(Clone, Copy)]
pub struct Convention {
    arguments: [usize; 3],
    result: usize,
    sp: usize,
    pc: usize,
    /// What a call pushes.
    pushed: u64,
    /// What to take off a return address to be within its call.
    pub step_back: u64,
}

impl Convention {
    /// The kernel cannot probe Thumb code, nor any 32-bit ARM code on arm64.
    pub fn of(arch: Arch) -> Option<Convention> {
        let (arguments, result, sp, pc, pushed, step_back) = match arch {
            Arch::X86_64 => ([5, 4, 3], 0, 7, 8, 8, 1),
            Arch::Arm64 => ([0, 1, 2], 0, 31, 32, 0, 4),
            Arch::X86 | Arch::Arm | Arch::Riscv64 => return None,
        };
        Some(Convention { arguments, result, sp, pc, pushed, step_back })
    }

    /// `return_event` is the tracepoint of the returns. Any other is that of the entries.
    pub fn read(&self, sample: &Sample, return_event: u64) -> Option<Hit> {
        // A tracepoint's data begins with its id. An entry's field follows a header and an address.
        const SIGNATURE_AT: usize = 16;
        let register = |index| sample.registers.values.get(index);
        let sp = register(self.sp)?;
        if u64::from(u16::from_ne_bytes(*sample.raw.first_chunk()?)) == return_event {
            return Some(Hit::Return {
                sp,
                pc: register(self.pc)?,
                result: register(self.result)?,
            });
        }
        let [first, second, third] = self.arguments.map(|index| register(index).unwrap_or(0));
        let of_size = |size| Request { size, ..Request::default() };
        let request = match Signature::ALL.get(usize::from(*sample.raw.get(SIGNATURE_AT)?))? {
            Signature::Malloc => of_size(first),
            Signature::Calloc => of_size(first.saturating_mul(second)),
            Signature::Realloc => Request { replaces: first, ..of_size(second) },
            Signature::Memalign => of_size(second),
            Signature::PosixMemalign => Request { destination: Some(first), ..of_size(third) },
            Signature::Free => return Some(Hit::Free { address: first }),
        };
        Some(Hit::Call { sp: sp.wrapping_add(self.pushed), request })
    }
}

/// `pointer` without the tag that Android puts in its top byte, and allocators may change.
pub fn untagged(pointer: u64) -> u64 {
    pointer & u64::MAX >> 8
}
