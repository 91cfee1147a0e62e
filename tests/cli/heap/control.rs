//! Attaching, leaving, falling behind and being killed.

use std::io::Write;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::process::CommandExt;

use super::{RECORD_ALL, ROOM_FOR_VOLUME, with_program};
use crate::harness::heap::{amount, assert_no_warnings, json};
use crate::harness::{Background, Run, SIMPLEPERF, Scratch, root, wait_until};
use crate::{assert_has, require};

/// `heap_user`, once it has got to its first wait.
fn start(dir: &Scratch, steps: &str) -> Background {
    let mut target = Background::spawn(dir.command(dir.path("heap_user"), steps));
    assert_eq!(target.read_line(), "waiting");
    target
}

/// Lets it go on to its next wait.
fn advance(target: &mut Background) {
    target.0.stdin.as_mut().unwrap().write_all(b"x").unwrap();
    assert_eq!(target.read_line(), "waiting");
}

fn attach(dir: &Scratch, target: &Background, flags: &str) -> Background {
    let line = format!("{RECORD_ALL} -p {} {flags}", target.pid());
    let recorder = Background::spawn(dir.command(SIMPLEPERF, &line));
    wait_until("it records", || dir.path("heap.data").exists());
    recorder
}

fn stop(recorder: Background) {
    recorder.signal("INT");
    recorder.finish();
}

fn has_probes(recorder: u32) -> bool {
    let probes = std::fs::read_to_string("/sys/kernel/tracing/uprobe_events").unwrap();
    probes.contains(&format!("simpleperf_heap_{recorder}/"))
}

/// The C library's code, as a process has it.
fn code_of(pid: u32) -> Vec<u8> {
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let line = maps.lines().find(|it| it.contains(" r-xp ") && it.contains("/libc")).unwrap();
    let mut bounds = line.split([' ', '-']).map(|it| u64::from_str_radix(it, 16).unwrap());
    let (start, end) = (bounds.next().unwrap(), bounds.next().unwrap());
    let mut code = vec![0; (end - start) as usize];
    let memory = std::fs::File::open(format!("/proc/{pid}/mem")).unwrap();
    memory.read_exact_at(&mut code, start).unwrap();
    code
}

fn is_traced(pid: u32) -> bool {
    !std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap().contains("TracerPid:\t0\n")
}

#[test]
fn attaching_and_leaving_does_no_harm() {
    let dir = require!(with_program());
    let (mut target, bystander) = (start(&dir, "cache busy cache leak busy"), start(&dir, "await"));
    let untouched = code_of(target.pid());
    for round in 0..3 {
        let recorder = attach(&dir, &target, "--stack-size 1K");
        let pid = recorder.pid();
        assert!(has_probes(pid) && code_of(target.pid()) != untouched);
        assert!(code_of(bystander.pid()) == untouched);
        wait_until("it has samples", || {
            dir.run("heap report --metric total-size").stdout.contains("check_blocks")
        });
        if round == 1 {
            advance(&mut target);
        }
        stop(recorder);
        assert!(!has_probes(pid) && code_of(target.pid()) == untouched);
        assert_no_warnings(&dir);
        // Blocks from before are unknown, and each of two threads holds one at a time.
        assert!(amount(&dir, "check_blocks", "--metric unreleased-count") <= 2);
        assert_eq!(amount(&dir, "cache", ""), if round == 1 { 50_000 } else { 0 });
        assert_eq!(amount(&dir, "leak", ""), if round == 1 { 100_000 } else { 0 });
        std::fs::remove_file(dir.path("heap.data")).unwrap();
    }
    // It aborts if a block is not as it should be.
    target.finish();
}

#[test]
fn a_signal_and_a_timer_take_snapshots() {
    let dir = require!(with_program());
    let mut target = start(&dir, "await leak await leak await");
    let count = || json(&dir, "--snapshots")["snapshots"].as_array().unwrap().len();
    let recorder = attach(&dir, &target, "");
    advance(&mut target);
    recorder.signal("USR1");
    wait_until("the snapshot is in the file", || count() == 3);
    advance(&mut target);
    // The recording ends with its target.
    target.finish();
    recorder.finish();
    assert_eq!([amount(&dir, "leak", "--dump 1"), amount(&dir, "leak", "")], [100_000, 200_000]);

    dir.ok("heap record --dump-interval 100 --duration 0.35 sleep 100");
    let snapshots = &json(&dir, "--snapshots")["snapshots"];
    assert_eq!([1, 2, 3].map(|it| snapshots[it]["seconds"].as_f64().unwrap()), [0.1, 0.2, 0.3]);
}

#[test]
fn lost_records_are_shown_by_every_report() {
    let dir = require!(with_program());
    let mut target = start(&dir, "await churn await");
    let recorder = attach(&dir, &target, "-m 16");
    recorder.signal("STOP");
    advance(&mut target);
    recorder.signal("CONT");
    stop(recorder);
    let warning = "a lost free looks like a leak";
    let views = [
        "heap report",
        "heap report --snapshots --csv",
        "heap report --json",
        "report -i heap.data",
        "export -i heap.data --metric total-size --format flamegraph",
        "export -i heap.data --format pprof",
        "diff heap.data heap.data",
        "report-html -i heap.data --no-browser -o /dev/stdout",
    ];
    assert_has!(dir.run("export -i heap.data --format folded").stderr, warning);
    views.into_iter().for_each(|view| assert_has!(dir.ok(view), warning));
}

#[test]
fn a_block_that_is_not_sampled_takes_no_copy_of_the_stack() {
    let dir = require!(with_program());
    let mut target = start(&dir, "await churn await");
    // With a copy for each, the 2,000 blocks would fill this ring four times.
    let recorder = attach(&dir, &target, "--sampling-interval 4096 --stack-size 16K -m 2048");
    recorder.signal("STOP");
    advance(&mut target);
    recorder.signal("CONT");
    stop(recorder);
    assert_no_warnings(&dir);
    assert!(amount(&dir, "churn", "--metric total-size").abs_diff(600_000) < 300_000);
}

/// A queue for a few samples.
const CRAMPED: &str = "--stack-size 1K --user-buffer-size 64K";

#[test]
fn what_is_dropped_is_counted_and_never_looks_like_a_leak() {
    let dir = require!(with_program());
    // No sample fits.
    dir.ok(&format!("{RECORD_ALL} --stack-size 1K --user-buffer-size 100 ./heap_user churn"));
    assert_has!(dir.ok("heap report"), "Warning: 2000 sampled blocks were dropped");
    dir.ok(&format!("{RECORD_ALL} {CRAMPED} ./heap_user churn churn"));
    let warnings = json(&dir, "")["heap"]["warnings"].to_string();
    let dropped = warnings.split('"').find_map(|it| it.split_once(" sampled blocks were dropped"));
    let dropped: u64 = dropped.map_or(0, |(count, _)| count.parse().unwrap());
    assert_eq!(amount(&dir, "churn", "--metric total-count") + dropped, 4000);
    assert_eq!(amount(&dir, "churn", ""), 0);
}

/// Stops the recorder's main thread alone, for as long as the result lives.
fn stall(dir: &Scratch, recorder: &Background) -> Background {
    let line = format!("hold={} await", recorder.pid());
    start(dir, &line)
}

#[test]
fn a_blocked_client_loses_nothing_and_is_never_left_paused() {
    let dir = require!(with_program());
    let flags = format!("{ROOM_FOR_VOLUME} --user-buffer-size 16M --block-client");
    for ending in ["caught up", "timed out", "killed"] {
        let mut target = start(&dir, "await volume await");
        let timeout = if ending == "timed out" { 1000 } else { 600_000 };
        let recorder = attach(&dir, &target, &format!("{flags} --block-client-timeout {timeout}"));
        let (pid, stalled) = (recorder.pid(), stall(&dir, &recorder));
        target.0.stdin.as_mut().unwrap().write_all(b"x").unwrap();
        wait_until("the target is paused", || is_traced(target.pid()));
        if ending == "killed" {
            recorder.signal("KILL");
        }
        let stalled = (ending == "timed out").then_some(stalled);
        assert_eq!(target.read_line(), "waiting");
        drop(stalled);
        if ending == "killed" {
            wait_until("the probes are gone", || !has_probes(pid));
            assert_has!(dir.ok("heap report"), "Warning: the recording is unfinished");
        } else {
            stop(recorder);
            let is_whole = amount(&dir, "volume", "--metric total-size") == 100_000_000;
            let report = dir.ok("heap report");
            assert_eq!(is_whole, ending == "caught up", "{report}");
            assert_eq!(report.contains("were dropped"), !is_whole, "{report}");
        }
        assert!(!is_traced(target.pid()));
        target.finish();
        std::fs::remove_file(dir.path("heap.data")).unwrap();
    }
}

#[test]
fn blocking_also_works_when_the_rings_hold_more_than_the_queue() {
    let dir = require!(with_program());
    let mut target = start(&dir, "await churn await");
    let recorder = attach(&dir, &target, &format!("{CRAMPED} --block-client"));
    recorder.signal("STOP");
    advance(&mut target);
    recorder.signal("CONT");
    stop(recorder);
    assert_eq!(amount(&dir, "churn", "--metric total-count"), 2000);
}

#[test]
fn memory_does_not_grow_with_the_run() {
    let dir = require!(with_program());
    let mut target = start(&dir, "await volume await volume await");
    // How far the queue fills is chance, so it must be far smaller than the growth that we look for.
    let queue = "--user-buffer-size 64K --block-client --block-client-timeout 600000";
    let recorder = attach(&dir, &target, &format!("{ROOM_FOR_VOLUME} {queue}"));
    let mut private_kilobytes_after = |blocks: u64| {
        advance(&mut target);
        let recorded = || amount(&dir, "volume", "--metric total-count");
        wait_until("every block is in the file", || recorded() == blocks);
        recorder.private_kilobytes()
    };
    // 100,000 more blocks, at 16 bytes each, would be 1,600.
    let [first, second] = [100_000, 200_000].map(&mut private_kilobytes_after);
    assert!(second < first + 1000, "{first} kB, and then {second} kB");
    stop(recorder);
}

#[test]
fn it_says_what_it_needs() {
    let dir = Scratch::new();
    assert_has!(dir.fails("heap"), "give `heap record` or `heap report`");
    assert_has!(dir.fails("heap record"), "give a command, -p or --app");
    assert_has!(dir.fails("heap record --sampling-interval 0 true"), "at least 1");
    require!(root());
    dir.write("plain", "kept");
    assert_has!(dir.fails("heap record --mark-file plain true"), "needs a FIFO");
    dir.write("heap.data", "kept");
    assert_has!(dir.fails("heap record --mark-file marks ./absent"), "cannot run './absent'");
    assert!(dir.read("plain") == b"kept" && dir.read("heap.data") == b"kept");
    assert!(!dir.path("marks").exists());

    std::fs::set_permissions(dir.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    dir.exec("cp", &format!("'{SIMPLEPERF}' simpleperf")).ok();
    let mut as_nobody = dir.command(dir.path("simpleperf"), "heap record --probes true");
    assert_has!(Run::from(as_nobody.uid(65534).output().unwrap()).stderr, "needs root");
}
