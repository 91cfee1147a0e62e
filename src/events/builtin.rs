//! The kernel's generic events: hardware, software and cache.

use super::EventType;
use crate::formats::perfdata::event_type::{HARDWARE, HW_CACHE, SOFTWARE};

/// Names in the order of their `config` values.
const HARDWARE_NAMES: [&str; 9] = [
    "cpu-cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branch-instructions",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
];
const SOFTWARE_NAMES: [&str; 9] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
];

// A cache event's `config` holds one byte each for the cache, the operation and whether it missed.
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
const CACHE_OPERATIONS: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

/// The name of a hardware, software or cache event.
pub fn builtin_name(kind: u32, config: u64) -> Option<String> {
    let index = usize::try_from(config).ok()?;
    match kind {
        HARDWARE => HARDWARE_NAMES.get(index).map(|&name| name.to_owned()),
        SOFTWARE => SOFTWARE_NAMES.get(index).map(|&name| name.to_owned()),
        HW_CACHE => {
            let cache = CACHES.get(index & 0xff)?;
            let operation = CACHE_OPERATIONS.get(index >> 8 & 0xff)?.get(index >> 16)?;
            Some(format!("{cache}-{operation}"))
        }
        _ => None,
    }
}

/// Every built-in event, whether or not this machine has it.
pub fn all() -> impl Iterator<Item = EventType> {
    let plain = (0..HARDWARE_NAMES.len() as u64).map(|config| (HARDWARE, config));
    let plain = plain.chain((0..SOFTWARE_NAMES.len() as u64).map(|config| (SOFTWARE, config)));
    let caches = (0..CACHES.len() as u64).flat_map(|cache| {
        (0..2 * CACHE_OPERATIONS.len() as u64)
            .map(move |i| (HW_CACHE, cache | (i / 2) << 8 | (i % 2) << 16))
    });
    plain.chain(caches).filter_map(|(kind, config)| {
        Some(EventType::new(builtin_name(kind, config)?, kind, config))
    })
}

/// The built-in event with this name, or with this short name in Linux perf.
pub fn find(name: &str) -> Option<EventType> {
    let name = match name {
        "cycles" => "cpu-cycles",
        "branches" => "branch-instructions",
        "idle-cycles-frontend" => "stalled-cycles-frontend",
        "idle-cycles-backend" => "stalled-cycles-backend",
        "faults" => "page-faults",
        "cs" => "context-switches",
        "migrations" => "cpu-migrations",
        other => other,
    };
    all().find(|event| event.name == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_the_kernels() {
        assert_eq!(builtin_name(HARDWARE, 4).unwrap(), "branch-instructions");
        assert_eq!(builtin_name(SOFTWARE, 6).unwrap(), "major-faults");
        assert_eq!(builtin_name(HW_CACHE, 0x01_01_03).unwrap(), "dTLB-store-misses");
        assert_eq!(builtin_name(HW_CACHE, 0x02_00_00), None);
    }
}
