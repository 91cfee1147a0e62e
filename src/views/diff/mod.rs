//! Comparing two builds: each side is a recording, a result of `stat`, or a folder of either.

mod calls;
mod costs;
mod counts;
mod graph;
mod markdown;
mod page;
mod pair;
mod print;
mod recordings;
mod runs;
mod statistics;
mod verdict;

use anyhow::{Result, bail};
use bstr::BString;

use crate::base::table::Style;
use crate::profile::{EventId, Key, RowId, Sum, Totals, Unit};

use costs::Costs;
pub use counts::Counts;
pub use pair::Pair;
pub use recordings::file_names;
pub use runs::{Basis, files};
use statistics::Change;

/// The keys whose values mean the same in another run.
pub const KEYS: [Key; 5] = [Key::Thread, Key::Library, Key::Function, Key::File, Key::Line];

pub enum Format {
    Table(Style),
    Json,
    Markdown,
}

pub struct Config {
    /// What to call the base and the new side.
    pub names: [String; 2],
    /// Some of [`KEYS`].
    pub keys: Vec<Key>,
    pub show_children: bool,
    /// Rows below this share on both sides are not printed. They are still judged.
    pub percent_limit: f64,
    pub by_shares: bool,
    pub basis: Option<Basis>,
    pub fail_above: Option<f64>,
    pub format: Format,
}

struct Row {
    id: RowId,
    /// One for each key.
    names: Vec<BString>,
    /// Over all runs of each side.
    sums: [Sum; 2],
    share: Change,
    cost: Change,
    /// Whether it grew only by code that was renamed, inlined or moved.
    has_only_moved: bool,
}

/// The call path, outermost first, that explains most of a regression.
struct Cause {
    path: Vec<String>,
    change: Change,
}

/// One event. Its rows have the real changes first, and among those the largest.
struct Section {
    event: String,
    unit: Unit,
    sums: [Sum; 2],
    total: Change,
    rows: Vec<Row>,
    cause: Option<Cause>,
}

pub struct Comparison<'a> {
    config: &'a Config,
    /// Empty for counts.
    keys: &'a [Key],
    basis: Basis,
    /// Why costs cannot be compared, if they cannot.
    obstacle: Option<String>,
    by_shares: bool,
    /// False if only shares or some functions were asked about.
    gates_totals: bool,
    runs: [usize; 2],
    lost_samples: [u64; 2],
    warnings: Vec<String>,
    /// Never empty.
    sections: Vec<Section>,
    /// Of recordings: all samples, and the first section's event and costs.
    samples: Option<(Totals, EventId, Costs)>,
}

impl<'a> Comparison<'a> {
    fn new(
        config: &'a Config,
        keys: &'a [Key],
        basis: Basis,
        obstacle: Option<String>,
    ) -> Result<Self> {
        if let (Some(obstacle), Some(_), false) = (&obstacle, config.fail_above, config.by_shares) {
            bail!("costs cannot be compared, since {obstacle}; record again, or gate on --shares");
        }
        let by_shares = config.by_shares || obstacle.is_some();
        Ok(Comparison {
            config,
            keys,
            basis,
            obstacle,
            by_shares,
            gates_totals: !by_shares,
            runs: [0; 2],
            lost_samples: [0; 2],
            warnings: Vec::new(),
            sections: Vec::new(),
            samples: None,
        })
    }

    /// What `row` is judged by.
    fn change(&self, row: &Row) -> Change {
        if self.by_shares { row.share } else { row.cost }
    }

    fn has_single_runs(&self) -> bool {
        self.runs == [1, 1]
    }
}
