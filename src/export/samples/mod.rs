//! `report-sample`: each sample with its call chain, as text or as a trace for Android Studio.

mod gaps;
mod protobuf;
mod text;
mod trim;

use std::io::Write;

use anyhow::Result;

use crate::process::ThreadName;
use crate::profile::{
    Addresses, Execution, Facts, FrameId, Item, JavaFrames, Profile, Sample, Tables,
};
use crate::trace::MetaInfo;

pub use text::print_trace;

use gaps::Gaps;
use trim::Trimmer;

#[derive(Clone, Copy)]
pub struct Config {
    pub as_protobuf: bool,
    pub shows_callchain: bool,
    pub shows_art_frames: bool,
    pub shows_execution_type: bool,
    pub drops_unnamed_kernel: bool,
    /// The longest run of a thread's samples with broken chains that is dropped.
    pub max_gap: u64,
}

/// A sample as it is to be shown.
struct Shown<'a> {
    sample: &'a Sample<'a>,
    thread_name: ThreadName,
    /// Innermost first, and never empty.
    chain: &'a [(FrameId, Execution)],
    /// Whether the chain reaches the start of its thread.
    is_whole: bool,
}

/// One of the two output formats.
trait Sink {
    fn sample(&mut self, shown: &Shown, tables: &mut Tables) -> Result<()>;
    fn switch(&mut self, tid: u32, time: u64, is_on: bool) -> Result<()>;
    fn finish(self, samples: u64, lost: u64, gaps: &Gaps, tables: &mut Tables) -> Result<()>;
}

pub fn write(profile: &mut Profile, config: Config, out: &mut dyn Write) -> Result<()> {
    let facts = &profile.facts;
    facts.check_off_cpu_clock()?;
    let meta = meta_info(facts);
    if config.as_protobuf {
        write_to(protobuf::Sink::new(meta, config, out)?, profile, config)
    } else {
        write_to(text::Sink::new(meta, config, out)?, profile, config)
    }
}

fn meta_info(facts: &Facts) -> MetaInfo {
    let events = facts.events.iter().map(|event| event.name.clone()).collect();
    let mut meta =
        MetaInfo { events, trace_offcpu: Some(facts.has_off_cpu_time()), ..MetaInfo::default() };
    for (key, value) in meta.facts() {
        *value = facts.meta.get(key).map(str::to_owned);
    }
    meta
}

fn write_to(mut sink: impl Sink, profile: &mut Profile, config: Config) -> Result<()> {
    let drops_kernel =
        config.drops_unnamed_kernel && !profile.facts.meta.is_true("kernel_symbols_available");
    let addresses =
        if config.shows_callchain || drops_kernel { Addresses::Chain } else { Addresses::Sampled };
    let mut trimmer = Trimmer::new(config.shows_callchain, drops_kernel);

    // Whether a sample is dropped depends on those after it. Reading twice keeps the output in
    // time order without holding samples back.
    let mut gaps = Gaps::new(config.max_gap);
    profile.read(addresses, |tables, item| {
        if let Item::Sample(sample) = item
            && let Some((_, is_whole)) = trimmer.trim(sample.frames, tables)
        {
            gaps.measure(&sample, is_whole);
        }
        Ok(())
    })?;

    let (mut samples, mut lost) = (0, 0u64);
    let (mut java, mut chain) = (JavaFrames::new(config.shows_art_frames), Vec::new());
    profile.read(addresses, |tables, item| {
        match item {
            Item::Sample(ref sample) => {
                if let Some((frames, is_whole)) = trimmer.trim(sample.frames, tables)
                    && let Some(thread_name) = gaps.admit(sample, is_whole)
                {
                    samples += 1;
                    java.rewrite(tables, frames, &mut chain);
                    sink.sample(&Shown { sample, thread_name, chain: &chain, is_whole }, tables)?;
                }
            }
            Item::Switch { tid, time, is_on } => sink.switch(tid, time, is_on)?,
            Item::Filtered { .. } | Item::Formats(_) => {}
            Item::Lost(count) => lost = lost.saturating_add(count),
        }
        Ok(())
    })?;
    profile.warn_of_shortfalls();
    sink.finish(samples, lost, &gaps, profile.parts().1)
}
