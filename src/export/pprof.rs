//! pprof's `profile.proto`, with the sample types and labels of the NDK's `pprof_proto_generator.py`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use prost::Message;
use rustc_hash::FxHashMap;

use crate::intern::{Handle, Interner, handle};
use crate::profile::heap::Metric;
use crate::profile::shaped::{
    self, Catalog, Config, Event, FunctionId, PlaceId, Thread, ThreadId, Unit,
};
use crate::profile::{Facts, StackId};
use crate::symbols::Layout;
use crate::text;

/// The messages. All text is an index into `strings`, and all ids count from 1.
mod proto {
    use prost::Message;

    #[derive(Message)]
    pub struct Profile {
        #[prost(message, repeated, tag = 1)]
        pub sample_types: Vec<ValueType>,
        #[prost(message, repeated, tag = 2)]
        pub samples: Vec<Sample>,
        #[prost(message, repeated, tag = 3)]
        pub mappings: Vec<Mapping>,
        #[prost(message, repeated, tag = 4)]
        pub locations: Vec<Location>,
        #[prost(message, repeated, tag = 5)]
        pub functions: Vec<Function>,
        #[prost(string, repeated, tag = 6)]
        pub strings: Vec<String>,
        #[prost(uint64, tag = 9)]
        pub time_nanos: u64,
        #[prost(uint64, repeated, tag = 13)]
        pub comments: Vec<u64>,
        #[prost(uint64, tag = 14)]
        pub default_sample_type: u64,
    }

    #[derive(Message)]
    pub struct ValueType {
        #[prost(uint64, tag = 1)]
        pub name: u64,
        #[prost(uint64, tag = 2)]
        pub unit: u64,
    }

    #[derive(Message)]
    pub struct Sample {
        #[prost(uint64, repeated, tag = 1)]
        pub locations: Vec<u64>,
        #[prost(int64, repeated, tag = 2)]
        pub values: Vec<i64>,
        #[prost(message, repeated, tag = 3)]
        pub labels: Vec<Label>,
    }

    #[derive(Clone, Message)]
    pub struct Label {
        #[prost(uint64, tag = 1)]
        pub key: u64,
        #[prost(uint64, tag = 2)]
        pub text: u64,
    }

    #[derive(Message)]
    pub struct Mapping {
        #[prost(uint64, tag = 1)]
        pub id: u64,
        #[prost(uint64, tag = 2)]
        pub start: u64,
        #[prost(uint64, tag = 3)]
        pub limit: u64,
        #[prost(uint64, tag = 4)]
        pub file_offset: u64,
        #[prost(uint64, tag = 5)]
        pub file: u64,
        #[prost(uint64, tag = 6)]
        pub build_id: u64,
        #[prost(bool, tag = 7)]
        pub has_functions: bool,
        #[prost(bool, tag = 8)]
        pub has_files: bool,
        #[prost(bool, tag = 9)]
        pub has_lines: bool,
        #[prost(bool, tag = 10)]
        pub has_inlined_frames: bool,
    }

    #[derive(Message)]
    pub struct Location {
        #[prost(uint64, tag = 1)]
        pub id: u64,
        #[prost(uint64, tag = 2)]
        pub mapping: u64,
        #[prost(uint64, tag = 3)]
        pub address: u64,
        /// Innermost first: each was inlined into the next.
        #[prost(message, repeated, tag = 4)]
        pub lines: Vec<Line>,
    }

    #[derive(Message)]
    pub struct Line {
        #[prost(uint64, tag = 1)]
        pub function: u64,
        #[prost(uint32, tag = 2)]
        pub line: u32,
    }

    #[derive(Message)]
    pub struct Function {
        #[prost(uint64, tag = 1)]
        pub id: u64,
        #[prost(uint64, tag = 2)]
        pub name: u64,
        #[prost(uint64, tag = 3)]
        pub system_name: u64,
        #[prost(uint64, tag = 4)]
        pub file: u64,
    }
}

#[derive(Clone, Copy)]
pub struct Style {
    /// Whether the counters of `record --add-counter` become sample types.
    pub shows_counters: bool,
    /// Whether an address without a symbol gets a function. Otherwise pprof shows its library.
    pub names_addresses: bool,
}

handle! {
    /// A position in one of the profile's lists.
    struct Row;
}

impl Row {
    fn id(self) -> u64 {
        self.index() as u64 + 1
    }
}

/// The name and unit of one of a sample's values.
type SampleType = (Rc<str>, &'static str);

/// Those of Go's heap profiles, in their order, which pprof has flags for.
const HEAP_TYPES: [(Metric, &str, &str); 4] = [
    (Metric::TotalCount, "alloc_objects", "count"),
    (Metric::TotalSize, "alloc_space", "bytes"),
    (Metric::UnreleasedCount, "inuse_objects", "count"),
    (Metric::UnreleasedSize, "inuse_space", "bytes"),
];

/// For each thread and stack: two values an event, its samples and their weight, or one a metric.
#[derive(Default)]
struct Values {
    types: Interner<Row, SampleType>,
    /// The type of each event's samples, if it has one, and of their weight.
    of_event: FxHashMap<Event, (Option<Row>, Row)>,
    by_stack: BTreeMap<(ThreadId, StackId), Vec<i64>>,
}

impl Values {
    /// Adds the types of an input's metrics, even of those that count nothing.
    fn add_metrics(&mut self, facts: &Facts) {
        let has = |metric| facts.heap.as_ref().is_some_and(|heap| heap.metrics.contains(metric));
        for (metric, name, unit) in HEAP_TYPES.iter().filter(|(metric, ..)| has(metric)) {
            let event = Event { name: metric.name().into(), unit: Unit::of(metric.name()) };
            self.of_event.insert(event, (None, self.types.intern(((*name).into(), unit))));
        }
    }

    fn types_of(&mut self, event: Event) -> (Option<Row>, Row) {
        *self.of_event.entry(event).or_insert_with_key(|Event { name, unit }| {
            let samples = self.types.intern((format!("{name}_samples").into(), "samples"));
            (Some(samples), self.types.intern((name.clone(), unit.name())))
        })
    }

    fn add(&mut self, sample: &shaped::Sample, event: Event, weight: u64) {
        let (samples, at) = self.types_of(event);
        let values = self.by_stack.entry((sample.thread, sample.stack)).or_default();
        values.resize(self.types.len(), 0);
        samples.into_iter().for_each(|samples| values[samples.index()] += 1);
        values[at.index()] = values[at.index()].saturating_add_unsigned(weight);
    }
}

pub fn write(inputs: &[PathBuf], config: &Config, style: Style, out: &mut dyn Write) -> Result<()> {
    let (catalog, values) = read(inputs, config, style)?;
    let mut tables = Tables::default();
    tables.string("");
    // Messages that follow one another merge into one, so samples need not all be in memory.
    for ((thread, stack), mut sums) in values.by_stack {
        sums.resize(values.types.len(), 0);
        let (locations, labels) =
            (tables.locations(&catalog, stack), tables.labels(&catalog[thread]));
        let samples = vec![proto::Sample { locations, values: sums, labels }];
        out.write_all(&proto::Profile { samples, ..Default::default() }.encode_to_vec())?;
    }
    Ok(out.write_all(&tables.finish(&catalog, &values.types, style).encode_to_vec())?)
}

fn read(inputs: &[PathBuf], config: &Config, style: Style) -> Result<(Catalog, Values)> {
    let (mut values, mut last_input) = (Values::default(), None);
    let mut add = |catalog: &Catalog, sample: &shaped::Sample, counts: &[u64]| {
        if last_input.replace(sample.input) != Some(sample.input) {
            values.add_metrics(&catalog.inputs[sample.input].facts);
        }
        values.add(sample, catalog[sample.event].clone(), sample.weight);
        for (event, &count) in catalog.inputs[sample.input].facts.events.iter().zip(counts) {
            let name = format!("{}_counter", event.name).into();
            values.add(sample, Event { name, unit: Unit::of(&event.name) }, count);
        }
        Ok(())
    };
    let catalog = match style.shows_counters {
        true => shaped::read_in_full(inputs, config, |catalog, sample, it| {
            add(catalog, sample, &it.counts)
        }),
        false => shaped::read(inputs, config, |catalog, sample| add(catalog, sample, &[])),
    }?;
    if values.by_stack.is_empty() {
        // pprof refuses a profile without sample types.
        catalog.inputs.iter().for_each(|input| values.add_metrics(&input.facts));
        catalog.events.iter().for_each(|(_, event)| _ = values.types_of(event.clone()));
    }
    Ok((catalog, values))
}

#[derive(Default)]
struct Tables {
    strings: Interner<Row, Rc<str>>,
    /// The places of one address: those that were inlined, and then their host.
    locations: Interner<Row, Box<[PlaceId]>>,
    /// A function's lines may lie in several files, and pprof keeps the file with the function.
    functions: Interner<Row, (FunctionId, Option<Rc<str>>)>,
}

impl Tables {
    fn string(&mut self, text: &str) -> u64 {
        self.strings.intern_ref(text).index() as u64
    }

    fn locations(&mut self, catalog: &Catalog, stack: StackId) -> Vec<u64> {
        let places: Vec<PlaceId> = catalog.stacks.frames(stack).collect();
        // `--remove-method` may have taken the host away.
        let is_within = |&inner: &PlaceId, &outer: &PlaceId| {
            catalog[inner].is_inlined && catalog[inner].vaddr == catalog[outer].vaddr
        };
        places.chunk_by(is_within).map(|places| self.locations.intern_ref(places).id()).collect()
    }

    fn labels(&mut self, thread: &Thread) -> Vec<proto::Label> {
        let labels = [
            ("thread", &*thread.name),
            ("threadpool", &without_numbers(&thread.name)),
            ("process", &thread.process_name),
            ("pid", &thread.pid_label()),
            ("tid", &thread.tid.to_string()),
        ];
        labels
            .map(|(key, text)| proto::Label { key: self.string(key), text: self.string(text) })
            .into()
    }

    /// Everything but the samples.
    fn finish(
        mut self,
        catalog: &Catalog,
        types: &Interner<Row, SampleType>,
        style: Style,
    ) -> proto::Profile {
        let mut profile = proto::Profile::default();
        for (_, (name, unit)) in types.iter() {
            let (name, unit) = (self.string(name), self.string(unit));
            profile.sample_types.push(proto::ValueType { name, unit });
        }
        let heap = catalog.inputs.first().and_then(|input| input.facts.heap.as_ref());
        let metric =
            HEAP_TYPES.iter().position(|it| heap.is_some_and(|heap| heap.metrics[0] == it.0));
        profile.default_sample_type =
            profile.sample_types.get(metric.unwrap_or(1)).map_or(0, |it| it.name);
        for facts in catalog.inputs.iter().map(|input| &input.facts) {
            let comments = [
                ("Simpleperf Record Command", facts.cmdline.as_deref()),
                ("Architecture", facts.machine.as_deref()),
                ("App Version Code", facts.meta.get("app_versioncode")),
            ];
            let warnings = facts.heap.iter().flat_map(|heap| &heap.warnings);
            for (title, text) in
                comments.into_iter().chain(warnings.map(|it| ("Warning", Some(&**it))))
            {
                profile.comments.extend(text.map(|text| self.string(&format!("{title}:\n{text}"))));
            }
        }
        let start = catalog.inputs.iter().filter_map(|input| input.facts.timestamp()).min();
        profile.time_nanos = start.and_then(|it| it.checked_mul(1_000_000_000)).unwrap_or(0);
        profile.mappings = self.mappings(catalog);

        for (row, places) in self.locations.iter() {
            let named = places.iter().map(|&place| &catalog[place]);
            let lines = named
                .filter(|it| it.symbol.is_some() || it.source.is_some() || style.names_addresses)
                .map(|place| {
                    let (file, line) = place.source.clone().unzip();
                    let function = self.functions.intern((place.function, file)).id();
                    proto::Line { function, line: line.unwrap_or(0) }
                });
            profile.locations.push(proto::Location {
                id: row.id(),
                mapping: catalog.function_of(places[0]).module.index() as u64 + 1,
                address: catalog[places[0]].vaddr,
                lines: lines.collect(),
            });
        }
        for (row, (function, file)) in std::mem::take(&mut self.functions).iter() {
            let name = self.string(&catalog[*function].name);
            let file = self.string(file.as_deref().unwrap_or_default());
            profile.functions.push(proto::Function { id: row.id(), name, system_name: name, file });
        }
        let valid = |text: &str| text.replace(text::is_raw_byte, "\u{fffd}");
        profile.strings = self.strings.iter().map(|(_, text)| valid(text)).collect();
        profile
    }

    /// One for each module, at the addresses that it was linked for. So the same code has the same
    /// address in every process and every recording.
    fn mappings(&mut self, catalog: &Catalog) -> Vec<proto::Mapping> {
        let mut mappings = Vec::new();
        for (id, module) in (1..).zip(&catalog.modules) {
            let (start, file_offset) = match module.layout {
                Some(Layout { min_vaddr, offset: Some(offset) }) => (min_vaddr, offset),
                _ => (0, 0),
            };
            // A path that pprof can open lets it disassemble.
            let file = self.string(module.binaries.first().map_or(&*module.path, |it| &it.path));
            let build_id =
                self.string(&module.build_id.map(|id| id.unpadded()).unwrap_or_default());
            let place =
                proto::Mapping { id, start, file_offset, file, build_id, ..Default::default() };
            mappings.push(proto::Mapping { has_functions: true, ..place });
        }
        for (_, place) in catalog.places.iter() {
            let mapping = &mut mappings[catalog[place.function].module.index()];
            let end = place.symbol.map_or(0, |(start, len)| start.saturating_add(len));
            mapping.start = mapping.start.min(place.vaddr);
            mapping.limit = mapping.limit.max(end).max(place.vaddr.saturating_add(1));
            if place.source.is_some() {
                (mapping.has_files, mapping.has_lines, mapping.has_inlined_frames) =
                    (true, true, true);
            }
        }
        mappings
    }
}

/// `Binder:%d_%d` for `Binder:1234_5`, which is the same for all the threads of a pool.
fn without_numbers(name: &str) -> String {
    let mut pattern = String::new();
    let mut was_digit = false;
    for c in name.chars() {
        match c.is_ascii_digit() {
            true if was_digit => {}
            true => pattern.push_str("%d"),
            false => pattern.push(c),
        }
        was_digit = c.is_ascii_digit();
    }
    pattern
}
