//! ATrace's markers and wakers, for which the shell has only the trace buffer.

use serde_json::Value;

use super::super::{Phone, image};
use crate::device::User;
use crate::sections::{SETTINGS, assert_blames_compact_cache, latency};
use crate::{assert_has, require};

const STATE: &str = "getprop | grep debug.atrace | grep -v '\\[\\]$'; true";

/// Records with `flags`, and checks that every setting is put back.
fn record(phone: &Phone, flags: &str) -> Value {
    let state = || phone.sh(&format!("{SETTINGS}; {STATE}"));
    let before = state();
    phone.record(&format!("simpleperf record --sections --wakers -f 1000 {flags}"));
    assert_eq!(state(), before);
    latency(&phone.host, "--section request")
}

fn server(phone: &Phone) -> String {
    let library = image().join("system/lib64/libcutils.so");
    phone.build_with("server.c", &format!("-DATRACE '{}'", library.display()))
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn each_kind_of_slow_request_is_explained() {
    let phone = require!(Phone::connect(User::Shell));
    let server = server(&phone);
    let found = record(&phone, &format!("{server} lock"));
    eprintln!("{}", phone.host.ok("latency"));
    assert_eq!(
        (&found["sections"][0]["count"], &found["slowest"][0]["section"]),
        (&200.into(), &"request 120".into())
    );
    assert_blames_compact_cache(&found);

    let slowest = &record(&phone, &format!("{server} compute"))["slowest"][0];
    assert_eq!(
        (&slowest["cause"], &slowest["parts"][0]["site"]["stack"][0]),
        (&"running".into(), &"rebuild_table".into())
    );
    let slowest = &record(&phone, &format!("{server} cpu"))["slowest"][0];
    assert_eq!(
        (&slowest["cause"], &slowest["parts"][0]["cpu_users"][0]["thread"]["name"]),
        (&"runnable".into(), &"hog".into()),
        "{slowest}"
    );
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn so_is_that_of_a_debuggable_or_profileable_app() {
    let phone = require!(Phone::connect(User::Shell));
    for app in ["server", "releaseserver"] {
        let package = phone.start(app);
        let found = record(&phone, &format!("--app {package} --duration 0.4"));
        eprintln!("{}", phone.host.ok("latency --section request --slowest 1"));
        assert_blames_compact_cache(&found);
        phone.sh(&format!("am force-stop {package}"));
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn another_tracer_is_left_alone() {
    let phone = require!(Phone::connect(User::Shell));
    let switch = |on| phone.sh(&format!("echo {on} >/sys/kernel/tracing/tracing_on"));
    switch(1);
    let before = phone.sh(SETTINGS);
    let message = phone.fails("simpleperf record --sections true");
    let after = phone.sh(SETTINGS);
    switch(0);
    assert_has!(message, "another tracer is using");
    assert_eq!(after, before);
}
