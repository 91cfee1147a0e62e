//! Runs the tests. Rust's own runner would count one that finds that it cannot run as passed.

use std::process::ExitCode;
use std::sync::RwLock;

use libtest_mimic::{Arguments, Completion, Trial};

use crate::harness::SKIPPED;

pub struct Test {
    pub path: &'static str,
    pub function: fn(),
    /// Whether no other may run beside it.
    pub is_alone: bool,
}

inventory::collect!(Test);

pub fn run() -> ExitCode {
    static MACHINE: RwLock<()> = RwLock::new(());
    let trial = |&Test { path, function, is_alone }| {
        Trial::ignorable_test(path.trim_start_matches("cli::"), move || {
            // A lock that a failed test has poisoned is held all the same.
            let _held = if is_alone { Ok(MACHINE.write()) } else { Err(MACHINE.read()) };
            function();
            Ok(if SKIPPED.take() { Completion::ignored() } else { Completion::Completed })
        })
    };
    let mut tests = Vec::from_iter(inventory::iter::<Test>);
    // Together at the start, they need not wait for a long test to end.
    tests.sort_by_key(|it| (!it.is_alone, it.path));
    libtest_mimic::run(&Arguments::from_args(), tests.into_iter().map(trial).collect()).exit_code()
}
