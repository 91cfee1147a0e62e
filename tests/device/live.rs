//! The live views and the tracepoint reports, on the whole system.

use crate::device::{Device, Isa, User};
use crate::harness::load::Tmux;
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

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn browse_leads_to_the_hottest_line() {
    let device = require!(Device::connect());
    let tmux = require!(Tmux::sized(&device.host, 80, 24));
    let load = device.compile("changing_load.c", Isa::Arm64, "-static -g");
    device.host.write("changing_load.c", include_str!("../programs/changing_load.c"));
    device.push("changing_load.c");
    device.ok(User::Shell, &format!("simpleperf record -g -e cpu-clock:u {load} burn 50"));
    let report = |keys: &str| device.ok(User::Shell, &format!("simpleperf report -q -s {keys}"));
    let (serial, folder) = (User::Shell.serial().unwrap(), &device.folder);
    let shell =
        format!("adb -s {serial} shell -t 'cd {folder}; simpleperf browse --source-dirs .'");
    device.host.write("browse", shell);
    tmux.enter("sh browse");

    let (screen, functions) = (tmux.wait_for("q quit"), report("symbol"));
    let words = |line: &str| Vec::from_iter(line.split_whitespace().map(str::to_owned));
    let (shown, hottest) = (words(screen.lines().nth(3).unwrap()), words(&functions));
    assert_eq!([&shown[0], &shown[2]], [&hottest[0], &hottest[1]], "{screen}");

    tmux.press("a");
    let source =
        tmux.wait_until(|it| it.contains("Source of first") && it.contains("next hottest"));
    let lines = words(&report("srcline --children --symbols first"));
    let number = lines[2].rsplit(':').next().unwrap();
    let text = include_str!("../programs/changing_load.c")
        .lines()
        .nth(number.parse::<usize>().unwrap() - 1);
    let row = words(&format!("{} {} {number} {}", lines[1], lines[0], text.unwrap())).join(" ");
    assert!(
        source.lines().any(|it| it.contains('%')
            && words(it).len() > 3
            && row.starts_with(&words(it).join(" "))),
        "{row}\n{source}"
    );
    tmux.press("q");
    tmux.wait_for("ready:");
    assert!(tmux.is_restored());

    // A script's terminal has no window, so it gets the bytes of a pipe.
    let line = format!("cd {folder}; simpleperf report -q -s symbol");
    assert_eq!(device.adb(User::Shell, &["shell", "-tt", &line]).ok().replace('\r', ""), functions);
}
