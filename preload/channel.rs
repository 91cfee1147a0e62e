//! The memory that the recorder shares with all of its targets. Both sides compile this file.
//!
//! A sender takes cells from pools, fills them, and publishes them with one compare-and-swap. So a
//! thread may be stopped, killed or interrupted by a signal at any point, and holds nobody up.

use core::cell::UnsafeCell;
use core::ffi::CStr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU16, AtomicU32, AtomicU64};

/// Names the recorder's descriptor in `/proc`. The command inherits it under the same number.
pub const VARIABLE: &str = "SIMPLEPERF_HEAP_CHANNEL";

/// The name of that memory file. Its number stands for the layout below.
pub const NAME: &CStr = c"simpleperf-heap-1";

pub const CHUNK_SIZE: usize = 1024;
pub const CHUNKS: usize = 16 << 10;

/// Far more than chunks, so that when the recorder stalls, allocations are dropped before frees.
pub const MESSAGES: usize = 40 << 10;

const WATCH_BITS: u32 = 20;

/// All zeroes is a valid state.
#[repr(C)]
pub struct Channel {
    pub settings: Settings,
    /// Changes for as long as the recorder runs.
    pub heartbeat: AtomicU32,
    pub is_closed: AtomicBool,
    /// A sender waited for a cell in vain, so none waits until the recorder is back.
    pub is_stalled: AtomicBool,
    pub last_serial: AtomicU32,
    pub dropped_blocks: AtomicU32,
    pub lost_frees: AtomicU32,
    /// The messages that were sent, newest first.
    inbox: AtomicU32,
    pub messages: Pool<Message, MESSAGES>,
    pub chunks: Pool<[u64; CHUNK_SIZE / 8], CHUNKS>,
    /// How many sampled blocks are held, by a hash of their address.
    watches: [AtomicU16; 1 << WATCH_BITS],
}

/// Written before any target starts.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Settings {
    pub seed: u64,
    pub interval: u32,
    pub stack_size: u32,
    /// How long a sender may wait for a cell.
    pub patience_ms: u32,
    pub follows_mmap: u32,
    /// What the recorder's `/proc/self/ns/pid` links to.
    pub pid_namespace: [u8; 32],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A new program, or a child of `fork`. These four have `/proc/self/maps` attached.
    Started,
    Forked,
    /// Sent before and after `dlclose`. Between two messages with maps, code is only added.
    Unloading,
    Exiting,
    /// These three have a stack attached.
    Allocated,
    Mapped,
    /// Counts only if the thread's last [`Kind::Unmapping`] was of a block.
    Remapped,
    /// Sent before the call, after which another thread may be given the address.
    Freeing,
    Unmapping,
    /// Likewise before `realloc`, which is followed by one of the next two.
    Resizing,
    Resized,
    NotResized,
}

impl Kind {
    pub const ALL: [Kind; 12] = {
        use Kind::*;
        [
            Started, Forked, Unloading, Exiting, Allocated, Mapped, Remapped, Freeing, Unmapping,
            Resizing, Resized, NotResized,
        ]
    };
}

/// The registers that a callee must keep, with the stack pointer and the program counter.
pub type Registers = [usize; 14];

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Message {
    /// A [`Kind`].
    pub kind: u32,
    /// Stands for one run of one program, unlike a pid.
    pub serial: u32,
    /// With maps: the pid, or 0 in another pid namespace than the recorder's.
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    pub address: usize,
    pub size: usize,
    /// Not 0 if the sender has counted the block out of [`Channel::watches`].
    pub is_unwatched: u32,
    /// The first chunk of the attachment, and its length in bytes.
    pub attachment: u32,
    pub length: u32,
    pub cpu: u32,
    pub name: [u8; 16],
    pub registers: Registers,
}

impl Channel {
    pub fn send(&self, index: u32) {
        let Some(cell) = self.messages.cell(index) else { return };
        let _ = self.inbox.fetch_update(Release, Relaxed, |newest| {
            cell.next.store(newest, Relaxed);
            Some(index)
        });
    }

    /// The first of a list of all that was sent since the last call, newest first.
    pub fn receive(&self) -> u32 {
        self.inbox.swap(0, Acquire)
    }

    /// Not 0 if `address` may be that of a sampled block. Neighbours share a cache line, and a
    /// pointer's tag is left out.
    pub fn watches(&self, address: usize) -> &AtomicU16 {
        &self.watches[(address >> 4 ^ address >> (4 + WATCH_BITS)) % (1 << WATCH_BITS)]
    }
}

/// Cells that count from 1, so that 0 ends a list.
#[repr(C, align(64))]
pub struct Pool<T, const COUNT: usize> {
    /// The first free cell, and above it a count of changes, which foils ABA.
    free: AtomicU64,
    /// How many have ever been taken. The others' pages cost nothing.
    touched: AtomicU32,
    cells: [Cell<T>; COUNT],
}

#[repr(C)]
pub struct Cell<T> {
    pub next: AtomicU32,
    /// Only for whoever has taken or received the cell.
    pub value: UnsafeCell<T>,
}

impl<T, const COUNT: usize> Pool<T, COUNT> {
    pub fn cell(&self, index: u32) -> Option<&Cell<T>> {
        self.cells.get((index as usize).wrapping_sub(1))
    }

    pub fn take(&self) -> Option<(u32, &Cell<T>)> {
        let pop = |free: u64| Some(after(free, self.cell(free as u32)?.next.load(Relaxed)));
        let touch = |count: u32| (count < COUNT as u32).then(|| count + 1);
        let index = match self.free.fetch_update(AcqRel, Acquire, pop) {
            Ok(free) => free as u32,
            Err(_) => self.touched.fetch_update(Relaxed, Relaxed, touch).ok()? + 1,
        };
        let cell = self.cell(index)?;
        cell.next.store(0, Relaxed);
        Some((index, cell))
    }

    /// Frees the list from `first` to `last`.
    pub fn give_back(&self, first: u32, last: &Cell<T>) {
        let _ = self.free.fetch_update(Release, Relaxed, |free| {
            last.next.store(free as u32, Relaxed);
            Some(after(free, first))
        });
    }
}

fn after(free: u64, first: u32) -> u64 {
    (free >> 32).wrapping_add(1) << 32 | u64::from(first)
}
