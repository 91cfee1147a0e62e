//! The branches in a recording: a trace, one that was decoded on the spot, or samples.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;

use super::{Config, Gathered};
use crate::etm::{self, Depth, Dump, Listener, PathLister, RangeCounter, Replay};
use crate::formats::branch_list::{Branch, BranchList, LbrSample};
use crate::formats::perfdata::{Attr, Feature, Record, Recording, SampleType};
use crate::process::Processes;
use crate::symbols::{Libraries, LibraryId};

pub fn add(
    recording: &Recording,
    config: &Config,
    gathered: &mut Gathered,
    out: &mut dyn Write,
) -> Result<()> {
    if let Some(section) = recording.features.get(Feature::ETM_BRANCH_LIST) {
        config.warn_that_processes_are_unknown();
        gathered.list.merge(BranchList::parse(section)?, &|key| config.rekey(key));
    } else if etm::has_trace(recording)? {
        add_trace(recording, config, gathered, out)?;
    } else if recording.events.iter().any(|event| has_last_branches(&event.attr)) {
        gathered.list.merge(read_samples(recording, config)?, &Some);
    } else {
        bail!(
            "it has no branch data; record with `-e cs-etm` on an Arm device that has CoreSight, \
             or with `-b` on a CPU that keeps its last branches"
        );
    }
    Ok(())
}

/// `--call-graph lbr` fills the same field with the calls that have not returned.
fn has_last_branches(attr: &Attr) -> bool {
    const CALL_STACK: u64 = 1 << 11;
    attr.sample_type.contains(SampleType::BRANCH_STACK) && attr.branch_sample_type & CALL_STACK == 0
}

/// Whether a process is wanted.
fn process_filter(
    recording: &Recording,
    config: &Config,
) -> Result<impl Fn(&Processes, u32) -> bool> {
    let recorder = || {
        let pid = recording.meta.get("recording_process").and_then(|pid| pid.parse::<u32>().ok());
        pid.context("it does not say which process recorded it, so --exclude-perf cannot work")
    };
    let recorder = config.excludes_recorder.then(recorder).transpose()?;
    Ok(move |processes: &Processes, pid| {
        let is_excluded = |name: &str| config.excluded_processes.iter().any(|it| it.is_match(name));
        Some(pid) != recorder
            && !processes
                .find(pid)
                .is_some_and(|main| is_excluded(&processes.name(main.name).to_str_lossy()))
    })
}

fn add_trace(
    recording: &Recording,
    config: &Config,
    gathered: &mut Gathered,
    out: &mut dyn Write,
) -> Result<()> {
    let admits = process_filter(recording, config)?;
    let needs_code = config.wants_profiles || config.dump.elements;
    let depth = if needs_code { Depth::Elements } else { Depth::Packets };
    let mut replay = Replay::new(recording, Libraries::with_finder(config.finder.clone()), depth)?;
    let (mut ranges, mut paths) = (RangeCounter::default(), PathLister::default());
    let mut records = recording.records();
    while let Some(raw) = records.next()? {
        if let Some(block) = replay.follow(&raw)? {
            let mut dump = Dump::new(config.dump, out);
            let counter: &mut dyn Listener =
                if config.wants_profiles { &mut ranges } else { &mut paths };
            replay.decode(&block, &admits, &mut [counter, &mut dump]);
            dump.finish()?;
        }
    }
    replay.warn_of_losses();

    let libraries = &replay.libraries;
    gathered.list.merge(paths.finish(libraries, &|path| config.wants_binary(path)), &Some);
    for (mapping, ranges) in ranges.finish(libraries) {
        let library = &libraries[mapping.library];
        if !config.wants_binary(&library.path) || library.is_anonymous() {
            continue;
        }
        match libraries.image(mapping.library) {
            Some(image) if !ranges.is_empty() => {
                gathered.profiles.add_ranges(&etm::binary_key(libraries, &mapping), image, &ranges)
            }
            Some(image) if image.elf.segments().is_empty() => log::warn!(
                "Leaving out {}. To follow a kernel module, convert to a branch list first.",
                library.path
            ),
            _ => gathered.profiles.note_missing(&library.path),
        }
    }
    Ok(())
}

fn read_samples(recording: &Recording, config: &Config) -> Result<BranchList> {
    let admits = process_filter(recording, config)?;
    let mut libraries = Libraries::with_finder(config.finder.clone());
    libraries.add_recording(recording)?;
    let (mut processes, mut list) = (Processes::default(), BranchList::default());
    let mut numbers: BTreeMap<LibraryId, u32> = BTreeMap::new();
    recording.visit(|raw| {
        let record = raw.parse()?;
        processes.apply(&record, &mut libraries);
        let Record::Sample(sample) = record else { return Ok(()) };
        if !has_last_branches(raw.attr) || !admits(&processes, sample.pid) {
            return Ok(());
        }
        let mut locate = |address| {
            let mapping = processes.space(sample.pid).find(address);
            let mapping = mapping.or_else(|| processes.kernel_space().find(address))?;
            let number = *numbers.entry(mapping.library).or_insert_with(|| {
                let is_wanted = config.wants_binary(&libraries[mapping.library].path);
                if is_wanted { list.number(etm::binary_key(&libraries, mapping)) } else { 0 }
            });
            (number != 0).then(|| (number, etm::address_in_binary(&libraries, mapping, address)))
        };
        let (binary, address) = locate(sample.ip).unwrap_or_default();
        let branches = sample.branches().map(|branch| {
            // Where the kernel is not recorded, its returns still are. They land in the middle of a
            // run, whose first half is missing.
            if branch.from >> 63 == 1 && processes.kernel_space().find(branch.from).is_none() {
                return Branch::default();
            }
            let [(from_binary, from), (to_binary, to)] =
                [branch.from, branch.to].map(|address| locate(address).unwrap_or_default());
            Branch { from_binary, to_binary, from, to }
        });
        let sample = LbrSample { binary, address, branches: branches.collect() };
        list.samples.push(sample);
        Ok(())
    })?;
    Ok(list)
}
