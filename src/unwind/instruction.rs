//! Just enough of ARM, Thumb and arm64 to see what code does to its stack, and where it goes next.

use super::code::Code;
use super::machine::Register;
use crate::base::arch::Arch;

const SP: Register = 13;
const LR: Register = 14;
const PC: Register = 15;

/// What an instruction means for unwinding. Branch offsets count from the instruction itself.
pub enum Effect {
    None,
    /// `to = from + plus`
    Set {
        to: Register,
        from: Register,
        plus: i32,
    },
    Transfer(Transfer),
    Call,
    Jump(i32),
    /// A jump that may not be taken.
    Branch(i32),
    Return,
    /// Writes an unknown value to the register.
    Clobber(Register),
    /// A trap, or a jump to an unknown target.
    Unknown,
}

/// A load or a store of consecutive words on the stack.
pub struct Transfer {
    pub is_load: bool,
    pub registers: Vec<Register>,
    /// Where the first word is, from the stack pointer before the instruction.
    pub offset: i32,
    pub moves_sp: i32,
}

/// An instruction's encoding.
#[derive(Clone, Copy)]
struct Bits(u32);

impl Bits {
    fn is(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    fn has(self, bit: u32) -> bool {
        self.0 >> bit & 1 == 1
    }

    fn field(self, lowest: u32, width: u32) -> i32 {
        (self.0 >> lowest & ((1 << width) - 1)) as i32
    }

    fn signed(self, lowest: u32, width: u32) -> i32 {
        self.field(lowest, width) << (32 - width) >> (32 - width)
    }

    fn register(self, lowest: u32, width: u32) -> Register {
        self.field(lowest, width) as Register
    }
}

/// The instruction that lies `distance` bytes into `code`, and its size.
pub fn decode(code: Code, distance: i64) -> Option<(Effect, u32)> {
    let half = |ahead: u32| {
        let at = isize::try_from(distance + i64::from(ahead)).ok()?;
        let bytes = match at {
            0.. => code.after.get(at.unsigned_abs()..),
            _ => code.before.get(code.before.len().checked_add_signed(at)?..),
        };
        Some(u32::from(u16::from_le_bytes(*bytes?.first_chunk()?)))
    };
    let thumb_size = |ahead| Some(if half(ahead)? >= 0xe800 { 4 } else { 2 });
    let first = half(0)?;
    Some(match code.arch {
        Arch::Arm64 => (arm64(Bits(half(2)? << 16 | first)), 4),
        Arch::Arm if !code.is_thumb => (arm(Bits(half(2)? << 16 | first)), 4),
        Arch::Arm if first >= 0xe800 => (long_thumb(Bits(first << 16 | half(2)?)), 4),
        // `it` makes up to four instructions conditional. Take them to be skipped, but for a branch.
        Arch::Arm if first & 0xff00 == 0xbf00 && first & 0xf != 0 => {
            let (mut size, mut effect) = (2, Effect::None);
            for _ in first.trailing_zeros()..4 {
                if let Effect::Jump(offset) = short_thumb(Bits(half(size)?)) {
                    effect = Effect::Branch(offset + size as i32);
                }
                size += thumb_size(size)?;
            }
            (effect, size)
        }
        Arch::Arm => (short_thumb(Bits(first)), 2),
        _ => return None,
    })
}

fn set(to: Register, from: Register, is_negative: bool, amount: i32) -> Effect {
    Effect::Set { to, from, plus: if is_negative { amount.wrapping_neg() } else { amount } }
}

fn move_register(to: Register, from: Register) -> Effect {
    match (to, from) {
        (PC, LR) => Effect::Return,
        (PC, _) => Effect::Unknown,
        _ => set(to, from, false, 0),
    }
}

fn clobber(register: Register) -> Effect {
    if register == PC { Effect::Unknown } else { Effect::Clobber(register) }
}

fn push_or_pop(is_pop: bool, mask: i32) -> Effect {
    let registers: Vec<_> = (0..16).filter(|register| mask >> register & 1 == 1).collect();
    let size = 4 * registers.len() as i32;
    indexed(is_pop, registers, if is_pop { size } else { -size }, !is_pop, true)
}

/// A transfer at `sp + amount` or at `sp`, which may leave that sum in `sp`.
fn indexed(
    is_load: bool,
    registers: Vec<Register>,
    amount: i32,
    adds_first: bool,
    writes_back: bool,
) -> Effect {
    let (offset, moves_sp) = (amount * i32::from(adds_first), amount * i32::from(writes_back));
    Effect::Transfer(Transfer { is_load, registers, offset, moves_sp })
}

fn up_or_down(is_up: bool, amount: i32) -> i32 {
    if is_up { amount } else { -amount }
}

/// The instructions that ARM and Thumb-2 encode alike.
fn arm_or_thumb(i: Bits) -> Option<Effect> {
    let is_pop = i.has(20);
    match i.0 & 0xffff_0000 {
        0xe92d_0000 | 0xe8bd_0000 => Some(push_or_pop(is_pop, i.field(0, 16))),
        // vpush, vpop
        _ if i.is(0xffbf_0e00, 0xed2d_0a00) || i.is(0xffbf_0e00, 0xecbd_0a00) => {
            Some(set(SP, SP, !is_pop, 4 * i.field(0, 8)))
        }
        _ => None,
    }
}

fn arm(i: Bits) -> Effect {
    let (to, from) = (i.register(12, 4), i.register(16, 4));
    let offset = 4 * i.signed(0, 24) + 8;
    arm_or_thumb(i).unwrap_or_else(|| match i.0 >> 24 {
        0xeb | 0xfa | 0xfb => Effect::Call,
        0xea => Effect::Jump(offset),
        top if top & 0xf == 0xa => Effect::Branch(offset),
        // Other conditional instructions are taken to be skipped.
        top if top >> 4 != 0xe => Effect::None,
        _ if i.0 == 0xe12f_ff1e => Effect::Return,
        _ if i.is(0xffff_fff0, 0xe12f_ff30) => Effect::Call,
        _ if i.is(0xffef_0ff0, 0xe1a0_0000) => move_register(to, i.register(0, 4)),
        // add, sub
        0xe2 if matches!(i.field(21, 3), 2 | 4) && to != PC => {
            let amount = (i.field(0, 8) as u32).rotate_right(2 * i.field(8, 4) as u32);
            set(to, from, i.has(22), amount as i32)
        }
        // ldr, str
        0xe4 | 0xe5 if from == SP && !i.has(22) => {
            let amount = up_or_down(i.has(23), i.field(0, 12));
            indexed(i.has(20), vec![to], amount, i.has(24), i.has(21) || !i.has(24))
        }
        // udf; anything else that may write to sp or pc, `bx` included
        _ if i.is(0xfff0_00f0, 0xe7f0_00f0) => Effect::Unknown,
        0xe0..=0xe5 | 0xe7 if (to == SP || to == PC) && !i.is(0xffff_ff00, 0xe320_f000) => {
            clobber(to)
        }
        _ => Effect::None,
    })
}

fn short_thumb(i: Bits) -> Effect {
    let high_register = i.register(7, 1) << 3 | i.register(0, 3);
    match i.0 {
        0x1c00..=0x1fff => set(i.register(0, 3), i.register(3, 3), i.has(9), i.field(6, 3)),
        0x3000..=0x3fff => set(i.register(8, 3), i.register(8, 3), i.has(11), i.field(0, 8)),
        0x4400..=0x44ff if high_register == SP || high_register == PC => clobber(high_register),
        0x4600..=0x46ff => move_register(high_register, i.register(3, 4)),
        0x4700..=0x477f => move_register(PC, i.register(3, 4)),
        0x4780..=0x47ff => Effect::Call,
        0xa800..=0xafff => set(i.register(8, 3), SP, false, 4 * i.field(0, 8)),
        0xb000..=0xb0ff => set(SP, SP, i.has(7), 4 * i.field(0, 7)),
        0xb400..=0xb5ff => push_or_pop(false, i.field(0, 8) | i.field(8, 1) << LR),
        0xbc00..=0xbdff => push_or_pop(true, i.field(0, 8) | i.field(8, 1) << PC),
        // cbz, cbnz
        _ if i.is(0xf500, 0xb100) => Effect::Branch(64 * i.field(9, 1) + 2 * i.field(3, 5) + 4),
        0xd000..=0xddff => Effect::Branch(2 * i.signed(0, 8) + 4),
        0xde00..=0xdeff => Effect::Unknown,
        0xe000..=0xe7ff => Effect::Jump(2 * i.signed(0, 11) + 4),
        _ => Effect::None,
    }
}

/// Thumb-2, with the first half in the high bits.
fn long_thumb(i: Bits) -> Effect {
    let (to, from, moved) = (i.register(8, 4), i.register(16, 4), i.register(12, 4));
    let immediate = i.field(26, 1) << 11 | i.field(12, 3) << 8 | i.field(0, 8);
    let (sign, j1, j2) = (i.signed(26, 1), i.field(13, 1), i.field(11, 1));
    let low_offset = 2 * i.field(0, 11) + 4;
    arm_or_thumb(i).unwrap_or_else(|| match i.0 & 0xf800_d000 {
        0xf000_c000 | 0xf000_d000 => Effect::Call,
        0xf000_9000 => {
            let (i1, i2) = (!(j1 ^ sign) & 1, !(j2 ^ sign) & 1);
            Effect::Jump((sign << 24 | i1 << 23 | i2 << 22 | i.field(16, 10) << 12) + low_offset)
        }
        0xf000_8000 if i.field(23, 3) == 7 => Effect::None,
        0xf000_8000 => {
            Effect::Branch((sign << 20 | j2 << 19 | j1 << 18 | i.field(16, 6) << 12) + low_offset)
        }
        // add.w, sub.w, with an immediate that is a rotated byte
        _ if (i.is(0xfbe0_8000, 0xf100_0000) || i.is(0xfbe0_8000, 0xf1a0_0000)) && to != PC => {
            let rotated = (0x80 | immediate as u32 & 0x7f).rotate_right(immediate as u32 >> 7);
            set(to, from, i.has(23), if immediate < 0x400 { immediate } else { rotated as i32 })
        }
        // addw, subw
        _ if i.is(0xfbf0_8000, 0xf200_0000) || i.is(0xfbf0_8000, 0xf2a0_0000) => {
            set(to, from, i.has(23), immediate)
        }
        // ldr, str, ldrd, strd
        _ if i.is(0xffef_0000, 0xf8cd_0000) => {
            indexed(i.has(20), vec![moved], i.field(0, 12), true, false)
        }
        _ if i.is(0xffef_0800, 0xf84d_0800) => {
            let amount = up_or_down(i.has(9), i.field(0, 8));
            indexed(i.has(20), vec![moved], amount, i.has(10), i.has(8))
        }
        _ if i.is(0xfe4f_0000, 0xe84d_0000) && (i.has(24) || i.has(21)) => {
            let amount = up_or_down(i.has(23), 4 * i.field(0, 8));
            indexed(i.has(20), vec![moved, to], amount, i.has(24), i.has(21))
        }
        // tbb, tbh; ldr pc; arithmetic on sp
        _ if i.is(0xfff0_ffe0, 0xe8d0_f000) || i.is(0xff70_f000, 0xf850_f000) => Effect::Unknown,
        _ if i.is(0xfe00_0000, 0xea00_0000) && to == SP => Effect::Clobber(SP),
        _ => Effect::None,
    })
}

fn arm64(i: Bits) -> Effect {
    const SP: Register = 31;
    let (to, from) = (i.register(0, 5), i.register(5, 5));
    // Only whole general registers are followed. Number 31 is zero here, so x0 stands in for it.
    let followed = |is_followed: bool, registers: &[Register]| {
        registers.iter().filter(|_| is_followed).map(|register| register % 31).collect()
    };
    match i.0 {
        // add, sub
        _ if i.is(0xbf80_0000, 0x9100_0000) => {
            set(to, from, i.has(30), i.field(10, 12) << (12 * i.field(22, 1)))
        }
        // ldp, stp
        _ if i.is(0x3a00_0000, 0x2800_0000) && from == SP => {
            let size = 4 << if i.has(26) { i.field(30, 2) } else { i.field(31, 1) };
            let is_tag_store = i.is(0xc440_0000, 0x4000_0000);
            let registers = followed(i.has(31) && !i.has(26), &[to, i.register(10, 5)]);
            let amount = i.signed(15, 7) * if is_tag_store { 16 } else { size };
            indexed(i.has(22), registers, amount, i.field(23, 2) != 1, i.has(23))
        }
        // ldr, str: with a scaled offset, and with one that may be written back
        _ if i.is(0xff80_0000, 0xf900_0000) && from == SP => {
            indexed(i.has(22), followed(true, &[to]), 8 * i.field(10, 12), true, false)
        }
        _ if i.is(0x3b20_0000, 0x3800_0000) && from == SP => {
            let registers = followed(i.is(0xff80_0000, 0xf800_0000), &[to]);
            indexed(i.has(22), registers, i.signed(12, 9), i.field(10, 2) != 1, i.has(10))
        }
        _ if i.is(0xfc00_0000, 0x9400_0000) || i.is(0xfeff_f000, 0xd63f_0000) => Effect::Call,
        _ if i.is(0xfc00_0000, 0x1400_0000) => Effect::Jump(4 * i.signed(0, 26)),
        // b.cond, cbz, tbz
        _ if i.is(0xff00_0000, 0x5400_0000) || i.is(0x7e00_0000, 0x3400_0000) => {
            Effect::Branch(4 * i.signed(5, 19))
        }
        _ if i.is(0x7e00_0000, 0x3600_0000) => Effect::Branch(4 * i.signed(5, 14)),
        // ret, retaa, retab
        0xd65f_03c0 | 0xd65f_0bff | 0xd65f_0fff => Effect::Return,
        // udf, brk; other jumps to a register
        ..0x1_0000 | 0xd420_0000..0xd440_0000 | 0xd600_0000..0xd800_0000 => Effect::Unknown,
        // add and sub of a register, `and`, and addvl, where they set sp
        _ if to == SP
            && (i.is(0xbfe0_0000, 0x8b20_0000)
                || i.is(0xff80_0000, 0x9200_0000)
                || i.is(0xffa0_f000, 0x0420_5000)) =>
        {
            Effect::Clobber(SP)
        }
        // Tag stores that move sp; a move or a load into the link register
        _ if i.is(0xff20_07e0, 0xd920_07e0) => Effect::Clobber(SP),
        _ if i.is(0xffe0_ffff, 0xaa00_03fe) || i.is(0xfec0_001f, 0xf840_001e) => {
            Effect::Clobber(to)
        }
        _ => Effect::None,
    }
}
