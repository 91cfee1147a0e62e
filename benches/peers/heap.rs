//! What recording the heap costs the target.

use std::ffi::OsStr;
use std::fs::File;
use std::process::Stdio;
use std::time::Instant;

use anyhow::Result;

use crate::measure::{Bench, Cost};

const RATE: f64 = 50_000.0;
const ROUNDS: u32 = 200_000;
const RUNS: usize = 3;

pub fn run(bench: &Bench) -> Result<()> {
    if !bench.begin("heap, at 50,000 allocations and as many frees a second") {
        return Ok(());
    }
    bench.compile("allocate", include_str!("allocate.c"))?;
    let (trial, ..) = quickest(bench, "./allocate".as_ref(), "20000 10000")?;
    let work = format!("{ROUNDS} {:.0}", 10_000.0 * 20_000.0 / RATE / trial);
    let (bare, ..) = quickest(bench, "./allocate".as_ref(), &work)?;
    println!("  {:<17}{bare:6.2} s, {:.0} allocations a second", "alone", f64::from(ROUNDS) / bare);

    let ours = env!("CARGO_BIN_EXE_simpleperf");
    for (name, program, flags, way) in [
        ("ours", ours, "heap record", ""),
        ("ours, by realloc", ours, "heap record", "realloc"),
        ("ours, interval 1", ours, "heap record --sampling-interval 1", ""),
        ("heaptrack", "heaptrack", "-o heaptrack", ""),
    ] {
        match quickest(bench, program.as_ref(), &format!("{flags} ./allocate {work} {way}")) {
            Ok((seconds, cost, losses)) => println!(
                "  {name:<17}{seconds:6.2} s, {:+4.0}%, {:4.1} µs an allocation {:6.2} s CPU in all {:6.1} MB{losses}",
                100.0 * (seconds / bare - 1.0),
                1e6 * (seconds - bare) / f64::from(ROUNDS),
                cost.cpu,
                cost.peak_memory / 1e6,
            ),
            Err(error) => println!("  {name:<17}failed: {error}"),
        }
    }
    Ok(())
}

/// The least time that the workload's rounds took in a few runs, what that whole run cost, and what
/// each run lost, if the recorder says.
fn quickest(bench: &Bench, program: &OsStr, line: &str) -> Result<(f64, Cost, String)> {
    let (mut runs, mut losses) = (Vec::<(f64, Cost)>::new(), Vec::new());
    for _ in 0..RUNS {
        let mut command = bench.command(program, line);
        command.stdout(Stdio::null()).stderr(File::create(bench.path("log"))?);
        let cost = bench.finish(command.spawn()?, Instant::now())?;
        runs.push((std::fs::read_to_string(bench.path("seconds"))?.parse()?, cost));
        let log = bench.log();
        let lost = log.lines().filter_map(|line| line.split_once("Samples lost: "));
        losses.extend(lost.map(|(_, count)| count.trim_end_matches('.').to_owned()));
    }
    runs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let losses =
        if losses.is_empty() { String::new() } else { format!(", lost {}", losses.join(" + ")) };
    Ok((runs[0].0, runs[0].1, losses))
}
