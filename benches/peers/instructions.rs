//! Costs in user-mode instructions, as callgrind counts them. Unlike times, they repeat.

use std::time::Instant;

use anyhow::{Context, Result};

use crate::measure::{Bench, Family, Tool};
use crate::recording::start_busy;

fn count(bench: &Bench, tool: &Tool, line: &str) -> Result<f64> {
    let flags = "--tool=callgrind --callgrind-out-file=/dev/null";
    let child = bench.start("valgrind", &format!("{flags} {} {line}", tool.path.display()))?;
    bench.finish(child, Instant::now())?;
    let log = bench.log();
    let count = log.lines().find_map(|line| line.split_once("Collected : ")?.1.parse().ok());
    count.context("callgrind gave no count")
}

/// Prints the `cost` of each of `tools`, and of ours also as a part of the same build of 0.1.0.
fn print<'a>(
    tools: impl Iterator<Item = &'a Tool>,
    unit: &str,
    cost: impl Fn(&Tool) -> Result<f64>,
) {
    let costs: Vec<_> = tools.map(|tool| (tool.name, cost(tool))).collect();
    for (name, cost) in &costs {
        let baseline = name.strip_prefix("ours").and_then(|build| {
            costs.iter().find(|it| it.0.strip_prefix("0.1.0") == Some(build))?.1.as_ref().ok()
        });
        match (cost, baseline) {
            (Ok(cost), Some(old)) => {
                println!("  {name:<15}{cost:7.0} {unit}, {:.3} of 0.1.0's", cost / old)
            }
            (Ok(cost), None) => println!("  {name:<15}{cost:7.0} {unit}"),
            (Err(error), _) => println!("  {name:<15}failed: {error}"),
        }
    }
}

/// The peers would take hours under callgrind, so they are only timed.
pub fn of_view(bench: &Bench, view: &str) {
    if bench.begin(&format!("phone, instructions of {view}")) {
        let builds = bench.tools.iter().filter(|tool| tool.is_this_project());
        let line = format!("{view} -i phone.data");
        print(builds, "million", |tool| Ok(count(bench, tool, &line)? / 1e6));
    }
}

/// A long recording less a short one leaves out the start and the end.
pub fn of_recorder(bench: &Bench) -> Result<()> {
    if !bench.begin("recorder's instructions, with no call graph") {
        return Ok(());
    }
    let mut busy = start_busy(bench, 60, 16)?;
    let (pid, tools) = (busy.id(), bench.tools.iter().filter(|it| it.family != Family::Samply));
    print(tools, "a sample", |tool| {
        let record = |seconds: u32| {
            let line = match tool.family {
                Family::Perf => format!("record -N -e cpu-clock:u -p {pid} -- sleep {seconds}"),
                _ => format!("record -e cpu-clock:u -p {pid} --duration {seconds}"),
            };
            let instructions = count(bench, tool, &line)?;
            anyhow::Ok((instructions, bench.samples_logged().context("it gives no count")? as f64))
        };
        let (short, long) = (record(2)?, record(10)?);
        Ok((long.0 - short.0) / (long.1 - short.1))
    });
    busy.kill()?;
    Ok(busy.wait().map(drop)?)
}
