//! The Gecko profile format, version 24, which the Firefox Profiler opens. Tables, categories and
//! names are those of the NDK's `gecko_profile_generator.py`.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;

use crate::intern::{Handle, Interner, handle};
use crate::json::{OrNull, Str, write_list};
use crate::profile::shaped::{self, Catalog, Config, FunctionId, Thread, ThreadId};
use crate::profile::{Facts, StackId};

#[derive(Clone, Copy)]
pub struct Style {
    /// Whether each CPU gets a track, in place of each thread.
    pub is_per_cpu: bool,
    /// The longest run of a track's samples with broken stacks that is dropped.
    pub max_gap: usize,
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

pub fn write(inputs: &[PathBuf], config: &Config, style: Style, out: &mut dyn Write) -> Result<()> {
    // By input, and tid or CPU.
    let mut keys: Interner<Row, (usize, u32)> = Interner::default();
    let mut tracks: Vec<Vec<Tick>> = Vec::new();
    let catalog = shaped::read(inputs, config, |catalog, sample| {
        let &shaped::Sample { input, time, thread, stack, .. } = sample;
        ensure!(
            sample.block.is_none(),
            "gecko weighs all samples alike, so it cannot show a heap; use pprof"
        );
        let id = match style.is_per_cpu {
            true if sample.is_off_cpu => return Ok(()),
            true => sample
                .cpu
                .context("--percpu-samples needs each sample's CPU, which this input lacks")?,
            false => catalog[thread].tid,
        };
        let track = keys.intern((input, id)).index();
        tracks.resize_with(keys.len(), Vec::new);
        tracks[track].push(Tick { time, thread, stack });
        Ok(())
    })?;

    write!(out, r#"{{"libs":[],"pausedRanges":[],"processes":[],"meta":"#)?;
    write_meta(&catalog.inputs.first().context("there is no input")?.facts, out)?;
    write!(out, r#","threads":["#)?;
    let (mut kept, mut all) = (0, 0);
    for ((_, &(_, id)), ticks) in keys.iter().zip(tracks) {
        let track = Track::new(&catalog, id, &ticks, style);
        if !track.samples.is_empty() {
            write!(out, "{}", if kept == 0 { "" } else { "," })?;
            track.write(&catalog, out)?;
        }
        (kept, all) = (kept + track.samples.len(), all + ticks.len());
    }
    if kept < all {
        let dropped = all - kept;
        log::info!(
            "dropped {dropped} of {all} samples for broken stacks; --remove-gaps 0 keeps them"
        );
    }
    Ok(writeln!(out, "]}}")?)
}

fn write_meta(facts: &Facts, out: &mut dyn Write) -> io::Result<()> {
    let text = |key| OrNull(facts.meta.get(key).map(Str));
    write!(
        out,
        r#"{{"version":24,"interval":1,"processType":0,"stackwalk":1,"debug":0,"gcpoison":0,"asyncstack":1,"presymbolicated":true,"markerSchema":[],"shutdownTime":null,"startTime":{},"product":{},"abi":{},"device":{},"platform":{build},"oscpu":{build},"appBuildID":{},"categories":"#,
        facts.timestamp().unwrap_or(0).saturating_mul(1000),
        Str(facts.cmdline.as_deref().unwrap_or_default()),
        Str(facts.machine.as_deref().unwrap_or_default()),
        text("product_props"),
        text("app_versioncode"),
        build = text("android_build_fingerprint"),
    )?;
    let category = |(name, colour)| {
        format!(r#"{{"name":"{name}","color":"{colour}","subcategories":["Other"]}}"#)
    };
    write_list(CATEGORIES.map(category), out)?;
    write!(out, "}}")
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Frame {
    Function(FunctionId),
    /// On a CPU's track, the root of each stack tells whose it is.
    Thread(ThreadId),
}

/// A row of the stack table, and whether that stack reaches the start of its thread.
#[derive(Clone, Copy)]
struct Stack {
    row: Row,
    is_whole: bool,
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
    known: FxHashMap<(Option<ThreadId>, StackId), Stack>,
    samples: Vec<(u64, Stack)>,
}

impl Track {
    /// `ticks` is not empty.
    fn new(catalog: &Catalog, id: u32, ticks: &[Tick], style: Style) -> Track {
        let (first, last) = (&catalog[ticks[0].thread], &catalog[ticks[ticks.len() - 1].thread]);
        let (name, pid) = match style.is_per_cpu {
            true => (format!("Cpu {id}"), id),
            false => (last.name.to_string(), first.pid),
        };
        let mut track = Track { name, pid, tid: id, ..Track::default() };
        let mut samples = Vec::with_capacity(ticks.len());
        for tick in ticks {
            let root = style.is_per_cpu.then_some(tick.thread);
            samples.extend(track.stack(catalog, root, tick.stack).map(|stack| (tick.time, stack)));
        }
        samples.sort_by_key(|&(time, _)| time);
        let runs = samples.chunk_by(|(_, a), (_, b)| a.is_whole == b.is_whole);
        let kept = runs.filter(|run| run[0].1.is_whole || run.len() > style.max_gap);
        Track { samples: kept.flatten().copied().collect(), ..track }
    }

    fn stack(
        &mut self,
        catalog: &Catalog,
        root: Option<ThreadId>,
        mut id: StackId,
    ) -> Option<Stack> {
        let mut new = Vec::new();
        let mut stack = loop {
            match (self.known.get(&(root, id)), catalog.stacks.pop(id)) {
                (Some(&known), _) => break Some(known),
                (_, Some((caller, place))) => new.push((std::mem::replace(&mut id, caller), place)),
                _ => break root.map(|thread| self.push(None, Frame::Thread(thread), false)),
            }
        };
        for (id, place) in new.into_iter().rev() {
            let is_start =
                matches!(&*catalog.function_of(place).name, "__libc_init" | "__start_thread");
            let callee = self.push(stack, Frame::Function(catalog[place].function), is_start);
            self.known.insert((root, id), callee);
            stack = Some(callee);
        }
        stack
    }

    fn push(&mut self, caller: Option<Stack>, frame: Frame, is_start: bool) -> Stack {
        let row = self.stacks.intern((caller.map(|it| it.row), self.frames.intern(frame)));
        Stack { row, is_whole: is_start || caller.is_some_and(|it| it.is_whole) }
    }

    fn write(&self, catalog: &Catalog, out: &mut dyn Write) -> io::Result<()> {
        let describe = |(_, frame): (Row, &Frame)| match *frame {
            Frame::Function(id) => {
                let (name, path) = (&catalog[id].name, &catalog[catalog[id].module].path);
                (format!("{name} (in {path})"), Category::of(name, path))
            }
            Frame::Thread(id) => {
                let Thread { pid, tid, name, process_name, .. } = &catalog[id];
                (format!("{name} tid {tid} (in {process_name} pid {pid})"), Category::User)
            }
        };
        let frames: Vec<(String, Category)> = self.frames.iter().map(describe).collect();
        let (name, Track { pid, tid, .. }) = (Str(&self.name), self);
        write!(
            out,
            r#"{{"name":{name},"pid":{pid},"tid":{tid},"processType":"default","registerTime":0,"unregisterTime":null"#
        )?;
        write_table("markers", "name startTime endTime phase category data", [""; 0], out)?;

        let sample = |&(time, stack): &(u64, Stack)| {
            format!("[{},{}.{:06},0]", stack.row.index(), time / 1_000_000, time % 1_000_000)
        };
        write_table("samples", "stack time responsiveness", self.samples.iter().map(sample), out)?;

        let stacks = self.stacks.iter().map(|(_, (caller, frame))| {
            format!("[{},{},0]", OrNull(caller.map(Row::index)), frame.index())
        });
        write_table("stackTable", "prefix frame category", stacks, out)?;

        let columns = "location relevantForJS innerWindowID implementation optimizations line column category subcategory";
        let rows = frames.iter().enumerate().map(|(text, &(_, category))| {
            format!("[{text},false,0,null,null,null,null,{},0]", category as u8)
        });
        write_table("frameTable", columns, rows, out)?;
        write!(out, r#","stringTable":"#)?;
        write_list(frames.iter().map(|(text, _)| Str(text)), out)?;
        write!(out, "}}")
    }
}

fn write_table(
    name: &str,
    columns: &str,
    rows: impl IntoIterator<Item = impl Display>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let columns =
        columns.split(' ').enumerate().map(|(index, name)| format!(r#""{name}":{index}"#));
    write!(out, r#","{name}":{{"schema":{{{}}},"data":"#, columns.collect::<Vec<_>>().join(","))?;
    write_list(rows, out)?;
    write!(out, "}}")
}
