//! `trace-sched` and `kmem`, on processes of our own. The device tests cover the whole system.

use crate::harness::{self, Scratch};
use crate::{assert_has, require};

/// The first number in the line that has `text`.
#[track_caller]
fn number(report: &str, text: &str) -> f64 {
    let line = report.lines().find(|line| line.contains(text));
    let number = line.and_then(|line| line.split([' ', ',']).find_map(|word| word.parse().ok()));
    number.unwrap_or_else(|| panic!("no number beside {text:?} in:\n{report}"))
}

#[test]
fn trace_sched_finds_a_known_runtime_live_and_in_a_file() {
    require!(harness::root());
    let scratch = Scratch::new();
    scratch.compile("changing_load.c", "");
    let options = "--show-threads --check-spinloop 0.1 --spin-rate 0.01";
    let live = scratch.ok(&format!("trace-sched {options} ./changing_load burn 400"));
    scratch.ok("record -e sched:sched_stat_runtime ./changing_load burn 400");
    let read = scratch.ok(&format!("trace-sched {options} --record-file perf.data"));
    for report in [live, read] {
        let row = report
            .lines()
            .find(|line| line.starts_with("Thread") && line.ends_with("changing_load"));
        assert!((300.0..420.0).contains(&number(row.unwrap(), "ms")), "{report}");
        assert_has!(report, " spin loops in process changing_load (");
    }
    let calm = scratch.ok("trace-sched --check-spinloop 1000 --record-file perf.data");
    assert!(!calm.contains("Detect") && !calm.contains("Thread"), "{calm}");
    assert_has!(scratch.fails("trace-sched --record-file perf.data --spin-rate 1.5"), "up to 1");
    assert_has!(scratch.fails("kmem report"), "record them with `simpleperf kmem record`");
}

#[test]
fn trace_sched_charges_the_thread_that_ran_and_not_the_one_that_was_sampled() {
    require!(harness::root());
    let scratch = Scratch::new();
    scratch.compile("changing_load.c", "");
    scratch.ok("record -e sched:sched_stat_runtime ./changing_load burn 400");
    let report = scratch.report("--sort pid");
    let event = (report.0["config"].as_u64().unwrap() as u16).to_le_bytes();
    let pid = report.column("pid")[0].parse::<u32>().unwrap().to_le_bytes();
    // Each sample's own `pid` field, after the common ones, is made to name another thread.
    let mut file = scratch.read("perf.data");
    for at in 0..file.len() - 32 {
        if file[at..][..2] == event
            && file[at + 4..][..4] == pid
            && let Some(field) = file[at + 8..][..24].chunks_mut(4).find(|word| **word == pid)
        {
            field.copy_from_slice(&7_654_321u32.to_le_bytes());
        }
    }
    scratch.write("perf.data", file);
    let report = scratch.ok("trace-sched --record-file perf.data");
    assert!((300.0..420.0).contains(&number(&report, "7654321")), "{report}");
}

#[test]
fn kmem_counts_the_pipes_that_a_process_opens() {
    require!(harness::root());
    let scratch = Scratch::new();
    scratch.compile("changing_load.c", "");
    // The shell becomes the recorder's target, and runs the load once it has heard `STARTED`.
    let script = format!(
        "mkfifo started; (read -r word <started; exec ./changing_load pipes 200) &\n\
         exec {} kmem record --slab -g -p $! --start_profiling_fd 3 3>started",
        harness::SIMPLEPERF
    );
    scratch.write("script", script);
    let run = scratch.exec("sh", "script");
    assert!(run.code == Some(0) && !run.stderr.contains("_node"), "{}", run.stderr);

    // Each pipe is a structure and a ring of buffers.
    let flat = scratch.ok("kmem report --slab");
    assert_eq!(number(&flat, " alloc_pipe_info "), 400.0, "{flat}");
    let deep = scratch.ok("kmem report -g --slab-sort hit,caller");
    assert_has!(deep, "Accumulated_Hit  Caller");
    assert_eq!(number(&deep, "Total allocations"), number(&flat, "Total allocations"));
    assert!(number(&deep, "  create_pipe_files") >= 800.0, "{deep}");
    assert_has!(deep, "\n       -- alloc_pipe_info\n");
    scratch.ok("kmem report --slab-sort ptr,gfp_flags -o by-pointer");
    assert_has!(String::from_utf8(scratch.read("by-pointer")).unwrap(), "GfpFlags\n0x");
    assert_has!(scratch.fails("kmem report --slab-sort size"), "the keys are hit, caller");
    assert_has!(
        scratch.fails("trace-sched --record-file perf.data"),
        "isn't recorded in perf.data"
    );
}

#[test]
fn help_among_kmem_records_options_records_nothing() {
    let scratch = Scratch::new();
    assert_has!(scratch.ok("kmem record --slab -t 2000000000 --help"), "Usage: simpleperf record");
    assert!(!scratch.path("perf.data").exists());
}
