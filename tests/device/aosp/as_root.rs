//! As after `adb root`, whose domain the policy does not confine.

use super::{Phone, STEPS, SYSTEMS};
use crate::device::User;
use crate::harness::heap::{KNOWN_STEPS, assert_known};
use crate::{assert_has, assert_within, require};

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn the_whole_system_is_recorded_for_the_shell_to_pull() {
    let phone = require!(Phone::connect(User::Root));
    let app = phone.start("profileable");
    let pid = phone.sh(&format!("pidof {app}"));
    let [theirs, ours] = [SYSTEMS, "simpleperf"].map(|program| {
        let line = format!("{program} record -a -g -e cpu-clock -f 4000 --duration 0.5");
        phone.record(&format!(
            "{line}{}",
            if program == SYSTEMS { "; chown shell perf.data" } else { "" }
        ));
        phone.host.report(&format!("--pids {pid}"))
    });
    assert_within!(ours.under("__libc_init"), 99.0..=100.0);
    assert_within!(ours.under(STEPS[0]) - theirs.under(STEPS[0]), -8.0..8.0);
    assert_has!(phone.host.ok("report --sort dso"), "[kernel.kallsyms]");
    assert_eq!(phone.sh("stat -c %a:%U perf.data"), "600:shell\n");
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn users_have_bionics_names() {
    let phone = require!(Phone::connect(User::Root));
    let pid = phone.sh(&format!("pidof {}", phone.start("profileable")));
    phone.record("simpleperf record -u u0_a101 -e cpu-clock --duration 0.1");
    assert_eq!(phone.host.report("--sort pid").column("pid"), [pid.trim()]);
    assert_has!(phone.sh("simpleperf stat -u shell -e task-clock --duration 0.01"), "task-clock");
    assert_has!(phone.fails("simpleperf stat -u nobody-at-all"), "nobody-at-all");
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn a_heap_on_scudo_is_right_to_the_byte() {
    let phone = require!(Phone::connect(User::Root));
    let program = phone.build("heap_user.c");
    let record = "simpleperf heap record --sampling-interval 1 --stack-size 2K -m 8192";
    phone.sh(&format!("{record} {program} {KNOWN_STEPS}"));
    phone.pull("heap.data");
    assert_known(&phone.host);
}
