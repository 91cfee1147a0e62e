//! How long a wait is.

use super::{OFF_CPU, json, own_weights, weights, with};
use crate::harness::by_name::ByName;

/// The main thread runs for 250 ns, and from time 1,000 waits in `stuck`.
fn waiting() -> ByName {
    let mut file = ByName::new(&OFF_CPU, "/app/libapp.so");
    file.time = 999;
    file.samples(1, 250, &["main", "work"]).event = 1;
    file.samples(1, 1, &["main", "stuck"]).event = 0;
    file
}

#[test]
fn a_hang_lasts_to_the_end_of_the_recording() {
    let mut file = waiting();
    file.meta("end_time", "9000");
    let dir = with(&file);
    assert_eq!(own_weights(&dir, ""), weights([("work", 250), ("stuck", 8000)]));

    // Android Studio takes a wait's end from the switch that follows it.
    dir.ok("report-sample --protobuf --show-callchain -o trace");
    assert_eq!(dir.report("-i trace").0["period"], 8250);
}

#[test]
fn without_an_end_time_a_hang_lasts_to_the_last_record() {
    let mut file = waiting();
    file.thread(101, "other").time = 5000;
    let dir = with(file.samples(1, 250, &["work"]));
    assert_eq!(own_weights(&dir, ""), weights([("work", 500), ("stuck", 4000)]));
}

#[test]
fn a_pause_is_no_wait() {
    let mut file = waiting();
    file.meta("end_time", "9000").meta("paused", "2000-3000,8500-9000");
    assert_eq!(own_weights(&with(&file), "")["stuck"], 6500);
}

#[test]
fn a_time_range_holds_only_its_part_of_a_wait() {
    let mut file = waiting();
    file.meta("end_time", "9000");
    let dir = with(&file);
    dir.write("times", "GLOBAL_BEGIN 2000\nGLOBAL_END 2100\nGLOBAL_BEGIN 3000\nGLOBAL_END 3050");
    assert_eq!(own_weights(&dir, "--filter-file times"), weights([("stuck", 150)]));
    let lines = dir.ok("export --format jsonl --filter-file times");
    let parts =
        lines.lines().map(json).map(|it| ["time", "weight"].map(|key| it[key].as_u64().unwrap()));
    assert_eq!(Vec::from_iter(parts), [[2000, 100], [3000, 50]]);
}

#[test]
fn the_idle_task_and_a_thread_that_has_exited_do_not_wait() {
    let mut file = ByName::new(&OFF_CPU, "/app/libapp.so");
    file.samples(1, 250, &["work"]).thread(101, "brief").exit().event = 1;
    file.samples(1, 1, &["leave"]);
    (file.pid, file.tid) = (0, 0);
    file.samples(2, 1, &["idle"]).meta("end_time", "2000000000");
    assert_eq!(own_weights(&with(&file), ""), weights([("work", 250)]));
}

#[test]
fn the_time_between_two_owners_of_a_tid_is_nobodys() {
    for has_exit_record in [true, false] {
        let mut file = ByName::new(&OFF_CPU, "/app/libapp.so");
        file.thread(101, "first").event = 1;
        file.samples(1, 1, &["wait"]).time += 99;
        if has_exit_record {
            file.exit();
        }
        file.time += 1_000_000;
        file.fork(100, 100).event = 0;
        let dir = with(file.thread(101, "second").samples(1, 250, &["work"]));
        let expected = [("work", 250), ("wait", if has_exit_record { 100 } else { 0 })];
        assert_eq!(own_weights(&dir, ""), weights(expected));
    }
}

#[test]
fn samples_of_an_event_that_is_no_clock_weigh_the_time_to_the_next() {
    let mut file = ByName::new(&["cpu-cycles", "sched:sched_switch"], "/app/libapp.so");
    file.samples(1, 77_777, &["work"]).time += 299;
    file.event = 1;
    file.samples(1, 1, &["sleep"]).time += 4999;
    file.event = 0;
    let dir = with(file.samples(1, 77_777, &["work"]));
    assert_eq!(own_weights(&dir, ""), weights([("work", 300), ("sleep", 5000)]));
}
