//! Tests that run the `simpleperf` binary as its users do.

mod harness;

#[cfg(all(perf_events, feature = "views"))]
mod annotate;
#[cfg(perf_events)]
mod app;
#[cfg(all(perf_events, feature = "views"))]
mod bad_input;
#[cfg(perf_events)]
mod cpu_usage;
#[cfg(all(unix, feature = "views"))]
mod device;
#[cfg(feature = "views")]
mod diff;
#[cfg(feature = "views")]
mod export;
mod frame;
#[cfg(all(perf_events, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod heap;
#[cfg(perf_events)]
mod inject;
mod layers;
#[cfg(perf_events)]
mod list;
#[cfg(perf_events)]
mod live;
#[cfg(all(unix, feature = "views"))]
mod manual;
#[cfg(perf_events)]
mod record;
mod report;
#[cfg(all(unix, feature = "views"))]
mod report_lib;
#[cfg(perf_events)]
mod stat;
#[cfg(perf_events)]
mod tracepoints;
#[cfg(all(perf_events, target_arch = "x86_64"))]
mod unwind;
