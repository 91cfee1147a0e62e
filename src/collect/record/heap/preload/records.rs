//! Encoding what the library tells as the records that the kernel would have written.

use super::channel::Message;
use crate::base::arch::Arch;
use crate::collect::record::heap::block::{Block, untagged};
use crate::collect::record::heap::sampler::Estimate;
use crate::formats::perfdata::heap::HeapRecord;
use crate::formats::perfdata::{Attr, Mmap, SampleId, encode};
use crate::sys::procfs::Map;

pub struct Records {
    pub batch: Vec<u8>,
    pub arch: Arch,
    attr: Attr,
    /// The time and the thread of the next record.
    pub id: SampleId,
    sample_count: u64,
    scratch: Vec<u8>,
}

impl Records {
    pub fn new(arch: Arch, attr: Attr) -> Records {
        let (batch, id, sample_count, scratch) = Default::default();
        Records { batch, arch, attr, id, sample_count, scratch }
    }

    /// Appends the record that `build` encodes.
    pub fn add(&mut self, build: impl FnOnce(&mut Vec<u8>, &Attr, &SampleId)) {
        build(&mut self.scratch, &self.attr, &self.id);
        self.batch.extend_from_slice(&self.scratch);
    }

    pub fn note(&mut self, note: HeapRecord, time: u64) {
        self.add(|out, _, _| note.encode(time, out));
    }

    pub fn release(&mut self, sample: u64) {
        self.note(HeapRecord::Release { sample }, self.id.time);
    }

    pub fn map(&mut self, map: &Map) {
        self.add(|out, attr, id| {
            encode::mmap(out, &Mmap { tid: id.tid, ..map.as_record(id.pid) }, attr, id)
        });
    }

    /// Appends a sample of the block in `message`, and gives its number.
    pub fn sample(&mut self, message: &Message, estimate: Estimate, stack: &[u8]) -> u64 {
        // Where a sample has those that the library saves, and which of them is the program counter.
        let (places, pc): (&[usize], _) = match self.arch {
            Arch::X86_64 => (&[1, 6, 7, 8, 16, 17, 18, 19], 3),
            Arch::Arm64 => (&[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32], 13),
            _ => (&[4, 5, 6, 7, 8, 9, 10, 11, 13, 14, 15], 10),
        };
        let mut registers = [[0; 8]; 33];
        for (&place, value) in places.iter().zip(message.registers) {
            registers[place] = (value as u64).to_le_bytes();
        }
        let block = Block {
            id: SampleId { cpu: message.cpu, ..self.id },
            ip: message.registers[pc] as u64,
            address: untagged(message.address as u64),
            size: message.size as u64,
            estimate,
            abi: u64::from(self.arch.word_size() / 4),
            registers: registers[..self.attr.sample_regs_user.count_ones() as usize].as_flattened(),
        };
        let stack = &stack[..stack.len().min(self.attr.sample_stack_user as usize)];
        block.append_to(&mut self.batch, stack);
        self.sample_count += 1;
        self.sample_count - 1
    }
}
