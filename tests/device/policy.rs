//! What Android's SELinux policy does to `--app`, as the stand-ins apply it for each version.

use crate::android::{Android, Manifest};
use crate::apps::with_running_app;
use crate::device::{Device, Isa, User};
use crate::harness::art::METHODS;
use crate::harness::counts::count;
use crate::{assert_has, require};

const APP: &str = "com.example.app";
const RECORD: &str = "simpleperf record --app com.example.app -e cpu-clock -f 1500 -g";
const BY_THE_SYSTEM: &str = "the system's own simpleperf";

/// Runs a line that must record the app into perf.data, and gives its log.
#[track_caller]
fn record(device: &Device, line: &str) -> String {
    let log = device.ok(User::Shell, &format!("rm -f perf.data; {{ {line}; }} 2>&1"));
    device.pull("perf.data");
    assert!(device.host.report("").under(METHODS[0]) > 0.0, "{log}");
    log
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn the_runners_output_arrives_with_and_without_pipes() {
    let device = require!(Device::connect());
    let android = with_running_app(&device, Manifest::Profileable, Isa::Arm64);
    device.ok(User::Root, "mkdir -m 777 /data/android/sdcard");
    let (stat, elsewhere) =
        (format!("simpleperf stat --app {APP} --csv --duration 0.1"), "/data/android/sdcard/out");
    for level in [30, 34] {
        android.set_api_level(level);
        let line = format!(
            "{RECORD} --include-uid 10100 --duration 0.2 -o {elsewhere} && mv {elsewhere} perf.data"
        );
        assert_has!(record(&device, &line), "Samples recorded: ");
        for way in ["", ">>out; cat out; rm out", &format!("-o {elsewhere}; cat {elsewhere}")] {
            assert_has!(device.ok(User::Shell, &format!("{stat} {way}")), ",task-clock,");
        }
        assert_has!(
            device.run(User::Shell, &format!("{stat} -e no-such-event")).stderr,
            "no-such-event"
        );
        let line = format!(
            "rm -f started; {RECORD} --start_profiling_fd 5 5>>started &
             until [ -s started ]; do sleep 0.05; done; sleep 0.2; kill $!; wait $!"
        );
        record(&device, &line);
    }
    device.ok(User::Shell, "! ls ../simpleperf-*");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn an_output_that_does_not_arrive_is_a_failure() {
    let device = require!(Device::connect());
    let _android = with_running_app(&device, Manifest::Profileable, Isa::Arm64);
    device.ok(User::Root, "ln -sf /system/bin/silent /system/bin/simpleperf; cd /system/bin; echo '#!/bin/sh' >silent; chmod 755 silent");
    device.ok(User::Shell, "echo earlier >out");
    for subcommand in ["record -o out", "api-collect -o out", "stat"] {
        let run = device.run(User::Shell, &format!("simpleperf {subcommand} --app {APP}"));
        assert_eq!(run.code, Some(1));
        assert_has!(run.stderr, "none of its output arrived");
    }
    assert_eq!(device.ok(User::Shell, "cat out"), "earlier\n");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn recordings_leave_an_app_only_for_a_safe_copy() {
    let device = require!(Device::connect());
    let android = Android::boot(&device);
    android.install(APP, Manifest::Profileable, Isa::Arm64);
    let save = format!(
        "cd /data/data/{APP}; mkdir simpleperf_data; echo mine >simpleperf_data/a; chown -R 10100 ."
    );
    let collect = format!("simpleperf api-collect --app {APP}");
    device.ok(User::Root, &save);
    let into_nothing =
        format!("cd /data/data/{APP}; ! simpleperf api-collect --in-app --out-fd 5 5>/dev/null");
    device.ok(User::Root, &into_nothing);
    assert_eq!(
        device.ok(User::Shell, &format!("{collect} && unzip -p simpleperf_data.zip")),
        "mine\n"
    );
    assert_eq!(
        device.ok(User::Shell, &format!("! {collect} && unzip -p simpleperf_data.zip")),
        "mine\n"
    );

    device.ok(User::Root, &format!("{save}; chmod 666 /dev/full"));
    assert_has!(
        device.run(User::Shell, &format!("{collect} -o /dev/full")).stderr,
        "is left in /data/local/tmp/"
    );
    assert_eq!(
        device.ok(User::Shell, "unzip -p ../simpleperf-*.spool && rm ../simpleperf-*.spool"),
        "mine\n"
    );
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn on_android_16_the_kernel_is_measured_through_the_runner() {
    let device = require!(Device::connect());
    let android = with_running_app(&device, Manifest::Debuggable, Isa::Arm64);
    android.set_api_level(36);
    assert_has!(record(&device, &format!("{RECORD} --trace-offcpu --duration 0.2")), BY_THE_SYSTEM);
    assert_eq!(device.host.meta("app_type").as_deref(), Some("debuggable"));
    let csv = device.ok(User::Shell, &format!("simpleperf stat --app {APP} --csv --duration 0.1"));
    assert_has!(csv, ",task-clock,");
    assert!(count(&csv, "context-switches") > 0, "{csv}");

    // Ours does what needs no kernel, and what the runner does not allow.
    let line = format!("simpleperf record --app {APP} -e cpu-clock:u -g --duration 0.2");
    assert!(!record(&device, &line).contains(BY_THE_SYSTEM));
    assert_has!(record(&device, &format!("{RECORD} -z --duration 0.2")), "user space only: run-as");
    let refusal = device.run(User::Shell, &format!("{RECORD} -z --trace-offcpu")).stderr;
    assert_has!(
        refusal,
        "may not measure the kernel on this system, and simpleperf_app_runner does not allow -z"
    );
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn platform_signed_and_privileged_apps_go_through_the_runner() {
    for manifest in [Manifest::Privileged, Manifest::Platform] {
        let device = require!(Device::connect());
        let _android = with_running_app(&device, manifest, Isa::Arm64);
        assert_has!(record(&device, &format!("timeout 20 {RECORD} --duration 0.2")), BY_THE_SYSTEM);
        let line = format!(
            "am force-stop {APP}; rm -f log; timeout 20 {RECORD} --duration 0.2 2>log &
             until grep -qs Waiting log; do sleep 0.1; done; am start -n {APP}/.Main; wait $! && cat log"
        );
        assert_has!(record(&device, &line), BY_THE_SYSTEM);
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn an_apps_user_is_found_by_its_name() {
    let device = require!(Device::connect());
    let _android = with_running_app(&device, Manifest::Neither, Isa::Arm64);
    device.ok(User::Root, "simpleperf record -u u0_a100 -e cpu-clock --duration 0.1");
    device.pull("perf.data");
    let pid = device.ok(User::Shell, &format!("pidof {APP}"));
    assert_eq!(device.host.report("--sort pid").column("pid"), [pid.trim()]);
}
