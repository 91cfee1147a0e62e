//! The PMUs that drivers describe in sysfs, and their `pmu/event/` and `pmu/term=value/` events.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{CpuScope, EventType, entries, hint};
use crate::base::cpu_list;

const DEVICES: &str = "sys/bus/event_source/devices";

/// A PMU in `/sys/bus/event_source/devices`.
pub struct Pmu {
    pub name: String,
    /// Its `perf_event_attr.type`.
    pub kind: u32,
    folder: PathBuf,
}

impl Pmu {
    /// Every PMU of the machine whose file system starts at `root`.
    pub fn all(root: &Path) -> Vec<Pmu> {
        entries(&root.join(DEVICES)).iter().filter_map(|name| Pmu::open(root, name).ok()).collect()
    }

    pub fn open(root: &Path, name: &str) -> Result<Pmu> {
        let folder = root.join(DEVICES).join(name);
        let kind = fs::read_to_string(folder.join("type")).ok();
        let kind = kind.and_then(|text| text.trim().parse().ok()).with_context(|| {
            let known = entries(&root.join(DEVICES)).join(", ");
            format!("there is no PMU called '{name}'; this machine has: {known}")
        })?;
        Ok(Pmu { name: name.to_owned(), kind, folder })
    }

    /// The events that the driver names.
    pub fn event_names(&self) -> Vec<String> {
        let mut names = self.entries("events");
        // Files such as `energy.unit` describe an event.
        names.retain(|name| !name.contains('.'));
        names
    }

    pub fn reach(&self) -> CpuScope {
        let cpus = |file| cpu_list::parse(&self.read(file)?).ok();
        let uncore = cpus("cpumask").map(CpuScope::Uncore);
        uncore.or_else(|| cpus("cpus").map(CpuScope::Cores)).unwrap_or_default()
    }

    /// The event that `terms` describe: event names, `term=value`, or a bare term for `term=1`.
    pub fn event(&self, terms: &str) -> Result<EventType> {
        let mut settings: Vec<(String, String)> = Vec::new();
        for term in terms.split(',').filter(|term| !term.is_empty()) {
            let named = self.read(&format!("events/{term}"));
            for term in named.as_deref().unwrap_or(term).split(',') {
                let (key, value) = term.split_once('=').unwrap_or((term, "1"));
                // A driver writes `?` for a value that the user must give, before or after.
                if value != "?" || !settings.iter().any(|(known, _)| known == key.trim()) {
                    settings.retain(|(known, _)| known != key.trim());
                    settings.push((key.trim().to_owned(), value.trim().to_owned()));
                }
            }
        }
        let mut event = EventType::new(format!("{}/{terms}/", self.name), self.kind, 0);
        event.reach = self.reach();
        for (key, value) in &settings {
            let format = self.format(key)?;
            let number = match value.strip_prefix("0x") {
                Some(hex) => u64::from_str_radix(hex, 16),
                None => value.parse(),
            };
            let number = number.ok().with_context(|| format!("give a number for it: {key}=N"))?;
            deposit(&mut event, &format, number).with_context(|| format!("{key}={value}"))?;
        }
        Ok(event)
    }

    /// Where a term's bits go, such as `config:0-7,32-35`.
    fn format(&self, term: &str) -> Result<String> {
        if matches!(term, "config" | "config1" | "config2") {
            return Ok(format!("{term}:0-63"));
        }
        self.read(&format!("format/{term}")).with_context(|| {
            let terms = self.entries("format");
            let hint = hint(term, self.event_names().into_iter().chain(terms.iter().cloned()));
            format!(
                "{} has no event or term '{term}'.{hint} Its terms are [{}]; \
                 `simpleperf list pmu` shows its events",
                self.name,
                terms.join(", ")
            )
        })
    }

    /// The names in one of the driver's folders.
    pub fn entries(&self, folder: &str) -> Vec<String> {
        entries(&self.folder.join(folder))
    }

    /// The text of one of the driver's files.
    pub fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.folder.join(file)).ok().map(|text| text.trim().to_owned())
    }
}

/// Spreads `value` over the bits that `format` lists, lowest first.
fn deposit(event: &mut EventType, format: &str, mut value: u64) -> Result<()> {
    let (field, bits) = match format.split_once(':') {
        Some(("config", bits)) => (&mut event.config, bits),
        Some(("config1", bits)) => (&mut event.config1, bits),
        Some(("config2", bits)) => (&mut event.config2, bits),
        _ => bail!("terms of the format '{format}' are not supported"),
    };
    // Lists of bits are written like lists of CPUs.
    let bits = cpu_list::parse(bits).ok().filter(|bits| bits.iter().all(|&bit| bit < 64));
    let bits = bits.with_context(|| format!("the driver's format '{format}' is malformed"))?;
    for bit in &bits {
        *field = *field & !(1 << bit) | (value & 1) << bit;
        value >>= 1;
    }
    ensure!(value == 0, "the value does not fit in {} bits", bits.len());
    Ok(())
}
