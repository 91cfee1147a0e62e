//! `export --format perfetto`, as Perfetto's own trace_processor reads it.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use super::{latency, list, number, recorded, samples, set_up};
use crate::harness::{self, Run, Scratch, Skip};
use crate::require;

/// Exports with `flags`, and gives for each query its rows, which are of a name and a number.
fn query<const N: usize>(
    dir: &Scratch,
    flags: &str,
    queries: [&str; N],
) -> Result<[BTreeMap<String, u64>; N], Skip> {
    let missing = || {
        Skip::Missing(
            "SIMPLEPERF_TRACE_PROCESSOR is not set; see .ci/install-trace-processor".into(),
        )
    };
    let engine = std::env::var_os("SIMPLEPERF_TRACE_PROCESSOR").ok_or_else(missing)?;
    dir.ok(&format!("export -o out.pftrace {flags}"));
    let complaints = "select name, value from stats where value > 0 and severity != 'info'";
    let as_json =
        |query: &str| format!("with r(k, v) as ({query}) select json_group_object(k, v) from r");
    let mut node = Command::new(harness::tool("node")?);
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/page/trace-processor.js"));
    node.arg(engine)
        .arg(dir.path("out.pftrace"))
        .args([complaints].iter().chain(&queries).map(|it| as_json(it)));
    let answers = Run::from(node.output().unwrap()).ok();
    let mut answers =
        answers.lines().map(|line| serde_json::from_str::<BTreeMap<_, _>>(line).unwrap());
    assert_eq!(answers.next().unwrap(), BTreeMap::new());
    Ok(queries.map(|_| answers.next().unwrap()))
}

fn sums(pairs: impl Iterator<Item = (String, u64)>) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    pairs.for_each(|(key, amount)| *sums.entry(key).or_default() += amount);
    sums
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

#[test(alone)]
fn its_tables_have_our_totals() {
    let dir = require!(recorded("chain"));
    let leaves = "select f.name, count(*) from perf_sample s join stack_profile_callsite c on c.id = s.callsite_id \
                  join stack_profile_frame f on f.id = c.frame_id where f.name != '__schedule' group by 1";
    let states = "select tid || state, sum(dur) from thread_state join thread using (utid) \
                  where state in ('R', 'S', 'D') and dur > 0 group by 1";
    let wakers = "select w.name || '>' || t.name, count(*) from thread_state s join thread t using (utid) \
                  join thread w on w.utid = s.waker_utid where w.tid != 0 and t.name = 'loader' and w.name = 'janitor' group by 1";
    let slices = "select 'count', count(*) from slice union select 'max', max(dur) from slice";
    let running = "select 'in the slowest', sum(min(s.ts + s.dur, l.ts + l.dur) - max(s.ts, l.ts)) from sched s, \
                   (select ts, dur, utid from slice join thread_track t on t.id = track_id order by dur desc limit 1) l \
                   where s.utid = l.utid and s.ts < l.ts + l.dur and s.ts + s.dur > l.ts";
    for flags in ["", "--slowest 5", "--time 0.05,"] {
        let [leaves, states, wakers, slices, running] =
            require!(query(&dir, flags, [leaves, states, wakers, slices, running]));
        let lines = samples(&dir, &format!("--trace-offcpu on-off-cpu {flags}"));
        let leaf = |it: &Value| (text(&it["stack"][0]["function"]), 1);
        let ran = lines.iter().filter(|it| it["off_cpu"] == false).map(leaf);
        assert_eq!(leaves, sums(ran.filter(|it| it.0 != "__schedule")), "{flags}");
        let wait = |it: &Value| {
            let letters = [("runnable", "R"), ("sleeping", "S"), ("io", "D")];
            let (_, letter) = letters.into_iter().find(|(name, _)| it["state"] == *name)?;
            Some((format!("{}{letter}", it["tid"]), number(&it["weight"])))
        };
        assert_eq!(states, sums(lines.iter().filter_map(wait)), "{flags}");
        let found = latency(&dir, "");
        assert_eq!(slices["max"], number(&found["sections"][0]["max"]));
        assert_eq!(running["in the slowest"], number(&found["slowest"][0]["states"]["running"]));
        if flags.is_empty() {
            assert_eq!((slices["count"], wakers["janitor>loader"]), (200, 1));
        }
    }
}

#[test]
fn a_thread_has_its_latest_name() {
    let dir = require!(set_up());
    dir.compile("joiner.c", "");
    dir.record("--wakers ./joiner");
    let [names] =
        require!(query(&dir, "", ["select name, count(*) from thread where tid != 0 group by 1"]));
    let expected = [("joiner", 2), ("straggler", 1), ("worker", 1)];
    assert_eq!(names, expected.map(|(name, count)| (name.to_owned(), count)).into());
}

#[test]
fn its_times_are_those_of_the_boot_clock() {
    let dir = require!(set_up());
    let uptime = || {
        let text = std::fs::read_to_string("/proc/uptime").unwrap();
        (text.split(' ').next().unwrap().parse::<f64>().unwrap() * 1e9) as u64
    };
    let before = uptime();
    dir.record("--clockid realtime ./server");
    let after = uptime() + 10_000_000;
    let [times] = require!(query(
        &dir,
        "",
        ["select 'first', min(ts) from perf_sample union select 'last', max(ts) from perf_sample"]
    ));
    assert!(before < times["first"] && times["last"] < after, "{before} {times:?} {after}");
}

#[test]
fn its_heap_is_ours_at_each_snapshot() {
    let dir = require!(set_up());
    dir.ok("heap record --sampling-interval 1 --section-function ./server:handle_request sh -c './server; ls -l /usr/lib'");
    let totals = "select 'unreleased_size', sum(size) from heap_profile_allocation union \
                  select 'unreleased_count', sum(count) from heap_profile_allocation union \
                  select 'total_size', sum(size) from heap_profile_allocation where size > 0";
    let report: Value = serde_json::from_str(&dir.ok("heap report --snapshots --json")).unwrap();
    for snapshot in [50, list(&report["snapshots"]).len() - 1] {
        let [totals] = require!(query(&dir, &format!("-i heap.data --dump {snapshot}"), [totals]));
        assert_eq!(totals.len(), 3);
        for (key, total) in totals {
            assert_eq!(total, number(&report["snapshots"][snapshot][&key]), "{key} at {snapshot}");
        }
    }
}
