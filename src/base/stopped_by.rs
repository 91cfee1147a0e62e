//! What ended a measurement. That decides whether its totals stand for a whole piece of work.

/// In order from the most whole run to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(not(perf_events), allow(dead_code, reason = "only the recorder stops"))]
pub enum StoppedBy {
    /// The command, or every target, ended.
    Exit,
    /// `--duration` ran out.
    Duration,
    /// A signal, a size limit, or anything else.
    Request,
}

impl StoppedBy {
    /// In a recording's `meta_info`.
    pub const KEY: &str = "stopped_by";

    pub fn name(self) -> &'static str {
        match self {
            StoppedBy::Exit => "exit",
            StoppedBy::Duration => "duration",
            StoppedBy::Request => "request",
        }
    }
}
