//! Linux perf's leader sampling, `-e '{a,b}:S'`.
//!
//! Only the leader is sampled, and each sample reads the whole group. As in `perf report`, it
//! stands for one sample of each member, whose period is what that member counted since the last.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::stream::EventIndex;
use super::{Attr, AttrFlags, Event, RawRecord, ReadFormat, RecordHeader, SampleType, kind};

pub(super) struct GroupSamples {
    events: EventIndex,
    /// The last reading, by event id and, where threads inherit the counter, by thread.
    totals: FxHashMap<(u64, u32), u64>,
    bytes: Vec<u8>,
}

impl GroupSamples {
    pub fn new(events: &[Event]) -> GroupSamples {
        let events = EventIndex::new(events);
        GroupSamples { events, totals: FxHashMap::default(), bytes: Vec::new() }
    }

    /// Calls `visit` with a sample for each member of the group. False if `record` is no group
    /// sample.
    pub fn expand(
        &mut self,
        record: &RawRecord,
        mut visit: impl FnMut(&RawRecord),
    ) -> Result<bool> {
        use SampleType as S;
        let fields = record.attr.sample_type;
        if record.header.kind != kind::SAMPLE
            || !fields.contains(S::READ)
            || !record.attr.read_format.contains(ReadFormat::ID)
        {
            return Ok(false);
        }
        let sample = record.sample()?;
        let thread = if record.attr.has(AttrFlags::INHERIT) { sample.tid } else { 0 };
        for (total, id) in sample.counters.iter() {
            let Some((id, event)) = id.and_then(|id| Some((id, self.events.by_id(id)?))) else {
                continue;
            };
            let last = self.totals.insert((id, thread), total).unwrap_or(0);
            // A thread id that is used again starts from zero.
            let period = total.checked_sub(last).unwrap_or(total);
            if period == 0 {
                continue;
            }
            record.bytes.clone_into(&mut self.bytes);
            let layout =
                [S::IDENTIFIER, S::IP, S::TID, S::TIME, S::ADDR, S::ID, S::STREAM_ID, S::CPU];
            let present = layout.into_iter().chain([S::PERIOD]).filter(|&it| fields.contains(it));
            for (field, word) in present.zip(self.bytes[RecordHeader::SIZE..].as_chunks_mut().0) {
                if field == S::PERIOD {
                    *word = period.to_le_bytes();
                } else if field == S::ID || field == S::IDENTIFIER {
                    *word = id.to_le_bytes();
                }
            }
            // A sample without a period field takes the attribute's.
            let flags = record.attr.flags - AttrFlags::FREQ;
            let attr = Attr { sample_period: period, flags, ..*record.attr };
            visit(&RawRecord { bytes: &self.bytes, event, attr: &attr, ..*record });
        }
        Ok(true)
    }
}
