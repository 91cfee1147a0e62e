//! The allocator's functions, and what a probe's hit says about a call of one.

use crate::base::arch::Arch;
use crate::collect::record::heap::functions::Signature;
use crate::formats::perfdata::Sample;

/// Where a probe is. Those of one kind share an event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Probe {
    Entry(Signature),
    /// The return of a `realloc` that the [BPF sampler](super::bpf_sampler) skipped. It has no
    /// stack.
    BareReturn,
    Return,
}

impl Probe {
    pub const ALL: [Probe; 8] = {
        use {Probe::*, Signature::*};
        [
            Entry(Malloc),
            Entry(Calloc),
            Entry(Realloc),
            Entry(Memalign),
            Entry(PosixMemalign),
            Entry(Free),
            BareReturn,
            Return,
        ]
    };

    /// The name of its event.
    pub fn name(self) -> String {
        match self {
            Probe::Entry(signature) => format!("{signature:?}"),
            _ => format!("{self:?}"),
        }
    }
}

macro_rules! lists {
    (
        direct { $($signature:ident: $($direct:ident)*;)* }
        wrappers { $($wrapped:ident: $($wrapper:ident)*;)* }
        throwing_wrappers { $($throwing:ident $twin:ident),* }
    ) => {
        pub const FUNCTIONS: &[(&str, Signature)] =
            &[$($((stringify!($direct), Signature::$signature),)*)*];
        /// Probed only in an allocator that is known to bypass its `malloc` in them.
        pub const WRAPPERS: &[(&str, Signature)] = &[
            $($((stringify!($wrapper), Signature::$wrapped),)*)*
            $((stringify!($throwing), Signature::Malloc),)*
        ];
    };
}

allocator_functions!(lists);

/// What an allocating function was asked for.
#[derive(Clone, Copy)]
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
    Return { sp: u64, pc: u64, result: u64, is_bare: bool },
    Free { address: u64 },
}

/// Where a register is found.
#[derive(Clone, Copy)]
pub struct RegisterSlot {
    /// Its index among those of a sample.
    sampled: usize,
    /// Its offset in the kernel's `pt_regs`.
    pub saved: i16,
}

/// Which registers hold a call's values.
#[derive(Clone, Copy)]
pub struct Convention {
    pub arguments: [RegisterSlot; 3],
    result: RegisterSlot,
    pub sp: RegisterSlot,
    pc: RegisterSlot,
    /// What a call pushes.
    pub pushed: u8,
    /// What to take off a return address to be within its call.
    pub step_back: u64,
}

impl Convention {
    /// The kernel cannot probe Thumb code, nor any 32-bit ARM code on arm64.
    pub fn of(arch: Arch) -> Option<Convention> {
        let (places, pushed, step_back) = match arch {
            Arch::X86_64 => ([(5, 14), (4, 13), (3, 12), (0, 10), (7, 19), (8, 16)], 8, 1),
            Arch::Arm64 => ([(0, 0), (1, 1), (2, 2), (0, 0), (31, 31), (32, 32)], 0, 4),
            Arch::X86 | Arch::Arm | Arch::Riscv64 => return None,
        };
        let [arguments @ .., result, sp, pc] =
            places.map(|(sampled, word)| RegisterSlot { sampled, saved: 8 * word });
        Some(Convention { arguments, result, sp, pc, pushed, step_back })
    }

    pub fn read(&self, sample: &Sample, probe: Probe) -> Option<Hit> {
        let register = |place: RegisterSlot| sample.registers.values.get(place.sampled);
        let sp = register(self.sp)?;
        let Probe::Entry(signature) = probe else {
            let (pc, result) = (register(self.pc)?, register(self.result)?);
            return Some(Hit::Return { sp, pc, result, is_bare: probe == Probe::BareReturn });
        };
        let arguments = self.arguments.map(|place| register(place).unwrap_or(0));
        let first = arguments[0];
        let factors = signature.size_factors().iter().map(|&index| arguments[index]);
        let request = Request {
            size: factors.fold(1, u64::saturating_mul),
            replaces: if signature == Signature::Realloc { first } else { 0 },
            destination: (signature == Signature::PosixMemalign).then_some(first),
        };
        Some(match signature {
            Signature::Free => Hit::Free { address: first },
            _ => Hit::Call { sp: sp.wrapping_add(self.pushed.into()), request },
        })
    }
}
