//! What the HTML report holds.

use serde::Serialize;

use crate::views::annotate;

#[derive(Default)]
pub struct Config {
    pub annotation: annotate::Config,
    /// Whether processes of one name are shown as one, and so their threads of one name.
    pub join_namesakes: bool,
    /// Functions below this share of the samples are neither in the table nor annotated.
    pub min_function_share: Option<f64>,
    /// Call chains below this share of a flame graph's root are not drawn.
    pub min_chain_share: f64,
    /// Given if the inputs are the runs of two builds.
    pub comparison: Option<Sides>,
}

/// What the page needs to compare any selection as `diff` compares the whole.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sides {
    pub names: [String; 2],
    #[serde(skip)]
    pub notes: Vec<String>,
    pub by_shares: bool,
    pub is_per_second: bool,
    pub is_memory: bool,
    /// Whether functions of one name stay apart if their libraries' file names differ.
    #[serde(skip)]
    pub splits_libraries: bool,
    /// By input.
    pub runs: Vec<ComparedRun>,
    /// Those that every run has. The page has no others.
    pub events: Vec<ComparedEvent>,
}

#[derive(Serialize)]
pub struct ComparedRun {
    /// 0 for the base, and 1 for the new side.
    pub side: usize,
    /// What turns its weights into costs.
    pub scale: f64,
}

/// The critical values for an event's total, for a row and for a box of the flame graph, each by
/// degrees of freedom.
#[derive(Serialize)]
pub struct ComparedEvent {
    pub name: String,
    pub total: Vec<f64>,
    pub row: Vec<f64>,
    pub frame: Vec<f64>,
}

impl Config {
    pub(super) fn shows_event(&self, name: &str) -> bool {
        self.comparison.as_ref().is_none_or(|it| it.events.iter().any(|it| it.name == name))
    }
}
