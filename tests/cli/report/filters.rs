//! Choosing samples.

use super::{DRAW, small_program, with};
use crate::assert_has;
use crate::harness::Scratch;
use crate::harness::made_up::MadeUp;
use crate::harness::reports::number_after;

#[track_caller]
fn period(dir: &Scratch, flags: &str) -> u64 {
    number_after(&dir.ok(&format!("report {flags}")), "Event count: ")
}

#[test]
fn every_filter_keeps_its_samples() {
    let dir = with(&small_program());
    for (flags, expected) in [
        ("--cpu 1-3", 35),
        ("--cpu 0 --cpu 1", 100),
        ("--pids 10,99", 100),
        ("--include-pid 11", 0),
        ("--exclude-pid 10", 0),
        ("--tids 11", 35),
        ("--exclude-tid 11", 65),
        ("--include-tid 10,11 --exclude-tid 10", 35),
        ("--comms render", 35),
        ("--comms rend", 0),
        ("--include-thread-name rend", 35),
        ("--exclude-thread-name ^r", 65),
        ("--include-process-name ^app$", 100),
        ("--exclude-process-name p+", 0),
        ("--dsos /lib/libc.so", 50),
        ("--symbols 'main;parse(int, int)'", 25),
    ] {
        assert_eq!(period(&dir, flags), expected, "{flags}");
    }
}

#[test]
fn filter_files_pick_by_time_however_they_were_saved() {
    // The samples are at times 1 to 5, with periods 40, 20, 5, 25 and 10.
    let dir = with(&small_program());
    let utf16: Vec<u8> = "\u{feff}GLOBAL_BEGIN 2\r\nGLOBAL_END 4\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for (contents, expected) in [
        (&b"CLOCK monotonic\nGLOBAL_BEGIN 2\nGLOBAL_END 4"[..], 25),
        (&utf16, 25),
        (b"# warm\n\n\tglobal_begin\t4\n", 35),
        (b"12-25 I app: THREAD_BEGIN 11 1\nTHREAD_END 11 5\n", 25),
        (b"PROCESS_BEGIN 10 1\nPROCESS_END 10 9\nPROCESS_BEGIN 10 2\nPROCESS_END 10 3\n", 100),
    ] {
        dir.write("times", contents);
        assert_eq!(
            period(&dir, "--filter-file times"),
            expected,
            "{}",
            String::from_utf8_lossy(contents)
        );
    }
    for (contents, message) in [
        ("GLOBAL_BEGIN 1\nGLOBAL_END soon", "times:2: expected `GLOBAL_END NANOSECONDS`"),
        ("GLOBAL_BEGIN 5\nGLOBAL_END 5", "must end later"),
        ("from 1 to 2", "times:1: expected"),
        ("CLOCK realtime", "monotonic clock"),
    ] {
        dir.write("times", contents);
        assert_has!(dir.fails("report --filter-file times"), message);
    }
}

#[test]
fn a_process_keeps_its_name_when_its_main_thread_exits() {
    let mut file = small_program();
    file.tid = 10;
    file.exit().tid = 11;
    let dir = with(file.sample(7, &[DRAW]));
    assert_eq!(period(&dir, "--include-process-name ^app$"), 107);
    assert_eq!(period(&dir, "--exclude-process-name ^app$"), 0);
}

#[test]
fn a_view_that_is_left_empty_says_why() {
    let dir = with(&small_program());
    for (line, warning) in [
        ("report --include-pid 99", "the filters drop every sample of perf.data"),
        ("export --format folded --cpu 7", "the filters drop every sample of perf.data"),
        ("report --dsos libc.so", "take whole names and paths"),
        ("report --children --dsos libc.so", "no row is left"),
    ] {
        assert_has!(dir.run(line).stderr, warning);
    }
    assert_eq!(dir.run("report --cpu 1 --dsos /lib/libc.so").stderr, "");
}

#[test]
fn a_cpu_cannot_be_chosen_in_a_file_that_names_none() {
    let mut bytes = MadeUp::new("app").bytes();
    const CPU_IN_SAMPLE_TYPE: (usize, u8) = (104 + 24, 0x80);
    bytes[CPU_IN_SAMPLE_TYPE.0] &= !CPU_IN_SAMPLE_TYPE.1;
    let dir = Scratch::new();
    dir.write("perf.data", bytes);
    assert_has!(dir.fails("report --cpu 0"), "does not say what CPU a sample was on");
}
