//! What one `ReportLib` holds: its settings, its recording, and the memory behind the pointers that
//! it has handed out.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::path::{Path, PathBuf};
use std::ptr::null;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use super::etm::{Callback, Elements, WholeElement};
use super::feed::{self, Feed, c_string};
use super::types;
use crate::demangle::demangle;
use crate::etm::has_trace;
use crate::perfdata::{BuildIdEntry, Record, Recording};
use crate::profile::shaped::Config;
use crate::profile::{Detail, EventInfo, Naming, Options, Profile, Resolver, UnknownName};
use crate::text;

/// Text that stays where it is for as long as the session lives.
#[derive(Default)]
pub struct Texts(FxHashSet<CString>);

impl Texts {
    pub fn keep(&mut self, text: &str) -> *const c_char {
        let text = c_string(text);
        if !self.0.contains(&text) {
            self.0.insert(text.clone());
        }
        self.0.get(&text).map_or(null(), |kept| kept.as_ptr())
    }
}

/// The latest sample, in the shapes that C reads.
pub struct Current {
    pub sample: types::Sample,
    pub frames: Vec<types::Frame>,
    pub chain: types::CallChain,
    pub counters: types::Counters,
    pub source: feed::Sample,
}

pub struct Session {
    config: Config,
    pub etm_callback: Option<Callback>,
    elements: Option<Elements>,
    pub texts: Texts,
    opened: Option<(PathBuf, Profile)>,
    feed: Option<Feed>,
    /// A script's view of a sample is this memory, so it stays in place from one to the next.
    pub current: Option<Current>,
    mappings: Vec<types::Mapping>,
    counters: Vec<types::Counter>,
    events: Vec<(types::Event, Vec<types::TracingField>)>,
    /// By tid, the pid and name at the thread's latest sample.
    sampled_threads: FxHashMap<u32, (u32, Arc<CStr>)>,
    /// All threads and libraries, for questions that are not about a sample.
    overview: Option<Resolver>,
    build_ids: Option<(Vec<BuildIdEntry>, Vec<types::BuildIdPair>)>,
    feature: types::FeatureSection,
    symbols: Vec<types::Symbol>,
}

impl Session {
    pub fn new() -> Session {
        let mut config = Config { hides_progress: true, ..Config::default() };
        config.options.naming.unknown = UnknownName::Word;
        Session {
            config,
            etm_callback: None,
            elements: None,
            texts: Texts::default(),
            opened: None,
            feed: None,
            current: None,
            mappings: Vec::new(),
            counters: Vec::new(),
            events: Vec::new(),
            sampled_threads: FxHashMap::default(),
            overview: None,
            build_ids: None,
            feature: types::FeatureSection { data: null(), size: 0 },
            symbols: Vec::new(),
        }
    }

    /// The settings, while they can still have an effect.
    pub fn config(&mut self) -> Result<&mut Config> {
        ensure!(self.feed.is_none(), "options must be set before the first GetNextSample");
        self.overview = None;
        Ok(&mut self.config)
    }

    pub fn open(&mut self, path: &Path) -> Result<()> {
        if let Some((path, _)) = &self.opened {
            bail!("{} is open already; make a new ReportLib for another file", path.display());
        }
        // It is opened again for its samples, perhaps after the script has changed folder.
        let path = std::path::absolute(path)?;
        let profile = Profile::open(&path, Options::default())?;
        profile.facts.check_off_cpu_clock()?;
        self.opened = Some((path, profile));
        Ok(())
    }

    /// The file that was named, or else `perf.data`.
    pub fn opened(&mut self) -> Result<&(PathBuf, Profile)> {
        if self.opened.is_none() {
            self.open(Path::new("perf.data"))?;
        }
        self.opened.as_ref().context("no recording is open")
    }

    fn recording(&mut self) -> Result<&Recording> {
        let (path, profile) = self.opened()?;
        profile.recording().with_context(|| format!("{} is a protobuf trace", path.display()))
    }

    /// The next call that is due to the ETM callback. All of them come before the first sample.
    pub fn next_element(&mut self) -> Result<Option<(Callback, u8, WholeElement)>> {
        let Some(callback) = self.etm_callback.filter(|_| self.feed.is_none()) else {
            return Ok(None);
        };
        if self.elements.is_none() {
            let symbols = self.config.options.symbols.clone();
            if let Some(recording) = self.opened()?.1.recording()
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
        if self.feed.is_none() {
            let path = self.opened()?.0.clone();
            self.feed = Some(Feed::start(path, self.config.clone())?);
        }
        let Some(source) = self.feed.as_mut().map_or(Ok(None), Feed::next)? else {
            return Ok(None);
        };
        if self.events.is_empty() {
            self.events = source.events.iter().map(|it| describe(it, &mut self.texts)).collect();
        }
        if self.config.thread_pools.is_empty() {
            self.sampled_threads.insert(source.tid, (source.pid, source.thread_name.clone()));
        }
        let (frames, counters) = (self.frames(&source), self.counters(&source));
        let sample = types::Sample {
            ip: frames[0].ip,
            pid: source.pid,
            tid: source.tid,
            thread_name: source.thread_name.as_ptr(),
            time: source.shaped.time,
            in_kernel: source.recorded.in_kernel.into(),
            cpu: source.shaped.cpu.unwrap_or(0),
            period: source.shaped.weight,
        };
        let chain =
            types::CallChain { len: frames.len() as u32 - 1, callers: frames[1..].as_ptr() };
        Ok(Some(&self.current.insert(Current { sample, frames, chain, counters, source }).sample))
    }

    fn frames(&mut self, source: &feed::Sample) -> Vec<types::Frame> {
        let sites = &source.recorded.sites;
        self.mappings.clear();
        self.mappings.extend(sites.iter().map(|site| types::Mapping {
            start: site.mapping.start,
            end: site.mapping.end,
            file_offset: site.mapping.file_offset,
        }));
        let mut frames = self.current.take().map(|last| last.frames).unwrap_or_default();
        frames.clear();
        for ((frame, site), mapping) in source.frames.iter().zip(sites).zip(&self.mappings) {
            // What the reference gives where there is no symbol.
            let (start, len) = frame.symbol.unwrap_or(match self.config.options.naming.unknown {
                UnknownName::Word => (0, u64::MAX),
                _ => (frame.vaddr, 1),
            });
            let (library, name) = (frame.library.as_ptr(), frame.function.as_ptr());
            let symbol = types::Symbol { library, vaddr: frame.vaddr, name, start, len, mapping };
            frames.push(types::Frame { ip: site.address, symbol });
        }
        frames
    }

    fn counters(&mut self, source: &feed::Sample) -> types::Counters {
        let recording = self.opened.as_ref().and_then(|(_, profile)| profile.recording());
        let events = recording.map_or(&[][..], |recording| &recording.events);
        self.counters.clear();
        for (position, &(total, id)) in source.recorded.counters.iter().enumerate() {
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
        Some(&self.events.get(self.current.as_ref()?.source.recorded.event)?.0)
    }

    /// The sample's raw data, if it holds all that its event's format says. Callers read it unchecked.
    pub fn tracing_data(&self) -> Option<&[u8]> {
        let source = &self.current.as_ref()?.source;
        let (raw, format) =
            (&source.recorded.raw, source.events[source.recorded.event].format.as_ref()?);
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
                let symbols = &self.config.options.symbols;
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
            return Ok(found(*pid, name.as_ptr()));
        }
        let processes = &self.overview()?.tables.processes;
        let Some(thread) = processes.find(tid) else { return Ok(types::Thread::NONE) };
        let name = processes.name(thread.name).to_owned();
        Ok(found(thread.pid, self.texts.keep(&name)))
    }

    /// A library's symbols in order of address, ended by [`types::Symbol::END`].
    pub fn symbols(&mut self, path: &str) -> Result<Option<&[types::Symbol]>> {
        let libraries = &self.overview()?.tables.libraries;
        let Some(library) = libraries.by_path(path) else { return Ok(None) };
        let mut by_start = BTreeMap::new();
        for symbol in libraries.symbols(library) {
            let describe = || (symbol.len, demangle(&text::decode(symbol.name)).into_owned());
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
