//! Finds the trace data of an AUX record, which follows some AUXTRACE record in the file.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context, Result};

use crate::base::bytes::Bytes;
use crate::base::zstd;
use crate::formats::perfdata::{Record, Recording, Section, Source, kind};

/// More than any buffer that the kernel traces into.
const MAX_CHUNK_SIZE: u64 = 4 << 30;

/// What was traced between one start of the hardware and the next stop.
pub struct Block {
    pub cpu: u32,
    pub bytes: Bytes,
    /// Whether it is in frames that interleave all CPUs, as an ETR writes it. A TRBE serves one.
    pub is_framed: bool,
    /// Whether it is the rest of the block before.
    pub is_continuation: bool,
}

impl Block {
    /// `flags` are those of the `aux` record.
    pub fn new(cpu: u32, bytes: Bytes, flags: u64) -> Block {
        const UNFRAMED: u64 = 0x100;
        Block { cpu, bytes, is_framed: flags & UNFRAMED == 0, is_continuation: false }
    }

    /// Cuts off and returns what lies beyond `len` bytes, a whole number of frames.
    pub fn split_off(&mut self, len: u64) -> Option<Block> {
        let rest = self.bytes.part(len, (self.bytes.len() as u64).checked_sub(len)?)?;
        self.bytes = self.bytes.part(0, len)?;
        Some(Block { bytes: rest, is_continuation: true, ..*self })
    }
}

/// Where each chunk of trace lies in the file, by its CPU and its offset in that CPU's trace.
pub(super) struct Chunks {
    source: Source,
    places: BTreeMap<(u32, u64), Section>,
    /// The chunk that was last read, by its place in the file.
    latest: Option<(u64, Bytes)>,
}

impl Chunks {
    /// Scans the records, since an unfinished file has no `auxtrace` index.
    pub fn find_in(recording: &Recording) -> Result<Chunks> {
        let (mut records, mut places) = (recording.records(), BTreeMap::new());
        while let Some(raw) = records.next()? {
            if raw.header.kind == kind::AUXTRACE
                && let Record::AuxTrace { size, offset, cpu, .. } = raw.parse()?
            {
                let place = Section { offset: raw.offset + u64::from(raw.header.size), size };
                places.insert((cpu, offset), place);
            }
        }
        Ok(Chunks { source: recording.source().clone(), places, latest: None })
    }

    /// The `size` bytes at `offset` in the trace of `cpu`, unless the recorder lost them.
    pub fn get(&mut self, cpu: u32, offset: u64, size: u64) -> Result<Option<Bytes>> {
        let Some((&(_, start), place)) = self.places.range((cpu, 0)..=(cpu, offset)).next_back()
        else {
            return Ok(None);
        };
        if self.latest.as_ref().is_none_or(|(at, _)| *at != place.offset) {
            let Ok(stored) = self.source.part(place.offset, place.size) else { return Ok(None) };
            let damaged = || format!("the compressed trace at byte {} is damaged", place.offset);
            self.latest = Some((place.offset, inflate(stored).with_context(damaged)?));
        }
        Ok(self.latest.as_ref().and_then(|(_, chunk)| chunk.part(offset - start, size)))
    }
}

/// `record -z` compresses each chunk by itself.
fn inflate(stored: Bytes) -> Result<Bytes> {
    if !stored.starts_with(zstd::MAGIC) {
        return Ok(stored);
    }
    let mut chunk = Vec::new();
    zstd::decoder(&stored[..]).take(MAX_CHUNK_SIZE).read_to_end(&mut chunk)?;
    Ok(chunk.into())
}
