//! `report`, `report-sample`, `dump` and `merge`.

mod csv;
mod filters;
mod inputs;
#[cfg(perf_events)]
mod java_lines;
#[cfg(perf_events)]
mod linux_perf;
mod samples;
#[cfg(perf_events)]
mod stripped;
#[cfg(perf_events)]
mod symbol_stores;
#[cfg(perf_events)]
mod symbols;
mod tables;
#[cfg(all(perf_events, target_arch = "x86_64"))]
mod wrong_file;

use crate::harness::Scratch;
use crate::harness::made_up::{ELF, MadeUp};

const MAIN: u64 = 0x1010;
const PARSE: u64 = 0x1110;
const DRAW: u64 = 0x1210;
const COPY: u64 = 0x5010;

/// `main` calls `parse` and `draw`, which both call `memcpy`. The periods add up to 100.
fn small_program() -> MadeUp {
    let mut file = MadeUp::new("app");
    file.library(0x1000, "/bin/app", ELF, &["main", "_Z5parseii", "draw"]);
    file.library(0x5000, "/lib/libc.so", ELF, &["memcpy", "__libc_init"]);
    file.sample(40, &[COPY, PARSE, MAIN]).sample(20, &[PARSE, MAIN]).sample(5, &[MAIN]);
    file.cpu = 1;
    file.thread(10, 11, "render").sample(25, &[DRAW, MAIN]).sample(10, &[COPY, DRAW, MAIN]);
    file
}

/// A folder with `file` as its perf.data.
fn with(file: &MadeUp) -> Scratch {
    let dir = Scratch::new();
    dir.write("perf.data", file.bytes());
    dir
}

/// What `report` prints after its heading.
#[track_caller]
fn table(dir: &Scratch, flags: &str) -> String {
    dir.ok(&format!("report {flags}")).split_once("\n\n").unwrap().1.to_owned()
}
