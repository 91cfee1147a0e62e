//! Reading recordings: a phone's, whose stacks repeat, and a compiler's, whose stacks mostly do not.

use std::fmt::Write;

use anyhow::Result;

use crate::instructions;
use crate::measure::{Bench, Cost, Family};

pub fn run(bench: &Bench) -> Result<()> {
    match std::env::var("SIMPLEPERF_BENCH_RECORDING") {
        Ok(recording) if bench.wants("phone") => phone(bench, &recording)?,
        Ok(_) => {}
        Err(_) => println!("without the phone: set SIMPLEPERF_BENCH_RECORDING"),
    }
    if bench.wants("compiler") {
        compiler(bench)?;
    }
    Ok(())
}

fn ours(bench: &Bench, line: &str) -> Result<Cost> {
    bench.run(&bench.tools[0], line)
}

/// Compares `report` with `flags` to Linux perf's report with `perf_flags`.
fn compare_report(bench: &Bench, name: &str, flags: &str, perf_flags: &str) {
    bench.compare(format!("{name}, report {flags}").trim(), |family| match family {
        Family::Simpleperf => Some(format!("report -i {name}.data {flags}")),
        Family::Perf => Some(format!("report -i {name}.data --stdio --no-inline {perf_flags}")),
        Family::Samply => {
            flags.is_empty().then(|| format!("import {name}.data --save-only -o samply.json"))
        }
    });
}

fn phone(bench: &Bench, recording: &str) -> Result<()> {
    std::fs::copy(recording, bench.path("one.data"))?;
    ours(bench, &format!("merge -o phone.data {}", "-i one.data ".repeat(75)))?;
    compare_report(bench, "phone", "", "--no-children -g none");
    compare_report(bench, "phone", "--children", "--children -g none");
    compare_report(bench, "phone", "-g", "--children -g graph");
    for view in ["report-sample --protobuf --show-callchain", "dump"] {
        bench.compare(&format!("phone, {view}"), |family| {
            (family == Family::Simpleperf).then(|| format!("{view} -i phone.data"))
        });
    }
    for view in ["report", "report -g", "report-sample --protobuf --show-callchain", "dump"] {
        instructions::of_view(bench, view);
    }
    if bench.begin("phone, ten times the samples") {
        ours(bench, &format!("merge -o ten.data {}", "-i phone.data ".repeat(10)))?;
        let report = |name| ours(bench, &format!("report -g -i {name}.data"));
        // In turns, and for equally long, as a shared machine's speed drifts.
        let (mut once, mut tenfold) = (Vec::new(), Vec::new());
        for _ in 0..5 {
            once.extend((0..10).map(|_| report("phone")).collect::<Result<Vec<_>>>()?);
            tenfold.push(report("ten")?);
        }
        let [time, memory] = [|cost: &Cost| cost.wall, |cost: &Cost| cost.peak_memory].map(|of| {
            let mean = |runs: &[Cost]| runs.iter().map(of).sum::<f64>() / runs.len() as f64;
            mean(&tenfold) / mean(&once)
        });
        println!("  report -g takes {time:.1} times the time and {memory:.2} times the memory");
        std::fs::remove_file(bench.path("ten.data"))?;
    }
    Ok(())
}

fn compiler(bench: &Bench) -> Result<()> {
    // Each type brings its own copies of the collections and the sort, for the optimiser to chew on.
    let mut source = String::new();
    for number in 0..32 {
        writeln!(
            source,
            "#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)] pub struct T{number}([u16; {number}], String);
             pub fn f{number}(mut all: Vec<T{number}>) -> String {{
                 all.sort();
                 let counts: std::collections::HashMap<_, _> = all.iter().cloned().zip(0..).collect();
                 format!(\"{{:?}}\", counts.into_iter().collect::<std::collections::BTreeMap<_, u8>>())
             }}"
        )?;
    }
    std::fs::write(bench.path("big.rs"), source)?;
    let sysroot = String::from_utf8(bench.command("rustc", "--print sysroot").output()?.stdout)?;
    ours(
        bench,
        &format!(
            "record -g -o compiler.data {}/bin/rustc --edition 2021 -O --crate-type lib -Ccodegen-units=1 big.rs",
            sysroot.trim()
        ),
    )?;
    println!("\nrecording the compiler:");
    bench
        .log()
        .lines()
        .filter_map(|line| line.split_once("] "))
        .for_each(|(_, message)| println!("  {message}"));
    compare_report(bench, "compiler", "", "--no-children -g none");
    compare_report(bench, "compiler", "-g", "--children -g graph");
    Ok(())
}
