//! Whole stacks, with the right names, in the situations that break profilers.

use super::{let_run, set_up, start, start_recording};
use crate::harness::reports::{Report, number_after};
use crate::harness::{self, Scratch};
use crate::{assert_has, assert_within, require};

fn record(dir: &Scratch, line: &str) -> Report {
    dir.record(line);
    dir.report("")
}

/// Loading the program comes before `main`.
const NEARLY_ALL: std::ops::RangeInclusive<f64> = 96.0..=100.0;

fn plugin(dir: &Scratch, name: &str, flags: &str) {
    let built = dir.compile("plugin.c", &format!("-shared -fPIC -DNAME={name} {flags}"));
    std::fs::rename(built, dir.path(&format!("{name}.so"))).unwrap();
}

#[test]
fn signal_handlers_and_the_vdso_are_unwound() {
    let dir = require!(set_up());
    let report = record(&dir, "-g ./stacks signal");
    assert_within!(report.under("on_signal").min(report.under("main")), NEARLY_ALL);
    assert_within!(record(&dir, "-g ./stacks vdso").under("main"), NEARLY_ALL);
    assert_within!(dir.report("--sort dso").under("[vdso]"), 20.0..=100.0);
}

#[test]
fn frame_pointers_serve_alone_and_where_there_are_no_tables() {
    let dir = require!(set_up());
    dir.compile(
        "split.c",
        "-fno-omit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables",
    );
    for method in ["--call-graph fp", "-g"] {
        assert_within!(
            record(&dir, &format!("{method} ./split 20")).under("main"),
            NEARLY_ALL,
            method
        );
    }
}

#[test]
fn the_last_call_graph_option_wins() {
    let dir = require!(set_up());
    for (flags, copy) in [
        ("-g --call-graph fp", "0x0"),
        ("--call-graph fp -g --no-unwind", "0xfff8"),
        ("--call-graph dwarf,4096 --no-unwind", "0x1000"),
    ] {
        dir.record(&format!("{flags} true"));
        assert_has!(dir.ok("dump"), format!("sample_stack_user {copy}\n"));
    }
}

#[test]
fn stacks_of_400_frames_and_200_kib_are_joined() {
    let dir = require!(set_up());
    for line in ["./stacks down", "./stacks up", "-z --post-unwind ./stacks up"] {
        assert_within!(record(&dir, &format!("-g -f 500 {line}")).under("main"), NEARLY_ALL, line);
        let chains = dir.ok("report-sample --show-callchain --remove-gaps 0");
        let depths =
            chains.split("sample:\n").map(|sample| sample.matches("symbol: deep\n").count());
        assert_within!(depths.max().unwrap(), 380..=400, line);
    }
    for flags in ["--no-callchain-joiner", "--callchain-joiner-min-matching-nodes 200"] {
        let log = dir.record(&format!("-g -f 500 {flags} ./stacks down"));
        assert_within!(dir.report("").under("main"), 20.0..45.0, flags);
        let cut = number_after(&log, "deeper than the stack copy: ");
        assert_has!(dir.meta("incomplete_stacks").unwrap(), format!("beyond_stack_copy={cut}"));
    }
}

#[test]
fn a_frame_larger_than_the_copy_is_crossed_in_the_live_stack() {
    require!(harness::root());
    let dir = require!(set_up());
    let wide = start(&dir, "stacks", "wide");
    let recorder = start_recording(&dir, &format!("-g -f 500 -p {}", wide.pid()));
    let_run(&wide, 400);
    recorder.finish();
    assert_within!(dir.report("").under("main"), NEARLY_ALL);
}

#[test]
fn stacks_can_be_kept_and_unwound_later() {
    let dir = require!(set_up());
    dir.record("-g -f 500 --no-unwind ./stacks up");
    assert_has!(dir.ok("dump"), "user stack: size");
    assert_within!(dir.report("").under("main"), NEARLY_ALL);
    assert_within!(dir.report("--unwind").under("main"), NEARLY_ALL);
    dir.record("-g --post-unwind=yes ./stacks plain");
    assert!(!dir.ok("dump").contains("user stack: size"));
}

#[test]
fn linux_perfs_stacks_are_unwound() {
    let (dir, perf) = (require!(set_up()), require!(harness::tool("perf")));
    dir.exec(perf, "record -N -o perf.data -e cpu-clock -F 1000 --call-graph dwarf ./split 20")
        .ok();
    assert_within!(dir.report("--unwind").under("main"), NEARLY_ALL);
}

#[test]
fn failures_can_be_kept_and_replayed() {
    let dir = require!(set_up());
    let flags = "--call-graph dwarf,1024 -f 200 --no-callchain-joiner --keep-failed-unwinding";
    dir.record(&format!("{flags}-result ./stacks down"));
    let dump = dir.ok("dump");
    assert!(dump.contains("  error_code 1\n") && !dump.contains("user stack"));
    dir.ok("report-sample --protobuf --show-callchain");
    assert_has!(
        dir.ok("report-sample --dump-protobuf-report report_sample.trace"),
        "ERROR_NOT_ENOUGH_STACK"
    );

    dir.record(&format!("{flags}-debug-info ./stacks down"));
    assert_has!(dir.ok("dump --dump-feature debug_unwind"), "/stacks\n");
    std::fs::remove_file(dir.path("stacks")).unwrap();
    assert_has!(dir.ok("debug-unwind --unwind-sample"), "symbol_2: deep\n");
}

#[test]
fn libraries_that_take_turns_at_one_address_or_path_keep_their_names() {
    let dir = require!(set_up());
    ["first", "second", "third"].into_iter().for_each(|name| plugin(&dir, name, ""));
    dir.record("-g ./stacks plugins ./first.so ./second.so third.so>./second.so ./second.so");
    let report = dir.report("");
    for name in ["first", "second", "third"] {
        // The second may be gone before the recorder can open it, but must not pass for the third.
        let least = if name == "second" { 0.0 } else { 25.0 };
        assert_within!(report.own(name), least..40.0, report);
    }
}

#[test]
fn a_program_that_was_deleted_or_replaced_is_still_read() {
    let dir = require!(set_up());
    let split = start(&dir, "split", "0");
    std::fs::rename(dir.path("stacks"), dir.path("split")).unwrap();
    let recorder = start_recording(&dir, &format!("-g -p {}", split.pid()));
    let_run(&split, 200);
    recorder.finish();
    let report = dir.report("");
    assert_within!(report.own("heavy"), 60.0..90.0);
    assert_within!(report.under("main"), NEARLY_ALL);
}

#[test]
fn a_program_in_another_mount_namespace_is_read() {
    require!(harness::root());
    let dir = require!(set_up());
    // Out here, the path that it runs from holds another program.
    dir.write("inner/app", dir.read("stacks"));
    dir.write("run.sh", "mount -t tmpfs none inner && cp split inner/app && exec inner/app 60");
    let report = record(&dir, "-g unshare -m sh run.sh");
    assert_within!(report.own("heavy"), 60.0..90.0);
    assert_within!(report.under("descend"), 90.0..=100.0);
}

#[test]
fn a_second_segment_of_code_is_placed_by_its_own_header() {
    let dir = require!(set_up());
    // As BOLT does, this puts hot code where address and file offset differ from the rest's.
    dir.write("hot.ld", "SECTIONS { .hot 0x900000 : { *(.text.heavy) } } INSERT AFTER .bss;");
    dir.compile("split.c", "-ffunction-sections -Wl,-T,hot.ld");
    let report = record(&dir, "-g ./split 30");
    assert_within!(report.own("heavy"), 65.0..85.0);
    assert_within!(report.under("main"), NEARLY_ALL);
    assert!(
        dir.report("--symbols heavy --sort vaddr_in_file").column("vaddr_in_file")[0]
            .starts_with("0x9000")
    );
    std::fs::remove_file(dir.path("split")).unwrap();
    assert_within!(dir.report("").own("heavy"), 65.0..85.0);
}

#[test]
fn a_library_inside_an_apk_is_named_and_unwound() {
    let (dir, python) = (require!(set_up()), require!(harness::tool("python3")));
    plugin(&dir, "packed", "-nostdlib");
    let symbols = dir.exec("nm", "packed.so").ok();
    let entry = u64::from_str_radix(
        &symbols.lines().find(|line| line.ends_with(" work")).unwrap()[..16],
        16,
    )
    .unwrap();
    // The padding puts the library 64 KiB into the archive, on a page boundary.
    dir.write("pack.py", "import zipfile\nwith zipfile.ZipFile('base.apk', 'w') as apk:\n apk.writestr('p', bytes(65536 - 31 - 41))\n apk.write('packed.so', 'lib/libp.so')");
    dir.exec(python, "pack.py").ok();
    let report = record(
        &dir,
        &format!(
            "-g --no-dump-symbols --no-dump-kernel-symbols ./stacks mapped base.apk 65536 {entry}"
        ),
    );
    assert_within!(report.own("packed").min(report.under("main")), 90.0..=100.0);
    assert!(
        dir.report("--symbols packed --sort dso").column("dso")[0]
            .ends_with("/base.apk!/lib/libp.so")
    );
}

#[test]
fn jit_code_is_named_from_its_map() {
    let dir = require!(set_up());
    let map = dir.ok("record -g ./stacks jit");
    std::fs::remove_file(map.trim()).unwrap();
    assert_within!(dir.report("").own("compiled at run time"), 90.0..=100.0);
    if let Ok(reference) = harness::reference() {
        assert_has!(dir.exec(reference, "report").ok(), "compiled at run time");
    }
}

#[test]
fn symfs_lends_a_stripped_program_its_names() {
    let dir = require!(set_up());
    dir.write("symbols/split", dir.read("split"));
    dir.exec("strip", "split").ok();
    dir.record("--symfs symbols ./split 20");
    assert_within!(dir.report("").own("heavy"), 60.0..90.0);
}
