//! A drop-in replacement for Android's CPU profiler, simpleperf.
//!
//! The product is the command line, which [`cli::main`] runs. `docs/architecture.md` shows the
//! modules behind it and the way data flows through them.

// Shared modules have parts that only the recorder, or only the views, make use of.
#![cfg_attr(not(all(perf_events, feature = "views")), allow(dead_code, unused_imports))]

#[cfg(feature = "views")]
mod annotate;
mod arch;
mod binary;
mod branch_list;
mod build_id;
mod bytes;
#[cfg(perf_events)]
mod collect;
mod cpu_list;
mod csv;
mod demangle;
#[cfg(feature = "views")]
mod device;
#[cfg(feature = "views")]
mod diff;
// Without the library, nothing calls what takes its output.
#[cfg_attr(not(feature = "opencsd"), allow(dead_code))]
mod etm;
mod events;
mod export;
mod inflate;
mod inject;
mod intern;
mod json;
#[cfg(perf_events)]
mod live;
mod perfdata;
mod process;
mod profile;
#[cfg(feature = "views")]
mod progress;
#[cfg(perf_events)]
mod record;
mod report;
#[cfg(feature = "views")]
mod report_lib;
mod sort;
mod staged_file;
#[cfg(perf_events)]
mod stat;
mod symbols;
#[cfg(perf_events)]
mod sys;
mod text;
mod trace;
mod unwind;
#[cfg(perf_events)]
mod usage;
mod zstd;

pub mod cli;
#[cfg(fuzzing)]
pub mod fuzzing;
