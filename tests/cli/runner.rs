//! Runs the tests. Rust's own runner would count one that finds that it cannot run as passed.

use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Trial};

use crate::harness::SKIPPED;

/// A test's path and function.
pub struct Test(pub &'static str, pub fn());

inventory::collect!(Test);

pub fn run() -> ExitCode {
    let trial = |&Test(path, function)| {
        Trial::ignorable_test(path.trim_start_matches("cli::"), move || {
            function();
            Ok(if SKIPPED.take() { Completion::ignored() } else { Completion::Completed })
        })
    };
    let mut trials = Vec::from_iter(inventory::iter.into_iter().map(trial));
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
