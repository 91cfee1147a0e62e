//! Heap recordings in `export` and `diff`.

use serde_json::{Value, json};

use super::{RECORD_ALL, recording, with_program};
use crate::harness::tool;
use crate::{assert_has, require};

#[test]
fn pprof_gets_the_four_standard_types() {
    let go = require!(tool("go"));
    let dir = require!(recording("leak churn"));
    dir.ok("export -i heap.data -o heap.pb.gz");
    let pprof =
        |flags| dir.exec(&go, &format!("tool pprof -symbolize=none {flags} heap.pb.gz")).ok();
    let types = "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes[dflt]";
    assert_has!(pprof("-raw"), types);
    for (flags, total) in [
        ("-top -unit=B", "of 100000B total"),
        ("-top -unit=B -alloc_space", "of 700000B total"),
        ("-top -inuse_objects", "of 100 total"),
        ("-top -alloc_objects", "of 2100 total"),
    ] {
        assert_has!(pprof(flags), total);
    }
}

#[test]
fn the_other_formats_take_a_metric_and_a_snapshot() {
    let dir = require!(recording("leak churn @half leak"));
    let export = |flags| dir.ok(&format!("export -i heap.data --format {flags}"));
    let held = export("folded");
    assert!(held.ends_with(";main;leak 200000\n") && held.lines().count() == 1, "{held}");
    let blocks = export("folded --metric total-count --dump half");
    assert!(blocks.contains(";main;churn 2000\n") && blocks.contains(";main;leak 100\n"));
    assert_has!(
        export("flamegraph --between half,end"),
        "unreleased-size: 97.66 KiB in 100 samples"
    );

    let lines = export("jsonl --metric total-size");
    let blocks: Vec<Value> = lines.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert_eq!(blocks.len(), 2200);
    for block in blocks {
        let is_leak = block["stack"][0]["function"] == "leak";
        assert_eq!(block["size"], if is_leak { 1000 } else { 300 });
        assert_eq!((&block["unit"], &block["weight"]), (&json!("bytes"), &block["size"]));
        assert_eq!(block["freed_at"].is_null(), is_leak);
    }
    assert_has!(dir.fails("export -i heap.data --format gecko"), "cannot show a heap");
}

#[test]
fn diff_compares_amounts() {
    let dir = require!(with_program());
    for (name, steps) in
        [("none", "churn"), ("one", "cache leak"), ("three", "cache leak leak leak")]
    {
        dir.ok(&format!("{RECORD_ALL} -o {name} ./heap_user {steps}"));
    }
    let rows = |line| {
        let table = dir.ok(&format!("diff --sort symbol {line}"));
        let rows = table.lines().skip_while(|it| !it.starts_with("Before")).skip(1);
        let words = |row: &str| Vec::from_iter(row.split_whitespace()).join(" ");
        rows.take_while(|it| !it.is_empty()).map(words).collect::<Vec<_>>()
    };
    // The cache's share falls, but that is no change.
    assert_eq!(rows("one three"), ["100000 300000 +200000 0 leak", "50000 50000 +0 ~ 0 cache"]);
    assert_eq!(rows("one none"), ["100000 0 -100000 0 leak", "50000 0 -50000 0 cache"]);
    assert!(rows("none none").is_empty());
    assert_eq!(dir.run("diff none one --fail-above 10 --flamegraph diff.svg").code, Some(2));
    assert_eq!(dir.run("diff three one --fail-above 0").code, Some(0));

    // Two draws from the same blocks differ, but within noise.
    for name in ["first", "second"] {
        dir.ok(&format!("heap record --stack-size 1K -o {name} ./heap_user churn"));
    }
    let report: Value =
        serde_json::from_str(&dir.ok("diff first second --metric total-size --json")).unwrap();
    let row = &report["events"][0]["rows"][0];
    // 146 samples a side make a deviation of 11%, and about three are allowed.
    let (change, noise) = (row["change"].as_f64().unwrap(), row["noise"].as_f64().unwrap());
    assert!((22.0..48.0).contains(&noise) && change.abs() < 2.0 * noise, "{row}");
}
