//! The kernels of older phones, played by refusing what they lack.

use crate::harness::counts::count;
use crate::harness::heap::{KNOWN_STEPS, RECORD_MANY, assert_known, assert_many};
use crate::harness::{self, Background, Run, SIMPLEPERF, Scratch};
use crate::{assert_has, assert_within, require};

fn set_up() -> Scratch {
    let dir = Scratch::new();
    dir.compile("older_kernel.c", "");
    dir
}

fn run_on(version: &str, dir: &Scratch, line: &str) -> Run {
    dir.exec(dir.path("older_kernel"), &format!("{version} {SIMPLEPERF} {line}"))
}

#[test]
fn commands_and_running_processes_are_recorded_and_counted() {
    require!(harness::root());
    let dir = set_up();
    let split = dir.compile("split.c", "");
    for (version, clock) in [("4.14", "monotonic"), ("3.18", "perf")] {
        run_on(version, &dir, "record -e cpu-clock -g --trace-offcpu ./split 30").ok();
        assert_eq!(dir.meta("kernel_version").as_deref(), Some(version));
        assert_eq!(dir.meta("clockid").as_deref(), Some(clock));
        assert_within!(dir.report("").under("main"), 90.0..=100.0, version);
        assert_eq!(dir.ok("dump").contains("record switch"), version == "4.14");

        let mut target = Background::spawn(dir.command(&split, "0"));
        assert_eq!(target.read_line(), "ready");
        let attach = format!("-p {} --duration 0.5", target.pid());
        run_on(version, &dir, &format!("record -e cpu-clock -g {attach}")).ok();
        assert_within!(dir.report("").under("main"), 90.0..=100.0, version);
        let csv = run_on(version, &dir, "stat --csv -e page-faults ./split 1").ok();
        assert!(count(&csv, "page-faults") > 10, "{csv}");
        assert_has!(
            run_on(version, &dir, &format!("stat -e task-clock {attach}")).ok(),
            "task-clock"
        );
    }
    assert_has!(
        run_on("3.18", &dir, "record -e cpu-clock --clockid monotonic true").stderr,
        "needs Linux 4.1"
    );
}

/// Before 5.4 an event holds only one probe, and before 6.12 inherited samples hold no counts.
#[test]
fn the_heap_is_recorded_with_an_event_for_each_function() {
    require!(harness::root());
    let dir = set_up();
    dir.compile("heap_user.c", "");
    let record = "heap record --sampling-interval 1 --stack-size 2K -m 8192";
    run_on("4.14", &dir, &format!("{record} ./heap_user {KNOWN_STEPS}")).ok();
    assert_known(&dir);
    run_on("4.14", &dir, &format!("{RECORD_MANY} ./heap_user many")).ok();
    assert_many(&dir);
}
