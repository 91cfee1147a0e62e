//! `browse`: a profile on the whole terminal. `top` is its live mode.
//!
//! Samples are summed by stack once. A [`Browser`] folds those sums into rows and chains whenever
//! its scope changes, and its pages show them. Only a section, a stretch of time or other frames
//! take another reading.

mod browser;
mod calls;
mod canvas;
mod chrome;
mod cursor;
mod figures;
mod interact;
mod page;
mod pages;
mod recorded;
mod samples;
mod scope;
#[cfg(test)]
mod tests;
mod timeline;
mod tree;

#[cfg(perf_events)]
pub use browser::Browser;
pub use browser::Config;
pub use interact::browse;
#[cfg(perf_events)]
pub use samples::{Samples, ShownEvent};
