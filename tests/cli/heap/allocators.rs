//! Every way to allocate, in every C library, across threads, fork and exec.

use super::{RECORD_ALL, ROOM_FOR_VOLUME, recording, source, with_program};
use crate::harness::heap::{
    KNOWN_STEPS, RECORD_MANY, amount, assert_holds_half, assert_known, assert_many,
    assert_no_warnings, json, rows,
};
use crate::harness::{SIMPLEPERF, Scratch, root, tool};
use crate::{assert_has, require};

#[test]
fn a_leak_and_churn_are_right_to_the_byte() {
    ["", "--probes"].into_iter().for_each(is_right_to_the_byte);
}

fn is_right_to_the_byte(flags: &str) {
    let dir = require!(with_program());
    dir.ok(&format!("{RECORD_ALL} {flags} ./heap_user {KNOWN_STEPS}"));
    assert_known(&dir);
    // The stack begins at the call, and not at the line after it.
    let lines = rows(&dir, "srcline", "--symbols by_posix_memalign");
    let text = std::fs::read_to_string(source("heap_user.c")).unwrap();
    let line = 1 + text.lines().position(|line| line.contains("&kept, 512")).unwrap();
    assert_eq!(lines, [(format!("{}:{line}", source("heap_user.c")), 103)].into());
    let graph = dir.ok("heap report --sort symbol -g callee --full-callgraph");
    assert_has!(graph, "-- by_calloc\n          |\n           -- kinds\n              main\n");
}

#[test]
fn so_they_are_with_musl_and_in_static_programs() {
    require!(root());
    for (compiler, flags) in [("musl-gcc", ""), ("musl-gcc", "-static"), ("cc", "-static")] {
        let (dir, source) = (Scratch::new(), source("heap_user.c"));
        let build = format!("-O2 -pthread {flags} '{source}' -o 'with space'");
        dir.exec(require!(tool(compiler)), &build).ok();
        dir.ok(&format!("{RECORD_ALL} -z './with space' {KNOWN_STEPS}"));
        assert_known(&dir);
    }
}

#[test]
fn heaptrack_agrees() {
    let (heaptrack, print) = (require!(tool("heaptrack")), require!(tool("heaptrack_print")));
    // heaptrack counts neither `memalign` nor `reallocarray`, so `kinds` is left out.
    let steps = "leak churn cache cache threads";
    let dir = require!(recording(steps));
    dir.exec(heaptrack, &format!("-o theirs ./heap_user {steps}")).ok();
    let file = ["theirs.zst", "theirs.gz"].into_iter().find(|it| dir.path(it).exists()).unwrap();
    for (cost, metric) in [("leaked", "unreleased-size"), ("allocations", "total-count")] {
        dir.exec(&print, &format!("-f {file} --flamegraph-cost-type {cost} -F stacks")).ok();
        let stacks = String::from_utf8(dir.read("stacks")).unwrap();
        let ours = rows(&dir, "symbol", &format!("--metric {metric}"));
        for function in ["leak", "churn", "cache", "hand_over"] {
            let ends_there = |line: &&str| {
                line.rsplit(';').nth(1).is_some_and(|it| it.split(' ').next() == Some(function))
            };
            let weight = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
            let theirs: u64 = stacks.lines().filter(ends_there).map(weight).sum();
            assert_eq!(ours.get(function).copied().unwrap_or(0), theirs, "{function}: {stacks}");
            assert!(theirs > 0 || (function, cost) == ("churn", "leaked"), "{stacks}");
        }
    }
}

#[test]
fn a_hundred_megabytes_are_estimated_within_five_percent() {
    let dir = require!(with_program());
    dir.ok(&format!("heap record {ROOM_FOR_VOLUME} ./heap_user volume"));
    assert_no_warnings(&dir);
    let report = json(&dir, "--metric total-size --symbols volume");
    assert_eq!(report["heap"]["sampling_interval"], 4096);
    assert!(report["events"][0]["samples"].as_u64().unwrap() < 30_000, "{report}");
    // The standard errors are 0.4% and 2.2%.
    let bytes = amount(&dir, "volume", "--metric total-size");
    assert!(bytes.abs_diff(100_000_000) < 5_000_000, "{bytes}");
    let blocks = amount(&dir, "volume", "--metric total-count");
    assert!(blocks.abs_diff(100_000) < 15_000, "{blocks}");
    assert_eq!(amount(&dir, "volume", ""), 0);
}

#[test]
fn every_way_to_allocate_is_sampled_without_bias() {
    require!(root());
    for compiler in ["cc", "musl-gcc"] {
        let (dir, source) = (Scratch::new(), source("heap_user.c"));
        dir.exec(require!(tool(compiler)), &format!("-O2 -pthread '{source}' -o heap_user")).ok();
        dir.ok(&format!("{RECORD_MANY} ./heap_user many"));
        assert_many(&dir);
    }
}

#[test]
fn so_it_is_once_threads_and_children_have_ended() {
    let dir = require!(with_program());
    let script = "./heap_user brief_threads; sleep 0.3; ./heap_user brief_threads many";
    dir.ok(&format!("{RECORD_MANY} sh -c '{script}'"));
    assert_many(&dir);
    dir.ok(&format!("{RECORD_MANY} ./heap_user hand_on many"));
    assert_many(&dir);
}

#[test]
fn so_it_is_with_an_allocator_on_top_of_another() {
    require!(root());
    let dir = Scratch::new();
    dir.compile("heap_pool.c", "");
    dir.ok(&format!("{RECORD_MANY} ./heap_pool"));
    assert_no_warnings(&dir);
    assert_holds_half(&dir, &["from_pool"]);
}

#[test]
fn so_it_is_without_bpf() {
    let dir = require!(with_program());
    dir.compile("without_bpf.c", "");
    let line = format!("'{SIMPLEPERF}' {RECORD_MANY} ./heap_user many");
    assert_has!(dir.exec(dir.path("without_bpf"), &line).stderr, "Cannot use BPF");
    assert_many(&dir);
}

#[test]
fn new_and_rust_are_charged_to_their_callers() {
    require!(root());
    let dir = Scratch::new();
    dir.compile("heap_new.cpp", "");
    // It exits with 0 only if `bad_alloc` is caught.
    dir.ok(&format!("{RECORD_ALL} sh -c './heap_new && touch caught'"));
    assert!(dir.path("caught").exists());
    assert_eq!(amount(&dir, "by_new", ""), 696);
    assert_eq!(amount(&dir, "by_new", "--metric total-count --no-demangle"), 4);

    dir.exec(require!(tool("rustc")), &format!("-O '{}'", source("heap_vec.rs"))).ok();
    dir.ok(&format!("{RECORD_ALL} ./heap_vec"));
    assert_eq!(amount(&dir, "heap_vec::by_vec", ""), 5000);
    assert_eq!(amount(&dir, "heap_vec::by_vec", "--metric total-size"), 5010);
}

#[test]
fn a_child_is_charged_with_its_own_blocks_alone() {
    // The child frees its copy of the cache, and the next program finds other blocks there.
    let dir =
        require!(recording("cache fork cache brief_threads leak exec ./heap_user cache churn"));
    let mut caches: Vec<_> = rows(&dir, "pid", "--symbols cache").into_values().collect();
    caches.sort();
    assert_eq!(caches, [50_000, 100_000]);
    assert_eq!(amount(&dir, "leak", ""), 100_000);
    assert_eq!(amount(&dir, "churn", "--metric total-size"), 600_000);
}

#[test]
fn processes_with_one_pid_and_name_are_kept_apart() {
    let dir = require!(recording("same_pid"));
    let pids: Vec<_> = rows(&dir, "pid", "--symbols leak").into_iter().collect();
    let first = &pids[0].0;
    assert_eq!(pids, [(first.clone(), 100_000), (format!("{first}#2"), 100_000)]);
}

#[test]
fn what_was_not_followed_is_told() {
    let dir = require!(with_program());
    dir.exec("cc", &format!("-O2 -static -pthread '{}' -o own", source("heap_user.c"))).ok();
    let steps = "./heap_user aligned_in_global exec ./own leak";
    let run = dir.run(&format!("{RECORD_ALL} --probes {steps}"));
    for text in [run.stderr, dir.ok("heap report")] {
        assert_has!(text, "/own was not followed; record with --allocator /");
        assert_has!(text, "posix_memalign put the address of 1 sampled blocks outside the stack");
    }
    assert_eq!(amount(&dir, "aligned_in_global", ""), 77);
    assert_eq!(amount(&dir, "leak", ""), 0);

    dir.ok(&format!("{RECORD_ALL} --allocator own {steps}"));
    assert_eq!(amount(&dir, "leak", ""), 100_000);
    assert!(!dir.ok("heap report").contains("not followed"));
    let refusal = dir.fails("heap record --allocator heap_user true");
    assert_has!(refusal, "binary with symbols for malloc and free");
}
