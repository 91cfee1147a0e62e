//! Choosing what `heap report` shows.

use super::recording;
use crate::harness::heap::{amount, json, rows};
use crate::{assert_has, require};

const ROUNDS: &str =
    "leak cache @begun leak cache churn @ leak cache @done kinds fork leak @twice @twice";

#[test]
fn snapshots_are_cumulative_and_can_be_chosen() {
    let dir = require!(recording(ROUNDS));
    for (flags, leak, cache, churn) in [
        ("--dump start", 0, 0, 0),
        ("--dump begun", 100_000, 50_000, 0),
        ("--dump 2", 200_000, 50_000, 0),
        ("--dump 2 --metric total-size", 200_000, 100_000, 600_000),
        ("", 400_000, 50_000, 0),
        // What the cache got between these was replaced later.
        ("--between begun,2", 100_000, 0, 0),
        ("--between begun,2 --dump 2", 100_000, 50_000, 0),
        ("--between begun,done --metric total-count", 200, 20, 2000),
    ] {
        let rows = rows(&dir, "symbol", flags);
        let found = ["leak", "cache", "churn"].map(|it| rows.get(it).copied().unwrap_or(0));
        assert_eq!(found, [leak, cache, churn], "{flags}");
    }
    for (flags, refusal) in [
        ("--dump 7", "they go from 0 to 6"),
        ("--dump twice", "snapshots 4 and 5 are both called 'twice'"),
        ("--between done,begun", "'done' does not come before 'begun'"),
        ("--between 1,3 --dump 2", "comes before the end of --between"),
        ("--between 1", "expected two snapshots"),
        ("--suspects --dump 2", "suspects need 3 snapshots"),
        ("--snapshots --sort pid", "cannot be used with"),
    ] {
        assert_has!(dir.fails(&format!("heap report {flags}")), refusal);
    }

    let table = dir.ok("heap report --snapshots --csv --symbols 'leak;churn'");
    let without_times = |line: &str| {
        let (number, rest) = line.split_once(',').unwrap();
        // Nor the RSS.
        format!("{number},{}", rest.split_once(',').unwrap().1.rsplit_once(',').unwrap().0)
    };
    let lines: Vec<_> = table.split_once("\n\n").unwrap().1.lines().map(without_times).collect();
    let expected = [
        "Snapshot,Unreleased Bytes,Unreleased Blocks,Total Bytes,Total Blocks,Bytes Left At Exit,Name",
        "0,0,0,0,0,0,start",
        "1,100000,100,100000,100,0,begun",
        "2,200000,200,800000,2200,0,",
        "3,300000,300,900000,2300,0,done",
        "4,400000,400,1000000,2400,0,twice",
        "5,400000,400,1000000,2400,0,twice",
        "6,400000,400,1000000,2400,400000,end",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn a_leak_is_a_suspect_and_a_cache_or_churn_is_none() {
    let dir = require!(recording(&"leak cache churn @ ".repeat(4)));
    assert_eq!(rows(&dir, "symbol", "--suspects"), [("leak".into(), 400_000)].into());
    assert_has!(dir.ok("heap report --suspects"), "grew at every snapshot from 1 to 4");
    assert_eq!(amount(&dir, "leak", "--suspects --between 2,4"), 200_000);
    // Nothing grew between the last mark and the end.
    assert!(rows(&dir, "symbol", "--suspects --dump end").is_empty());
}

#[test]
fn filters_and_callers_work_as_in_report() {
    let dir = require!(recording("leak fork leak leak"));
    let pids = rows(&dir, "pid", "");
    let (parent, _) = pids.iter().find(|(_, bytes)| **bytes == 100_000).unwrap();
    assert_eq!(amount(&dir, "leak", &format!("--exclude-pid {parent}")), 200_000);
    assert_eq!(amount(&dir, "leak", "--comms other"), 0);
    let report = json(&dir, "--sort symbol --children --symbols main");
    assert_eq!(report["events"][0]["unit"], "bytes");
    assert_eq!(report["events"][0]["rows"][0]["children"]["period"], 300_000);
    let table = dir.ok("heap report --sort symbol --metric unreleased-count --csv");
    assert!(table.ends_with("Blocks: 300\n\nBlocks,Share,Symbol\n300,100.00%,leak\n"), "{table}");
}

#[test]
fn kinds_of_recording_are_not_mixed_up() {
    let dir = require!(recording("leak"));
    dir.ok("record -e cpu-clock true");
    for flags in ["", "--snapshots", "--dump 1"] {
        assert_has!(
            dir.fails(&format!("heap report -i perf.data {flags}")),
            "not a heap recording"
        );
    }
    assert_has!(dir.fails("merge -i heap.data,heap.data -o both.data"), "is a heap recording");
    assert_has!(dir.ok("dump -i heap.data"), "heap_sampling_interval = 1");

    // A file that is cut anywhere gives an error, or says that it is not whole.
    let whole = dir.read("heap.data");
    for length in (0..whole.len()).step_by(whole.len() / 20) {
        dir.write("cut.data", &whole[..length]);
        let run = dir.run("heap report -i cut.data");
        assert!(
            run.code == Some(1) || run.code == Some(0) && run.stderr.contains("cut short"),
            "{length}: {}",
            run.stderr
        );
    }
}
