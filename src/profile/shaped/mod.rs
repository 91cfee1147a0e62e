//! Samples as flame graphs, exports and comparisons want them: from any number of recordings, with
//! Java stacks tidied, unwanted frames gone, thread pools joined and time off the CPU weighed.
//!
//! [`read`] yields small [`Sample`]s whose handles all belong to one [`Catalog`]. Equal things have
//! equal handles whichever input they came from, so a view sums by handle and names things last.

mod catalog;
mod off_cpu;
mod recorded;
mod shaper;
mod totals;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use regex_lite::Regex;

use super::heap::Block;
use super::{Addresses, Facts, Item, Options, Profile, StackId, Unwinding};
use crate::perfdata::SampleType;
use crate::progress::Progress;

pub use catalog::{
    Catalog, Event, EventId, Function, FunctionId, Input, Module, ModuleId, Place, PlaceId, Thread,
    ThreadId, Unit,
};
pub use off_cpu::OffCpuMode;
pub use recorded::Recorded;
pub use shaper::ThreadPool;
pub use totals::{Group, Sum, Totals};

use off_cpu::OffCpu;
use shaper::Shaper;

/// How to read and reshape samples.
#[derive(Clone, Default)]
pub struct Config {
    /// With [`Detail::Lines`](super::Detail) or more, places have a source and modules their binaries.
    pub options: Options,
    pub shows_art_frames: bool,
    /// Whether a compiled Java method stays apart from its interpreted self.
    pub keeps_jit_apart: bool,
    /// The name of the one event to keep. Every input must have it.
    pub only_event: Option<String>,
    /// Frames with a match in their function's name are dropped, and so is a sample left with none.
    pub removed_methods: Vec<Regex>,
    pub thread_pools: Vec<ThreadPool>,
    /// If given, every input must have been recorded with `--trace-offcpu`.
    pub off_cpu: Option<OffCpuMode>,
    /// For a view that writes to the terminal while it reads.
    pub hides_progress: bool,
}

/// One sample. Those off the CPU come when their wait ends, so times are only roughly in order.
#[derive(Clone, Copy)]
pub struct Sample {
    /// An index into [`Catalog::inputs`].
    pub input: usize,
    pub event: EventId,
    /// Nanoseconds, by the input's own clock.
    pub time: u64,
    /// How much of the event it stands for, in the event's [`Unit`].
    pub weight: u64,
    pub thread: ThreadId,
    /// In [`Catalog::stacks`], and never empty.
    pub stack: StackId,
    /// A protobuf trace does not say, nor by default does Linux perf.
    pub cpu: Option<u32>,
    /// Whether the thread was waiting from `time` on, for `weight` nanoseconds.
    pub is_off_cpu: bool,
    /// In a heap recording, the memory that it stands for.
    pub block: Option<Block>,
}

/// Calls `visit` with each sample of each of `inputs` in turn. Only one is open at a time.
pub fn read(
    inputs: &[PathBuf],
    config: &Config,
    mut visit: impl FnMut(&Catalog, &Sample) -> Result<()>,
) -> Result<Catalog> {
    read_all(inputs, config, false, &mut |catalog, sample, _| visit(catalog, sample))
}

/// Like [`read`], but slower, and also gives what only each sample's own record can tell.
pub fn read_in_full(
    inputs: &[PathBuf],
    config: &Config,
    mut visit: impl FnMut(&Catalog, &Sample, &Recorded) -> Result<()>,
) -> Result<Catalog> {
    read_all(inputs, config, true, &mut visit)
}

type Visit<'a> = dyn FnMut(&Catalog, &Sample, &Recorded) -> Result<()> + 'a;

fn read_all(
    inputs: &[PathBuf],
    config: &Config,
    in_full: bool,
    visit: &mut Visit,
) -> Result<Catalog> {
    let mut catalog = Catalog::default();
    for (index, path) in inputs.iter().enumerate() {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut progress = match inputs.len() {
            _ if config.hides_progress => Progress::default(),
            1 => Progress::start(format!("Reading {name}"), "samples"),
            count => Progress::start(format!("Reading {name} ({}/{count})", index + 1), "samples"),
        };
        let mut profile = Profile::open(path, config.options.clone())?;
        profile.parts().1.addresses = in_full.then(Vec::new);
        read_one(&mut profile, config, &mut catalog, &mut progress, visit)?;
        drop(progress);
        profile.warn_of_shortfalls();
    }
    Ok(catalog)
}

/// A sample that was taken as its thread left the CPU.
struct Wait {
    sample: Sample,
    recorded: Recorded,
    pid: u32,
    tid: u32,
}

fn read_one(
    profile: &mut Profile,
    config: &Config,
    catalog: &mut Catalog,
    progress: &mut Progress,
    visit: &mut Visit,
) -> Result<()> {
    let mut off_cpu = OffCpu::new(&profile.facts, config.off_cpu)?;
    let events = wanted_events(&profile.facts, config, &off_cpu, catalog)?;
    let mut attrs = profile.facts.events.iter().flat_map(|event| event.attr);
    let has_cpu = attrs.all(|attr| attr.sample_type.contains(SampleType::CPU));
    let input = catalog.inputs.len();
    catalog.inputs.push(Input {
        facts: profile.facts.clone(),
        lost_samples: 0,
        recorded_samples: 0,
    });

    let (mut shaper, mut recorded) = (Shaper::new(config), Recorded::default());
    profile.read(Addresses::UnwoundChain(Unwinding::BestEffort), |tables, item| {
        if let Some((Wait { sample, recorded, pid, tid }, weight)) = off_cpu.end_wait(&item) {
            // A new thread often waits before it names itself.
            let thread = match tables.processes.find(tid) {
                Some(thread) if thread.pid == pid => {
                    shaper.thread((pid, 0), tid, thread.name, tables, catalog)
                }
                _ => sample.thread,
            };
            visit(catalog, &Sample { weight, thread, ..sample }, &recorded)?;
        }
        let is_sample = matches!(item, Item::Sample(_) | Item::Filtered { .. });
        catalog.inputs[input].recorded_samples += u64::from(is_sample);
        match item {
            Item::Sample(taken) => {
                progress.step();
                let Some(event) = events[taken.event] else { return Ok(()) };
                let Some(stack) = shaper.stack(taken.frames, tables, catalog) else {
                    return Ok(());
                };
                recorded.fill(&taken, off_cpu.shown_event(taken.event), shaper.origins(), tables);
                let super::Sample { pid, tid, time, .. } = taken;
                let sample = Sample {
                    input,
                    event,
                    time,
                    weight: taken.period,
                    thread: shaper.thread(
                        (pid, taken.pid_reuses()),
                        tid,
                        taken.thread_name,
                        tables,
                        catalog,
                    ),
                    stack,
                    cpu: taken.record.filter(|_| has_cpu).map(|record| record.cpu),
                    is_off_cpu: off_cpu.is_wait(taken.event),
                    block: taken.block.copied(),
                };
                if sample.is_off_cpu {
                    let recorded = std::mem::take(&mut recorded);
                    off_cpu.begin_wait(tid, time, Wait { sample, recorded, pid, tid });
                } else {
                    visit(catalog, &sample, &recorded)?;
                }
            }
            Item::Lost(count) => {
                let lost = &mut catalog.inputs[input].lost_samples;
                *lost = lost.saturating_add(count);
            }
            Item::Formats(events) => catalog.inputs[input].facts.events = events.to_vec(),
            Item::Filtered { .. } | Item::Switch { .. } => {}
        }
        Ok(())
    })
}

/// For each event of an input, the one that its samples are shown under, if they are shown.
fn wanted_events(
    facts: &Facts,
    config: &Config,
    off_cpu: &OffCpu<Wait>,
    catalog: &mut Catalog,
) -> Result<Vec<Option<EventId>>> {
    let mut names = Vec::new();
    let events: Vec<_> = (0..facts.events.len())
        .map(|index| {
            let shown = off_cpu.shown_event(index);
            let name = facts.events[shown].name.as_str();
            names.extend((off_cpu.shows(index) && shown == index).then_some(name));
            let is_wanted = config.only_event.as_ref().is_none_or(|only| only == name);
            (off_cpu.shows(index) && is_wanted)
                .then(|| catalog.add_event(name, off_cpu.is_wait(shown)))
        })
        .collect();
    if let Some(only) = &config.only_event {
        let (name, names) = (&facts.name, names.join(", "));
        ensure!(events.iter().any(Option::is_some), "{name} has no event {only}; it has {names}");
    }
    Ok(events)
}
