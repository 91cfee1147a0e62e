//! Which samples the views for stack charts drop.

use super::{items, json, with};
use crate::assert_has;
use crate::harness::Scratch;
use crate::harness::by_name::ByName;

/// How many samples both views keep, and what they say.
fn kept(dir: &Scratch, flags: &str) -> (usize, String) {
    let trace = dir.run(&format!("report-sample --show-callchain {flags}"));
    let gecko = dir.run(&format!("export --format gecko {flags}"));
    assert_eq!(gecko.stderr, trace.stderr);
    let (message, threads) = (gecko.stderr.clone(), json(&gecko.ok())["threads"].take());
    let count = items(&threads).map(|thread| items(&thread["samples"]["data"]).count()).sum();
    assert_eq!(trace.ok().matches("\nsample:").count(), count);
    (count, message)
}

#[test]
fn short_threads_keep_their_samples() {
    let mut file = ByName::new(&["cpu-clock"], "/lib/libc.so.6");
    (101..111)
        .for_each(|tid| _ = file.thread(tid, "job").samples(2, 1, &["?", "start_thread", "job"]));
    assert_eq!(kept(&with(&file), ""), (20, String::new()));
}

#[test]
fn only_a_short_run_of_broken_stacks_is_dropped_and_that_is_told() {
    let whole = ["__start_thread", "work"];
    let mut file = ByName::new(&["cpu-clock"], "/apex/libc.so");
    file.samples(1, 1, &["__bionic_clone"]).samples(1, 1, &whole).samples(3, 1, &["work"]);
    file.samples(1, 1, &whole).samples(4, 1, &["work"]);
    let dir = with(&file);
    let (count, message) = kept(&dir, "");
    assert_eq!(count, 7);
    assert_has!(message, "dropped 3 of 10 samples for broken stacks");
    assert_eq!(kept(&dir, "--remove-gaps 0"), (10, String::new()));
    assert_has!(dir.ok("report-sample"), "sample_count: 10\n");
}
