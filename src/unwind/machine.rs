//! The sampled thread as the unwinder sees it: registers by their DWARF numbers, and stack memory.

use super::Ending;
use crate::base::arch::Arch;
use crate::formats::perfdata::Registers;

/// A DWARF register number, below [`REGISTER_COUNT`].
pub type Register = u8;

const REGISTER_COUNT: usize = 33;

/// Thumb code has its frame pointer in r7, where ARM code has it in r11.
pub const THUMB_FP: Register = 7;

/// The roles that an architecture gives its registers.
pub struct Abi {
    pub arch: Arch,
    pub sp: Register,
    pub pc: Register,
    pub fp: Register,
    /// Where a call leaves its return address, if not on the stack.
    pub link: Option<Register>,
    /// DWARF's numbers from here up are for floating point and the like.
    general_count: u16,
    /// The DWARF numbers of the first registers in perf's order. The rest differ by `perf_shift`.
    from_perf: &'static [Register],
    perf_shift: u32,
}

impl Abi {
    pub fn of(arch: Arch) -> &'static Abi {
        const ARM64: Abi = Abi {
            arch: Arch::Arm64,
            sp: 31,
            pc: 32,
            fp: 29,
            link: Some(30),
            general_count: 33,
            from_perf: &[],
            perf_shift: 0,
        };
        const X86_64: Abi = Abi {
            arch: Arch::X86_64,
            sp: 7,
            pc: 16,
            fp: 6,
            link: None,
            general_count: 17,
            from_perf: &[0, 3, 2, 1, 4, 5, 6, 7, 16],
            perf_shift: 8,
        };
        match arch {
            Arch::Arm64 => &ARM64,
            Arch::X86_64 => &X86_64,
            Arch::X86 => &Abi {
                arch: Arch::X86,
                sp: 4,
                pc: 8,
                fp: 5,
                general_count: 9,
                from_perf: &[0, 3, 1, 2, 6, 7, 5, 4, 8],
                perf_shift: 0,
                ..X86_64
            },
            Arch::Arm => &Abi {
                arch: Arch::Arm,
                sp: 13,
                pc: 15,
                fp: 11,
                link: Some(14),
                general_count: 16,
                ..ARM64
            },
            // DWARF has no number for the pc of RISC-V, so it borrows that of f0.
            Arch::Riscv64 => &Abi {
                arch: Arch::Riscv64,
                sp: 2,
                fp: 8,
                link: Some(1),
                general_count: 32,
                from_perf: &[32],
                ..ARM64
            },
        }
    }

    /// `number`, if it is that of a register that unwinding follows.
    pub fn general(&self, number: gimli::Register) -> Option<Register> {
        (number.0 < self.general_count).then_some(number.0 as Register)
    }

    #[inline]
    fn dwarf_number(&self, perf_number: u32) -> Option<Register> {
        match self.from_perf.get(perf_number as usize) {
            Some(&register) => Some(register),
            // A 64-bit kernel gives a 32-bit process's registers in its own layout.
            None if self.arch == Arch::Arm && perf_number == 32 => Some(self.pc),
            // The flags and the segments.
            None if self.link.is_none() && perf_number < 16 => None,
            None => self.general(gimli::Register((perf_number - self.perf_shift) as u16)),
        }
    }
}

/// The bits of a pointer that address memory. On arm64 the top byte is a tag.
pub fn address_mask(arch: Arch) -> u64 {
    match arch {
        Arch::X86 | Arch::Arm => u32::MAX.into(),
        Arch::Arm64 => u64::MAX >> 8,
        Arch::X86_64 | Arch::Riscv64 => u64::MAX,
    }
}

/// The registers of one frame.
#[derive(Clone, Copy)]
pub struct Frame {
    pub abi: &'static Abi,
    values: [u64; REGISTER_COUNT],
    code_mask: u64,
}

impl Frame {
    /// The innermost frame, unless the sample lacks its pc or sp.
    pub fn sampled(arch: Arch, registers: Registers, code_mask: u64) -> Option<Frame> {
        let abi = Abi::of(arch);
        let mut frame = Frame { abi, values: [0; REGISTER_COUNT], code_mask };
        if arch == Arch::Arm64 && registers.mask == (1 << REGISTER_COUNT) - 1 {
            // Perf and DWARF number them alike.
            for (register, value) in frame.values.iter_mut().zip(registers.values.iter()) {
                *register = value;
            }
            return Some(frame);
        }
        let width = u64::MAX >> (64 - 8 * arch.word_size());
        let mut present = 0u64;
        for (number, value) in registers.iter() {
            if let Some(register) = abi.dwarf_number(number) {
                frame.set(register, value & width);
                present |= 1 << register;
            }
        }
        (present >> abi.pc & present >> abi.sp & 1 == 1).then_some(frame)
    }

    #[inline]
    pub fn get(&self, register: Register) -> u64 {
        self.values[usize::from(register)]
    }

    #[inline]
    pub fn set(&mut self, register: Register, value: u64) {
        self.values[usize::from(register)] = value;
    }

    #[inline]
    pub fn pc(&self) -> u64 {
        self.get(self.abi.pc)
    }

    #[inline]
    pub fn sp(&self) -> u64 {
        self.get(self.abi.sp)
    }

    /// Sets the pc to a return address, which may be signed.
    #[inline]
    pub fn return_to(&mut self, address: u64) {
        self.set(self.abi.pc, self.as_code(address));
    }

    #[inline]
    pub fn as_code(&self, return_address: u64) -> u64 {
        return_address & self.code_mask
    }

    /// The return address, assuming that the pc is at the function's entry.
    pub fn fresh_return_address(&self, stack: &Stack) -> Result<u64, Ending> {
        let address = match self.abi.link {
            Some(link) => self.get(link),
            None => stack.word(self.sp())?,
        };
        Ok(address & self.code_mask)
    }
}

/// The usual limit on the size of a stack.
pub const MAX_STACK_SIZE: u64 = 8 << 20;

/// The memory that can be read: the sample's stack copy.
pub struct Stack<'a> {
    start: u64,
    bytes: &'a [u8],
    /// The start and bytes of a stack that the thread came from, if those were read.
    pub other: (u64, &'a [u8]),
    pub word_size: u64,
    pub address_mask: u64,
}

impl<'a> Stack<'a> {
    pub fn new(arch: Arch, sp: u64, bytes: &'a [u8]) -> Stack<'a> {
        let address_mask = address_mask(arch);
        let (start, word_size) = (sp & address_mask, arch.word_size().into());
        Stack { start, bytes, other: (0, &[]), word_size, address_mask }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Whether `address` is below the sampled stack pointer.
    pub fn is_popped(&self, address: u64) -> bool {
        address & self.address_mask < self.start
    }

    /// Whether `address` is more than `margin` bytes past the copy, or well before it.
    pub fn is_elsewhere(&self, address: u64, margin: u64) -> bool {
        const RED_ZONE: u64 = 512;
        let offset = (address & self.address_mask).wrapping_sub(self.start).wrapping_add(RED_ZONE);
        offset > RED_ZONE + self.bytes.len() as u64 + margin
    }

    /// Reads words of `SIZE` bytes from the copy alone, at aligned addresses without a tag.
    pub fn reader<const SIZE: usize>(&self) -> impl Fn(u64) -> Option<u64> + Copy {
        let (start, words) = (self.start, self.bytes.as_chunks::<SIZE>().0);
        move |address| {
            // The bits of a misalignment come in at the top.
            let index = address.wrapping_sub(start).rotate_right(SIZE.ilog2());
            let mut word = [0; 8];
            word[..SIZE].copy_from_slice(words.get(usize::try_from(index).ok()?)?);
            Some(u64::from_le_bytes(word))
        }
    }

    #[inline]
    pub fn word(&self, address: u64) -> Result<u64, Ending> {
        match self.word_in((self.start, self.bytes), address) {
            Some(word) => Ok(word),
            None => self.word_of_other(address),
        }
    }

    #[cold]
    fn word_of_other(&self, address: u64) -> Result<u64, Ending> {
        self.word_in(self.other, address).ok_or(Ending::OutOfStack(address))
    }

    #[inline]
    fn word_in(&self, (start, bytes): (u64, &[u8]), address: u64) -> Option<u64> {
        let offset = usize::try_from((address & self.address_mask).wrapping_sub(start)).ok();
        self.word_of(bytes, offset?)
    }

    /// The `size` bytes that end at `end`, if the copy has them all.
    #[inline(always)]
    pub fn below(&self, end: u64, size: usize) -> Option<&'a [u8]> {
        let end = usize::try_from(end.wrapping_sub(self.start)).ok()?;
        self.bytes.get(end.checked_sub(size)?..end)
    }

    #[inline(always)]
    fn word_of(&self, bytes: &[u8], offset: usize) -> Option<u64> {
        let rest = bytes.get(offset..)?;
        match self.word_size {
            8 => rest.first_chunk().copied().map(u64::from_le_bytes),
            _ => rest.first_chunk().map(|&word| u32::from_le_bytes(word).into()),
        }
    }
}
