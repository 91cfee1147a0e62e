//! Putting Linux perf's records in time order.
//!
//! Linux perf writes each CPU's ring in turn, so a sample can come before the mapping or the name
//! that explains it. After each pass over the rings it writes a "finished round" record, which
//! promises that nothing still to come is older than what the round before it held.

use anyhow::Result;

use super::room::Room;
use super::{RawRecord, RecordHeader, Records, kind};

struct Held {
    time: u64,
    header: RecordHeader,
    bytes: Box<[u8]>,
    offset: u64,
}

pub(super) fn visit_in_time_order(
    mut records: Records,
    mut room: Room,
    mut visit: impl FnMut(RawRecord) -> Result<()>,
) -> Result<()> {
    let mut held: Vec<Held> = Vec::new();
    let (mut newest, mut newest_of_last_round) = (0, 0);
    loop {
        let due = match records.next()? {
            None => u64::MAX,
            Some(record) if record.header.kind == kind::FINISHED_ROUND => {
                std::mem::replace(&mut newest_of_last_round, newest)
            }
            Some(record) => {
                match record.time() {
                    // What perf made up at the start describes the state before the first sample.
                    0 | u64::MAX => visit(record)?,
                    time => {
                        newest = newest.max(time);
                        let RawRecord { header, bytes, offset, .. } = record;
                        room.take(bytes.len())?;
                        held.push(Held { time, header, bytes: bytes.into(), offset });
                    }
                }
                continue;
            }
        };
        held.sort_by_key(|record| record.time);
        for record in held.drain(..held.partition_point(|record| record.time <= due)) {
            room.give_back(record.bytes.len());
            visit(records.events.attach(record.header, &record.bytes, record.offset))?;
        }
        if due == u64::MAX {
            return Ok(());
        }
    }
}
