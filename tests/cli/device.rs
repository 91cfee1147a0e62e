//! What `device` and `binary-cache` do without a phone. `tests/device/from_host.rs` has the rest.

use crate::harness::made_up::MadeUp;
use crate::harness::{Run, SIMPLEPERF, Scratch, tool};
use crate::{assert_has, require};

/// Runs simpleperf where the only adb that it can find is `script`, if any.
fn with_adb(dir: &Scratch, script: Option<&str>, line: &str) -> Run {
    if let Some(script) = script {
        // Written by another process, so that no child of ours can inherit it open for writing.
        dir.write("script", format!("#!/bin/sh\n{script}\n"));
        dir.exec("sh", "-c 'mkdir -p platform-tools; install script platform-tools/adb'").ok();
    }
    let mut command = dir.command(SIMPLEPERF, line);
    command.env_clear().env("PATH", dir.path("none")).env("ANDROID_HOME", dir.path(""));
    command.output().unwrap().into()
}

#[test]
fn a_phone_that_cannot_be_used_is_explained() {
    let dir = Scratch::new();
    assert_has!(with_adb(&dir, None, "device run list").stderr, "cannot find adb");
    for (list, flags, cause) in [
        ("", "", "no phone is connected"),
        (r"A\tdevice\nB\tdevice", "", "several phones are connected: A, B"),
        (r"A\tdevice", "--serial C", "C is not connected; adb knows of A"),
        (r"A\tdevice\r\nB\tunauthorized\r", "-s B", "B has not authorised this computer"),
        (r"A\toffline", "", "A is offline"),
        (r"A\tno permissions (user in plugdev group)", "", "udev"),
        (r"A\trecovery", "", "recovery mode"),
    ] {
        let script = format!(r"printf 'List of devices attached\n{list}\n\n'");
        let run = with_adb(&dir, Some(&script), &format!("device record {flags} --pid 1"));
        assert_eq!(run.code, Some(1));
        assert_has!(run.stderr, cause);
    }
}

#[test]
fn root_comes_by_restarting_adbd_or_by_su() {
    for (build, su, wanted) in [
        ("userdebug", "none", "root\nshell cd /data/local/tmp"),
        ("user", "su 0 sh -c", "shell su 0 sh -c 'cd /data/local/tmp"),
        ("user", "su -c", "shell su -c 'cd /data/local/tmp"),
    ] {
        let dir = Scratch::new();
        dir.write("android/arm64/simpleperf", "");
        let script = format!(
            r#"[ "$1" = devices ] && printf 'A\tdevice\n' && exit
            shift 2
            case "$*" in
            *uname*) printf 'aarch64\n2000\n34\n{build}\n' ;;
            "shell id -u") [ -e restarted ] && echo 0 || {{ : >restarted; exit 1; }} ;;
            "shell {su} 'id -u'") echo 0 ;;
            *"'id -u'") exit 127 ;;
            root) echo root >>calls; echo restarting adbd as root ;;
            *) printf '%s\n' "$*" >>calls ;;
            esac"#
        );
        with_adb(&dir, Some(&script), "device run --phone-binaries android --root list").ok();
        let calls = String::from_utf8(dir.read("calls")).unwrap();
        assert!(calls.starts_with(wanted), "{calls}");
    }
}

#[cfg(perf_events)]
#[test]
fn repeated_runs_are_pulled_until_one_is_not_whole() {
    require!(crate::harness::perf_events());
    let dir = Scratch::new();
    dir.write("android/arm64/simpleperf", "");
    dir.write("phone/.keep", "");
    std::os::unix::fs::symlink(SIMPLEPERF, dir.path("phone/simpleperf")).unwrap();
    // The phone is a folder here, with the real recorder in it.
    let script = r#"PATH=/usr/bin:/bin
        [ "$1" = devices ] && printf 'A\tdevice\n' && exit
        shift 2
        here() { printf %s "$1" | sed "s|/data/local/tmp|$PWD/phone|g"; }
        case "$*" in
        *uname*) printf 'aarch64\n0\n34\nuser\n' ;;
        push* | *chmod*) ;;
        pull*) cp "$(here "$3")" "$4" ;;
        *) HOST=$PPID exec sh -c "$(here "$2")" ;;
        esac"#;
    let record = |rest: &str| {
        let line = "device record --phone-binaries android -nb -r '-e cpu-clock:u' -o runs";
        with_adb(&dir, Some(script), &format!("{line} --repeat 2 {rest}"))
    };
    record("-- true").ok();
    assert_has!(record("-- true").stderr, "already has runs");
    for (second_run, cause) in [
        ("exit 3", "failed (exit status: 3)"),
        ("kill $PPID; exec sleep 60", "cut it short"),
        ("kill -INT $HOST; exec sleep 60", "interrupted"),
    ] {
        let run =
            record(&format!("--append -- sh -c 'mkdir once && exit; rmdir once; {second_run}'"));
        assert_eq!(run.code, Some(1), "{}", run.stderr);
        assert_has!(run.stderr, cause);
    }
    assert_eq!(
        dir.list("runs"),
        Vec::from_iter((1..=5).map(|n| format!("run-00{n}.data"))).join(" ")
    );
    assert_eq!(dir.list("phone"), ".keep simpleperf");
    dir.ok("report -i runs/run-005.data");
}

#[test]
fn bad_arguments_are_refused_before_any_phone_is_sought() {
    let dir = Scratch::new();
    for (line, cause) in [
        ("device", "say what to do"),
        ("device record", "say what to record"),
        ("device record -np a --pid 1", "cannot be used with"),
        ("device record --pid 1 --launch", "need --app"),
        ("device record --pid 1 -r '-g -o x'", "-r may not have -o"),
        ("device record -cmd 'a \"b'", "is not closed"),
        ("device start -p a -lib nowhere", "not a folder"),
        ("device record --pid 1 --repeat 2", "--output"),
        ("device record --pid 1 --repeat 2 -o runs --report", "cannot be used with"),
        ("device record --pid 1 --append", "--repeat"),
        ("device collect", "--app"),
        ("binary-cache", "perf.data"),
    ] {
        assert_has!(with_adb(&dir, None, line).stderr, cause);
    }
    assert_has!(dir.ok("device record -h"), "--native-program");
    assert_has!(dir.ok("help device stop"), "--report");
}

#[cfg(target_os = "linux")]
#[test]
fn the_cache_keeps_the_least_stripped_build_with_the_recorded_id() {
    require!(tool("objcopy"));
    let dir = Scratch::new();
    let id = "ab".repeat(20);
    dir.compile("split.c", "-g -Wl,--build-id=0x1234567812345678");
    dir.write("other/libsplit.so", dir.read("split"));
    dir.compile("split.c", &format!("-g -Wl,--build-id=0x{id}"));
    dir.write("full/renamed", dir.read("split"));
    for (folder, flag) in [("stripped", "--strip-all"), ("debug", "--only-keep-debug")] {
        dir.write(&format!("{folder}/notes.txt"), "not a binary");
        dir.exec("objcopy", &format!("{flag} split {folder}/libsplit.so")).ok();
    }
    let (sampled, idle) = ("/data/app/base.apk!/lib/libsplit.so", "/system/lib64/libidle.so");
    let mut recording = MadeUp::new("app");
    recording.map(0x10000, 0x2000, sampled).build_id(sampled, &[0xab; 20]);
    recording.map(0x20000, 0x2000, idle).build_id(idle, &[0x12, 0x34, 0x56, 0x78].repeat(2));
    dir.write("perf.data", recording.sample(1, &[0x11000]).bytes());
    let fill = |flags: &str| {
        let run = with_adb(&dir, None, &format!("binary-cache {flags}"));
        assert_eq!(run.code, Some(0), "{}", run.stderr);
        (run.stderr, String::from_utf8(dir.read("binary_cache/build_id_list")).unwrap())
    };

    let (messages, list) = fill("-lib other");
    assert_has!(messages, "going on without a phone");
    assert_has!(messages, format!("missing are {sampled};"));
    assert_eq!(list, "");

    let place = format!("{id}/libsplit.so");
    for (folders, kept) in [
        ("stripped debug", "stripped/libsplit.so"),
        ("full stripped", "full/renamed"),
        ("stripped", "full/renamed"),
    ] {
        let (_, list) = fill(&format!("--no-phone -lib {folders}"));
        assert_eq!(list, format!("0x{id}={place}\n0x{id}={place}.debug\n"));
        assert!(dir.read(&format!("binary_cache/{place}")) == dir.read(kept), "{folders}");
    }
    assert_has!(fill("--every -lib other").1, "/libidle.so\n");
}
