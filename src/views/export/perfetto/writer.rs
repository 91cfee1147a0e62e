//! Writing packets, with their times on the boot clock, as a system trace has them.

use std::io::{self, Write};

use super::proto::{Clock, ClockSnapshot, Packet};
use crate::profile::Metadata;

const STATE_CLEARED: u32 = 1;
const NEEDS_STATE: u32 = 2;

/// Far above the ids of a system trace that the file may be appended to.
const FIRST_SEQUENCE: u32 = 0x5350_0000;

pub struct Writer<'a> {
    out: &'a mut dyn Write,
    boot_times: Vec<(u64, u64)>,
    sequence: u32,
    start: u64,
    scratch: Vec<u8>,
}

impl<'a> Writer<'a> {
    pub fn new(metadata: &Metadata, out: &'a mut dyn Write) -> io::Result<Writer<'a>> {
        let (boot_times, clock) = (metadata.boot_times(), metadata.meta.get("clockid"));
        if boot_times.is_empty() && clock != Some("boottime") {
            log::info!(
                "{} does not relate its clock to the boot clock, so it may not line up with a system trace.",
                metadata.name
            );
        }
        let start = metadata.start_time().unwrap_or(0);
        let mut writer =
            Writer { out, boot_times, sequence: FIRST_SEQUENCE, start, scratch: Vec::new() };
        let id = match clock {
            Some("realtime") => 1,
            Some("monotonic") => 3,
            Some("monotonic_raw") => 5,
            _ => return Ok(writer),
        };
        writer.boot_times.clone().into_iter().try_for_each(|(time, _)| writer.relate(id, time))?;
        Ok(writer)
    }

    /// Says what the boot clock read at `time`, which is by Perfetto's clock number `id`.
    pub fn relate(&mut self, id: u32, time: u64) -> io::Result<()> {
        const BOOTTIME: u32 = 6;
        let clock = |(id, time)| Clock { id: Some(id), timestamp: Some(time) };
        let clocks = [(BOOTTIME, self.boot_time(time)), (id, time)].map(clock).into();
        self.write(Packet { clock_snapshot: Some(ClockSnapshot { clocks }), ..Packet::default() })
    }

    pub fn boot_time(&self, time: u64) -> u64 {
        let latest = self.boot_times.partition_point(|it| it.0 <= time).saturating_sub(1);
        self.boot_times
            .get(latest)
            .map_or(time, |(then, boot)| time.wrapping_sub(*then).wrapping_add(*boot))
    }

    /// Begins a sequence, whose packets share what `first` interns.
    pub fn begin_sequence(&mut self, first: Packet) -> io::Result<()> {
        self.sequence += 1;
        let timestamp = (self.start > 0).then(|| self.boot_time(self.start));
        self.write(Packet { sequence_flags: Some(STATE_CLEARED), timestamp, ..first })
    }

    pub fn write_at(&mut self, time: u64, packet: Packet) -> io::Result<()> {
        let timestamp = Some(self.boot_time(time));
        self.write(Packet { timestamp, sequence_flags: Some(NEEDS_STATE), ..packet })
    }

    pub fn write(&mut self, packet: Packet) -> io::Result<()> {
        self.scratch.clear();
        let packet = Packet { sequence: Some(self.sequence), ..packet };
        prost::encoding::message::encode(1, &packet, &mut self.scratch);
        self.out.write_all(&self.scratch)
    }
}
