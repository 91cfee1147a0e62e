//! A first pass over a heap recording, to learn what became of each block.

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use crate::base::text;
use crate::formats::perfdata::heap::HeapRecord;
use crate::formats::perfdata::{Extension, Record, Recording, kind};

const NEVER: u64 = u64::MAX;

#[derive(Default)]
pub struct Ledger {
    pub start: u64,
    /// An unfinished recording has none.
    pub stop: Option<u64>,
    /// The time of the latest record.
    pub latest: u64,
    /// The snapshots that were asked for, and the ends of sections, with their names.
    pub marks: Vec<(u64, String)>,
    pub lost: u64,
    /// By sample.
    freed: Vec<u64>,
    /// By pid, the times of its exits and execs, in order.
    ends: FxHashMap<u32, Vec<u64>>,
    /// By sample, if they were asked for: its time, pid and bytes.
    blocks: Vec<(u64, u32, u64)>,
    /// Each reading of a process's RSS, after its time, in order.
    residents: Vec<(u64, u32, u64)>,
}

impl Ledger {
    pub fn read(recording: &Recording, keeps_blocks: bool) -> Result<Ledger> {
        let mut ledger = Ledger::default();
        recording.visit(|raw| {
            let damaged = || format!("{} is damaged at byte {}", recording.name, raw.offset);
            match raw.header.kind {
                kind::SAMPLE => {
                    ledger.freed.push(NEVER);
                    ledger.latest = ledger.latest.max(raw.time());
                    if keeps_blocks {
                        let sample = raw.sample()?;
                        ledger.blocks.push((sample.time, sample.pid, sample.period));
                    }
                }
                kind::LOST => {
                    if let Record::Lost { count, .. } = raw.parse()? {
                        ledger.lost = ledger.lost.saturating_add(count);
                    }
                }
                kind::EXTENSION => {
                    if let Record::Extension(Extension::Section(section)) = raw.parse()?
                        && !section.is_partial
                    {
                        ledger.marks.push((section.end, text::lossy(section.title)));
                    }
                }
                kind::HEAP => {
                    if let Some((time, note)) = HeapRecord::parse(raw).with_context(damaged)? {
                        ledger.add(time, note).with_context(damaged)?;
                    }
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(ledger)
    }

    fn add(&mut self, time: u64, note: HeapRecord) -> Option<()> {
        self.latest = self.latest.max(time);
        match note {
            HeapRecord::Start => self.start = time,
            HeapRecord::Stop => self.stop = Some(time),
            HeapRecord::Snapshot { name } => self.marks.push((time, text::lossy(name))),
            HeapRecord::Release { sample } => {
                *self.freed.get_mut(usize::try_from(sample).ok()?)? = time
            }
            HeapRecord::Exit { pid } | HeapRecord::Exec { pid } => {
                self.ends.entry(pid).or_default().push(time)
            }
            HeapRecord::Resident { pid, bytes } => self.residents.push((time, pid, bytes)),
        }
        Some(())
    }

    pub fn freed(&self, sample: usize) -> u64 {
        self.freed.get(sample).copied().unwrap_or(NEVER)
    }

    /// When the running processes first held the most, in the blocks of the times that are `chosen`.
    pub fn peak_time(&self, chosen: impl Fn(u64) -> bool) -> u64 {
        let mut changes = Vec::new();
        for (sample, &(time, pid, bytes)) in self.blocks.iter().enumerate() {
            let gone = self.freed(sample).min(self.end_of_program(pid, time));
            if time >= self.start && chosen(time) && gone > time {
                changes.extend([(time, i128::from(bytes)), (gone, -i128::from(bytes))]);
            }
        }
        changes.sort_unstable();
        let (mut held, mut peak) = (0, (0, self.start));
        for (time, change) in changes {
            held += change;
            if held > peak.0 {
                peak = (held, time);
            }
        }
        peak.1
    }

    /// The sum of the processes' RSS at each of some `times`, in order.
    pub fn resident_bytes(&self, times: impl Iterator<Item = u64>) -> Option<Vec<u64>> {
        let (mut readings, mut by_pid) = (self.residents.iter().peekable(), FxHashMap::default());
        readings.peek()?;
        let sum_at = |time| {
            while let Some(&(_, pid, bytes)) = readings.next_if(|it| it.0 <= time) {
                by_pid.insert(pid, bytes);
            }
            by_pid.retain(|_, bytes| *bytes != 0);
            by_pid.values().copied().fold(0, u64::saturating_add)
        };
        Some(times.map(sum_at).collect())
    }

    /// When the program that `pid` ran at `time` ended.
    pub fn end_of_program(&self, pid: u32, time: u64) -> u64 {
        let ends = self.ends.get(&pid).map_or(&[][..], Vec::as_slice);
        ends.get(ends.partition_point(|&end| end < time)).copied().unwrap_or(NEVER)
    }
}
