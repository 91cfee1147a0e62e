//! What the file says about the machine, the command and the events.

use std::time::SystemTime;

use anyhow::Result;

use super::{CallGraph, Config, Output};
use crate::collect::{Event, Targets};
use crate::events::TracingData;
use crate::formats::perfdata::{Feature, Features, MetaInfo};
use crate::sys::android::Android;
use crate::sys::{system, tracefs};
use crate::unwind::PAC_MASK_KEY;

/// The `meta_info` that is known from the start.
pub fn meta_info(
    config: &Config,
    output: &Output,
    events: &[&Event],
    has_kernel_symbols: bool,
) -> MetaInfo {
    let mut meta = MetaInfo(output.extra_meta.clone());
    // Readers take every comma for a separator, and `pmu/a=1,b=2/` has its own.
    let line = |event: &&Event| {
        format!(
            "{},{},{}",
            event.spec.event.name.replace(',', ";"),
            event.attr.kind,
            event.attr.config
        )
    };
    meta.set("event_type_info", events.iter().map(line).collect::<Vec<_>>().join("\n"));
    meta.set("simpleperf_version", env!("CARGO_PKG_VERSION"));
    meta.set("system_wide_collection", config.targets == Some(Targets::System));
    meta.set("trace_offcpu", config.sampling.off_cpu.is_some());
    meta.set("clockid", config.sampling.clock.name);
    meta.set("kernel_version", system::uname().release);
    meta.set("kernel_symbols_available", has_kernel_symbols);
    meta.set("timestamp", timestamp());
    config.sideband.keys().for_each(|key| meta.set(key, true));
    if config.trace.is_some() {
        // For `inject --exclude-perf`.
        meta.set("recording_process", std::process::id());
    }
    add_signature_mask(config.sampling.call_graph, &mut meta);
    meta
}

pub fn timestamp() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

/// Tells the unwinder which bits of a return address to ignore.
pub fn add_signature_mask(call_graph: Option<CallGraph>, meta: &mut MetaInfo) {
    if let (Some(CallGraph::Dwarf(_)), Some(mask)) = (call_graph, system::pointer_signature_mask())
    {
        meta.set(PAC_MASK_KEY, format!("{mask:#x}"));
    }
}

/// The other features that are known from the start.
pub fn features(config: &Config, output: &Output, events: &[&Event]) -> Features {
    let (mut features, uname) = (Features::default(), system::uname());
    features.set_string(Feature::OSRELEASE, &uname.release);
    features.set_string(Feature::ARCH, &uname.machine);
    features.set_cmdline(&output.cmdline);
    if config.sampling.branch_kinds != 0 {
        features.set(Feature::BRANCH_STACK, Vec::new());
    }
    match tracing_data(events) {
        Ok(Some(data)) => features.set(Feature::TRACING_DATA, data.encode()),
        Ok(None) => {}
        // An app may use tracepoints whose formats it may not read.
        Err(error) => log::debug!("leaving out the formats of tracepoints: {error:#}"),
    }
    features
}

pub fn tracing_data(events: &[&Event]) -> Result<Option<TracingData>> {
    let types = events.iter().map(|event| &event.spec.event);
    let names: Vec<&str> =
        types.filter(|it| it.is_tracepoint()).map(|it| it.name.as_str()).collect();
    (!names.is_empty())
        .then(|| {
            TracingData::gather(
                &tracefs::locate()?,
                &names,
                system::page_size() as u32,
                !Android::hides_kernel(),
            )
        })
        .transpose()
}
