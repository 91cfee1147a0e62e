//! Java frames from a stand-in for ART, and the parts of `--app` that need no Android.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use crate::harness::art::{self, METHODS};
use crate::harness::{self, Run, SIMPLEPERF, Scratch};
use crate::{assert_has, require};

const RECORD: &str = "record -e cpu-clock:u -f 2000 -g";

fn with_app(flags: &str) -> Scratch {
    let dir = Scratch::new();
    art::build(&dir, "app", "cc", flags);
    dir
}

/// A running app, which is ended when this is dropped.
struct App(Child);

impl App {
    fn start(dir: &Scratch, name: &str) -> App {
        let mut command = dir.command(dir.path("app/app_process"), "");
        let child = command.arg0(name).arg(dir.path("app")).stdout(Stdio::piped()).spawn();
        let mut app = App(child.unwrap());
        assert_eq!(next_line(&mut BufReader::new(app.0.stdout.as_mut().unwrap())), "running\n");
        app
    }

    /// Waits until it has done `count` more rounds, each of which ends in a sleep.
    fn work(&self, count: u64) {
        let sleeps = || {
            let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
            harness::reports::number_after(&status.replace('\t', ""), "\nvoluntary_ctxt_switches:")
        };
        let goal = sleeps() + count;
        while sleeps() < goal {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}

impl Drop for App {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn next_line(stream: &mut impl BufRead) -> String {
    let mut line = String::new();
    stream.read_line(&mut line).unwrap();
    line
}

/// Starts a recording that ends with its input, and waits until it has begun.
fn begin(dir: &Scratch, line: &str) -> Child {
    let mut command = dir.command(SIMPLEPERF, &format!("{line} --stdio-controls-profiling"));
    let mut recorder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    assert_eq!(next_line(&mut BufReader::new(recorder.stdout.as_mut().unwrap())), "started\n");
    recorder
}

fn end(mut recorder: Child) {
    drop(recorder.stdin.take());
    assert!(recorder.wait().unwrap().success());
}

fn record_running_app(dir: &Scratch, flags: &str) {
    let app = App::start(dir, "app");
    let recorder = begin(dir, &format!("{RECORD} -p {} {flags}", app.0.id()));
    app.work(30);
    end(recorder);
}

#[test]
fn jit_and_interpreted_methods_are_named_in_both_versions_of_the_lists() {
    require!(harness::root());
    for (version, flags) in [(1, ""), (2, ""), (2, "--post-unwind"), (2, "--clockid boottime")] {
        let dir = with_app(&format!("-DVERSION={version}"));
        record_running_app(&dir, flags);
        // The names are in the recording.
        std::fs::remove_dir_all(dir.path("app")).unwrap();
        art::assert_whole(&art::stacks(&dir, "perf.data"));
        let files = dir.ok("report --children --sort dso");
        for file in ["[JIT app cache]", "app/base.apk", "app/base.vdex", "dexfile_in_memory_pid_"] {
            assert_has!(files, file);
        }
    }
}

#[test]
fn the_lines_of_java_code_are_in_the_recording() {
    require!(harness::root());
    for (has_lines, compiled) in [(1, "com/example/App.java:50"), (0, "??:0")] {
        let dir = with_app(&format!("-DLINES={has_lines}"));
        record_running_app(&dir, "");
        std::fs::remove_dir_all(dir.path("app")).unwrap();
        dir.ok("merge -i perf.data -o merged.data");
        let run = dir.run("report -i merged.data --children --sort symbol,srcline");
        let interpreted = [("inApk", 10), ("inVdex", 20), ("inMemory", 30), ("extracted", 40)];
        let places = interpreted.map(|(name, line)| (name, format!("com/example/App.java:{line}")));
        for (name, place) in places.into_iter().chain([("hot", compiled.into())]) {
            let is_its = |row: &str| row.contains(&format!("App.{name} ")) && row.ends_with(&place);
            assert!(run.stdout.lines().any(is_its), "{name}: {}", run.stdout);
        }
        assert_eq!(run.stderr.contains("debug.generate-debug-info"), has_lines == 0);
    }
}

#[test]
fn the_reference_reads_our_java_frames() {
    require!(harness::root());
    let reference = require!(harness::reference());
    let dir = with_app("");
    record_running_app(&dir, "");
    let report = dir.exec(reference, "report --children --sort symbol").ok();
    METHODS.iter().for_each(|method| assert_has!(report, method));
}

#[test]
fn stacks_that_were_kept_can_be_unwound_through_java_later() {
    require!(harness::root());
    let dir = with_app("");
    record_running_app(&dir, "--no-unwind");
    let report = dir.ok("report --unwind --children --sort symbol");
    METHODS.iter().for_each(|method| assert_has!(report, method));
}

#[test]
fn an_address_has_the_name_of_the_method_that_was_there_at_the_time() {
    require!(harness::root());
    let dir = with_app("");
    let app = App::start(&dir, "app");
    let recorder = begin(&dir, &format!("{RECORD} -p {}", app.0.id()));
    app.work(30);
    dir.exec("sh", &format!("-c 'kill -USR1 {}'", app.0.id())).ok();
    app.work(30);
    end(recorder);
    let stacks = art::stacks(&dir, "perf.data");
    let mut at_that_address: Vec<_> = stacks.iter().filter_map(|stack| stack.get(5)).collect();
    at_that_address.dedup();
    assert_eq!(at_that_address, ["com.example.App.hot", "com.example.App.recompiled"]);
    let mut in_zygote = stacks.iter().filter(|stack| stack.len() == 7);
    assert!(in_zygote.all(|it| it[5..] == ["com.example.App.recompiled", "java.lang.Shared.code"]));
    assert_has!(dir.ok("report --sort dso"), "[JIT zygote cache]");
}

#[test]
fn a_command_that_loads_art_has_java_frames_too() {
    require!(harness::perf_events());
    let dir = with_app("");
    dir.ok(&format!("{RECORD} app/app_process app 150"));
    let report = dir.ok("report --children --sort symbol");
    METHODS[..5].iter().for_each(|method| assert_has!(report, method));
}

#[test]
fn an_app_is_waited_for_and_all_its_processes_are_measured() {
    require!(harness::root());
    let dir = with_app("");
    let package = format!("com.example.p{}", std::process::id());
    let mut command = dir.command(SIMPLEPERF, &format!("stat -e task-clock --app {package}"));
    let mut counter = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(counter.stderr.take().unwrap());
    assert_has!(next_line(&mut log), format!("Waiting for process of app {package}"));
    let first = App::start(&dir, &package);
    assert_has!(next_line(&mut log), format!("Got process {} ", first.0.id()));

    let service = App::start(&dir, &format!("{package}:service"));
    let other = App::start(&dir, &format!("{package}.other"));
    let recorder = begin(&dir, &format!("{RECORD} --app {package}"));
    [&first, &service, &other].iter().for_each(|app| app.work(5));
    end(recorder);
    let mut pids = dir.report("--sort pid").column("pid");
    pids.sort_by_key(|pid| *pid != first.0.id().to_string());
    assert_eq!(pids, [&first, &service].map(|app| app.0.id().to_string()));
    assert_eq!(dir.meta("app_package_name"), Some(package));

    // Counting ends with the process that it found.
    drop(first);
    assert_has!(Run::from(counter.wait_with_output().unwrap()).ok(), "task-clock");
}

#[test]
fn waiting_for_an_app_can_be_stopped() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    let error = dir.fails("record --app com.example.absent --in-app --stop-signal-fd 0");
    assert_has!(error, "stopped before com.example.absent had started");
    assert!(!dir.path("perf.data").exists());
}

#[test]
fn the_half_inside_writes_to_one_descriptor_and_is_stopped_by_another() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    for subcommand in ["record", "stat"] {
        let flags = "-e cpu-clock --in-app --out-fd 5 --stop-signal-fd 0";
        let line = format!("-c 'exec {SIMPLEPERF} {subcommand} {flags} sleep 999 5>{subcommand}'");
        let mut inside = dir.command("sh", &line).stdin(Stdio::piped()).spawn().unwrap();
        inside.stdin.as_mut().unwrap().write_all(b"x").unwrap();
        assert_eq!(Run::from(inside.wait_with_output().unwrap()).code, Some(0));
    }
    assert_has!(dir.ok("dump record"), "cpu-clock");
    assert_has!(String::from_utf8(dir.read("stat")).unwrap(), "Performance counter statistics:");
    assert_eq!(std::fs::read_dir(dir.path("")).unwrap().count(), 2);
    assert_has!(dir.fails("stat --out-fd 99 true"), "--out-fd 99 is not open");
}

#[test]
fn without_android_its_log_is_standard_error_and_its_subcommands_say_so() {
    let dir = Scratch::new();
    assert_has!(dir.fails("report --log-to-android-buffer"), "perf.data");
    assert_has!(dir.fails("api-prepare"), "works only on Android");
    assert_has!(dir.fails("api-collect"), "--app");
    assert_has!(dir.fails("api-collect --app com.example.app"), "works only on Android");
    assert_has!(dir.fails("boot-record --disable"), "works only on Android");
    assert_has!(dir.fails("boot-record --enable '-a -o file'"), "leave out -o");
    assert_has!(dir.fails("boot-record --enable 'sleep 1'"), "no command");
    assert_has!(dir.fails("boot-record --enable --no-such-flag"), "--no-such-flag");
    assert!(!dir.path("simpleperf_data.zip").exists());
}

#[test]
fn the_live_views_find_an_app_by_name() {
    require!(harness::root());
    let dir = with_app("");
    let package = format!("com.example.live{}", std::process::id());
    let app = App::start(&dir, &package);
    let line = format!("top -e cpu-clock:u -g -d 0.2 --app {package}");
    let mut top = harness::Background::spawn(dir.command(SIMPLEPERF, &line));
    harness::wait_until("top shows a Java method", || top.read_line().contains(METHODS[0]));

    let line = format!("cpu-usage --csv --duration 0.2 --app {package}");
    let row = format!(",process,,{},,", app.0.id());
    assert_has!(dir.ok(&line), row);
    // Like Android's shell, this user may not look into the app's descriptors.
    std::fs::copy(SIMPLEPERF, dir.path("simpleperf")).unwrap();
    dir.exec("chmod", "755 .").ok();
    let as_shell = dir.command("timeout", &format!("60 ./simpleperf {line}")).uid(2000).output();
    assert_has!(Run::from(as_shell.unwrap()).ok(), row);
}
