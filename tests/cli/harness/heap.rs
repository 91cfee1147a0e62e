//! What `tests/programs/heap_user.c` allocates, and reading that from a report.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Scratch;

/// The steps that [`assert_known`] expects.
pub const KNOWN_STEPS: &str = "leak churn cache cache kinds threads";

/// For each function: the bytes and blocks that it leaves unreleased, and that it allocates.
const KNOWN: [(&str, [u64; 4]); 11] = [
    ("leak", [100_000, 100, 100_000, 100]),
    ("churn", [0, 0, 600_000, 2000]),
    ("cache", [50_000, 10, 100_000, 20]),
    ("by_calloc", [77, 1, 77, 1]),
    ("by_memalign", [101, 1, 101, 1]),
    ("by_aligned_alloc", [128, 1, 128, 1]),
    ("by_reallocarray", [150, 1, 150, 1]),
    ("by_posix_memalign", [103, 1, 1103, 2]),
    ("by_realloc", [30, 1, 200_040, 3]),
    ("in_vain", [0; 4]),
    ("hand_over", [1280, 20, 128_000, 2000]),
];

pub const METRICS: [&str; 4] = ["unreleased-size", "unreleased-count", "total-size", "total-count"];

#[track_caller]
pub fn json(dir: &Scratch, flags: &str) -> Value {
    serde_json::from_str(&dir.ok(&format!("heap report --json {flags}"))).unwrap()
}

/// What each row of `heap report` has by itself, by its value of `key`.
#[track_caller]
pub fn rows(dir: &Scratch, key: &str, flags: &str) -> BTreeMap<String, u64> {
    let report = json(dir, &format!("--sort {key} {flags}"));
    let row = |row: &Value| {
        let name = row[key].as_str().map_or_else(|| row[key].to_string(), str::to_owned);
        (name, row["self"]["period"].as_u64().unwrap())
    };
    report["events"][0]["rows"].as_array().unwrap().iter().map(row).collect()
}

/// What `function` has, which is 0 if it has no row.
#[track_caller]
pub fn amount(dir: &Scratch, function: &str, flags: &str) -> u64 {
    rows(dir, "symbol", flags).get(function).copied().unwrap_or(0)
}

#[track_caller]
pub fn assert_no_warnings(dir: &Scratch) {
    assert_eq!(json(dir, "")["heap"]["warnings"], serde_json::json!([]));
}

/// Checks `heap.data`, a recording of [`KNOWN_STEPS`] with an interval of 1, to the byte.
#[track_caller]
pub fn assert_known(dir: &Scratch) {
    assert_no_warnings(dir);
    for (index, metric) in METRICS.into_iter().enumerate() {
        let rows = rows(dir, "symbol", &format!("--metric {metric}"));
        for (function, expected) in KNOWN {
            let found = rows.get(function).copied().unwrap_or(0);
            assert_eq!(found, expected[index], "{metric} of {function} in {rows:?}");
        }
    }
}

/// How to record what [`assert_many`] expects, into rings that hold the whole run.
pub const RECORD_MANY: &str = "heap record --sampling-interval 1024 --stack-size 256 -m 16384";

/// Checks that each of `functions` allocated about 1,024,000 bytes and holds half of them.
#[track_caller]
pub fn assert_holds_half(dir: &Scratch, functions: &[&str]) {
    let [held, total] = ["", "--metric total-size"].map(|flags| rows(dir, "symbol", flags));
    // Each bound is over five standard errors.
    for &function in functions {
        assert!(total[function].abs_diff(1_024_000) < 160_000, "{function} in {total:?}");
        assert!(held[function].abs_diff(512_000) < 112_000, "{function} in {held:?}");
    }
}

/// Checks the estimates in `heap.data`, a recording of the step `many`.
#[track_caller]
pub fn assert_many(dir: &Scratch) {
    assert_no_warnings(dir);
    let halves = [
        "many_by_malloc",
        "many_by_calloc",
        "many_by_realloc",
        "many_by_growing",
        "many_by_memalign",
        "many_by_posix_memalign",
        "many_by_aligned_alloc",
    ];
    assert_holds_half(dir, &halves);
    for function in ["many_replaced", "many_regrown"] {
        let total = amount(dir, function, "--metric total-size");
        assert!(total.abs_diff(1_024_000) < 160_000, "{function}: {total}");
        assert_eq!(amount(dir, function, ""), 0, "{function}");
    }
}
