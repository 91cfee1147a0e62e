//! What a heap recording adds to the format. Each sample is an allocation, and these records hold
//! the frees, snapshots and process exits.

use super::encode::record;
use super::{RawRecord, kind};
use crate::base::bytes::{Cursor, Put, Truncated};

/// The meta key that marks a heap recording. Its value is the sampling interval in bytes.
pub const INTERVAL_KEY: &str = "heap_sampling_interval";

/// The meta key for what the recorder could not follow, a sentence a line.
pub const GAPS_KEY: &str = "heap_gaps";

/// A sample's raw data. Its period is the number of bytes that it stands for.
#[derive(Clone, Copy)]
pub struct Allocation {
    /// What the program asked for.
    pub size: u64,
    /// How many blocks it stands for.
    pub count: u32,
}

impl Allocation {
    pub fn parse(raw: &[u8]) -> Result<Allocation, Truncated> {
        let mut fields = Cursor(raw);
        Ok(Allocation { size: fields.u64()?, count: fields.u32()? })
    }

    /// Appends the field, with its length.
    pub fn encode(self, out: &mut Vec<u8>) {
        out.put_u32(12);
        out.put_u64(self.size);
        out.put_u32(self.count);
    }
}

/// The body of a [`kind::HEAP`] record. These records are not in time order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HeapRecord<'a> {
    /// Every call is followed. Blocks from before this may have been freed unseen.
    Start,
    /// From now on, calls may be missed.
    Stop,
    /// The name may be empty.
    Snapshot {
        name: &'a [u8],
    },
    /// The block of a sample was freed. Samples count from 0, in the order of the file.
    Release {
        sample: u64,
    },
    Exit {
        pid: u32,
    },
    Exec {
        pid: u32,
    },
    /// A process's RSS from now on.
    Resident {
        pid: u32,
        bytes: u64,
    },
}

impl<'a> HeapRecord<'a> {
    /// The time and content of a record of [`kind::HEAP`], or `None` for one from a later version.
    pub fn parse(raw: &RawRecord<'a>) -> Result<Option<(u64, HeapRecord<'a>)>, Truncated> {
        let mut fields = Cursor(raw.body());
        let (tag, pid, time) = (fields.u32()?, fields.u32()?, fields.u64()?);
        let note = match tag {
            0 => HeapRecord::Start,
            1 => HeapRecord::Stop,
            2 => HeapRecord::Snapshot { name: fields.c_string()? },
            3 => HeapRecord::Release { sample: fields.u64()? },
            4 => HeapRecord::Exit { pid },
            5 => HeapRecord::Exec { pid },
            6 => HeapRecord::Resident { pid, bytes: fields.u64()? },
            _ => return Ok(None),
        };
        Ok(Some((time, note)))
    }

    /// Replaces the contents of `out` with the record.
    pub fn encode(self, time: u64, out: &mut Vec<u8>) {
        let (tag, pid) = match self {
            HeapRecord::Start => (0, 0),
            HeapRecord::Stop => (1, 0),
            HeapRecord::Snapshot { .. } => (2, 0),
            HeapRecord::Release { .. } => (3, 0),
            HeapRecord::Exit { pid } => (4, pid),
            HeapRecord::Exec { pid } => (5, pid),
            HeapRecord::Resident { pid, .. } => (6, pid),
        };
        record(out, kind::HEAP, 0, |out| {
            out.put_u32(tag);
            out.put_u32(pid);
            out.put_u64(time);
            match self {
                HeapRecord::Snapshot { name } => out.put_padded(name, 8),
                HeapRecord::Release { sample: word } | HeapRecord::Resident { bytes: word, .. } => {
                    out.put_u64(word)
                }
                _ => {}
            }
        });
    }
}
