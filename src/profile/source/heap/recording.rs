//! What a heap recording says about itself, and which part of it was chosen.

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::ledger::Ledger;
use super::options::{Metric, Options};
use super::snapshots::Snapshots;
use crate::formats::perfdata::Recording;
use crate::formats::perfdata::heap::{GAPS_KEY, INTERVAL_KEY};
use crate::profile::metadata::{EventInfo, Metadata};
use crate::profile::sample::Block;

pub struct Heap {
    pub sampling_interval: u64,
    /// One for each event.
    pub metrics: Vec<Metric>,
    pub snapshots: Snapshots,
    pub only_suspects: bool,
    pub(super) ledger: Ledger,
    /// When the most was held, if that is a metric.
    peak_time: Option<u64>,
    lifetime: u64,
    pub(super) wrappers: Vec<Regex>,
}

impl Heap {
    /// Puts the metrics in place of the events in `metadata`. `None` for any other kind of recording.
    pub fn open(
        recording: &Recording,
        options: &Options,
        metadata: &mut Metadata,
    ) -> Result<Option<Heap>> {
        let Some(interval) = recording.meta.get(INTERVAL_KEY) else { return Ok(None) };
        let name = &recording.name;
        ensure!(recording.events.len() == 1, "{name} is a heap recording with several events");
        let first = options.metric.unwrap_or(Metric::UnreleasedSize);
        ensure!(
            options.lifetime.is_none() || first.is_short_lived(),
            "--lifetime needs --metric short-lived-size or short-lived-count"
        );
        let ledger = Ledger::read(recording, first == Metric::Peak)?;
        let snapshots =
            Snapshots::choose(&ledger, options).with_context(|| format!("in {name}"))?;
        let others = Metric::USUAL.into_iter().filter(|&it| it != first && options.every_metric);
        let heap = Heap {
            sampling_interval: interval.parse().with_context(|| format!("{name} is damaged"))?,
            metrics: std::iter::once(first).chain(others).collect(),
            peak_time: (first == Metric::Peak)
                .then(|| ledger.peak_time(|time| snapshots.cover(time))),
            lifetime: options.lifetime.unwrap_or(1_000_000),
            wrappers: options.wrappers.clone(),
            snapshots,
            only_suspects: options.only_suspects,
            ledger,
        };
        let event = |it: &Metric| EventInfo {
            name: it.name().into(),
            unit: it.unit(),
            ..Default::default()
        };
        metadata.events = heap.metrics.iter().map(event).collect();
        metadata.warnings = warnings(recording, &heap.ledger);
        heap.describe(metadata);
        Ok(Some(heap))
    }

    /// Whether `metric` counts a block that was allocated at `time`.
    pub(super) fn counts(&self, metric: Metric, time: u64, block: &Block) -> bool {
        let is_held = block.freed > self.snapshots.shown_time();
        match metric {
            Metric::UnreleasedSize | Metric::UnreleasedCount => is_held,
            Metric::TotalSize | Metric::TotalCount => true,
            Metric::Peak => self
                .peak_time
                .is_some_and(|it| (time..block.freed.min(block.abandoned)).contains(&it)),
            Metric::ShortLivedSize | Metric::ShortLivedCount => {
                !is_held && block.freed.saturating_sub(time) <= self.lifetime
            }
        }
    }

    /// The RSS of the running processes at each snapshot, if it was recorded.
    pub fn resident_bytes(&self) -> Option<Vec<u64>> {
        self.ledger.resident_bytes(self.snapshots.all.iter().map(|&(time, _)| time))
    }

    fn describe(&self, Metadata { notes, selection, warnings, .. }: &mut Metadata) {
        notes.extend(warnings.iter().map(|warning| format!("Warning: {warning}")));
        notes.push(match self.sampling_interval {
            1 => "Sampling interval: 1 byte, so every block".into(),
            bytes => format!("Sampling interval: {bytes} bytes, so figures are estimates"),
        });
        let snapshots = &self.snapshots;
        selection.push(format!("Snapshot: {}", snapshots.describe(snapshots.shown)));
        if let Some([from, to]) =
            snapshots.between.map(|pair| pair.map(|it| snapshots.describe(it)))
        {
            selection.push(format!("Allocated between: {from} and {to}"));
        }
        if let Some(time) = self.peak_time {
            let seconds = time.saturating_sub(self.ledger.start) as f64 / 1e9;
            selection.push(format!("Peak: at {seconds:.3} s"));
        }
        if self.metrics[0].is_short_lived() {
            selection.push(format!("Short-lived: freed within {} ms", self.lifetime as f64 / 1e6));
        }
        if self.only_suspects {
            let (first, last) = snapshots.compared().into_inner();
            selection.push(format!(
                "Suspects: the stacks that grew at every snapshot from {first} to {last}"
            ));
        }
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
