//! Our files in Linux perf and in upstream simpleperf.

use super::set_up;
use crate::harness::{self, reports::number_after};
use crate::{assert_has, require};

#[test]
fn linux_perf_finds_the_names_of_the_events() {
    let (dir, perf) = (require!(set_up()), require!(harness::tool("perf")));
    dir.record("-g -e cpu-clock:u,page-faults:u ./split 5");
    let header = dir.exec(perf, "report --header-only").ok();
    assert_has!(header, "event : name = cpu-clock:u,");
    assert_has!(header, "event : name = page-faults:u,");
}

#[test]
fn tracepoints_and_time_off_the_cpu_are_read_by_both() {
    require!(harness::root());
    let (dir, perf) = (require!(set_up()), require!(harness::tool("perf")));
    for flags in [
        "-e cpu-clock --trace-offcpu",
        "-e sched:sched_switch",
        "-e sched:sched_switch -z",
        "-e sched:sched_switch -g --post-unwind",
    ] {
        let recorded = number_after(&dir.record(&format!("{flags} sleep 0.05")), "recorded: ");
        assert_has!(dir.ok("dump"), "prev_comm: sleep");
        dir.ok("merge -i perf.data,perf.data -o twice");
        for (file, samples) in [("perf.data", recorded), ("twice", 2 * recorded)] {
            let script = dir.exec(&perf, &format!("script -G -i {file}")).ok();
            assert_has!(script, "prev_comm=sleep");
            assert_eq!(script.lines().count() as u64, samples, "{flags}");
        }
        if let Ok(upstream) = harness::reference() {
            assert_has!(dir.exec(&upstream, "report").ok(), "Samples: ");
            dir.exec(&upstream, "dump").ok();
        }
    }
}
