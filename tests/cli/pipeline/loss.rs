//! Every view tells of lost samples, once they are enough to matter.

use super::{json, with};
use crate::assert_has;
use crate::harness::by_name::ByName;
use crate::harness::made_up::words;

const VIEWS: [&str; 14] = [
    "report",
    "report --csv -g",
    "report --json",
    "report-sample",
    "report-html --no-browser",
    "diff perf.data perf.data",
    "diff perf.data perf.data --html out",
    "export --format flamegraph",
    "export --format folded",
    "export --format gecko",
    "export --format jsonl",
    "export --format perf-script",
    "export --format pprof -o out",
    "export --format speedscope",
];

fn losing(in_kernel: u64, in_recorder: u64) -> ByName {
    let mut file = ByName::new(&["cpu-clock"], "/app/libapp.so");
    file.samples(200, 1, &["main", "work"]).record(2, 0, &words(&[0, in_kernel, 0, 0, 0]));
    let counts =
        format!("kernelspace_lost_records={in_kernel},userspace_lost_samples={in_recorder}");
    file.meta("record_stat", &counts);
    file
}

#[test]
fn a_serious_loss_is_told_once() {
    let dir = with(&losing(500, 300));
    let warning = "800 samples (80.0%) were lost";
    for view in VIEWS {
        let told = dir.run(view).stderr.matches(warning).count();
        assert_eq!(told, if view.starts_with("diff") { 2 } else { 1 }, "{view}");
    }
    assert_has!(dir.run("annotate").stderr, warning);
    let report = json(&dir.ok("report --json"));
    assert_eq!(report["lost_samples"], 800);
    assert_has!(report["warnings"][0].as_str().unwrap(), warning);
    assert_eq!(json(dir.ok("export --format jsonl").lines().next().unwrap())["lost_samples"], 800);

    dir.ok("report-sample --protobuf -o trace");
    assert_has!(dir.run("report -i trace").stderr, warning);
}

#[test]
fn a_slight_loss_leaves_standard_error_clean() {
    let dir = with(&losing(1, 0));
    VIEWS.iter().for_each(|view| assert!(!dir.run(view).stderr.contains("lost"), "{view}"));
    assert_eq!(json(&dir.ok("report --json"))["lost_samples"], 1);
}

#[test]
fn a_loss_is_no_speed_up() {
    let dir = with(&losing(800, 0));
    dir.write(
        "whole.data",
        ByName::new(&["cpu-clock"], "/app/libapp.so").samples(1000, 1, &["work"]).bytes(),
    );
    assert_has!(dir.ok("diff whole.data perf.data"), "Total: unknown, since samples were lost\n");
    assert_eq!(json(&dir.ok("diff whole.data perf.data --json"))["lost_samples"], json("[0, 800]"));
}
