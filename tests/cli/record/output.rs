//! What goes in the file.

use super::set_up;
use crate::harness::reports::number_after;
use crate::harness::{self, Scratch};
use crate::{assert_has, assert_within, require};

fn size(dir: &Scratch) -> usize {
    dir.read("perf.data").len()
}

#[test]
fn a_workload_keeps_its_own_flags_and_dump_shows_its_records() {
    let dir = require!(set_up());
    assert_eq!(dir.ok("record -o out.data echo --log -g -h"), "--log -g -h\n");
    let dump = dir.ok("dump out.data");
    for part in ["record mmap", " comm ", "filename ", "record -o out.data echo --log -g -h"] {
        assert_has!(dump, part);
    }
}

#[test]
fn compression_shrinks_the_file_and_loses_nothing() {
    let dir = require!(set_up());
    for flag in ["-z", "-z=1", "-z=19"] {
        let log = dir.record(&format!("-g {flag} ./split 30"));
        assert_has!(log, "Record compressed: ");
        let samples = dir.report("").samples();
        assert_eq!(samples, number_after(&log, "Samples recorded: "));
        // A sample of 35 frames takes over 300 bytes.
        assert!(size(&dir) < 100 * samples as usize + 20_000, "{} bytes for {samples}", size(&dir));
    }
}

#[test]
fn the_size_limit_ends_the_recording() {
    let dir = require!(set_up());
    dir.record("-g --size-limit 100K ./split 0");
    assert_within!(size(&dir), 100 << 10..130 << 10);
}

#[test]
fn parts_of_the_file_can_be_added_and_left_out() {
    let dir = require!(set_up());
    dir.record("--add-meta-info build=1.2=3 --no-dump-build-id --no-dump-symbols --no-dump-kernel-symbols ./split 5");
    assert_eq!(dir.meta("build").unwrap(), "1.2=3");
    let dump = dir.ok("dump");
    assert!(
        ["feature: build_id", "heavy", "kernel_symbol:"].iter().all(|part| !dump.contains(part))
    );
    assert_has!(dir.ok("report"), "heavy");

    require!(harness::root());
    dir.record("--no-dump-symbols --no-dump-build-id ./stacks syscalls");
    assert_has!(dir.ok("report"), "sys_getppid");
}
