//! The sample that stands for a block, before its stack is unwound.

use super::sampler::Estimate;
use crate::base::arch::Arch;
use crate::base::bytes::Put;
use crate::collect::Event;
use crate::events::{EventSpec, EventType};
use crate::formats::perfdata::heap::Allocation;
use crate::formats::perfdata::{
    Attr, AttrFlags, CpuMode, ReadFormat, RecordHeader, SampleId, SampleType, event_type, kind,
};

const FIELDS: SampleType = SampleType::IP
    .union(SampleType::TID)
    .union(SampleType::TIME)
    .union(SampleType::ADDR)
    .union(SampleType::CPU)
    .union(SampleType::PERIOD)
    .union(SampleType::CALLCHAIN)
    .union(SampleType::RAW)
    .union(SampleType::REGS_USER)
    .union(SampleType::STACK_USER);

/// The file lists one event, whose samples are blocks.
pub fn attr(arch: Arch, stack_size: u32) -> Attr {
    use AttrFlags as F;
    let flags = F::MMAP | F::MMAP2 | F::COMM | F::TASK;
    Attr {
        sample_period: 1,
        sample_type: FIELDS,
        read_format: ReadFormat::empty(),
        flags: F::INHERIT | F::SAMPLE_ID_ALL | F::USE_CLOCKID | flags,
        clockid: libc::CLOCK_MONOTONIC,
        sample_regs_user: arch.sampled_registers(),
        sample_stack_user: stack_size,
        ..Event::from(spec()).attr
    }
}

pub fn spec() -> EventSpec {
    const DUMMY: u64 = 9;
    EventSpec::from(EventType::new("heap-bytes", event_type::SOFTWARE, DUMMY))
}

pub struct Block<'a> {
    pub id: SampleId,
    pub ip: u64,
    pub address: u64,
    pub size: u64,
    pub estimate: Estimate,
    pub abi: u64,
    pub registers: &'a [u8],
}

impl Block<'_> {
    /// The header, seven words, the raw data, the registers with their kind, and the stack's two lengths.
    pub fn size_without_stack(&self) -> usize {
        RecordHeader::SIZE + 7 * 8 + 16 + 8 + self.registers.len() + 16
    }

    /// Appends a sample of the event of [`attr`].
    pub fn append_to(&self, out: &mut Vec<u8>, stack: &[u8]) {
        let (id, stack) = (&self.id, &stack[..stack.len() - stack.len() % 8]);
        let size = self.size_without_stack() + stack.len() - if stack.is_empty() { 8 } else { 0 };
        let header = RecordHeader { kind: kind::SAMPLE, misc: CpuMode::USER.0, size: size as u32 };
        out.extend(header.encode());
        let thread = u64::from(id.pid) | u64::from(id.tid) << 32;
        // The last is the length of the call chain, which is yet to be made.
        for word in [self.ip, thread, id.time, self.address, id.cpu.into(), self.estimate.bytes, 0]
        {
            out.put_u64(word);
        }
        Allocation { size: self.size, count: self.estimate.count }.encode(out);
        out.put_u64(self.abi);
        out.extend_from_slice(self.registers);
        out.put_u64(stack.len() as u64);
        if !stack.is_empty() {
            out.extend_from_slice(stack);
            out.put_u64(stack.len() as u64);
        }
    }
}

/// `pointer` without the tag that Android puts in its top byte, and allocators may change.
pub fn untagged(pointer: u64) -> u64 {
    pointer & u64::MAX >> 8
}
