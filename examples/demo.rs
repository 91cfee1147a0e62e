//! Profiles a small workload and prints where its time went: `cargo run --release --example demo`.
//!
//! It runs `simpleperf record -g --report` on a second copy of itself, into a temporary folder.

use std::ffi::OsString;
use std::hint::black_box;
use std::process::ExitCode;

#[inline(never)]
fn count_primes(limit: u32) -> usize {
    (2..limit).filter(|&n| (2..).take_while(|d| d * d <= n).all(|d| n % d != 0)).count()
}

#[inline(never)]
fn longest_collatz_run(limit: u64) -> Option<usize> {
    let step = |&n: &u64| (n > 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
    (1..limit).map(|start| std::iter::successors(Some(start), step).count()).max()
}

fn main() -> std::io::Result<ExitCode> {
    if std::env::args().any(|argument| argument == "--work") {
        black_box((count_primes(black_box(2_000_000)), longest_collatz_run(black_box(1_000_000))));
        return Ok(ExitCode::SUCCESS);
    }
    let folder = tempfile::tempdir()?;
    let record = ["simpleperf", "record", "-g", "--report", "-o"].map(OsString::from);
    let output = folder.path().join("perf.data");
    let rest = [output.into(), std::env::current_exe()?.into(), "--work".into()];
    Ok(simpleperf::cli::main(record.into_iter().chain(rest)))
}
