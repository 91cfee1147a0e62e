//! What the two output formats have in common.

use std::io;

use anyhow::Result;

use crate::formats::trace::{Switch, Totals};
use crate::profile::{Resolver, Sample, ThreadId, UnwindFailure};

pub trait Sink {
    /// `event` is an index into the input's events.
    fn sample(
        &mut self,
        sample: &Sample,
        event: usize,
        failure: Option<UnwindFailure>,
        resolver: &Resolver,
    ) -> io::Result<()>;
    fn switch(&mut self, switch: Switch) -> io::Result<()>;
    fn finish(self, totals: Totals, threads: &[ThreadId], resolver: &Resolver) -> Result<()>;
}
