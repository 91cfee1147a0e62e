//! What `report` shows.

use crate::base::table::Style;
use crate::profile::{Depth, Key};

#[derive(Clone)]
pub struct Config {
    pub keys: Vec<Key>,
    /// The nanoseconds in a row of [`Key::Time`].
    pub time_slice: u64,
    /// Whether rows are the ends of branches, and not sampled addresses.
    pub show_branches: bool,
    /// Whether a function is also charged with what it calls.
    pub show_children: bool,
    pub graph: Option<Direction>,
    /// Whether to print a graph even when it is wholly part of another.
    pub repeat_graphs: bool,
    pub max_graph_depth: usize,
    /// The least share, in percent, for a row or a branch of a graph to be shown.
    pub percent_limit: f64,
    pub max_rows: usize,
    pub show_periods: bool,
    pub show_sample_count: bool,
    pub show_event_count: bool,
    /// Whether a table has its titles, and the lines above them.
    pub show_headings: bool,
    pub format: Format,
}

/// Which end of the chains is at the root of a graph.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    /// Each graph shows what its row calls.
    CallerFirst,
    /// Each graph shows what calls its row.
    CalleeFirst,
}

#[derive(Clone)]
pub enum Format {
    Table(Style),
    Json,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            keys: Key::DEFAULT.to_vec(),
            time_slice: Key::SLICE,
            show_branches: false,
            show_children: false,
            graph: None,
            repeat_graphs: false,
            max_graph_depth: usize::MAX,
            percent_limit: 0.0,
            max_rows: usize::MAX,
            show_periods: false,
            show_sample_count: false,
            show_event_count: false,
            show_headings: true,
            format: Format::Table(Style::Aligned),
        }
    }
}

impl Config {
    pub(super) fn depth(&self) -> Depth {
        match (self.show_branches, self.show_children || self.graph.is_some()) {
            (true, _) => Depth::Branches,
            (_, true) => Depth::Stack,
            _ => Depth::Leaf,
        }
    }
}
