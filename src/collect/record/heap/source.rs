//! Where sampled blocks come from: the preloaded library, or probes.

use std::os::fd::BorrowedFd;

use anyhow::Result;

use crate::collect::record::summary::Summary;

/// Takes whole records that lie one after another.
pub type Take<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

pub trait Source {
    /// Begins to follow running processes. A command is followed from its `exec`.
    fn attach(&mut self, _pids: &[u32]) -> Result<()> {
        Ok(())
    }

    /// Readable when there is something to receive. A source without one is polled.
    fn as_fd(&self) -> Option<BorrowedFd<'_>>;

    /// Gives `take` the records that have come. Returns whether more may be waiting.
    fn receive(&mut self, take: Take) -> Result<bool>;

    /// Call it some times a second.
    fn check(&mut self) -> Result<()>;

    /// Stops following at `time`.
    fn stop(&mut self, time: u64) -> Result<()>;

    /// Gives `take` all that is left once it has stopped.
    fn finish(&mut self, take: Take) -> Result<()>;

    /// Adds what was lost to `summary`, and gives what was not followed, a sentence each.
    fn account(&self, summary: &mut Summary) -> Vec<String>;

    /// Says what to do about `summary`.
    fn advise(&self, summary: &Summary);
}
