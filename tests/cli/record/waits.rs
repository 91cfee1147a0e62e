//! When a recording ran, and the waits that began before it.

use std::io::Write;

use super::{set_up, start, start_recording, tell};
use crate::harness::{self, Background, Scratch};
use crate::{assert_has, require};

fn time(dir: &Scratch, key: &str) -> u64 {
    dir.meta(key).unwrap().parse().unwrap()
}

/// Each sample's time and text.
fn samples(dir: &Scratch) -> Vec<(u64, String)> {
    let dump = dir.ok("dump");
    let records = dump.split("\nrecord ").filter(|record| record.starts_with("sample"));
    records.map(|it| (harness::reports::number_after(it, "  time "), it.to_owned())).collect()
}

fn threads(program: &Background) -> Vec<String> {
    let tasks = std::fs::read_dir(format!("/proc/{}/task", program.pid())).unwrap();
    tasks.filter_map(|it| std::fs::read_to_string(it.ok()?.path().join("stat")).ok()).collect()
}

fn hung_program(dir: &Scratch) -> Background {
    dir.compile("awkward.c", "-fomit-frame-pointer");
    let program = start(dir, "awkward", "hang");
    harness::wait_until("it hangs", || threads(&program).iter().all(|it| it.contains(") S ")));
    program
}

#[test]
fn the_samples_lie_between_the_start_and_the_end_in_every_clock() {
    let dir = require!(set_up());
    for clock in ["monotonic", "realtime", "boottime", "perf"] {
        dir.record(&format!("--clockid {clock} ./split 5"));
        let (start, end) = (time(&dir, "start_time"), time(&dir, "end_time"));
        assert!(end - start < 60_000_000_000, "{clock}");
        let samples = samples(&dir);
        assert!(!samples.is_empty() && samples.iter().all(|it| (start..=end).contains(&it.0)));
        assert_eq!(dir.meta("paused"), None);
    }
}

#[test]
fn the_time_between_merged_recordings_is_a_pause() {
    let dir = require!(set_up());
    let [first, second] = ["a", "b"].map(|name| {
        dir.record("true");
        std::fs::copy(dir.path("perf.data"), dir.path(name)).unwrap();
        (time(&dir, "start_time"), time(&dir, "end_time"))
    });
    dir.ok("merge -i b,a -o perf.data");
    assert_eq!((time(&dir, "start_time"), time(&dir, "end_time")), (first.0, second.1));
    assert_eq!(dir.meta("paused").unwrap(), format!("{}-{}", first.1, second.0));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn threads_that_are_blocked_at_the_start_have_their_stacks() {
    require!(harness::root());
    let dir = require!(set_up());
    let program = hung_program(&dir);
    let flags = format!("-g -e cpu-clock --trace-offcpu -p {}", program.pid());
    start_recording(&dir, &flags).finish();
    let [(first_time, main), (second_time, other)] = samples(&dir).try_into().unwrap();
    assert_eq!([first_time, second_time], [time(&dir, "start_time"); 2]);
    ["stuck (", "main (", "_start ("].iter().for_each(|name| assert_has!(main, name));
    assert_has!(other, "until_a_line (");
    assert_eq!(dir.ok("dump").matches("record switch").count(), 2);
}

#[test]
fn a_pause_is_stored_with_the_exits_that_it_hid() {
    require!(harness::root());
    let dir = require!(set_up());
    let mut program = hung_program(&dir);
    let flags = format!("-e cpu-clock --trace-offcpu -p {}", program.pid());
    let mut recorder = start_recording(&dir, &flags);
    tell(&mut recorder, "pause");
    writeln!(program.0.stdin.as_mut().unwrap()).unwrap();
    harness::wait_until("its thread has ended", || threads(&program).len() == 1);
    tell(&mut recorder, "resume");
    recorder.finish();

    let (start, paused) = (time(&dir, "start_time"), dir.meta("paused").unwrap());
    let (from, to) = paused.split_once('-').unwrap();
    let [from, to] = [from, to].map(|it| it.parse::<u64>().unwrap());
    assert!([start, from, to, time(&dir, "end_time")].is_sorted());
    assert_eq!(Vec::from_iter(samples(&dir).iter().map(|it| it.0)), [start, start, to]);
    assert_eq!(dir.ok("dump").matches("record exit").count(), 1);
}

#[test]
fn a_thread_is_seen_to_run_on_a_cpu_that_is_not_sampled() {
    require!(harness::root());
    let (dir, taskset) = (require!(set_up()), require!(harness::tool("taskset")));
    let has_two = std::thread::available_parallelism().unwrap().get() > 1;
    require!(has_two.then_some(()).ok_or(harness::Skip::Optional("it needs two CPUs".into())));
    dir.record(&format!(
        "--cpu 0 -e cpu-clock --trace-offcpu {} -c 1 sleep 0.05",
        taskset.display()
    ));
    let dump = dir.ok("dump");
    let mut switches = dump.split("\nrecord ").filter(|record| record.starts_with("switch"));
    assert!(switches.any(|record| record.contains("cpu 1")), "{dump}");
}
