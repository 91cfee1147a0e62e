//! `report-sample`: each sample with its call chain, as text or as a trace for Android Studio.

mod protobuf;
mod sink;
mod text;

use std::io::Write;

use anyhow::Result;

use crate::formats::trace::{MetaInfo, Totals};
use crate::profile::{Gaps, Item, Profile, Reader, Sample};

pub use text::print_trace;

use sink::Sink;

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

fn write_to(mut sink: impl Sink, mut reader: Reader, max_gap: u64) -> Result<()> {
    // Whether a sample is dropped depends on those after it. Reading twice keeps the output in
    // time order without holding samples back.
    let mut gaps = Gaps::new(max_gap);
    while let Some(sample) = reader.next_sample()? {
        gaps.measure(sample.input, sample.thread, sample.stack, reader.tables());
    }
    reader.rewind()?;
    let mut samples = 0;
    while let Some(item) = reader.next_item()? {
        match item {
            Item::Sample(sample) => {
                let Some(thread) =
                    gaps.admit(sample.input, sample.thread, sample.stack, reader.tables())
                else {
                    continue;
                };
                let details = reader.details();
                // Joining may have mended what the unwinder could not.
                let failure =
                    details.failure.filter(|_| !gaps.is_whole(sample.stack, reader.tables()));
                sink.sample(
                    &Sample { thread, ..sample },
                    details.event,
                    failure,
                    reader.resolver(),
                )?;
                samples += 1;
            }
            Item::Switch { tid, time, is_on } => {
                sink.switch(crate::formats::trace::Switch { is_on, time, tid })?
            }
        }
    }
    gaps.tell_of_drops();
    let lost = reader.tables().inputs[0].lost_samples;
    sink.finish(Totals { samples, lost }, &gaps.threads(), reader.resolver())
}
