//! What a heap recording says about itself, and which part of it was chosen.

use anyhow::{Context, Result, ensure};

use super::ledger::Ledger;
use super::options::{Metric, Options};
use super::snapshots::Snapshots;
use crate::formats::perfdata::Recording;
use crate::formats::perfdata::heap::{GAPS_KEY, INTERVAL_KEY};
use crate::profile::metadata::{EventInfo, Metadata};

pub struct Heap {
    pub sampling_interval: u64,
    /// One for each event.
    pub metrics: Vec<Metric>,
    pub snapshots: Snapshots,
    pub only_suspects: bool,
    pub(super) ledger: Ledger,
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
        let ledger = Ledger::read(recording)?;
        let first = options.metric.unwrap_or(Metric::UnreleasedSize);
        let others = Metric::ALL.into_iter().filter(|&it| it != first && options.every_metric);
        let heap = Heap {
            sampling_interval: interval.parse().with_context(|| format!("{name} is damaged"))?,
            metrics: std::iter::once(first).chain(others).collect(),
            snapshots: Snapshots::choose(&ledger, options).with_context(|| format!("in {name}"))?,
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
