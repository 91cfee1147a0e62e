//! Opening a recording: its header, events and features.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::group_samples::GroupSamples;
use super::header::COPY_HINT;
use super::memory_budget::MemoryBudget;
use super::stream::{EventIndex, Skipped};
use super::timeline::{Sorter, Timeline};
use super::{
    Attr, Event, Feature, Features, Header, MetaInfo, RawRecord, Records, Section, Source, feature,
    kind,
};
use crate::base::arch::Arch;
use crate::base::bytes::{Cursor, Words};

/// A kernel has a few thousand tracepoints, and far fewer events of other kinds.
const MAX_EVENTS: usize = 16_384;

/// An open perf.data file.
#[derive(Clone)]
pub struct Recording {
    /// The file's name in messages.
    pub name: String,
    pub header: Header,
    /// Never empty.
    pub events: Vec<Event>,
    pub features: Features,
    /// Where each feature lies, for those that have a section of their own.
    pub feature_sections: BTreeMap<Feature, Section>,
    pub meta: MetaInfo,
    source: Source,
    data: Section,
    /// The further files of records in a folder of `perf record --threads`.
    thread_files: Vec<Source>,
    is_unfinished: bool,
}

impl Recording {
    /// Opens `path`, or standard input for `-`.
    pub fn open(path: &Path) -> Result<Recording> {
        let name = path.display().to_string();
        let source = Source::open(path).with_context(|| format!("cannot read {name}"))?;
        Recording::from_source(source, name)
    }

    pub fn from_source(source: Source, name: String) -> Result<Recording> {
        let context = format!("cannot read {name}");
        Recording::parse(source, name).context(context)
    }

    fn parse(source: Source, name: String) -> Result<Recording> {
        let header = Header::parse(&source.part(0, source.len().min(Header::SIZE))?)?;
        let mut recording = Recording {
            name,
            events: Vec::new(),
            features: Features::default(),
            feature_sections: BTreeMap::new(),
            meta: MetaInfo::default(),
            data: header.data,
            thread_files: Vec::new(),
            is_unfinished: false,
            source,
            header,
        };
        recording.read_sections()?;
        ensure!(!recording.events.is_empty(), "it describes no events");
        ensure!(
            EventIndex::new(&recording.events).can_tell_events_apart(),
            "it has several events, but its samples do not say which is theirs"
        );
        if recording.header.features.contains(&Feature::DIR_FORMAT) {
            recording.thread_files = recording.source.thread_files()?;
            ensure!(
                !recording.thread_files.is_empty(),
                "its samples are in the files data.N of its folder; name that folder"
            );
        }
        recording.meta = recording.features.meta_info();
        Ok(recording)
    }

    fn read_sections(&mut self) -> Result<()> {
        let loss = if self.header.is_pipe() { None } else { self.read_feature_sections() };
        let end = self.feature_sections.values().map(|it| it.end()).fold(self.data.end(), u64::max);
        // Inserted bytes shift the rest of the file, which might still parse as records.
        if loss.is_some() || end != self.source.len() {
            ensure!(!is_text(&self.source)?, "it has been changed into text; {COPY_HINT}");
        }
        if self.header.is_pipe() {
            self.take_data_to_the_end(Header::PIPE_SIZE);
            return self.read_inline_headers();
        }
        self.events =
            read_events(&self.source, &self.header).context("its list of events is damaged")?;
        if let Some(loss) = loss {
            self.read_inline_headers()?;
            log::warn!("{} {loss}; using what it holds", self.name);
        }
        Ok(())
    }

    /// Extends the data section to the end of a file that has no data size. The last record may be
    /// truncated.
    fn take_data_to_the_end(&mut self, offset: u64) {
        self.data = Section { offset, size: self.source.len().saturating_sub(offset) };
        self.is_unfinished = true;
    }

    /// Reads the features that follow the data, or says why some or all are not there.
    fn read_feature_sections(&mut self) -> Option<&'static str> {
        let (data, len) = (self.data, self.source.len());
        // Both recorders write the data size last. Features without data mean a finished run with
        // no records.
        let is_never_finished = data.size == 0
            && (self.header.features.is_empty() || self.read_feature_table().is_none());
        if is_never_finished {
            self.features = Features::default();
            self.take_data_to_the_end(data.offset);
            Some("was not finished: its recorder is still running, was killed, or ran out of disk")
        } else if data.end() > len {
            self.take_data_to_the_end(data.offset);
            Some("is cut short, within its records")
        } else {
            self.read_feature_table()
                .is_none()
                .then_some("is cut short or damaged after its records")
        }
    }

    fn read_feature_table(&mut self) -> Option<()> {
        let size = Section::SIZE * self.header.features.len() as u64;
        let table = self.source.part(self.data.end(), size).ok()?;
        let mut table = Cursor(&table);
        for &feature in &self.header.features {
            let section = Section::parse(&mut table).ok()?;
            self.features.set(feature, self.source.part(section.offset, section.size).ok()?);
            self.feature_sections.insert(feature, section);
        }
        Some(())
    }

    /// Gathers the events and features that lie among the records: in a pipe of Linux perf, or as
    /// checkpoints in an unfinished file of ours.
    fn read_inline_headers(&mut self) -> Result<()> {
        let mut sections: BTreeMap<Feature, Vec<u8>> = BTreeMap::new();
        let events = if self.events.is_empty() { &[Event::default()][..] } else { &self.events };
        let mut records = self.records_of(events);
        let mut pending: Vec<(Feature, Vec<u8>)> = Vec::new();
        let mut budget = MemoryBudget::for_file(self.source.len());
        while let Some(record) = records.next()? {
            let mut body = Cursor(record.body());
            if matches!(record.header.kind, kind::ATTR | kind::FEATURE | kind::BUILD_ID)
                || record.is_checkpoint()
            {
                budget.reserve(record.bytes.len())?;
            }
            match record.header.kind {
                kind::ATTR => {
                    let size = Attr::from_bytes(body.0).size;
                    let attr = Attr::from_bytes(body.take(size.into())?);
                    self.events.push(Event { attr, ids: Words::new(body.0).iter().collect() });
                    check_event_count(self.events.len())?;
                }
                kind::FEATURE => {
                    sections.insert(Feature(body.u64()? as u8), body.0.to_vec());
                }
                kind::BUILD_ID => {
                    sections.entry(Feature::BUILD_ID).or_default().extend(record.bytes)
                }
                kind::PERF_TRACING_DATA if body.0.len() <= 8 => {
                    let end = record.offset + u64::from(record.header.size);
                    let data = self.source.part(end, body.u32()?.into())?;
                    budget.reserve(data.len())?;
                    sections.insert(Feature::TRACING_DATA, data.to_vec());
                }
                _ if record.is_checkpoint() => {
                    let _magic = body.u32()?;
                    match Feature(body.u32()? as u8) {
                        // A checkpoint's pieces count only once they are all there.
                        feature::CHECKPOINT_END => {
                            for (feature, piece) in pending.drain(..) {
                                sections.entry(feature).or_default().extend(piece);
                            }
                        }
                        feature => pending.push((feature, body.sized64()?.to_vec())),
                    }
                }
                _ => {}
            }
        }
        let Skipped { text, tail } = records.skipped();
        if text > 0 {
            log::warn!("{} has {text} bytes of text among its records; skipping those", self.name);
        }
        if tail > 0 && self.header.is_pipe() {
            let (name, at) = (&self.name, self.data.end() - tail);
            log::warn!("{name} is cut short or damaged at byte {at}; using what comes before");
        }
        for (feature, section) in sections {
            self.features.0.entry(feature).or_insert_with(|| section.into());
        }
        Ok(())
    }

    /// The architecture of the kernel that it was recorded under, if the file says.
    pub fn arch(&self) -> Option<Arch> {
        Arch::from_machine(&self.features.string(Feature::ARCH)?)
    }

    /// Whether Linux perf wrote it. Simpleperf never names the host.
    pub fn is_from_linux_perf(&self) -> bool {
        self.header.is_pipe() || self.header.features.contains(&Feature::HOSTNAME)
    }

    /// Whether upstream wrote it. Its versions are `1.build.NUMBER` or `1.COMMIT`, and at first it had none.
    pub fn is_from_upstream(&self) -> bool {
        let minor = self
            .meta
            .get("simpleperf_version")
            .and_then(|it| it.split_once('.')?.1.split_once('.'));
        !self.is_from_linux_perf() && minor.is_none_or(|(minor, _)| minor.parse::<u32>().is_err())
    }

    /// The whole file, for the trace data that lies between records.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The records of the data section, in the order of the file.
    pub fn records(&self) -> Records {
        self.records_of(&self.events)
    }

    fn records_of(&self, events: &[Event]) -> Records {
        Records::new(self.source.clone(), self.data, self.is_unfinished, events)
            .skipping_text(self.header.is_pipe())
            .followed_by(self.thread_files.clone())
    }

    /// The records of the `init_map` feature: the state at the start of a system-wide trace.
    pub fn initial_records(&self) -> Records {
        let bytes = self.features.get(Feature::INIT_MAP).cloned().unwrap_or_default();
        let section = Section { offset: 0, size: bytes.len() as u64 };
        Records::new(Source::Memory(bytes), section, false, &self.events)
    }

    /// Every record, in time order. A group sample of Linux perf comes once for each member.
    pub fn timeline(&self) -> Timeline {
        let size = self.thread_files.iter().chain([&self.source]).map(Source::len).sum();
        let sorter = || Sorter::new(GroupSamples::new(&self.events), MemoryBudget::for_file(size));
        Timeline::new(
            self.initial_records(),
            self.records(),
            self.is_from_linux_perf().then(sorter),
        )
    }

    /// Calls `visit` with each record of the timeline.
    pub fn visit(&self, mut visit: impl FnMut(&RawRecord) -> Result<()>) -> Result<()> {
        let mut records = self.timeline();
        while let Some(record) =
            records.next().with_context(|| format!("cannot read {}", self.name))?
        {
            visit(&record)?;
        }
        Ok(())
    }
}

/// Whether the file was copied as text: every LF became CRLF, or invalid UTF-8 was replaced.
fn is_text(source: &Source) -> Result<bool> {
    let bytes = source.part(0, source.len().min(1 << 20))?.to_vec();
    let has_crlf =
        bytes.contains(&b'\n') && bytes.windows(2).all(|it| it[1] != b'\n' || it[0] == b'\r');
    let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    Ok(has_crlf || text.len() + 4 > bytes.len() && text.contains(char::REPLACEMENT_CHARACTER))
}

fn check_event_count(count: usize) -> Result<()> {
    ensure!(count <= MAX_EVENTS, "it has more than the limit of {MAX_EVENTS} events");
    Ok(())
}

fn read_events(source: &Source, header: &Header) -> Result<Vec<Event>> {
    if header.is_pipe() {
        return Ok(Vec::new());
    }
    let entry_size = usize::try_from(header.attr_size)?;
    ensure!(header.attr_size > Section::SIZE, "an entry has an impossible size");
    let entries = source.part(header.attrs.offset, header.attrs.size)?;
    check_event_count(entries.len() / entry_size)?;
    let mut bytes_for_ids = source.len();
    let event = |entry: &[u8]| {
        let (attr, ids) = entry.split_at(entry_size - Section::SIZE as usize);
        let ids = Section::parse(&mut Cursor(ids))?;
        bytes_for_ids = bytes_for_ids.checked_sub(ids.size).context("it claims too many ids")?;
        let ids = source.part(ids.offset, ids.size)?;
        Ok(Event { attr: Attr::from_bytes(attr), ids: Words::new(&ids).iter().collect() })
    };
    entries.chunks_exact(entry_size).map(event).collect()
}
