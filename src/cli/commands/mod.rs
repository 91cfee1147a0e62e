//! A file for each subcommand, which turns its arguments into a validated config and runs that.

pub mod annotate;
#[cfg(perf_events)]
pub mod api;
pub mod binary_cache;
#[cfg(perf_events)]
pub mod boot_record;
pub mod browse;
#[cfg(perf_events)]
pub mod cpu_usage;
pub mod debug_unwind;
pub mod device;
pub mod diff;
pub mod dump;
pub mod export;
pub mod heap;
#[cfg(perf_events)]
pub mod heap_record;
pub mod inject;
pub mod kmem;
pub mod latency;
#[cfg(perf_events)]
pub mod list;
#[cfg(perf_events)]
pub mod live;
pub mod manual;
pub mod merge;
#[cfg(perf_events)]
pub mod record;
pub mod report;
pub mod report_html;
pub mod report_sample;
#[cfg(perf_events)]
pub mod stat;
pub mod trace_sched;
