//! Which threads are recorded, and which of their samples are kept.

use super::{let_run, set_up, start, start_recording};
use crate::harness::{self, Background, SIMPLEPERF, Scratch};
use crate::{assert_has, assert_within, require};

/// The names of the threads that have a fair share of the samples, sorted.
fn busy_threads(dir: &Scratch) -> Vec<String> {
    let mut names = dir.report("--sort comm,tid --percent-limit 10").column("comm");
    names.sort();
    names
}

fn record_for_a_while(dir: &Scratch, flags: &str, program: &Background) {
    let recorder = start_recording(dir, flags);
    let_run(program, 200);
    recorder.finish();
}

#[test]
fn children_and_threads_are_followed_unless_that_is_turned_off() {
    let dir = require!(set_up());
    dir.record("-g ./stacks family");
    assert_eq!(busy_threads(&dir), ["stacks", "stacks", "worker"]);
    let report = dir.report("");
    assert_within!(report.under("in_thread") + report.under("main"), 97.0..=100.1);
    dir.record("--no-inherit ./stacks family");
    assert_eq!(busy_threads(&dir), ["stacks"]);
    dir.record("-g sh -c './split 15; ./stacks plain'");
    assert_eq!(busy_threads(&dir), ["split", "stacks"]);
}

#[test]
fn running_programs_are_chosen_by_id_or_pattern() {
    let dir = require!(set_up());
    let name = format!("a-name-longer-than-the-kernel-keeps-{}", std::process::id());
    std::fs::rename(dir.path("split"), dir.path(&name)).unwrap();
    let split = start(&dir, &name, "0");
    for flags in
        [format!("-p {}", split.pid()), format!("-t {}", split.pid()), format!("-p ^{name}$")]
    {
        record_for_a_while(&dir, &format!("-g -f 1000 {flags}"), &split);
        assert_eq!(busy_threads(&dir), [&*name]);
        assert_within!(dir.report("").under("main"), 99.0..=100.0);
    }
}

#[test]
fn recording_ends_with_its_target() {
    let dir = require!(set_up());
    let split = start(&dir, "split", "0");
    let mut recorder = start_recording(&dir, &format!("-p {}", split.pid()));
    let_run(&split, 50);
    drop(split);
    harness::wait_until("the recorder ends", || recorder.0.try_wait().unwrap().is_some());
    recorder.finish();
    assert!(dir.report("").samples() > 0);
}

#[test]
fn threads_may_come_and_go_while_we_attach() {
    let dir = require!(set_up());
    let churn = start(&dir, "stacks", "churn");
    for _ in 0..5 {
        record_for_a_while(&dir, &format!("-g -p {}", churn.pid()), &churn);
        assert_within!(dir.report("").under("brief"), 30.0..=100.0);
    }
}

#[test]
fn two_thousand_threads_raise_the_limit_on_files() {
    require!(harness::root());
    let dir = require!(set_up());
    let crowd = start(&dir, "stacks", "crowd 2000");
    dir.exec(
        "prlimit",
        &format!("--nofile=1024: {SIMPLEPERF} record -g -p {} --duration 0.5", crowd.pid()),
    )
    .ok();
    assert_within!(dir.report("").under("spin"), 90.0..=100.0);
    assert_within!(dir.ok("dump").matches("record comm").count(), 2001..2010);
}

#[test]
fn filters_keep_and_drop_samples() {
    let dir = require!(set_up());
    let uid = dir.exec("id", "-u").ok();
    for (flags, expected) in [
        ("--include-thread-name ^work", &["worker"][..]),
        ("--exclude-thread-name ^work", &["stacks", "stacks"]),
        ("--include-process-name ^stacks$", &["stacks", "stacks", "worker"]),
        ("--exclude-process-name tack", &[]),
        ("--include-uid 54321", &[]),
        (&format!("--exclude-uid {uid}"), &[]),
        (&format!("--include-uid {uid} --include-thread-name worker"), &["worker"]),
    ] {
        dir.record(&format!("{flags} ./stacks family"));
        assert_eq!(busy_threads(&dir), expected, "{flags}");
    }
    let (split, churn) = (start(&dir, "split", "0"), start(&dir, "stacks", "crowd 0"));
    let both = format!("-p {},{}", split.pid(), churn.pid());
    for (flag, has_split) in [
        ("include-pid", true),
        ("include-tid", true),
        ("exclude-pid", false),
        ("exclude-tid", false),
    ] {
        record_for_a_while(&dir, &format!("{both} --{flag} {}", split.pid()), &split);
        let names = dir.report("--sort comm").column("comm");
        assert!(
            !names.is_empty() && names.iter().all(|name| (name == "split") == has_split),
            "{flag}: {names:?}"
        );
    }
}

#[test]
fn one_cpu_can_be_chosen_without_missing_what_others_load() {
    let dir = require!(set_up());
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return harness::Skip::Missing("it needs two CPUs".into()).announce(module_path!());
    }
    let script = "taskset -c 0 ./split 60 & until grep -q /split /proc/$!/maps; do :; done; taskset -cp 1 $!; wait";
    dir.write("move.sh", script);
    for flag in ["--cpu", "-C"] {
        dir.record(&format!("{flag} 1 -g sh move.sh"));
        assert_eq!(dir.report("--cpu 0").samples(), 0);
        assert_within!(dir.report("--comms split").own("heavy"), 60.0..90.0);
    }
}

#[test]
fn ids_that_are_gone_are_skipped_if_any_is_left() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    let target = Background::spawn(dir.command("cat", ""));
    let log = dir.record(&format!("-p 99999999,{} -t 99999998 --duration 0.01", target.pid()));
    assert_has!(log, "no process with pid 99999999; skipping it");
    assert_has!(log, "no thread with tid 99999998; skipping it");
    assert_has!(dir.fails("record -p 99999999 -t 99999998"), "no process with pid 99999999");
}
