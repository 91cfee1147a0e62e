//! The exception tables of 32-bit ARM, `.ARM.exidx` and `.ARM.extab`. They describe a function's
//! body only, and not its prologue or epilogue.

use object::elf::PT_ARM_EXIDX;

use super::machine::Register;
use super::rule::Rule;
use crate::base::bytes::Cursor;
use crate::symbols::binary::Elf;

const SP: Register = 13;
const LR: Register = 14;
const PC: Register = 15;

/// The table's entry for an address.
pub enum Entry {
    Rule(Rule),
    /// Marks a thread's first function, but also any code that was compiled without tables.
    CantUnwind,
}

pub fn lookup(elf: &Elf, vaddr: u64) -> Option<Entry> {
    const CANT_UNWIND: u32 = 1;
    let segment = elf.segments().iter().find(|segment| segment.kind == PT_ARM_EXIDX)?;
    let table = elf.bytes().part(segment.offset, segment.file_size)?;
    let words = table.as_chunks::<4>().0;
    let word = |index: usize| u32::from_le_bytes(words[index]);
    // An address is 31 signed bits, counted from the word that holds them.
    let target = |index: usize| {
        let place = (segment.vaddr as u32).wrapping_add(4 * index as u32);
        u64::from(place.wrapping_add_signed((word(index) << 1) as i32 >> 1))
    };
    let (mut low, mut high) = (0, words.len() / 2);
    while low < high {
        let middle = low.midpoint(high);
        if target(2 * middle) <= vaddr { low = middle + 1 } else { high = middle }
    }
    let index = (2 * low).checked_sub(1)?;
    match word(index) {
        CANT_UNWIND => Some(Entry::CantUnwind),
        0x8000_0000.. => compile(&instructions(&words[index])?),
        _ => compile(&instructions(&elf.loaded_from(target(index))?)?),
    }
}

/// The unwinding instructions in an entry, which packs them from the top of each word down.
fn instructions(entry: &[u8]) -> Option<Vec<u8>> {
    let mut words = Cursor(entry);
    let mut next = || words.u32().ok().map(u32::to_be_bytes);
    let (mut instructions, more_words) = match next()? {
        [0x80, rest @ ..] => (rest.to_vec(), 0),
        [0x81 | 0x82, count, rest @ ..] => (rest.to_vec(), count),
        // The address of a personality routine. Those of GCC and LLVM agree on what follows.
        [..0x80, ..] => next().map(|[count, rest @ ..]| (rest.to_vec(), count))?,
        _ => return None,
    };
    for _ in 0..more_words {
        instructions.extend(next()?);
    }
    Some(instructions)
}

fn compile(instructions: &[u8]) -> Option<Entry> {
    let (mut base, mut size, mut saved) = (SP, 0i32, Vec::new());
    let mut bytes = Cursor(instructions);
    while let Ok(byte) = bytes.u8() {
        let low = |bits: u32| i32::from(byte) & ((1 << bits) - 1);
        let mut operand = || bytes.u8().ok().map(i32::from);
        // Each instruction pops some of r0 to r15, or skips some bytes.
        let (popped, skipped) = match byte {
            0x00..=0x3f => (0, 4 * low(6) + 4),
            0x40..=0x7f => (0, -4 * low(6) - 4),
            0x80..=0x8f => match low(4) << 8 | operand()? {
                0 => return Some(Entry::CantUnwind),
                from_r4 => (from_r4 << 4, 0),
            },
            0x90..=0x9c | 0x9e if saved.is_empty() => {
                (base, size) = (low(4) as Register, 0);
                continue;
            }
            0xa0..=0xaf => (((2 << low(3)) - 1) << 4 | (low(4) >> 3) << LR, 0),
            0xb0 => break,
            0xb1 => (operand().filter(|mask| (1..16).contains(mask))?, 0),
            0xb2 => {
                let mut rest = gimli::EndianSlice::new(bytes.0, gimli::LittleEndian);
                let words = i32::try_from(gimli::Reader::read_uleb128(&mut rest).ok()?).ok()?;
                bytes.0 = rest.slice();
                (0, words.checked_mul(4)?.checked_add(0x204)?)
            }
            // The rest are the registers of coprocessors.
            0xb3 => (0, 8 * (operand()? & 0xf) + 12),
            0xb8..=0xbf => (0, 8 * low(3) + 12),
            0xc0..=0xc5 | 0xd0..=0xd7 => (0, 8 * low(3) + 8),
            0xc6 | 0xc8 | 0xc9 => (0, 8 * (operand()? & 0xf) + 8),
            0xc7 => (0, 4 * operand()?.count_ones() as i32),
            _ => return None,
        };
        for register in (0..16).filter(|register| popped >> register & 1 == 1) {
            saved.push((register, size));
            size = size.checked_add(4)?;
        }
        size = size.checked_add(skipped)?;
    }
    saved.iter_mut().for_each(|(_, offset)| *offset = offset.wrapping_sub(size));
    let pops_pc = saved.iter().any(|&(register, _)| register == PC);
    Some(Entry::Rule(Rule { saved, ..Rule::new(base, size.into(), if pops_pc { PC } else { LR }) }))
}
