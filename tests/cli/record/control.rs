//! Starting, pausing and stopping, as the programs that drive simpleperf do it.

use super::{let_run, log, set_up, start, start_recording, tell};
use crate::harness::reports::number_after;
use crate::harness::{self, Background, SIMPLEPERF};
use crate::{assert_has, assert_within, require};

#[test]
fn signals_finish_the_file_and_exit_0() {
    let dir = require!(set_up());
    let split = start(&dir, "split", "0");
    for signal in ["INT", "TERM", "HUP"] {
        let mut recorder = start_recording(&dir, &format!("-g -p {}", split.pid()));
        // Callers find it with `pidof simpleperf`.
        assert_eq!(
            std::fs::read_to_string(format!("/proc/{}/comm", recorder.pid())).unwrap(),
            "simpleperf\n"
        );
        let_run(&split, 50);
        recorder.signal(signal);
        harness::wait_until("the recorder ends", || recorder.0.try_wait().unwrap().is_some());
        recorder.finish();
        let report = dir.run("report");
        assert!(
            report.stdout.contains("heavy") && report.stderr.is_empty(),
            "{signal}: {}",
            report.stderr
        );
    }
}

#[test]
fn under_nohup_a_hangup_is_ignored() {
    let dir = require!(set_up());
    let mut recorder = Background::spawn(
        dir.command("nohup", &format!("{SIMPLEPERF} record --stdio-controls-profiling sleep 100")),
    );
    assert_eq!(recorder.read_line(), "started");
    recorder.signal("HUP");
    assert_eq!([tell(&mut recorder, "pause"), tell(&mut recorder, "resume")], ["ok", "ok"]);
    recorder.finish();
}

#[test]
fn nothing_is_sampled_during_a_pause_and_what_was_loaded_then_is_named() {
    let dir = require!(set_up());
    dir.exec("mkfifo", "go").ok();
    dir.write("run.sh", "read -r _ < go; ./stacks plain; echo $$ > pid; exec ./split 0");
    let mut recorder = start_recording(&dir, "-g sh run.sh");
    assert_eq!(tell(&mut recorder, "pause"), "ok");
    dir.write("go", "\n");
    assert_eq!(recorder.read_line(), "ready");
    assert_eq!([tell(&mut recorder, "dance"), tell(&mut recorder, "resume")], ["error", "ok"]);
    harness::wait_until("samples arrive", || dir.run("report").stdout.contains("heavy"));
    recorder.finish();
    assert_eq!(dir.report("").under("spin"), 0.0);
    assert_has!(log(&dir), "unknown command 'dance'");
    assert!(harness::has_ended(&String::from_utf8(dir.read("pid")).unwrap()));
}

#[test]
fn a_delay_skips_the_start_and_a_duration_ends_the_run() {
    let dir = require!(set_up());
    let log = dir.record("-g -e cpu-clock --delay 600 --duration 1.2 ./split 0");
    let recorded = log.split_once("Recorded for ").and_then(|(_, rest)| rest.split_once(' '));
    let seconds: f64 = recorded.expect(&log).0.parse().unwrap();
    // A busy machine may be late to stop.
    assert_within!(seconds, 1.2..10.0);
    let samples = dir.ok("report-sample");
    let times: Vec<u64> =
        samples.split("sample:\n").skip(1).map(|sample| number_after(sample, "  time: ")).collect();
    assert_within!((times.last().unwrap() - times[0]) as f64 / 1e9, 0.05..seconds - 0.2);
    assert_within!(dir.report("").under("main"), 99.0..=100.0);
}

#[test]
fn the_start_is_announced_on_a_descriptor() {
    let dir = require!(set_up());
    dir.exec("mkfifo", "notice").ok();
    let recorder = Background::spawn(dir.command(
        "sh",
        &format!("-c 'exec {SIMPLEPERF} record --start_profiling_fd 5 sleep 100 5>notice'"),
    ));
    // This reads to the end, so the workload must not have inherited the descriptor.
    assert_eq!(dir.read("notice"), b"STARTED");
    recorder.signal("INT");
    recorder.finish();
}

#[test]
fn it_can_end_with_its_parent_under_another_name() {
    let dir = require!(set_up());
    std::os::unix::fs::symlink(SIMPLEPERF, dir.path("simpleperf_x86_64")).unwrap();
    dir.write("parent.sh", "nohup ./simpleperf_x86_64 record --exit-with-parent --start_profiling_fd 1 sh -c 'echo; exec sleep 100' & echo $! > pid; wait");
    let mut parent = Background::spawn(dir.command("sh", "parent.sh"));
    parent.read_line();
    harness::wait_until("the pid is known", || {
        std::fs::read(dir.path("pid")).is_ok_and(|pid| pid.ends_with(b"\n"))
    });
    drop(parent);
    harness::wait_until("the recorder ends", || {
        harness::has_ended(&String::from_utf8(dir.read("pid")).unwrap())
    });
    assert!(
        dir.meta("record_stat").is_some() && !dir.run("report").stderr.contains("not finished")
    );
}

#[test]
fn the_commands_exit_code_is_passed_on_when_asked_for() {
    let dir = require!(set_up());
    assert_eq!(dir.run("record sh -c 'exit 7'").code, Some(0));
    assert_eq!(dir.run("record --use-cmd-exit-code sh -c 'exit 7'").code, Some(7));
}
