//! How large the rings are.

use std::io;

use anyhow::{Context, Result, bail};

use crate::formats::perfdata::{Attr, AttrFlags, SampleType};
use crate::sys::android::Android;
use crate::sys::{Ring, lockable_for_rings, system};

/// Whether stack copies may come so fast that a moment's delay fills a ring.
pub fn is_high_rate(attr: &Attr) -> bool {
    attr.sample_stack_user > 0 && attr.has(AttrFlags::FREQ) && attr.sample_period >= 10_000
}

/// Whether a CPU takes at most the default number of samples a second.
fn is_moderate_rate(attr: &Attr) -> bool {
    let has_every_hit =
        attr.sample_type.contains(SampleType::RAW) || attr.has(AttrFlags::CONTEXT_SWITCH);
    attr.has(AttrFlags::FREQ) && attr.sample_period <= 4000 && !has_every_hit
}

/// Maps rings of the wanted size, or the largest that the limit on locked memory allows.
pub fn map_rings(
    cpus: &[u32],
    attr: &Attr,
    wanted: Option<usize>,
    map: &dyn Fn(u32, usize) -> io::Result<Ring>,
) -> Result<(Vec<Ring>, usize)> {
    const FIX: &str = "raise `ulimit -l`, or run `sysctl kernel.perf_event_mlock_kb=65536` as root";
    let has_stacks = attr.sample_type.contains(SampleType::STACK_USER);
    // A sample occupies the whole stack copy in the ring, however little of it is valid.
    let size = match (has_stacks, attr.sample_type.contains(SampleType::RAW)) {
        (true, _) if cpus.len() == 1 || cpus.len() == 2 && !is_moderate_rate(attr) => 16 << 20,
        (true, _) if cpus.len() <= 4 => 8 << 20,
        (true, _) | (_, true) => 4 << 20,
        _ => 1 << 20,
    };
    let largest_record = attr.sample_stack_user as usize + 1024;
    let first = wanted.unwrap_or(size / system::page_size());
    let fewest = (largest_record + 1).div_ceil(system::page_size()).next_power_of_two();
    if first < fewest {
        bail!(
            "-m {first} is too small for one sample; give at least {fewest}, or copy less stack with --call-graph dwarf,8192"
        );
    }
    let mut pages = first;
    loop {
        match cpus.iter().map(|&cpu| map(cpu, pages)).collect() {
            Ok(rings) => {
                let is_cramped = pages * system::page_size() < 16 * largest_record;
                if pages < first && (wanted.is_some() || is_cramped) {
                    log::info!(
                        "Using rings of {pages} pages, not {first}, for want of locked memory. If samples are lost, {FIX}."
                    );
                }
                return Ok((rings, pages));
            }
            Err(error)
                if !matches!(
                    error.kind(),
                    io::ErrorKind::PermissionDenied | io::ErrorKind::OutOfMemory
                ) =>
            {
                return Err(error).context("cannot map the kernel's rings");
            }
            Err(_) if pages > fewest => pages /= 2,
            Err(_) => bail!(
                "too little memory may be locked for a ring of {pages} pages on each CPU; {FIX}"
            ),
        }
    }
}

/// What would make the rings hold more samples.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Remedies {
    is_lock_limit_reached: bool,
    has_large_stack_copies: bool,
}

impl Remedies {
    pub fn of(attr: &Attr, pages: usize, cpus: usize) -> Remedies {
        let doubled = 2 * (cpus * pages) as u64 * system::page_size() as u64;
        Remedies {
            // On Android, we raise it to suit -m.
            is_lock_limit_reached: !Android::is_present()
                && lockable_for_rings(cpus).is_some_and(|most| doubled > most),
            has_large_stack_copies: attr.sample_stack_user > 8192,
        }
    }

    pub fn advice(self) -> String {
        let larger = if self.is_lock_limit_reached { "`ulimit -l` and -m" } else { "-m" };
        let smaller = if self.has_large_stack_copies {
            ", copy less stack with --call-graph dwarf,8192"
        } else {
            ""
        };
        format!("Raise {larger}{smaller}")
    }
}
