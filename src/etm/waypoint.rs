//! Waypoints: the instructions for which a trace has a bit. They are the branches, and `ISB`.

#[derive(Clone, Copy, Debug)]
pub enum InstructionSet {
    A64,
    A32,
    T32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// A branch to this address, whose bit 0 marks Thumb code.
    Direct(u64),
    Indirect,
    Barrier,
}

#[derive(Clone, Copy)]
pub struct Waypoint {
    pub size: u64,
    kind: Kind,
}

impl Waypoint {
    pub fn is_branch(self) -> bool {
        self.kind != Kind::Barrier
    }

    pub fn target(self) -> Option<u64> {
        if let Kind::Direct(target) = self.kind { Some(target) } else { None }
    }

    pub fn without_target(self) -> Waypoint {
        Waypoint { kind: Kind::Indirect, ..self }
    }
}

/// The first waypoint in `code`, which begins at `address`, and where it is.
pub fn find(mut code: &[u8], mut address: u64, set: InstructionSet) -> Option<(u64, Waypoint)> {
    loop {
        let half = |at: usize| Some(u32::from(u16::from_le_bytes(*code.get(at..)?.first_chunk()?)));
        let (size, kind) = match set {
            InstructionSet::A64 => (4, a64(half(2)? << 16 | half(0)?, address)),
            InstructionSet::A32 => (4, a32(half(2)? << 16 | half(0)?, address)),
            InstructionSet::T32 if half(0)? < 0xe800 => (2, narrow_t32(half(0)?, address)),
            InstructionSet::T32 => (4, wide_t32(half(0)? << 16 | half(2)?, address)),
        };
        if let Some(kind) = kind {
            return Some((address, Waypoint { size, kind }));
        }
        (code, address) = (&code[size as usize..], address.wrapping_add(size));
    }
}

fn field(word: u32, lowest: u32, width: u32) -> u32 {
    word >> lowest & ((1 << width) - 1)
}

/// A branch to `base` plus `offset`, a signed number of `width` bits.
fn direct(base: u64, offset: u32, width: u32) -> Option<Kind> {
    let offset = (offset << (32 - width)) as i32 >> (32 - width);
    Some(Kind::Direct(base.wrapping_add_signed(offset.into())))
}

fn a64(word: u32, address: u64) -> Option<Kind> {
    let is = |mask, value| word & mask == value;
    match () {
        // B and BL; B.cond, CBZ and CBNZ; TBZ and TBNZ.
        _ if is(0x7c00_0000, 0x1400_0000) => direct(address, field(word, 0, 26) << 2, 28),
        _ if is(0xff00_0000, 0x5400_0000) || is(0x7e00_0000, 0x3400_0000) => {
            direct(address, field(word, 5, 19) << 2, 21)
        }
        _ if is(0x7e00_0000, 0x3600_0000) => direct(address, field(word, 5, 14) << 2, 16),
        // BR, BLR, RET and ERET, with or without pointer authentication.
        _ if is(0xfe00_0000, 0xd600_0000) => Some(Kind::Indirect),
        _ => is(0xffff_f0ff, 0xd503_30df).then_some(Kind::Barrier),
    }
}

fn a32(word: u32, address: u64) -> Option<Kind> {
    let is = |mask, value| word & mask == value;
    let (pc, offset) = (address.wrapping_add(8), field(word, 0, 24) << 2);
    // Comparisons, multiplications and some loads share the space of arithmetic.
    let is_arithmetic_on_pc = is(0x0c00_f000, 0x0000_f000)
        && !is(0x0190_0000, 0x0100_0000)
        && !is(0x0190_0000, 0x0110_0000)
        && !is(0x0200_0090, 0x0000_0090);
    let is_load_of_pc = is(0x0e10_8000, 0x0810_8000)
        || is(0x0e50_f000, 0x0410_f000)
        || is(0x0e50_f010, 0x0610_f000);
    let is_bx_or_eret = is(0x0fff_ffc0, 0x012f_ff00) || is(0x0fff_ffff, 0x0160_006e);
    match () {
        // BLX, which goes to Thumb code; ISB; RFE; the rest that have no condition.
        _ if is(0xfe00_0000, 0xfa00_0000) => direct(pc | 1, offset | field(word, 24, 1) << 1, 26),
        _ if is(0xffff_fff0, 0xf57f_f060) => Some(Kind::Barrier),
        _ if is(0xfe50_0000, 0xf810_0000) => Some(Kind::Indirect),
        _ if is(0xf000_0000, 0xf000_0000) => None,
        // B and BL.
        _ if is(0x0e00_0000, 0x0a00_0000) => direct(pc, offset, 26),
        _ => (is_arithmetic_on_pc || is_load_of_pc || is_bx_or_eret).then_some(Kind::Indirect),
    }
}

fn narrow_t32(half: u32, address: u64) -> Option<Kind> {
    let is = |mask, value| half & mask == value;
    let pc = address.wrapping_add(4) | 1;
    match () {
        // B with a condition, and without; CBZ and CBNZ.
        _ if is(0xf000, 0xd000) && !is(0x0e00, 0x0e00) => direct(pc, field(half, 0, 8) << 1, 9),
        _ if is(0xf800, 0xe000) => direct(pc, field(half, 0, 11) << 1, 12),
        _ if is(0xf500, 0xb100) => direct(pc, field(half, 9, 1) << 6 | field(half, 3, 5) << 1, 8),
        // BX and BLX; POP of the pc; MOV and ADD to it.
        _ => (is(0xff00, 0x4700) || is(0xff00, 0xbd00) || is(0xfd87, 0x4487))
            .then_some(Kind::Indirect),
    }
}

fn wide_t32(word: u32, address: u64) -> Option<Kind> {
    let is = |mask, value| word & mask == value;
    let pc = address.wrapping_add(4);
    let (sign, j1, j2) = (field(word, 26, 1), field(word, 13, 1), field(word, 11, 1));
    let low = field(word, 0, 11) << 1;
    let near = sign << 20 | j2 << 19 | j1 << 18 | field(word, 16, 6) << 12 | low;
    let far = sign << 24
        | (j1 ^ sign ^ 1) << 23
        | (j2 ^ sign ^ 1) << 22
        | field(word, 16, 10) << 12
        | low;
    // LDM and RFE; LDR.
    let is_load_of_pc = is(0xfe50_8000, 0xe810_8000) || is(0xff70_f000, 0xf850_f000);
    // TBB and TBH; BXJ and returns from exceptions.
    let is_other_jump = is(0xfff0_ffe0, 0xe8d0_f000) || is(0xffe0_d000, 0xf3c0_8000);
    match () {
        // B with a condition; B and BL; BLX, which goes to Arm code.
        _ if is(0xf800_d000, 0xf000_8000) && !is(0x0380_0000, 0x0380_0000) => {
            direct(pc | 1, near, 21)
        }
        _ if is(0xf800_9000, 0xf000_9000) => direct(pc | 1, far, 25),
        _ if is(0xf800_d001, 0xf000_c000) => direct(pc & !3, far, 25),
        _ if is(0xffff_fff0, 0xf3bf_8f60) => Some(Kind::Barrier),
        _ => (is_load_of_pc || is_other_jump).then_some(Kind::Indirect),
    }
}
