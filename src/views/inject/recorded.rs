//! The branches in a recording: a trace, one that was decoded on the spot, or samples.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;

use super::{Config, Gathered};
use crate::base::arch::Arch;
use crate::etm::{self, Depth, Dump, Listener, PathLister, RangeCounter, Replay, SpeReader};
use crate::formats::branch_list::{Branch, BranchList, Hardware, LbrSample};
use crate::formats::perfdata::{Attr, Feature, Record, Recording, SampleType};
use crate::formats::spe::{Class, Events};
use crate::process::Processes;
use crate::symbols::{Libraries, LibraryId};

pub fn add(
    recording: &Recording,
    config: &Config,
    gathered: &mut Gathered,
    out: &mut dyn Write,
) -> Result<()> {
    for file in recording.features.files()? {
        if let Some(checksum) = file.code_checksum {
            gathered.profiles.code_checksums.entry(file.path).or_default().insert(checksum);
        }
    }
    if let Some(section) = recording.features.get(Feature::ETM_BRANCH_LIST) {
        config.warn_that_processes_are_unknown();
        gathered.list.merge(BranchList::parse(section)?, &|key| config.rekey(key))?;
    } else if etm::spe_event(recording)?.is_some() {
        gathered.list.merge(read_spe(recording, config)?, &Some)?;
    } else if etm::has_trace(recording)? {
        add_trace(recording, config, gathered, out)?;
    } else if recording.events.iter().any(|event| has_last_branches(&event.attr)) {
        gathered.list.merge(read_samples(recording, config)?, &Some)?;
    } else {
        bail!(
            "it has no branch data; record with `-e cs-etm` on an Arm device that has CoreSight, \
             with `-e arm_spe_0/branch_filter=1/` on one with SPE, or with `-b` on a CPU that keeps \
             its last branches"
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
    gathered.list.merge(paths.finish(libraries, &|path| config.wants_binary(path)), &Some)?;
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

/// Follows a recording's mappings, and gives addresses by the numbered binaries of a list.
struct Lister<'a> {
    config: &'a Config,
    libraries: Libraries,
    processes: Processes,
    numbers: BTreeMap<LibraryId, u32>,
    list: BranchList,
}

impl<'a> Lister<'a> {
    fn new(recording: &Recording, config: &'a Config, hardware: Hardware) -> Result<Lister<'a>> {
        let mut libraries = Libraries::with_finder(config.finder.clone());
        libraries.add_recording(recording)?;
        let list = BranchList { hardware: Some(hardware), ..BranchList::default() };
        Ok(Lister {
            config,
            libraries,
            processes: Processes::default(),
            numbers: BTreeMap::new(),
            list,
        })
    }

    /// Zeros for code that is unknown or not wanted.
    fn locate(&mut self, pid: u32, address: u64) -> (u32, u64) {
        let Lister { config, libraries, processes, numbers, list } = self;
        let mapping = processes.space(pid).find(address);
        let Some(mapping) = mapping.or_else(|| processes.kernel_space().find(address)) else {
            return (0, 0);
        };
        let number = *numbers.entry(mapping.library).or_insert_with(|| {
            let is_wanted = config.wants_binary(&libraries[mapping.library].path);
            if is_wanted { list.number(etm::binary_key(libraries, mapping)) } else { 0 }
        });
        (number, if number == 0 { 0 } else { etm::address_in_binary(libraries, mapping, address) })
    }

    fn branch(&mut self, pid: u32, from: u64, to: u64) -> Branch {
        let [(from_binary, from), (to_binary, to)] = [from, to].map(|it| self.locate(pid, it));
        Branch { from_binary, to_binary, from, to }
    }
}

fn read_samples(recording: &Recording, config: &Config) -> Result<BranchList> {
    let admits = process_filter(recording, config)?;
    let hardware =
        if recording.arch() == Some(Arch::Arm64) { Hardware::Brbe } else { Hardware::Lbr };
    let mut lister = Lister::new(recording, config, hardware)?;
    recording.visit(|raw| {
        let record = raw.parse()?;
        lister.processes.apply(&record, &mut lister.libraries);
        let Record::Sample(sample) = record else { return Ok(()) };
        if !has_last_branches(raw.attr) || !admits(&lister.processes, sample.pid) {
            return Ok(());
        }
        let (binary, address) = lister.locate(sample.pid, sample.ip);
        let branches = sample.branches().map(|branch| {
            // Where the kernel is not recorded, its returns still are. They land in the middle of a
            // run, whose first half is missing.
            if branch.from >> 63 == 1 && lister.processes.kernel_space().find(branch.from).is_none()
            {
                return Branch::default();
            }
            lister.branch(sample.pid, branch.from, branch.to)
        });
        let branches = branches.collect();
        lister.list.samples.push(LbrSample {
            binary,
            address,
            branches,
            count: 1,
            is_not_taken: false,
        });
        Ok(())
    })?;
    Ok(lister.list)
}

fn read_spe(recording: &Recording, config: &Config) -> Result<BranchList> {
    let admits = process_filter(recording, config)?;
    let (mut lister, mut spe) =
        (Lister::new(recording, config, Hardware::Spe)?, SpeReader::new(recording)?);
    let mut counts: BTreeMap<LbrSample, u64> = BTreeMap::new();
    recording.visit(|raw| {
        match raw.parse()? {
            // A thread's last samples come after its end.
            Record::Exit(_) => {}
            record => lister.processes.apply(&record, &mut lister.libraries),
        }
        for (id, it) in spe.read(raw, &lister.processes)? {
            let is_branch = it.class == Class::Branch && it.events.contains(Events::RETIRED);
            if !is_branch || !admits(&lister.processes, id.pid) {
                continue;
            }
            let mut sample = LbrSample::default();
            if it.events.contains(Events::NOT_TAKEN) {
                ((sample.binary, sample.address), sample.is_not_taken) =
                    (lister.locate(id.pid, it.pc), true);
            } else {
                sample
                    .branches
                    .extend(it.target.map(|target| lister.branch(id.pid, it.pc, target)));
            }
            *counts.entry(sample).or_default() += 1;
        }
        Ok(())
    })?;
    spe.warn_of_losses();
    lister.list.samples.extend(counts.into_iter().map(|(it, count)| LbrSample { count, ..it }));
    Ok(lister.list)
}
