//! `diff`

mod counts;
mod gate;

use crate::harness::Scratch;
use crate::harness::by_name::ByName;
use crate::{assert_has, require};

/// Two builds in different folders, with their functions at different addresses. `slow` goes from
/// 20% to 40%, `gone` from 20% to nothing, and `rare` from 0.1% to 0.3%.
fn two_builds() -> Scratch {
    let scratch = Scratch::new();
    let mut base = ByName::new(&["cpu-clock"], "/data/app/one/libapp.so");
    base.samples(200, 10, &["main", "main", "slow"]).samples(200, 10, &["main", "gone"]);
    scratch.write("base", base.samples(599, 10, &["idle"]).samples(1, 10, &["rare"]).bytes());
    let mut new = ByName::new(&["cpu-clock"], "/data/app/two/libapp.so");
    new.samples(6, 10, &["rare"]).samples(1194, 10, &["idle"]);
    scratch.write("new", new.samples(800, 10, &["main", "main", "slow"]).bytes());
    scratch
}

/// The words of the row for `name`, less the figure for noise.
fn row(table: &str, name: &str) -> String {
    let line = table.lines().find(|line| line.ends_with(name)).expect(table);
    let mut words: Vec<&str> = line.split_whitespace().collect();
    words.remove(words.len() - 3);
    words.join(" ")
}

#[test]
fn rows_are_matched_by_name() {
    let scratch = two_builds();
    let table = scratch.ok("diff base new --shares");
    assert_has!(table, "Total: +100.00%");
    assert_eq!(row(&table, "slow"), "20.00% 40.00% +20.00 libapp.so slow");
    assert_eq!(row(&table, "gone"), "20.00% 0.00% -20.00 libapp.so gone");
    assert_eq!(row(&table, "rare"), "0.10% 0.30% +0.20 ~ libapp.so rare");
    let children = scratch.ok("diff --comm app base new --children --sort comm,symbol --shares");
    assert_eq!(row(&children, "main"), "40.00% 40.00% +0.00 ~ app main");
}

#[test]
fn the_gate_needs_both_size_and_certainty() {
    let scratch = two_builds();
    let run = scratch.run("diff base new --shares --fail-above 19 --percent-limit 90");
    assert_eq!(run.code, Some(2));
    assert_has!(run.stderr, "libapp.so slow grew from 20.00% to 40.00%");
    scratch.ok("diff base new --shares --fail-above 21");
    // All that grew now is `rare`, by no more than noise.
    scratch.ok("diff base new --shares --fail-above 0 --remove-method slow|gone|main");
}

#[test]
fn programs_can_read_the_table() {
    let scratch = two_builds();
    let csv = scratch.ok("diff base new --csv --sort symbol");
    assert!(csv.starts_with(
        "Event,Before,After,Change,Noise,Within Noise,Weight Before,Weight After,Symbol,Cost Before,"
    ));
    assert_has!(csv, "cpu-clock,20.0000,0.0000,-20.0000,");
    scratch.ok("diff base new --json -o diff.json");
    let script = "import json\nrows = json.load(open('diff.json'))['events'][0]['rows']\n\
        print(sorted((r['symbol'], r['change'], r['samples']) for r in rows if not r['within_noise']))";
    scratch.write("query.py", script);
    let rows = scratch.exec(require!(crate::harness::tool("python3")), "query.py").ok();
    assert_eq!(rows, "[('gone', -20.0, [200, 0]), ('slow', 20.0, [200, 800])]\n");
}

#[test]
fn the_graph_is_red_for_growth_and_blue_for_loss() {
    let scratch = two_builds();
    scratch.ok("diff base new --flamegraph diff.svg");
    let svg = String::from_utf8(scratch.read("diff.svg")).unwrap();
    let redness = |name: &str| {
        let fill =
            svg.split_once(&format!("<title>{name}&")).unwrap().1.split_once("fill=\"#").unwrap().1;
        let channel = |at: usize| i32::from_str_radix(&fill[at..at + 2], 16).unwrap();
        (channel(0) - channel(4)) / 50
    };
    assert_eq!(["slow", "gone", "rare"].map(|name| redness(name).signum()), [1, -1, 0]);
}

#[test]
fn the_page_leaves_the_table_and_the_inputs_as_they_are() {
    let scratch = two_builds();
    let plain = scratch.run("diff base new");
    let with_page = scratch.run("diff base new --html diff.html");
    assert_eq!((plain.stdout, plain.stderr), (with_page.stdout, with_page.stderr));
    assert_has!(String::from_utf8(scratch.read("diff.html")).unwrap(), r#""title":"base to new""#);
    assert_has!(scratch.fails("diff base new --html new"), "would replace the input");
}

#[test]
fn what_cannot_be_compared_is_an_error_and_no_pass() {
    let scratch = two_builds();
    scratch.write("other", ByName::new(&["page-faults"], "/a").samples(1, 1, &["f"]).bytes());
    assert_has!(
        scratch.fails("diff base other --fail-above 1"),
        "base has cpu-clock, and other has page-faults"
    );
    assert_has!(scratch.fails("diff base new --fail-above 1 --include-pid 7"), "base has none");
    assert_has!(scratch.fails("diff base new --sort pid"), "cannot match rows by 'pid'");
    assert_has!(scratch.fails("diff base new --flamegraph new"), "would replace the input");
}

#[cfg(perf_events)]
#[test]
fn a_function_made_twice_as_slow_fails_where_a_rerun_passes() {
    require!(crate::harness::perf_events());
    let scratch = Scratch::new();
    scratch.compile("three_stages.c", "");
    for (file, argument) in [("first", ""), ("second", ""), ("slower", "slow")] {
        scratch.ok(&format!("record -e cpu-clock:u -o {file} ./three_stages {argument}"));
    }
    scratch.ok("diff first second --shares --fail-above 2");
    let run = scratch.run("diff first slower --fail-above 2");
    assert_eq!(run.code, Some(2), "{}", run.stdout);
    assert_has!(run.stderr, "three_stages encode grew");
}
