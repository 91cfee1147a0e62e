//! Sampling one in N hits of a software event or tracepoint.
//!
//! The kernel ignores the period of such an event if its samples have `PERF_SAMPLE_PERIOD`. So the
//! event is opened without that field, and the field is filled in as each sample leaves its ring.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::queue::Queue;
use crate::base::bytes::Words;
use crate::collect::{Event, EventSet, OpenEvent};
use crate::formats::perfdata::{
    Attr, AttrFlags, RecordHeader, Sample, SampleType, encode, event_type,
};

/// Where a sample has its id and its period, in words. IP, TID and TIME come first, then CPU.
const ID_AT: usize = 4;
const PERIOD_AT: usize = 6;

/// Whether the kernel would sample every hit of `event`, though fewer are wanted.
pub fn is_ignored(event: &Event) -> bool {
    let (kind, attr) = (&event.spec.event, &event.attr);
    // A hit of these counts as many nanoseconds, which only the kernel's period field tells.
    let has_weighted_hits = kind.name.starts_with("sched:sched_stat_");
    let is_software = attr.kind == event_type::SOFTWARE && !kind.is_clock() || kind.is_tracepoint();
    is_software && !has_weighted_hits && !attr.has(AttrFlags::FREQ) && attr.sample_period > 1
}

/// The periods of the events that were opened without the field.
#[derive(Clone)]
pub struct Periods {
    by_event: Vec<Option<u64>>,
    by_id: Arc<Mutex<FxHashMap<u64, u64>>>,
}

impl Periods {
    /// `None` if there is no such event.
    pub fn of(set: &EventSet) -> Option<Periods> {
        let period = |event: &Event| is_ignored(event).then_some(event.attr.sample_period);
        let by_event: Vec<_> = set.events().map(period).collect();
        by_event.iter().any(Option::is_some).then(|| Periods { by_event, by_id: Arc::default() })
    }

    pub fn add(&self, events: &[OpenEvent]) {
        let periods = events.iter().filter_map(|open| Some((open.id, self.by_event[open.event]?)));
        if let Ok(mut by_id) = self.by_id.lock() {
            by_id.extend(periods);
        }
    }

    /// The period that `sample` lacks, if it lacks one.
    pub fn missing_from(&self, sample: &[u8]) -> Option<u64> {
        self.by_id.lock().ok()?.get(&Words::new(sample).get(ID_AT)?).copied()
    }
}

/// Queues the sample `bytes` with `period`, so that it has the layout of `attr`.
pub fn append(queue: &mut Queue, attr: &Attr, header: RecordHeader, bytes: &[u8], period: u64) {
    let attr = Attr { sample_type: attr.sample_type - SampleType::PERIOD, ..*attr };
    let Ok(Sample { stack, .. }) = Sample::parse(&attr, header.misc, &bytes[RecordHeader::SIZE..])
    else {
        return;
    };
    let fixed = bytes.len() - stack.bytes.len() + 8;
    let wanted = stack.valid().len().min(encode::MAX_RECORD_SIZE.saturating_sub(fixed));
    let Some(kept) = queue.admit(fixed, wanted) else { return };
    let (start, out) = (queue.batch.len(), &mut *queue.batch);
    encode::append_with_less_stack(out, header, bytes, stack, kept);
    let at = start + 8 * PERIOD_AT;
    out.splice(at..at, period.to_le_bytes());
    let header = RecordHeader { size: (out.len() - start) as u32, ..header };
    out[start..][..RecordHeader::SIZE].copy_from_slice(&header.encode());
}
