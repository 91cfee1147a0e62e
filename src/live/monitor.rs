//! `monitor`: a line for each sample, and for each of its frames.

use std::fmt::Write as _;
use std::io::Write;

use anyhow::Result;

use crate::perfdata::SampleType;
use crate::profile::{EventInfo, FrameId, Sample, Tables};
use crate::record::View;

#[derive(Default)]
pub struct Monitor {
    events: Vec<EventInfo>,
    /// The lines since the last update.
    text: String,
    samples: u64,
}

/// `SYMBOL (PATH[+ADDRESS])`
fn place(frame: FrameId, tables: &mut Tables) -> String {
    let frame = tables[frame];
    let name = frame.symbol.map(|symbol| tables.symbol_name(symbol));
    let name = name.map_or("unknown", |name| &tables[name]);
    format!("{name} ({}[+{:x}])", tables.libraries[frame.library].path, frame.vaddr)
}

impl View for Monitor {
    fn begin(&mut self, events: Vec<EventInfo>) -> Result<()> {
        self.events = events;
        Ok(())
    }

    fn take(&mut self, tables: &mut Tables, sample: &Sample) {
        let (Some(record), Some(&sampled)) = (sample.record, sample.frames.first()) else { return };
        let event = &self.events[sample.event];
        self.samples += 1;
        let _ = writeln!(
            self.text,
            "sample name={} ip={:#x} symbol={} pid={} tid={} cpu={}",
            event.name,
            record.ip,
            place(sampled, tables),
            sample.pid,
            sample.tid,
            record.cpu
        );
        if event.attr.is_some_and(|attr| attr.sample_type.contains(SampleType::CALLCHAIN)) {
            for &frame in sample.frames {
                let _ = writeln!(self.text, "sample callchain {}", place(frame, tables));
            }
        }
    }

    fn update(&mut self, _: &mut Tables, _: u64, out: &mut dyn Write) -> Result<bool> {
        out.write_all(self.text.as_bytes())?;
        self.text.clear();
        out.flush()?;
        Ok(true)
    }

    fn finish(&mut self, tables: &mut Tables, lost: u64, out: &mut dyn Write) -> Result<()> {
        self.update(tables, lost, out)?;
        log::info!("Processed samples: {}", self.samples);
        if lost > 0 {
            log::warn!(
                "{lost} samples were lost; sample less often with -f or -c, or use `record`"
            );
        }
        Ok(())
    }
}
