//! The buffers in which records go from the drain thread to the main one, and come back empty.
//!
//! A first-touch page fault can cost 10 µs in a virtual machine, which is slower than stack copies
//! arrive at a high rate. The drain thread would lose samples, and take CPU time from the thread
//! that returns buffers. So buffers are pooled, and can be prefaulted.

use std::sync::mpsc::{self, Receiver, Sender};

/// A batch is sent once it has this much.
pub const BATCH_SIZE: usize = 512 << 10;

/// With room for the record that takes it past that.
const CAPACITY: usize = BATCH_SIZE + (64 << 10);

/// Enough for one pass over the rings.
const MOST_SPARES: usize = 64;

/// The main thread's end.
pub struct BufferReturn(Sender<Vec<u8>>);

/// The drain thread's end.
pub struct BufferPool {
    inbox: Receiver<Vec<u8>>,
    /// The last is the likeliest to be in a cache.
    stack: Vec<Vec<u8>>,
}

pub fn pool() -> (BufferReturn, BufferPool) {
    let (outbox, inbox) = mpsc::channel();
    (BufferReturn(outbox), BufferPool { inbox, stack: Vec::new() })
}

impl BufferReturn {
    pub fn give_back(&self, batch: Vec<u8>) {
        // This fails only once the thread has ended.
        let _ = self.0.send(batch);
    }

    /// Adds prefaulted buffers for up to `bytes`.
    pub fn prefault(&self, bytes: usize) {
        for _ in 0..MOST_SPARES.min(bytes / BATCH_SIZE) {
            // Not zeros: those pages would be mapped lazily.
            self.give_back(vec![1; CAPACITY]);
        }
    }
}

impl BufferPool {
    pub fn take(&mut self) -> Vec<u8> {
        self.stack.extend(self.inbox.try_iter());
        let mut batch = self.stack.pop().unwrap_or_else(|| Vec::with_capacity(CAPACITY));
        self.stack.truncate(MOST_SPARES);
        batch.clear();
        batch
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_to_come_back_is_the_next_to_be_used() {
        let (returns, mut spares) = pool();
        returns.prefault(4 * BATCH_SIZE);
        let mut batch = spares.take();
        assert!(batch.is_empty() && spares.stack.len() == 3);
        batch.push(7);
        let address = batch.as_ptr();
        returns.give_back(batch);
        let batch = spares.take();
        assert_eq!((batch.as_ptr(), batch.len()), (address, 0));
    }
}
