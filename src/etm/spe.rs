//! Reading the operations that Arm SPE sampled out of a recording. They lie in AUX buffers, as a
//! trace does.

use anyhow::Result;

use super::blocks::Chunks;
use crate::base::bytes::Cursor;
use crate::formats::perfdata::{
    AttrFlags, RawRecord, Record, Recording, SampleId, SampleType, TimeConv, kind,
};
use crate::formats::spe::{AUXTRACE_TYPE, Operation, Operations};
use crate::process::Processes;

/// The index of the recording's SPE event, if it has one.
pub fn spe_event(recording: &Recording) -> Result<Option<usize>> {
    /// Types from here on are those of PMUs that the kernel found.
    const FIRST_DYNAMIC: u32 = 6;
    let events = || recording.events.iter().map(|it| it.attr.kind);
    if events().all(|kind| kind < FIRST_DYNAMIC) {
        return Ok(None);
    }
    let mut records = recording.records();
    while let Some(raw) = records.next()?.filter(|it| it.header.kind != kind::SAMPLE) {
        match raw.header.kind {
            kind::AUXTRACE_INFO => {
                let is_spe = Cursor(raw.body()).u32().ok() == Some(AUXTRACE_TYPE);
                return Ok(events().position(|kind| kind >= FIRST_DYNAMIC).filter(|_| is_spe));
            }
            kind::AUX => break,
            _ => {}
        }
    }
    let names = recording.meta.get("event_type_info").unwrap_or_default();
    Ok(names.lines().position(|name| name.starts_with("arm_spe")).filter(|&it| it < events().len()))
}

pub struct SpeReader {
    chunks: Chunks,
    /// Given if the records are timed by perf's own clock.
    time_conv: Option<TimeConv>,
    /// Otherwise a block is of the one thread that its record names.
    is_system_wide: bool,
    /// How many records were damaged, and how many blocks cut short or missing.
    damaged: u64,
    gaps: u64,
}

impl SpeReader {
    pub fn new(recording: &Recording) -> Result<SpeReader> {
        let has_own_clock = recording.events.iter().all(|it| !it.attr.has(AttrFlags::USE_CLOCKID));
        let arguments = recording.features.arguments();
        Ok(SpeReader {
            chunks: Chunks::find_in(recording)?,
            time_conv: TimeConv::find_in(recording)?.filter(|_| has_own_clock),
            is_system_wide: recording.meta.get("system_wide_collection") == Some("true")
                || recording.is_from_linux_perf()
                    && arguments.iter().any(|it| *it == "-a" || *it == "--all-cpus"),
            damaged: 0,
            gaps: 0,
        })
    }

    /// The operations that an `aux` record announces, each with its thread, time and CPU. An unknown
    /// thread is -1.
    pub fn read(
        &mut self,
        raw: &RawRecord,
        processes: &Processes,
    ) -> Result<Vec<(SampleId, Operation)>> {
        const TRUNCATED: u64 = 1;
        let Record::Aux { offset, size: size @ 1.., flags } = raw.parse()? else {
            return Ok(Vec::new());
        };
        let id = raw.sample_id()?;
        let cpu = if raw.attr.sample_type.contains(SampleType::CPU) { id.cpu } else { u32::MAX };
        let bytes = self.chunks.get(cpu, offset, size)?;
        self.gaps += u64::from(bytes.is_none() || flags & TRUNCATED != 0);
        let mut operations = Operations::new(bytes.as_deref().unwrap_or_default());
        let place = |it: Operation| {
            let (pid, tid) = match it.tid {
                None if self.is_system_wide => (u32::MAX, u32::MAX),
                Some(tid) if tid != id.tid => (processes.find(tid).map_or(tid, |it| it.pid), tid),
                _ => (id.pid, id.tid),
            };
            let time = self.time_conv.zip(it.timestamp).map(|(conv, it)| conv.to_perf_time(it));
            (SampleId { pid, tid, time: time.unwrap_or(id.time), ..id }, it)
        };
        let placed = operations.by_ref().map(place).collect();
        self.damaged += operations.damaged;
        Ok(placed)
    }

    /// Says what was lost since the last call.
    pub fn warn_of_losses(&mut self) {
        if let gaps @ 1.. = std::mem::take(&mut self.gaps) {
            log::warn!(
                "SPE's samples have {gaps} gaps. Record with a larger -c or --aux-buffer-size."
            );
        }
        if let damaged @ 1.. = std::mem::take(&mut self.damaged) {
            log::warn!("{damaged} of SPE's records are damaged, and left out.");
        }
    }
}
