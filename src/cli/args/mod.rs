//! Groups of options that several subcommands share.

#[cfg(perf_events)]
pub mod app;
#[cfg(perf_events)]
pub mod etm;
#[cfg(perf_events)]
pub mod off_cpu;
pub mod phone;
pub mod profile;
#[cfg(perf_events)]
pub mod sampling;
#[cfg(perf_events)]
pub mod sections;
#[cfg(perf_events)]
pub mod series;
#[cfg(perf_events)]
pub mod targets;
