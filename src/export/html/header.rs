//! Everything in the report that has a name, as JSON. `Header` in `page/data.js` is its schema.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io::{self, Write};

use super::Config;
use super::columns::Frames;
use super::held::Held;
use super::samples::{Members, Samples, Timeline};
use crate::annotate::{Code, Line, Listing};
use crate::intern::Handle;
use crate::json::{OrNull, Str};
use crate::profile::heap::HeapFacts;
use crate::profile::shaped::{Catalog, EventId, FunctionId, Module};
use crate::profile::{Facts, pid_label};

/// What a library's code is coloured as. The numbers are positions in the page's `KINDS`.
#[derive(Clone, Copy)]
enum Kind {
    Native = 0,
    Java = 1,
    System = 2,
    Kernel = 3,
    Unknown = 4,
}

pub struct Header<'a> {
    pub catalog: &'a Catalog,
    pub samples: &'a Samples,
    pub timeline: &'a Timeline,
    pub held: &'a Held,
    pub frames: &'a Frames,
    pub code: &'a BTreeMap<FunctionId, Code>,
    pub config: &'a Config,
}

impl Header<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let Header { catalog, samples, timeline, frames, config, .. } = self;
        let events = self.events();
        let event = |&id: &EventId| {
            object(&[("name", &Str(&catalog[id].name)), ("unit", &Str(catalog[id].unit.name()))])
        };
        let libraries = (catalog.modules.iter().zip(kinds(catalog)))
            .map(|(module, kind)| object(&[("path", &Str(&module.path)), ("kind", &(kind as u8))]));
        let functions = (catalog.functions.iter())
            .map(|(_, it)| object(&[("name", &Str(&it.name)), ("library", &it.module.index())]));
        let tracks = samples.tracks.iter().map(|(track, points)| {
            object(&[
                ("event", &events.partition_point(|&event| event < track.event)),
                ("thread", &track.thread.index()),
                ("offCpu", &track.is_off_cpu),
                ("length", &points.len()),
            ])
        });
        let header = object(&[
            ("title", &Str(self.title())),
            ("recordings", &self.recordings()),
            ("duration", &timeline.duration),
            ("tick", &timeline.tick),
            ("events", &array(events.iter().map(event))),
            ("processes", &members(&samples.processes)),
            ("threads", &members(&samples.threads)),
            ("libraries", &array(libraries)),
            ("functions", &array(functions)),
            ("frameCount", &frames.count()),
            ("stackCount", &frames.stack_count()),
            ("tracks", &array(tracks)),
            ("code", &self.code()),
            ("minFunctionShare", &config.min_function_share.unwrap_or(0.0)),
            ("minChainShare", &config.min_chain_share),
        ]);
        out.write_all(header.as_bytes())
    }

    /// Those that have samples, in order, or else the first.
    fn events(&self) -> Vec<EventId> {
        let mut events: BTreeSet<_> = self.samples.tracks.keys().map(|track| track.event).collect();
        if events.is_empty() {
            events.extend(self.catalog.events.iter().next().map(|(id, _)| id));
        }
        events.into_iter().collect()
    }

    /// The app, or else the only process, or else the file.
    fn title(&self) -> &str {
        let processes = &self.samples.processes.all;
        let only_process = processes.iter().next().filter(|_| processes.len() == 1);
        self.catalog.inputs.first().map_or("", |input| {
            let process = only_process.map(|(_, it)| &*it.name).filter(|&name| name != "unknown");
            let file = input.facts.name.rsplit(['/', '\\']).next();
            input.facts.meta.get("app_package_name").or(process).or(file).unwrap_or_default()
        })
    }

    fn recordings(&self) -> String {
        let inputs = self.catalog.inputs.iter().zip(&self.timeline.starts).enumerate();
        array(inputs.map(|(index, (input, start))| {
            let facts = facts(&input.facts).map(|(label, value)| array([Str(label), Str(&value)]));
            let timestamp = input.facts.meta.get("timestamp").and_then(|it| it.parse().ok());
            object(&[
                ("name", &Str(&input.facts.name)),
                ("start", start),
                ("timestamp", &timestamp.unwrap_or(0u64)),
                ("samples", &input.recorded_samples),
                ("lost", &input.lost_samples),
                ("facts", &array(facts)),
                ("heap", &OrNull(input.facts.heap.as_ref().map(|heap| self.heap(index, heap)))),
            ])
        }))
    }

    fn heap(&self, input: usize, heap: &HeapFacts) -> String {
        let (start, end) = heap.snapshots.span();
        let earlier = heap.snapshots.all.iter().take(heap.snapshots.shown).skip(1);
        let snapshot = |(time, name): &(u64, String)| {
            object(&[("time", &(time - start)), ("name", &Str(name))])
        };
        object(&[
            ("length", &(end - start)),
            ("held", &array(self.held.peaks(input, start, end))),
            ("snapshots", &array(earlier.map(snapshot))),
            ("warnings", &array(heap.warnings.iter().map(|warning| Str(warning)))),
        ])
    }

    fn code(&self) -> String {
        let line = |line: &Line| {
            let frames = array(line.places.iter().map(|&place| self.frames.of_listed(place)));
            format!("[{},{},{frames}]", Str(&line.label), Str(&line.text))
        };
        let listing = |it: &Listing| {
            object(&[("title", &Str(&it.title)), ("lines", &array(it.lines.iter().map(line)))])
        };
        array(self.code.iter().map(|(function, code)| {
            object(&[
                ("func", &function.index()),
                ("source", &array(code.source.iter().map(listing))),
                ("assembly", &array(code.assembly.iter().map(listing))),
            ])
        }))
    }
}

fn members(members: &Members) -> String {
    array(members.all.iter().map(|(id, member)| {
        let ids = match Vec::from_iter(&members.ids[&id])[..] {
            // The pid of a sample that has none is -1.
            [&(id, 0)] => (id as i32).to_string(),
            [&(id, reuses)] => pid_label(id, reuses),
            ref ids => format!("×{}", ids.len()),
        };
        let (name, id) = (Str(&member.name), Str(&ids));
        match member.process {
            Some(process) => object(&[("name", &name), ("id", &id), ("process", &process.index())]),
            None => object(&[("name", &name), ("id", &id)]),
        }
    }))
}

fn facts(facts: &Facts) -> impl Iterator<Item = (&'static str, String)> {
    let meta = |key| facts.meta.get(key).map(str::to_owned);
    let device =
        facts.meta.get("product_props").map(|it| match Vec::from_iter(it.split(':'))[..] {
            [maker, model, name] => format!("{maker} {model} ({name})"),
            _ => it.to_owned(),
        });
    let heap = facts.heap.as_ref();
    let events = Vec::from_iter(facts.events.iter().map(|event| event.title())).join(", ");
    [
        ("Command", facts.cmdline.clone()),
        ("Events", Some(events)),
        ("Sampling interval", heap.map(|heap| format!("{} B", heap.sampling_interval))),
        ("Snapshot", heap.map(|heap| heap.snapshots.describe(heap.snapshots.shown))),
        ("App", meta("app_package_name")),
        ("App type", meta("app_type")),
        ("Device", device),
        ("Architecture", facts.arch.map(|arch| arch.name().to_owned())),
        ("Android", meta("android_version")),
        ("Build", meta("android_build_fingerprint")),
        ("Kernel", meta("kernel_version")),
        ("Clock", meta("clockid")),
        ("Recorder", meta("simpleperf_version")),
    ]
    .into_iter()
    .filter_map(|(label, value)| Some((label, value?)))
}

/// By module.
fn kinds(catalog: &Catalog) -> Vec<Kind> {
    const SYSTEM: [&str; 8] =
        ["/system", "/apex/", "/vendor/", "/product/", "/odm/", "/lib", "/usr/lib", "[vdso]"];
    let kind_of = |module: &Module| match &*module.path {
        "unknown" | "//anon" => Kind::Unknown,
        _ if module.is_java => Kind::Java,
        path if SYSTEM.iter().any(|it| path.starts_with(it)) => Kind::System,
        _ => Kind::Native,
    };
    let mut kinds: Vec<Kind> = catalog.modules.iter().map(kind_of).collect();
    for (_, place) in catalog.places.iter().filter(|(_, place)| place.in_kernel) {
        let kind = &mut kinds[catalog[place.function].module.index()];
        if !matches!(kind, Kind::Unknown) {
            *kind = Kind::Kernel;
        }
    }
    kinds
}

fn object(fields: &[(&str, &dyn Display)]) -> String {
    let fields = Vec::from_iter(fields.iter().map(|(key, value)| format!("\"{key}\":{value}")));
    format!("{{{}}}", fields.join(","))
}

fn array(items: impl IntoIterator<Item = impl Display>) -> String {
    format!("[{}]", Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(","))
}
