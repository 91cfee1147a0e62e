//! Record a program, and see where its time went: with our report, and with other readers.

use linux_perf_data::{PerfFileReader, PerfFileRecord, linux_perf_event_reader::RecordType};

use super::set_up;
use crate::harness::reports::number_after;
use crate::harness::{self, Scratch};
use crate::{assert_has, assert_within, require};

#[test]
fn a_known_split_is_found_under_30_frames_without_frame_pointers() {
    let dir = require!(set_up());
    let log = dir.record("-g ./split 150");
    let report = dir.report("");
    assert_within!(report.own("heavy"), 72.0..78.0);
    assert_within!(report.own("light"), 22.0..28.0);
    assert_within!(report.under("main"), 99.0..=100.0);
    assert_eq!(number_after(&log, "Samples recorded: "), report.samples());
    assert_has!(log, "Recorded for ");
    assert_has!(log, ". Samples lost: ");
    let graph = dir.ok("report -g callee --full-callgraph --sort symbol --symbols light");
    assert_within!(graph.matches(" descend\n").count(), 30..=31, graph);
}

#[test]
fn the_file_reports_without_its_binaries() {
    let dir = require!(set_up());
    dir.record("-g ./split 20");
    let with_binary = dir.ok("report -g");
    std::fs::remove_file(dir.path("split")).unwrap();
    assert_has!(with_binary, "heavy");
    assert_eq!(dir.ok("report -g"), with_binary);
    assert_has!(dir.ok("dump --dump-feature build_id"), "/split\n");
}

#[test]
fn the_report_can_follow_at_once() {
    let dir = require!(set_up());
    let head = dir.ok("record -g --report ./split 20");
    let first_row = head.lines().skip_while(|line| !line.starts_with("Overhead")).nth(1).unwrap();
    // Chromium's scripts take the fifth word for the library.
    assert!(first_row.split_whitespace().nth(4).unwrap().ends_with("/split"), "{head}");
    assert!(first_row.ends_with("heavy") && dir.ok("report").starts_with(&head), "{head}");
}

#[test]
fn so_can_a_page_or_a_flame_graph() {
    let dir = require!(set_up());
    for (view, file) in [("html", "run.html"), ("flamegraph", "run.svg")] {
        assert_has!(dir.record(&format!("-g -o run.data --report={view} ./split 10")), file);
    }
    assert!(dir.read("run.html").to_ascii_lowercase().starts_with(b"<!doctype html>"));
    assert_has!(String::from_utf8(dir.read("run.svg")).unwrap(), "heavy");
}

#[test]
fn python_is_unwound_to_its_first_frame() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    // Past any launcher script.
    let python =
        dir.exec(require!(harness::tool("python3")), "-c 'import sys; print(sys.executable)'").ok();
    dir.record(&format!("-g {} -c 'sum(range(30000000))'", python.trim()));
    let report = dir.report("");
    assert_within!(report.under("Py_BytesMain"), 97.0..=100.0);
    assert_within!(report.under("_start"), 99.0..=100.0);
}

#[test]
fn kernel_frames_are_named_and_joined_to_their_callers() {
    require!(harness::root());
    let dir = require!(set_up());
    dir.record("-g ./stacks syscalls");
    let report = dir.report("--dsos [kernel.kallsyms]");
    assert!(report.column("symbol").iter().any(|name| name.contains("sys_getppid")), "{report:?}");
    assert_within!(dir.report("").under("main"), 98.0..=100.0);
    assert_eq!(dir.meta("kernel_symbols_available").unwrap(), "true");
}

#[test]
fn linux_perf_reads_the_same_samples() {
    let (dir, perf) = (require!(set_up()), require!(harness::tool("perf")));
    for flags in ["", "-g", "-g -z", "-g --no-unwind -f 200", "-e cpu-clock,page-faults --cpu 0"] {
        let recorded = number_after(
            &dir.record(&format!("{flags} taskset -c 0 ./split 20")),
            "Samples recorded: ",
        );
        let script = dir.exec(&perf, "script -G -F comm,ip,sym").ok();
        assert_eq!(script.lines().count() as u64, recorded, "{flags}");
        assert_has!(script, " heavy\n");
    }
}

#[test]
fn samplys_parser_reads_the_same_samples_and_symbols() {
    let dir = require!(set_up());
    let recorded = number_after(&dir.record("-g ./split 20"), "Samples recorded: ");
    let file = std::io::Cursor::new(dir.read("perf.data"));
    let PerfFileReader { mut perf_file, mut record_iter } =
        PerfFileReader::parse_file(file).unwrap();
    let mut samples = 0;
    while let Some(record) = record_iter.next_record(&mut perf_file).unwrap() {
        samples += u64::from(
            matches!(record, PerfFileRecord::EventRecord { record, .. } if record.record_type == RecordType::SAMPLE),
        );
    }
    assert_eq!(samples, recorded);
    let files = perf_file.simpleperf_symbol_tables().unwrap().unwrap();
    assert!(files.iter().flat_map(|file| &file.symbol).any(|symbol| symbol.name == "heavy"));
    // Perfetto wants three fields a line, and upstream no empty value.
    let meta = perf_file.simpleperf_meta_info().unwrap().unwrap();
    assert!(meta["event_type_info"].lines().all(|line| line.split(',').count() == 3));
    assert!(meta.values().all(|value| !value.is_empty()));
}

#[test]
fn the_reference_reports_what_we_report() {
    let (dir, reference) = (require!(set_up()), require!(harness::reference()));
    for flags in ["-g ./stacks family", "-g -z ./stacks syscalls"] {
        dir.record(flags);
        for report in ["report -n", "report --children --csv"] {
            assert_eq!(dir.ok(report), dir.exec(&reference, report).ok(), "{flags}: {report}");
        }
    }
    // It weighs these by the time to the next sample, and so lacks the thread's last.
    dir.record("-g --trace-offcpu ./stacks naps");
    let samples = |csv: String| {
        let rows = csv.lines().skip_while(|line| !line.starts_with("Overhead,")).skip(1);
        let counted = rows.map(|row| Vec::from_iter(row.split(',')));
        Vec::from_iter(counted.flat_map(|it| vec![it[2].to_owned(); it[1].parse().unwrap()]))
    };
    let report = "report -n --csv --sort symbol";
    let mut ours = samples(dir.ok(report));
    for symbol in samples(dir.exec(&reference, report).ok()) {
        ours.swap_remove(ours.iter().position(|it| *it == symbol).expect(&symbol));
    }
    assert_eq!(ours.len(), 1, "{ours:?}");
}
