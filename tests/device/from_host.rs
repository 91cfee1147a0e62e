//! `simpleperf device` and `binary-cache`, on the host, through the real adb.

use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::android::{Android, Manifest};
use crate::device::{Device, Isa, User};
use crate::harness::made_up::MadeUp;
use crate::harness::{Background, Run, SIMPLEPERF, Skip, wait_until};
use crate::{assert_has, assert_within, require};

const APP: &str = "com.example.app";
const LEFTOVERS: &str = "cd /data/local/tmp; ls -d simpleperf-* 2>/dev/null; true";

/// A phone that `device` has never touched.
fn connect() -> Result<Device, Skip> {
    let device = Device::connect()?;
    device.binary("simpleperf")?;
    device.ok(User::Root, "cd /data/local/tmp; rm -rf simpleperf simpleperf-* native_libs");
    Ok(device)
}

fn command(device: &Device, line: &str) -> Command {
    let binaries = std::path::absolute(std::env::var("GUEST_BINARIES").unwrap()).unwrap();
    let mut command = device.host.command(SIMPLEPERF, line);
    command.env("SIMPLEPERF_PHONE_BINARIES", binaries);
    command
}

fn run(device: &Device, line: &str) -> Run {
    command(device, line).output().unwrap().into()
}

/// Both streams of a command that must exit with `code`.
#[track_caller]
pub fn exits(code: i32, device: &Device, line: &str) -> String {
    let run = run(device, line);
    assert_eq!(run.code, Some(code), "`{line}`: {}", run.stderr);
    run.stdout + &run.stderr
}

/// The path on the phone of `split`, which is busy for ever when given 0.
fn split(device: &Device) -> String {
    let name = device.compile("split.c", Isa::Arm64, "-g");
    device.host.exec("aarch64-linux-gnu-strip", &format!("--strip-debug {name}")).ok();
    device.push(&name);
    std::fs::remove_file(device.host.path(&name)).unwrap();
    format!("{}/{name}", device.folder)
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn a_command_goes_from_an_empty_phone_to_a_report() {
    let device = require!(connect());
    let split = split(&device);
    let record = "device record -r '-g -f 10000 --no-dump-symbols --no-dump-kernel-symbols'";
    let output = exits(0, &device, &format!("{record} --report -cmd '{split} 20 150000'"));
    assert_has!(output, "Pushing ");
    // The recording has no names, so these come from the cache.
    assert_has!(output, "heavy");
    assert_within!(device.host.report("--symfs binary_cache").own("heavy"), 65.0..80.0);
    std::fs::create_dir(device.host.path("empty")).unwrap();
    assert_eq!(device.host.report("--symfs empty").own("heavy"), 0.0);
    assert_eq!(device.ok(User::Shell, LEFTOVERS), "");

    device.ok(User::Shell, &format!("cp /system/bin/busybox {split}"));
    let output = exits(0, &device, "binary-cache --cache-dir other");
    assert_has!(output, "another build of it than was recorded");

    let output = exits(1, &device, "device record -r '-e no-such-event' -- true");
    assert_has!(output, "no-such-event");
    assert!(!output.contains("Pushing"), "{output}");
    assert!(device.host.report("").samples() > 0, "the earlier recording is kept");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn ctrl_c_stops_and_still_pulls() {
    let device = require!(connect());
    let script = format!("{0} 5 150000; exec {0} 0 150000", split(&device));
    let line = format!("device record -nb -r '-f 10000' -- sh -c '{script}'");
    let mut host = command(&device, &line);
    host.process_group(0);
    let mut host = Background::spawn(host);
    assert_eq!(host.read_line(), "ready");
    // As a terminal does it: to the whole group.
    device.host.exec("sh", &format!("-c 'kill -INT -{}'", host.pid())).ok();
    host.finish();
    assert!(device.host.report("").own("heavy") > 0.0);
    assert!(!device.host.path("binary_cache").exists());

    // Nor does the recorder outlive a host that is killed.
    let mut host = Background::spawn(command(&device, &line));
    assert_eq!(host.read_line(), "ready");
    drop(host);
    wait_until("the recorder ends", || device.run(User::Shell, "pidof simpleperf").code == Some(1));
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn running_processes_are_recorded_by_pid_by_name_and_system_wide() {
    let device = require!(connect());
    // Mostly idle, since a busy guest is slow to serve adb.
    let script = format!("#!/bin/sh\nwhile {} 1 150000; do sleep 0.1; done", split(&device));
    device.host.write("looper", script);
    device.push("looper");
    let start = "chmod +x looper; trap '' HUP; ./looper </dev/null >/dev/null 2>&1 & echo $!";
    let pid = device.ok(User::Shell, start);
    let as_root = format!("-s {} --system_wide", std::env::var("DEVICE_ROOT").unwrap());
    for target in [&format!("--pid {pid}"), "-np looper", &as_root] {
        exits(0, &device, &format!("device record -r '-f 10000 --duration 0.3' {target}"));
        assert!(device.host.report("").own("heavy") > 0.0, "{target}");
    }
    let kallsyms = String::from_utf8(device.host.read("binary_cache/kallsyms")).unwrap();
    assert!(kallsyms.starts_with("ffff"), "{}", &kallsyms[..100]);
    assert_eq!(device.ok(User::Root, "cat /proc/sys/kernel/kptr_restrict"), "2\n");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn a_started_recording_outlives_the_connection() {
    let device = require!(connect());
    assert_has!(exits(1, &device, "device stop"), "no recording to stop");
    assert_has!(exits(1, &device, "device start -r '-e no-such-event' -- true"), "no-such-event");

    let script = format!("until [ -e go ]; do sleep 0.1; done; {} 20 150000", split(&device));
    let script = format!("cd {}; {script}; touch finished; exec sleep 600", device.folder);
    exits(0, &device, &format!("device start -r '-g -f 10000' -- sh -c '{script}'"));
    assert_has!(exits(1, &device, "device start -- true"), "device stop");

    let serial = std::env::var("DEVICE_SHELL").unwrap();
    device.adb(User::Root, &["disconnect", &serial]).ok();
    device.ok(User::Root, "touch go; until [ -e finished ]; do sleep 0.1; done");
    let unplugged = run(&device, "device stop");
    device.adb(User::Root, &["connect", &serial]).ok();
    device.adb(User::Shell, &["wait-for-device"]).ok();
    assert_has!(unplugged.stderr, "is not connected");

    let output = exits(0, &device, "device stop --report");
    assert_has!(output, "heavy");
    assert!(!output.contains("already ended"), "{output}");
    assert_eq!(device.ok(User::Shell, LEFTOVERS), "");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn run_passes_words_and_exit_codes_on_unchanged() {
    let device = require!(connect());
    let words = ["a b", "it's", "$HOME;`id`", "*", "", "-lib"];
    let mut host = command(&device, "device run stat -o /dev/null printf [%s]");
    let output = Run::from(host.args(words).output().unwrap()).ok();
    assert_eq!(output, words.map(|word| format!("[{word}]")).concat());
    exits(7, &device, "device run record --use-cmd-exit-code -o /dev/null sh -c 'exit 7'");
    assert_has!(exits(1, &device, "device run --root list"), "neither `adb root` nor `su`");
    assert_has!(exits(1, &device, "device run --phone-binaries . list"), "arm64/simpleperf");
    let unchosen = command(&device, "device run list").env_remove("ANDROID_SERIAL").output();
    assert_has!(Run::from(unchosen.unwrap()).stderr, "several phones are connected");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn unstripped_libraries_are_pushed_once_and_name_the_samples() {
    let device = require!(connect());
    let (host, folder) = (&device.host, &device.folder);
    let library = device.compile("split.c", Isa::Arm64, "-shared -fPIC -Wl,-Bsymbolic");
    host.write("libs/libsplit.so", host.read(&library));
    host.exec("aarch64-linux-gnu-strip", &format!("{library} -o libsplit.so")).ok();
    host.exec("aarch64-linux-gnu-gcc", &format!("-L. -lsplit -Wl,-rpath,{folder} -o main")).ok();
    ["libsplit.so", "main"].into_iter().for_each(|name| device.push(name));
    device.ok(User::Root, "mkdir ../native_libs && touch ../native_libs/stale.so");

    let line = format!("device record -r '-f 10000' -lib libs -- {folder}/main 5 150000");
    assert_has!(exits(0, &device, &line), "Pushing libs/libsplit.so");
    assert!(!exits(0, &device, &line).contains("Pushing"));
    assert!(host.report("").own("heavy") > 50.0);
    let list = device.ok(User::Shell, "cat ../native_libs/build_id_list");
    let (id, name) = list.trim().split_once('=').unwrap();
    assert_eq!(device.ok(User::Shell, "ls -1 ../native_libs | grep so"), format!("{name}\n"));
    assert!(host.read(&format!("binary_cache/{}/libsplit.so", &id[2..])) == host.read(&library));
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn an_app_is_launched_and_recorded() {
    let device = require!(connect());
    let android = Android::boot(&device);
    android.install(APP, Manifest::Debuggable, Isa::Arm64);
    assert_has!(exits(1, &device, "device record -p com.example.other"), "is not installed");

    let options = "-r '-e cpu-clock -f 1000 -g --duration 0.4'";
    let line = format!("device record -p {APP} -a .Main --compile_java_code {options}");
    assert_has!(exits(1, &device, &line), "is a debug build");
    exits(0, &device, &format!("{line} --unrepresentative_profile_debug_app"));
    assert_has!(device.host.ok("report --children"), "com.example.App.hot");
    assert!(device.host.path(&format!("binary_cache/data/app/{APP}/base.apk")).is_file());
    let commands = device.ok(User::Shell, "cat /data/android/commands");
    assert_has!(commands, format!("pm compile -f -m speed {APP}"));

    // A test's process ends by itself, and the recording with it.
    let start = "device start --unrepresentative-profile-debug-app";
    exits(0, &device, &format!("{start} -p {APP} -t Tests -r '-e cpu-clock -f 1000 -g'"));
    exits(0, &device, "device stop -nb -o test.data");
    assert_has!(device.host.ok("report --children -i test.data"), "com.example.App.hot");
    assert_eq!(device.ok(User::Shell, LEFTOVERS), "");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn an_apps_own_recordings_are_collected() {
    let device = require!(connect());
    let android = Android::boot(&device);
    android.install(APP, Manifest::Debuggable, Isa::Arm64);
    exits(0, &device, &format!("device prepare -p {APP} --max-sample-rate 5000"));
    assert_eq!(device.ok(User::Shell, "getprop security.perf_harden"), "0\n");
    assert_eq!(device.ok(User::Shell, "cat /proc/sys/kernel/perf_event_max_sample_rate"), "5000\n");

    device.host.write("out/a.data", "earlier");
    let record = "mkdir simpleperf_data; echo later >simpleperf_data/a.data";
    device.ok(User::Shell, &format!("run-as {APP} sh -c '{record}'"));
    assert_eq!(run(&device, &format!("device collect -p {APP} -o out")).ok(), "out/a.data.1\n");
    assert_eq!(device.host.read("out/a.data"), b"earlier");
    assert_eq!(device.host.read("out/a.data.1"), b"later\n");
    assert_eq!(device.host.path("out").read_dir().unwrap().count(), 2);
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn an_apps_packed_and_private_libraries_are_pulled() {
    let device = require!(connect());
    let android = Android::boot(&device);
    android.install(APP, Manifest::Debuggable, Isa::Arm64);
    let id = "ab".repeat(20);
    let library = device.compile("split.c", Isa::Arm64, &format!("-shared -Wl,--build-id=0x{id}"));
    device.host.exec("python3", &format!("-m zipfile -c split.apk {library}")).ok();
    device.push("split.apk");
    device.ok(User::Shell, &format!("run-as {APP} sh -c 'echo dex >private.dex'"));

    let packed = format!("{}/split.apk!/{library}", device.folder);
    let private = format!("/data/data/{APP}/private.dex");
    let mut recording = MadeUp::new(APP);
    recording.meta("app_package_name", APP).build_id(&packed, &[0xab; 20]);
    recording.map(0x10000, 0x1000, &packed).map(0x20000, 0x1000, &private);
    device.host.write("perf.data", recording.sample(1, &[0x10010, 0x20010]).bytes());
    assert_has!(exits(0, &device, "binary-cache"), "has 2 of the recording's 2 binaries");
    assert!(
        device.host.read(&format!("binary_cache/{id}/{library}")) == device.host.read(&library)
    );
    assert_eq!(device.host.read(&format!("binary_cache{private}")), b"dex\n");
    assert_eq!(device.ok(User::Shell, LEFTOVERS), "");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn an_app_that_is_only_profileable_is_launched_by_its_icon() {
    let device = require!(connect());
    let android = Android::boot(&device);
    android.install(APP, Manifest::Profileable, Isa::Arm64);
    let line = format!("device record -p {APP} --launch -r '-e cpu-clock -g --duration 0.4' -nb");
    // There is no `monkey` yet, and the recorder must not go on waiting for the app.
    assert_has!(exits(1, &device, &line), format!("cannot start {APP}"));
    // The system's simpleperf may stay, and its polling slows the guest's clock.
    wait_until("our recorder ends", || {
        let processes = device.ok(User::Shell, "ps -o user,comm");
        assert_has!(processes, "shell");
        !processes.lines().any(|line| line.starts_with("shell") && line.ends_with("simpleperf"))
    });
    device.ok(User::Shell, &format!("am start -n {APP}/.Main"));
    wait_until("the system's ends", || device.run(User::Shell, "pidof simpleperf").code == Some(1));

    device.host.write("monkey", "#!/bin/sh\n[ \"$1 $3\" = '-p 1' ] && am start -n \"$2/.Main\"");
    device.push("monkey");
    device.ok(User::Root, "cp monkey /system/bin && chmod 755 /system/bin/monkey");
    exits(0, &device, &line);
    assert_has!(device.host.ok("report --children"), "com.example.App.hot");
}
