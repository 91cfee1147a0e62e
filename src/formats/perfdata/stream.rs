//! Turning a section's bytes into whole records: decompressed, rejoined, and matched to events.

use std::cell::Cell;
use std::io::{self, Read};
use std::ops::Range;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;

use super::{
    Attr, Event, RawRecord, Record, RecordHeader, SampleId, SampleType, Section, Source, kind,
};
use crate::base::bytes::{Bytes, Cursor, Words};
use crate::base::{inflate, zstd};

/// How much of a file is mapped at a time. This bounds our memory, and lets a 32-bit process read
/// a file larger than its address space.
const WINDOW_SIZE: u64 = 4 << 20;

/// The largest record that we put together. The largest real ones hold a kernel's symbols.
const MAX_JOINED_SIZE: usize = 256 << 20;

/// The highest compression ratio allowed. Copies of an unchanging stack reach half of it, and a run
/// of one byte four times it.
const MAX_GROWTH: u64 = 8192;

/// The least size that a record counts as, so that [`MAX_GROWTH`] also bounds their number.
const LEAST_COST: usize = 512;

fn check_size(size: usize) -> Result<()> {
    let limit = MAX_JOINED_SIZE >> 20;
    ensure!(size <= MAX_JOINED_SIZE, "a record is larger than the limit of {limit} MiB");
    Ok(())
}

/// Walks over the records of a section as they lie in the file.
#[derive(Clone)]
struct Walker {
    source: Source,
    window: Bytes,
    window_offset: u64,
    position: u64,
    end: u64,
    /// Whether the section may stop in mid-record, as one that was never finished does.
    may_be_cut: bool,
    /// Whether text may lie between records, as `perf record -o - 2>&1` leaves it.
    may_hold_text: bool,
    skipped: Skipped,
}

/// The bytes of a section that were not records.
#[derive(Clone, Copy, Default)]
pub(super) struct Skipped {
    pub text: u64,
    /// From a record that is cut or damaged, to the end.
    pub tail: u64,
}

impl Walker {
    fn new(source: Source, section: Section, may_be_cut: bool) -> Walker {
        Walker {
            source,
            window: Bytes::default(),
            window_offset: section.offset,
            position: section.offset,
            end: section.end(),
            may_be_cut,
            may_hold_text: false,
            skipped: Skipped::default(),
        }
    }

    /// Linux perf's record types fit one byte, so a record begins just before the first NUL.
    fn skip_text(&mut self) -> Result<()> {
        while self.position < self.end
            && let Some(range) = self.map((self.end - self.position).min(2))?
            && let [first, second @ ..] = &self.window[range]
            && (*first >= b' ' || b"\t\n\r\x07\x08\x1b".contains(first))
            && second != [0]
        {
            self.position += 1;
            self.skipped.text += 1;
        }
        Ok(())
    }

    /// Steps to the next record, and returns where it is in the window.
    #[inline(always)]
    fn next(&mut self) -> Result<Option<(RecordHeader, Range<usize>)>> {
        if self.may_hold_text {
            self.skip_text()?;
        }
        if self.position >= self.end {
            return Ok(None);
        }
        let Some(range) = self.map(RecordHeader::SIZE as u64)? else { return self.stop_short() };
        let header = RecordHeader::parse(&self.window[range])?;
        if (header.size as usize) < RecordHeader::SIZE {
            return self.stop_short();
        }
        let Some(range) = self.map(header.size.into())? else { return self.stop_short() };
        // Two kinds of record are followed by data that their size leaves out.
        let mut body = Cursor(&self.window[range.start + RecordHeader::SIZE..range.end]);
        let trailing = match header.kind {
            kind::AUXTRACE => body.u64().unwrap_or(0),
            kind::PERF_TRACING_DATA if body.0.len() <= 8 => body.u32().unwrap_or(0).into(),
            _ => 0,
        };
        self.position = (self.position + u64::from(header.size)).saturating_add(trailing);
        Ok(Some((header, range)))
    }

    /// The fast path of `next`, for a kernel record that lies wholly in the window.
    #[inline(always)]
    fn next_if_plain(&mut self) -> Option<(RecordHeader, Range<usize>)> {
        let start = usize::try_from(self.position - self.window_offset).ok()?;
        let header = RecordHeader::of_kernel(self.window.get(start..)?)?;
        self.position += u64::from(header.size);
        Some((header, start..start + header.size as usize))
    }

    /// Makes the window hold the next `len` bytes, if the section has them.
    #[inline]
    fn map(&mut self, len: u64) -> Result<Option<Range<usize>>> {
        let left = self.end - self.position;
        if len > left {
            return Ok(None);
        }
        if self.position + len > self.window_offset + self.window.len() as u64 {
            self.window = self.source.part(self.position, WINDOW_SIZE.max(len).min(left))?;
            self.window_offset = self.position;
        }
        let start = (self.position - self.window_offset) as usize;
        Ok(Some(start..start + len as usize))
    }

    #[cold]
    fn stop_short<T>(&mut self) -> Result<Option<T>> {
        self.source.check_whole()?;
        ensure!(self.may_be_cut, "the record at byte {} has an impossible size", self.position);
        self.skipped.tail = self.end - self.position;
        self.position = self.end;
        Ok(None)
    }

    fn offset_of(&self, range: &Range<usize>) -> u64 {
        self.window_offset + range.start as u64
    }
}

/// The payloads of a section's compressed records, which together are one zstd stream.
struct CompressedStream {
    walker: Walker,
    /// What is left of the current payload, in the walker's window.
    payload: Range<usize>,
    /// The file offset up to which compressed records have been consumed.
    used_up_to: Rc<Cell<u64>>,
}

impl CompressedStream {
    fn next_payload(&mut self) -> Result<bool> {
        while let Some((header, record)) = self.walker.next()? {
            let body = record.start + RecordHeader::SIZE..record.end;
            self.payload = match header.kind {
                kind::COMPRESSED => body,
                kind::COMPRESSED2 => {
                    let len = Cursor(&self.walker.window[body.clone()]).sized64()?.len();
                    body.start + 8..body.start + 8 + len
                }
                _ => continue,
            };
            return Ok(true);
        }
        Ok(false)
    }
}

impl Read for CompressedStream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.payload.is_empty() && self.next_payload().map_err(io::Error::other)? {}
        let len = out.len().min(self.payload.len());
        let payload = self.walker.window.get(self.payload.clone()).unwrap_or_default();
        out[..len].copy_from_slice(&payload[..len]);
        self.payload.start += len;
        if self.payload.is_empty() {
            self.used_up_to.set(self.walker.position);
        }
        Ok(len)
    }
}

/// Decodes records from the compressed stream, only as far as the main walk has come.
struct Inflater {
    decoder: Box<dyn Read>,
    used_up_to: Rc<Cell<u64>>,
    /// The end of the compressed record that the main walk has reached.
    due_up_to: u64,
    decoded: Vec<u8>,
    taken: usize,
    /// What the records so far count for against [`MAX_GROWTH`].
    cost: u64,
}

impl Inflater {
    fn new(walker: Walker) -> Inflater {
        let used_up_to = Rc::new(Cell::new(0));
        let stream = CompressedStream { walker, payload: 0..0, used_up_to: used_up_to.clone() };
        let decoder = Box::new(zstd::decoder(stream));
        Inflater { decoder, used_up_to, due_up_to: 0, decoded: Vec::new(), taken: 0, cost: 0 }
    }

    fn next(&mut self, may_be_cut: bool) -> Result<Option<(RecordHeader, Range<usize>)>> {
        loop {
            if let Ok(header) = RecordHeader::parse(&self.decoded[self.taken..]) {
                let size = header.size as usize;
                ensure!(size >= RecordHeader::SIZE, "a record has an impossible size");
                check_size(size)?;
                let cost = self.cost + size.max(LEAST_COST) as u64;
                ensure!(
                    cost <= self.due_up_to.saturating_mul(MAX_GROWTH).max(inflate::ALLOWANCE),
                    "it unpacks to more than the limit of {MAX_GROWTH} times its size"
                );
                if self.taken + size <= self.decoded.len() {
                    self.cost = cost;
                    self.taken += size;
                    return Ok(Some((header, self.taken - size..self.taken)));
                }
            }
            if self.used_up_to.get() >= self.due_up_to {
                return Ok(None);
            }
            self.decoded.drain(..std::mem::take(&mut self.taken));
            let old_len = self.decoded.len();
            self.decoded.resize(old_len + zstd::BLOCK_SIZE, 0);
            let len = match self.decoder.read(&mut self.decoded[old_len..]) {
                Err(error) if may_be_cut && error.kind() == io::ErrorKind::UnexpectedEof => 0,
                result => result?,
            };
            self.decoded.truncate(old_len + len);
            if len == 0 {
                self.used_up_to.set(u64::MAX);
            }
        }
    }
}

/// Finds the event that a kernel record belongs to, by the id in it.
pub(super) struct EventIndex {
    attrs: Vec<Attr>,
    by_id: FxHashMap<u64, usize>,
    /// The word that holds the id: from the start of a sample, and from the end of other records.
    in_sample: Option<usize>,
    from_end: Option<usize>,
}

impl EventIndex {
    pub fn new(events: &[Event]) -> EventIndex {
        use SampleType as S;
        let attrs: Vec<Attr> = events.iter().map(|event| event.attr).collect();
        let ids = events
            .iter()
            .enumerate()
            .flat_map(|(index, event)| event.ids.iter().map(move |&id| (id, index)));
        let position = |present: S, before: S| {
            let index = (present & before).bits().count_ones() as usize;
            if present.contains(S::IDENTIFIER) {
                Some(0)
            } else {
                present.contains(S::ID).then_some(index)
            }
        };
        let first = attrs.first().copied().unwrap_or_default();
        EventIndex {
            in_sample: position(first.sample_type, S::IP | S::TID | S::TIME | S::ADDR),
            from_end: position(SampleId::fields(&first), S::STREAM_ID | S::CPU),
            by_id: ids.collect(),
            attrs,
        }
    }

    pub fn can_tell_events_apart(&self) -> bool {
        self.attrs.len() < 2 || self.in_sample.is_some()
    }

    pub fn by_id(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    #[inline]
    pub fn attach<'a>(
        &'a self,
        header: RecordHeader,
        bytes: &'a [u8],
        offset: u64,
    ) -> RawRecord<'a> {
        let body = Words::new(&bytes[RecordHeader::SIZE..]);
        let id = match header.kind {
            _ if self.attrs.len() == 1 => None,
            kind::SAMPLE => self.in_sample.and_then(|index| body.get(index)),
            kind::FIRST_OF_PERF.. => None,
            _ => self.from_end.and_then(|back| body.get(body.len().checked_sub(back + 1)?)),
        };
        let event = id.and_then(|id| self.by_id(id)).unwrap_or(0);
        RawRecord { header, bytes, event, attr: &self.attrs[event], offset }
    }

    fn learn(&mut self, header: RecordHeader, bytes: &[u8], offset: u64) -> Result<()> {
        let attr = Attr::default();
        if let Record::EventIds(pairs) =
            (RawRecord { header, bytes, event: 0, attr: &attr, offset }).parse()?
        {
            for (event, id) in pairs.iter().step_by(2).zip(pairs.iter().skip(1).step_by(2)) {
                ensure!(
                    event < self.attrs.len() as u64,
                    "the record at byte {offset} names an event that the file lacks"
                );
                self.by_id.insert(id, event as usize);
            }
        }
        Ok(())
    }
}

/// Which buffer holds the current record.
enum Buffer {
    Window(Range<usize>),
    Decoded(Range<usize>),
    Joined,
}

/// The records of a section, in the order of the file. Each borrows from the reader until the next.
pub struct Records {
    walker: Walker,
    /// Further files of records, each with a compressed stream of its own.
    next_files: std::vec::IntoIter<Source>,
    inflater: Option<Inflater>,
    joined: Vec<u8>,
    offset: u64,
    pub(super) events: EventIndex,
}

impl Records {
    /// `events` must not be empty.
    pub(super) fn new(
        source: Source,
        section: Section,
        may_be_cut: bool,
        events: &[Event],
    ) -> Records {
        Records {
            walker: Walker::new(source, section, may_be_cut),
            next_files: Vec::new().into_iter(),
            inflater: None,
            joined: Vec::new(),
            offset: 0,
            events: EventIndex::new(events),
        }
    }

    pub(super) fn skipping_text(mut self, may_hold_text: bool) -> Records {
        self.walker.may_hold_text = may_hold_text;
        self
    }

    pub(super) fn followed_by(self, files: Vec<Source>) -> Records {
        Records { next_files: files.into_iter(), ..self }
    }

    pub(super) fn skipped(&self) -> Skipped {
        self.walker.skipped
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<RawRecord<'_>>> {
        let (header, bytes) = if self.inflater.is_none()
            && let Some((header, range)) = self.walker.next_if_plain()
        {
            self.offset = self.walker.offset_of(&range);
            (header, &self.walker.window[range])
        } else {
            let Some((header, buffer)) = self.next_whole()? else { return Ok(None) };
            (header, self.bytes(&buffer))
        };
        Ok(Some(self.events.attach(header, bytes, self.offset)))
    }

    fn next_whole(&mut self) -> Result<Option<(RecordHeader, Buffer)>> {
        let Some((mut header, mut buffer)) = self.next_piece()? else { return Ok(None) };
        if header.kind >= kind::FIRST_OF_PERF {
            if header.kind == kind::SPLIT {
                let Some(whole) = self.join(buffer)? else { return Ok(None) };
                (header, buffer) = (whole, Buffer::Joined);
            }
            match header.kind {
                kind::EVENT_ID => {
                    let bytes = self.bytes(&buffer).to_vec();
                    self.events.learn(header, &bytes, self.offset)?;
                }
                ..=kind::LAST_OF_PERF | kind::KERNEL_SYMBOL..=kind::DEBUG | kind::HEAP => {}
                unknown => bail!(
                    "the record at byte {} is of unknown type {unknown}, and may hold samples",
                    self.offset
                ),
            }
        }
        Ok(Some((header, buffer)))
    }

    #[inline(always)]
    fn next_piece(&mut self) -> Result<Option<(RecordHeader, Buffer)>> {
        loop {
            if let Some(inflater) = &mut self.inflater {
                let damaged = || format!("the compressed data at byte {} is damaged", self.offset);
                if let Some((header, range)) =
                    inflater.next(self.walker.may_be_cut).with_context(damaged)?
                {
                    return Ok(Some((header, Buffer::Decoded(range))));
                }
            }
            let Some((header, range)) = self.walker.next()? else {
                self.walker.source.check_whole()?;
                let is_whole = self.inflater.as_ref().is_none_or(|it| it.taken == it.decoded.len());
                ensure!(
                    is_whole || self.walker.may_be_cut,
                    "the compressed data ends within a record"
                );
                let Some(file) = self.next_files.next() else { return Ok(None) };
                let whole = Section { offset: 0, size: file.len() };
                self.walker = Walker::new(file, whole, self.walker.may_be_cut);
                self.inflater = None;
                continue;
            };
            self.offset = self.walker.offset_of(&range);
            if !matches!(header.kind, kind::COMPRESSED | kind::COMPRESSED2) {
                return Ok(Some((header, Buffer::Window(range))));
            }
            let from_here =
                || Inflater::new(Walker { position: self.offset, ..self.walker.clone() });
            self.inflater.get_or_insert_with(from_here).due_up_to = self.walker.position;
        }
    }

    /// Puts together a record that was too large for a 16-bit size.
    fn join(&mut self, mut piece: Buffer) -> Result<Option<RecordHeader>> {
        let start = self.offset;
        let damaged = || format!("the split record at byte {start} is damaged");
        let mut joined = Vec::new();
        loop {
            joined.extend_from_slice(&self.bytes(&piece)[RecordHeader::SIZE..]);
            check_size(joined.len())?;
            match self.next_piece()? {
                Some((header, buffer)) if header.kind == kind::SPLIT => piece = buffer,
                Some((header, _)) if header.kind == kind::SPLIT_END => break,
                None if self.walker.may_be_cut => return Ok(None),
                _ => bail!(damaged()),
            }
        }
        self.joined = joined;
        let header = RecordHeader::parse(&self.joined).ok();
        header
            .filter(|header| header.size as usize == self.joined.len())
            .with_context(damaged)
            .map(Some)
    }

    #[inline]
    fn bytes(&self, buffer: &Buffer) -> &[u8] {
        match (buffer, &self.inflater) {
            (Buffer::Window(range), _) => &self.walker.window[range.clone()],
            (Buffer::Decoded(range), Some(inflater)) => &inflater.decoded[range.clone()],
            _ => &self.joined,
        }
    }
}
