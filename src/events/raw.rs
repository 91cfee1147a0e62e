//! Raw PMU events, named by the tables beside this file.

use std::fs;
use std::path::Path;

use super::pmu::Pmu;
use super::{CpuScope, EventType};
use crate::base::arch::Arch;
use crate::base::text::hex;
use crate::formats::perfdata::event_type::RAW;

const ARM_COMMON: &str = include_str!("tables/arm-common.txt");
const ARM_CORES: &str = include_str!("tables/arm-cores.txt");
const ARM_WORDS: &str = include_str!("tables/arm-words.txt");
const X86: &str = include_str!("tables/x86.txt");

/// A named raw event, and what the tables know of it on this machine.
pub struct RawEvent {
    pub event: EventType,
    /// The CPUs that are known to have it.
    pub supported: Vec<u32>,
    /// The CPUs where support must be tested by counting, one list for each kind of core.
    pub untested: Vec<Vec<u32>>,
    /// The Arm mnemonic, or for other architectures a sentence.
    meaning: &'static str,
}

impl RawEvent {
    /// What the event counts, in a few words.
    pub fn description(&self) -> String {
        spell_out(self.meaning).unwrap_or_else(|| self.meaning.to_owned())
    }
}

/// Describes an Arm event by the parts of its mnemonic.
fn spell_out(mnemonic: &str) -> Option<String> {
    let words: Vec<_> = rows(ARM_WORDS).collect();
    let mut phrases = Vec::new();
    let mut rest = mnemonic;
    while !rest.is_empty() {
        let matches = words.iter().filter_map(|(part, phrase)| {
            let after = rest.strip_prefix(part)?;
            Some((after.strip_prefix('-').or(after.is_empty().then_some(""))?, *phrase))
        });
        let (after, phrase) = matches.min_by_key(|(after, _)| after.len())?;
        phrases.push(phrase);
        rest = after;
    }
    let mut text = match phrases.split_first()? {
        (store, []) if store.ends_with("cache") || store.ends_with("TLB") => {
            format!("{store}: accesses")
        }
        (subject, []) => (*subject).to_owned(),
        (subject, details) => format!("{subject}: {}", details.join(", ")),
    };
    text[..1].make_ascii_uppercase();
    Some(text)
}

/// The online CPUs of one design.
struct Cluster {
    /// `implementer:part` on Arm, the vendor on x86.
    id: String,
    cpus: Vec<u32>,
}

#[derive(Default)]
struct ArmCore {
    name: &'static str,
    ids: Vec<&'static str>,
    has: Vec<u64>,
    to_try: Vec<u64>,
    own: Vec<(u64, &'static str)>,
}

/// The named events of `arch`, for the machine whose file system starts at `root`.
pub fn all(root: &Path, arch: Option<Arch>) -> Vec<RawEvent> {
    let clusters = clusters(&fs::read_to_string(root.join("proc/cpuinfo")).unwrap_or_default());
    match arch {
        Some(Arch::Arm | Arch::Arm64) => arm_events(&clusters),
        Some(Arch::X86 | Arch::X86_64) => x86_events(root, &clusters),
        _ => Vec::new(),
    }
}

/// The current name of an event that older upstream versions spelled differently.
pub fn modern_name(name: &str) -> String {
    let Some(old) = name.strip_prefix("raw-") else { return name.to_owned() };
    let renamed = match old.split_once('-') {
        Some(("load", "retired")) => "ld-retired".to_owned(),
        Some(("store", "retired")) => "st-retired".to_owned(),
        Some(("instruction", "retired")) => "inst-retired".to_owned(),
        Some(("exception", rest)) => format!("exc-{rest}"),
        // `l1-dcache` became `l1d-cache`.
        Some((level @ ("l1" | "l2" | "l3"), rest)) if rest.starts_with(['d', 'i']) => {
            format!("{level}{}-{}", &rest[..1], &rest[1..])
        }
        _ => old.to_owned(),
    };
    format!("raw-{renamed}")
}

fn clusters(cpuinfo: &str) -> Vec<Cluster> {
    let mut clusters: Vec<Cluster> = Vec::new();
    for paragraph in cpuinfo.split("\n\n") {
        let values = |key: &'static str| {
            let pairs = paragraph.lines().filter_map(|line| line.split_once(':'));
            pairs.filter(move |pair| pair.0.trim() == key).map(|pair| pair.1.trim())
        };
        let number = |key| values(key).next().map(|value| value.trim_start_matches("0x"));
        let id = match (number("CPU implementer"), number("CPU part")) {
            (Some(implementer), Some(part)) => format!("{implementer}:{part}"),
            _ => values("vendor_id").next().unwrap_or_default().to_owned(),
        };
        for cpu in values("processor").filter_map(|cpu| cpu.parse().ok()) {
            match clusters.iter_mut().find(|cluster| cluster.id == id) {
                Some(cluster) => cluster.cpus.push(cpu),
                None => clusters.push(Cluster { id: id.clone(), cpus: vec![cpu] }),
            }
        }
    }
    clusters
}

/// The lines of a table, each split after its first word.
fn rows(table: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    table.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' '))
}

fn arm_cores() -> Vec<ArmCore> {
    let numbers = |list: &'static str| {
        let ranges = list.split(' ').map(|item| item.split_once('-').unwrap_or((item, item)));
        ranges.filter_map(|(first, last)| Some(hex(first)?..=hex(last)?)).flatten()
    };
    let mut cores: Vec<ArmCore> = Vec::new();
    for (keyword, rest) in rows(ARM_CORES) {
        let (first, others) = rest.split_once(' ').unwrap_or((rest, ""));
        match (keyword, cores.last_mut()) {
            ("has", Some(core)) => core.has.extend(numbers(rest)),
            ("try", Some(core)) => core.to_try.extend(numbers(rest)),
            ("own", Some(core)) => core.own.extend(hex(first).map(|number| (number, others))),
            _ => {
                let ids = others.split(' ').collect();
                cores.push(ArmCore { name: first, ids, ..ArmCore::default() });
            }
        }
    }
    cores
}

fn arm_events(clusters: &[Cluster]) -> Vec<RawEvent> {
    let cores = arm_cores();
    let is = |core: &ArmCore, cluster: &Cluster| core.ids.contains(&cluster.id.as_str());
    let mut events = Vec::new();
    for (number, meaning) in rows(ARM_COMMON).filter_map(|(n, name)| Some((hex(n)?, name))) {
        let (mut supported, mut untested) = (Vec::new(), Vec::new());
        for cluster in clusters {
            match cores.iter().find(|core| is(core, cluster)) {
                Some(core) if core.has.contains(&number) => supported.extend(&cluster.cpus),
                Some(core) if !core.to_try.contains(&number) => {}
                _ => untested.push(cluster.cpus.clone()),
            }
        }
        supported.sort_unstable();
        let event = EventType::new(format!("raw-{meaning}"), RAW, number);
        events.push(RawEvent { event, supported, untested, meaning });
    }
    for core in &cores {
        let present = clusters.iter().filter(|cluster| is(core, cluster));
        let cpus: Vec<u32> = present.flat_map(|cluster| cluster.cpus.clone()).collect();
        for &(number, meaning) in &core.own {
            let mut event = EventType::new(format!("raw-{}-{meaning}", core.name), RAW, number);
            // On any other core, the number counts something else.
            event.reach = CpuScope::Cores(cpus.clone());
            events.push(RawEvent { event, supported: cpus.clone(), untested: Vec::new(), meaning });
        }
    }
    events
}

fn x86_events(root: &Path, clusters: &[Cluster]) -> Vec<RawEvent> {
    let Some(Cluster { id, cpus }) = clusters.first() else { return Vec::new() };
    let vendor = match id.as_str() {
        "GenuineIntel" => "intel",
        "AuthenticAMD" => "amd",
        _ => return Vec::new(),
    };
    let atom = Pmu::open(root, "cpu_atom").ok().and_then(|pmu| match pmu.reach() {
        CpuScope::Cores(cpus) => Some((pmu.kind, cpus)),
        _ => None,
    });
    let event = |row: &'static str| {
        let [name, config, atom_config, meaning] = row.splitn(4, ' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let mut event = EventType::new(name, RAW, hex(config)?);
        let mut untested = vec![cpus.clone()];
        if let Some((kind, atoms)) = &atom {
            let config = hex(atom_config);
            event.reach = CpuScope::Hybrid { cpus: atoms.clone(), kind: *kind, config };
            untested[0].retain(|cpu| !atoms.contains(cpu));
            untested.extend(config.map(|_| atoms.clone()));
        }
        Some(RawEvent { event, supported: Vec::new(), untested, meaning })
    };
    rows(X86).filter(|row| row.0 == vendor).filter_map(|row| event(row.1)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_arm_event_has_a_description() {
        let events = arm_events(&[]);
        assert_eq!(events.len(), 857);
        let unknown = events.iter().map(|event| event.meaning).filter(|m| spell_out(m).is_none());
        assert_eq!(unknown.collect::<Vec<_>>(), [""; 0]);
        assert_eq!(spell_out("l1d-cache").unwrap(), "L1 data cache: accesses");
        assert_eq!(
            spell_out("l1d-cache-refill-outer").unwrap(),
            "L1 data cache: refills, from outside the cluster"
        );
    }
}
