//! Telling when the kernel's rings lost records. A LOST record says only how many.

use rustc_hash::FxHashMap;

use crate::formats::perfdata::extension::{Channel, Loss};
use crate::formats::perfdata::{Extension, RawRecord, Record};

/// By CPU, the time of its latest record.
#[derive(Default)]
pub struct RingLosses(FxHashMap<u32, u64>);

impl RingLosses {
    pub fn follow(&mut self, raw: &RawRecord, record: &Record, out: &mut Vec<u8>) {
        let cpu = match record {
            Record::Sample(sample) => sample.cpu,
            _ => raw.sample_id().map_or(0, |id| id.cpu),
        };
        let start = self.0.insert(cpu, raw.time()).unwrap_or(0);
        if let Record::Lost { count, .. } = *record {
            let loss = Loss { start, end: raw.time(), channel: Channel::Perf, count };
            Extension::Loss(loss).append_to(out);
        }
    }
}
