//! Samples as flame graphs, exports and comparisons want them: from any number of recordings, with
//! Java stacks tidied, unwanted frames gone, thread pools joined and time off the CPU weighed.
//!
//! [`read`] yields small [`Sample`]s whose handles all belong to one [`Catalog`]. Equal things have
//! equal handles whichever input they came from, so a view sums by handle and names things last.

mod catalog;
mod off_cpu;
mod shaper;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use regex_lite::Regex;

use super::{Addresses, Item, Options, Profile, StackId, Unwinding};
use crate::progress::Progress;

pub use catalog::{
    Catalog, Event, EventId, Function, FunctionId, Input, Module, ModuleId, Place, PlaceId, Thread,
    ThreadId, Unit,
};
pub use off_cpu::OffCpuMode;
pub use shaper::ThreadPool;

use off_cpu::OffCpu;
use shaper::Shaper;

/// How to read and reshape samples.
#[derive(Clone, Default)]
pub struct Config {
    /// With [`Detail::Lines`](super::Detail) or more, places have a source and modules their binaries.
    pub options: Options,
    pub shows_art_frames: bool,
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
    pub cpu: Option<u32>,
    /// Whether the thread was waiting from `time` on, for `weight` nanoseconds.
    pub is_off_cpu: bool,
}

/// Calls `visit` with each sample of each of `inputs` in turn. Only one is open at a time.
pub fn read(
    inputs: &[PathBuf],
    config: &Config,
    mut visit: impl FnMut(&Catalog, &Sample) -> Result<()>,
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
        read_one(&mut profile, config, &mut catalog, &mut progress, &mut visit)?;
        drop(progress);
        profile.warn_of_missing_symbols();
    }
    Ok(catalog)
}

fn read_one(
    profile: &mut Profile,
    config: &Config,
    catalog: &mut Catalog,
    progress: &mut Progress,
    visit: &mut impl FnMut(&Catalog, &Sample) -> Result<()>,
) -> Result<()> {
    let facts = &profile.facts;
    ensure!(
        config.off_cpu.is_none() || facts.has_off_cpu_time(),
        "--trace-offcpu needs a recording made with --trace-offcpu, which {} is not",
        facts.name
    );
    let mut off_cpu = OffCpu::new(facts, config.off_cpu.unwrap_or_default())?;
    let events: Vec<EventId> = (0..facts.events.len())
        .map(|index| {
            let shown = off_cpu.shown_event(index);
            catalog.add_event(&facts.events[shown].name, off_cpu.is_wait(shown))
        })
        .collect();
    let input = catalog.inputs.len();
    catalog.inputs.push(Input { facts: facts.clone(), lost_samples: 0 });

    let mut shaper = Shaper::new(config);
    profile.read(Addresses::UnwoundChain(Unwinding::BestEffort), |tables, item| {
        if let Some((wait, weight)) = off_cpu.end_wait(&item) {
            let (sample, pid, tid): (Sample, u32, u32) = wait;
            // A new thread often waits before it names itself.
            let thread = match tables.processes.find(tid) {
                Some(thread) if thread.pid == pid => {
                    shaper.thread(pid, tid, thread.name, tables, catalog)
                }
                _ => sample.thread,
            };
            visit(catalog, &Sample { weight, thread, ..sample })?;
        }
        match item {
            Item::Sample(sample) if off_cpu.shows(sample.event) => {
                progress.step();
                let Some(stack) = shaper.stack(sample.frames, tables, catalog) else {
                    return Ok(());
                };
                let super::Sample { pid, tid, time, .. } = sample;
                let shaped = Sample {
                    input,
                    event: events[sample.event],
                    time,
                    weight: sample.period,
                    thread: shaper.thread(pid, tid, sample.thread_name, tables, catalog),
                    stack,
                    cpu: sample.record.map(|record| record.cpu),
                    is_off_cpu: off_cpu.is_wait(sample.event),
                };
                if shaped.is_off_cpu {
                    off_cpu.begin_wait(tid, time, (shaped, pid, tid));
                } else {
                    visit(catalog, &shaped)?;
                }
            }
            Item::Lost(count) => {
                let lost = &mut catalog.inputs[input].lost_samples;
                *lost = lost.saturating_add(count);
            }
            _ => {}
        }
        Ok(())
    })
}
