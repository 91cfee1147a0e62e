//! What `docs/reference/bad-input.md` promises.

mod limits;
mod names;
mod outputs;
mod saved_text;
mod shares;
mod shrinking;

use crate::harness::made_up::{ELF, MadeUp};
use crate::harness::{Run, SIMPLEPERF, Scratch};

const MAIN: u64 = 0x1010;
const WORK: u64 = 0x1110;

/// The commands that read `-i FILE` and can write `-o FILE`.
const VIEWS: [&str; 14] = [
    "report -g",
    "report --children -g callee --json",
    "report --csv",
    "report-sample --remove-gaps 0 --show-callchain",
    "report-sample --remove-gaps 0 --show-callchain --protobuf",
    "report-html --no-browser",
    "export --format flamegraph",
    "export --format folded",
    "export --format gecko",
    "export --format jsonl",
    "export --format perf-script",
    "export --format pprof",
    "annotate",
    "merge",
];

/// Has `main` and `work` mapped, and no samples yet.
fn program() -> MadeUp {
    let mut file = MadeUp::new("app");
    file.library(0x1000, "/bin/app", ELF, &["main", "work"]);
    file
}

fn with(file: &MadeUp) -> Scratch {
    let dir = Scratch::new();
    dir.write("perf.data", file.bytes());
    dir
}

/// Runs simpleperf in 1 GiB of address space and 30 s of CPU time, which no load on the machine
/// uses up. It must end by itself. `line` may have redirections.
#[track_caller]
fn capped(dir: &Scratch, line: &str) -> Run {
    let script = format!("ulimit -v 1048576; ulimit -t 30; exec timeout 300 {SIMPLEPERF} {line}");
    let run = dir.exec("sh", &format!("-c '{script}'"));
    assert!(matches!(run.code, Some(0 | 1)), "`{line}` ended with {:?}: {}", run.code, run.stderr);
    run
}

#[track_caller]
fn refusal(dir: &Scratch, line: &str) -> String {
    let run = capped(dir, line);
    assert_eq!(run.code, Some(1), "`{line}`: {}", run.stderr);
    run.stderr
}
