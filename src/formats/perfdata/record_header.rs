//! What begins every record: its type, its privilege and its size.

use crate::base::bytes::{Cursor, Truncated};

/// Record types: the kernel's, from 64 on Linux perf's, and from 32768 on simpleperf's.
pub mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const AUX: u32 = 11;
    pub const SWITCH: u32 = 14;
    pub const SWITCH_CPU_WIDE: u32 = 15;

    pub const FIRST_OF_PERF: u32 = 64;
    pub const ATTR: u32 = 64;
    /// Our checkpoints, sections and wake-ups. Linux perf retired this type, and like every other
    /// reader skips it by its size.
    pub const EXTENSION: u32 = 65;
    pub const PERF_TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE_INFO: u32 = 70;
    pub const AUXTRACE: u32 = 71;
    pub const TIME_CONV: u32 = 79;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
    /// The last type of Linux perf that is known to hold no samples.
    pub const LAST_OF_PERF: u32 = 86;

    pub const FIRST_OF_SIMPLEPERF: u32 = 32768;
    pub const KERNEL_SYMBOL: u32 = 32769;
    pub const DSO: u32 = 32770;
    pub const SYMBOL: u32 = 32771;
    pub const SPLIT: u32 = 32772;
    pub const SPLIT_END: u32 = 32773;
    pub const EVENT_ID: u32 = 32774;
    pub const CALLCHAIN: u32 = 32775;
    pub const UNWINDING_RESULT: u32 = 32776;
    pub const TRACING_DATA: u32 = 32777;
    pub const DEBUG: u32 = 32778;
    /// Our extension, numbered to leave room for new upstream types.
    pub const HEAP: u32 = 33024;
}

/// The privilege that a record's addresses belong to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuMode(pub u16);

impl CpuMode {
    pub const KERNEL: CpuMode = CpuMode(1);
    pub const USER: CpuMode = CpuMode(2);
    const GUEST_KERNEL: CpuMode = CpuMode(4);
    pub(super) const MASK: u16 = 7;

    pub fn from_misc(misc: u16) -> CpuMode {
        CpuMode(misc & CpuMode::MASK)
    }

    pub fn is_kernel(self) -> bool {
        self == CpuMode::KERNEL || self == CpuMode::GUEST_KERNEL
    }
}

/// The eight bytes that begin every record.
#[derive(Clone, Copy, Debug)]
pub struct RecordHeader {
    pub kind: u32,
    pub misc: u16,
    /// The size of the record, header included.
    pub size: u32,
}

impl RecordHeader {
    pub const SIZE: usize = 8;

    #[inline]
    pub fn parse(bytes: &[u8]) -> Result<RecordHeader, Truncated> {
        let mut fields = Cursor(bytes);
        let (kind, misc, size) = (fields.u32()?, fields.u16()?, u32::from(fields.u16()?));
        // Simpleperf's own records keep the high half of their size in place of `misc`.
        Ok(match kind {
            kind::FIRST_OF_SIMPLEPERF.. => {
                RecordHeader { kind, misc: 0, size: u32::from(misc) << 16 | size }
            }
            _ => RecordHeader { kind, misc, size },
        })
    }

    /// The header that `bytes` begin with, if they hold all of a record of the kernel's.
    #[inline(always)]
    pub fn of_kernel(bytes: &[u8]) -> Option<RecordHeader> {
        let word = u64::from_le_bytes(*bytes.first_chunk()?);
        let (kind, misc, size) = (word as u32, (word >> 32) as u16, (word >> 48) as u32);
        let is_whole = size as usize >= RecordHeader::SIZE && size as usize <= bytes.len();
        (kind < kind::FIRST_OF_PERF && is_whole).then_some(RecordHeader { kind, misc, size })
    }

    /// Whether a COMM record comes from an `exec`, and not from a rename.
    pub fn is_after_exec(self) -> bool {
        self.misc & 1 << 13 != 0
    }

    pub fn encode(self) -> [u8; RecordHeader::SIZE] {
        let misc = u64::from(self.misc) | u64::from(self.size >> 16);
        (u64::from(self.kind) | misc << 32 | u64::from(self.size as u16) << 48).to_le_bytes()
    }
}
