//! `libsimpleperf_report`, as built by `.ci/dist-host`, through a C program.

use std::path::Path;

use crate::harness::by_name::ByName;
use crate::harness::{Scratch, Skip};
use crate::{assert_has, require};

fn client() -> Result<Scratch, Skip> {
    let library = std::env::var_os("SIMPLEPERF_REPORT_LIB");
    let reason = "SIMPLEPERF_REPORT_LIB does not name the library that `.ci/dist-host` builds";
    let library = Path::new(&library.ok_or(Skip::Missing(reason.into()))?).canonicalize().unwrap();
    let scratch = Scratch::new();
    scratch.compile("report_lib_client.c", &format!("'{}'", library.display()));
    let mut recording = ByName::new(&["cpu-clock"], "/app/libapp.so");
    recording.samples(1, 10, &["main", "_Z5parsei"]).thread(101, "pool").samples(
        5000,
        7,
        &["work"],
    );
    scratch.write("perf.data", recording.bytes());
    Ok(scratch)
}

#[test]
fn a_c_program_reads_every_sample() {
    let scratch = require!(client());
    let run = |words| scratch.exec(scratch.path("report_lib_client"), words).ok();
    let start = "meta clockid\napp 100/100 10 cpu-clock 70000004 parse(int) 0+100 in 70000000 < 70000108 main\n";
    let worker = "pool 100/101 7 cpu-clock 70000204 work 200+100 in 70000000\n";
    let end = "first parse(int); thread 101 pool; thread 7 -1; symbols parse(int) main work\n";
    assert_eq!(run("perf.data --exclude-thread-name ool"), [start, end].concat());
    assert_eq!(run("perf.data"), [start, &worker.repeat(5000), end].concat());
}

#[test]
#[cfg(opencsd)]
fn the_callback_gets_every_range_of_a_trace() {
    let scratch = require!(client());
    let run = require!(crate::harness::emulated::Emulated::arm64(&scratch, "app", "-O2"));
    let mut file = crate::harness::made_up::MadeUp::new("app");
    file.trace_units().map(run.base, 1 << 20, &run.path).trace(0, &run.trace(10), false);
    scratch.write("trace.data", file.bytes());
    let line = |range: &[crate::harness::emulated::Step]| {
        format!("range 10 {} {:x} {}\n", run.path, range[0].address, 4 * range.len())
    };
    let printed = scratch.exec(scratch.path("report_lib_client"), "trace.data").ok();
    assert!(printed == format!("meta clockid\n{}", run.ranges().map(line).collect::<String>()));
}

#[test]
fn failures_are_logged_and_returned() {
    let scratch = require!(client());
    scratch.write("junk", "no recording");
    for (words, complaint) in [("junk", "cannot read"), ("perf.data --colour red", "--colour")] {
        let run = scratch.exec(scratch.path("report_lib_client"), words);
        assert_eq!(run.code, Some(1));
        assert_has!(run.stderr, complaint);
    }
}

#[test]
fn the_functions_of_2026_are_there() {
    let (scratch, python) = (require!(client()), require!(crate::harness::tool("python3")));
    let mut file = crate::harness::made_up::MadeUp::new("app");
    // The counter ticks every 2.5 ns, from the time 1000.
    file.record(79, 0, &crate::harness::made_up::words(&[1, 5, 1000]));
    file.library(0x1000, "/lib.so", 2, &["_Z5parsei"]).sample(1, &[0x1004]);
    scratch.write("perf.data", file.bytes());
    scratch.write("map.txt", "com.example.Feed -> a:\n    void load() -> b\n");
    let script = format!("{}/tests/programs/report_lib_client.py", env!("CARGO_MANIFEST_DIR"));
    let library =
        Path::new(&std::env::var_os("SIMPLEPERF_REPORT_LIB").unwrap()).canonicalize().unwrap();
    let printed = scratch.exec(python, &format!("'{script}' '{}'", library.display())).ok();
    assert_eq!(printed, "_Z5parsei 1100 40\nTrue com.example.Feed.load False False\n");
}
