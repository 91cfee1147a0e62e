//! The CoreSight hardware as sysfs describes it, and the event that makes it trace.

use anyhow::{Context, Result, ensure};

use crate::base::text;
use crate::etm::{TraceUnit, config};
use crate::events::Pmu;
use crate::formats::perfdata::Attr;

/// The bits of the event's `config`.
mod option {
    pub const CYCLES: u64 = 1 << 12;
    pub const CONTEXT_ID: u64 = 1 << 14;
    pub const CONTEXT_ID_AT_EL2: u64 = 1 << 15;
    pub const TIMESTAMPS: u64 = 1 << 28;
    pub const RETURN_STACK: u64 = 1 << 29;
}

/// What a trace is to hold besides branches.
#[derive(Clone, Copy)]
pub struct Timing {
    pub has_timestamps: bool,
    pub has_cycles: bool,
    /// The fewest cycles that are worth a packet, or 0 for the driver's choice.
    pub cycle_threshold: u64,
}

pub struct Coresight {
    units: Vec<TraceUnit>,
    /// The number of address comparators that every unit has.
    pub comparators: u32,
    thread_option: u64,
}

/// The `config2` that sends the trace to memory, if anything can.
pub fn find_sink(pmu: &Pmu) -> Option<u64> {
    let sinks = pmu.entries("sinks");
    // Each CPU has a TRBE of its own, which the driver picks. An ETR is shared.
    if sinks.iter().any(|name| name.contains("trbe")) {
        return Some(0);
    }
    let mut etrs = sinks.iter().filter(|name| name.contains("etr"));
    etrs.find_map(|name| text::hex(&pmu.read(&format!("sinks/{name}"))?))
}

impl Coresight {
    /// Reads the units of `cpus`, which must be online.
    pub fn read(pmu: &Pmu, cpus: &[u32]) -> Result<Coresight> {
        let (mut units, mut comparators) = (Vec::new(), u32::MAX);
        for &cpu in cpus {
            let (unit, pairs) =
                read_unit(pmu, cpu).with_context(|| format!("cannot trace cpu {cpu}"))?;
            // The driver keeps one pair for itself.
            comparators = comparators.min(2 * pairs.saturating_sub(1));
            units.push(unit);
        }
        let is_at_el2 = pmu.read("format/contextid").is_some_and(|bits| bits == "config:15");
        let thread_option = if is_at_el2 { option::CONTEXT_ID_AT_EL2 } else { option::CONTEXT_ID };
        Ok(Coresight { units, comparators, thread_option })
    }

    /// Sets the event's options, and returns the units as the driver will then set them up.
    pub fn configure(self, attr: &mut Attr, timing: Timing) -> Result<Vec<TraceUnit>> {
        attr.config |= self.thread_option;
        if timing.has_timestamps {
            let has_clock = self.units.iter().all(|unit| unit.idr0 >> 24 & 0x1f != 0);
            ensure!(has_clock, "this trace unit has no clock, so leave out --record-timestamp");
            attr.config |= option::TIMESTAMPS;
        }
        if timing.has_cycles {
            let can_count = self.units.iter().all(|unit| unit.idr0 & 1 << 7 != 0);
            ensure!(can_count, "this trace unit cannot count cycles, so leave out --record-cycles");
            attr.config |= option::CYCLES;
            attr.config3 = timing.cycle_threshold;
        }
        // The kernel allocates the buffer in contiguous pieces of this size.
        attr.aux_watermark = 4096;
        let bits = [
            (option::CYCLES, config::CYCLES),
            (option::CONTEXT_ID, config::CONTEXT_ID),
            (option::CONTEXT_ID_AT_EL2, config::CONTEXT_ID_AS_VMID),
            (option::TIMESTAMPS, config::TIMESTAMPS),
            (option::RETURN_STACK, config::RETURN_STACK),
        ];
        let configr =
            bits.iter().filter(|(option, _)| attr.config & option != 0).map(|it| it.1).sum();
        Ok(self.units.into_iter().map(|unit| TraceUnit { configr, ..unit }).collect())
    }
}

/// A CPU's unit, and how many pairs of address comparators it has.
fn read_unit(pmu: &Pmu, cpu: u32) -> Result<(TraceUnit, u32)> {
    const ETE: u32 = 0x5a13;
    let register = |name: &str| {
        let value = pmu.read(&format!("cpu{cpu}/{name}")).and_then(|value| text::hex(&value));
        let unreadable = || format!("the driver does not show its {name}; try as root");
        value.map(|value| value as u32).with_context(unreadable)
    };
    let id = |number: u32| register(&format!("trcidr/trcidr{number}"));
    let unit = TraceUnit {
        cpu,
        configr: 0,
        // The id that the driver gives a CPU.
        traceidr: 0x10 + 2 * cpu,
        idr0: id(0)?,
        idr1: id(1)?,
        idr2: id(2)?,
        idr8: id(8)?,
        authstatus: register("mgmt/trcauthstatus")?,
        devarch: register("mgmt/trcdevarch").ok().filter(|devarch| devarch & 0xffff == ETE),
    };
    ensure!(unit.idr1 >> 8 & 0xf >= 4, "its trace unit is older than ETMv4");
    ensure!(unit.idr2 >> 5 & 0x1f >= 4, "its trace unit cannot tell threads apart");
    ensure!(
        unit.authstatus >> 2 & 3 == 3,
        "the bootloader has locked its trace unit; it takes a device that is fused for debugging"
    );
    Ok((unit, id(4)? & 0xf))
}
