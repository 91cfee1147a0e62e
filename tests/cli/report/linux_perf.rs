//! The less usual files of Linux perf, against what it reads from them itself.

use crate::harness::{self, Scratch, Skip};
use crate::{assert_has, assert_within, require};

fn record(flags: &str) -> Result<Scratch, Skip> {
    harness::perf_events()?;
    harness::tool("perf")?;
    let dir = Scratch::new();
    dir.compile("split.c", "");
    dir.exec("sh", &format!("-c 'perf record -N -o perf.data {flags} ./split 20'")).ok();
    Ok(dir)
}

/// The number of samples of `event`, and the sum of their periods, by `perf script`.
fn totals(dir: &Scratch, event: &str) -> (u64, u64) {
    let script = dir.exec("perf", "script -F period,event -i perf.data").ok();
    let periods = script.lines().filter(|line| line.contains(event));
    let periods = periods.map(|line| line.split_whitespace().next().unwrap().parse::<u64>());
    periods.fold((0, 0), |(count, sum), period| (count + 1, sum + period.unwrap()))
}

#[test]
fn every_member_of_a_sampled_group_has_its_counts() {
    for flags in ["", "-c 500000", "--call-graph dwarf,512", "-c 500000 -g"] {
        let dir = require!(record(&format!("{flags} -e {{cpu-clock,task-clock,page-faults}}:Su")));
        let events = ["cpu-clock", "task-clock", "page-faults"];
        dir.ok("merge -i perf.data -o merged.data");
        for input in ["perf.data", "merged.data"] {
            let reports = dir.reports(&format!("-i {input}"));
            let ours = reports.iter().map(|it| (it.samples(), it.0["period"].as_u64().unwrap()));
            let theirs = events.map(|event| totals(&dir, event));
            assert_eq!(Vec::from_iter(ours), theirs, "{flags}: {input}");
            assert_within!(reports[1].own("heavy"), 50.0..);
        }
        assert_has!(dir.ok("export --format perf-script"), "task-clock");
    }
}

#[test]
fn a_folder_of_threads_is_read_whole() {
    for flags in ["", "-z"] {
        let dir = require!(record(&format!("--threads {flags} -e cpu-clock:u")));
        for input in ["perf.data", "perf.data/data"] {
            let report = dir.report(&format!("-i {input}"));
            assert_eq!(report.samples(), totals(&dir, "cpu-clock").0);
            assert_within!(report.own("heavy"), 50.0..);
        }
        dir.write("alone", dir.read("perf.data/data"));
        assert_has!(dir.fails("report -i alone"), "name that folder");
        std::fs::rename(dir.path("perf.data/data.0"), dir.path("perf.data/data.9999")).unwrap();
        assert_has!(dir.fails("report"), "data.0 is missing");
    }
}

#[test]
fn text_in_a_pipe_is_skipped_and_a_cut_is_told() {
    let dir = require!(record("-e cpu-clock:u -o - >perf.data"));
    let (whole, samples) = (dir.read("perf.data"), totals(&dir, "cpu-clock").0);
    let (header, records) = whole.split_at(16);
    for text in ["[ perf record: Woken up 1 times to write data ]\n", "\n", "é\r\n"] {
        dir.write("perf.data", [header, text.as_bytes(), records, text.as_bytes()].concat());
        assert_eq!(dir.report("").samples(), samples);
        assert_has!(dir.run("report").stderr, format!("{} bytes of text", 2 * text.len()));
    }
    dir.write("perf.data", &whole[..whole.len() - 3]);
    assert_within!(dir.report("").samples(), samples - 1..=samples);
    assert_has!(dir.run("report").stderr, "cut short");
}
