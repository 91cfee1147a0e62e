//! Everything in the report that has a name, as JSON. `Header` in `page/data.js` is its schema.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::rc::Rc;

use serde_json::{Value, json};

use super::columns::{Frames, Row};
use super::config::Config;
use super::held::Held;
use super::samples::{Members, Samples, Timeline};
use crate::base::intern::{Handle, Interner};
use crate::base::json;
use crate::profile::heap::Heap;
use crate::profile::{EventId, FunctionId, Metadata, Module, ModuleId, Tables};
use crate::views::annotate::{Code, Line, Listing};
use crate::views::short_names::{short_names, without_namespace};

/// What a library's code is coloured as. The numbers are positions in the page's `KINDS`.
#[derive(Clone, Copy)]
enum Kind {
    Native = 0,
    Java = 1,
    System = 2,
    Kernel = 3,
    Unknown = 4,
}

pub struct Header<'a> {
    pub tables: &'a Tables,
    pub heaps: &'a [Option<Rc<Heap>>],
    pub samples: &'a Samples,
    pub timeline: &'a Timeline,
    pub held: &'a Held,
    pub frames: &'a Frames,
    pub code: &'a BTreeMap<FunctionId, Code>,
    pub config: &'a Config,
}

impl Header<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let &Header { tables, samples, timeline, frames, config, .. } = self;
        let events = self.events();
        let event =
            |&id: &EventId| json!({"name": tables[id].name, "unit": tables[id].unit.name()});
        let mut modules: Interner<Row, ModuleId> = Interner::default();
        let names = Vec::from_iter(frames.functions.iter().map(|(_, &id)| &*tables[id].name));
        let functions = frames.functions.iter().zip(short_names(&names));
        let functions = Value::from_iter(functions.map(|((_, &id), short)| {
            let (name, brief) = (&tables[id].name, without_namespace(&short));
            json::without_nulls(json!({
                "name": name,
                "short": (short != **name).then_some(&short),
                "namespace": (brief != short).then(|| short[..short.len() - brief.len()].encode_utf16().count()),
                "library": modules.intern(tables[id].module).index(),
            }))
        }));
        let kinds = kinds(tables);
        let library = |(_, &id): (_, &ModuleId)| json!({"path": tables[id].path, "kind": kinds[id.index()] as u8});
        let tracks = samples.tracks.iter().map(|(track, points)| {
            json!({
                "event": events.partition_point(|&event| event < track.event),
                "thread": track.thread.index(),
                "offCpu": track.is_off_cpu,
                "length": points.len(),
            })
        });
        let header = json!({
            "title": self.title(),
            "recordings": self.recordings(),
            "duration": timeline.duration,
            "tick": timeline.tick,
            "events": Value::from_iter(events.iter().map(event)),
            "processes": members(&samples.processes),
            "threads": members(&samples.threads),
            "libraries": Value::from_iter(modules.iter().map(library)),
            "functions": functions,
            "frameCount": frames.count(),
            "stackCount": frames.stack_count(),
            "tracks": Value::from_iter(tracks),
            "code": self.code(),
            "minFunctionShare": config.min_function_share.unwrap_or(0.0),
            "minChainShare": config.min_chain_share,
        });
        json::write(&header, out)
    }

    /// Those that have samples, in order, or else the first.
    fn events(&self) -> Vec<EventId> {
        let mut events: BTreeSet<_> = self.samples.tracks.keys().map(|track| track.event).collect();
        if events.is_empty() {
            events.extend(self.tables.shown_events.first());
        }
        events.into_iter().collect()
    }

    /// The app, or else the only process, or else the file.
    fn title(&self) -> &str {
        let processes = &self.samples.processes.all;
        let only_process = processes.iter().next().filter(|_| processes.len() == 1);
        self.tables.inputs.first().map_or("", |input| {
            let process = only_process.map(|(_, it)| &*it.name).filter(|&name| name != "unknown");
            let file = input.metadata.name.rsplit(['/', '\\']).next();
            input.metadata.meta.get("app_package_name").or(process).or(file).unwrap_or_default()
        })
    }

    fn recordings(&self) -> Value {
        let inputs = self.tables.inputs.iter().zip(self.heaps).enumerate();
        Value::from_iter(inputs.map(|(index, (input, heap))| {
            let metadata = &input.metadata;
            json!({
                "name": metadata.name,
                "start": self.timeline.starts[index],
                "timestamp": metadata.timestamp().unwrap_or(0),
                "samples": input.recorded_samples,
                "lost": input.lost_samples,
                "facts": Vec::from_iter(facts(metadata, heap.as_deref())),
                "heap": heap.as_ref().map(|heap| self.heap(index, heap)),
            })
        }))
    }

    fn heap(&self, input: usize, heap: &Heap) -> Value {
        let (start, end) = heap.snapshots.span();
        let earlier = heap.snapshots.all.iter().take(heap.snapshots.shown).skip(1);
        let snapshot = |(time, name): &(u64, String)| json!({"time": time - start, "name": name});
        json!({
            "length": end - start,
            "held": self.held.peaks(input, start, end),
            "snapshots": Value::from_iter(earlier.map(snapshot)),
            "warnings": self.tables.inputs[input].metadata.warnings,
        })
    }

    fn code(&self) -> Value {
        let line = |line: &Line| {
            let frames = Vec::from_iter(line.frames.iter().map(|&it| self.frames.of_listed(it)));
            json!([line.label, line.text, frames])
        };
        let listing = |it: &Listing| json!({"title": it.title, "lines": Value::from_iter(it.lines.iter().map(line))});
        Value::from_iter(self.frames.functions.iter().filter_map(|(row, function)| {
            let code = self.code.get(function)?;
            Some(json!({
                "func": row.index(),
                "source": Value::from_iter(code.source.iter().map(listing)),
                "assembly": Value::from_iter(code.assembly.iter().map(listing)),
            }))
        }))
    }
}

fn members(members: &Members) -> Value {
    Value::from_iter(members.all.iter().map(|(id, member)| {
        let id = match Vec::from_iter(&members.ids[&id])[..] {
            [id] => id.to_string(),
            ref ids => format!("×{}", ids.len()),
        };
        let process = member.process.map(Handle::index);
        json::without_nulls(json!({"name": member.name, "id": id, "process": process}))
    }))
}

fn facts(metadata: &Metadata, heap: Option<&Heap>) -> impl Iterator<Item = (&'static str, String)> {
    let meta = |key| metadata.meta.get(key).map(str::to_owned);
    let device =
        metadata.meta.get("product_props").map(|it| match Vec::from_iter(it.split(':'))[..] {
            [maker, model, name] => format!("{maker} {model} ({name})"),
            _ => it.to_owned(),
        });
    let events = Vec::from_iter(metadata.events.iter().map(|event| event.title())).join(", ");
    [
        ("Command", metadata.cmdline.as_ref().map(ToString::to_string)),
        ("Events", Some(events)),
        ("Sampling interval", heap.map(|heap| format!("{} B", heap.sampling_interval))),
        ("Snapshot", heap.map(|heap| heap.snapshots.describe(heap.snapshots.shown))),
        ("App", meta("app_package_name")),
        ("App type", meta("app_type")),
        ("Device", device),
        ("Architecture", metadata.arch.map(|arch| arch.name().to_owned())),
        ("Android", meta("android_version")),
        ("Build", meta("android_build_fingerprint")),
        ("Kernel", meta("kernel_version")),
        ("Clock", meta("clockid")),
        ("Recorder", meta("simpleperf_version")),
    ]
    .into_iter()
    .filter_map(|(label, value)| Some((label, value?)))
}

/// By module.
fn kinds(tables: &Tables) -> Vec<Kind> {
    const SYSTEM: [&str; 8] =
        ["/system", "/apex/", "/vendor/", "/product/", "/odm/", "/lib", "/usr/lib", "[vdso]"];
    let kind_of = |module: &Module| match &*module.path {
        "unknown" | "//anon" => Kind::Unknown,
        _ if module.is_java() => Kind::Java,
        path if SYSTEM.iter().any(|it| path.starts_with(it)) => Kind::System,
        _ => Kind::Native,
    };
    let mut kinds: Vec<Kind> = tables.modules.iter().map(kind_of).collect();
    for (_, frame) in tables.frames.iter().filter(|(_, frame)| frame.in_kernel) {
        let kind = &mut kinds[tables[frame.function].module.index()];
        if !matches!(kind, Kind::Unknown) {
            *kind = Kind::Kernel;
        }
    }
    kinds
}
