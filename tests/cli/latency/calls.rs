//! `--section-function` and `--uprobe`.

use super::{latency, recorded, samples, set_up};
use crate::harness::reports::number_after;
use crate::{assert_has, assert_within, require};

#[test]
fn stacks_within_a_probed_call_stay_whole() {
    let dir = require!(set_up());
    dir.compile("server.c", "-fno-omit-frame-pointer");
    let return_probe =
        "--uprobe 'r server:handle_request' -e cpu-clock,uprobes:handle_request__return";
    for flags in [
        "-g --section-function handle_request --section-function look_up",
        "--call-graph fp --section-function handle_request",
        &format!("-g {return_probe}"),
    ] {
        dir.record(&format!("{flags} ./server"));
        let report = &dir.reports("--children --event-filter cpu-clock")[0];
        let (request, main) = (report.under("handle_request"), report.under("main"));
        assert!(request > 50.0 && main >= request - 1.0, "{flags}: {request} and {main}");
    }
}

#[test]
fn a_uprobe_takes_a_function_by_name() {
    let dir = require!(set_up());
    dir.record("--uprobe 'p server:look_up' -e uprobes:look_up ./server");
    assert_eq!(dir.report("").samples(), 200);
    assert_has!(dir.fails("record --uprobe 'p server:absent' true"), "there is no function absent");
    assert_has!(
        dir.fails("record --section-function absent ./server"),
        "there is no function absent"
    );
}

#[test]
fn a_function_of_a_library_and_a_running_process_can_be_probed() {
    let dir = require!(set_up());
    let server = crate::harness::Background::spawn(dir.command(dir.path("server"), "forever"));
    crate::harness::wait_until("it has its threads", || {
        std::fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap().count() == 3
    });
    let flags = "--wakers --section-function usleep --duration 0.5";
    dir.record(&format!("{flags} -p {}", server.pid()));
    let found = latency(&dir, "");
    assert_eq!(found["sections"][0]["name"], "usleep");
    assert!(found["sections"][0]["median"].as_u64().unwrap() >= 200_000);
}

#[test]
fn sections_that_a_loss_overlaps_are_left_out_and_counted() {
    let dir = require!(set_up());
    // While the recorder is stopped, its rings overflow.
    let script = "./server none; kill -STOP $PPID; ./server none; kill -CONT $PPID; ./server none";
    dir.record(&format!(
        "-m 64 --wakers --section-function ./server:handle_request sh -c '{script}'"
    ));
    let run = dir.run("latency --json");
    assert_has!(run.stderr, "were lost while recording");
    let count = number_after(&run.stdout, "\"count\":");
    assert!((1..600).contains(&count), "{count}");
    // A return that was paired with another call's entry would span a sleep between two requests.
    let sleeps = samples(&dir, "--section handle_request --symbols usleep");
    assert!(sleeps.is_empty(), "{sleeps:?}");
}

#[test]
fn upstream_and_linux_perf_read_the_samples() {
    let dir = require!(recorded("lock"));
    let ours = dir.report("--trace-offcpu on-cpu").samples();
    let perf = require!(crate::harness::tool("perf"));
    let events = dir.exec(perf, "script -F event -G").ok();
    assert_eq!(events.matches("cpu-clock").count() as u64, ours);
    dir.ok("report-sample --protobuf --show-callchain -o perf.trace");
    assert_eq!(dir.report("-i perf.trace --trace-offcpu on-cpu").samples(), ours);
    let upstream = require!(crate::harness::reference());
    let report = dir.exec(upstream, "report").ok();
    // It counts the waits too, but for the last sample of each of the three threads.
    let all = dir.report("").samples();
    assert_within!(number_after(&report, "Samples: "), all - 3..all + 1, report);
}
