//! What a recording replaces, who may read it, and what a stopped run leaves behind.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::set_up;
use crate::harness::{self, Background, Run, SIMPLEPERF, Scratch};
use crate::{assert_has, require};

fn names(dir: &Scratch) -> Vec<String> {
    let entries = dir.path("").read_dir().unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn no_output_replaces_the_workload_or_its_input() {
    let dir = require!(set_up());
    dir.write("input", "text");
    dir.write("bin/script", "#!/bin/sh\n");
    dir.write("job.old", dir.read("split"));
    let before = ["split", "input", "bin/script", "job.old"].map(|name| dir.read(name));
    for subcommand in ["record", "stat", "heap record"] {
        for line in [
            "-o split ./split 1",
            "-o split env ./split 1",
            "-o split sh -c ./split",
            "-o input cat input",
            "-o input cat <input",
            "-o bin/script script",
        ] {
            let run =
                dir.exec("sh", &format!("-c 'PATH=bin:$PATH {SIMPLEPERF} {subcommand} {line}'"));
            assert_has!(run.stderr, "would replace the");
        }
    }
    dir.write("job", "an earlier recording");
    assert_has!(dir.fails("record -o job ./job.old 1"), "would replace the");
    assert_eq!(["split", "input", "bin/script", "job.old"].map(|name| dir.read(name)), before);
}

#[test]
fn the_recording_before_is_kept_as_old() {
    let dir = require!(set_up());
    dir.record("true");
    for flags in ["true", "-g --post-unwind true"] {
        let before = dir.read("perf.data");
        dir.record(flags);
        assert_eq!(dir.read("perf.data.old"), before);
    }
    let before = [dir.read("perf.data"), dir.read("perf.data.old")];
    dir.fails("record ./missing");
    assert_eq!([dir.read("perf.data"), dir.read("perf.data.old")], before);
    assert_eq!(names(&dir), ["perf.data", "perf.data.old", "split", "stacks"]);
}

#[test]
fn recordings_are_readable_only_by_who_asked() {
    let dir = require!(set_up());
    let is_root = harness::root().is_ok();
    let owner = if is_root { 1234 } else { dir.path("split").metadata().unwrap().uid() };
    let check = |line: &str| {
        std::fs::set_permissions(dir.write("out", "earlier"), PermissionsExt::from_mode(0o644))
            .unwrap();
        let mut command = dir.command(SIMPLEPERF, line);
        Run::from(command.env("SUDO_UID", "1234").env("SUDO_GID", "1234").output().unwrap()).ok();
        let file = dir.path("out").metadata().unwrap();
        (file.mode() & 0o777, file.uid())
    };
    dir.record("-g --no-unwind ./split 5");
    let time = harness::reports::number_after(
        dir.ok("dump").split_once("record sample").unwrap().1,
        "  time ",
    );
    for line in [
        "record -o out true",
        "record -o out -g --post-unwind true",
        "merge -i perf.data,perf.data -o out",
        &format!("debug-unwind --generate-test-file --sample-time {time} -o out"),
        "debug-unwind --unwind-sample -o out",
    ] {
        assert_eq!(check(line), (0o600, owner), "{line}");
    }
    if is_root && cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
        assert_eq!(check("heap record -o out true"), (0o600, owner));
    }
    assert_eq!(check("report -o out").0, 0o644);
}

#[test]
fn a_run_that_is_stopped_leaves_nothing() {
    let dir = require!(set_up());
    dir.record("-g ./split 20");
    let before = names(&dir);
    for signal in ["INT", "TERM", "ABRT", "KILL"] {
        let line = format!(
            "-c 'ulimit -c 0; exec {SIMPLEPERF} export -o out.jsonl -i {}'",
            "perf.data ".repeat(3000)
        );
        let mut export = Background::spawn(dir.command("sh", &line));
        let written = || std::fs::read_to_string(format!("/proc/{}/io", export.pid())).unwrap();
        harness::wait_until("it writes", || {
            harness::reports::number_after(&written(), "wchar: ") > 0
        });
        export.signal(signal);
        assert_eq!(export.0.wait().unwrap().code(), None);
        harness::wait_until("its file is gone", || names(&dir) == before);
    }
}

#[test]
fn a_dash_is_standard_output_which_the_workload_does_not_get() {
    let dir = require!(set_up());
    let line = format!(
        "-c '{SIMPLEPERF} record -g -o - sh -c \"echo hello; ./split 5\" | cat >perf.data'"
    );
    assert_has!(dir.exec("sh", &line).stderr, "hello");
    assert!(dir.report("").under("main") > 0.0);
    assert_eq!(names(&dir), ["perf.data", "split", "stacks"]);
}
