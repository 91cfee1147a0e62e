//! The memory through which the kernel hands over one CPU's records.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};

use super::{PerfFd, Scope, system};
use crate::perfdata::{Attr, AttrFlags, RecordHeader, SampleId, event_type};

/// Where the first page has the count of bytes ever written, and of those ever read.
const HEAD_OFFSET: usize = 1024;
const TAIL_OFFSET: usize = 1032;

/// A ring, which the events of its CPU are pointed at.
///
/// It belongs to an event of our own that counts nothing. One of a target's would report a
/// hang-up for ever once that thread had exited.
pub struct Ring {
    owner: Arc<PerfFd>,
    attr: Attr,
    cpu: u32,
    map: MmapRaw,
    size: usize,
    tail: u64,
    /// A copy of a record that wraps around the end.
    straightened: Vec<u8>,
}

impl Ring {
    /// Maps `pages`, a power of two, for events that have the clock and fields of `like`.
    pub fn new(cpu: u32, pages: usize, like: &Attr) -> io::Result<Ring> {
        const DUMMY: u64 = 9;
        let size = pages.checked_mul(system::page_size()).ok_or(io::ErrorKind::OutOfMemory)?;
        let shared_flags = like.flags & (AttrFlags::USE_CLOCKID | AttrFlags::SAMPLE_ID_ALL);
        let attr = Attr {
            kind: event_type::SOFTWARE,
            config: DUMMY,
            sample_type: SampleId::fields(like),
            flags: shared_flags | AttrFlags::EXCLUDE_KERNEL | AttrFlags::WATERMARK,
            clockid: like.clockid,
            // Wake early, so that most of the ring is left for the time it takes us to get a CPU.
            wakeup: (size / 4).min(u32::MAX as usize) as u32,
            ..Attr::default()
        };
        let owner = PerfFd::open(
            &Attr { flags: attr.flags | AttrFlags::DISABLED, ..attr },
            Scope::CALLER,
            Some(cpu),
            None,
        )?;
        let map = MmapOptions::new()
            .len(system::page_size() + size)
            .map_raw(owner.as_fd().as_raw_fd())?;
        Ok(Ring { owner: Arc::new(owner), attr, cpu, map, size, tail: 0, straightened: Vec::new() })
    }

    /// What to give [`PerfFd::set_output`].
    pub fn owner(&self) -> Arc<PerfFd> {
        self.owner.clone()
    }

    fn counter(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the first page is mapped for as long as `self` lives, the offset is aligned, and
        // the kernel too treats the word as atomic.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().add(offset).cast()) }
    }

    fn unread(&self) -> usize {
        self.counter(HEAD_OFFSET).load(Ordering::Acquire).wrapping_sub(self.tail) as usize
    }

    /// Whether the largest record would not fit.
    pub fn is_nearly_full(&self) -> bool {
        self.unread() > self.size.saturating_sub(1 << 16)
    }

    /// The oldest unread record.
    #[inline]
    pub fn front(&mut self) -> Option<(RecordHeader, &[u8])> {
        let unread = self.unread();
        let start = self.tail as usize & (self.size - 1);
        let data = self.map.as_ptr().wrapping_add(self.map.len() - self.size);
        // SAFETY: both parts are within the mapping, and the kernel leaves the bytes between the
        // tail and the head alone until `pop`, which ends this borrow, moves the tail.
        let (first, second) = unsafe {
            let first_len = unread.min(self.size - start);
            (
                std::slice::from_raw_parts(data.add(start), first_len),
                std::slice::from_raw_parts(data, (unread - first_len).min(start)),
            )
        };
        let header = RecordHeader::parse(first).ok()?;
        let size = (header.size as usize).max(RecordHeader::SIZE);
        if let Some(record) = first.get(..size) {
            return Some((header, record));
        }
        if self.straightened.is_empty() {
            self.straightened = [first, second.get(..size - first.len())?].concat();
        }
        Some((header, &self.straightened))
    }

    /// Gives the room of the front record, which `header` began, back to the kernel.
    #[inline]
    pub fn pop(&mut self, header: RecordHeader) {
        self.straightened.clear();
        self.tail = self.tail.wrapping_add(u64::from(header.size).max(RecordHeader::SIZE as u64));
        self.counter(TAIL_OFFSET).store(self.tail, Ordering::Release);
    }

    /// The kernel tells how many records it lost only along with the next one that fits. This
    /// makes one, by renaming the calling thread, which it leaves pinned to the ring's CPU.
    pub fn provoke_record(&self) -> io::Result<()> {
        system::pin_to_cpu(self.cpu)?;
        let attr = Attr { flags: self.attr.flags | AttrFlags::COMM, ..self.attr };
        let witness = PerfFd::open(&attr, Scope::CALLER, Some(self.cpu), None)?;
        witness.set_output(&self.owner)?;
        // SAFETY: the name ends in a NUL.
        super::check(unsafe { libc::prctl(libc::PR_SET_NAME, c"drained".as_ptr()) }).map(drop)
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.owner.as_fd()
    }
}
