//! Nothing is lost, or lost in silence, when things go wrong.

use std::os::unix::fs::PermissionsExt;

use super::{let_run, log, set_up, start, start_recording};
use crate::harness::reports::{despite_stolen_time, number_after};
use crate::harness::{self, SIMPLEPERF, Scratch, Skip};
use crate::{assert_has, assert_within, require};

/// Checks that the file is reported with names and exactly one warning, and returns its samples.
#[track_caller]
fn salvaged(dir: &Scratch, file: &str) -> u64 {
    let run = dir.run(&format!("report -i {file} --children"));
    assert_eq!(run.stderr.lines().count(), 1, "{}", run.stderr);
    assert_has!(run.stderr, "was not finished");
    for part in ["Cmdline: ", "heavy", " main\n"] {
        assert_has!(run.stdout, part);
    }
    number_after(&run.stdout, "Samples: ")
}

#[test]
fn a_killed_recorder_leaves_all_but_the_last_second() {
    for flags in ["", "-z"] {
        let dir = require!(set_up());
        let split = start(&dir, "split", "0");
        let recorder =
            start_recording(&dir, &format!("-g {flags} -e cpu-clock -f 1000 -p {}", split.pid()));
        let_run(&split, 2000);
        drop((recorder, split));
        std::fs::remove_file(dir.path("split")).unwrap();
        assert_within!(salvaged(&dir, "perf.data"), 1000..3000, flags);
    }
}

#[test]
fn a_killed_recorder_takes_its_command_along() {
    let dir = require!(set_up());
    let recorder = start_recording(&dir, "sleep 100");
    let children =
        std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", recorder.pid())).unwrap();
    drop(recorder);
    harness::wait_until("the command ends", || harness::has_ended(&children));
}

#[test]
fn a_full_disk_leaves_a_readable_file() {
    require!(harness::root());
    let dir = require!(set_up());
    let script = format!(
        "mkdir small; mount -t tmpfs -o size=1m none small; {SIMPLEPERF} record -g -f 1000 -o small/perf.data ./split 0; echo exit $?; cp small/perf.data ."
    );
    dir.write("run.sh", script);
    let run = dir.exec("unshare", "-m sh run.sh");
    assert_has!(run.stdout, "exit 1");
    assert_has!(run.stderr, "No space left");
    assert_has!(run.stderr, "`simpleperf report` can read it");
    std::fs::remove_file(dir.path("split")).unwrap();
    assert_within!(salvaged(&dir, "perf.data"), 2000..4000);
}

#[test]
fn a_run_that_fails_to_start_leaves_the_earlier_file() {
    let dir = require!(set_up());
    dir.write("out/perf.data", "earlier");
    for (flags, message) in [
        ("./absent", "cannot run './absent'"),
        ("-e nonsense true", "nonsense"),
        ("-p 99999999", "no process"),
        ("--symfs absent true", "not a folder"),
    ] {
        assert_has!(dir.fails(&format!("record -o out/perf.data {flags}")), message);
        assert_eq!(
            (dir.read("out/perf.data"), dir.path("out").read_dir().unwrap().count()),
            (b"earlier".to_vec(), 1)
        );
    }
}

#[test]
fn what_the_kernel_lost_is_counted_even_if_no_record_follows() {
    let dir = require!(set_up());
    let mut lost = 0;
    let taken = despite_stolen_time(1700, || {
        let split = start(&dir, "split", "0");
        let recorder = start_recording(&dir, &format!("-e cpu-clock -m 1 -p {}", split.pid()));
        recorder.signal("STOP");
        let_run(&split, 500);
        drop(split);
        recorder.signal("CONT");
        recorder.finish();
        lost = number_after(&log(&dir), "(kernelspace: ");
        lost + dir.report("").samples()
    });
    assert_within!(taken, 1700..4000);
    assert_has!(log(&dir), "Raise -m");
    assert_has!(dir.meta("record_stat").unwrap(), format!("kernelspace_lost_records={lost},"));
    assert_has!(dir.ok("report-sample"), format!("lost_count: {lost}\n"));
}

#[test]
fn a_small_buffer_cuts_stacks_and_then_drops_samples_and_says_so() {
    let dir = require!(set_up());
    let log = dir.record("-g --user-buffer-size 80K ./stacks down");
    let (cut, dropped) = (
        number_after(log.split_once("Samples recorded").unwrap().1, " ("),
        number_after(&log, "userspace: "),
    );
    assert!(cut > 0 && dropped > 0, "{log}");
    assert_has!(dir.meta("record_stat").unwrap(), format!("userspace_lost_samples={dropped},"));
    assert_has!(dir.meta("record_stat").unwrap(), format!("truncated_stack_samples={cut}"));
    let log = dir.record("-g --user-buffer-size 80K --no-cut-samples ./stacks down");
    assert!(
        !log.contains("with truncated stacks") && number_after(&log, "userspace: ") > 0,
        "{log}"
    );
}

#[test]
fn an_ordinary_user_gets_user_space_smaller_rings_and_advice() {
    require!(harness::root());
    let dir = require!(set_up());
    if std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap() != "2\n" {
        return Skip::Optional("perf_event_paranoid is not 2".into()).announce(module_path!());
    }
    // The build folder may be closed to that user.
    dir.exec("cp", &format!("{SIMPLEPERF} simpleperf")).ok();
    dir.exec("mkdir", "-m 777 open").ok();
    std::fs::set_permissions(dir.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    let record = |flags: &str| {
        dir.exec(
            "prlimit",
            &format!("--memlock=65536 setpriv --reuid 65533 ./simpleperf record {flags}"),
        )
    };

    let run = record("-g -f 500 -o open/perf.data ./split 30");
    assert_has!(run.stderr, "user space only");
    assert_has!(run.stderr, "for want of locked memory");
    run.ok();
    assert_within!(dir.report("-i open/perf.data").under("main"), 96.0..=100.0);
    // The command keeps the recorder from its rings.
    dir.write("hog", "kill -STOP $PPID; ./split 30; kill -CONT $PPID");
    let advice =
        "Raise `ulimit -l` and -m, copy less stack with --call-graph dwarf,8192, or sample";
    assert_has!(record("-g -o open/perf.data sh hog").stderr, advice);
    assert_has!(record("true").stderr, "-o /data/local/tmp/perf.data");
    assert_has!(
        record("-o open/k.data -e cpu-clock:k true").stderr,
        "sysctl kernel.perf_event_paranoid=1"
    );
    assert_has!(record("-o open/f.data -f 2000000 true").stderr, "the most that the kernel allows");
}

#[test]
fn slips_in_the_command_are_named_and_cost_nothing() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    dir.write("app", "precious");
    assert_has!(dir.fails("record -z 3 true"), "did you mean -z=3?");
    assert_has!(dir.fails("record app"), "did you mean ./app?");
    dir.fails("record -o app ./app");
    assert_eq!(dir.read("app"), b"precious");
}

#[test]
fn views_of_callers_say_when_no_stacks_were_recorded() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    dir.ok("record -o flat true");
    dir.ok("record -g -o deep true");
    assert_has!(dir.run("report -i flat --children").stderr, "flat has no call stacks");
    assert_has!(dir.fails("diff flat deep --children"), "record both with -g");
}
