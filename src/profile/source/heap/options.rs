//! What to take from a heap recording.

use regex::Regex;

use crate::profile::metadata::Unit;

/// What to add up.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Metric {
    /// The bytes that were allocated and not freed
    UnreleasedSize,
    /// The blocks that were allocated and not freed
    UnreleasedCount,
    /// The bytes that were allocated, freed or not
    TotalSize,
    /// The blocks that were allocated, freed or not
    TotalCount,
    /// The bytes that were held when the running processes held the most
    Peak,
    /// The bytes that were freed within --lifetime
    ShortLivedSize,
    /// The blocks that were freed within --lifetime
    ShortLivedCount,
}

impl Metric {
    /// Those that a view of every metric has, besides any that was asked for.
    pub const USUAL: [Metric; 4] =
        [Metric::UnreleasedSize, Metric::UnreleasedCount, Metric::TotalSize, Metric::TotalCount];

    pub fn name(self) -> &'static str {
        match self {
            Metric::UnreleasedSize => "unreleased-size",
            Metric::UnreleasedCount => "unreleased-count",
            Metric::TotalSize => "total-size",
            Metric::TotalCount => "total-count",
            Metric::Peak => "peak",
            Metric::ShortLivedSize => "short-lived-size",
            Metric::ShortLivedCount => "short-lived-count",
        }
    }

    pub fn unit(self) -> Unit {
        match self {
            Metric::UnreleasedCount | Metric::TotalCount | Metric::ShortLivedCount => {
                Unit::HeapBlocks
            }
            _ => Unit::HeapBytes,
        }
    }

    pub fn is_short_lived(self) -> bool {
        matches!(self, Metric::ShortLivedSize | Metric::ShortLivedCount)
    }
}

/// What to take from a heap recording. Snapshots go by their numbers or names.
#[derive(Clone, Default)]
pub struct Options {
    pub metric: Option<Metric>,
    /// Whether the view can show every metric, and so gets the others after that one.
    pub every_metric: bool,
    /// By default, the last.
    pub snapshot: Option<String>,
    /// Only the blocks that were allocated between these two.
    pub between: Option<[String; 2]>,
    /// Only the stacks that hold more at each snapshot than at the one before.
    pub only_suspects: bool,
    /// The most nanoseconds that a short-lived block lasts, if not a millisecond.
    pub lifetime: Option<u64>,
    /// The program's own wrappers of the allocator, whose callers are charged.
    pub wrappers: Vec<Regex>,
}

impl Options {
    /// Whether the user asked for something that only a heap recording has.
    pub fn is_explicit(&self) -> bool {
        let Options {
            metric,
            every_metric: _,
            snapshot,
            between,
            only_suspects,
            lifetime,
            wrappers,
        } = self;
        let given = [metric.is_some(), snapshot.is_some(), between.is_some(), lifetime.is_some()];
        given.contains(&true) || *only_suspects || !wrappers.is_empty()
    }
}
