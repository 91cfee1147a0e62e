//! What one `ReportLib` holds: its settings, its recording, and the memory behind the pointers that
//! it has handed out.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::path::Path;
use std::ptr::null;

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;

use super::etm::{Callback, Elements, WholeElement};
use super::types;
use crate::base::bytes::until_nul;
use crate::etm::has_trace;
use crate::formats::perfdata::{BuildIdEntry, Record, Recording, TimeConv};
use crate::profile::{
    Detail, Details, EventInfo, Name, Naming, Options, Profile, Reader, Resolver, Sample, Tables,
    UnknownName,
};

/// C strings that stay where they are for as long as the session lives. Scripts keep pointers to
/// names beyond the next sample.
#[derive(Default)]
pub struct Texts {
    by_text: FxHashMap<Vec<u8>, CString>,
    by_name: FxHashMap<Name, *const c_char>,
}

impl Texts {
    pub fn keep(&mut self, text: impl AsRef<[u8]>) -> *const c_char {
        let text = text.as_ref();
        let new = || CString::new(until_nul(text)).unwrap_or_default();
        self.by_text.entry(text.to_owned()).or_insert_with(new).as_ptr()
    }

    fn name(&mut self, name: &Name) -> *const c_char {
        self.by_name.get(name).copied().unwrap_or_else(|| {
            let kept = self.keep(name.raw());
            *self.by_name.entry(name.clone()).or_insert(kept)
        })
    }
}

/// The latest sample, in the shapes that C reads.
pub struct Current {
    pub sample: types::Sample,
    pub process_name: *const c_char,
    pub frames: Vec<types::Frame>,
    pub chain: types::CallChain,
    pub counters: types::Counters,
}

pub struct Session {
    options: Options,
    pub etm_callback: Option<Callback>,
    elements: Option<Elements>,
    pub texts: Texts,
    profile: Option<Profile>,
    reader: Option<Reader>,
    /// A script's view of a sample is this memory, so it stays in place from one to the next.
    pub current: Option<Current>,
    mappings: Vec<types::Mapping>,
    counters: Vec<types::Counter>,
    events: Vec<(types::Event, Vec<types::TracingField>)>,
    /// By tid, the pid and name at the thread's latest sample.
    sampled_threads: FxHashMap<u32, (u32, *const c_char)>,
    /// All threads and libraries, for questions that are not about a sample.
    overview: Option<Resolver>,
    build_ids: Option<(Vec<BuildIdEntry>, Vec<types::BuildIdPair>)>,
    time_conv: Option<TimeConv>,
    feature: types::FeatureSection,
    symbols: Vec<types::Symbol>,
}

impl Session {
    pub fn new() -> Session {
        let mut options =
            Options { keep_records: true, show_progress: false, ..Options::scripts() };
        (options.naming.unknown, options.naming.tidy) = (UnknownName::Word, false);
        Session {
            options,
            etm_callback: None,
            elements: None,
            texts: Texts::default(),
            profile: None,
            reader: None,
            current: None,
            mappings: Vec::new(),
            counters: Vec::new(),
            events: Vec::new(),
            sampled_threads: FxHashMap::default(),
            overview: None,
            build_ids: None,
            time_conv: None,
            feature: types::FeatureSection { data: null(), size: 0 },
            symbols: Vec::new(),
        }
    }

    /// The options, while they can still have an effect.
    pub fn options(&mut self) -> Result<&mut Options> {
        ensure!(self.reader.is_none(), "options must be set before the first GetNextSample");
        self.overview = None;
        Ok(&mut self.options)
    }

    pub fn open(&mut self, path: &Path) -> Result<()> {
        if let Some(profile) = &self.profile {
            let name = &profile.first.metadata.name;
            bail!("{name} is open already; make a new ReportLib for another file");
        }
        let profile = Profile::open(path)?;
        profile.first.metadata.check_off_cpu_clock()?;
        self.profile = Some(profile);
        Ok(())
    }

    /// The file that was named, or else `perf.data`.
    pub fn opened(&mut self) -> Result<&Profile> {
        if self.profile.is_none() {
            self.open(Path::new("perf.data"))?;
        }
        self.profile.as_ref().context("no recording is open")
    }

    fn recording(&mut self) -> Result<&Recording> {
        let file = &self.opened()?.first;
        file.recording().with_context(|| format!("{} is a protobuf trace", file.metadata.name))
    }

    pub fn time_conv(&mut self) -> Result<TimeConv> {
        if self.time_conv.is_none() {
            self.time_conv = TimeConv::find_in(self.recording()?)?;
        }
        self.time_conv.context("the recording does not relate the hardware's time to its own")
    }

    /// The next call that is due to the ETM callback. All of them come before the first sample.
    pub fn next_element(&mut self) -> Result<Option<(Callback, u8, WholeElement)>> {
        let Some(callback) = self.etm_callback.filter(|_| self.reader.is_none()) else {
            return Ok(None);
        };
        if self.elements.is_none() {
            let symbols = self.options.symbols.clone();
            if let Some(recording) = self.opened()?.first.recording()
                && has_trace(recording)?
            {
                self.elements = Some(Elements::new(recording, &symbols)?);
            }
        }
        let next = self.elements.as_mut().map_or(Ok(None), Elements::next)?;
        Ok(next.map(|(id, element)| (callback, id, element)))
    }

    /// Where an address of the latest element of trace unit `id` lies.
    pub fn locate_traced(&mut self, id: u8, address: u64) -> Result<types::FileAddress> {
        let elements = self.elements.as_ref().context("no ETM trace is being decoded")?;
        Ok(match elements.locate(id, address) {
            Some((path, offset)) => types::FileAddress { path: self.texts.keep(path), offset },
            None => types::FileAddress { path: null(), offset: address },
        })
    }

    pub fn next_sample(&mut self) -> Result<Option<&types::Sample>> {
        let mut reader = match self.reader.take() {
            Some(reader) => reader,
            None => Profile { options: self.options.clone(), ..self.opened()?.clone() }.reader()?,
        };
        if self.events.is_empty() {
            self.events =
                reader.metadata().events.iter().map(|it| describe(it, &mut self.texts)).collect();
        }
        let next = reader.next_sample();
        let current =
            next.map(|it| it.map(|it| self.convert(&it, reader.details(), reader.tables())));
        self.reader = Some(reader);
        Ok(current?.map(|current| &self.current.insert(current).sample))
    }

    fn convert(&mut self, sample: &Sample, details: &Details, tables: &Tables) -> Current {
        let thread = &tables[sample.thread];
        let (pid, tid, thread_name) =
            (thread.pid.raw(), thread.tid.raw(), self.texts.name(&thread.name));
        if self.options.rewrite.thread_pools.is_empty() {
            self.sampled_threads.insert(tid, (pid, thread_name));
        }
        let frames = self.frames(sample, details, tables);
        Current {
            sample: types::Sample {
                ip: frames[0].ip,
                pid,
                tid,
                thread_name,
                time: sample.time,
                in_kernel: details.in_kernel.into(),
                cpu: sample.cpu.unwrap_or(0),
                period: sample.weight,
                address: details.address,
            },
            process_name: self.texts.name(&thread.process_name),
            chain: types::CallChain { len: frames.len() as u32 - 1, callers: frames[1..].as_ptr() },
            frames,
            counters: self.counters(details),
        }
    }

    fn frames(&mut self, sample: &Sample, details: &Details, tables: &Tables) -> Vec<types::Frame> {
        self.mappings.clear();
        self.mappings.extend(details.sites.iter().map(|site| types::Mapping {
            start: site.mapping.start,
            end: site.mapping.end,
            file_offset: site.mapping.file_offset,
        }));
        let mut frames = self.current.take().map(|last| last.frames).unwrap_or_default();
        frames.clear();
        let stack = tables.stacks.frames(sample.stack);
        for ((frame, site), mapping) in stack.zip(&details.sites).zip(&self.mappings) {
            let vaddr = tables[frame].vaddr;
            let (start, len) = match (tables.symbol_of(frame), self.options.naming.unknown) {
                (Some(symbol), _) => (symbol.start, symbol.len),
                // What upstream gives where there is no symbol.
                (None, UnknownName::Word) => (0, u64::MAX),
                (None, _) => (vaddr, 1),
            };
            let library = self.texts.name(&tables.module_of(frame).path);
            let name = self.texts.name(&tables.function_of(frame).name);
            let symbol = types::Symbol { library, vaddr, name, start, len, mapping };
            frames.push(types::Frame { ip: site.address, symbol });
        }
        frames
    }

    fn counters(&mut self, details: &Details) -> types::Counters {
        let recording = self.profile.as_ref().and_then(|profile| profile.first.recording());
        let events = recording.map_or(&[][..], |recording| &recording.events);
        self.counters.clear();
        for (position, &(total, id)) in details.counters.iter().enumerate() {
            let id = id.unwrap_or(0);
            // An id that came later, with a CPU, is of the event at its position in the group.
            let index = events.iter().position(|event| event.ids.contains(&id)).unwrap_or(position);
            let counter =
                |(event, _): &(types::Event, _)| types::Counter { name: event.name, id, total };
            self.counters.extend(self.events.get(index).map(counter));
        }
        types::Counters { len: self.counters.len(), counters: self.counters.as_ptr() }
    }

    pub fn event(&self) -> Option<&types::Event> {
        let reader = self.current.as_ref().and(self.reader.as_ref())?;
        Some(&self.events.get(reader.details().event)?.0)
    }

    /// The sample's raw data, if it holds all that its event's format says. Callers read it unchecked.
    pub fn tracing_data(&self) -> Option<&[u8]> {
        let reader = self.current.as_ref().and(self.reader.as_ref())?;
        let Details { event, raw, .. } = reader.details();
        let format = reader.metadata().events[*event].format.as_ref()?;
        let is_whole = format.fields.iter().all(|field| match field.is_dynamic {
            true => field.string(raw).is_some(),
            false => field.bytes(raw).is_some(),
        });
        (is_whole && !format.fields.is_empty()).then_some(raw)
    }

    pub fn feature(&mut self, name: &str) -> Result<Option<&types::FeatureSection>> {
        let mut features = self.recording()?.features.iter();
        let Some((_, bytes)) = features.find(|(feature, _)| feature.to_string() == name) else {
            return Ok(None);
        };
        let section = types::FeatureSection { data: bytes.as_ptr(), size: bytes.len().try_into()? };
        drop(features);
        self.feature = section;
        Ok(Some(&self.feature))
    }

    /// The entries, and the same as a list that ends in nulls.
    pub fn build_ids(&mut self) -> Result<&(Vec<BuildIdEntry>, Vec<types::BuildIdPair>)> {
        let known = match self.build_ids.take() {
            Some(known) => known,
            None => {
                let entries = self.recording()?.features.build_ids()?;
                let pairs = entries.iter().map(|it| (it.id.0.as_ptr(), self.texts.keep(&it.path)));
                let pairs = pairs.chain([(null(), null())]);
                let pairs = pairs.map(|(id, path)| types::BuildIdPair { id, path }).collect();
                (entries, pairs)
            }
        };
        Ok(self.build_ids.insert(known))
    }

    fn overview(&mut self) -> Result<&Resolver> {
        let resolver = match self.overview.take() {
            Some(resolver) => resolver,
            None => {
                let symbols = &self.options.symbols;
                let mut resolver = Resolver::new(symbols, Naming::default(), Detail::Symbols)?;
                let recording = self.recording()?;
                resolver.prepare_for(recording)?;
                recording.visit(|raw| {
                    match raw.parse()? {
                        Record::Exit(_) => {}
                        record => resolver.apply(&record),
                    }
                    Ok(())
                })?;
                resolver
            }
        };
        Ok(self.overview.insert(resolver))
    }

    /// The thread as of its latest sample, or else as the recording last describes it.
    pub fn thread(&mut self, tid: u32) -> Result<types::Thread> {
        let found = |pid: u32, name| types::Thread { pid: pid as i32, tid: tid as i32, name };
        if let Some((pid, name)) = self.sampled_threads.get(&tid) {
            return Ok(found(*pid, *name));
        }
        let processes = &self.overview()?.processes;
        let Some(thread) = processes.find(tid) else { return Ok(types::Thread::NONE) };
        let name = processes.name(thread.name).to_owned();
        Ok(found(thread.pid, self.texts.keep(&name)))
    }

    /// A library's symbols in order of address, ended by [`types::Symbol::END`].
    pub fn symbols(&mut self, path: &[u8]) -> Result<Option<&[types::Symbol]>> {
        let keeps_mangled = self.options.naming.keep_mangled;
        let libraries = &self.overview()?.libraries;
        let Some(library) = libraries.by_path(path) else { return Ok(None) };
        let mut by_start = BTreeMap::new();
        for symbol in libraries.symbols(library) {
            let readable = || libraries.dialect.demangle_bytes(symbol.name);
            let describe =
                || (symbol.len, if keeps_mangled { symbol.name.into() } else { readable() });
            by_start.entry(symbol.start).or_insert_with(describe);
        }
        let symbols = by_start.into_iter().map(|(start, (len, name))| types::Symbol {
            name: self.texts.keep(&name),
            start,
            len,
            ..types::Symbol::END
        });
        self.symbols = symbols.chain([types::Symbol::END]).collect();
        Ok(Some(&self.symbols))
    }
}

/// An event, and the list that it points at.
fn describe(event: &EventInfo, texts: &mut Texts) -> (types::Event, Vec<types::TracingField>) {
    let known = event.format.as_ref().map_or(&[][..], |format| &format.fields);
    let fields = known.iter().map(|field| types::TracingField {
        name: texts.keep(&field.name),
        offset: field.offset as u32,
        element_size: field.element_size as u32,
        element_count: field.element_count as u32,
        is_signed: field.is_signed.into(),
        is_dynamic: field.is_dynamic.into(),
    });
    let fields: Vec<_> = fields.collect();
    let format = types::TracingFormat {
        size: known.last().map_or(0, |field| field.offset + field.size()) as u32,
        field_count: fields.len() as u32,
        fields: if fields.is_empty() { null() } else { fields.as_ptr() },
    };
    (types::Event { name: texts.keep(&event.name), format }, fields)
}
