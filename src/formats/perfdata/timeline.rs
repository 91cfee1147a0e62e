//! A recording's records in time order.
//!
//! Simpleperf writes them in that order. Linux perf writes each CPU's ring in turn, so a sample can
//! precede its MMAP or COMM record. After each pass it writes FINISHED_ROUND: no later record is
//! older than those of the round before.

use std::collections::VecDeque;

use anyhow::Result;

use super::group_samples::GroupSamples;
use super::memory_budget::MemoryBudget;
use super::{Attr, RawRecord, RecordHeader, Records, kind};

/// A copy of a record.
struct OwnedRecord {
    time: u64,
    header: RecordHeader,
    bytes: Box<[u8]>,
    offset: u64,
    /// The event and attribute of a group's member. Other records name their own.
    member: Option<Box<(usize, Attr)>>,
}

impl OwnedRecord {
    fn new(record: &RawRecord) -> OwnedRecord {
        let &RawRecord { header, bytes, offset, .. } = record;
        OwnedRecord { time: record.time(), header, bytes: bytes.into(), offset, member: None }
    }
}

/// Each record borrows from the timeline until the next.
pub struct Timeline {
    /// What comes before the data section, until it has all been read.
    initial: Option<Records>,
    records: Records,
    sorter: Option<Sorter>,
    due: VecDeque<OwnedRecord>,
    current: Option<OwnedRecord>,
}

/// Buffers Linux perf's records, and sorts them round by round.
pub(super) struct Sorter {
    groups: GroupSamples,
    budget: MemoryBudget,
    /// The first `sorted` of these are in order and ready.
    held: VecDeque<OwnedRecord>,
    sorted: usize,
    newest: u64,
    newest_of_last_round: u64,
}

impl Timeline {
    pub(super) fn new(initial: Records, records: Records, sorter: Option<Sorter>) -> Timeline {
        Timeline { initial: Some(initial), records, sorter, due: VecDeque::new(), current: None }
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<RawRecord<'_>>> {
        if (self.initial.is_none() && self.sorter.is_none()) || !self.advance()? {
            return self.records.next();
        }
        Ok(self.current.as_ref().map(|held| {
            let record = self.records.events.attach(held.header, &held.bytes, held.offset);
            match held.member.as_deref() {
                Some((event, attr)) => RawRecord { event: *event, attr, ..record },
                None => record,
            }
        }))
    }

    /// Steps to the next record. False if the remaining ones need no sorting.
    #[inline(never)]
    fn advance(&mut self) -> Result<bool> {
        if let Some(initial) = &mut self.initial {
            self.current = initial.next()?.as_ref().map(OwnedRecord::new);
            if self.current.is_some() {
                return Ok(true);
            }
            self.initial = None;
        }
        let Some(sorter) = &mut self.sorter else { return Ok(false) };
        while self.due.is_empty()
            && let Some(held) = sorter.next(&mut self.records)?
        {
            let record = self.records.events.attach(held.header, &held.bytes, held.offset);
            let is_group = sorter.groups.expand(&record, |member| {
                let event = Some(Box::new((member.event, *member.attr)));
                self.due.push_back(OwnedRecord { member: event, ..OwnedRecord::new(member) });
            })?;
            self.due.extend((!is_group).then_some(held));
        }
        self.current = self.due.pop_front();
        Ok(true)
    }
}

impl Sorter {
    pub fn new(groups: GroupSamples, budget: MemoryBudget) -> Sorter {
        Sorter {
            groups,
            budget,
            held: VecDeque::new(),
            sorted: 0,
            newest: 0,
            newest_of_last_round: 0,
        }
    }

    fn next(&mut self, records: &mut Records) -> Result<Option<OwnedRecord>> {
        while self.sorted == 0 {
            let due = match records.next()? {
                None if self.held.is_empty() => return Ok(None),
                None => u64::MAX,
                Some(record) if record.header.kind == kind::FINISHED_ROUND => {
                    std::mem::replace(&mut self.newest_of_last_round, self.newest)
                }
                Some(record) => {
                    let held = OwnedRecord::new(&record);
                    // What perf synthesized at the start describes the state before the first sample.
                    if matches!(held.time, 0 | u64::MAX) {
                        return Ok(Some(held));
                    }
                    self.newest = self.newest.max(held.time);
                    self.budget.reserve(held.bytes.len())?;
                    self.held.push_back(held);
                    continue;
                }
            };
            self.held.make_contiguous().sort_by_key(|record| record.time);
            self.sorted = self.held.partition_point(|record| record.time <= due);
        }
        self.sorted -= 1;
        Ok(self.held.pop_front().inspect(|held| self.budget.release(held.bytes.len())))
    }
}
