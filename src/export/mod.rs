//! Views of a profile for other programs to read: browsers, other profilers and databases.

#[cfg(feature = "views")]
pub mod flamegraph;
#[cfg(feature = "views")]
pub mod folded;
#[cfg(feature = "views")]
pub mod gecko;
#[cfg(feature = "views")]
pub mod html;
#[cfg(feature = "views")]
pub mod jsonl;
#[cfg(feature = "views")]
pub mod perf_script;
#[cfg(feature = "views")]
pub mod pprof;
pub mod samples;
