//! Folders of repeated runs from `record` and `stat`, and what each run says of its end.

use crate::harness::{self, Scratch};
use crate::{assert_has, require};

/// Each subcommand with the folder `runs`, and the extension of its files.
const MAKERS: [(&str, &str); 2] =
    [("record -e cpu-clock:u -o runs", "data"), ("stat -e page-faults:u -o runs/", "json")];

fn runs(count: u32, extension: &str) -> String {
    Vec::from_iter((1..=count).map(|number| format!("run-{number:03}.{extension}"))).join(" ")
}

fn json(text: &[u8]) -> serde_json::Value {
    serde_json::from_slice(text).unwrap()
}

#[test]
fn earlier_runs_are_refused_unless_appended_to() {
    require!(harness::perf_events());
    for (maker, extension) in MAKERS {
        let dir = Scratch::new();
        dir.ok(&format!("{maker} --repeat 2 true"));
        assert_has!(dir.fails(&format!("{maker} --repeat 1 true")), "already has runs");
        assert_has!(dir.fails(&format!("{maker} --repeat 1 --versus true true")), "already has");
        dir.ok(&format!("{maker} --repeat 1 --append true"));
        assert_eq!(dir.list("runs"), runs(3, extension));
    }
}

#[test]
fn two_commands_take_turns() {
    require!(harness::perf_events());
    for (maker, extension) in MAKERS {
        let dir = Scratch::new();
        let commands = r#"--versus 'sh -c "printf B >>order"' sh -c 'printf A >>order'"#;
        dir.ok(&format!("{maker} --repeat 3 {commands}"));
        dir.ok(&format!("{maker} --repeat 1 --append {commands}"));
        assert_eq!(dir.read("order"), b"ABBAABBA");
        assert_has!(dir.fails(&format!("{maker} --repeat 1 {commands}")), "already has runs");
        assert_has!(
            dir.fails(&format!("{maker} --repeat 1 --append --versus false true")),
            "new/run-005"
        );
        assert_eq!(dir.list("runs/base"), runs(5, extension));
        assert_eq!(dir.list("runs/new"), runs(4, extension));
    }
}

#[test]
fn a_run_that_is_not_whole_is_dropped_and_ends_the_series() {
    require!(harness::perf_events());
    for (maker, extension) in MAKERS {
        for (second_run, cause) in [
            ("exit 3", "the command failed (exit status: 3)"),
            ("kill -INT $PPID; exec sleep 60", "interrupted"),
        ] {
            let dir = Scratch::new();
            let line = format!("{maker} --repeat 3 sh -c 'mkdir once && exit; {second_run}'");
            assert_has!(dir.fails(&line), format!("without runs/run-002.{extension}: {cause}"));
            assert_eq!(dir.list("runs"), runs(1, extension));
        }
    }
}

#[test]
fn stat_keeps_each_run_and_prints_the_means() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    let means = dir.ok("stat -e page-faults:u --json -r 2 -o runs/ --versus true true");
    assert_eq!(means.lines().count(), 2);
    for (mean, side) in means.lines().zip(["base", "new"]) {
        let mean = json(mean.as_bytes());
        let each = [1, 2].map(|n| json(&dir.read(&format!("runs/{side}/run-00{n}.json"))));
        let count = |report: &serde_json::Value| report["rows"][0]["count"].as_u64().unwrap();
        assert_eq!(count(&mean), (count(&each[0]) + count(&each[1])).div_ceil(2));
        assert!(mean["side"] == side && each[0]["runs"].is_null());
    }
    let until_interrupted = "sh -c 'mkdir once && exit; kill $PPID; exec sleep 60'";
    let line = format!("stat -e page-faults:u -r 0 -o runs/new --append {until_interrupted}");
    assert_has!(dir.ok(&line), "Mean of 1 runs");
    assert_eq!(dir.list("runs/new"), runs(3, "json"));
}

#[test]
fn flags_that_make_no_sense_are_refused() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    dir.write("file", "");
    for (line, cause) in [
        ("record --repeat 2 true", "-o <FILE>"),
        ("record --repeat 2 -o runs", "COMMAND"),
        ("record --repeat 0 -o runs true", "--repeat"),
        ("record --repeat 2 -o - true", "needs a folder"),
        ("record --repeat 2 -o file true", "cannot keep runs in file"),
        ("record --repeat 2 -o runs --report true", "cannot be used with"),
        ("record --repeat 2 -o runs --size-limit 1M true", "cannot be used with"),
        ("record --repeat 2 -o runs --versus '' true", "needs a command"),
        ("record --repeat 2 -o runs --versus '\"' true", "is not closed"),
        ("record --append true", "--repeat"),
        ("record --versus true true", "--repeat"),
        ("stat -r 2 -o file --versus true true", "need a folder"),
        ("stat --append true", "need a folder"),
        ("stat -I 10 -o runs/ true", "rules out"),
    ] {
        assert_has!(dir.fails(line), cause);
    }
    assert_eq!(dir.list(""), "file");
}

#[test]
fn a_run_says_what_stopped_it() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    let stored = |rest: &str| {
        dir.ok(&format!("record -e cpu-clock:u {rest}"));
        dir.ok("dump --dump-feature meta_info")
    };
    for (rest, cause) in [
        ("--duration 60 false", "exit"),
        ("--duration 0.05 sleep 60", "duration"),
        ("sh -c 'kill $PPID; exec sleep 60'", "request"),
    ] {
        assert_has!(stored(rest), format!("stopped_by = {cause}"));
        let report = dir.ok(&format!("stat --json -e page-faults:u {rest}"));
        assert_eq!(json(report.as_bytes())["stopped_by"], cause);
    }
    assert_has!(stored("--size-limit 1 true"), "stopped_by = request");
}
