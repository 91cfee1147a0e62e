//! What the two output formats have in common.

use std::io;

use anyhow::Result;

use crate::formats::trace::{Switch, Totals};
use crate::profile::{Resolver, StackId, ThreadId, UnwindFailure};

/// What they show of a sample.
#[derive(Clone, Copy)]
pub struct BareSample {
    pub time: u64,
    pub weight: u64,
    pub thread: ThreadId,
    pub stack: StackId,
    /// An index into the input's events.
    pub event: u32,
}

pub trait Sink {
    fn sample(
        &mut self,
        sample: &BareSample,
        failure: Option<UnwindFailure>,
        resolver: &Resolver,
    ) -> io::Result<()>;
    fn switch(&mut self, switch: Switch) -> io::Result<()>;
    fn finish(self, totals: Totals, threads: &[ThreadId], resolver: &Resolver) -> Result<()>;
}
