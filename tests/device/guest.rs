//! The guest is the phone that the other tests take it for.

use crate::device::{Device, Isa, User};
use crate::{assert_has, require};

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn it_is_laid_out_like_a_phone() {
    let device = require!(Device::connect());
    assert_eq!(device.ok(User::Root, "id -u"), "0\n");
    assert_eq!(device.ok(User::Shell, "/system/bin/sh -c 'id -u'"), "2000\n");
    assert_eq!(device.ok(User::Shell, "cat /sys/devices/system/cpu/online"), "0-1\n");
    assert_has!(device.ok(User::Shell, "ls /sys/bus/event_source/devices"), "armv8_pmuv3");
    assert_has!(device.run(User::Root, "mkdir /tmp").stderr, "Read-only file system");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn files_output_and_exit_codes_cross_adb() {
    let device = require!(Device::connect());
    device.host.write("in", "text");
    device.push("in");
    let run = device.run(User::Shell, "rev in >out; echo one; echo two >&2; exit 3");
    assert_eq!((run.code, &*run.stdout, &*run.stderr), (Some(3), "one\n", "two\n"));
    assert_eq!(std::fs::read_to_string(device.pull("out")).unwrap().trim(), "txet");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn it_runs_static_and_dynamic_programs_of_each_instruction_set() {
    let device = require!(Device::connect());
    for isa in Isa::ALL {
        for flags in ["", "-static"] {
            let program = device.compile("instruction_set.c", isa, flags);
            assert_eq!(device.ok(User::Shell, &program).trim(), isa.name());
        }
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn a_reset_undoes_probes_hotplug_and_sysctls() {
    let device = require!(Device::connect());
    let state = "cat /sys/devices/system/cpu/online /sys/kernel/tracing/[ku]probe_events \
                 /proc/sys/kernel/perf_event_paranoid";
    let before = device.ok(User::Root, state);
    device.ok(
        User::Root,
        "echo 0 >/sys/devices/system/cpu/cpu1/online && sysctl -w kernel.perf_event_paranoid=3 && \
         echo 'p:k do_sys_openat2' >/sys/kernel/tracing/kprobe_events && \
         echo 'p:u /system/bin/adbd:0x10000' >/sys/kernel/tracing/uprobe_events",
    );
    assert_eq!(device.ok(User::Root, state).lines().count(), before.lines().count() + 2);
    assert_eq!(device.ok(User::Root, &format!("reset-device && {state}")), before);
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn the_reference_can_sample_cpu_cycles() {
    let device = require!(Device::connect());
    for binary in ["reference", "reference32"] {
        require!(device.binary(binary));
        let work = "dd if=/dev/zero of=/dev/null bs=1M count=200";
        let log = device.ok(User::Shell, &format!("{binary} record -e cpu-cycles {work} 2>&1"));
        let (_, rest) = log.split_once("Samples recorded: ").expect(&log);
        let samples = rest.split([' ', '.']).next().unwrap().replace(',', "");
        assert!(samples.parse::<u32>().unwrap() >= 20, "{log}");
    }
}
