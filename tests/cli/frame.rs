//! Help, version, logging and errors: what every subcommand shares.

use crate::assert_has;
use crate::harness::Scratch;

#[test]
fn version_is_logged_before_or_after_the_subcommand() {
    for line in ["--version", "help --version"] {
        let run = Scratch::new().run(line);
        assert_eq!(run.code, Some(0));
        assert!(run.stderr.starts_with("simpleperf I "), "{}", run.stderr);
        assert_has!(run.stderr, "] Simpleperf version ");
    }
}

#[test]
fn a_usage_error_is_one_line_that_names_the_cause() {
    let dir = Scratch::new();
    for (line, cause) in [("frobnicate", "frobnicate"), ("--log loud", "loud"), ("help x", "'x'")] {
        let message = dir.fails(line);
        assert!(message.starts_with("simpleperf E "), "{message}");
        assert_eq!(message.lines().count(), 1, "{message}");
        assert_has!(message, cause);
    }
}

#[test]
fn a_likely_slip_gets_a_tip() {
    let dir = Scratch::new();
    dir.write("run.data", "");
    assert_has!(dir.fails("report run.data"), "give `-i run.data`. Try `simpleperf help report`.");
}
