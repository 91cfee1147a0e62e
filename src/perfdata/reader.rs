//! Opening a recording: its header, events and features.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::room::Room;
use super::stream::EventIndex;
use super::{
    Attr, Feature, Features, Header, MetaInfo, RawRecord, Records, Section, Source, encode, kind,
    order, spoilt,
};
use crate::arch::Arch;
use crate::bytes::{Cursor, Words};

/// A kernel has a few thousand tracepoints, and far fewer events of other kinds.
const MAX_EVENTS: usize = 16_384;

/// An event, and the ids that the kernel gave its file descriptors.
#[derive(Clone, Debug, Default)]
pub struct Event {
    pub attr: Attr,
    pub ids: Vec<u64>,
}

/// An open perf.data file.
pub struct Recording {
    /// What to call the file in messages.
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
            is_unfinished: false,
            source,
            header,
        };
        let is_pipe = recording.header.is_pipe();
        let loss = if is_pipe { None } else { recording.read_feature_sections() };
        // Bytes that were put in move all that follows, which might still pass for records.
        if (loss.is_some() || recording.end_by_header() != recording.source.len())
            && let Some(cause) = spoilt::explain_contents(&recording.source)
        {
            bail!(cause);
        }
        recording.events = read_events(&recording.source, &recording.header)
            .context("its list of events is damaged")?;
        if is_pipe {
            recording.take_data_to_the_end(Header::PIPE_SIZE);
            recording.read_inline_headers()?;
        } else if let Some(loss) = loss {
            log::warn!("{} {loss}; using what it holds", recording.name);
            recording.is_unfinished = true;
            recording.read_inline_headers()?;
        }
        ensure!(!recording.events.is_empty(), "it describes no events");
        ensure!(
            EventIndex::new(&recording.events).can_tell_events_apart(),
            "it has several events, but its samples do not say which is theirs"
        );
        ensure!(
            recording.features.get(Feature::DIR_FORMAT).is_none(),
            "its samples are in other files; join them with `perf inject -i FOLDER -o FILE`"
        );
        recording.meta = recording.features.meta_info();
        Ok(recording)
    }

    fn end_by_header(&self) -> u64 {
        self.feature_sections.values().map(|section| section.end()).fold(self.data.end(), u64::max)
    }

    fn take_data_to_the_end(&mut self, offset: u64) {
        self.data = Section { offset, size: self.source.len().saturating_sub(offset) };
    }

    /// Reads the features that follow the data, or says why some or all are not there.
    fn read_feature_sections(&mut self) -> Option<&'static str> {
        let (data, len) = (self.data, self.source.len());
        // Both recorders write the data's size last. Features with no data are a whole, idle run.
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
        let mut records = Records::new(self.source.clone(), self.data, self.is_unfinished, events);
        let mut pending: Vec<(Feature, Vec<u8>)> = Vec::new();
        let mut room = Room::for_file(self.source.len());
        while let Some(record) = records.next()? {
            let mut body = Cursor(record.body());
            if matches!(
                record.header.kind,
                kind::ATTR | kind::FEATURE | kind::BUILD_ID | kind::CHECKPOINT
            ) {
                room.take(record.bytes.len())?;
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
                    room.take(data.len())?;
                    sections.insert(Feature::TRACING_DATA, data.to_vec());
                }
                kind::CHECKPOINT if body.array()? == *encode::CHECKPOINT_MAGIC => {
                    match Feature(body.u32()? as u8) {
                        // A checkpoint's pieces count only once they are all there.
                        encode::CHECKPOINT_END => {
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

    /// The whole file, for the trace data that lies between records.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The records of the data section, in the order of the file.
    pub fn records(&self) -> Records {
        Records::new(self.source.clone(), self.data, self.is_unfinished, &self.events)
    }

    /// The mappings and names that were there when a system-wide trace began, if kept apart.
    pub fn initial_records(&self) -> Records {
        let bytes = self.features.get(Feature::INIT_MAP).cloned().unwrap_or_default();
        let section = Section { offset: 0, size: bytes.len() as u64 };
        Records::new(Source::Memory(bytes), section, false, &self.events)
    }

    /// Calls `visit` with every record, in the order in which things happened.
    pub fn visit(&self, mut visit: impl FnMut(&RawRecord) -> Result<()>) -> Result<()> {
        // Only our own errors get the file's name; one from `visit` may be about the output.
        let mut is_visiting = false;
        let mut visit = |record: &RawRecord| {
            is_visiting = true;
            visit(record).map(|()| is_visiting = false)
        };
        let mut visit_all = || {
            let (mut initial, mut records) = (self.initial_records(), self.records());
            while let Some(record) = initial.next()? {
                visit(&record)?;
            }
            if self.is_from_linux_perf() {
                return order::visit_in_time_order(
                    records,
                    Room::for_file(self.source.len()),
                    &mut |record: RawRecord| visit(&record),
                );
            }
            while let Some(record) = records.next()? {
                visit(&record)?;
            }
            Ok(())
        };
        visit_all().map_err(|error| {
            if is_visiting { error } else { error.context(format!("cannot read {}", self.name)) }
        })
    }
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
    let mut room_for_ids = source.len();
    let event = |entry: &[u8]| {
        let (attr, ids) = entry.split_at(entry_size - Section::SIZE as usize);
        let ids = Section::parse(&mut Cursor(ids))?;
        room_for_ids = room_for_ids.checked_sub(ids.size).context("it claims too many ids")?;
        let ids = source.part(ids.offset, ids.size)?;
        Ok(Event { attr: Attr::from_bytes(attr), ids: Words::new(&ids).iter().collect() })
    };
    entries.chunks_exact(entry_size).map(event).collect()
}
