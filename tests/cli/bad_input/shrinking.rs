//! Files that are cut while they are mapped.

use std::io::Read;
use std::process::Stdio;

use super::{MAIN, program};
use crate::assert_has;
use crate::harness::made_up::MadeUp;
use crate::harness::{Run, SIMPLEPERF, Scratch};

/// Cuts `name` to `len` bytes while `line` waits for all but the first byte of its output to be read.
fn run_cut(dir: &Scratch, line: &str, name: &str, len: u64) -> Run {
    let mut command = dir.command(SIMPLEPERF, line);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    std::fs::File::options().write(true).open(dir.path(name)).unwrap().set_len(len).unwrap();
    Run::from(child.wait_with_output().unwrap())
}

/// The message with which that fails.
fn cut_under(dir: &Scratch, line: &str, name: &str, len: u64) -> String {
    let run = run_cut(dir, line, name, len);
    assert_eq!(run.code, Some(1), "{line}, cut to {len}: {}", run.stderr);
    run.stderr
}

#[test]
fn a_recording_that_shrinks_is_an_error() {
    let (dir, mut file) = (Scratch::new(), program());
    (0..20_000).for_each(|_| _ = file.sample(1, &[MAIN]));
    let whole = file.bytes();
    // The last cut lies within the last page, which reads as zeros and raises no signal.
    for len in [0, 1_000_000, 200 + file.data.len() as u64 - 30] {
        for line in ["dump", "export --format perf-script"] {
            dir.write("perf.data", &whole);
            assert_has!(cut_under(&dir, line, "perf.data", len), "shrank while it was being read");
        }
        // This one has read it all before it prints.
        dir.write("perf.data", &whole);
        let expected = dir.ok("report-sample");
        assert!(run_cut(&dir, "report-sample", "perf.data", len).ok() == expected[1..]);
    }
}

#[test]
fn a_binary_that_shrinks_is_an_error() {
    let (dir, mut file) = (Scratch::new(), MadeUp::new("app"));
    file.map(0, 1 << 20, &dir.compile("split.c", "-pie").display().to_string());
    // The first sample has the symbols read. Those at the end have more of their names looked up.
    (0..20_000).for_each(|_| _ = file.sample(1, &[0x1000]));
    (0x600..0x2000).step_by(16).for_each(|address| _ = file.sample(1, &[address]));
    dir.write("perf.data", file.bytes());
    assert_has!(cut_under(&dir, "dump", "split", 0), "shrank while it was being read");
}
