//! A heap recording as a source. Each [`Metric`] that is asked for is an event, and a block is a
//! sample of those that count it at the chosen snapshot. So every view can show the heap.

mod allocator_frames;
mod blocks;
mod ledger;
mod options;
mod recording;
mod snapshots;
mod suspects;

pub(super) use blocks::HeapSource;
pub use options::{Metric, Options};
pub use recording::Heap;
