//! The pipeline as the crate's users see it: owned values in place of handles.

mod builder;
mod samples;
mod table;

pub use samples::{Frame, Sample, Samples};
pub use table::{Row, Table};
