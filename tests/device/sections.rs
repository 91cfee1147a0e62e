//! Markers, which go through the kernel's one trace buffer, and waits as a user and as perf sees them.

use serde_json::{Value, json};

use crate::device::{Device, Isa, User};
use crate::harness::{self, Scratch, Skip};
use crate::{assert_has, assert_within, require};

/// Prints all that we may change in tracefs.
pub const SETTINGS: &str = "(cd /sys/kernel/tracing && cat tracing_on trace_clock options/overwrite \
    events/sched/sched_waking/enable events/sched/sched_switch/enable && \
    echo $(($(sed 's/.*: //; s/)//' buffer_size_kb) / 16)))";

pub fn latency(host: &Scratch, flags: &str) -> Value {
    serde_json::from_str(&host.ok(&format!("latency --json {flags}"))).unwrap()
}

#[track_caller]
pub fn assert_blames_compact_cache(found: &Value) {
    let slowest = &found["slowest"][0];
    let waker = &slowest["parts"][0]["woken_by"];
    assert_eq!(
        (&slowest["cause"], &waker["thread"]["name"]),
        (&json!("sleeping"), &json!("janitor")),
        "{found}"
    );
    assert_eq!(waker["meanwhile"][0]["site"]["stack"][0], "compact_cache", "{found}");
    assert_eq!(slowest["nested"][0]["name"], "look up");
}

fn set_up() -> Result<(Device, String), Skip> {
    let device = Device::connect()?;
    let server = device.compile("server.c", Isa::Arm64, "-DREQUESTS=20");
    Ok((device, server))
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn markers_become_sections_and_the_settings_are_put_back() {
    let (device, server) = require!(set_up());
    let before = device.ok(User::Root, SETTINGS);
    device.ok(
        User::Root,
        &format!("simpleperf record --sections --wakers -f 1000 {server} lock markers"),
    );
    assert_eq!(device.ok(User::Root, SETTINGS), before);
    device.pull("perf.data");
    let found = latency(&device.host, "");
    let rows =
        found["sections"].as_array().unwrap().iter().map(|it| json!([it["name"], it["count"]]));
    assert_eq!(Value::from_iter(rows), json!([["round", 1], ["request", 20], ["look up", 20]]));
    assert_eq!(found["slowest"][0]["async"], true);
    assert_eq!(found["slowest"][1]["section"], "request 12");
    assert_blames_compact_cache(&latency(&device.host, "--section request"));

    device.ok(
        User::Root,
        &format!("simpleperf heap record --sampling-interval 1 --sections {server} markers"),
    );
    device.pull("heap.data");
    assert_has!(
        device.host.ok("heap report --between 'request 3,request 5' --sort symbol"),
        "Bytes: 200\n"
    );
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn a_call_is_a_section_with_whole_stacks() {
    let (device, server) = require!(set_up());
    device.ok(
        User::Root,
        &format!(
            "simpleperf record --wakers -f 1000 --section-function handle_request {server} compute"
        ),
    );
    device.pull("perf.data");
    let found = latency(&device.host, "");
    assert_eq!(found["sections"][0]["count"], 20);
    assert_eq!(
        found["slowest"][0]["parts"][0]["site"]["stack"],
        json!(["rebuild_table", "handle_request", "main"])
    );
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn another_tracer_is_left_alone_and_a_killed_recorder_leaves_nothing() {
    let (device, _) = require!(set_up());
    let (before, event) = (
        device.ok(User::Root, SETTINGS),
        "/sys/kernel/tracing/events/sched/sched_process_exec/enable",
    );
    let line = format!("echo 1 >{event}; simpleperf record --sections true; echo 0 >{event}");
    assert_has!(device.run(User::Root, &line).stderr, "another tracer is using: set_event");
    assert_has!(
        device.run(User::Root, "simpleperf record --sections true").stderr,
        "it holds a trace"
    );
    assert_has!(
        device.ok(User::Root, "cat /sys/kernel/tracing/trace; : >/sys/kernel/tracing/trace"),
        "sched_process_exec"
    );

    device.run(User::Root, "simpleperf record --sections sh -c 'kill -9 $PPID'");
    harness::wait_until("the settings are back", || device.ok(User::Root, SETTINGS) == before);
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn lost_markers_are_told_and_pair_with_no_others() {
    let (device, _) = require!(set_up());
    // While the recorder is stopped, the end of `first` and the beginning of `second` are overwritten.
    let script = "exec >/sys/kernel/tracing/trace_marker; echo 'B|1|first'; sleep 0.5; kill -STOP $PPID; \
                  echo 'E|1'; echo 'B|1|second'; dd if=/dev/zero bs=1000 count=9000 2>/dev/null; \
                  kill -CONT $PPID; sleep 0.5; echo 'E|1'; echo 'B|1|third'; echo 'E|1'";
    device.host.write("script", script);
    device.push("script");
    device.ok(User::Root, "simpleperf record --sections -f 100 taskset 1 sh script");
    device.pull("perf.data");
    let run = device.host.run("latency --json");
    assert_has!(run.stderr, "markers and wake-ups were lost");
    assert_has!(run.stderr, "sections are left out, as events were lost");
    let found: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(found["sections"].as_array().unwrap().len(), 1, "{found}");
    assert_eq!(found["sections"][0]["name"], "third");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn off_cpu_time_needs_no_root() {
    let (device, server) = require!(set_up());
    let line = format!("simpleperf record -g -f 1000 --trace-offcpu {server} lock");
    device.ok(User::Shell, &line);
    device.pull("perf.data");
    let wait = &latency(&device.host, "--symbols look_up")["slowest"][0];
    assert_within!(wait["duration"].as_f64().unwrap() / 1e6, 70.0..200.0);
    device.ok(User::Root, "echo 2 >/proc/sys/kernel/perf_event_paranoid");
    assert_has!(device.run(User::Shell, &line).stderr, "perf_event_paranoid=1");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn thread_states_agree_with_perf_sched_timehist() {
    let (device, server) = require!(set_up());
    let perf = require!(harness::tool("perf"));
    // The cores share one clock, so the other's turn could fall between the two views of a switch.
    device.ok(User::Root, "echo 0 >/sys/devices/system/cpu/cpu1/online");
    for mode in ["lock", "cpu"] {
        let system = "simpleperf record -a -e sched:sched_switch,sched:sched_waking -o system.data";
        device.ok(
            User::Root,
            &format!("{system} simpleperf record --wakers --call-graph fp -f 1000 taskset 1 {server} {mode}"),
        );
        ["perf.data", "system.data"].into_iter().for_each(|name| _ = device.pull(name));
        let lines = device.host.ok("export --format jsonl --trace-offcpu off-cpu");
        let waits = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let waits = Vec::from_iter(waits.filter(|it| it["pid"] == it["tid"]));
        let number = |value: &Value| value.as_f64().unwrap();
        let total = |is_runnable| {
            let chosen = waits.iter().filter(|it| (it["state"] == "runnable") == is_runnable);
            chosen.map(|it| number(&it["weight"]) / 1e6).sum::<f64>()
        };
        let (first, last) = (&waits[0], &waits[waits.len() - 1]);
        let (start, end) =
            (number(&first["time"]), number(&last["time"]) + number(&last["weight"]));
        let ours = [(end - start) / 1e6 - total(true) - total(false), total(true), total(false)];

        // Each row is a switch out: its time, CPU and task, then the wait, delay and run before it, and the state.
        let table = device
            .host
            .exec(&perf, &format!("sched timehist -f -i system.data --state -t {}", first["tid"]))
            .ok();
        let rows = table.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        let rows = rows.filter_map(|it| {
            Some((it.first()?.parse::<f64>().ok()? * 1e9, *it.last_chunk::<4>()?))
        });
        let rows = Vec::from_iter(rows.filter(|(time, _)| *time > start - 20e3));
        let mut theirs = [0.0; 3];
        for pair in rows.windows(2) {
            let (was_preempted, (time, [wait, delay, run, _])) =
                (pair[0].1[3].starts_with(['R', 'W']), pair[1]);
            let [wait, delay, run] = [wait, delay, run].map(|it| it.parse::<f64>().unwrap());
            let runnable = if was_preempted { wait } else { delay };
            let more = [if time < end { run } else { 0.0 }, runnable, wait - runnable];
            theirs.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
        }
        eprintln!("{mode}: running, runnable and blocked {ours:.3?} ms, and by perf {theirs:.3?}");
        // The two see a switch some microseconds apart.
        for (ours, theirs) in ours.into_iter().zip(theirs).filter(|it| it.1 > 10.0) {
            assert_within!(ours / theirs, 0.98..1.02, (mode, &table));
        }
    }
}
