//! Everything in the report that has a name, as JSON. `Header` in `page/data.js` is its schema.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::rc::Rc;

use serde_json::{Value, json};

use super::config::Config;
use super::frames::{Frames, Library, Row};
use super::held::Held;
use super::samples::{Members, Samples};
use super::sections::Sections;
use super::timeline::Timeline;
use super::{listings, recordings};
use crate::base::intern::{Handle, Interner};
use crate::base::json;
use crate::profile::heap::Heap;
use crate::profile::{EventId, FunctionId, Options, Tables, Unit};
use crate::views::annotate::Code;
use crate::views::short_names::{short_names, without_namespace};
use crate::views::web::{Kind, notes};

/// All that goes into a report.
pub struct Contents<'a> {
    pub options: &'a Options,
    pub config: &'a Config,
    pub tables: &'a Tables,
    pub heaps: &'a [Option<Rc<Heap>>],
    pub samples: &'a Samples,
    pub sections: &'a Sections,
    pub timeline: &'a Timeline,
    pub held: &'a Held,
    pub frames: &'a Frames<'a>,
    pub code: &'a BTreeMap<FunctionId, Code>,
}

impl Contents<'_> {
    pub fn write_header(&self, out: &mut dyn Write) -> io::Result<()> {
        let &Contents { tables, samples, sections, timeline, frames, config, .. } = self;
        let events = self.events();
        let event = |&id: &EventId| json!({"name": tables[id].name, "unit": unit(tables[id].unit)});
        let tracks = samples.tracks.iter().map(|(track, points)| {
            json!({
                "event": events.partition_point(|&event| event < track.event),
                "thread": track.thread.index(),
                "recording": track.input,
                "offCpu": track.is_off_cpu,
                "length": points.len(),
            })
        });
        let lanes = sections.lanes.iter().map(|(lane, slices)| {
            json!({
                "isAsync": lane.is_async,
                "owner": lane.owner.index(),
                "threads": Vec::from_iter(lane.threads(samples).into_iter().map(Handle::index)),
                "length": slices.len(),
            })
        });
        let recordings = tables.inputs.iter().enumerate().map(|(index, input)| {
            let heap = self.heaps[index].as_deref().filter(|_| config.comparison.is_none());
            let heap = heap.map(|heap| (heap, self.held, index));
            recordings::describe(input, &timeline.stretches[index], heap)
        });
        let code = frames.functions.iter().enumerate().filter_map(|(row, (function, _))| {
            Some(listings::describe(row, self.code.get(function)?, frames))
        });
        let notes = config.comparison.iter().flat_map(|it| it.notes.clone());
        let (functions, libraries) = self.functions_and_libraries();
        let header = json!({
            "title": self.title(),
            "notes": Vec::from_iter(notes.chain(notes::filters(self.options))),
            "folding": notes::folding(self.options).filter(|_| samples.are_folded),
            "comparison": config.comparison,
            "recordings": Value::from_iter(recordings),
            "tick": timeline.tick,
            "events": Value::from_iter(events.iter().map(event)),
            "processes": members(&samples.processes),
            "threads": members(&samples.threads),
            "libraries": libraries,
            "functions": functions,
            "frameCount": frames.function_of.len(),
            "stackCount": frames.stacks.iter().count() + 1,
            "tracks": Value::from_iter(tracks),
            "sectionTitles": Vec::from_iter(sections.titles.iter().map(|(_, it)| it)),
            "sectionLanes": Value::from_iter(lanes),
            "code": Value::from_iter(code),
            "minFunctionShare": config.min_function_share.unwrap_or(0.0),
            "minChainShare": config.min_chain_share,
        });
        json::write(&header, out)
    }

    /// Those that have samples, in order, or else the first.
    fn events(&self) -> Vec<EventId> {
        let mut events: BTreeSet<_> = self.samples.tracks.keys().map(|track| track.event).collect();
        if events.is_empty() {
            events.extend(self.tables.shown_events.first());
        }
        events.into_iter().collect()
    }

    /// The two sides, or else the app, or else the only process, or else the file.
    fn title(&self) -> String {
        if let Some([base, new]) = self.config.comparison.as_ref().map(|it| &it.names) {
            return format!("{base} to {new}");
        }
        let processes =
            BTreeSet::from_iter(self.samples.processes.all.iter().map(|it| &*it.1.name));
        let process =
            processes.first().copied().filter(|&it| processes.len() == 1 && it != "unknown");
        let mut titles = Vec::new();
        for metadata in self.tables.inputs.iter().map(|input| &input.metadata) {
            let file = metadata.name.rsplit(['/', '\\']).next();
            let title = metadata.meta.get("app_package_name").or(process).or(file);
            titles.extend(title.filter(|it| !titles.contains(it)));
        }
        titles.join(", ")
    }

    fn functions_and_libraries(&self) -> (Value, Value) {
        let &Contents { tables, frames, .. } = self;
        let mut in_kernel = vec![false; tables.modules.len()];
        for (_, frame) in tables.frames.iter().filter(|(_, frame)| frame.in_kernel) {
            in_kernel[tables[frame.function].module.index()] = true;
        }
        let names = Vec::from_iter(frames.functions.iter().map(|&(id, _)| &*tables[id].name));
        let mut rows: Interner<Row, Library> = Interner::default();
        let (mut functions, mut libraries) = (Vec::new(), Vec::new());
        for (&(id, library), short) in frames.functions.iter().zip(short_names(&names)) {
            let (name, module, row) = (&tables[id].name, tables[id].module, rows.intern(library));
            if row.index() == libraries.len() {
                let path =
                    if let Library::Named(name) = library { name } else { &tables[module].path };
                let kind = Kind::of(&tables[module], in_kernel[module.index()]);
                libraries.push(json!({"path": path, "kind": kind as u8}));
            }
            let namespace = &short[..short.len() - without_namespace(&short).len()];
            let hosts = frames.hosts.get(&Row::from_index(functions.len()));
            functions.push(json::without_nulls(json!({
                "name": name,
                "short": (short != **name).then_some(&short),
                "namespace": (!namespace.is_empty()).then(|| namespace.encode_utf16().count()),
                "library": row.index(),
                "hosts": hosts.map(|hosts| Vec::from_iter(hosts.iter().map(|it| it.index()))),
            })));
        }
        (functions.into(), libraries.into())
    }
}

fn unit(unit: Unit) -> &'static str {
    match unit {
        Unit::HeapBlocks => "blocks",
        Unit::Count => "events",
        _ => unit.name(),
    }
}

fn members(members: &Members) -> Value {
    Value::from_iter(members.all.iter().map(|(id, member)| {
        let id = match Vec::from_iter(&members.tasks[&id])[..] {
            [(_, id)] => id.to_string(),
            ref tasks => format!("×{}", tasks.len()),
        };
        json::without_nulls(json!({
            "name": member.name,
            "id": id,
            "process": member.process.map(Handle::index),
            "recording": member.task.map(|(input, _)| input),
        }))
    }))
}
