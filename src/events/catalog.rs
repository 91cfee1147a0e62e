//! Resolves an event's name to its `type` and `config` on one machine.

use std::cell::OnceCell;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::pmu::Pmu;
use super::raw::{self, RawEvent};
use super::{EventSpec, EventType, Modifiers, Tracepoints, builtin, hint};
use crate::base::arch::Arch;
use crate::formats::perfdata::event_type::RAW;

/// Every event that a machine has a name for.
pub struct Catalog {
    root: PathBuf,
    arch: Option<Arch>,
    raw: OnceCell<Vec<RawEvent>>,
    pub tracepoints: Tracepoints,
}

impl Catalog {
    /// The catalog of the machine whose `sys` and `proc` are in `root`.
    pub fn new(root: impl Into<PathBuf>, arch: Option<Arch>, tracepoints: Tracepoints) -> Catalog {
        Catalog { root: root.into(), arch, raw: OnceCell::new(), tracepoints }
    }

    /// The hardware, software and cache events, whether or not this machine has them.
    pub fn builtin_events(&self) -> impl Iterator<Item = EventType> {
        builtin::all()
    }

    /// The named raw events of this architecture.
    pub fn raw_events(&self) -> &[RawEvent] {
        self.raw.get_or_init(|| raw::all(&self.root, self.arch))
    }

    pub fn pmus(&self) -> Vec<Pmu> {
        Pmu::all(&self.root)
    }

    /// The PMU of an event that was spelt `PMU/TERMS/`.
    pub fn pmu_of(&self, event: &EventType) -> Result<Pmu> {
        Pmu::open(&self.root, event.name.split('/').next().unwrap_or_default())
    }

    /// The `cs_etm` PMU.
    pub fn coresight(&self) -> Result<Pmu> {
        Pmu::open(&self.root, "cs_etm").ok().context(
            "Event type 'cs-etm' is not supported on the device: it needs an Arm chip with \
             CoreSight, and the kernel's coresight-etm4x driver",
        )
    }

    /// Reads one event with its modifiers.
    pub fn parse(&self, text: &str) -> Result<EventSpec> {
        let text = text.trim();
        let spec = |spelling: &str, event, letters: &str| {
            let modifiers = Modifiers::parse(letters).with_context(|| format!("event '{text}'"))?;
            Ok(EventSpec { spelling: spelling.to_owned(), event, modifiers })
        };
        if let Some((pmu, rest)) = text.split_once('/') {
            let (terms, letters) = rest.split_once('/').with_context(|| {
                format!("event '{text}' lacks its closing slash; write it as {text}/")
            })?;
            let event = Pmu::open(&self.root, pmu).and_then(|pmu| pmu.event(terms));
            let event = event.with_context(|| format!("event '{text}'"))?;
            let spelling = &text[..text.len() - letters.len()];
            return spec(spelling, event, letters.trim_start_matches(':'));
        }

        let (name, rest) = text.split_once(':').unwrap_or((text, ""));
        if name == "cs-etm" {
            return spec(name, EventType::new(name, self.coresight()?.kind, 0), rest);
        }
        if let Some(event) = self.find_plain(name) {
            return spec(name, event, rest);
        }
        let (second, letters) = rest.split_once(':').unwrap_or((rest, ""));
        let tracepoint = format!("{name}:{second}");
        // A few tracepoints have names that could be modifiers, such as `hda:e`.
        let could_be_modifiers = Modifiers::parse(second).is_ok();
        if !second.is_empty() {
            match self.tracepoints.find(&tracepoint) {
                Ok(Some(event)) => return spec(&tracepoint, event, letters),
                Err(error) if !could_be_modifiers => return Err(error),
                _ => {}
            }
        }
        let (unknown, hint) = if could_be_modifiers {
            let raw = self.raw_events().iter().map(|raw| raw.event.name.clone());
            (name, hint(name, builtin::all().map(|event| event.name).chain(raw)))
        } else {
            (tracepoint.as_str(), hint(&tracepoint, self.tracepoints.names().unwrap_or_default()))
        };
        if name.starts_with("raw-") && !matches!(self.arch, Some(Arch::Arm | Arch::Arm64)) {
            bail!("Unknown event_type '{name}'. The raw-* events exist only on Arm CPUs");
        }
        bail!("Unknown event_type '{unknown}'.{hint} `simpleperf list` shows the events")
    }

    fn find_plain(&self, name: &str) -> Option<EventType> {
        let numbered = || {
            let digits = name.strip_prefix('r')?;
            let config = u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok()?;
            Some(EventType::new(name, RAW, config))
        };
        let named = || {
            let name = raw::modern_name(name);
            self.raw_events().iter().find(|raw| raw.event.name == name).map(|raw| raw.event.clone())
        };
        builtin::find(name).or_else(numbered).or_else(named)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::CpuScope;
    use crate::formats::perfdata::Attr;

    fn machine(arch: Arch, files: &[(&str, &str)]) -> (tempfile::TempDir, Catalog) {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name.replace("PMU", "sys/bus/event_source/devices"));
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        }
        let tracefs = root.path().join("tracing");
        let tracepoints = Tracepoints::Tracefs(Box::new(move || Ok(tracefs.clone())));
        let catalog = Catalog::new(root.path(), Some(arch), tracepoints);
        (root, catalog)
    }

    /// Two Cortex-A55, two Cortex-A75 and a core that no table knows.
    fn phone() -> (tempfile::TempDir, Catalog) {
        let cpu = |(n, part)| {
            format!("processor\t: {n}\nCPU implementer\t: 0x41\nCPU part\t: 0x{part}\n\n")
        };
        let parts = ["d05", "d05", "d0a", "d0a", "fff"];
        let cpuinfo: String = parts.into_iter().enumerate().map(cpu).collect();
        let files = [
            ("proc/cpuinfo", cpuinfo.as_str()),
            ("PMU/big/type", "9"),
            ("PMU/big/cpus", "2-3"),
            ("PMU/big/format/event", "config:0-7,32-35"),
            ("PMU/big/format/long", "config1:0"),
            ("PMU/big/format/port", "config2:4-7"),
            ("PMU/big/events/cpu_cycles", "event=0x11"),
            ("PMU/big/events/traffic", "event=2,port=?"),
            ("PMU/dsu/type", "10"),
            ("PMU/dsu/cpumask", "0"),
            ("tracing/events/sched/sched_switch/id", "316"),
            ("tracing/events/odd/up/id", "7"),
        ];
        machine(Arch::Arm64, &files)
    }

    #[test]
    fn every_form_of_name_gives_its_numbers() {
        let (_root, catalog) = phone();
        for (text, name, numbers) in [
            ("cycles:u", "cpu-cycles:u", (0, 0, 0, 0)),
            ("cs", "context-switches", (1, 3, 0, 0)),
            ("LLC-prefetch-misses", "LLC-prefetch-misses", (3, 0x1_0202, 0, 0)),
            ("r011:k", "r011:k", (4, 0x11, 0, 0)),
            ("raw-l1d-cache-refill-inner", "raw-l1d-cache-refill-inner", (4, 0x44, 0, 0)),
            ("raw-l1-dcache", "raw-l1d-cache", (4, 4, 0, 0)),
            ("raw-l2-itlb-refill", "raw-l2i-tlb-refill", (4, 0x2e, 0, 0)),
            ("raw-instruction-retired", "raw-inst-retired", (4, 8, 0, 0)),
            ("raw-exception-taken", "raw-exc-taken", (4, 9, 0, 0)),
            ("big/cpu_cycles/", "big/cpu_cycles/", (9, 0x11, 0, 0)),
            ("big/event=0x1ff,long/u", "big/event=0x1ff,long/:u", (9, 0x1_0000_00ff, 1, 0)),
            ("big/traffic,port=3/:k", "big/traffic,port=3/:k", (9, 2, 0, 0x30)),
            ("dsu/config=5/", "dsu/config=5/", (10, 5, 0, 0)),
            ("sched:sched_switch:k", "sched:sched_switch:k", (2, 316, 0, 0)),
            ("odd:up", "odd:up", (2, 7, 0, 0)),
        ] {
            let spec = catalog.parse(text).unwrap();
            let Attr { kind, config, config1, config2, .. } = spec.attr();
            let canonical = EventSpec { spelling: spec.event.name.clone(), ..spec.clone() };
            assert_eq!((&*canonical.name(), (kind, config, config1, config2)), (name, numbers));
        }
    }

    #[test]
    fn mistakes_are_explained() {
        let (_root, catalog) = phone();
        for (text, message) in [
            ("cpu-cylces:u", "Did you mean 'cpu-cycles'?"),
            ("raw-l1d-cache-refil", "Did you mean 'raw-l1d-cache-refill'?"),
            ("sched:sched_swich", "Did you mean 'sched:sched_switch'?"),
            ("big/cpu_cycle/", "Did you mean 'cpu_cycles'?"),
            ("cycles:x", "unknown modifier"),
            ("little/event=1/", "this machine has: big, dsu"),
            ("big/event=0x1000/", "does not fit in 12 bits"),
            ("big/traffic/", "port=N"),
            ("big/cpu_cycles", "closing slash"),
            ("", "Unknown event_type ''. `simpleperf list`"),
        ] {
            let error = format!("{:#}", catalog.parse(text).unwrap_err());
            assert!(error.contains(message), "{text}: {error}");
        }
    }

    #[test]
    fn a_mixed_chip_knows_which_cores_have_an_event() {
        let (_root, catalog) = phone();
        let support = |name: &str| {
            let raw = catalog.raw_events().iter().find(|raw| raw.event.name == name).unwrap();
            (raw.supported.clone(), raw.untested.concat())
        };
        assert_eq!(support("raw-l1d-cache"), (vec![0, 1, 2, 3], vec![4]));
        assert_eq!(support("raw-ld-retired"), (vec![0, 1], vec![4]));
        assert_eq!(support("raw-l1d-cache-refill-outer"), (vec![0, 1], vec![2, 3, 4]));
        assert_eq!(support("raw-cortex-a75-lf-stall"), (vec![2, 3], vec![]));

        let reach = |text| catalog.parse(text).unwrap().event.reach;
        assert_eq!(reach("raw-cortex-a55-l1d-ws-mode"), CpuScope::Cores(vec![0, 1]));
        assert_eq!(reach("big/cpu_cycles/"), CpuScope::Cores(vec![2, 3]));
        assert_eq!(reach("dsu/config=1/"), CpuScope::Uncore(vec![0]));
    }

    #[test]
    fn efficiency_cores_get_their_own_numbers() {
        let cpuinfo =
            "processor: 0\nvendor_id: GenuineIntel\n\nprocessor: 1\nvendor_id: GenuineIntel";
        let files =
            [("proc/cpuinfo", cpuinfo), ("PMU/cpu_atom/type", "8"), ("PMU/cpu_atom/cpus", "1")];
        let (_root, catalog) = machine(Arch::X86_64, &files);
        let on = |name, cpu| {
            let spec = catalog.parse(name).unwrap();
            spec.event.attr_on(cpu, &spec.attr()).map(|attr| (attr.kind, attr.config))
        };
        assert_eq!(on("BR_INST_RETIRED.NEAR_TAKEN", 0), Some((4, 0x20c4)));
        assert_eq!(on("BR_INST_RETIRED.NEAR_TAKEN", 1), Some((8, 0xc0c4)));
        assert_eq!(on("IDQ.MS_UOPS", 1), None);
        assert!(catalog.parse("raw-l1d-cache").unwrap_err().to_string().contains("only on Arm"));
    }
}
