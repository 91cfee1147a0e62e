//! A first pass over a heap recording, to learn what became of each block.

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use crate::perfdata::heap::Note;
use crate::perfdata::{Record, Recording, kind};
use crate::text;

const NEVER: u64 = u64::MAX;

/// A process's exit or exec.
struct End {
    time: u64,
    /// How many times its pid has exited, up to and including this.
    exits: u32,
}

#[derive(Default)]
pub struct Ledger {
    pub start: u64,
    /// An unfinished recording has none.
    pub stop: Option<u64>,
    /// The time of the latest record.
    pub latest: u64,
    /// The snapshots that were asked for, with their names.
    pub marks: Vec<(u64, String)>,
    pub lost: u64,
    /// By sample.
    freed: Vec<u64>,
    /// By pid, in order.
    ends: FxHashMap<u32, Vec<End>>,
}

impl Ledger {
    pub fn read(recording: &Recording) -> Result<Ledger> {
        let mut ledger = Ledger::default();
        recording.visit(|raw| {
            let damaged = || format!("{} is damaged at byte {}", recording.name, raw.offset);
            match raw.header.kind {
                kind::SAMPLE => {
                    ledger.freed.push(NEVER);
                    ledger.latest = ledger.latest.max(raw.time());
                }
                kind::LOST => {
                    if let Record::Lost { count, .. } = raw.parse()? {
                        ledger.lost = ledger.lost.saturating_add(count);
                    }
                }
                kind::HEAP => {
                    if let Some((time, note)) = Note::parse(raw).with_context(damaged)? {
                        ledger.add(time, note).with_context(damaged)?;
                    }
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(ledger)
    }

    fn add(&mut self, time: u64, note: Note) -> Option<()> {
        self.latest = self.latest.max(time);
        match note {
            Note::Start => self.start = time,
            Note::Stop => self.stop = Some(time),
            Note::Snapshot { name } => self.marks.push((time, text::decode(name).into_owned())),
            Note::Release { sample } => *self.freed.get_mut(usize::try_from(sample).ok()?)? = time,
            Note::Exit { pid } | Note::Exec { pid } => {
                let ends = self.ends.entry(pid).or_default();
                let earlier = ends.last().map_or(0, |end| end.exits);
                let exits = earlier.saturating_add(matches!(note, Note::Exit { .. }).into());
                ends.push(End { time, exits });
            }
        }
        Some(())
    }

    pub fn freed(&self, sample: usize) -> u64 {
        self.freed.get(sample).copied().unwrap_or(NEVER)
    }

    /// For the program that `pid` ran at `time`: when it ended, and how many earlier processes had
    /// that pid.
    pub fn process(&self, pid: u32, time: u64) -> (u64, u32) {
        let ends = self.ends.get(&pid).map_or(&[][..], Vec::as_slice);
        let (past, future) = ends.split_at(ends.partition_point(|end| end.time < time));
        (future.first().map_or(NEVER, |end| end.time), past.last().map_or(0, |end| end.exits))
    }
}
