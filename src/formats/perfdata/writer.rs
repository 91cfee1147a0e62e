//! Writing a recording, in an order that leaves a readable file wherever it stops.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};

use super::attr::shortest_attr_size;
use super::encode::{self, MAX_RECORD_SIZE};
use super::{Attr, Event, Feature, Features, Header, RecordHeader, Section, feature, kind};
use crate::base::bytes::Put;
use crate::base::zstd;

/// How many bytes of records are gathered for one write, or one compressed frame.
const BATCH_SIZE: usize = 1 << 20;

/// Writes the events, then records, then features.
pub struct Writer {
    file: File,
    header: Header,
    /// The zstd level, if the records are compressed.
    compression: Option<u32>,
    batch: Vec<u8>,
    data_size: u64,
    uncompressed_size: u64,
    /// The `auxtrace` feature: where each such record lies.
    trace_index: Vec<u8>,
}

impl Writer {
    /// Writes the start of an unfinished recording into `file`, which must be empty.
    pub fn new(mut file: File, events: &[Event], compression: Option<u32>) -> io::Result<Writer> {
        let attr_size = shortest_attr_size(events);
        let (mut ids, mut attrs) = (Vec::new(), Vec::new());
        for event in events {
            attrs.extend(&Attr { size: attr_size as u32, ..event.attr }.to_bytes()[..attr_size]);
            let offset = Header::SIZE + ids.len() as u64;
            Section { offset, size: 8 * event.ids.len() as u64 }.encode(&mut attrs);
            event.ids.iter().for_each(|&id| ids.put_u64(id));
        }
        let attr_section =
            Section { offset: Header::SIZE + ids.len() as u64, size: attrs.len() as u64 };
        let header = Header {
            size: Header::SIZE,
            attr_size: attr_size as u64 + Section::SIZE,
            attrs: attr_section,
            data: Section { offset: attr_section.end(), size: 0 },
            ..Header::default()
        };
        file.write_all(&[header.encode(), ids, attrs].concat())?;
        Ok(Writer {
            file,
            header,
            compression,
            batch: Vec::new(),
            data_size: 0,
            uncompressed_size: 0,
            trace_index: Vec::new(),
        })
    }

    /// Adds one whole record, split up if it is too large for a 16-bit size.
    #[inline(always)]
    pub fn record(&mut self, record: &[u8]) -> io::Result<()> {
        if record.len() <= usize::from(u16::MAX) {
            self.batch.extend_from_slice(record);
        } else {
            wrap(&mut self.batch, kind::SPLIT, record);
            self.batch.extend(bare_header(kind::SPLIT_END, 0));
        }
        if self.batch.len() >= BATCH_SIZE { self.flush() } else { Ok(()) }
    }

    /// Adds the part of the instruction trace of `cpu` that begins at `offset`. It lies between the
    /// records, and is compressed by itself.
    pub fn trace(&mut self, cpu: u32, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.flush()?;
        let compressed = self.compression.map(|level| zstd::compress(bytes, level)).transpose()?;
        let stored = compressed.as_deref().unwrap_or(bytes);
        let size =
            if compressed.is_some() { stored.len() } else { stored.len().next_multiple_of(8) };
        let mut record = Vec::new();
        encode::aux_trace(&mut record, cpu, offset, size as u64);
        let place =
            Section { offset: self.header.data.offset + self.data_size, size: record.len() as u64 };
        place.encode(&mut self.trace_index);
        self.uncompressed_size += place.size + bytes.len() as u64;
        self.data_size += place.size + size as u64;
        let parts = [&record, stored, &[0; 8][..size - stored.len()]];
        parts.into_iter().try_for_each(|part| self.file.write_all(part))
    }

    /// Writes a checkpoint, from which an unfinished file gets its features, and flushes.
    /// `additions` are appended to the features of earlier checkpoints.
    pub fn checkpoint(&mut self, additions: &Features) -> io::Result<()> {
        let mut record = Vec::new();
        for (feature, addition) in additions.iter() {
            for piece in addition.chunks(MAX_RECORD_SIZE / 2) {
                feature::checkpoint(&mut record, feature, piece);
                self.record(&record)?;
            }
        }
        if !record.is_empty() {
            feature::checkpoint(&mut record, feature::CHECKPOINT_END, &[]);
            self.record(&record)?;
        }
        self.flush()
    }

    /// The size of the data section so far. Records that await compression are not counted.
    #[inline]
    pub fn data_size(&self) -> u64 {
        self.data_size + if self.compression.is_some() { 0 } else { self.batch.len() as u64 }
    }

    /// The size of the records before and after compression, if they are compressed.
    pub fn compression_totals(&self) -> Option<(u64, u64)> {
        self.compression.map(|_| (self.uncompressed_size, self.data_size))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.uncompressed_size += self.batch.len() as u64;
        if let Some(level) = self.compression.filter(|_| !self.batch.is_empty()) {
            let frame = zstd::compress(&self.batch, level)?;
            self.batch.clear();
            wrap(&mut self.batch, kind::COMPRESSED, &frame);
        }
        let written = self.file.write_all(&self.batch);
        self.data_size += self.batch.len() as u64;
        self.batch.clear();
        written
    }

    /// Writes the features, and last of all the header that marks the file as whole.
    pub fn finish(&mut self, features: &Features) -> io::Result<()> {
        self.flush()?;
        self.header.data.size = self.data_size;
        let mut features = features.clone();
        if let Some(level) = self.compression {
            features.set(Feature::COMPRESSED, describe_compression(level));
        }
        if !self.trace_index.is_empty() {
            features.set(Feature::AUXTRACE, self.trace_index.clone());
        }
        self.header.features = features.iter().map(|(feature, _)| feature).collect();

        let mut table = Vec::new();
        let mut offset = self.header.data.end() + Section::SIZE * self.header.features.len() as u64;
        for (_, section) in features.iter() {
            Section { offset, size: section.len() as u64 }.encode(&mut table);
            offset += section.len() as u64;
        }
        let mut sections =
            std::iter::once(&table[..]).chain(features.iter().map(|(_, bytes)| &bytes[..]));
        if let Err(error) = sections.try_for_each(|section| self.file.write_all(section)) {
            // A reader of the unfinished file would take these bytes for records.
            let _ = self.file.set_len(self.header.data.end());
            return Err(error);
        }
        self.file.seek(SeekFrom::Start(0))?;
        self.file.write_all(&self.header.encode())
    }
}

fn bare_header(kind: u32, body_size: usize) -> [u8; RecordHeader::SIZE] {
    RecordHeader { kind, misc: 0, size: (RecordHeader::SIZE + body_size) as u32 }.encode()
}

/// Appends `bytes` as the bodies of as many records as they need.
fn wrap(out: &mut Vec<u8>, kind: u32, bytes: &[u8]) {
    for piece in bytes.chunks(MAX_RECORD_SIZE - RecordHeader::SIZE) {
        out.extend(bare_header(kind, piece.len()));
        out.extend_from_slice(piece);
    }
}

/// The section that Linux perf needs before it decompresses: version, method, level, ratio, and
/// the most that one record may decode to.
fn describe_compression(level: u32) -> Vec<u8> {
    [0, 1, level, 1, 2 * BATCH_SIZE as u32].into_iter().flat_map(u32::to_le_bytes).collect()
}
