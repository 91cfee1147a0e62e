//! The stand-ins for Android are faithful enough for Android's own simpleperf.

use crate::android::{Android, Manifest};
use crate::device::{Device, Isa, User};
use crate::harness::art::METHODS;
use crate::{assert_has, require};

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn an_app_starts_and_stops_under_its_own_uid() {
    let device = require!(Device::connect());
    let android = Android::boot(&device);
    android.install("com.example.app", Manifest::Debuggable, Isa::Arm64);
    let shell = |line| device.ok(User::Shell, line);
    shell("am start -n com.example.app/.Main");
    assert_has!(shell("grep Uid /proc/$(pidof com.example.app)/status"), "10100");
    assert_eq!(shell("run-as com.example.app id -u"), "10100\n");
    shell("am force-stop com.example.app && ! pidof com.example.app");
    android.install("com.example.closed", Manifest::Neither, Isa::Thumb);
    shell("am start -n com.example.closed/.Main && pidof com.example.closed");
    shell("! run-as com.example.closed true");
    shell("! run-as com.example.app setprop debug.a 1 && setprop debug.a 2");
    assert_eq!(shell("getprop debug.a"), "2\n");
}

#[test]
#[ignore = "needs the guest of tests/device/run"]
fn the_reference_takes_them_for_android() {
    let device = require!(Device::connect());
    require!(device.binary("reference"));
    let android = Android::boot(&device);
    android.install("com.example.app", Manifest::Profileable, Isa::Arm64);
    device.ok(
        User::Shell,
        "am start -n com.example.app/.Main && reference record --app com.example.app \
         -e cpu-clock -f 1000 -g --duration 0.3 --log-to-android-buffer",
    );
    assert_eq!(device.ok(User::Shell, "getprop security.perf_harden"), "0\n");
    assert_has!(device.ok(User::Shell, "logcat -d"), "I simpleperf: ");
    device.pull("perf.data");
    let dump = device.host.ok("dump");
    assert_has!(dump, "product_props = QEMU:Virt:virt");
    assert_has!(dump, "app_type = profileable");
    let report = device.host.ok("report --children --sort symbol");
    METHODS.iter().for_each(|method| assert_has!(report, method));
}
