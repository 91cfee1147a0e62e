//! The static binaries under a seccomp filter like an app's, which is written for bionic.

use std::path::Path;

use crate::android::{Android, Manifest};
use crate::device::{Device, Isa, User};
use crate::harness::{self, Scratch, Skip, art};
use crate::{assert_has, require};

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn the_arm_binaries_record_an_app_from_within() {
    const APP: &str = "com.example.app";
    let device = require!(Device::connect());
    let android = Android::boot(&device);
    android.install(APP, Manifest::Debuggable, Isa::Thumb);
    device.ok(User::Shell, &format!("am start -n {APP}/.Main"));
    for (name, isa) in [("simpleperf", Isa::Arm64), ("simpleperf32", Isa::Thumb)] {
        require!(device.binary(name));
        let confined =
            format!("{}/{}", device.folder, device.compile("confined.c", isa, "-static"));
        let inside = format!("{confined} /data/local/tmp/bin/{name}");
        device.ok(
            User::Shell,
            &format!(
                "simpleperf api-prepare && run-as {APP} sh -c 'mkdir simpleperf_data &&
                 {inside} record --in-app --app {APP} -e cpu-clock -g --duration 0.2 \
                     --log-to-android-buffer -o simpleperf_data/perf.data &&
                 {inside} api-collect --in-app --out-fd 1 && [ -z \"$(ls)\" ]' >own.zip && unzip -o own.zip"
            ),
        );
        device.pull("perf.data");
        art::assert_whole(&art::stacks(&device.host, "perf.data"));
    }
}

/// It runs on the host, in a root that passes for Android's.
#[test]
#[ignore = "needs the guest of tests/device/run"]
fn the_x86_64_binary_records_and_collects() {
    let _turn = require!(Device::connect());
    require!(harness::root());
    let binary = Path::new(&std::env::var("GUEST_BINARIES").unwrap()).join("x86_64/simpleperf");
    let missing = |_| Skip::Missing("`.ci/dist x86_64` has not run".into());
    let root = Scratch::new();
    require!(std::fs::copy(binary, root.path("simpleperf")).map_err(missing));
    root.compile("confined.c", "-static");
    root.write(
        "system/bin/getprop.c",
        "int main() { return puts(\"[ro.build.type]: [confined]\") < 0; }",
    );
    let musl = require!(harness::tool("musl-gcc"));
    root.exec(musl, "-static -include stdio.h system/bin/getprop.c -o system/bin/getprop").ok();
    let script = "mkdir -p dev proc sys simpleperf_data; for it in dev proc sys; do mount --rbind /$it $it; done; \
                  chroot . /confined /simpleperf $0";
    for line in [
        "record -e cpu-clock -o simpleperf_data/perf.data /system/bin/getprop",
        "api-collect --in-app",
    ] {
        root.exec("unshare", &format!("--mount sh -ec '{script}' '{line}'")).ok();
    }
    assert!(!root.path("simpleperf_data").exists());
    root.exec("python3", "-m zipfile -e simpleperf_data.zip .").ok();
    assert_has!(root.ok("dump --dump-feature meta_info"), "android_build_type = confined");
}
