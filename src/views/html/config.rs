//! What the HTML report holds.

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
}
