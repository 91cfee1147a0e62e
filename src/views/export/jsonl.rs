//! JSON Lines: one sample a line, each complete in itself. The manual has the schema.

use std::io::{self, Write};

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::format::{Encoding, Exporter};
use crate::base::json::{self, stream};
use crate::profile::{EventInfo, Frame, FrameId, Name, Profile, State, Tables, Waker};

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
    seconds: f64,
    cpu: Option<u32>,
    off_cpu: bool,
    state: &'a str,
    section: Option<&'a Name>,
    pid: i32,
    tid: i32,
    pid_reuses: u32,
    tid_reuses: u32,
    process: &'a Name,
    thread: &'a Name,
    #[serde(flatten)]
    block: Option<Block>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fields: Option<Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waker: Option<Value>,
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

    fn write(self, mut profile: Profile, out: &mut dyn Write) -> Result<()> {
        let options = &mut profile.options;
        (options.keep_sections, options.labels.section, options.thread_states) = (true, true, true);
        let mut frames: FxHashMap<FrameId, Box<RawValue>> = FxHashMap::default();
        let mut lost = Vec::new();
        profile.for_each(|tables, sample, details| {
            let (input, thread) = (&tables.inputs[sample.input], &tables[sample.thread]);
            let metadata = &input.metadata;
            let hit = match sample.is_off_cpu {
                true => metadata.events.iter().find(|it| it.is_sched_switch()),
                false => metadata.events.get(details.event),
            };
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
                seconds: sample.time.saturating_sub(input.start_time) as f64 / 1e9,
                cpu: sample.cpu,
                off_cpu: sample.is_off_cpu,
                state: details.wait.map_or(State::Running, |wait| wait.state).name(),
                section: tables[sample.labels].section.as_ref(),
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
                fields: hit.and_then(|event| fields(event, &details.raw)),
                waker: details.wait.and_then(|wait| wait.waker).map(|it| waker(&it, tables)),
                stack: stream(stack().map(|id| &frames[&id])),
            };
            Ok(json::write_line(&line, out)?)
        })?;
        Ok(())
    }
}

fn fields(event: &EventInfo, raw: &[u8]) -> Option<Map<String, Value>> {
    let fields = event.format.as_ref().filter(|_| event.has_fields())?.fields.iter();
    let own = fields.filter(|field| !field.name.starts_with("common_"));
    Some(own.map(|field| (field.name.clone(), json!(field.value(raw)))).collect())
}

fn waker(waker: &Waker, tables: &Tables) -> Value {
    let thread = waker.thread.map(|thread| &tables[thread]);
    let functions = tables.stacks.frames(waker.stack).map(|it| &tables.function_of(it).name);
    json!({
        "time": waker.time,
        "pid": thread.map(|it| it.pid.id),
        "tid": thread.map(|it| it.tid.id),
        "thread": thread.map(|it| &it.name),
        "functions": Vec::from_iter(functions),
    })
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
