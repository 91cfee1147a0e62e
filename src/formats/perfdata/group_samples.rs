//! Linux perf's leader sampling, `-e '{a,b}:S'`.
//!
//! Only the leader is sampled, and each sample reads the whole group. As in `perf report`, it
//! stands for one sample of each member, whose period is what that member counted since the last.

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::stream::EventIndex;
use super::{Attr, AttrFlags, Event, RawRecord, ReadFormat, RecordHeader, SampleType, kind};

/// A sample's first fields, which are of one word each.
const BEFORE_PERIOD: [SampleType; 8] = {
    use SampleType as S;
    [S::IDENTIFIER, S::IP, S::TID, S::TIME, S::ADDR, S::ID, S::STREAM_ID, S::CPU]
};

fn reads_group(attr: &Attr) -> bool {
    attr.sample_type.contains(SampleType::READ) && attr.read_format.contains(ReadFormat::ID)
}

/// Whether the members' periods are only in the attributes that [`GroupSamples`] gives them, as
/// after `-c`.
pub(super) fn lacks_period(attr: &Attr) -> bool {
    reads_group(attr) && !attr.sample_type.contains(SampleType::PERIOD)
}

/// Sets `out` to such a member's sample with a period field, so that it can be stored.
pub(super) fn add_period(sample: &RawRecord, out: &mut Vec<u8>) -> Result<()> {
    let header = RecordHeader { size: sample.header.size + 8, ..sample.header };
    ensure!(header.size <= u16::MAX.into(), "a sample of a group has no room for its period");
    let present = BEFORE_PERIOD.iter().filter(|&&it| sample.attr.sample_type.contains(it));
    let (before, after) = sample.body().split_at(8 * present.count());
    *out = [&header.encode(), before, &sample.attr.sample_period.to_le_bytes(), after].concat();
    Ok(())
}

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
        if record.header.kind != kind::SAMPLE || !reads_group(record.attr) {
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
            let present =
                BEFORE_PERIOD.into_iter().chain([S::PERIOD]).filter(|&it| fields.contains(it));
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
