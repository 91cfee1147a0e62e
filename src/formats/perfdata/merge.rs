//! Joining recordings of the same events on the same device into one.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;

use anyhow::{Result, bail, ensure};
use bstr::BString;

use super::group_samples::{add_period, lacks_period};
use super::{
    Attr, BuildIdEntry, CpuMode, Feature, Features, FileKind, FileSymbols, JitProcess, MetaInfo,
    Mmap, ProcessIdentity, RawRecord, Record, Recording, SampleType, Writer, encode, extension,
    kind, numbered_path,
};
use crate::base::stopped_by::StoppedBy;

/// Writes the records of all `inputs` that `keep` chooses to `output`, one file after another.
pub fn merge(
    inputs: &[&Recording],
    output: File,
    mut keep: impl FnMut(&RawRecord) -> Result<bool>,
) -> Result<()> {
    let Some((first, others)) = inputs.split_first() else { bail!("there is nothing to merge") };
    for input in inputs {
        let has_trace = input.features.get(Feature::AUXTRACE).is_some();
        ensure!(!has_trace, "cannot merge {}: it holds an instruction trace", input.name);
    }
    if let Some(input) = inputs.iter().find(|it| it.meta.get(super::heap::INTERVAL_KEY).is_some()) {
        bail!("{} is a heap recording, whose snapshots cannot be merged", input.name);
    }
    others.iter().try_for_each(|other| check_alike(first, other))?;

    // Ids go in the header, where Linux perf finds them too, unless two files disagree on one.
    let mut events = first.events.clone();
    let mut event_of: BTreeMap<u64, usize> = BTreeMap::new();
    for (event, id) in inputs.iter().copied().flat_map(ids) {
        event_of.entry(id).or_insert(event);
    }
    let needs_period = |attr: &Attr| first.is_from_linux_perf() && lacks_period(attr);
    for (index, event) in events.iter_mut().enumerate() {
        if needs_period(&event.attr) {
            event.attr.sample_type |= SampleType::PERIOD;
        }
        event.ids =
            event_of.iter().filter(|(_, event)| **event == index).map(|(id, _)| *id).collect();
    }
    let mut writer = Writer::new(output, &events, None)?;
    let mut scratch = Vec::new();
    let renames = rename_builds(inputs)?;
    for (input, renames) in inputs.iter().zip(&renames) {
        let moved: Vec<_> =
            ids(input).filter(|&(event, id)| event_of.insert(id, event) != Some(event)).collect();
        if !moved.is_empty() {
            encode::event_ids(&mut scratch, &moved);
            writer.record(&scratch)?;
        }
        input.visit(|record| match record.header.kind {
            // These describe the input file, not the profiled program.
            kind::FINISHED_ROUND | kind::ATTR | kind::FEATURE | kind::BUILD_ID => Ok(()),
            _ if record.is_checkpoint() => Ok(()),
            kind::PERF_TRACING_DATA if input.header.is_pipe() => Ok(()),
            _ if !keep(record)? => Ok(()),
            kind::SAMPLE if needs_period(record.attr) => {
                add_period(record, &mut scratch)?;
                Ok(writer.record(&scratch)?)
            }
            kind::MMAP | kind::MMAP2 if !renames.is_empty() => {
                if let Record::Mmap(mmap) = record.parse()?
                    && let Some(path) = renames.get(mmap.path)
                {
                    let mmap = Mmap { path, ..mmap };
                    encode::mmap(&mut scratch, &mmap, record.attr, &record.sample_id()?);
                    return Ok(writer.record(&scratch)?);
                }
                Ok(writer.record(record.bytes)?)
            }
            _ => Ok(writer.record(record.bytes)?),
        })?;
    }
    writer.finish(&merge_features(inputs, &renames)?)?;
    Ok(())
}

/// New paths by the old.
type Renames = BTreeMap<BString, BString>;

/// For each input, the binaries whose paths an earlier input has for another build.
fn rename_builds(inputs: &[&Recording]) -> Result<Vec<Renames>> {
    let mut taken = BTreeMap::new();
    let rename = |input: &Recording| {
        let mut builds: BTreeMap<BString, (_, _)> = BTreeMap::new();
        for entry in input.features.build_ids()? {
            if !CpuMode::from_misc(entry.header.misc).is_kernel() {
                builds.entry(entry.path).or_default().0 = Some(entry.id);
            }
        }
        for file in input.features.files()? {
            if file.kind == FileKind::Elf && file.code_checksum.is_some() {
                builds.entry(file.path).or_default().1 = file.code_checksum;
            }
        }
        let mut renames = Renames::new();
        for (path, build) in builds {
            let mut names = (1..).map(|number| numbered_path(&path, number));
            let name = names.find(|name| *taken.entry(name.clone()).or_insert(build) == build);
            renames.extend(name.filter(|name| *name != path).map(|name| (path, name)));
        }
        Ok(renames)
    };
    inputs.iter().copied().map(rename).collect()
}

fn ids(input: &Recording) -> impl Iterator<Item = (usize, u64)> {
    input
        .events
        .iter()
        .enumerate()
        .flat_map(|(index, event)| event.ids.iter().map(move |&id| (index, id)))
}

fn check_alike(a: &Recording, b: &Recording) -> Result<()> {
    const META_KEYS: [&str; 6] = [
        "simpleperf_version",
        "trace_offcpu",
        "product_props",
        "android_version",
        "app_package_name",
        "clockid",
    ];
    let differ = format!("cannot merge {} and {}: they differ in", a.name, b.name);
    let metadata = |input: &Recording| -> Vec<(String, Option<String>)> {
        let strings = [Feature::ARCH, Feature::OSRELEASE]
            .map(|it| (it.to_string(), input.features.string(it)));
        let meta = META_KEYS.map(|key| (key.to_owned(), input.meta.get(key).map(str::to_owned)));
        let mut events: Vec<_> = input.meta.get("event_type_info").unwrap_or("").lines().collect();
        events.sort();
        [&strings[..], &meta, &[("events".to_owned(), Some(events.join(";")))]].concat()
    };
    for ((what, of_a), (_, of_b)) in metadata(a).into_iter().zip(metadata(b)) {
        let show = |value: &Option<String>| value.clone().unwrap_or_else(|| "none".into());
        ensure!(of_a == of_b, "{differ} {what} ({} and {})", show(&of_a), show(&of_b));
    }
    // The wake-up settings and the attribute's size do not affect samples.
    let attrs = |input: &Recording| -> Vec<Attr> {
        input.events.iter().map(|event| Attr { size: 0, wakeup: 0, ..event.attr }).collect()
    };
    ensure!(attrs(a) == attrs(b), "{differ} their events, or in how those were sampled");
    Ok(())
}

fn merge_features(inputs: &[&Recording], renames: &[Renames]) -> Result<Features> {
    const FROM_THE_FIRST: [Feature; 7] = [
        Feature::TRACING_DATA,
        Feature::OSRELEASE,
        Feature::ARCH,
        Feature::CMDLINE,
        Feature::EVENT_DESC,
        Feature::BRANCH_STACK,
        Feature::META_INFO,
    ];
    let mut features = Features::default();
    for (feature, section) in inputs[0].features.iter() {
        if FROM_THE_FIRST.contains(&feature) {
            features.set(feature, section.clone());
        }
    }
    if features.get(Feature::META_INFO).is_some() {
        features.set(Feature::META_INFO, merge_meta(inputs).encode());
    }

    // A path maps to `None` once the inputs are found to disagree about it.
    let mut build_ids: BTreeMap<BString, Option<BuildIdEntry>> = BTreeMap::new();
    let mut files: BTreeMap<BString, Option<FileSymbols>> = BTreeMap::new();
    for (input, renames) in inputs.iter().zip(renames) {
        let rename = |path: BString| renames.get(&path).cloned().unwrap_or(path);
        for mut entry in input.features.build_ids()? {
            entry.path = rename(entry.path);
            combine(&mut build_ids, entry.path.clone(), entry, "build ids", |a, b| {
                (a.id == b.id).then_some(a)
            });
        }
        for mut file in input.features.files()? {
            file.path = rename(file.path);
            combine(&mut files, file.path.clone(), file, "symbols", merge_symbols);
        }
    }
    let mut section = Vec::new();
    for entry in build_ids.into_values().flatten() {
        let in_kernel = CpuMode::from_misc(entry.header.misc).is_kernel();
        BuildIdEntry::encode(&mut section, &entry.path, entry.id, in_kernel);
    }
    features.set(Feature::BUILD_ID, std::mem::take(&mut section));
    files.into_values().flatten().for_each(|file| file.encode(&mut section));
    features.set(Feature::FILE2, section);
    let jits = inputs.iter().map(|input| input.features.jit_processes());
    features.set_jit_processes(merge_jits(jits.collect::<Result<Vec<_>>>()?.concat()));
    Ok(features)
}

/// One entry for each pid. Its functions have times, which keep the inputs apart.
fn merge_jits(processes: Vec<JitProcess>) -> Vec<JitProcess> {
    let mut by_pid = BTreeMap::<u32, JitProcess>::new();
    for process in processes {
        match by_pid.entry(process.pid) {
            Entry::Vacant(entry) => drop(entry.insert(process)),
            Entry::Occupied(entry) => {
                let all = entry.into_mut();
                all.functions.extend(process.functions);
                all.code_ranges.extend(process.code_ranges);
                let start = |it: &ProcessIdentity| (it.boot_id.clone(), it.started);
                all.identity.take_if(|it| Some(start(it)) != process.identity.as_ref().map(start));
            }
        }
    }
    by_pid.into_values().collect()
}

/// The first input's `meta_info`, with the counts of all inputs summed.
fn merge_meta(inputs: &[&Recording]) -> MetaInfo {
    let mut meta = inputs[0].meta.clone();
    for key in ["record_stat", "incomplete_stacks"] {
        let mut sums: Vec<(&str, u64)> = Vec::new();
        for (name, count) in inputs.iter().flat_map(|input| input.meta.counts(key)) {
            match sums.iter_mut().find(|sum| sum.0 == name) {
                Some((_, sum)) => *sum = sum.saturating_add(count),
                None => sums.push((name, count)),
            }
        }
        let sums: Vec<_> = sums.iter().map(|(name, sum)| format!("{name}={sum}")).collect();
        meta.set(key, sums.join(","));
    }
    let joined = inputs.iter().filter_map(|it| it.meta.get("joined_stacks")?.parse().ok());
    meta.set(
        "joined_stacks",
        joined.reduce(u64::saturating_add).map_or(String::new(), |it| it.to_string()),
    );
    if inputs.iter().any(|it| it.meta.get(StoppedBy::KEY) != meta.get(StoppedBy::KEY)) {
        meta.set(StoppedBy::KEY, StoppedBy::Request.name());
    }
    for key in [extension::SECTIONS_KEY, extension::WAKERS_KEY, extension::COMMAND_LINES_KEY] {
        if inputs.iter().any(|it| it.meta.is_true(key)) {
            meta.set(key, true);
        }
    }
    merge_times(inputs, &mut meta);
    meta
}

/// The time between two recordings is a pause of the merged one.
fn merge_times(inputs: &[&Recording], meta: &mut MetaInfo) {
    let span = |input: &Recording| {
        let time = |key| input.meta.get(key)?.parse::<u64>().ok();
        time("start_time").zip(time("end_time"))
    };
    let mut spans =
        inputs.iter().copied().map(span).collect::<Option<Vec<_>>>().unwrap_or_default();
    spans.sort_unstable();
    let mut pauses: Vec<_> =
        inputs.iter().filter_map(|it| it.meta.get("paused")).map(str::to_owned).collect();
    let whole = spans.into_iter().reduce(|(start, end), (next_start, next_end)| {
        pauses.extend((end < next_start).then(|| format!("{end}-{next_start}")));
        (start, end.max(next_end))
    });
    let [start, end] =
        whole.map(|it| [it.0, it.1].map(|time| time.to_string())).unwrap_or_default();
    meta.set("start_time", start);
    meta.set("end_time", end);
    meta.set("paused", pauses.join(","));
    let readings = Vec::from_iter(inputs.iter().filter_map(|it| it.meta.get("boot_times")));
    meta.set("boot_times", readings.join(","));
}

fn combine<T>(
    by_path: &mut BTreeMap<BString, Option<T>>,
    path: BString,
    new: T,
    what: &str,
    join: impl FnOnce(T, T) -> Option<T>,
) {
    match by_path.entry(path) {
        Entry::Vacant(entry) => drop(entry.insert(Some(new))),
        Entry::Occupied(mut entry) => {
            let Some(old) = entry.get_mut().take() else { return };
            *entry.get_mut() = join(old, new);
            if entry.get().is_none() {
                log::warn!(
                    "the recordings disagree on the {what} of {}, so those are left out",
                    entry.key()
                );
            }
        }
    }
}

/// `None` if the two cannot describe the same binary.
fn merge_symbols(mut a: FileSymbols, b: FileSymbols) -> Option<FileSymbols> {
    let layout = |file: &FileSymbols| {
        (
            file.kind,
            file.min_vaddr,
            file.offset_of_min_vaddr,
            file.dex_offsets.clone(),
            file.code_checksum,
        )
    };
    if layout(&a) != layout(&b) {
        return None;
    }
    let known: BTreeMap<u64, _> = a.symbols.iter().map(|symbol| (symbol.start, symbol)).collect();
    let mut added = Vec::new();
    for symbol in b.symbols.into_iter().filter(|symbol| known.get(&symbol.start) != Some(&symbol)) {
        let end = symbol.start.saturating_add(symbol.len.into());
        let before_end = known.range(..end).next_back().map(|(_, other)| other);
        if before_end
            .is_some_and(|other| other.start.saturating_add(other.len.into()) > symbol.start)
        {
            return None;
        }
        added.push(symbol);
    }
    a.lines.extend(b.lines);
    a.unnamed_functions.extend(b.unnamed_functions);
    a.symbols.extend(added);
    a.symbols.sort_by_key(|symbol| symbol.start);
    Some(a)
}
