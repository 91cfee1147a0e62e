//! When sampling started, paused and stopped, in the clock of the samples.

use std::io;
use std::ops::Range;

use super::Clock;
use super::boot_clock::BootClock;
use crate::formats::perfdata::{Attr, RawRecord};
use crate::sys::{Ring, system};

pub struct Timeline {
    clock: libc::clockid_t,
    /// Added to `clock`, where it stands in for the kernel's own.
    offset: u64,
    start: Option<u64>,
    pauses: Vec<(u64, u64)>,
    /// Set while the events are off.
    stopped_at: Option<u64>,
    boot_clock: BootClock,
}

impl Timeline {
    /// `attr` is the layout of the records, and `cpu` any that is online.
    pub fn new(clock: Clock, attr: &Attr, cpu: u32) -> io::Result<Timeline> {
        let (clock, offset) = match clock.id {
            Some(id) => (id, 0),
            None => (libc::CLOCK_MONOTONIC_RAW, perf_clock_offset(attr, cpu)?),
        };
        let (start, pauses, stopped_at, boot_clock) = Default::default();
        Ok(Timeline { clock, offset, start, pauses, stopped_at, boot_clock })
    }

    pub fn now(&self) -> u64 {
        system::clock_nanos(self.clock).wrapping_add(self.offset)
    }

    /// Call it often, to notice that the machine has been suspended.
    pub fn observe_boot_clock(&mut self) {
        let Timeline { clock, offset, boot_clock, .. } = self;
        boot_clock.observe(|| system::clock_nanos(*clock).wrapping_add(*offset));
    }

    pub fn is_running(&self) -> bool {
        self.start.is_some() && self.stopped_at.is_none()
    }

    /// Call it just before the events are enabled. Returns the time.
    pub fn start(&mut self) -> u64 {
        self.observe_boot_clock();
        let now = self.now();
        self.start.get_or_insert(now);
        self.pauses.extend(self.stopped_at.take().map(|from| (from, now)));
        now
    }

    /// Call it just after the events are disabled.
    pub fn stop(&mut self) {
        if self.is_running() {
            self.stopped_at = Some(self.now());
        }
    }

    /// Moves the end back to `time`, because later records were not stored.
    pub fn truncate(&mut self, time: u64) {
        self.pauses.retain(|&(_, to)| to <= time);
        self.stopped_at = self.stopped_at.map(|end| end.min(time));
    }

    /// When the events were last turned off, or else now.
    pub fn end(&self) -> u64 {
        self.stopped_at.unwrap_or_else(|| self.now())
    }

    /// The keys of `meta_info`. Those that do not apply yet are empty, and so are left out.
    pub fn meta(&self) -> Vec<(&'static str, String)> {
        self.keys(self.start, self.stopped_at, self.pauses.iter().copied())
    }

    /// Likewise, for a file that holds only `window`.
    pub fn meta_of(&self, window: &Range<u64>) -> Vec<(&'static str, String)> {
        let start = self.start.unwrap_or(u64::MAX).clamp(window.start, window.end);
        let pauses =
            self.pauses.iter().copied().chain(self.stopped_at.map(|from| (from, u64::MAX)));
        let pauses = pauses.map(|(from, to)| (from.max(start), to.min(window.end)));
        self.keys(Some(start), Some(window.end), pauses.filter(|(from, to)| from < to))
    }

    fn keys(
        &self,
        start: Option<u64>,
        end: Option<u64>,
        pauses: impl Iterator<Item = (u64, u64)>,
    ) -> Vec<(&'static str, String)> {
        let time = |time: Option<u64>| time.map(|it| it.to_string()).unwrap_or_default();
        let pauses: Vec<_> = pauses.map(|(from, to)| format!("{from}-{to}")).collect();
        vec![
            ("start_time", time(start)),
            ("end_time", time(end)),
            ("paused", pauses.join(",")),
            self.boot_clock.meta(),
        ]
    }
}

/// No system call reads the kernel's own clock, so this has the kernel stamp a record.
fn perf_clock_offset(attr: &Attr, cpu: u32) -> io::Result<u64> {
    let measure = || {
        let mut ring = Ring::new(cpu, 1, attr, None)?;
        ring.provoke_record()?;
        let now = system::clock_nanos(libc::CLOCK_MONOTONIC_RAW);
        ring.refresh();
        let (header, bytes) = ring.front().ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(RawRecord::alone(header, bytes, attr).time().wrapping_sub(now))
    };
    // Provoking a record renames and pins the thread.
    std::thread::scope(|scope| scope.spawn(measure).join())
        .unwrap_or(Err(io::ErrorKind::Other.into()))
}
