//! `report-sample`: each sample with its call chain, as text or as a trace for Android Studio.

mod protobuf;
mod sink;
mod text;

use std::io::Write;

use anyhow::Result;

use crate::formats::trace::{MetaInfo, Switch, Totals};
use crate::profile::{Gaps, Item, Profile, Reader, Sample};

pub use text::print_trace;

use sink::{BareSample, Sink};

/// Drops runs of up to `max_gap` samples with broken stacks.
pub fn write(
    profile: &Profile,
    as_protobuf: bool,
    max_gap: u64,
    out: &mut dyn Write,
) -> Result<()> {
    let reader = profile.reader()?;
    let metadata = reader.metadata();
    // With a mode, waits are weighed already.
    let has_waits = metadata.has_off_cpu_time() && profile.options.off_cpu.is_none();
    if has_waits {
        metadata.check_off_cpu_clock()?;
    }
    let events = metadata.events.iter().map(|event| event.name.clone()).collect();
    let mut meta = MetaInfo { events, trace_offcpu: Some(has_waits), ..MetaInfo::default() };
    for (key, value) in meta.entries() {
        *value = metadata.meta.get(key).map(str::to_owned);
    }
    let show_execution = profile.options.rewrite.java.mark_execution;
    if as_protobuf {
        write_to(protobuf::Sink::new(meta, show_execution, out)?, reader, max_gap)
    } else {
        write_to(text::Sink::new(meta, show_execution, out)?, reader, max_gap)
    }
}

/// The most items that are held in memory: 64 MiB. An input with more is read a second time.
const MOST_HELD: usize = 1 << 21;

/// What is written of an [`Item`].
#[derive(Clone, Copy)]
enum Entry {
    Sample(BareSample),
    Switch { tid: u32, time: u64, is_on: bool },
}

#[inline(always)]
fn next_entry(reader: &mut Reader) -> Result<Option<Entry>> {
    Ok(match reader.next_item()? {
        Some(Item::Sample(Sample { time, weight, thread, stack, .. })) => {
            let event = reader.details().event as u32;
            Some(Entry::Sample(BareSample { time, weight, thread, stack, event }))
        }
        Some(Item::Switch { tid, time, is_on }) => Some(Entry::Switch { tid, time, is_on }),
        None => None,
    })
}

fn write_to(mut sink: impl Sink, mut reader: Reader, max_gap: u64) -> Result<()> {
    // Whether a sample is dropped depends on those after it, so all are seen before any is written.
    let (mut gaps, mut held) = (Gaps::new(max_gap), Some(Vec::new()));
    while let Some(entry) = next_entry(&mut reader)? {
        if let Entry::Sample(sample) = entry {
            gaps.measure(0, sample.thread, sample.stack, reader.tables());
        }
        match &mut held {
            Some(held) if held.len() < MOST_HELD && reader.details().failure.is_none() => {
                held.push(entry)
            }
            _ => held = None,
        }
    }
    if held.is_none() {
        reader.rewind()?;
    }
    let (mut held, mut samples) = (held.map(Vec::into_iter), 0);
    loop {
        let entry = match &mut held {
            Some(held) => held.next(),
            None => next_entry(&mut reader)?,
        };
        match entry {
            Some(Entry::Sample(sample)) => {
                let tables = reader.tables();
                let Some(thread) = gaps.admit(0, sample.thread, sample.stack, tables) else {
                    continue;
                };
                // Joining may have mended what the unwinder could not.
                let failure = reader
                    .details()
                    .failure
                    .filter(|_| held.is_none() && !gaps.is_whole(sample.stack, tables));
                sink.sample(&BareSample { thread, ..sample }, failure, reader.resolver())?;
                samples += 1;
            }
            Some(Entry::Switch { tid, time, is_on }) => sink.switch(Switch { is_on, time, tid })?,
            None => break,
        }
    }
    gaps.tell_of_drops();
    let lost = reader.tables().inputs[0].lost_samples;
    sink.finish(Totals { samples, lost }, &gaps.threads(), reader.resolver())
}
