//! The Gecko profile format, version 24, which the Firefox Profiler opens. Tables, categories and
//! names are those of the NDK's `gecko_profile_generator.py`.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::format::{Encoding, Exporter};
use crate::base::intern::{Handle, Interner, handle};
use crate::base::json::{self, stream};
use crate::base::values;
use crate::profile::{
    FunctionId, Gaps, Profile, Section, StackId, Tables, TaskId, Thread, ThreadId, UnknownName,
};

#[derive(clap::Args)]
pub struct Gecko {
    /// gecko: drop runs of up to this many samples with broken stacks
    #[arg(long, value_name = "SAMPLES", default_value_t = 3, value_parser = values::unsigned::<u64>)]
    remove_gaps: u64,

    /// gecko: make a track for each CPU, in place of each thread
    #[arg(long)]
    percpu_samples: bool,
}

#[derive(Clone, Copy)]
enum Category {
    User,
    Kernel,
    Native,
    Dex,
    Oat,
    OffCpu,
    /// Of markers. The viewer needs a grey one.
    Other,
    Jit,
}

/// The phase of a marker that has both its ends.
const INTERVAL: u8 = 1;

/// The name and colour of each [`Category`].
const CATEGORIES: [(&str, &str); 8] = [
    ("User", "yellow"),
    ("Kernel", "orange"),
    ("Native", "yellow"),
    ("DEX", "green"),
    ("OAT", "green"),
    ("Off-CPU", "blue"),
    ("Other", "grey"),
    ("JIT", "green"),
];

impl Category {
    fn of(function: &str, path: &str) -> Category {
        let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
        match (path, extension) {
            ("[kernel.kallsyms]", _) | (_, "ko") if function == "__schedule" => Category::OffCpu,
            ("[kernel.kallsyms]", _) | (_, "ko") => Category::Kernel,
            ("[JIT app cache]", _) => Category::Jit,
            (_, "so") => Category::Native,
            (_, "vdex" | "apk" | "jar") => Category::Dex,
            (_, "oat" | "odex") => Category::Oat,
            _ => Category::User,
        }
    }
}

handle! {
    /// A position in one of the file's lists.
    struct Row;
}

/// A sample, as little of it as has to be kept until the end.
struct Tick {
    time: u64,
    thread: ThreadId,
    stack: StackId,
}

#[derive(Serialize)]
struct Document<T> {
    #[serde(flatten)]
    head: Value,
    threads: T,
}

impl Exporter for Gecko {
    const NAME: &str = "gecko";
    const ABOUT: &str = "For the Firefox Profiler";
    const ENDINGS: &[&str] = &[".json"];
    const ENCODING: Encoding = Encoding::Text;

    fn write(self, mut profile: Profile, out: &mut dyn Write) -> Result<()> {
        profile.options.naming.unknown = UnknownName::Address;
        profile.options.keep_sections = !self.percpu_samples;
        // By input, and tid or CPU.
        let mut keys: Interner<Row, (usize, TaskId)> = Interner::default();
        let (mut ticks, mut gaps) = (Vec::new(), Gaps::new(self.remove_gaps));
        let tables = &profile.for_each(|tables, sample, _| {
            let is_memory = tables[sample.event].unit.is_memory();
            ensure!(
                !is_memory,
                "gecko weighs all samples alike, so it cannot show a heap; use pprof"
            );
            let no_cpu = "--percpu-samples needs each sample's CPU, which this input lacks";
            let id = match self.percpu_samples {
                true if sample.is_off_cpu => return Ok(()),
                true => TaskId::first(sample.cpu.context(no_cpu)?),
                false => tables[sample.thread].tid,
            };
            gaps.measure(sample.input, sample.thread, sample.stack, tables);
            let tick = Tick { time: sample.time, thread: sample.thread, stack: sample.stack };
            ticks.push((keys.intern((sample.input, id)), tick));
            Ok(())
        })?;
        ticks.retain(|(track, it)| {
            gaps.admit(keys[*track].0, it.thread, it.stack, tables).is_some()
        });
        gaps.tell_of_drops();
        ticks.sort_by_key(|&(track, _)| track);
        let mut sections: FxHashMap<Row, Vec<&Section>> = FxHashMap::default();
        for (number, input) in tables.inputs.iter().enumerate().filter(|_| !self.percpu_samples) {
            for section in &input.sections {
                sections
                    .entry(keys.intern((number, tables[section.thread].tid)))
                    .or_default()
                    .push(section);
            }
        }
        let mut rest = &ticks[..];
        let threads = keys.iter().filter_map(|(key, (_, id))| {
            let ticks = rest.split_off(..rest.partition_point(|it| it.0 == key))?;
            let sections = sections.remove(&key).unwrap_or_default();
            let owners = ticks.iter().map(|it| it.1.thread);
            let owner = || sections.first().map(|it| it.thread);
            let [first, last] =
                [owners.clone().next(), { owners }.next_back()].map(|it| it.or_else(owner));
            let (name, pid) = match self.percpu_samples {
                true => (format!("Cpu {id}"), first.and(Some(id.raw()))?),
                false => (tables[last?].name.to_string(), tables[first?].pid.raw()),
            };
            let mut track = Track { name, pid, tid: id.raw(), ..Track::default() };
            track.add(ticks, self.percpu_samples, tables);
            Some(track.into_thread(&sections, tables))
        });
        let head = json!({"libs": [], "pausedRanges": [], "processes": [], "meta": meta(tables)});
        Ok(json::write_line(&Document { head, threads: stream(threads) }, out)?)
    }
}

fn meta(tables: &Tables) -> Value {
    let metadata = &tables.inputs[0].metadata;
    let category =
        |(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]});
    let schema = tables.inputs.iter().any(|it| !it.sections.is_empty()).then(|| {
        json!({
            "name": "Section", "display": ["marker-chart", "marker-table", "timeline-overview"],
            "chartLabel": "{marker.data.title}", "tableLabel": "{marker.data.title}",
            "data": [{"key": "title", "label": "Title", "format": "string", "searchable": true}],
        })
    });
    json!({
        "version": 24, "interval": 1, "processType": 0, "stackwalk": 1, "debug": 0, "gcpoison": 0,
        "asyncstack": 1, "presymbolicated": true, "markerSchema": Vec::from_iter(schema), "shutdownTime": null,
        "startTime": metadata.timestamp().unwrap_or(0).saturating_mul(1000),
        "product": metadata.cmdline.as_ref().map(|it| it.to_str_lossy()).unwrap_or_default(),
        "abi": metadata.machine.as_deref().unwrap_or_default(),
        "device": metadata.meta.get("product_props"),
        "platform": metadata.meta.get("android_build_fingerprint"),
        "oscpu": metadata.meta.get("android_build_fingerprint"),
        "appBuildID": metadata.meta.get("app_versioncode"),
        "categories": CATEGORIES.map(category),
    })
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Frame {
    Function(FunctionId),
    /// On a CPU's track, the root of each stack tells whose it is.
    Thread(ThreadId),
}

/// What the format calls a thread. Each has tables of its own.
#[derive(Default)]
struct Track {
    name: String,
    pid: u32,
    tid: u32,
    frames: Interner<Row, Frame>,
    /// The caller's row here, and the frame's row.
    stacks: Interner<Row, (Option<Row>, Row)>,
    known: FxHashMap<(Option<ThreadId>, StackId), Row>,
    samples: Vec<(u64, Row)>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct GeckoThread {
    #[serde(flatten)]
    head: Value,
    samples: Table<(usize, f64, u8)>,
    stack_table: Table<(Option<usize>, usize, u8)>,
    frame_table: Table<Value>,
    string_table: Vec<String>,
}

#[derive(Serialize)]
struct Table<R> {
    schema: Value,
    data: Vec<R>,
}

fn table<R>(columns: &str, rows: impl IntoIterator<Item = R>) -> Table<R> {
    Table { schema: columns.split(' ').zip(0..).collect(), data: rows.into_iter().collect() }
}

impl Track {
    fn add(&mut self, ticks: &[(Row, Tick)], is_per_cpu: bool, tables: &Tables) {
        for (_, tick) in ticks {
            let stack = self.stack(is_per_cpu.then_some(tick.thread), tick.stack, tables);
            self.samples.extend(stack.map(|stack| (tick.time, stack)));
        }
        self.samples.sort_by_key(|&(time, _)| time);
    }

    fn stack(&mut self, root: Option<ThreadId>, mut id: StackId, tables: &Tables) -> Option<Row> {
        let mut new = Vec::new();
        let mut stack = loop {
            match (self.known.get(&(root, id)), tables.stacks.pop(id)) {
                (Some(&known), _) => break Some(known),
                (_, Some((caller, frame))) => new.push((std::mem::replace(&mut id, caller), frame)),
                _ => break root.map(|thread| self.push(None, Frame::Thread(thread))),
            }
        };
        for (id, frame) in new.into_iter().rev() {
            let callee = self.push(stack, Frame::Function(tables[frame].function));
            self.known.insert((root, id), callee);
            stack = Some(callee);
        }
        stack
    }

    fn push(&mut self, caller: Option<Row>, frame: Frame) -> Row {
        self.stacks.intern((caller, self.frames.intern(frame)))
    }

    fn into_thread(self, sections: &[&Section], tables: &Tables) -> GeckoThread {
        let describe = |(_, frame): (Row, &Frame)| match *frame {
            Frame::Function(id) => {
                let (name, path) = (&tables[id].name, &tables[tables[id].module].path);
                (format!("{name} (in {path})"), Category::of(name, path))
            }
            Frame::Thread(id) => {
                let Thread { pid, tid, name, process_name } = &tables[id];
                (format!("{name} tid {tid} (in {process_name} pid {pid})"), Category::User)
            }
        };
        let (mut string_table, categories): (Vec<_>, Vec<_>) =
            self.frames.iter().map(describe).unzip();
        let mut names = FxHashMap::default();
        let marker = |it: &&Section| {
            let name = *names.entry(it.name.clone()).or_insert_with(|| {
                string_table.push(it.name.to_string());
                string_table.len() - 1
            });
            let [start, end] = [it.time.start, it.time.end].map(|time| time as f64 / 1e6);
            let data = json!({"type": "Section", "title": it.title});
            json!([name, start, end, INTERVAL, Category::Other as u8, data])
        };
        let markers = Vec::from_iter(sections.iter().map(marker));
        let frame =
            |(text, category)| json!([text, false, 0, null, null, null, null, category as u8, 0]);
        GeckoThread {
            head: json!({
                "name": self.name, "pid": self.pid, "tid": self.tid,
                "processType": "default", "registerTime": 0, "unregisterTime": null,
                "markers": table("name startTime endTime phase category data", markers),
            }),
            samples: table(
                "stack time responsiveness",
                self.samples.iter().map(|&(time, stack)| (stack.index(), time as f64 / 1e6, 0)),
            ),
            stack_table: table(
                "prefix frame category",
                self.stacks
                    .iter()
                    .map(|(_, (caller, frame))| (caller.map(Row::index), frame.index(), 0)),
            ),
            frame_table: table(
                "location relevantForJS innerWindowID implementation optimizations line column category subcategory",
                categories.into_iter().enumerate().map(frame),
            ),
            string_table,
        }
    }
}
