//! Heap profiling on arm64.

use crate::android::{Android, Manifest};
use crate::device::{Device, Isa, User};
use crate::harness::heap::{
    KNOWN_STEPS, RECORD_MANY, amount, assert_known, assert_many, assert_no_warnings,
};
use crate::{assert_has, require};

/// A ring holds a whole run, since the guest's cores take long turns.
const RECORD: &str = "heap record --sampling-interval 1 --stack-size 2K -m 8192";

fn assert_no_probes(device: &Device) {
    assert_eq!(device.ok(User::Root, "cat /sys/kernel/tracing/uprobe_events"), "");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn a_leak_and_churn_are_right_to_the_byte() {
    let device = require!(Device::connect());
    let simpleperf = require!(device.binary("simpleperf"));
    // With signed return addresses too, which a probe of the return replaces.
    for flags in ["-pthread", "-pthread -static -mbranch-protection=standard"] {
        let program = device.compile("heap_user.c", Isa::Arm64, flags);
        device.ok(User::Root, &format!("{simpleperf} {RECORD} {program} {KNOWN_STEPS}"));
        device.pull("heap.data");
        assert_known(&device.host);
    }
    let report =
        device.ok(User::Root, &format!("{simpleperf} heap report --sort symbol -g callee"));
    assert_has!(report, "-- by_calloc\n          |\n           -- kinds\n              main\n");
    assert_no_probes(&device);
    let refusal = device.run(User::Shell, &format!("{simpleperf} heap record --probes true"));
    assert_has!(refusal.stderr, "needs root");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn so_they_are_without_root_in_64_and_32_bits() {
    let device = require!(Device::connect());
    for (simpleperf, isa) in [("simpleperf", Isa::Arm64), ("simpleperf32", Isa::Thumb)] {
        let simpleperf = require!(device.binary(simpleperf));
        // Without tables, a 32-bit frame has no caller.
        let program = device.compile("heap_user.c", isa, "-pthread -funwind-tables");
        let record = "heap record --sampling-interval 1 --stack-size 2K";
        device.ok(User::Shell, &format!("{simpleperf} {record} {program} {KNOWN_STEPS}"));
        device.pull("heap.data");
        assert_known(&device.host);
        let report = device.host.ok("heap report --sort symbol -g callee");
        assert_has!(report, "-- by_calloc\n          |\n           -- kinds\n              main\n");
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn the_kernel_samples_without_bias() {
    let device = require!(Device::connect());
    let simpleperf = require!(device.binary("simpleperf"));
    let program = device.compile("heap_user.c", Isa::Arm64, "-pthread");
    let steps = "brief_threads hand_on many";
    let log = device.ok(User::Root, &format!("{simpleperf} {RECORD_MANY} {program} {steps} 2>&1"));
    assert!(!log.contains("BPF"), "{log}");
    device.pull("heap.data");
    assert_many(&device.host);
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn children_are_followed_as_their_threads_come_and_go() {
    let device = require!(Device::connect());
    let simpleperf = require!(device.binary("simpleperf"));
    let program = device.compile("heap_user.c", Isa::Arm64, "-pthread");
    let steps = format!("fork brief_threads leak exec {program} brief_threads leak");
    device.ok(User::Root, &format!("{simpleperf} {RECORD} {program} {steps}"));
    device.pull("heap.data");
    assert_eq!(amount(&device.host, "leak", ""), 200_000);
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn attaching_and_leaving_does_no_harm() {
    let device = require!(Device::connect());
    let simpleperf = require!(device.binary("simpleperf"));
    let program = device.compile("heap_user.c", Isa::Arm64, "-pthread");
    // The target aborts if a block is not as it should be.
    let script = format!(
        "mkfifo in out; {program} busy leak <in >out & target=$!; exec 3>in 4<out; read -r _ <&4; \
         for _ in 1 2; do {simpleperf} {RECORD} -p $target --duration 0.2 || exit; done; \
         exec 3>&-; wait $target"
    );
    device.ok(User::Root, &script);
    assert_no_probes(&device);
    device.pull("heap.data");
    assert_no_warnings(&device.host);
    assert!(amount(&device.host, "check_blocks", "--metric total-count") > 10);
    assert!(amount(&device.host, "check_blocks", "--metric unreleased-count") <= 2);
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn a_32_bit_program_is_said_not_to_be_followed() {
    let device = require!(Device::connect());
    let simpleperf = require!(device.binary("simpleperf"));
    let program = device.compile("heap_user.c", Isa::Thumb, "-pthread");
    device.ok(User::Root, &format!("{simpleperf} {RECORD} {program} leak"));
    let report = device.ok(User::Root, &format!("{simpleperf} heap report"));
    assert_has!(report, "libc.so.6 was not followed, as it is not arm64 code");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn an_app_is_found_by_its_package() {
    const APP: &str = "com.example.app";
    let device = require!(Device::connect());
    let simpleperf = require!(device.binary("simpleperf"));
    let android = Android::boot(&device);
    android.install(APP, Manifest::Debuggable, Isa::Arm64);
    device.ok(User::Shell, &format!("am start -n {APP}/.Main"));
    device.ok(User::Root, &format!("{simpleperf} {RECORD} --app {APP} --duration 0.3"));
    device.pull("heap.data");
    let dump = device.host.ok("dump -i heap.data");
    assert_has!(dump, format!("app_package_name = {APP}"));
    assert_has!(dump, format!("comm {APP}"));
}
