//! What can be counted: event names, modifiers, PMU tables and tracepoint formats.

#![cfg_attr(
    not(perf_events),
    allow(dead_code, unused_imports, reason = "only the recorder opens events")
)]

mod builtin;
mod catalog;
mod filter;
mod format;
mod pmu;
mod raw;
mod spec;
mod tracepoints;
mod tracing_data;

pub use self::{
    builtin::{all as builtin_events, builtin_name},
    catalog::Catalog,
    filter::Filter,
    format::{Field, FieldValue, Format},
    pmu::Pmu,
    raw::RawEvent,
    spec::{CpuScope, EventSpec, EventType, Modifiers, split_list},
    tracepoints::Tracepoints,
    tracing_data::TracingData,
};

/// The sorted names in a folder; none if it cannot be read.
fn entries(folder: &std::path::Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

/// A sentence that offers the known name nearest to a misspelt one, or nothing if none is near.
fn hint(misspelt: &str, known: impl IntoIterator<Item = String>) -> String {
    let misspelt = misspelt.to_lowercase();
    let distance = |name: &str| strsim::osa_distance(&misspelt, &name.to_lowercase());
    let nearest = known.into_iter().map(|name| (distance(&name), name)).min();
    let near = nearest.filter(|&(edits, _)| edits <= misspelt.len() / 3);
    near.map(|(_, name)| format!(" Did you mean '{name}'?")).unwrap_or_default()
}
