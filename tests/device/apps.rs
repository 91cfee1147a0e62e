//! Profiling apps, against the stand-ins for Android.

use std::collections::BTreeSet;

use crate::android::{Android, Manifest};
use crate::device::{Device, Isa, User};
use crate::harness::art;
use crate::{assert_has, require};

const APP: &str = "com.example.app";
const APP_CLASS: &str = "com.example.App.";
const RECORD: &str = "record --app com.example.app -e cpu-clock -f 1500 -g --duration 0.3";

pub fn with_running_app(device: &Device, manifest: Manifest, isa: Isa) -> Android<'_> {
    let android = Android::boot(device);
    android.install(APP, manifest, isa);
    device.ok(User::Shell, &format!("am start -n {APP}/.Main"));
    android
}

/// The Java stacks of the recording that `line` makes.
#[track_caller]
fn stacks(device: &Device, user: User, line: &str) -> Vec<Vec<String>> {
    device.ok(user, &format!("rm -f perf.data; {line}"));
    device.pull("perf.data");
    art::stacks(&device.host, "perf.data")
}

fn left_in_app(device: &Device) -> String {
    device.ok(User::Root, &format!("ls /data/data/{APP}"))
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn java_stacks_are_whole_as_root_and_through_run_as() {
    let device = require!(Device::connect());
    let simpleperf = require!(device.binary("simpleperf"));
    let _android = with_running_app(&device, Manifest::Debuggable, Isa::Arm64);
    for (user, sees_kernel) in [(User::Root, true), (User::Shell, false)] {
        art::assert_whole(&stacks(&device, user, &format!("{simpleperf} {RECORD}")));
        for (key, value) in [
            ("app_package_name", APP),
            ("app_type", "debuggable"),
            ("product_props", "QEMU:Virt:virt"),
            ("android_version", "14"),
            ("android_sdk_version", "34"),
            ("android_build_type", "userdebug"),
        ] {
            assert_eq!(device.host.meta(key).as_deref(), Some(value));
        }
        let dump = device.host.ok("dump");
        assert_eq!(dump.contains("kernel.kallsyms"), sees_kernel);
        assert!(sees_kernel || !dump.contains("ffff8000"), "{dump}");
    }
    assert_eq!(left_in_app(&device), "");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn the_reference_shows_the_same_methods() {
    let device = require!(Device::connect());
    let programs = [require!(device.binary("simpleperf")), require!(device.binary("reference"))];
    let _android = with_running_app(&device, Manifest::Debuggable, Isa::Arm64);
    // On later versions the reference does not use run-as.
    device.ok(User::Root, "setprop ro.build.version.release 9; setprop ro.build.version.sdk 28");
    for user in User::ALL {
        let [ours, theirs] = programs.map(|program| {
            let stacks = stacks(&device, user, &format!("{program} {RECORD}"));
            if program == "simpleperf" {
                art::assert_whole(&stacks);
            }
            stacks.into_iter().flatten().collect::<BTreeSet<_>>()
        });
        assert_eq!(ours, theirs);
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn a_32_bit_app_has_java_stacks() {
    let device = require!(Device::connect());
    let _android = with_running_app(&device, Manifest::Neither, Isa::Thumb);
    for name in ["simpleperf", "simpleperf32"] {
        let simpleperf = require!(device.binary(name));
        art::assert_whole(&stacks(&device, User::Root, &format!("{simpleperf} {RECORD}")));
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn a_profileable_app_goes_through_the_runner_and_others_are_refused() {
    let device = require!(Device::connect());
    require!(device.binary("simpleperf"));
    let android = with_running_app(&device, Manifest::Profileable, Isa::Arm64);
    let line = format!("simpleperf {RECORD} --trace-offcpu -C0-1 2>log");
    let in_java = stacks(&device, User::Shell, &line);
    assert!(in_java.iter().flatten().any(|method| method.starts_with(APP_CLASS)));
    assert_has!(device.ok(User::Shell, "cat log"), "the system's own simpleperf");
    assert_eq!(device.host.meta("app_type").as_deref(), Some("profileable"));

    android.install("com.example.closed", Manifest::Neither, Isa::Arm64);
    for (flags, complaint) in [
        ("--app com.example.app -g --no-unwind", "does not allow --no-unwind"),
        ("--app com.example.app sleep 1", "use --duration"),
        ("--app com.example.closed", "<profileable android:shell=\"true\"/>"),
        ("--app com.example.absent", "is not installed"),
    ] {
        let run = device.run(User::Shell, &format!("simpleperf record {flags}"));
        assert_eq!(run.code, Some(1));
        assert_has!(run.stderr, complaint);
    }
    // The earlier recording is still there.
    device.ok(User::Shell, "test -s perf.data && ! ls *.tmp /data/local/tmp/tracepoint_events*");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn android_studio_records_until_it_sends_a_signal() {
    let device = require!(Device::connect());
    require!(device.binary("simpleperf"));
    let _android = with_running_app(&device, Manifest::Debuggable, Isa::Arm64);
    let features = device.ok(User::Shell, "simpleperf list --show-features");
    assert_has!(features, "dwarf");
    assert_has!(features, "trace-offcpu");
    let output = device.ok(
        User::Shell,
        &format!(
            "am startservice -n {APP}/.Service >/dev/null; cp $(which simpleperf) simpleperf_arm64
             mkfifo notice; pid=$(pidof {APP}); echo $pid
             ./simpleperf_arm64 record -p $pid --app {APP} --call-graph dwarf --trace-offcpu \
                 -o perf.data -f 1000 -e cpu-clock --log-to-android-buffer --exit-with-parent \
                 --start_profiling_fd 5 5>notice 2>errors &
             head -c 7 notice >/dev/null; sleep 0.3; kill -INT $!; wait $! && cat errors"
        ),
    );
    device.pull("perf.data");
    assert_eq!(device.host.report("--sort pid").column("pid"), [output.trim()]);
    assert_eq!(device.host.meta("trace_offcpu").as_deref(), Some("true"));
    assert_has!(device.ok(User::Shell, "logcat -d"), "I simpleperf: Samples recorded: ");
    assert_eq!(left_in_app(&device), "");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn app_launch_counts_from_the_start_of_the_app() {
    let device = require!(Device::connect());
    require!(device.binary("simpleperf"));
    let android = Android::boot(&device);
    android.install(APP, Manifest::Debuggable, Isa::Arm64);
    for user in User::ALL {
        let csv = device.ok(
            user,
            &format!(
                "simpleperf --log fatal stat --csv -e cpu-cycles,major-faults --app {APP} \
                     --duration 0.2 2>&1 &
                 am start -n {APP}/.Main >/dev/null; wait $! && am force-stop {APP}"
            ),
        );
        let lines: Vec<Vec<&str>> = csv.lines().map(|line| line.split(',').collect()).collect();
        assert_eq!(lines[0][0], "Performance counter statistics");
        assert_eq!([lines[1][1], lines[2][1]], ["cpu-cycles", "major-faults"]);
        assert!(lines[1][0].parse::<u64>().unwrap() > 0);
        assert_eq!((lines[3][0], lines.len()), ("Total test time", 4));
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn a_benchmark_records_itself_and_is_collected() {
    let device = require!(Device::connect());
    require!(device.binary("simpleperf"));
    let _android = with_running_app(&device, Manifest::Debuggable, Isa::Arm64);
    let as_app = |line: &str| {
        let line = format!("run-as {APP} sh -c 'PATH=/data/local/tmp/bin:$PATH; {line}'");
        device.run(User::Shell, &line)
    };
    assert_has!(as_app("simpleperf list sw").stderr, "setprop security.perf_harden 0");
    assert_eq!(device.ok(User::Shell, "simpleperf api-prepare 2>&1"), "");
    assert_has!(as_app("simpleperf list sw").ok(), "cpu-clock");
    let run = as_app(&format!(
        "mkdir simpleperf_data; cd simpleperf_data; touch TemporaryFile-1
         printf \"pause\\nresume\\n\" | simpleperf record --log-to-android-buffer --log debug \
             --stdio-controls-profiling --in-app -p $(pidof {APP}) -e sched:sched_switch \
             --tracepoint-events /data/local/tmp/tracepoint_events -o first.data"
    ));
    assert_eq!((&*run.stdout, &*run.stderr), ("started\nok\nok\n", ""));
    assert_has!(as_app("simpleperf record true").stderr, "may not measure a command");

    let listing = device.ok(
        User::Shell,
        &format!("simpleperf api-collect --app {APP} && unzip simpleperf_data.zip"),
    );
    assert!(!listing.contains("TemporaryFile"));
    device.pull("first.data");
    assert_has!(device.host.ok("dump first.data"), "sched:sched_switch");
    // What is not in the archive stays.
    assert_eq!(as_app("ls simpleperf_data").ok(), "TemporaryFile-1\n");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn properties_are_set_only_by_commands_that_need_them() {
    let device = require!(Device::connect());
    require!(device.binary("simpleperf"));
    let android = Android::boot(&device);
    android.install(APP, Manifest::Debuggable, Isa::Arm64);
    let get = |name: &str| device.ok(User::Shell, &format!("getprop {name}")).trim().to_owned();
    device.ok(User::Root, "simpleperf record -e cpu-clock -f 100 true; chmod 644 perf.data");
    device.ok(User::Shell, "simpleperf report && simpleperf dump");
    device.ok(User::Shell, &format!("simpleperf api-prepare --app {APP} --days 1"));
    assert_eq!(get("security.perf_harden"), "1");
    assert_eq!(get("persist.simpleperf.profile_app_uid"), "10100");
    // As where SELinux guards perf events.
    device.ok(User::Root, "echo -1 >/proc/sys/kernel/perf_event_paranoid");
    let list = format!("run-as {APP} /data/local/tmp/bin/simpleperf list sw");
    device.ok(User::Shell, &list);
    device.ok(User::Shell, "setprop persist.simpleperf.profile_app_expiration_time 1");
    assert_has!(device.run(User::Shell, &list).stderr, "profiling is turned off");

    device.ok(User::Root, "setprop security.perf_harden 1");
    device.ok(User::Shell, "simpleperf record -e cpu-clock -f 100 -m 256 --cpu-percent 50 true");
    assert_eq!(get("security.perf_harden"), "0");
    assert_eq!(get("debug.perf_cpu_time_max_percent"), "50");
    assert_eq!(get("debug.perf_event_mlock_kb"), "2056");

    device.ok(User::Root, "simpleperf boot-record --enable '-a -f 100 --duration 0.1'");
    assert_eq!(get("persist.simpleperf.boot_record"), "-a -f 100 --duration 0.1");
    assert_has!(device.ok(User::Root, "cat /data/android/commands"), "simpleperf_boot_data_file");
    device.ok(
        User::Root,
        "simpleperf boot-record --record \"$(getprop persist.simpleperf.boot_record)\" &&
         simpleperf dump /data/simpleperf_boot_data/perf-????????-??-??-??.data >/dev/null &&
         simpleperf boot-record --disable",
    );
    assert_eq!(get("persist.simpleperf.boot_record"), "");
}
