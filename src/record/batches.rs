//! The buffers in which records go from the drain thread to the main one, and come back empty.
//!
//! A page that is touched for the first time can cost a virtual machine 10 µs, which is slower than
//! stack copies come at a high rate. The drain thread would then lose samples, and also take the CPU
//! from the thread that could give it buffers back. So they are kept, and can be touched beforehand.

use std::sync::mpsc::{self, Receiver, Sender};

/// A batch is sent once it has this much.
pub const BATCH_SIZE: usize = 512 << 10;

/// With room for the record that takes it past that.
const CAPACITY: usize = BATCH_SIZE + (64 << 10);

/// Enough for all that one look at the rings yields.
const MOST_SPARES: usize = 64;

/// The main thread's end.
pub struct Returns(Sender<Vec<u8>>);

/// The drain thread's end.
pub struct Spares {
    inbox: Receiver<Vec<u8>>,
    /// The last is the likeliest to be in a cache.
    stack: Vec<Vec<u8>>,
}

pub fn pool() -> (Returns, Spares) {
    let (outbox, inbox) = mpsc::channel();
    (Returns(outbox), Spares { inbox, stack: Vec::new() })
}

impl Returns {
    pub fn give_back(&self, batch: Vec<u8>) {
        // This fails only once the thread has ended.
        let _ = self.0.send(batch);
    }

    /// Adds spares for up to `bytes`, whose pages are all there.
    pub fn stock_up(&self, bytes: usize) {
        for _ in 0..MOST_SPARES.min(bytes / BATCH_SIZE) {
            // Not zeros, which would be left to the kernel.
            self.give_back(vec![1; CAPACITY]);
        }
    }
}

impl Spares {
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
        returns.stock_up(4 * BATCH_SIZE);
        let mut batch = spares.take();
        assert!(batch.is_empty() && spares.stack.len() == 3);
        batch.push(7);
        let address = batch.as_ptr();
        returns.give_back(batch);
        let batch = spares.take();
        assert_eq!((batch.as_ptr(), batch.len()), (address, 0));
    }
}
