//! What Arm's Statistical Profiling Extension writes: a record for each sampled operation, made of
//! packets. The Arm Architecture Reference Manual has the format.

use std::fmt;

use crate::base::bytes::Cursor;

/// The type of SPE in an `auxtrace_info` record.
pub const AUXTRACE_TYPE: u32 = 4;

bitflags::bitflags! {
    /// What happened to an operation.
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub struct Events: u64 {
        const EXCEPTION = 1;
        const RETIRED = 1 << 1;
        const L1D_ACCESS = 1 << 2;
        const L1D_REFILL = 1 << 3;
        const TLB_ACCESS = 1 << 4;
        const TLB_REFILL = 1 << 5;
        const NOT_TAKEN = 1 << 6;
        const MISPRED = 1 << 7;
        const LLC_ACCESS = 1 << 8;
        const LLC_REFILL = 1 << 9;
        const REMOTE_ACCESS = 1 << 10;
        const ALIGNMENT = 1 << 11;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Class {
    #[default]
    Other,
    Load,
    Store,
    Branch,
}

/// One sampled operation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Operation {
    pub pc: u64,
    pub in_kernel: bool,
    pub class: Class,
    pub events: Events,
    /// Cycles from dispatch to completion.
    pub latency: Option<u16>,
    /// Of a branch.
    pub target: Option<u64>,
    /// Of a load or store.
    pub data_address: Option<u64>,
    /// The thread, if the kernel puts it in CONTEXTIDR and lets us see that.
    pub tid: Option<u32>,
    /// By the hardware's counter.
    pub timestamp: Option<u64>,
}

/// The operations in a block of an AUX buffer.
pub struct Operations<'a> {
    rest: Cursor<'a>,
    /// How many records were left out, as they had bytes that are no packet, or no end.
    pub damaged: u64,
}

impl<'a> Operations<'a> {
    pub fn new(bytes: &'a [u8]) -> Operations<'a> {
        Operations { rest: Cursor(bytes), damaged: 0 }
    }

    /// A packet's header without its index, that index, and its payload. `None` if it is no packet.
    fn packet(&mut self) -> Option<(u8, u8, u64)> {
        let (mut header, mut high_index) = (self.rest.u8().ok()?, 0);
        if header & 0xfc == 0x20 {
            (high_index, header) = (header << 3 & 0x18, self.rest.u8().ok()?);
        }
        let index_bits = match header {
            0 | 1 => return Some((header, 0, 0)),
            0xb0..=0xb7 | 0x98..=0x9f => 7,
            0x64..=0x67 | 0x48..=0x4b => 3,
            _ if header == 0x71 || header & 0xce == 0x42 => 0,
            _ => return None,
        };
        let mut payload = [0; 8];
        let size = 1 << (header >> 4 & 3);
        payload[..size].copy_from_slice(self.rest.take(size as u64).ok()?);
        Some((header & !index_bits, high_index | header & index_bits, u64::from_le_bytes(payload)))
    }
}

impl Iterator for Operations<'_> {
    type Item = Operation;

    fn next(&mut self) -> Option<Operation> {
        const END: u8 = 0x01;
        const TYPE: u8 = 0x48;
        const CONTEXT: u8 = 0x64;
        const TIMESTAMP: u8 = 0x71;
        const COUNTER: u8 = 0x98;
        const ADDRESS: u8 = 0xb0;
        // The top byte says other things, and is left to be inferred.
        let address = |payload: u64| ((payload << 8) as i64 >> 8) as u64;
        let (mut it, mut has_pc, mut is_damaged) = (Operation::default(), false, false);
        while !self.rest.is_empty() {
            let Some((header, index, payload)) = self.packet() else {
                is_damaged = true;
                continue;
            };
            match (header, index) {
                (ADDRESS, 0) => {
                    // A second one belongs to the next record.
                    is_damaged |= std::mem::replace(&mut has_pc, true);
                    (it.pc, it.in_kernel) = (address(payload), payload >> 61 & 3 != 0);
                }
                (ADDRESS, 1) => it.target = Some(address(payload)),
                (ADDRESS, 2) => it.data_address = Some(address(payload)),
                (COUNTER, 0) => it.latency = Some(payload as u16),
                (CONTEXT, _) => it.tid = Some(payload as u32),
                (TYPE, 1) => it.class = if payload & 1 == 0 { Class::Load } else { Class::Store },
                (TYPE, 2) => it.class = Class::Branch,
                _ if header & 0xcf == 0x42 => it.events = Events::from_bits_retain(payload),
                (END | TIMESTAMP, _) if has_pc && !is_damaged => {
                    return Some(Operation { timestamp: (header != END).then_some(payload), ..it });
                }
                (END | TIMESTAMP, _) => {
                    self.damaged += 1;
                    (it, has_pc, is_damaged) = Default::default();
                }
                _ => {}
            }
        }
        self.damaged += u64::from(has_pc || is_damaged);
        None
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pc {:#x}, {}", self.pc, format!("{:?}", self.class).to_lowercase())?;
        self.target.iter().try_for_each(|it| write!(f, ", target {it:#x}"))?;
        self.data_address.iter().try_for_each(|it| write!(f, ", address {it:#x}"))?;
        self.latency.iter().try_for_each(|it| write!(f, ", latency {it}"))?;
        self.tid.iter().try_for_each(|it| write!(f, ", tid {it}"))?;
        self.timestamp.iter().try_for_each(|it| write!(f, ", timestamp {it}"))?;
        f.write_str(", events")?;
        self.events.iter_names().try_for_each(|(name, _)| write!(f, " {}", name.replace('_', "-")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_costs_only_its_own_record() {
        let record = |pc: u64| [&[0xb0][..], &pc.to_le_bytes(), &[0x98, 7, 0, 0x01]].concat();
        let damaged = [&record(2)[..9], &[0xff, 0x01]].concat();
        let bytes = [record(1), vec![0; 3], damaged, record(3), record(4)[..11].to_vec()].concat();
        let mut operations = Operations::new(&bytes);
        let found = Vec::from_iter(operations.by_ref().map(|it| (it.pc, it.latency)));
        assert_eq!((found, operations.damaged), (vec![(1, Some(7)), (3, Some(7))], 2));
    }
}
