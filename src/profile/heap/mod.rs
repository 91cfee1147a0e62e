//! A heap recording as a profile. Each [`Metric`] that is asked for is an event, and a block is a
//! sample of those that count it at the chosen snapshot. So every view can show the heap.

mod allocator_frames;
mod ledger;
mod snapshots;
mod suspects;

use anyhow::{Context, Result, ensure};

use super::{EventInfo, Item, Sample, Tables};
use crate::perfdata::Recording;
use crate::perfdata::heap::{Allocation, GAPS_KEY, INTERVAL_KEY};

use allocator_frames::AllocatorFrames;
use ledger::Ledger;
use suspects::Suspects;

pub use snapshots::Snapshots;

/// What to add up.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Metric {
    /// The bytes that were allocated and not freed
    UnreleasedSize,
    /// The blocks that were allocated and not freed
    UnreleasedCount,
    /// The bytes that were allocated, freed or not
    TotalSize,
    /// The blocks that were allocated, freed or not
    TotalCount,
}

impl Metric {
    pub const ALL: [Metric; 4] =
        [Metric::UnreleasedSize, Metric::UnreleasedCount, Metric::TotalSize, Metric::TotalCount];

    pub fn name(self) -> &'static str {
        ["unreleased-size", "unreleased-count", "total-size", "total-count"][self as usize]
    }

    pub fn is_size(self) -> bool {
        matches!(self, Metric::UnreleasedSize | Metric::TotalSize)
    }

    pub fn is_total(self) -> bool {
        matches!(self, Metric::TotalSize | Metric::TotalCount)
    }
}

/// What to take from a heap recording. Snapshots go by their numbers or names.
#[derive(Clone, Default, PartialEq)]
pub struct Choice {
    pub metric: Option<Metric>,
    /// Whether the view can show every metric, and so gets the others after that one.
    pub takes_every_metric: bool,
    /// By default, the last.
    pub snapshot: Option<String>,
    /// Only the blocks that were allocated between these two.
    pub between: Option<[String; 2]>,
    /// Only the stacks that hold more at each snapshot than at the one before.
    pub only_suspects: bool,
}

impl Choice {
    /// Whether the user asked for something that only a heap recording has.
    pub(super) fn is_explicit(&self) -> bool {
        *self != Choice { takes_every_metric: self.takes_every_metric, ..Choice::default() }
    }
}

/// What a heap recording says about itself, and which part of it was chosen.
#[derive(Clone)]
pub struct HeapFacts {
    pub sampling_interval: u64,
    /// One for each event.
    pub metrics: Vec<Metric>,
    pub snapshots: Snapshots,
    pub only_suspects: bool,
    /// Why its figures may be wrong, a sentence each.
    pub warnings: Vec<String>,
}

/// What a sample stands for.
#[derive(Clone, Copy)]
pub struct Block {
    /// The size of the one block that was sampled.
    pub size: u64,
    /// The chance that it had of that.
    pub chance: f64,
    pub bytes: u64,
    pub count: u64,
    /// When it was freed, or else the greatest time.
    pub freed: u64,
    /// Likewise, when its process exited or began another program.
    pub abandoned: u64,
    /// How many earlier processes had the same pid.
    pub pid_reuses: u32,
}

pub type Visit<'a> = dyn FnMut(&mut Tables, Item) -> Result<()> + 'a;

pub(super) struct Heap {
    pub facts: HeapFacts,
    ledger: Ledger,
}

impl Heap {
    /// `None` for any other kind of recording.
    pub fn open(recording: &Recording, choice: &Choice) -> Result<Option<Heap>> {
        let Some(interval) = recording.meta.get(INTERVAL_KEY) else { return Ok(None) };
        let name = &recording.name;
        ensure!(recording.events.len() == 1, "{name} is a heap recording with several events");
        let ledger = Ledger::read(recording)?;
        let first = choice.metric.unwrap_or(Metric::UnreleasedSize);
        let others = Metric::ALL.into_iter().filter(|&it| it != first && choice.takes_every_metric);
        let metrics = std::iter::once(first).chain(others).collect();
        let facts = HeapFacts {
            sampling_interval: interval.parse().with_context(|| format!("{name} is damaged"))?,
            metrics,
            snapshots: Snapshots::choose(&ledger, choice).with_context(|| format!("in {name}"))?,
            only_suspects: choice.only_suspects,
            warnings: warnings(recording, &ledger),
        };
        facts.warnings.iter().for_each(|warning| log::warn!("{name}: {warning}"));
        Ok(Some(Heap { facts, ledger }))
    }

    pub fn events(&self) -> Vec<EventInfo> {
        let event =
            |metric: &Metric| EventInfo { name: metric.name().into(), ..Default::default() };
        self.facts.metrics.iter().map(event).collect()
    }

    /// Turns the items that `source` gives, with whole chains, into those of the chosen metrics.
    pub fn read(
        &self,
        source: &mut dyn FnMut(&mut Visit) -> Result<()>,
        visit: &mut Visit,
    ) -> Result<()> {
        let snapshots = &self.facts.snapshots;
        let mut suspects = self.facts.only_suspects.then(|| Suspects::new(snapshots));
        if let Some(suspects) = &mut suspects {
            self.read_blocks(source, &mut |_, item| {
                if let Item::Sample(sample) = item {
                    suspects.add(&sample);
                }
                Ok(())
            })?;
        }
        self.read_blocks(source, &mut |tables, item| {
            let Item::Sample(sample @ Sample { block: Some(block), .. }) = item else {
                return visit(tables, item);
            };
            let is_chosen = snapshots.cover(sample.time)
                && suspects.as_mut().is_none_or(|suspects| suspects.include(&sample));
            let is_held = block.freed > snapshots.shown_time();
            for (event, metric) in self.facts.metrics.iter().enumerate() {
                if is_chosen && (is_held || metric.is_total()) {
                    let period = if metric.is_size() { block.bytes } else { block.count };
                    visit(tables, Item::Sample(Sample { event, period, ..sample }))?;
                }
            }
            Ok(())
        })
    }

    /// Gives each sample its block, and takes the allocator's frames off its stack.
    fn read_blocks(
        &self,
        source: &mut dyn FnMut(&mut Visit) -> Result<()>,
        visit: &mut Visit,
    ) -> Result<()> {
        let (mut numbers, mut allocator_frames) = (0.., AllocatorFrames::default());
        source(&mut |tables, item| match item {
            Item::Sample(sample) => {
                let raw = sample.record.map_or(&[][..], |record| record.raw);
                let Allocation { size, count } =
                    Allocation::parse(raw).context("a heap sample is damaged")?;
                let (abandoned, pid_reuses) = self.ledger.process(sample.pid, sample.time);
                let block = Block {
                    size,
                    chance: (size.max(1) as f64 / self.facts.sampling_interval as f64).min(1.0),
                    bytes: sample.period,
                    count: count.into(),
                    freed: self.ledger.freed(numbers.next().unwrap_or_default()),
                    abandoned,
                    pid_reuses,
                };
                if sample.time < self.ledger.start {
                    return Ok(());
                }
                let skipped = allocator_frames.count(sample.frames, tables);
                tables.addresses.iter_mut().for_each(|addresses| _ = addresses.drain(..skipped));
                let frames = &sample.frames[skipped..];
                visit(tables, Item::Sample(Sample { frames, block: Some(&block), ..sample }))
            }
            Item::Filtered { .. } => {
                numbers.next();
                visit(tables, item)
            }
            _ => visit(tables, item),
        })
    }
}

fn warnings(recording: &Recording, ledger: &Ledger) -> Vec<String> {
    let mut warnings = Vec::new();
    if ledger.stop.is_none() {
        warnings.push("the recording is unfinished, so blocks freed late look unreleased".into());
    }
    if let lost @ 1.. = ledger.lost {
        warnings.push(format!(
            "{lost} records were lost: allocations are missing, and a lost free looks like a leak"
        ));
    }
    if let dropped @ 1.. = recording.meta.dropped_samples() {
        warnings.push(format!("{dropped} sampled blocks were dropped, so the figures are too low"));
    }
    if let cut @ 1.. = recording.meta.record_stat("userspace_truncated_stack_samples") {
        warnings
            .push(format!("{cut} stacks were cut short to keep up, and may lack outer callers"));
    }
    warnings.extend(recording.meta.get(GAPS_KEY).into_iter().flat_map(str::lines).map(Into::into));
    warnings
}
