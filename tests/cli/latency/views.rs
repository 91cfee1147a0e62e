//! Sections, states and times in the other views.

use serde_json::{Value, json};

use super::{latency, list, number, recorded, samples, set_up};
use crate::harness::Scratch;
use crate::{assert_has, require};

fn total(dir: &Scratch, flags: &str) -> u64 {
    dir.report(flags).rows().iter().map(|row| number(&row["self"]["period"])).sum()
}

#[test(alone)]
fn sections_and_times_divide_the_total_in_every_view() {
    let dir = require!(recorded("lock"));
    let whole = total(&dir, "");
    assert_eq!(total(&dir, "--time ,0.1") + total(&dir, "--time 0.1,"), whole);
    for keys in ["section", "state", "time", "cpu", "field:prev_state"] {
        let report = dir.report(&format!("--sort {keys}"));
        assert!(keys == "cpu" || report.rows().len() > 1, "{keys}");
        assert_eq!(total(&dir, &format!("--sort {keys}")), whole, "{keys}");
    }

    let slowest = &latency(&dir, "")["slowest"][0];
    let lines = samples(&dir, "--section handle_request --slowest 1");
    let sum = |state: &str| {
        lines.iter().filter(|it| it["state"] == state).map(|it| number(&it["weight"])).sum::<u64>()
    };
    assert_eq!(sum("sleeping"), number(&slowest["states"]["sleeping"]));
    assert!(lines.iter().all(|it| it["section"] == "handle_request" && it["thread"] == "server"));
    let wait = lines.iter().find(|it| it["state"] == "sleeping").unwrap();
    assert_eq!(
        (&wait["fields"]["prev_state"], &wait["waker"]["thread"]),
        (&json!(1), &json!("janitor"))
    );

    let folded = dir.ok("export --format folded --slowest 1");
    let weights =
        folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
    assert_eq!(weights.sum::<u64>(), total(&dir, "--slowest 1"));
    assert_has!(dir.fails("report --section frame"), "no section 'frame'; it has handle_request");
    assert_has!(dir.fails("report --time 2,1"), "must end after it begins");
    assert_has!(dir.fails("report --sort field:absent"), "they have prev_comm");
}

#[test]
fn gecko_has_a_marker_for_each_section() {
    let dir = require!(recorded("lock"));
    let profile: Value = serde_json::from_str(&dir.ok("export --format gecko")).unwrap();
    let thread = list(&profile["threads"]).iter().find(|it| it["name"] == "server").unwrap();
    let markers = list(&thread["markers"]["data"]);
    assert_eq!(markers.len(), 200);
    assert_eq!(thread["stringTable"][number(&markers[0][0]) as usize], "handle_request");
    let longest = markers
        .iter()
        .map(|it| it[2].as_f64().unwrap() - it[1].as_f64().unwrap())
        .fold(0.0, f64::max);
    assert!(
        (longest * 1e6 - number(&latency(&dir, "")["sections"][0]["max"]) as f64).abs() < 100.0
    );
}

#[test]
fn merging_keeps_the_sections() {
    let dir = require!(recorded("none"));
    dir.record("-z --wakers --section-function handle_request -o second.data ./server");
    dir.ok("merge -i perf.data,second.data -o both.data");
    assert_eq!(latency(&dir, "-i both.data")["sections"][0]["count"], 400);
}

#[test]
fn the_end_of_each_section_is_a_snapshot_of_the_heap() {
    let dir = require!(set_up());
    dir.ok("heap record --sampling-interval 1 --section-function handle_request ./server");
    let report: Value = serde_json::from_str(&dir.ok("heap report --snapshots --json")).unwrap();
    let marks = Vec::from_iter(
        list(&report["snapshots"]).iter().filter(|it| it["name"] == "handle_request"),
    );
    assert_eq!(marks.len(), 200);
    let held = |mark: &Value| number(&mark["unreleased_size"]);
    assert!(marks.windows(2).all(|pair| held(pair[1]) == held(pair[0]) + 100));
    assert_eq!(
        total(&dir, "-i heap.data --section handle_request --symbols handle_request"),
        20_000
    );
    assert_eq!(dir.report("-i heap.data --children --section handle_request").under("main"), 100.0);
}
