//! JSON Lines: one sample a line, each complete in itself. The manual has the schema.

use std::io::{self, Write};

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::format::{Encoding, Exporter};
use crate::base::json::{self, stream};
use crate::profile::{Frame, FrameId, Name, Profile, Tables};

#[derive(clap::Args)]
pub struct JsonLines {}

#[derive(Serialize)]
struct Line<'a, S> {
    recording: &'a str,
    recorded_at: Option<u64>,
    device: Option<&'a str>,
    android_version: Option<&'a str>,
    app: Option<&'a str>,
    app_version: Option<&'a str>,
    lost_samples: Option<u64>,
    event: &'a Name,
    unit: &'a str,
    weight: u64,
    time: u64,
    cpu: Option<u32>,
    off_cpu: bool,
    pid: i32,
    tid: i32,
    pid_reuses: u32,
    tid_reuses: u32,
    process: &'a Name,
    thread: &'a Name,
    #[serde(flatten)]
    block: Option<Block>,
    stack: S,
}

#[derive(Serialize)]
struct Block {
    size: u64,
    freed_at: Option<u64>,
}

impl Exporter for JsonLines {
    const NAME: &str = "jsonl";
    const ABOUT: &str = "One sample a line, for DuckDB and Spark";
    const ENDINGS: &[&str] = &[".jsonl", ".ndjson"];
    const ENCODING: Encoding = Encoding::Text;
    const STREAMS: bool = true;

    fn write(self, profile: Profile, out: &mut dyn Write) -> Result<()> {
        let mut frames: FxHashMap<FrameId, Box<RawValue>> = FxHashMap::default();
        let mut lost = Vec::new();
        profile.for_each(|tables, sample, details| {
            let (metadata, thread) =
                (&tables.inputs[sample.input].metadata, &tables[sample.thread]);
            lost.extend(
                tables.inputs[lost.len()..].iter().map(|it| it.metadata.meta.lost_samples()),
            );
            let stack = || tables.stacks.frames(sample.stack);
            for id in stack() {
                if let std::collections::hash_map::Entry::Vacant(entry) = frames.entry(id) {
                    entry.insert(frame(id, tables)?);
                }
            }
            let line = Line {
                recording: &metadata.name,
                recorded_at: metadata.timestamp(),
                device: metadata.meta.get("product_props"),
                android_version: metadata.meta.get("android_version"),
                app: metadata.meta.get("app_package_name"),
                app_version: metadata.meta.get("app_versioncode"),
                lost_samples: lost[sample.input],
                event: &tables[sample.event].name,
                unit: tables[sample.event].unit.name(),
                weight: sample.weight,
                time: sample.time,
                cpu: sample.cpu,
                off_cpu: sample.is_off_cpu,
                pid: thread.pid.id,
                tid: thread.tid.id,
                pid_reuses: thread.pid.reuses,
                tid_reuses: thread.tid.reuses,
                process: &thread.process_name,
                thread: &thread.name,
                block: details.block.map(|it| Block {
                    size: it.size,
                    freed_at: Some(it.freed).filter(|&time| time != u64::MAX),
                }),
                stack: stream(stack().map(|id| &frames[&id])),
            };
            Ok(json::write_line(&line, out)?)
        })?;
        Ok(())
    }
}

fn frame(id: FrameId, tables: &Tables) -> io::Result<Box<RawValue>> {
    let (Frame { vaddr, source, inlined_into, in_kernel, .. }, module) =
        (&tables[id], tables.module_of(id));
    json::to_raw(&json!({
        "function": tables.function_of(id).name,
        "library": module.path,
        "build_id": module.build_id.map(|id| id.unpadded()),
        // As text: the kernel's fit neither a double nor a signed 64-bit integer.
        "address": format!("{vaddr:#x}"),
        "kernel": in_kernel,
        "inlined": inlined_into.is_some(),
        "file": source.as_ref().map(|(file, _)| file),
        "line": source.as_ref().map(|(_, line)| line),
    }))
}
