//! Every view of the recordings in `tests/recordings`, which the first release made.
//!
//! After a change that is meant, `INSTA_UPDATE=always cargo test snapshots` rewrites the snapshots.

use std::path::Path;

use crate::harness::{Scratch, tool};
use crate::require;

/// A folder with the recordings, and the program that `x86_64.data` is of.
fn recordings() -> Scratch {
    let (dir, root) = (Scratch::new(), Path::new(env!("CARGO_MANIFEST_DIR")));
    for name in ["x86_64.data", "arm64.data", "off_cpu.data", "heap.data", "bin/shop"] {
        dir.write(name, std::fs::read(root.join("tests/recordings").join(name)).unwrap());
    }
    dir.write("src/shop.c", std::fs::read(root.join("tests/programs/shop.c")).unwrap());
    dir
}

fn check(dir: &Scratch, name: &str, lines: &[&str], tidy: impl Fn(String) -> String) {
    let part = |line: &&str| format!("$ simpleperf {line}\n{}\n", tidy(dir.ok(line)));
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, lines.iter().map(part).collect::<String>());
    });
}

fn check_as_is(name: &str, lines: &[&str]) {
    check(&recordings(), name, lines, |text| text);
}

fn head(lines: usize) -> impl Fn(String) -> String {
    move |text| text.split_inclusive('\n').take(lines).collect()
}

#[test]
fn report() {
    check_as_is(
        "report",
        &[
            "report -i arm64.data",
            "report -i arm64.data -g --sort symbol",
            "report -i arm64.data -g callee --sort symbol --percent-limit 30",
            "report -i arm64.data --csv --children -n --sort comm,symbol",
            "report -i arm64.data --json --sort dso,symbol",
            "report -i x86_64.data --symdir bin --sort symbol,srcline --inline --children",
            "report -i off_cpu.data --children --sort comm,symbol --symbols sell;stock",
        ],
    );
}

#[test]
fn heap_report() {
    check_as_is(
        "heap_report",
        &[
            "heap report -g callee --sort symbol",
            "heap report --metric total-count --json",
            "heap report --snapshots",
        ],
    );
}

#[test]
fn report_sample() {
    let dir = recordings();
    dir.ok("report-sample -i off_cpu.data --protobuf --include-thread-name clerk -o trace");
    let lines = [
        "report-sample -i arm64.data --show-callchain",
        "report-sample --dump-protobuf-report trace",
    ];
    check(&dir, "report_sample", &lines, head(80));
}

#[test]
fn dump() {
    check(&recordings(), "dump", &["dump arm64.data"], head(200));
}

#[test]
fn export() {
    check_as_is(
        "export",
        &[
            "export -i arm64.data --format folded --show-tid",
            "export -i off_cpu.data --format folded --trace-offcpu off-cpu --remove-method ^_",
            "export -i heap.data --format folded --metric total-size",
            "export -i x86_64.data --format gecko",
            "export -i x86_64.data --format speedscope",
        ],
    );
    let dir = recordings();
    let lines = [
        "export -i x86_64.data --format jsonl --symdir bin --inline",
        "export -i heap.data --format jsonl",
    ];
    check(&dir, "jsonl", &lines, head(2));
    check(&dir, "perf_script", &["export -i arm64.data --format perf-script --header"], head(50));
}

#[test]
fn flame_graph() {
    let frames =
        |svg: String| Vec::from_iter(svg.lines().filter(|it| it.contains("<title>"))).join("\n");
    check(&recordings(), "flame_graph", &["export -i arm64.data --format flamegraph"], frames);
}

#[test]
fn pprof() {
    let (dir, go) = (recordings(), require!(tool("go")));
    let traces = |_| dir.exec(&go, "tool pprof -symbolize=none -traces out.pprof").ok();
    let without_date =
        |it| Vec::from_iter(traces(it).lines().filter(|it| !it.starts_with("Time:"))).join("\n");
    check(
        &dir,
        "pprof",
        &["export -i arm64.data -o out.pprof", "export -i heap.data -o out.pprof"],
        without_date,
    );
}

#[test]
fn html_report() {
    let dir = recordings();
    let header = |_| {
        let page = String::from_utf8(dir.read("report.html")).unwrap();
        let header =
            page.split_once(r#"type="application/json">"#).unwrap().1.split("</script>").next();
        format!("{:#}", serde_json::from_str::<serde_json::Value>(header.unwrap()).unwrap())
    };
    check(&dir, "html_report", &["report-html -i x86_64.data --no-browser"], header);
}

#[test]
fn annotate() {
    check_as_is(
        "annotate",
        &["annotate -i x86_64.data --symdir bin -s src --source --symbols count;stock"],
    );
}

#[test]
fn diff() {
    check_as_is(
        "diff",
        &[
            "diff x86_64.data arm64.data --sort symbol --children",
            "diff x86_64.data arm64.data --csv --sort comm",
            "diff heap.data heap.data --json",
        ],
    );
}
