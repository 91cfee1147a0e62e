//! Sections, wakers and the flight recorder, on `server.c`. Markers change the kernel's one trace
//! buffer, so they are tested in the emulated phone.

mod calls;
mod explanations;
mod flight;
mod perfetto;
mod views;

use serde_json::Value;

use crate::harness::{self, SIMPLEPERF, Scratch, Skip};

const MS: u64 = 1_000_000;

fn set_up() -> Result<Scratch, Skip> {
    harness::perf_events()?;
    harness::root()?;
    let dir = Scratch::new();
    dir.compile("server.c", "-fomit-frame-pointer");
    Ok(dir)
}

/// A folder with a recording of the server's requests.
fn recorded(mode: &str) -> Result<Scratch, Skip> {
    let dir = set_up()?;
    // On a busy machine, every request would be slow from waiting for a CPU.
    // The hog may keep the recorder from its CPU, so the rings must hold all that time.
    let record =
        format!("record -m 16384 --wakers --section-function handle_request ./server {mode}");
    dir.exec("nice", &format!("-n -20 '{SIMPLEPERF}' {record}")).ok();
    Ok(dir)
}

fn latency(dir: &Scratch, flags: &str) -> Value {
    serde_json::from_str(&dir.ok(&format!("latency --json {flags}"))).unwrap()
}

fn samples(dir: &Scratch, flags: &str) -> Vec<Value> {
    let lines = dir.ok(&format!("export --format jsonl {flags}"));
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}
