//! Tests that run the `simpleperf` binary as its users do.

#[macro_use]
extern crate test_attribute;

mod harness;
mod runner;

#[cfg(perf_events)]
mod annotate;
#[cfg(perf_events)]
mod app;
#[cfg(perf_events)]
mod bad_input;
#[cfg(perf_events)]
mod cpu_usage;
#[cfg(unix)]
mod device;
mod diff;
mod export;
mod frame;
#[cfg(all(perf_events, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod heap;
#[cfg(perf_events)]
mod inject;
#[cfg(all(perf_events, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod latency;
mod layers;
#[cfg(perf_events)]
mod list;
#[cfg(perf_events)]
mod live;
#[cfg(unix)]
mod manual;
#[cfg(all(perf_events, target_arch = "x86_64"))]
mod older_kernels;
mod pipeline;
#[cfg(perf_events)]
mod record;
mod report;
#[cfg(unix)]
mod report_lib;
#[cfg(perf_events)]
mod series;
#[cfg(unix)]
mod snapshots;
mod spe;
#[cfg(perf_events)]
mod stat;
#[cfg(perf_events)]
mod terminal;
#[cfg(perf_events)]
mod tracepoints;
#[cfg(all(perf_events, target_arch = "x86_64"))]
mod unwind;

fn main() -> std::process::ExitCode {
    runner::run()
}
