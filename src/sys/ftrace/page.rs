//! The pages of ftrace's ring buffer, as `trace_pipe_raw` gives them.

use crate::base::bytes::{Cursor, Truncated};

/// A time, a `long` that counts the bytes of the events, and the events.
pub struct Page<'a> {
    /// Of the latest event so far. Each gives only its distance from the one before.
    pub time: u64,
    /// Given if events before these were overwritten. It is 0 if there was no room to say how many.
    pub lost: Option<u64>,
    events: Cursor<'a>,
}

impl<'a> Page<'a> {
    pub fn parse(bytes: &'a [u8], long_size: u64) -> Result<Page<'a>, Truncated> {
        const HAS_LOST: u32 = 1 << 31;
        const COUNT_FOLLOWS: u32 = 1 << 30;
        let mut f = Cursor(bytes);
        let (time, commit) = (f.u64()?, Cursor(f.take(long_size)?).u32()?);
        let events = Cursor(f.take((commit & (COUNT_FOLLOWS - 1)).into())?);
        let count = if commit & COUNT_FOLLOWS != 0 { f.u32()?.into() } else { 0 };
        Ok(Page { time, lost: (commit & HAS_LOST != 0).then_some(count), events })
    }
}

impl<'a> Iterator for Page<'a> {
    /// An event's time and fields.
    type Item = (u64, &'a [u8]);

    fn next(&mut self) -> Option<(u64, &'a [u8])> {
        const PADDING: u32 = 29;
        const TIME_EXTEND: u32 = 30;
        const TIME_STAMP: u32 = 31;
        loop {
            let header = self.events.u32().ok()?;
            let (kind, delta) = (header & 0x1f, u64::from(header >> 5));
            let mut word = || self.events.u32().ok().map(u64::from);
            let size = match kind {
                PADDING if delta == 0 => return None,
                TIME_EXTEND => {
                    self.time = self.time.wrapping_add(word()? << 27 | delta);
                    continue;
                }
                TIME_STAMP => {
                    self.time = self.time & u64::MAX << 59 | word()? << 27 | delta;
                    continue;
                }
                0 | PADDING => word()?.checked_sub(4)?,
                words => 4 * u64::from(words),
            };
            let fields = self.events.take(size).ok()?;
            self.time = self.time.wrapping_add(delta);
            if kind != PADDING {
                return Some((self.time, fields));
            }
        }
    }
}
