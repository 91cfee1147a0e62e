//! A drop-in replacement for Android's CPU profiler, simpleperf, and the library behind it.
//!
//! | to | use |
//! |---|---|
//! | read samples with their names, sum them, or export them | [`Profile`] |
//! | read or write the records of a perf.data file | [`PerfData`] |
//! | name the addresses of an ELF file | [`Symbolizer`] |
//! | run any subcommand, `record` included | [`cli::main`] |
//!
//! ```
//! use simpleperf::{Key, Profile};
//!
//! # fn main() -> Result<(), simpleperf::Error> {
//! let profile = Profile::open("tests/recordings/arm64.data")?.threads("^clerk$")?;
//! let table = profile.aggregate(&[Key::Function])?;
//! let hottest = table.rows().next().unwrap();
//! assert_eq!(hottest.value(Key::Function).to_string(), "count");
//! # Ok(()) }
//! ```
//!
//! Warnings, such as of missing symbols, go to the [`log`] crate. Files are mapped into memory, so
//! one that shrinks while it is open raises `SIGBUS`; only [`cli::main`] installs a handler for that.

mod base;
mod capi;
pub mod cli;
#[cfg(perf_events)]
mod collect;
mod device;
// Without the library, nothing calls what takes its output.
#[cfg_attr(not(opencsd), allow(dead_code))]
mod etm;
mod events;
mod formats;
#[cfg(perf_events)]
mod live;
mod process;
mod profile;
mod symbols;
#[cfg(perf_events)]
mod sys;
mod unwind;
mod views;

pub use base::error::Error;
pub use formats::perfdata::api::{PerfData, Record, SampleRecord};
pub use profile::api::{Frame, Row, Sample, Samples, Table};
pub use profile::{Key, OffCpuMode, Profile, TaskId, Unit, Value};
pub use symbols::api::{Location, Symbolizer};
