//! What all views have in common, tried in each of them.

mod agreement;
mod chains;
mod gaps;
mod ids;
mod loss;
mod off_cpu;
mod options;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::harness::Scratch;
use crate::harness::by_name::ByName;

const OFF_CPU: [&str; 2] = ["cpu-clock", "sched:sched_switch"];

/// Weights by function.
type Weights = BTreeMap<String, u64>;

fn with(recording: &ByName) -> Scratch {
    let dir = Scratch::new();
    dir.write("perf.data", recording.bytes());
    dir
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn weights<S: ToString>(pairs: impl IntoIterator<Item = (S, u64)>) -> Weights {
    let mut sums = Weights::new();
    pairs
        .into_iter()
        .for_each(|(name, weight)| *sums.entry(name.to_string()).or_default() += weight);
    sums.retain(|_, weight| *weight > 0);
    sums
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().unwrap().iter()
}

fn pair<'a>(name: &'a Value, weight: &Value) -> (&'a str, u64) {
    (name.as_str().unwrap(), weight.as_u64().unwrap())
}

/// The own weight of each function, after checking that every view gives the same.
#[track_caller]
fn own_weights(dir: &Scratch, flags: &str) -> Weights {
    let run = |view: &str| dir.ok(&format!("{view} {flags}"));
    let from_report = |text: String| {
        let rows = json(&text)["events"][0]["rows"].take();
        weights(items(&rows).map(|row| pair(&row["symbol"], &row["self"]["period"])))
    };
    let expected = from_report(run("report --json --sort symbol"));
    let check = |view: &str, weights: Weights| assert_eq!(weights, expected, "{view} {flags}");

    check("report -g", from_report(run("report --json -g")));
    let text = run("export --format folded");
    let folded = text.lines().map(|line| line.rsplit(';').next().unwrap().split_once(' ').unwrap());
    check("folded", weights(folded.map(|(name, weight)| (name, weight.parse().unwrap()))));
    let lines = Vec::from_iter(run("export --format jsonl").lines().map(json));
    check(
        "jsonl",
        weights(lines.iter().map(|it| pair(&it["stack"][0]["function"], &it["weight"]))),
    );
    let text = run("export --format perf-script");
    let words = text.split_terminator("\n\n").map(|it| Vec::from_iter(it.split_whitespace()));
    check("perf-script", weights(words.map(|words| (words[7], words[4].parse().unwrap()))));
    if expected.is_empty() {
        return expected;
    }

    let file = json(&run("export --format speedscope"));
    let samples =
        items(&file["profiles"]).flat_map(|it| items(&it["samples"]).zip(items(&it["weights"])));
    let leaf =
        |stack| &file["shared"]["frames"][items(stack).last().unwrap().as_u64().unwrap() as usize];
    check("speedscope", weights(samples.map(|(stack, weight)| pair(&leaf(stack)["name"], weight))));
    let rows = json(&run("diff perf.data perf.data --json"))["events"][0]["rows"].take();
    check("diff", weights(items(&rows).map(|row| pair(&row["symbol"], &row["weight"][1]))));

    // Android Studio weighs waits itself, unless a mode has them weighed for it.
    let has_waits = dir.meta("trace_offcpu").is_some_and(|it| it == "true");
    let mode = if has_waits { "--trace-offcpu mixed-on-off-cpu" } else { "" };
    run(&format!("report-sample --protobuf --show-callchain -o trace {mode}"));
    check("report-sample", from_report(dir.ok("report --json --sort symbol -i trace")));
    expected
}
