//! Joining recordings of the same events on the same device into one.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;

use anyhow::{Result, bail, ensure};

use super::{
    Attr, BuildIdEntry, CpuMode, Feature, Features, FileSymbols, MetaInfo, Recording, Writer,
    encode, kind,
};
use crate::sort;

/// Writes the records of all `inputs` to `output`, one file after another.
pub fn merge(inputs: &[Recording], output: File) -> Result<()> {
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
    for (event, id) in inputs.iter().flat_map(ids) {
        event_of.entry(id).or_insert(event);
    }
    for (index, event) in events.iter_mut().enumerate() {
        event.ids =
            event_of.iter().filter(|(_, event)| **event == index).map(|(id, _)| *id).collect();
    }
    let mut writer = Writer::new(output, &events, None)?;
    let mut scratch = Vec::new();
    for input in inputs {
        let moved: Vec<_> =
            ids(input).filter(|&(event, id)| event_of.insert(id, event) != Some(event)).collect();
        if !moved.is_empty() {
            encode::event_ids(&mut scratch, &moved);
            writer.record(&scratch)?;
        }
        input.visit(|record| match record.header.kind {
            // These describe the input file, not the profiled program.
            kind::FINISHED_ROUND
            | kind::CHECKPOINT
            | kind::ATTR
            | kind::FEATURE
            | kind::BUILD_ID => Ok(()),
            kind::PERF_TRACING_DATA if input.header.is_pipe() => Ok(()),
            _ => Ok(writer.record(record.bytes)?),
        })?;
    }
    writer.finish(&merge_features(inputs)?)?;
    Ok(())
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
    let facts = |input: &Recording| -> Vec<(String, Option<String>)> {
        let strings = [Feature::ARCH, Feature::OSRELEASE]
            .map(|it| (it.to_string(), input.features.string(it)));
        let meta = META_KEYS.map(|key| (key.to_owned(), input.meta.get(key).map(str::to_owned)));
        let mut events: Vec<_> = input.meta.get("event_type_info").unwrap_or("").lines().collect();
        sort::ascending(&mut events);
        [&strings[..], &meta, &[("events".to_owned(), Some(events.join(";")))]].concat()
    };
    for ((what, of_a), (_, of_b)) in facts(a).into_iter().zip(facts(b)) {
        let show = |value: &Option<String>| value.clone().unwrap_or_else(|| "none".into());
        ensure!(of_a == of_b, "{differ} {what} ({} and {})", show(&of_a), show(&of_b));
    }
    // How the recorder was woken, and how long its attributes were, changes no sample.
    let attrs = |input: &Recording| -> Vec<Attr> {
        input.events.iter().map(|event| Attr { size: 0, wakeup: 0, ..event.attr }).collect()
    };
    ensure!(attrs(a) == attrs(b), "{differ} their events, or in how those were sampled");
    Ok(())
}

fn merge_features(inputs: &[Recording]) -> Result<Features> {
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
    let mut build_ids: BTreeMap<String, Option<BuildIdEntry>> = BTreeMap::new();
    let mut files: BTreeMap<String, Option<FileSymbols>> = BTreeMap::new();
    for input in inputs {
        for entry in input.features.build_ids()? {
            combine(&mut build_ids, entry.path.clone(), entry, "build ids", |a, b| {
                (a.id == b.id).then_some(a)
            });
        }
        for file in input.features.files()? {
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
    Ok(features)
}

/// The first input's facts, with the counts of all.
fn merge_meta(inputs: &[Recording]) -> MetaInfo {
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
    meta
}

fn combine<T>(
    by_path: &mut BTreeMap<String, Option<T>>,
    path: String,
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
        (file.kind, file.min_vaddr, file.offset_of_min_vaddr, file.dex_offsets.clone())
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
    a.symbols.extend(added);
    sort::by_key(&mut a.symbols, |symbol| symbol.start);
    Some(a)
}
