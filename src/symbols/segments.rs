//! How far apart a library's segments of code were mapped.
//!
//! A debug-only file has each segment's address but not its offset in the real file. A loader keeps
//! the distances between segments, so those give the rest from the first.

use crate::formats::perfdata::Mmap;

/// No linker makes this many. Beyond it, a program is mapping pieces of a file itself.
const MAX_SEGMENTS: usize = 16;

#[derive(Default)]
pub(super) struct MappedSegments {
    /// In the order of their MMAP records. Loaders map segments in order of address.
    segments: Vec<Segment>,
    /// The process that mapped the first segment last, and where.
    latest_load: (u32, u64),
}

struct Segment {
    file_offset: u64,
    len: u64,
    from_first: u64,
}

impl MappedSegments {
    pub fn note(&mut self, mmap: &Mmap) {
        const PROT_EXEC: u32 = 4;
        if mmap.is_mmap2 && mmap.prot != 0 && mmap.prot & PROT_EXEC == 0 {
            return;
        }
        let &Mmap { pid, start, len, file_offset, .. } = mmap;
        if self.first_offset().is_none_or(|first| first == file_offset) {
            self.latest_load = (pid, start);
        }
        let is_new = self.segments.iter().all(|it| it.file_offset != file_offset);
        if is_new && self.latest_load.0 == pid && self.segments.len() < MAX_SEGMENTS {
            let from_first = start.wrapping_sub(self.latest_load.1);
            self.segments.push(Segment { file_offset, len, from_first });
        }
    }

    pub fn first_offset(&self) -> Option<u64> {
        self.segments.first().map(|first| first.file_offset)
    }

    /// How far from the first mapping's start the byte at `offset` in the file was mapped.
    pub fn distance(&self, offset: u64) -> Option<u64> {
        // A loader may map the whole library at first, and the later segments over that.
        self.segments.iter().rev().find_map(|segment| {
            let within = offset.checked_sub(segment.file_offset).filter(|&it| it < segment.len)?;
            Some(segment.from_first.wrapping_add(within))
        })
    }
}
