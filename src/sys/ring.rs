//! The memory through which the kernel hands over one CPU's records.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};

use super::{PerfFd, Scope, system};
use crate::formats::perfdata::{Attr, AttrFlags, RecordHeader, SampleId, TimeConv, event_type};

/// Where the first page has the count of bytes ever written, and of those ever read.
const HEAD_OFFSET: usize = 1024;
const TAIL_OFFSET: usize = 1032;

/// The same for the AUX buffer, and then where we want that, and how large.
const AUX_HEAD_OFFSET: usize = 1056;
const AUX_TAIL_OFFSET: usize = 1064;
const AUX_START_OFFSET: usize = 1072;
const AUX_SIZE_OFFSET: usize = 1080;

/// A ring, which the events of its CPU are pointed at.
///
/// It belongs to an event of our own that counts nothing. One of a target's would report a
/// hang-up for ever once that thread had exited. Only a trace's ring must be a target's.
pub struct Ring {
    owner: Arc<PerfFd>,
    attr: Attr,
    cpu: u32,
    map: MmapRaw,
    size: usize,
    /// How much the kernel had written at the last [`Ring::refresh`].
    head: u64,
    tail: u64,
    /// A copy of a record that wraps around the end.
    straightened: Vec<u8>,
    /// The AUX buffer, into which hardware writes an instruction trace.
    trace: Option<MmapRaw>,
}

impl Ring {
    /// Maps `pages`, a power of two, for events that have the clock and fields of `like`.
    /// `tracer` is an event that traces instructions, and the size of the buffer to give it.
    pub fn new(
        cpu: u32,
        pages: usize,
        like: &Attr,
        tracer: Option<(&PerfFd, usize)>,
    ) -> io::Result<Ring> {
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
            wakeup: (size / 4).min(8 << 20) as u32,
            ..Attr::default()
        };
        let idle = Attr { flags: attr.flags | AttrFlags::DISABLED, ..attr };
        let owner = match tracer {
            Some((event, _)) => event.try_clone()?,
            None => PerfFd::open(&idle, Scope::CALLER, Some(cpu), None)?,
        };
        let (fd, len) = (owner.as_fd().as_raw_fd(), system::page_size() + size);
        // Before Linux 6.14, each page would otherwise fault when it is first read.
        let (owner, map) = (Arc::new(owner), MmapOptions::new().len(len).populate().map_raw(fd)?);
        let mut ring = Ring {
            owner,
            attr,
            cpu,
            map,
            size,
            head: 0,
            tail: 0,
            straightened: Vec::new(),
            trace: None,
        };
        if let Some((_, size)) = tracer {
            ring.counter(AUX_START_OFFSET).store(len as u64, Ordering::Release);
            ring.counter(AUX_SIZE_OFFSET).store(size as u64, Ordering::Release);
            ring.trace = Some(MmapOptions::new().offset(len as u64).len(size).map_raw(fd)?);
        }
        Ok(ring)
    }

    pub fn has_trace(&self) -> bool {
        self.trace.is_some()
    }

    /// The `size` bytes of trace that an `aux` record says are at `offset`, in two parts if they
    /// wrap around, unless they have been released.
    pub fn trace(&self, offset: u64, size: u64) -> Option<[&[u8]; 2]> {
        let buffer = self.trace.as_ref().filter(|buffer| size <= buffer.len() as u64)?;
        let unread = self.counter(AUX_TAIL_OFFSET).load(Ordering::Relaxed)
            ..=self.counter(AUX_HEAD_OFFSET).load(Ordering::Acquire);
        let (start, size) = (offset as usize & (buffer.len() - 1), size as usize);
        let first_len = size.min(buffer.len() - start);
        // SAFETY: both parts are within the mapping, and the hardware leaves the bytes between the
        // tail and the head alone until `release_trace`, which ends this borrow, moves the tail.
        (unread.contains(&offset) && unread.contains(&offset.checked_add(size as u64)?)).then(
            || unsafe {
                [
                    std::slice::from_raw_parts(buffer.as_ptr().add(start), first_len),
                    std::slice::from_raw_parts(buffer.as_ptr(), size - first_len),
                ]
            },
        )
    }

    /// Gives the room of the trace before `end` back to the hardware.
    pub fn release_trace(&mut self, end: u64) {
        let head = self.counter(AUX_HEAD_OFFSET).load(Ordering::Acquire);
        self.counter(AUX_TAIL_OFFSET).fetch_max(end.min(head), Ordering::Release);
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

    /// How the hardware's counter gives perf's time, if the kernel tells.
    pub fn time_conv(&self) -> Option<TimeConv> {
        const HAS_TIME_ZERO: u64 = 1 << 4;
        const IS_SHORT: u64 = 1 << 5;
        let read = || [40, 48, 64, 80, 88].map(|at| self.counter(at).load(Ordering::Acquire));
        // The kernel may be changing them.
        let steady = std::iter::repeat_with(read).take(100).find(|words| *words == read());
        let [capabilities, scale, zero, cycles, mask] = steady?;
        let short = (capabilities & IS_SHORT != 0).then_some((cycles, mask));
        let (shift, mult) = ((scale >> 16) as u16, (scale >> 32) as u32);
        (capabilities & HAS_TIME_ZERO != 0).then_some(TimeConv { shift, mult, zero, short })
    }

    fn unread(&self) -> usize {
        self.counter(HEAD_OFFSET).load(Ordering::Acquire).wrapping_sub(self.tail) as usize
    }

    pub fn is_half_full(&self) -> bool {
        self.unread() > self.size / 2
    }

    /// Whether the largest record would not fit.
    pub fn is_nearly_full(&self) -> bool {
        self.unread() > self.size.saturating_sub(1 << 16)
    }

    /// Lets [`Ring::front`] see what has come since the last call. Returns whether anything is unread.
    #[inline]
    pub fn refresh(&mut self) -> bool {
        self.head = self.counter(HEAD_OFFSET).load(Ordering::Acquire);
        self.head != self.tail
    }

    /// The unread bytes, in two parts if they wrap around the end.
    #[inline]
    pub fn unread_parts(&self) -> [&[u8]; 2] {
        let unread = self.head.wrapping_sub(self.tail) as usize;
        let start = self.tail as usize & (self.size - 1);
        let data = self.map.as_ptr().wrapping_add(self.map.len() - self.size);
        let first_len = unread.min(self.size - start);
        // SAFETY: both parts are within the mapping, and the kernel leaves the bytes between the
        // tail and the head alone until `release`, which ends this borrow, moves the tail.
        unsafe {
            [
                std::slice::from_raw_parts(data.add(start), first_len),
                std::slice::from_raw_parts(data, (unread - first_len).min(start)),
            ]
        }
    }

    /// The oldest unread record.
    #[inline]
    pub fn front(&mut self) -> Option<(RecordHeader, &[u8])> {
        let [first, _] = self.unread_parts();
        let header = RecordHeader::parse(first).ok()?;
        let size = (header.size as usize).max(RecordHeader::SIZE);
        if size <= first.len() {
            return Some((header, &self.unread_parts()[0][..size]));
        }
        if self.straightened.is_empty() {
            // Its room is kept, as a new block of this size would cost more in page faults than the copy.
            let mut copy = std::mem::take(&mut self.straightened);
            let [first, second] = self.unread_parts();
            [first, second.get(..size - first.len())?]
                .iter()
                .for_each(|part| copy.extend_from_slice(part));
            self.straightened = copy;
        }
        Some((header, &self.straightened))
    }

    /// Gives the room of the front record, which `header` began, back to the kernel.
    #[inline]
    pub fn pop(&mut self, header: RecordHeader) {
        self.release((header.size as usize).max(RecordHeader::SIZE));
    }

    /// Likewise for the whole records in the first `len` bytes.
    #[inline]
    pub fn release(&mut self, len: usize) {
        self.straightened.clear();
        self.tail = self.tail.wrapping_add(len as u64);
        self.counter(TAIL_OFFSET).store(self.tail, Ordering::Release);
    }

    /// The kernel tells how many records it lost only along with the next one that fits. This
    /// makes one, by renaming the calling thread, which it leaves pinned to the ring's CPU.
    pub fn provoke_record(&self) -> io::Result<()> {
        system::pin_to_cpu(self.cpu)?;
        let attr = Attr { flags: self.attr.flags | AttrFlags::COMM, ..self.attr };
        let witness = PerfFd::open(&attr, Scope::CALLER, Some(self.cpu), None)?;
        witness.set_output(&self.owner)?;
        Ok(rustix::thread::set_name(c"drained")?)
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.owner.as_fd()
    }
}
