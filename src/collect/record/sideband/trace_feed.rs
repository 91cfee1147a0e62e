//! Turning the trace buffer's entries into records, in step with perf's.

use std::collections::VecDeque;

use super::markers::Markers;
use super::threads::Members;
use super::trace_reader::{Entry, Hit};
use crate::base::bytes::Words;
use crate::formats::perfdata::extension::{Channel, Loss, Wakeup};
use crate::formats::perfdata::{Extension, RawRecord, Record};

#[derive(Default)]
pub struct TraceFeed {
    /// Call [`TraceFeed::sort`] after adding to them.
    pub entries: VecDeque<Entry>,
    /// When recording began. Until it has, entries are dropped.
    pub start: Option<u64>,
    pub markers: Markers,
}

impl TraceFeed {
    pub fn sort(&mut self) {
        self.entries.make_contiguous().sort_by_key(|entry| entry.time);
    }

    /// Appends the records for what happened to `members` up to `time`.
    pub fn advance(&mut self, time: u64, members: &Members, out: &mut Vec<u8>) {
        while self.entries.front().is_some_and(|entry| entry.time <= time)
            && let Some(Entry { time, cpu, tid, hit }) = self.entries.pop_front()
        {
            let has_begun = self.start.is_some_and(|start| start <= time);
            match (hit, members.process_of(tid).filter(|_| has_begun)) {
                (Hit::Loss { until, count }, _) => {
                    let loss = Loss { start: time, end: until, channel: Channel::Ftrace, count };
                    Extension::Loss(loss).append_to(out);
                }
                (_, None) => {}
                (Hit::Marker(line), Some(pid)) => self.markers.take(&line, [pid, tid], time, out),
                (Hit::Uninterruptible, _) => {
                    Extension::Uninterruptible { time, tid }.append_to(out)
                }
                (Hit::Wakeup { context, waker: (pid, waker, name) }, _) => {
                    let (pid, name) =
                        members.process_of(waker).map_or((pid, &name[..]), |pid| (pid, b""));
                    let (wakee, chain) = (tid, Words::default());
                    let wakeup = Wakeup { time, wakee, cpu, context, pid, tid: waker, name, chain };
                    Extension::Wakeup(wakeup).append_to(out);
                }
            }
        }
    }

    /// Cuts the sections that `record` leaves without a thread. `members` have followed it.
    pub fn follow(
        &mut self,
        raw: &RawRecord,
        record: &Record,
        members: &Members,
        out: &mut Vec<u8>,
    ) {
        let (pid, tid, is_last) = match *record {
            Record::Exit(task) => (task.pid, task.tid, !members.has_process(task.pid)),
            Record::Comm { pid, tid, .. } if raw.header.is_after_exec() => (pid, tid, true),
            _ => return,
        };
        self.markers.end_thread(tid, raw.time(), out);
        if is_last {
            self.markers.end_process(pid, raw.time(), out);
        }
    }
}
