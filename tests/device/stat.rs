//! `stat` and `list` on a CPU with a PMU.

use crate::device::{Device, Isa, User};
use crate::harness::Skip;
use crate::harness::counts::{SHARED_FLAGS, count, counts, masked};
use crate::{assert_has, require};

/// Ten ways to ask for instructions and cycles, for seven counters.
const TEN_EVENTS: &str = "instructions:u,r8:u,r08:u,r008:u,raw-inst-retired:u,\
    cpu-cycles:u,r11:u,r011:u,r0011:u,raw-cpu-cycles:u";

/// The guest, and the name of a static `known_counts` in it.
fn set_up() -> Result<(Device, String), Skip> {
    let device = Device::connect()?;
    device.binary("simpleperf")?;
    let program = device.compile("known_counts.c", Isa::Arm64, "-static");
    Ok((device, program))
}

/// Makes counts repeat exactly. With two cores, each one's counters see some of the other's work.
fn use_one_cpu(device: &Device) {
    device.ok(User::Root, "echo 0 >/sys/devices/system/cpu/cpu1/online");
}

#[track_caller]
fn assert_within(percent: f64, actual: u64, expected: u64) {
    let error = 100.0 * actual.abs_diff(expected) as f64 / expected as f64;
    println!("{actual} against {expected}: {error:.4}%");
    assert!(error <= percent, "{actual} is {error}% from {expected}");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn instructions_are_as_many_as_the_reference_counts() {
    let (device, program) = require!(set_up());
    require!(device.binary("reference"));
    use_one_cpu(&device);
    let instructions = |binary: &str| {
        let line = format!("{binary} stat --csv -e instructions:u {program} loop 10000000");
        count(&device.ok(User::Shell, &line), "instructions:u")
    };
    assert_within(0.01, instructions("simpleperf"), instructions("reference"));
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn every_spelling_of_an_event_counts_the_same() {
    let (device, program) = require!(set_up());
    use_one_cpu(&device);
    let events = [
        "instructions:u",
        "r8:u",
        "raw-instruction-retired:u",
        "armv8_pmuv3/inst_retired/:u",
        "armv8_pmuv3/event=0x8/:u",
    ];
    let line = format!("simpleperf stat --csv --group {} {program} loop 5000000", events.join(","));
    let csv = device.ok(User::Shell, &line);
    assert!(count(&csv, events[0]) > 15_000_000, "{csv}");
    for event in events {
        assert_within(0.1, count(&csv, event), count(&csv, events[0]));
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn scaling_makes_up_for_multiplexing() {
    let (device, program) = require!(set_up());
    use_one_cpu(&device);
    let stat = |flags: &str| {
        device.run(User::Shell, &format!("simpleperf stat --csv {flags} {program} loop 40000000"))
    };
    let whole = stat("--no-multiplexing -e instructions:u,cpu-cycles:u").ok();
    let scaled = stat(&format!("--scale -e {TEN_EVENTS}"));
    assert_eq!(scaled.stderr, "");
    assert!(!scaled.stdout.contains("100.00%,counted"), "{}", scaled.stdout);
    for (i, event) in TEN_EVENTS.split(',').enumerate() {
        let same = if i < 5 { "instructions:u" } else { "cpu-cycles:u" };
        assert_within(3.0, count(&scaled.stdout, event), count(&whole, same));
    }

    let usual = stat(&format!("-e {TEN_EVENTS}"));
    assert_has!(usual.stderr, "multiplexing made these counts estimates");
    assert_within(3.0, count(&usual.stdout, "r8:u"), count(&whole, "instructions:u"));

    let unscaled = stat(&format!("--no-scale -e {TEN_EVENTS}"));
    assert_has!(unscaled.stderr, "multiplexing");
    assert!(count(&unscaled.ok(), "r8:u") < count(&whole, "instructions:u") * 9 / 10);
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn pinned_and_exclusive_events_get_their_way() {
    let (device, program) = require!(set_up());
    let shares = |events: &str| {
        let line = format!("simpleperf stat --csv --scale -e {events} {program} loop 10000000");
        let csv = device.ok(User::Shell, &line);
        let rows = csv.lines().filter(|row| row.ends_with(",counted,"));
        rows.map(|row| row.contains(",100.00%,")).collect::<Vec<_>>()
    };
    assert_eq!(shares(&format!("r8:uD,{TEN_EVENTS}"))[..3], [true, false, false]);
    assert_eq!(shares("r8:u,r11:u"), [true, true]);
    assert_eq!(shares("r8:ue,r11:u"), [false, false]);

    let too_many = TEN_EVENTS.replace(":u", ":uD");
    let run =
        device.run(User::Shell, &format!("simpleperf stat -e {too_many} {program} loop 100000"));
    assert_has!(run.stderr, "Not counted, for want of a free hardware counter");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn events_that_do_not_fit_are_refused_on_request() {
    let (device, _) = require!(set_up());
    let expected = "There are 7 CPU PMU hardware counters available on cpu 0.\n\
        There are 7 CPU PMU hardware counters available on cpu 1.\n";
    assert_eq!(device.ok(User::Shell, "simpleperf stat --print-hw-counter"), expected);
    for (flags, message) in [
        (format!("--no-multiplexing -e {TEN_EVENTS}"), "which has 7 hardware counters free"),
        ("--no-multiplexing -e r8:e,r11".to_owned(), "cannot all be counted all the time"),
        (format!("--group {TEN_EVENTS}"), "split the group"),
        ("-e branch-misses".to_owned(), "not supported on the device: this CPU's PMU lacks it"),
        ("-e raw-cortex-a55-l1d-ws-mode".to_owned(), "another kind of core"),
    ] {
        let run = device.run(User::Shell, &format!("simpleperf stat {flags} echo ran"));
        assert_eq!((run.code, &*run.stdout), (Some(1), ""), "{flags}");
        assert_has!(run.stderr, message);
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn moving_between_cpus_is_not_multiplexing() {
    let (device, program) = require!(set_up());
    let on = |cpu| format!("taskset -c {cpu} {program} loop 2000000");
    for flags in ["", "--cpu 0", "--per-core"] {
        let both = format!("sh -c '{}; {}'", on(0), on(1));
        let line = format!("simpleperf stat --csv --scale --no-multiplexing {flags} -e r11 {both}");
        let run = device.run(User::Shell, &line);
        assert_eq!((run.code, &*run.stderr), (Some(0), ""), "{flags}");
        assert_eq!(
            run.stdout.matches(",100.00%,counted,").count(),
            counts(&run.stdout, "r11").len()
        );
    }
    let run =
        device.run(User::Shell, &format!("taskset -c 1 simpleperf stat --cpu 0 -e r11 {}", on(1)));
    assert_has!(run.stderr, "ran only on other CPUs: r11");
}

/// The Arm topdown tool tells the members of its groups apart by their spelling.
#[test]
#[ignore = "needs the guest of tests/device/run"]
fn leading_zeros_make_another_event_and_a_live_target_causes_no_warning() {
    let (device, program) = require!(set_up());
    let stat = "simpleperf stat --csv --verbose -o out --interval 20 --interval-only-values";
    let line = format!(
        "{program} loop 99999999999 & {stat} -p $! --duration 0.05 --group r11,r8 --group r011,r08 \
         2>&1; kill $!; cat out"
    );
    let csv = device.ok(User::Shell, &line);
    assert!(csv.starts_with("Performance counter statistics,\nr11,tid,"), "{csv}");
    assert_has!(csv, "\nr011,tid,");
    assert!(counts(&csv, "r011")[0] > 0, "{csv}");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn the_whole_system_is_counted_by_cpu_or_by_thread() {
    let (device, program) = require!(set_up());
    let event = "syscalls:sys_enter_getppid";
    let stat = |flags: &str| {
        let work = format!("taskset -c 1 {program} calls 777");
        device.ok(
            User::Root,
            &format!("simpleperf stat --csv -a {flags} -e {event},cycles {work} 2>&1"),
        )
    };
    let csv = stat("--verbose");
    assert!(count(&csv, event) == 777 && count(&csv, "cycles") > 0, "{csv}");
    assert_has!(csv, "cycles,tid,-1,cpu,1,");
    assert_eq!(counts(&stat("--per-core"), event), [0, 777]);
    let csv = stat("--per-thread");
    assert!(csv.starts_with("Performance counter statistics,\ntaskset,"), "{csv}");
    assert_eq!(counts(&csv, event)[0], 777);
    assert_has!(device.run(User::Shell, "simpleperf stat -a true").stderr, "perf_event_paranoid");
    let crowded = format!("simpleperf stat -a --duration 0.03 -e {TEN_EVENTS}");
    assert_has!(device.run(User::Root, &crowded).stderr, "multiplexing");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn a_users_processes_are_counted_and_nobody_elses() {
    let (device, _) = require!(set_up());
    let csv = device.ok(User::Root, "simpleperf stat --csv -u 2000 -v -e cs --duration 0.01");
    for (user, is_counted) in [(User::Shell, true), (User::Root, false)] {
        let adbd = device.ok(user, "echo $PPID");
        assert_eq!(csv.contains(&format!(",tid,{},", adbd.trim())), is_counted, "{user:?}: {csv}");
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn kprobes_count_calls_and_are_removed() {
    let (device, program) = require!(set_up());
    let function = "__arm64_sys_getppid";
    let probes = format!("--kprobe 'p:in {function},r {function}'");
    let events =
        ["kprobes:in".to_owned(), format!("kprobes:r_{function}_0"), format!("kprobes:{function}")];
    let line = format!("simpleperf stat --csv {probes} -e {} {program} calls 42", events.join(","));
    let csv = device.ok(User::Root, &line);
    assert_eq!(events.map(|event| count(&csv, &event)), [42; 3]);
    let run = device.run(User::Root, &format!("simpleperf stat {probes} -e kprobes:no_such true"));
    assert_has!(run.stderr, "the kernel refused the kprobe");
    assert_eq!(device.ok(User::Root, "cat /sys/kernel/tracing/kprobe_events"), "");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn refusals_name_their_cause() {
    let (device, _) = require!(set_up());
    let stderr = |line: &str| device.run(User::Shell, line).stderr;
    let few_files = "ulimit -n 12; simpleperf stat -e cs,faults,r8,r11,task-clock,cpu-clock true";
    assert_has!(stderr(few_files), "too many open files");
    device.ok(User::Root, "sysctl kernel.perf_event_paranoid=2");
    assert_has!(stderr("simpleperf stat -e cycles true"), "user space only");
    device.ok(User::Root, "sysctl kernel.perf_event_paranoid=3");
    for line in ["simpleperf stat true", "simpleperf list sw"] {
        assert_has!(stderr(line), "perf_event_paranoid is 3");
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn it_prints_what_the_reference_prints() {
    let (device, program) = require!(set_up());
    require!(device.binary("reference"));
    let hardware = [
        "--verbose -e cpu-cycles,instructions",
        "--per-core -e cpu-cycles,instructions",
        "--group cpu-cycles:u,cpu-cycles:k,instructions:u,instructions:k",
        "--group raw-bus-access,raw-bus-cycles -e r11,armv8_pmuv3/cpu_cycles/",
        "-a -e cpu-cycles,instructions",
        "-a --per-core --verbose -e cpu-cycles",
    ];
    for flags in SHARED_FLAGS.into_iter().chain(hardware) {
        for format in ["", "--csv"] {
            let [ours, theirs] = ["simpleperf", "reference"].map(|binary| {
                let line =
                    format!("taskset -c 0 {binary} stat {format} {flags} {program} loop 999");
                let report = device.ok(User::Root, &format!("{line} 2>&1"));
                // Older builds call the command's thread by their own name.
                masked(&report.replace("reference", &program))
            });
            assert_eq!(ours, theirs, "{format} {flags}");
        }
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn it_lists_what_the_reference_lists() {
    let (device, _) = require!(set_up());
    require!(device.binary("reference"));
    for arguments in ["", "--show-features"] {
        let [ours, theirs] = ["simpleperf", "reference"].map(|binary| {
            let list = device.ok(User::Root, &format!("{binary} list {arguments} 2>&1"));
            // The descriptions are our own.
            let lines = list.lines().filter(|line| !line.starts_with("  #"));
            lines.map(|line| line.split('\t').next().unwrap().to_owned()).collect::<Vec<_>>()
        });
        assert_eq!(ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs), None);
        assert_eq!(ours.len(), theirs.len());
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn raw_events_of_an_unknown_core_are_tried() {
    let (device, _) = require!(set_up());
    let known = device.ok(User::Shell, "simpleperf list raw");
    assert_has!(known, "  raw-l1d-cache-refill-inner (supported on cpu 0-1)\t\t# L1 data cache: ");
    // CPU 1 passes for a design that no table has.
    let line = "awk '/^CPU part/ && n++ { $4 = \"0xfff\" } 1' /proc/cpuinfo >cpuinfo && \
        unshare -m sh -c 'mount --bind cpuinfo /proc/cpuinfo && simpleperf list raw'";
    let mixed = device.ok(User::Root, line);
    assert_has!(mixed, "  raw-inst-retired (supported on cpu 0-1)");
    assert_has!(mixed, "  raw-l1d-cache (supported on cpu 0, may supported on cpu 1)");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn the_32_bit_binary_counts_too() {
    let device = require!(Device::connect());
    require!(device.binary("simpleperf32"));
    let program = device.compile("known_counts.c", Isa::Arm64, "-static");
    let event = "syscalls:sys_enter_write";
    let flags = format!("-e raw-cpu-cycles,{event} --tp-filter 'count < 7'");
    let csv = device.ok(User::Root, &format!("simpleperf32 stat --csv {flags} {program} sizes 20"));
    assert!(count(&csv, event) == 7 && count(&csv, "raw-cpu-cycles") > 0, "{csv}");
}
