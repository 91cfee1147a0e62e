//! What recording costs the recorder.

use std::io::Read;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::measure::{Bench, Family, Tool};

const ATTACHED_FOR: Duration = Duration::from_secs(5);

pub fn run(bench: &Bench) -> Result<()> {
    if bench.wants("attached") {
        std::fs::write(bench.path("busy.c"), include_str!("busy.c"))?;
        ensure!(
            bench.command("cc", "-O2 busy.c -o busy").status()?.success(),
            "cannot compile the workload"
        );
        attached(bench, 4000, 60, 16)?;
        attached(bench, 20_000, 200, 200)?;
    }
    for (command, perf_flags) in [("stat", ""), ("record", "-N -o perf.data")] {
        bench.compare(&format!("{command} true"), |family| match family {
            Family::Simpleperf => Some(format!("{command} true")),
            Family::Perf => Some(format!("{command} {perf_flags} true")),
            Family::Samply => {
                (command == "record").then(|| "record --save-only -o samply.json true".into())
            }
        });
    }
    Ok(())
}

fn attached(bench: &Bench, rate: u32, frames: u32, frame_size: u32) -> Result<()> {
    if !bench.begin(&format!("attached with -g, {rate} Hz, {frames} frames of {frame_size} bytes"))
    {
        return Ok(());
    }
    let mut busy = bench
        .command("./busy", &format!("{frames} {frame_size}"))
        .stdout(Stdio::piped())
        .spawn()?;
    busy.stdout.take().iter_mut().try_for_each(|ready| ready.read_exact(&mut [0]))?;
    let mut ours = None;
    for tool in &bench.tools {
        if let Err(error) = attach(bench, tool, busy.id(), rate, &mut ours) {
            println!("  {:<13}failed: {error}", tool.name);
        }
    }
    busy.kill()?;
    busy.wait()?;
    Ok(())
}

/// `ours` is our CPU time for a sample, which the first call sets.
fn attach(bench: &Bench, tool: &Tool, pid: u32, rate: u32, ours: &mut Option<f64>) -> Result<()> {
    let line = match tool.family {
        Family::Simpleperf => format!("record -g -f {rate} -p {pid}"),
        Family::Perf => {
            format!("record -N --call-graph dwarf,65528 -F {rate} -p {pid} -o perf.data")
        }
        Family::Samply => format!("record --save-only -o samply.json --rate {rate} -p {pid}"),
    };
    let recorder = bench.start(tool, &line)?;
    std::thread::sleep(ATTACHED_FOR);
    let stopped = Instant::now();
    // SAFETY: it takes no pointer, and the pid is our child's until it is waited for.
    unsafe { libc::kill(recorder.id() as i32, libc::SIGINT) };
    let cost = bench.finish(recorder, stopped)?;
    // By the samples that were asked for, as not every tool says how many it took.
    let each = cost.cpu / (ATTACHED_FOR.as_secs_f64() * f64::from(rate));
    let (ratio, megabytes) = (each / *ours.get_or_insert(each), cost.peak_memory / 1e6);
    println!(
        "  {:<13}{:7.1} µs CPU a sample, {ratio:5.2} times ours {megabytes:7.1} MB {:7.3} s to stop",
        tool.name,
        each * 1e6,
        cost.wall
    );
    bench
        .log()
        .lines()
        .filter_map(|line| line.split_once("] Samples"))
        .for_each(|(_, rest)| println!("  {:<15}Samples{rest}", ""));
    let _ = std::fs::remove_file(bench.path("perf.data"));
    Ok(())
}
