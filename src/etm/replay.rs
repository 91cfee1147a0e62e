//! Decoding the trace in a recording, along with the records that say what was mapped.

use anyhow::{Context, Result};

use super::blocks::Chunks;
use super::{Block, Decoder, Depth, Listener, MachineState, TraceUnit, check_decoder, spe_event};
use crate::formats::perfdata::{RawRecord, Record, Recording, kind};
use crate::process::Processes;
use crate::symbols::Libraries;

/// Whether the recording is of an instruction trace that has yet to be decoded.
pub fn has_trace(recording: &Recording) -> Result<bool> {
    let mut records = recording.records();
    // The units are described before anything is measured.
    while let Some(raw) = records.next()? {
        if matches!(raw.header.kind, kind::AUXTRACE_INFO | kind::SAMPLE) {
            return Ok(raw.header.kind == kind::AUXTRACE_INFO && spe_event(recording)?.is_none());
        }
    }
    Ok(false)
}

pub struct Replay {
    pub processes: Processes,
    pub libraries: Libraries,
    depth: Depth,
    chunks: Chunks,
    decoder: Option<Decoder>,
    lost_bytes: u64,
}

impl Replay {
    /// `libraries` must be empty.
    pub fn new(recording: &Recording, mut libraries: Libraries, depth: Depth) -> Result<Replay> {
        check_decoder()?;
        libraries.add_recording(recording)?;
        let mut processes = Processes::default();
        let mut initial = recording.initial_records();
        while let Some(raw) = initial.next()? {
            processes.apply(&raw.parse()?, &mut libraries);
        }
        let chunks = Chunks::find_in(recording)?;
        Ok(Replay { processes, libraries, depth, chunks, decoder: None, lost_bytes: 0 })
    }

    /// Takes the data section's next record, and returns any block that is now to be decoded.
    pub fn follow(&mut self, raw: &RawRecord) -> Result<Option<Block>> {
        match raw.parse()? {
            Record::AuxTraceInfo(body) => {
                self.decoder = Some(Decoder::new(&TraceUnit::parse_all(body)?, self.depth)?);
            }
            Record::Aux { offset, size: size @ 1.., flags } => {
                self.decoder.as_ref().context("its trace units are not described")?;
                let cpu = raw.sample_id()?.cpu;
                let bytes = self.chunks.get(cpu, offset, size)?;
                if bytes.is_none() {
                    self.lost_bytes = self.lost_bytes.saturating_add(size);
                }
                return Ok(bytes.map(|bytes| Block::new(cpu, bytes, flags)));
            }
            // A thread's last trace comes after its end.
            Record::Exit(_) => {}
            record => self.processes.apply(&record, &mut self.libraries),
        }
        Ok(None)
    }

    /// Decodes `block` for the processes that `admits` accepts.
    pub fn decode(
        &mut self,
        block: &Block,
        admits: &dyn Fn(&Processes, u32) -> bool,
        listeners: &mut [&mut dyn Listener],
    ) {
        let (processes, libraries) = (&self.processes, &self.libraries);
        let mut machine =
            MachineState { processes, libraries, admits: &mut |pid, _| admits(processes, pid) };
        self.decoder.iter_mut().for_each(|decoder| decoder.decode(block, &mut machine, listeners));
    }

    pub fn warn_of_losses(&self) {
        self.decoder.iter().for_each(Decoder::warn_of_losses);
        if self.lost_bytes > 0 {
            log::warn!(
                "{} bytes of the trace are not in the file. Record with a larger --user-buffer-size.",
                self.lost_bytes
            );
        }
    }
}
