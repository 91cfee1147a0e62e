//! OpenCSD's packets and elements. Each struct is a prefix of its C counterpart, which has had that
//! layout since 1.0.

use std::fmt::Display;

/// How far a trace is decoded. Elements need the traced code, and take several times as long.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Packets,
    Elements,
}

/// Receives one unit's packets and elements. `index` is an item's offset in the trace, and `text`
/// is OpenCSD's description of it.
pub trait Client {
    fn packet(&mut self, index: u32, packet: &Packet, text: &dyn Display);

    fn element(&mut self, index: u32, element: &Element, text: &dyn Display);

    /// Fills `buffer` with the code at `address`, and returns how much there was.
    fn read_code(&mut self, address: u64, buffer: &mut [u8]) -> usize;
}

/// `ocsd_etmv4_i_pkt`
#[repr(C)]
pub struct Packet {
    kind: u32,
    address: Address,
    is_thumb: u8,
    context_flags: u32,
    context_id: u32,
    vmid: u32,
    timestamp: Timestamp,
    cycle_threshold: u32,
    atoms: u32,
    atom_count: u8,
}

#[repr(C)]
struct Address {
    width: u32,
    value: u64,
    new_bits: u8,
    valid_bits: u8,
}

#[repr(C)]
struct Timestamp {
    value: u64,
    new_bits: u8,
}

/// What a packet says about the flow of control.
pub enum Flow {
    /// The trace is valid from here.
    Synchronised,
    /// The trace is invalid until the next synchronisation.
    Damaged,
    /// Execution goes on at this address. Bit 0 marks Thumb code.
    At(u64),
    /// Execution continues at an address that the branches so far do not give.
    Unknown,
    /// The outcomes of `count` branches, the first in the lowest bit.
    Branches {
        taken: u32,
        count: u8,
    },
    Unchanged,
}

impl Packet {
    pub fn flow(&self) -> Flow {
        const SYNC: u32 = 0x100;
        const TRACE_ON: u32 = 0x04;
        const EXCEPTION: u32 = 0x06;
        const DISCARD: u32 = 0x103;
        const OVERFLOW: u32 = 0x105;
        match self.kind {
            SYNC => Flow::Synchronised,
            0x300..0x400 => Flow::Damaged,
            0x82..=0x86 | 0x90..=0x9e if self.address.valid_bits != 0 => {
                Flow::At(self.address.value | u64::from(self.is_thumb & 1))
            }
            // The range holds Q and source address packets, which stand for untraced branches.
            TRACE_ON | EXCEPTION | DISCARD | OVERFLOW | 0xa0..=0xb9 => Flow::Unknown,
            _ if self.atom_count > 0 => {
                Flow::Branches { taken: self.atoms, count: self.atom_count }
            }
            _ => Flow::Unchanged,
        }
    }

    /// The thread that runs from here on, if the packet tells.
    pub fn thread(&self, is_in_vmid: bool) -> Option<u32> {
        let (flag, tid) = if is_in_vmid { (1 << 6, self.vmid) } else { (1 << 5, self.context_id) };
        (self.context_flags & flag != 0).then_some(tid)
    }
}

/// `ocsd_generic_trace_elem`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Element {
    kind: u32,
    instruction_set: u32,
    start: u64,
    end: u64,
    security_level: u32,
    exception_level: i32,
    context_id: u32,
    vmid: u32,
    context_flags: u32,
    timestamp: u64,
    cycles: u32,
    last_kind: u32,
    last_subkind: u32,
    flags: u32,
    detail: [u32; 2],
}

/// Instructions that ran one after another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct InstructionRun {
    pub start: u64,
    /// From the first instruction to the last.
    pub len: u64,
    pub is_thumb: bool,
    pub ends_in_jump: bool,
}

impl Element {
    pub fn run(&self) -> Option<InstructionRun> {
        const INSTRUCTION_RANGE: u32 = 5;
        const THUMB: u32 = 1;
        const DIRECT_BRANCH: u32 = 1;
        const INDIRECT_BRANCH: u32 = 2;
        let (is_last_executed, last_size) = (self.flags & 1 == 1, u64::from(self.flags >> 1 & 7));
        (self.kind == INSTRUCTION_RANGE).then_some(InstructionRun {
            start: self.start,
            len: self.end.checked_sub(self.start)?.checked_sub(last_size)?,
            is_thumb: self.instruction_set == THUMB,
            ends_in_jump: is_last_executed
                && matches!(self.last_kind, DIRECT_BRANCH | INDIRECT_BRANCH),
        })
    }

    /// The address at which the decoder had to give up for want of the code.
    pub fn unreadable_address(&self) -> Option<u64> {
        const NOT_ACCESSIBLE: u32 = 7;
        (self.kind == NOT_ACCESSIBLE).then_some(self.start)
    }

    /// The thread that runs from here on, if the element tells.
    pub fn thread(&self, is_in_vmid: bool) -> Option<u32> {
        const CONTEXT: u32 = 4;
        let (flag, tid) = if is_in_vmid { (1 << 2, self.vmid) } else { (1 << 1, self.context_id) };
        (self.kind == CONTEXT && self.context_flags & flag != 0).then_some(tid)
    }
}
