//! The records of the last few seconds.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::dumps::{Dumps, FlightPlan};
use super::prologue::Prologue;
use crate::formats::perfdata::extension::{Loss, Section};
use crate::formats::perfdata::{
    Attr, Extension, RawRecord, Record, RecordHeader, SampleId, Writer, kind,
};

pub struct Flight {
    pub dumps: Dumps,
    /// The layout of the records.
    attr: Attr,
    first_id: u64,
    /// The ids of the event whose samples begin waits.
    wait_ids: FxHashSet<u64>,
    /// Each with the latest time that had been seen when it came.
    records: VecDeque<(u64, Box<[u8]>)>,
    prologue: Prologue,
    /// How many samples had been dropped in user space by some times.
    drops: VecDeque<(u64, u64)>,
}

/// What went into a dump.
#[derive(Default)]
pub struct Written {
    pub samples: u64,
    pub lost_in_kernel: u64,
    pub dropped: u64,
}

impl Flight {
    pub fn new(plan: FlightPlan, attr: Attr, first_id: u64, wait_ids: FxHashSet<u64>) -> Flight {
        let (records, prologue) = Default::default();
        let (dumps, drops) = (Dumps::new(plan), [(0, 0)].into());
        Flight { dumps, attr, first_id, wait_ids, records, prologue, drops }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let Ok(header) = RecordHeader::parse(bytes) else { return };
        let raw = RawRecord::alone(header, bytes, &self.attr);
        if header.kind == kind::EXTENSION
            && let Ok(Record::Extension(Extension::Section(section))) = raw.parse()
        {
            self.dumps.judge(&section);
        }
        let latest = self.records.back().map_or(0, |it| it.0);
        self.records.push_back((raw.time().max(latest), bytes.into()));
    }

    /// Notes how many samples had been dropped by `time`.
    pub fn note_drops(&mut self, time: u64, total: u64) {
        if self.drops.back().is_none_or(|it| it.1 != total) {
            self.drops.push_back((time, total));
        }
    }

    /// The stretch of a dump that ends at `end`.
    pub fn window(&self, end: u64) -> Range<u64> {
        end.saturating_sub(self.dumps.plan.length)..end
    }

    /// Lets go of what no dump that ends at `end` or later will hold.
    pub fn expire(&mut self, end: u64) -> Result<()> {
        let (start, mut lasting) = (self.window(end).start, Vec::new());
        while self.records.front().is_some_and(|it| it.0 < start)
            && let Some((_, bytes)) = self.records.pop_front()
        {
            let raw = RawRecord::alone(RecordHeader::parse(&bytes)?, &bytes, &self.attr);
            match raw.parse()? {
                Record::Extension(Extension::Loss(loss)) if loss.end >= start => {
                    lasting.push(bytes)
                }
                record => {
                    let begins_wait =
                        matches!(record, Record::Sample(it) if self.wait_ids.contains(&it.id));
                    self.prologue.absorb(&raw, record, begins_wait);
                }
            }
        }
        lasting.into_iter().for_each(|bytes| self.records.push_front((start, bytes)));
        while self.drops.get(1).is_some_and(|it| it.0 < start) {
            self.drops.pop_front();
        }
        Ok(())
    }

    /// Writes the records of `window`. `open` are those of the sections that have yet to end.
    pub fn write(
        &mut self,
        window: Range<u64>,
        open: &[u8],
        writer: &mut Writer,
    ) -> Result<Written> {
        self.expire(window.end)?;
        let id = SampleId { time: window.start, id: self.first_id, ..SampleId::default() };
        let mut written =
            Written { samples: self.prologue.write(&self.attr, id, writer)?, ..Written::default() };
        let dropped = self.drops.iter().take_while(|it| it.0 <= window.end).last();
        written.dropped =
            dropped.zip(self.drops.front()).map_or(0, |(last, first)| last.1 - first.1);

        let kept = self.records.iter().map(|it| &*it.1).chain([open]);
        let mut clipped = Vec::new();
        for raw in kept.flat_map(|bytes| RawRecord::all(bytes, &self.attr)) {
            clipped.clear();
            match raw.parse()? {
                Record::Extension(Extension::Section(it)) => {
                    let (start, end) = (it.start.max(window.start), it.end.min(window.end));
                    let is_partial = it.is_partial || (start, end) != (it.start, it.end);
                    if start > end {
                        continue;
                    }
                    Extension::Section(Section { start, end, is_partial, ..it })
                        .append_to(&mut clipped);
                }
                Record::Extension(Extension::Loss(it)) if it.start <= window.end => {
                    Extension::Loss(Loss { start: it.start.max(window.start), ..it })
                        .append_to(&mut clipped);
                }
                _ if raw.time() > window.end => continue,
                Record::Sample(_) => written.samples += 1,
                Record::Lost { count, .. } => written.lost_in_kernel += count,
                _ => {}
            }
            writer.record(if clipped.is_empty() { raw.bytes } else { &clipped })?;
        }
        Ok(written)
    }
}
