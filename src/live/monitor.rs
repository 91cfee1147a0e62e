//! `monitor`: a line for each sample, and for each of its frames.

use std::io::Write;

use anyhow::Result;
use bstr::{BString, ByteVec};

use crate::base::text::cat;
use crate::collect::record::{LiveSample, View};
use crate::formats::perfdata::SampleType;
use crate::profile::{EventInfo, FrameId, Resolver};

#[derive(Default)]
pub struct Monitor {
    events: Vec<EventInfo>,
    /// The lines since the last update.
    text: Vec<u8>,
    samples: u64,
}

/// `SYMBOL (PATH[+ADDRESS])`
fn place(frame: FrameId, resolver: &Resolver) -> BString {
    let tables = &resolver.tables;
    resolver.describe(
        frame,
        tables[frame].symbol.map_or(b"unknown", |_| tables.function_of(frame).name.raw()),
    )
}

impl View for Monitor {
    fn begin(&mut self, events: Vec<EventInfo>) -> Result<()> {
        self.events = events;
        Ok(())
    }

    fn take(&mut self, resolver: &Resolver, sample: &LiveSample) {
        let (record, Some(&sampled)) = (sample.record, sample.frames.first()) else { return };
        let event = &self.events[sample.event];
        self.samples += 1;
        self.text.push_str(cat![
            format!("sample name={} ip={:#x} symbol=", event.name, record.ip),
            place(sampled, resolver),
            format!(" pid={} tid={} cpu={}\n", record.pid, record.tid, record.cpu)
        ]);
        if event.attr.is_some_and(|attr| attr.sample_type.contains(SampleType::CALLCHAIN)) {
            for &frame in sample.frames {
                self.text.push_str(cat!["sample callchain ", place(frame, resolver), "\n"]);
            }
        }
    }

    fn update(&mut self, _: &mut Resolver, _: u64, out: &mut dyn Write) -> Result<bool> {
        out.write_all(&self.text)?;
        self.text.clear();
        out.flush()?;
        Ok(true)
    }

    fn finish(&mut self, resolver: &mut Resolver, lost: u64, out: &mut dyn Write) -> Result<()> {
        self.update(resolver, lost, out)?;
        log::info!("Processed samples: {}", self.samples);
        if lost > 0 {
            log::warn!(
                "{lost} samples were lost; sample less often with -f or -c, or use `record`"
            );
        }
        Ok(())
    }
}
