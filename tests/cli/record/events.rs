//! Events, rates and clocks.

use super::set_up;
use crate::harness::reports::{despite_stolen_time, number_after};
use crate::harness::{self, Scratch};
use crate::{assert_has, assert_within, require};

/// The `sample_freq` or `sample_period` line of each event.
fn rates(dir: &Scratch, flags: &str) -> Vec<String> {
    dir.record(&format!("{flags} true"));
    let dump = dir.ok("dump");
    let lines = dump
        .lines()
        .map(str::trim)
        .filter(|line| line.starts_with("sample_freq") || line.starts_with("sample_period"));
    lines.map(|line| line["sample_".len()..].to_owned()).collect()
}

#[test]
fn a_rate_covers_the_events_after_it_and_the_first_also_those_before() {
    let dir = require!(set_up());
    assert_eq!(rates(&dir, ""), ["freq 4000"]);
    assert_eq!(rates(&dir, "-F 100 -f 200"), ["freq 200"]);
    assert_eq!(
        rates(&dir, "-e cpu-clock -f 100 -e task-clock -c 7 --group faults,cs"),
        ["freq 100", "freq 100", "period 7", "period 7"]
    );
}

#[test]
fn the_rate_is_kept() {
    let dir = require!(set_up());
    // The program works for 200 ms.
    for (flags, expected) in [("-f 1000", 170..260), ("-c 500000", 340..520)] {
        let samples = despite_stolen_time(expected.start, || {
            dir.record(&format!("-e cpu-clock {flags} ./stacks plain"));
            dir.report("").samples()
        });
        assert_within!(samples, expected, flags);
    }
}

#[test]
fn without_a_pmu_the_default_is_the_clock() {
    let dir = require!(set_up());
    let has_pmu = dir.ok("list hw").contains("cpu-cycles");
    assert_eq!(dir.record("true").contains("switch to cpu-clock"), !has_pmu);
    assert_has!(dir.ok("report"), if has_pmu { "Event: cpu-cycles" } else { "Event: cpu-clock" });
    if !has_pmu {
        assert_has!(dir.fails("record -e cpu-cycles true"), "no PMU");
        assert_has!(dir.fails("record -b true"), "branches");
    }
}

#[test]
fn modifiers_choose_user_space_or_the_kernel() {
    require!(harness::root());
    let dir = require!(set_up());
    dir.record("-e cpu-clock:u,cpu-clock:k ./stacks syscalls");
    let in_kernel: Vec<f64> =
        dir.reports("--sort dso").iter().map(|it| it.own("[kernel.kallsyms]")).collect();
    assert_eq!(in_kernel, [0.0, 100.0]);
}

#[test]
fn tracepoints_are_recorded_with_their_fields_and_filters() {
    require!(harness::root());
    let dir = require!(set_up());
    dir.compile("known_counts.c", "");
    dir.record("-g -e syscalls:sys_enter_getppid ./known_counts calls 123");
    let report = dir.report("");
    assert_eq!((report.samples(), report.under("main")), (123, 100.0));
    dir.record("-e syscalls:sys_enter_write --tp-filter 'count == 6' sh -c 'echo hello; echo hi; echo world'");
    assert_eq!(dir.ok("dump").matches("    count: 0x6\n").count(), 2);
    assert_eq!(dir.report("").samples(), 2);
}

#[test]
fn a_uprobe_samples_each_call_and_is_removed_even_after_a_kill() {
    require!(harness::root());
    let dir = require!(set_up());
    let symbols = dir.exec("objdump", "-F -d split").ok();
    let offset = symbols.split_once("<light> (File Offset: ").unwrap().1.split(')').next().unwrap();
    let name = format!("light{}", std::process::id());
    let probe =
        format!("--uprobe 'p:{name} {}:{offset}' -e uprobes:{name}", dir.path("split").display());
    let is_there =
        || std::fs::read_to_string("/sys/kernel/tracing/uprobe_events").unwrap().contains(&name);
    dir.record(&format!("{probe} ./split 17 10"));
    let report = dir.report("");
    assert_eq!((report.samples(), report.own("light"), is_there()), (17, 100.0, false));

    let recorder = super::start_recording(&dir, &format!("{probe} sleep 100"));
    assert!(is_there());
    drop(recorder);
    harness::wait_until("the probe is removed", || !is_there());
}

#[test(alone)]
fn a_program_that_sleeps_half_its_time_shows_half() {
    require!(harness::root());
    let dir = require!(set_up());
    for event in ["", "-e task-clock:u"] {
        dir.record(&format!("-g {event} --trace-offcpu ./stacks naps"));
        assert_within!(dir.report("").under("nap"), 45.0..55.0);
        assert_has!(dir.ok("report-sample"), "switch_on: false");
    }
    assert_eq!(dir.report("--sort dso").under("[kernel.kallsyms]"), 0.0);
}

#[test]
fn counters_are_read_with_each_sample() {
    let dir = require!(set_up());
    dir.compile("known_counts.c", "");
    dir.record("-e page-faults -c 10 --add-counter minor-faults,task-clock --no-inherit ./known_counts faults 3000");
    let report = dir.report("--sort pid");
    let counts = report.rows()[0]["self"]["counts"].as_object().unwrap();
    let count = |event: &str| {
        counts.iter().find(|(name, _)| name.starts_with(event)).unwrap().1.as_u64().unwrap()
    };
    assert_within!(count("minor-faults"), 2950..3200);
    assert!(count("task-clock") > 0);
    assert_has!(dir.ok("report --print-event-count"), "EventCount_minor-faults");
}

#[test]
fn samples_are_timed_by_the_chosen_clock() {
    let dir = require!(set_up());
    dir.record("--clockid realtime ./stacks plain");
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    assert_within!(
        number_after(&dir.ok("report-sample --remove-gaps 0"), "  time: ") / 1_000_000_000,
        now - 60..=now
    );
    for clock in ["perf", "boottime", "monotonic_raw", "monotonic"] {
        dir.record(&format!("--clockid {clock} ./split 2"));
        assert_eq!(dir.meta("clockid").unwrap(), clock);
        assert!(
            number_after(&dir.ok("report-sample --remove-gaps 0"), "  time: ") / 1_000_000_000
                < now / 2
        );
    }
}

#[test]
fn mistakes_are_explained() {
    let dir = require!(set_up());
    for (flags, message) in [
        ("-e cpu-clok", "Did you mean 'cpu-clock'?"),
        ("-f 0", "at least 1"),
        ("-m 3", "power of two"),
        ("-g -m 1", "too small for one sample"),
        ("-z=23", "at most 22"),
        ("--call-graph dwarf,100", "multiple of 8"),
        ("--no-unwind", "needs -g"),
        ("-j u", "a kind of branch"),
        ("--clockid sundial", "monotonic"),
        ("-e faults --trace-offcpu", "-e cpu-clock"),
        ("--add-counter faults", "--no-inherit"),
        ("--add-meta-info key=", "KEY=VALUE"),
        ("--start_profiling_fd 99", "is not open"),
        ("-a -p 1", "cannot be used with"),
    ] {
        assert_has!(dir.fails(&format!("record {flags} true")), message);
    }
}
