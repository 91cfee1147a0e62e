//! The live views and the tracepoint reports, on the whole system.

use crate::device::{Device, Isa, User};
use crate::{assert_has, require};

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn the_whole_system_is_seen() {
    let device = require!(Device::connect());
    let load = device.compile("changing_load.c", Isa::Arm64, "-static");
    device.ok(User::Root, &format!("mv {load} load"));
    let run = |line: &str| device.ok(User::Root, &format!("simpleperf {line}"));

    let sched = run("trace-sched -a --check-spinloop 0.02 --spin-rate 0.3 load burn 100");
    let row = sched.lines().find(|line| line.ends_with("  load")).expect(&sched);
    let runtime: f64 = row.split(' ').next().unwrap().parse().unwrap();
    assert!((95.0..115.0).contains(&runtime), "{sched}");
    assert_has!(sched, "spin loops in process load (");
    assert!(!sched.contains("simpleperf"), "{sched}");
    assert_has!(run("trace-sched --duration 0.1"), "Total Runtime: ");

    run("kmem record -g load pipes 50");
    device.pull("perf.data");
    let slab = device.host.ok("kmem report --slab-sort hit,caller");
    let row = slab.lines().find(|line| line.ends_with(" alloc_pipe_info")).expect(&slab);
    assert!(row.split(' ').next().unwrap().parse::<u32>().unwrap() >= 100, "{slab}");

    let execs = run("monitor -a --exclude-perf -e sched:sched_process_exec load pipes 0");
    assert_has!(execs, "sample name=sched:sched_process_exec ip=0xffff");
    assert_has!(run("top -a -K -f 1000 load burn 50"), "  first\n");
    assert_has!(run("top -f 100 --duration 0.1"), "Event: cpu-cycles");
}
