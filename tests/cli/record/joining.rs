//! A stack that is deeper than its copy gets its own callers, or none.

use super::set_up;
use crate::harness::{self, Scratch, reports::number_after};
use crate::{assert_within, require};

/// The shares of the weight with the right caller, and with the wrong one.
fn verdict(dir: &Scratch, file: &str) -> (f64, f64) {
    let folded = dir.ok(&format!("export --format folded -i {file}"));
    let share = |pairs: &[(&str, &str)]| -> f64 {
        let has = |line: &str, (caller, leaf)| {
            line.contains(&format!(";{caller};")) && line.contains(&format!(";leaf_of_{leaf};"))
        };
        let lines =
            folded.lines().filter(|line| pairs.is_empty() || pairs.iter().any(|&it| has(line, it)));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    };
    let right = share(&[("first", "first"), ("second", "second")]);
    let wrong = share(&[("first", "second"), ("second", "first")]);
    (100.0 * right / share(&[]), 100.0 * wrong / share(&[]))
}

#[test]
fn callers_that_follow_one_another_are_told_apart_and_counted() {
    let dir = require!(set_up());
    dir.compile("two_callers.c", "");
    for arguments in ["wide 1 1", "deep 1 1", "lopsided 1 1", "wide 1 3"] {
        let log = dir.record(&format!("-g -f 1000 ./two_callers {arguments}"));
        let (right, wrong) = verdict(&dir, "perf.data");
        assert_eq!(wrong, 0.0, "{arguments}");
        assert_within!(right, 50.0..=100.0, arguments);
        let joined = number_after(&log, "Joined stacks: ");
        assert_eq!(dir.meta("joined_stacks").unwrap(), joined.to_string());
    }
}

#[test]
fn callers_that_alternate_quickly_are_not_guessed() {
    let dir = require!(set_up());
    dir.compile("two_callers.c", "");
    for arguments in ["wide 250 1", "wide 1000 2", "deep 250 1", "lopsided 250 1"] {
        dir.record(&format!("-g -f 1000 ./two_callers {arguments}"));
        assert_eq!(verdict(&dir, "perf.data").1, 0.0, "{arguments}");
    }
}

#[test]
fn the_last_sample_lends_no_caller_that_has_changed_since() {
    let dir = require!(set_up());
    dir.compile("two_callers.c", "-fomit-frame-pointer");
    dir.record("-g -e cpu-clock:u --no-callchain-joiner ./two_callers flat 250 2");
    let (right, wrong) = verdict(&dir, "perf.data");
    assert_eq!(wrong, 0.0);
    assert_within!(right, 95.0..=100.0);
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn a_block_is_not_blamed_on_another_caller() {
    require!(harness::root());
    let dir = require!(set_up());
    dir.compile("two_callers.c", "");
    dir.ok("heap record ./two_callers heap 2 1");
    assert!(dir.ok("heap report --children --sort symbol").contains("leaf_of_second"));
    assert_eq!(verdict(&dir, "heap.data").1, 0.0);
}
