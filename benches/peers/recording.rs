//! What recording costs the recorder.

use std::io::Read;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::measure::{Bench, Cost, Family, Tool};

const ATTACHED_FOR: Duration = Duration::from_secs(5);
const TURNS: usize = 5;

pub fn run(bench: &Bench) -> Result<()> {
    attached(bench, 4000, 60, 16)?;
    attached(bench, 20_000, 200, 200)?;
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

/// A thread that spins under that many frames, once it does.
pub fn start_busy(bench: &Bench, frames: u32, frame_size: u32) -> Result<Child> {
    bench.compile("busy", include_str!("busy.c"))?;
    let mut command = bench.command("./busy", &format!("{frames} {frame_size}"));
    let mut busy = command.stdout(Stdio::piped()).spawn()?;
    busy.stdout.take().iter_mut().try_for_each(|ready| ready.read_exact(&mut [0]))?;
    Ok(busy)
}

/// The bytes of a process's rings that the kernel does not count as resident.
fn uncounted_rings(pid: u32) -> Result<f64> {
    let smaps = std::fs::read_to_string(format!("/proc/{pid}/smaps"))?;
    let kilobytes =
        |ring: &str, key| ring.split_once(key)?.1.split_whitespace().next()?.parse::<f64>().ok();
    let uncounted = |ring| Some(kilobytes(ring, "\nSize:")? - kilobytes(ring, "\nRss:")?);
    Ok(1024.0 * smaps.split("[perf_event]").skip(1).filter_map(uncounted).sum::<f64>())
}

fn attached(bench: &Bench, rate: u32, frames: u32, frame_size: u32) -> Result<()> {
    if !bench.begin(&format!("attached with -g, {rate} Hz, {frames} frames of {frame_size} bytes"))
    {
        return Ok(());
    }
    let mut busy = start_busy(bench, frames, frame_size)?;
    let mut runs: Vec<_> = bench.tools.iter().map(|_| Vec::new()).collect();
    for _ in 0..TURNS {
        for (tool, runs) in bench.tools.iter().zip(&mut runs) {
            runs.push(attach(bench, tool, busy.id(), rate));
        }
    }
    busy.kill()?;
    busy.wait()?;
    let mut ours = None;
    for (tool, runs) in bench.tools.iter().zip(runs) {
        match runs.into_iter().collect() {
            Ok(runs) => print_median(tool, runs, rate, &mut ours),
            Err(error) => println!("  {:<15}failed: {error}", tool.name),
        }
    }
    Ok(())
}

struct Run {
    /// Its wall time is that from the stop to the exit, and its memory includes the rings.
    cost: Cost,
    /// What the tool said of the samples that it took, cut and lost.
    samples: Option<String>,
}

fn attach(bench: &Bench, tool: &Tool, pid: u32, rate: u32) -> Result<Run> {
    let line = match tool.family {
        Family::Simpleperf => format!("record -g -f {rate} -p {pid}"),
        Family::Perf => {
            format!("record -N --call-graph dwarf,65528 -F {rate} -p {pid} -o perf.data")
        }
        Family::Samply => format!("record --save-only -o samply.json --rate {rate} -p {pid}"),
    };
    let recorder = bench.start(&tool.path, &line)?;
    std::thread::sleep(ATTACHED_FOR);
    let rings = uncounted_rings(recorder.id())?;
    let stopped = Instant::now();
    // SAFETY: it takes no pointer, and the pid is our child's until it is waited for.
    unsafe { libc::kill(recorder.id() as i32, libc::SIGINT) };
    let mut cost = bench.finish(recorder, stopped)?;
    cost.peak_memory += rings;
    let _ = std::fs::remove_file(bench.path("perf.data"));
    let log = bench.log();
    let samples = log.lines().find_map(|line| Some(line[line.find("] Samples")? + 2..].into()));
    Ok(Run { cost, samples })
}

/// `ours` is our CPU time for a sample, which the first call sets.
fn print_median(tool: &Tool, mut runs: Vec<Run>, rate: u32, ours: &mut Option<f64>) {
    runs.sort_by(|a, b| a.cost.cpu.total_cmp(&b.cost.cpu));
    let cost = runs[runs.len() / 2].cost;
    // By the samples that were asked for, as not every tool says how many it took.
    let each = cost.cpu / (ATTACHED_FOR.as_secs_f64() * f64::from(rate));
    let (ratio, megabytes) = (each / *ours.get_or_insert(each), cost.peak_memory / 1e6);
    println!(
        "  {:<15}{:7.1} µs CPU a sample, {ratio:5.2} times ours {megabytes:7.1} MB {:7.3} s to stop",
        tool.name,
        each * 1e6,
        cost.wall
    );
    // Of every run, so that the median hides no loss.
    for samples in runs.iter().filter_map(|run| run.samples.as_ref()) {
        println!("  {:<15}{samples}", "");
    }
}
