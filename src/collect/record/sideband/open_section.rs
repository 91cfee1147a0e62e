//! A section that has begun.

use crate::formats::perfdata::Extension;
use crate::formats::perfdata::extension::{Channel, Section};

#[derive(Clone)]
pub struct OpenSection {
    pub start: u64,
    pub pid: u32,
    pub tid: u32,
    pub channel: Channel,
    pub is_async: bool,
    pub title: Box<[u8]>,
}

impl OpenSection {
    /// Appends its record to `out`.
    pub fn end(&self, time: u64, out: &mut Vec<u8>) {
        self.append(time, false, out);
    }

    /// Appends the record of as much as has been seen of it.
    pub fn cut(&self, time: u64, out: &mut Vec<u8>) {
        if self.start < time {
            self.append(time, true, out);
        }
    }

    fn append(&self, end: u64, is_partial: bool, out: &mut Vec<u8>) {
        let &OpenSection { start, pid, tid, channel, is_async, ref title } = self;
        let section = Section { start, end, pid, tid, channel, is_async, is_partial, title };
        Extension::Section(section).append_to(out);
    }
}
