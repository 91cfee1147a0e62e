//! The `time_conv` record: how the hardware's counter, which traces go by, relates to perf's clock.

use anyhow::Result;

use super::{Recording, kind};
use crate::base::bytes::Cursor;

/// The fields of a ring's first page, as `perf_event_open(2)` describes them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimeConv {
    pub shift: u16,
    pub mult: u32,
    pub zero: u64,
    /// For a counter of under 64 bits: a recent value, and its mask.
    pub short: Option<(u64, u64)>,
}

impl TimeConv {
    /// The one that comes before the first sample or trace, if it can be used.
    pub fn find_in(recording: &Recording) -> Result<Option<TimeConv>> {
        let mut records = recording.records();
        while let Some(raw) = records.next()? {
            match raw.header.kind {
                kind::TIME_CONV => return Ok(TimeConv::parse(Cursor(raw.body()))),
                kind::SAMPLE | kind::AUX => break,
                _ => {}
            }
        }
        Ok(None)
    }

    fn parse(mut f: Cursor) -> Option<TimeConv> {
        let (shift, mult, zero) = (f.u64().ok()?, f.u64().ok()?, f.u64().ok()?);
        let short = || match (f.u64().ok()?, f.u64().ok()?, f.array().ok()?) {
            (cycles, mask, [_, 1]) => Some((cycles, mask)),
            _ => None,
        };
        let (shift, mult) = (shift as u16, mult as u32);
        (shift < 64 && mult != 0).then(short).map(|short| TimeConv { shift, mult, zero, short })
    }

    #[cfg(perf_events)]
    pub fn encode(self, out: &mut Vec<u8>) {
        use crate::base::bytes::Put;
        let (cycles, mask) = self.short.unwrap_or_default();
        let capabilities = 1 | u64::from(self.short.is_some()) << 8;
        let words = [self.shift.into(), self.mult.into(), self.zero, cycles, mask, capabilities];
        super::encode::record(out, kind::TIME_CONV, 0, |out| {
            words.into_iter().for_each(|word| out.put_u64(word))
        });
    }

    pub fn to_perf_time(self, counter: u64) -> u64 {
        let widen = |(base, mask): (u64, u64)| base.wrapping_add(counter.wrapping_sub(base) & mask);
        let counter = self.short.map_or(counter, widen);
        self.zero.wrapping_add(((u128::from(counter) * u128::from(self.mult)) >> self.shift) as u64)
    }

    pub fn to_counter(self, time: u64) -> u64 {
        ((u128::from(time.wrapping_sub(self.zero)) << self.shift) / u128::from(self.mult)) as u64
    }
}
