//! `record` on the phone, reported on the host.

use crate::device::{Device, Isa, User};
use crate::harness::Skip;
use crate::harness::reports::{Report, number_after};
use crate::{assert_has, assert_within, require};

/// About 60 ms of the guest's time.
const SHORT: &str = "20 150000";

fn set_up() -> Result<(Device, String), Skip> {
    let device = Device::connect()?;
    let split = device.compile("split.c", Isa::Arm64, "-fomit-frame-pointer");
    Ok((device, split))
}

/// Runs a shell line that records, and reports the result here.
#[track_caller]
fn record(device: &Device, user: User, line: &str, report_flags: &str) -> Report {
    device.ok(User::Root, "rm -f perf.data");
    device.ok(user, line);
    device.pull("perf.data");
    device.host.report(report_flags)
}

fn finds_the_split(recorder: &str, isas: &[Isa]) {
    let device = require!(Device::connect());
    require!(device.binary(recorder));
    // The emulated cores share a clock, so each would count some of the other's cycles.
    device.ok(User::Root, "echo 0 >/sys/devices/system/cpu/cpu1/online");
    for &isa in isas {
        // Android's 32-bit compilers make unwind tables unasked; Debian's does not.
        let split = device.compile("split.c", isa, "-fomit-frame-pointer -funwind-tables");
        std::fs::remove_file(device.host.path(&split)).unwrap();
        for user in User::ALL {
            let report = record(
                &device,
                user,
                &format!("{recorder} record -g -f 10000 {split} 37 150000"),
                "",
            );
            let case = (isa, user);
            assert_eq!(report.0["name"].as_str().unwrap().split(':').next(), Some("cpu-cycles"));
            assert_within!(report.own("heavy"), 72.0..78.0, case);
            assert_within!(report.own("light"), 22.0..28.0, case);
            assert_within!(report.under("main"), 97.0..=100.0, case);
            assert_within!(report.under("_start"), 98.0..=100.0, case);
            if device.binary("reference").is_ok() {
                assert_eq!(
                    device.ok(user, "reference report --children"),
                    device.host.ok("report --children"),
                    "{case:?}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn the_arm64_recorder_finds_the_split_in_every_instruction_set() {
    finds_the_split("simpleperf", &Isa::ALL);
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn the_32_bit_recorder_finds_the_split() {
    finds_the_split("simpleperf32", &Isa::ALL);
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn it_needs_no_temporary_or_current_folder() {
    let (device, split) = require!(set_up());
    let line = |output: &str| {
        format!(
            "unset TMPDIR; cd / && simpleperf record -g --post-unwind -z {output} {split} {SHORT}"
        )
    };
    let report =
        record(&device, User::Shell, &line(&format!("-o {}/perf.data", device.folder)), "");
    assert_within!(report.under("main"), 90.0..=100.0);
    assert_has!(device.run(User::Shell, &line("")).stderr, "-o /data/local/tmp/perf.data");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn the_whole_system_is_recorded_until_sigterm() {
    let (device, split) = require!(set_up());
    let line = |flags: &str| {
        format!(
            "mkfifo started; {split} 0 150000 >/dev/null & busy=$!; \
             simpleperf record -g --duration 30 -f 1000 --trace-offcpu -e cpu-clock -a {flags} --start_profiling_fd 5 5>started & \
             cat started; {split} {SHORT}; kill -STOP $busy; kill $!; rm started; wait $!; \
             status=$?; kill -KILL $busy; exit $status"
        )
    };
    let report = record(&device, User::Root, &line(""), "--sort comm");
    assert!(report.column("comm").iter().any(|name| name == "simpleperf"), "{report:?}");
    assert_eq!(device.host.meta("system_wide_collection").unwrap(), "true");
    let by_process = device.host.report(&format!("--comms {split} --symbols main --sort pid"));
    assert_eq!(by_process.rows().len(), 2, "one that was there before, and one that came later");
    let report = record(&device, User::Root, &line("--exclude-perf"), "--sort comm");
    assert!(report.column("comm").iter().all(|name| name != "simpleperf"), "{report:?}");
    assert_has!(
        device.run(User::Shell, "simpleperf record -a --duration 0.1").stderr,
        "the whole system"
    );
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn a_process_is_still_itself_after_its_exit_record() {
    let (device, split) = require!(set_up());
    // It leaves the CPU for the last time as a zombie, and stays one.
    let script = format!("{split} 1 1000 >/dev/null & echo $! >pid; exec sleep 1");
    let line = format!("simpleperf record -a -e sched:sched_switch sh -c '{script}'");
    record(&device, User::Root, &line, "");
    let pid = device.ok(User::Root, "cat pid");
    let lines = device.host.ok(&format!("export --format jsonl --include-pid {}", pid.trim()));
    let last: serde_json::Value = serde_json::from_str(lines.lines().last().unwrap()).unwrap();
    assert_has!(last["thread"].to_string(), "split");
    assert_eq!([&last["pid_reuses"], &last["tid_reuses"]], [0, 0]);
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn a_users_processes_are_recorded() {
    let (device, split) = require!(set_up());
    let pid = device.ok(User::Shell, &format!("{split} 0 150000 >/dev/null 2>&1 & echo $!"));
    let report = record(
        &device,
        User::Root,
        &format!("simpleperf record -u 2000 --duration 0.05; kill {pid}"),
        "--sort pid",
    );
    assert_eq!(report.column("pid")[0], pid.trim());
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn kprobes_are_sampled_with_kernel_names_and_removed() {
    let device = require!(Device::connect());
    let program = device.compile("known_counts.c", Isa::Arm64, "");
    let report = record(
        &device,
        User::Root,
        &format!(
            "simpleperf record -g --kprobe 'p:in __arm64_sys_getppid' -e kprobes:in {program} calls 42"
        ),
        "",
    );
    assert_eq!(
        (report.samples(), report.own("__arm64_sys_getppid"), report.under("main")),
        (42, 100.0, 100.0)
    );
    assert_eq!(
        device
            .ok(User::Root, "cat /sys/kernel/tracing/kprobe_events /proc/sys/kernel/kptr_restrict"),
        "2\n"
    );
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn hardware_counters_are_read_with_each_sample() {
    let (device, split) = require!(set_up());
    let report = record(
        &device,
        User::Shell,
        &format!(
            "simpleperf record -e cpu-cycles:u --add-counter instructions:u --no-inherit {split} {SHORT}"
        ),
        "",
    );
    let instructions =
        |row: usize| report.rows()[row]["self"]["counts"]["instructions:u"].as_f64().unwrap();
    assert_within!(instructions(0) / instructions(1), 2.5..3.6);
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn a_cpu_that_comes_and_goes_is_recorded_while_it_is_there() {
    let (device, split) = require!(set_up());
    let cpu = "/sys/devices/system/cpu/cpu1/online";
    for target in ["-a", "-p $$"] {
        let script = format!(
            "rm -f started; mkfifo started; echo 0 >{cpu}
             simpleperf record -f 1000 -e cpu-clock,task-clock {target} --start_profiling_fd 5 5>started &
             cat started
             for round in 1 2; do echo 1 >{cpu}; sleep 1.2; taskset 2 {split} {SHORT}; echo 0 >{cpu}; sleep 0.6; done
             kill $!; wait $!"
        );
        record(&device, User::Root, &script, "");
        for report in device.host.reports("--cpu 1 --symbols heavy --sort pid") {
            assert_eq!(report.rows().len(), 2, "{target}: {report:?}");
        }
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn limits_are_raised_only_while_recording() {
    let device = require!(Device::connect());
    let show = "cat /proc/sys/kernel/perf_event_max_sample_rate /proc/sys/kernel/perf_cpu_time_max_percent";
    device.ok(
        User::Root,
        "sysctl kernel.perf_cpu_time_max_percent=90 kernel.perf_event_max_sample_rate=500",
    );
    assert_eq!(
        device.ok(User::Root, &format!("simpleperf record -f 600 --cpu-percent 95 {show}; {show}")),
        "600\n95\n500\n90\n"
    );
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn the_recorder_alone_gets_a_real_time_priority() {
    let device = require!(Device::connect());
    // Field 40 is the priority.
    let priorities = device.ok(
        User::Root,
        "simpleperf record -r 42 sh -c 'cut -d\" \" -f40 /proc/$PPID/task/*/stat /proc/$$/stat'",
    );
    assert_eq!(priorities, "42\n42\n0\n");
    assert_has!(device.run(User::Shell, "simpleperf record -r 42 true").stderr, "-r needs root");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn tracefs_is_mounted_when_root_needs_it() {
    let device = require!(Device::connect());
    let line = "simpleperf record -e sched:sched_process_exec true";
    let unmounted = format!("unshare -m sh -c 'umount /sys/kernel/tracing && {line}'");
    assert_eq!(number_after(&device.run(User::Root, &unmounted).stderr, "Samples recorded: "), 1);
}
