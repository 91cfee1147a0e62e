//! What is made of a recording: one file or folder for each view.

pub mod annotate;
pub mod browse;
pub mod debug_unwind;
pub mod diff;
pub mod dump;
pub mod export;
pub mod heap_snapshots;
pub mod html;
pub mod inject;
pub mod kmem;
pub mod latency;
pub mod report;
pub mod report_sample;
pub mod sched;
pub mod short_cells;
pub mod short_names;
mod web;
