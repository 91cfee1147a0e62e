//! pprof's `profile.proto`, with the sample types and labels of the NDK's `pprof_proto_generator.py`.

mod proto;

use std::collections::BTreeMap;
use std::io::Write;
use std::rc::Rc;

use anyhow::Result;
use bstr::ByteSlice;
use prost::Message;

use super::format::{Encoding, Exporter};
use crate::base::intern::{Handle, Interner, Memo, handle};
use crate::profile::heap::Metric;
use crate::profile::{
    Detail, Event, FrameId, FunctionId, ModuleId, Name, Profile, StackId, Tables, Thread, Totals,
    Unit, UnknownName,
};
use crate::symbols::Layout;

#[derive(clap::Args)]
pub struct Pprof {
    /// pprof: add the counters of `record --add-counter` as sample types
    #[arg(long)]
    show_event_counters: bool,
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

#[derive(Default)]
struct Types(Interner<Row, SampleType>);

impl Types {
    /// The type of an event's number of samples, if it has one, and that of their weight.
    fn of(&mut self, name: &str, unit: Unit) -> (Option<Row>, Row) {
        if let Some(&(_, name, unit)) = HEAP_TYPES.iter().find(|it| it.0.name() == name) {
            return (None, self.0.intern((name.into(), unit)));
        }
        let samples = self.0.intern((format!("{name}_samples").into(), "samples"));
        (Some(samples), self.0.intern((name.into(), unit.name())))
    }
}

impl Exporter for Pprof {
    const NAME: &str = "pprof";
    const ABOUT: &str = "For pprof";
    const ENDINGS: &[&str] = &[".pprof", ".pb", ".profile"];
    const ENCODING: Encoding = Encoding::Binary;

    fn write(self, mut profile: Profile, out: &mut dyn Write) -> Result<()> {
        (profile.options.detail, profile.options.heap.every_metric) = (Detail::InlinedCalls, true);
        profile.options.labels.cpu_if_known = true;
        let Totals { tables, sums } = &Totals::read(&profile)?;
        let mut shown = tables.shown_events.iter().map(|&event| &tables[event]);
        let (mut types, mut of_event) = (Types::default(), Memo::default());
        for (metric, ..) in
            HEAP_TYPES.iter().filter(|it| shown.clone().any(|event| *event.name == *it.0.name()))
        {
            types.of(metric.name(), metric.unit());
        }
        let mut by_stack: BTreeMap<_, Vec<i64>> = BTreeMap::new();
        for (group, sum, counts) in sums.groups() {
            let Event { name, unit, .. } = &tables[group.event];
            let own = (*of_event.get(group.event, || types.of(name, *unit)), sum.weight);
            let events = tables.inputs[group.input as usize].metadata.events.iter();
            let counters = events.zip(counts).filter(|_| self.show_event_counters);
            let counters = counters
                .map(|(it, &count)| (types.of(&format!("{}_counter", it.name), it.unit), count));
            let values =
                by_stack.entry((group.thread, group.stack, tables[group.labels].cpu)).or_default();
            for ((samples, at), weight) in std::iter::once(own).chain(counters) {
                values.resize(values.len().max(at.index() + 1), 0);
                samples
                    .into_iter()
                    .for_each(|samples| values[samples.index()] += sum.samples as i64);
                values[at.index()] = values[at.index()].saturating_add_unsigned(weight);
            }
        }
        if by_stack.is_empty() {
            // pprof refuses a profile without sample types.
            shown.clone().for_each(|event| _ = types.of(&event.name, event.unit));
        }
        let first = shown.next().filter(|event| event.unit.is_memory());
        let default_type = first.map_or(1, |event| types.of(&event.name, event.unit).1.index());

        let mut lists = Lists::default();
        lists.string("");
        // Messages that follow one another merge into one, so samples need not all be in memory.
        for ((thread, stack, cpu), mut values) in by_stack {
            values.resize(types.0.len(), 0);
            let (locations, labels) =
                (lists.locations(stack, tables), lists.labels(&tables[thread], cpu));
            let samples = vec![proto::Sample { locations, values, labels }];
            out.write_all(&proto::Profile { samples, ..Default::default() }.encode_to_vec())?;
        }
        let mut rest = lists.head(&types, tables);
        rest.default_sample_type = rest.sample_types.get(default_type).map_or(0, |it| it.name);
        lists.finish(&mut rest, profile.options.naming.unknown != UnknownName::Word, tables);
        Ok(out.write_all(&rest.encode_to_vec())?)
    }
}

#[derive(Default)]
struct Lists {
    strings: Interner<Row, Rc<str>>,
    /// The frames of one address: those that were inlined, and then their host.
    locations: Interner<Row, Box<[FrameId]>>,
}

impl Lists {
    fn string(&mut self, text: &str) -> u64 {
        self.strings.intern_ref(text).index() as u64
    }

    fn locations(&mut self, stack: StackId, tables: &Tables) -> Vec<u64> {
        let frames: Vec<FrameId> = tables.stacks.frames(stack).collect();
        // `--remove-method` may have taken the host away.
        let is_within = |&inner: &FrameId, &outer: &FrameId| {
            tables[inner].inlined_into.is_some() && tables[inner].vaddr == tables[outer].vaddr
        };
        frames.chunk_by(is_within).map(|frames| self.locations.intern_ref(frames).id()).collect()
    }

    fn labels(&mut self, thread: &Thread, cpu: Option<u32>) -> Vec<proto::Label> {
        let labels = [
            ("thread", &*thread.name),
            ("threadpool", &without_numbers(&thread.name)),
            ("process", &thread.process_name),
            ("pid", &thread.pid.to_string()),
            ("tid", &thread.tid.to_string()),
        ];
        let cpu = cpu.map(|it| it.to_string());
        let labels = labels.into_iter().chain(cpu.as_deref().map(|it| ("cpu", it)));
        labels
            .map(|(key, text)| proto::Label { key: self.string(key), text: self.string(text) })
            .collect()
    }

    /// The sample types, and what is known of the inputs.
    fn head(&mut self, types: &Types, tables: &Tables) -> proto::Profile {
        let mut profile = proto::Profile::default();
        for (_, (name, unit)) in types.0.iter() {
            let (name, unit) = (self.string(name), self.string(unit));
            profile.sample_types.push(proto::ValueType { name, unit });
        }
        for input in &tables.inputs {
            let (metadata, warnings) = (&input.metadata, input.warnings());
            let cmdline = metadata.cmdline.as_ref().map(|it| it.to_str_lossy());
            let comments = [
                ("Simpleperf Record Command", cmdline.as_deref()),
                ("Architecture", metadata.machine.as_deref()),
                ("App Version Code", metadata.meta.get("app_versioncode")),
            ];
            let warnings = warnings.iter().map(|warning| ("Warning", Some(&**warning)));
            for (title, text) in comments.into_iter().chain(warnings) {
                profile.comments.extend(text.map(|text| self.string(&format!("{title}:\n{text}"))));
            }
        }
        let start = tables.inputs.iter().filter_map(|input| input.metadata.timestamp()).min();
        profile.time_nanos = start.and_then(|it| it.checked_mul(1_000_000_000)).unwrap_or(0);
        profile
    }

    /// Adds what the samples refer to. Unless `name_addresses`, one without a symbol gets no
    /// function, and pprof shows its library.
    fn finish(mut self, profile: &mut proto::Profile, name_addresses: bool, tables: &Tables) {
        // A function's lines may lie in several files, and pprof keeps the file with the function.
        let mut functions: Interner<Row, (FunctionId, Option<Name>)> = Interner::default();
        let mut modules: Interner<Row, ModuleId> = Interner::default();
        for (row, frames) in std::mem::take(&mut self.locations).iter() {
            let (module, address) = (tables.function_of(frames[0]).module, tables[frames[0]].vaddr);
            let mapping = modules.intern(module);
            if mapping.index() == profile.mappings.len() {
                profile.mappings.push(self.mapping(mapping.id(), module, tables));
            }
            frames.iter().for_each(|&it| cover(&mut profile.mappings[mapping.index()], it, tables));
            let lines = (frames.iter().map(|&frame| &tables[frame]))
                .filter(|it| it.symbol.is_some() || it.source.is_some() || name_addresses)
                .map(|frame| {
                    let (file, line) = frame.source.clone().unzip();
                    let function = functions.intern((frame.function, file)).id();
                    proto::Line { function, line: line.unwrap_or(0) }
                });
            let (id, mapping, lines) = (row.id(), mapping.id(), lines.collect());
            profile.locations.push(proto::Location { id, mapping, address, lines });
        }
        for (row, (function, file)) in functions.iter() {
            let name = self.string(&tables[*function].name);
            let file = self.string(file.as_deref().unwrap_or_default());
            profile.functions.push(proto::Function { id: row.id(), name, system_name: name, file });
        }

        profile.strings = self.strings.iter().map(|(_, text)| text.to_string()).collect();
    }

    /// A module lies at the addresses that it was linked for. So the same code has the same address
    /// in every process and every recording.
    fn mapping(&mut self, id: u64, module: ModuleId, tables: &Tables) -> proto::Mapping {
        let module = &tables[module];
        let (start, file_offset) = match module.layout {
            Some(Layout { min_vaddr, offset: Some(offset) }) => (min_vaddr, offset),
            _ => (0, 0),
        };
        // A path that pprof can open lets it disassemble.
        let file = self.string(
            &module.binaries.first().map_or(module.path.raw(), |it| &it.path).to_str_lossy(),
        );
        let build_id = self.string(&module.build_id.map(|id| id.unpadded()).unwrap_or_default());
        proto::Mapping {
            id,
            start,
            file_offset,
            file,
            build_id,
            has_functions: true,
            ..Default::default()
        }
    }
}

/// Makes `mapping` wide enough for a frame's function.
fn cover(mapping: &mut proto::Mapping, id: FrameId, tables: &Tables) {
    let (frame, end) =
        (&tables[id], tables.symbol_of(id).map_or(0, |it| it.start.saturating_add(it.len)));
    mapping.start = mapping.start.min(frame.vaddr);
    mapping.limit = mapping.limit.max(end).max(frame.vaddr.saturating_add(1));
    if frame.source.is_some() {
        (mapping.has_files, mapping.has_lines, mapping.has_inlined_frames) = (true, true, true);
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
