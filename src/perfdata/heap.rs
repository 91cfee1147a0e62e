//! What a heap recording adds to the format. Each sample is a block of memory, and these records
//! tell the rest of its story.

use super::encode::record;
use super::{RawRecord, kind};
use crate::bytes::{Cursor, Put, Truncated};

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

/// Something that happened at a time. These records are not in order of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Note<'a> {
    /// Every probe is on. Blocks from before this may have been freed unseen.
    Start,
    /// The probes are about to be turned off.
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
}

impl<'a> Note<'a> {
    /// The time and content of a record of [`kind::HEAP`], or `None` for one from a later version.
    pub fn parse(raw: &RawRecord<'a>) -> Result<Option<(u64, Note<'a>)>, Truncated> {
        let mut fields = Cursor(raw.body());
        let (tag, pid, time) = (fields.u32()?, fields.u32()?, fields.u64()?);
        let note = match tag {
            0 => Note::Start,
            1 => Note::Stop,
            2 => Note::Snapshot { name: fields.c_string()? },
            3 => Note::Release { sample: fields.u64()? },
            4 => Note::Exit { pid },
            5 => Note::Exec { pid },
            _ => return Ok(None),
        };
        Ok(Some((time, note)))
    }

    /// Replaces the contents of `out` with the record.
    pub fn encode(self, time: u64, out: &mut Vec<u8>) {
        let (tag, pid) = match self {
            Note::Start => (0, 0),
            Note::Stop => (1, 0),
            Note::Snapshot { .. } => (2, 0),
            Note::Release { .. } => (3, 0),
            Note::Exit { pid } => (4, pid),
            Note::Exec { pid } => (5, pid),
        };
        record(out, kind::HEAP, 0, |out| {
            out.put_u32(tag);
            out.put_u32(pid);
            out.put_u64(time);
            match self {
                Note::Snapshot { name } => out.put_padded(name, 8),
                Note::Release { sample } => out.put_u64(sample),
                _ => {}
            }
        });
    }
}
