//! `--keep-last`.

use std::time::Duration;

use super::{MS, latency, number, samples, set_up};
use crate::harness::{self, Background, SIMPLEPERF, Scratch};
use crate::{assert_has, assert_within, require};

fn start(dir: &Scratch, flags: &str) -> Background {
    let line = format!(
        "record --stdio-controls-profiling --wakers --section-function ./server:handle_request {flags}"
    );
    let mut recorder = Background::spawn(dir.command(SIMPLEPERF, &line));
    assert_eq!(recorder.read_line(), "started");
    recorder
}

fn await_file(dir: &Scratch, name: &str) {
    harness::wait_until("a dump is written", || dir.path(name).exists());
}

#[test(alone)]
fn a_dump_holds_the_last_seconds_and_names_from_before() {
    let dir = require!(set_up());
    let recorder = start(&dir, "--keep-last 0.5 ./server lock forever");
    std::thread::sleep(Duration::from_millis(1500));
    assert_eq!(dir.list(""), "server");
    recorder.signal("USR2");
    await_file(&dir, "perf.1.data");
    std::thread::sleep(Duration::from_millis(100));
    recorder.finish();
    assert_eq!(dir.list(""), "perf.1.data perf.data server");

    let ends = ["perf.1.data", "perf.data"].map(|name| {
        let lines = samples(&dir, &format!("-i {name}"));
        let start = lines.iter().map(|it| number(&it["time"])).min().unwrap();
        let waits = lines.iter().filter(|it| it["off_cpu"] == true);
        let end = waits.map(|it| number(&it["time"]) + number(&it["weight"])).max().unwrap();
        assert_eq!(end - start, 500 * MS, "{name}");
        assert!(lines.iter().all(|it| number(&it["time"]) <= end));
        // This thread has been asleep since long before.
        let idle = Vec::from_iter(lines.iter().filter(|it| it["thread"] == "loader"));
        assert_eq!((idle.len(), number(&idle[0]["weight"])), (1, 500 * MS));
        assert_has!(idle[0]["stack"].to_string(), "\"loader\"");
        assert!(dir.report(&format!("-i {name} --children")).under("handle_request") > 0.0);
        end
    });
    assert!(ends[1] > ends[0]);
}

#[test(alone)]
fn a_slow_section_makes_a_dump_and_recording_goes_on() {
    let dir = require!(set_up());
    let recorder =
        start(&dir, "--keep-last 1 --dump-when handle_request=75 ./server chain forever");
    await_file(&dir, "perf.2.data");
    recorder.finish();
    for name in ["perf.1.data", "perf.2.data"] {
        let found = latency(&dir, &format!("-i {name}"));
        let slowest = &found["slowest"][0];
        assert!(number(&slowest["duration"]) > 75 * MS, "{found}");
    }
    let run =
        dir.run("record --keep-last 1 --section-function look_up --dump-when frame=1 ./server");
    assert_has!(run.stderr, "No section was called 'frame'");
    assert_has!(dir.fails("record --keep-last 1 --dump-when a=1 true"), "needs --sections");
}

#[test]
fn memory_does_not_grow_with_time() {
    let dir = require!(set_up());
    // Processes come and go all the while, each with its mappings.
    let recorder = start(&dir, "--keep-last 0.2 -f 1000 sh -c 'while :; do ./server; done'");
    std::thread::sleep(Duration::from_secs(1));
    let early = recorder.private_kilobytes();
    std::thread::sleep(Duration::from_secs(9));
    assert_within!(recorder.private_kilobytes() as f64 / early as f64, 0.9..1.1, early);
    recorder.finish();
}

#[test]
fn sigusr2_does_not_end_an_ordinary_recording() {
    let dir = require!(set_up());
    let run = dir.run("record sh -c 'kill -USR2 $PPID; ./server'");
    assert_has!(run.stderr, "Ignoring SIGUSR2");
    run.ok();
    assert!(dir.report("").own("handle_request") > 0.0);
}
