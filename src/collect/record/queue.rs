//! What the queue between the rings and the recorder admits, and what it has turned away.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::Buffers;
use crate::formats::perfdata::RawRecord;

/// The size to which stacks are cut when the queue runs low.
const CUT_STACK_SIZE: usize = 1024;

/// The state of the queue between the threads, and what it has cut or dropped.
#[derive(Default)]
pub struct Pressure {
    pub(super) queued_bytes: AtomicUsize,
    /// Set once a ring is half full, until all are empty.
    pub(super) has_backlog: AtomicBool,
    pub cut_samples: AtomicU64,
    pub dropped_samples: AtomicU64,
    /// The times of the first and the last of those since it was taken.
    dropped_span: Mutex<Option<Range<u64>>>,
}

impl Pressure {
    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes.load(Relaxed)
    }

    pub fn take_dropped_span(&self) -> Option<Range<u64>> {
        self.dropped_span.lock().ok()?.take()
    }

    #[cold]
    fn drop_sample(&self, time: u64) {
        self.dropped_samples.fetch_add(1, Relaxed);
        if let Ok(mut span) = self.dropped_span.lock() {
            span.get_or_insert(time..time).end = time;
        }
    }

    pub fn has_backlog(&self) -> bool {
        self.has_backlog.load(Relaxed)
    }
}

/// The drain thread's end of the queue.
pub struct Queue<'a> {
    pub batch: &'a mut Vec<u8>,
    pub pressure: &'a Arc<Pressure>,
    pub(super) buffers: &'a Buffers,
    /// Of the record at hand.
    pub(super) time: u64,
}

impl Queue<'_> {
    pub fn size(&self) -> usize {
        self.buffers.queue_size
    }

    #[inline]
    pub fn room(&self) -> usize {
        self.size().saturating_sub(self.pressure.queued_bytes() + self.batch.len())
    }

    /// How much of its `stack` a sample with `fixed` other bytes may keep, if it is kept. When the
    /// queue runs low, stacks are cut and then samples dropped.
    #[inline(always)]
    pub fn admit(&self, fixed: usize, stack: usize) -> Option<usize> {
        let room = self.room();
        let is_cut =
            self.buffers.may_cut_stacks && room < self.size() / 4 && stack > CUT_STACK_SIZE;
        let kept = if is_cut { CUT_STACK_SIZE } else { stack };
        if fixed + kept > room {
            self.pressure.drop_sample(self.time);
            return None;
        }
        self.pressure.cut_samples.fetch_add(is_cut.into(), Relaxed);
        Some(kept)
    }
}

/// Runs in the drain thread, and decides what is queued for each record. It must be fast.
pub trait RecordFilter: Send {
    fn take(&mut self, record: RawRecord, queue: &mut Queue);
}
