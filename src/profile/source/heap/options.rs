//! What to take from a heap recording.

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
}

impl Metric {
    pub const ALL: [Metric; 4] =
        [Metric::UnreleasedSize, Metric::UnreleasedCount, Metric::TotalSize, Metric::TotalCount];

    pub fn name(self) -> &'static str {
        ["unreleased-size", "unreleased-count", "total-size", "total-count"][self as usize]
    }

    pub fn unit(self) -> Unit {
        match self {
            Metric::UnreleasedSize | Metric::TotalSize => Unit::HeapBytes,
            Metric::UnreleasedCount | Metric::TotalCount => Unit::HeapBlocks,
        }
    }

    pub fn is_total(self) -> bool {
        matches!(self, Metric::TotalSize | Metric::TotalCount)
    }
}

/// What to take from a heap recording. Snapshots go by their numbers or names.
#[derive(Clone, Default, PartialEq)]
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
}

impl Options {
    /// Whether the user asked for something that only a heap recording has.
    pub fn is_explicit(&self) -> bool {
        *self != Options { every_metric: self.every_metric, ..Options::default() }
    }
}
