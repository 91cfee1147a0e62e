//! The static binaries start on a phone, with no /tmp and in a folder that they cannot write.

use crate::device::{Device, User};
use crate::{assert_has, require};

fn starts(binary: &str) {
    let device = require!(Device::connect());
    require!(device.binary(binary));
    for user in User::ALL {
        let version = device.run(user, &format!("cd / && {binary} --version"));
        assert_eq!(version.code, Some(0), "{}", version.stderr);
        assert_has!(version.stderr, "] Simpleperf version ");
        assert_eq!(device.run(user, &format!("{binary} frobnicate")).code, Some(1));
        assert_has!(device.ok(user, &format!("{binary} help")), "Usage: ");
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn the_arm64_binary_starts() {
    starts("simpleperf");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn the_arm_binary_starts() {
    starts("simpleperf32");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn the_arm_binary_reads_a_file_of_over_4_gib() {
    let device = require!(Device::connect());
    require!(device.binary("simpleperf32"));
    let (start, end, end_offset) = crate::harness::made_up::MadeUp::huge();
    for (name, bytes) in [("perf.data", start), ("end", end)] {
        device.host.write(name, bytes);
        device.push(name);
    }
    let line =
        format!("truncate -s {end_offset} perf.data && cat end >>perf.data && simpleperf32 report");
    assert_has!(device.ok(User::Root, &line), "Samples: 2\n");
}
