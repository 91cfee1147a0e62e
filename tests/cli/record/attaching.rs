//! Attaching to processes whose threads come and go.

use std::io::Write;

use super::{let_run, set_up, start, start_recording};
use crate::harness::{self, Background, SIMPLEPERF};
use crate::{assert_has, assert_within, require};

const CALLS: &str = "syscalls:sys_enter_getppid";

#[test]
fn threads_that_start_while_attaching_are_each_measured_once() {
    require!(harness::root());
    let dir = require!(set_up());
    dir.compile("awkward.c", "");
    let mut program = start(&dir, "awkward", "spawn 400");
    let line = format!("stat --csv -o counts -e {CALLS},cs,page-faults -p {}", program.pid());
    let counter = Background::spawn(dir.command(SIMPLEPERF, &line));
    let recorder = start_recording(&dir, &format!("-e {CALLS} -p {}", program.pid()));
    harness::wait_until("counting has begun", || dir.path("counts").exists());
    writeln!(program.0.stdin.as_mut().unwrap()).unwrap();
    program.finish();
    counter.finish();
    recorder.finish();
    let report = dir.report("--sort tid");
    assert_eq!((report.samples(), report.rows().len()), (1200, 1200));
    assert_has!(String::from_utf8(dir.read("counts")).unwrap(), format!("\n1200,{CALLS},"));
}

#[test]
fn a_process_whose_main_thread_has_exited_keeps_its_names() {
    let dir = require!(set_up());
    dir.compile("awkward.c", "");
    let program = start(&dir, "awkward", "orphan");
    harness::wait_until("its main thread has exited", || {
        harness::has_ended(&program.pid().to_string())
    });
    // Only the process's own view of it is left.
    std::fs::remove_file(dir.path("awkward")).unwrap();
    let recorder = start_recording(&dir, &format!("-g -p {}", program.pid()));
    let_run(&program, 100);
    recorder.finish();
    assert_within!(dir.report("").under("orphan"), 96.0..=100.0);
}
