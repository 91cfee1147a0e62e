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
    FunctionId, Gaps, Profile, StackId, Tables, TaskId, Thread, ThreadId, UnknownName,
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
    // The viewer needs a grey one at 6, which no frame has.
    Jit = 7,
}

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
        let threads = ticks.chunk_by(|a, b| a.0 == b.0).map(|ticks| {
            let id = keys[ticks[0].0].1.raw();
            Track::new(id, ticks, self.percpu_samples, tables).into_thread(tables)
        });
        let head = json!({"libs": [], "pausedRanges": [], "processes": [], "meta": meta(tables)});
        Ok(json::write_line(&Document { head, threads: stream(threads) }, out)?)
    }
}

fn meta(tables: &Tables) -> Value {
    let metadata = &tables.inputs[0].metadata;
    let category =
        |(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]});
    json!({
        "version": 24, "interval": 1, "processType": 0, "stackwalk": 1, "debug": 0, "gcpoison": 0,
        "asyncstack": 1, "presymbolicated": true, "markerSchema": [], "shutdownTime": null,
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
    /// `ticks` is not empty.
    fn new(id: u32, ticks: &[(Row, Tick)], is_per_cpu: bool, tables: &Tables) -> Track {
        let [first, last] = [0, ticks.len() - 1].map(|index| &tables[ticks[index].1.thread]);
        let (name, pid) = match is_per_cpu {
            true => (format!("Cpu {id}"), id),
            false => (last.name.to_string(), first.pid.raw()),
        };
        let mut track = Track { name, pid, tid: id, ..Track::default() };
        for (_, tick) in ticks {
            let stack = track.stack(is_per_cpu.then_some(tick.thread), tick.stack, tables);
            track.samples.extend(stack.map(|stack| (tick.time, stack)));
        }
        track.samples.sort_by_key(|&(time, _)| time);
        track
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

    fn into_thread(self, tables: &Tables) -> GeckoThread {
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
        let (string_table, categories): (_, Vec<_>) = self.frames.iter().map(describe).unzip();
        let frame =
            |(text, category)| json!([text, false, 0, null, null, null, null, category as u8, 0]);
        GeckoThread {
            head: json!({
                "name": self.name, "pid": self.pid, "tid": self.tid,
                "processType": "default", "registerTime": 0, "unregisterTime": null,
                "markers": table("name startTime endTime phase category data", [0; 0]),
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
