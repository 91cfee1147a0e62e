//! As `adb shell` on a production phone, with the policy enforced.

mod sections;

use super::{Phone, STEPS, image};
use crate::device::{Isa, User};
use crate::harness::art::{self, METHODS};
use crate::harness::counts::count;
use crate::harness::heap::{KNOWN_STEPS, assert_known};
use crate::harness::reports::Report;
use crate::{assert_has, assert_within, require};

const SAMPLE: &str = "-e cpu-clock -f 10000 -g";

/// Whether a recording of an app has whole stacks, and the shares that `theirs` has.
#[track_caller]
fn assert_agrees(ours: &Report, theirs: &Report, app: &str) {
    eprintln!("{app}: {:.2}% of {} stacks are whole", ours.under("__libc_init"), ours.samples());
    assert!(ours.samples() >= 300, "{app}: {ours:?}");
    assert_within!(ours.under("__libc_init"), 99.0..=100.0, app);
    for step in STEPS {
        eprintln!("  {step}: {:.1}% and {:.1}%", ours.under(step), theirs.under(step));
        assert_within!(ours.under(step) - theirs.under(step), -4.0..4.0, (app, step));
    }
}

fn records_like_the_system(app: &str, kind: &str) {
    let phone = require!(Phone::connect(User::Shell));
    let (package, flags) = (phone.start(app), format!("{SAMPLE} --duration 0.3"));
    // What the system's `record --app` comes to, without its walk through tracefs.
    let inside = format!("simpleperf_app_runner {package} record --in-app --out-fd 5");
    let theirs =
        phone.record(&format!("taskset 1 {inside} {flags} 5>perf.data </dev/null >log 2>&1"));
    let ours = phone.record(&format!("taskset 1 simpleperf record --app {package} {flags}"));
    assert_agrees(&ours, &theirs, app);
    assert_has!(phone.host.ok("report -g"), "__libc_init");
    assert_eq!(phone.host.meta("app_type").as_deref(), Some(kind));
    assert_eq!(phone.sh("stat -c %a perf.data; ls -d ../simpleperf-* 2>/dev/null; true"), "600\n");
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn a_debuggable_app_is_recorded() {
    records_like_the_system("debuggable", "debuggable");
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn a_profileable_app_is_recorded() {
    records_like_the_system("profileable", "profileable");
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn a_platform_signed_app_is_recorded() {
    records_like_the_system("platform", "debuggable");
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn a_privileged_app_is_recorded() {
    records_like_the_system("privileged", "debuggable");
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn an_app_that_run_as_cannot_see_is_recorded_from_its_start() {
    let phone = require!(Phone::connect(User::Shell));
    // The second has the labels of an ordinary app, until it runs.
    for (app, is_late) in [("platform", false), ("oldplatform", true)] {
        let report = phone.record(&format!(
            "simpleperf record --app com.example.{app} {SAMPLE} --duration 0.1 2>log &
             until grep -qs Waiting log; do sleep 0.1; done; am start -n com.example.{app}/.Main; wait $!"
        ));
        assert!(report.under("main") > 50.0, "{app}: {report:?}");
        assert_eq!(phone.sh("cat log; rm log").contains("was missed"), is_late);
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn our_own_recorder_names_the_java_methods_of_a_debuggable_app() {
    let phone = require!(Phone::connect(User::Shell));
    let app = phone.start("java");
    // The runner allows no -z.
    phone.record(&format!("simpleperf record --app {app} {SAMPLE} -z --duration 0.2"));
    art::assert_whole(&art::stacks(&phone.host, "perf.data"));
    assert_has!(
        phone.sh(&format!("simpleperf top --app {app} -g -d 0.2 --duration 0.3")),
        METHODS[0]
    );
    assert_eq!(phone.sh(&format!("run-as {app} ls")), "");
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn time_off_the_cpu_is_recorded_in_apps() {
    let phone = require!(Phone::connect(User::Shell));
    for app in ["debuggable", "profileable"] {
        let app = phone.start(app);
        phone.record(&format!(
            "simpleperf record --app {app} -e cpu-clock -g --trace-offcpu --duration 0.2"
        ));
        assert_within!(phone.host.reports("").last().unwrap().under("usleep"), 60.0..=100.0, app);
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn counts_and_errors_arrive_wherever_they_are_sent() {
    let phone = require!(Phone::connect(User::Shell));
    for app in ["debuggable", "profileable"] {
        let stat = format!("simpleperf stat --app {} --csv --duration 0.03", phone.start(app));
        for way in ["", ">>out; cat out; rm out", "-o /sdcard/out; cat /sdcard/out"] {
            let csv = phone.sh(&format!("{stat} {way}"));
            assert_has!(csv, ",task-clock,");
            assert!(count(&csv, "context-switches") > 0, "{csv}");
        }
        assert_has!(phone.fails(&format!("{stat} -e no-such-event")), "no-such-event");
        phone.sh(&format!("am force-stop com.example.{app}"));
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn a_profileable_app_is_steered_through_descriptors() {
    let phone = require!(Phone::connect(User::Shell));
    let app = phone.start("profileable");
    let record = format!("simpleperf record --app {app} -e cpu-clock --include-uid 10101");
    let line = format!("(echo pause; echo resume) | {record} --stdio-controls-profiling");
    assert_eq!(phone.sh(&line), "started\nok\nok\n");
    let report = phone.record(&format!(
        "{record} -o /sdcard/perf.data --start_profiling_fd 5 5>>started &
         until [ -s started ]; do sleep 0.05; done; sleep 0.1; kill -INT $!
         wait $! && mv /sdcard/perf.data ."
    ));
    assert!(report.samples() > 0);
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn a_command_is_recorded_and_counted_like_the_system_does() {
    let phone = require!(Phone::connect(User::Shell));
    let split = format!("{} 20 150000", phone.build("split.c"));
    let [theirs, ours] = phone
        .theirs_and_ours(|it| phone.record(&format!("taskset 1 {it} record {SAMPLE} {split}")));
    assert_within!(ours.under("heavy") - theirs.under("heavy"), -4.0..4.0);
    // The rest is the work of exec and of the linker.
    assert_within!(ours.under("__libc_init") - theirs.under("__libc_init"), -4.0..4.0);
    let [theirs, ours] = phone.theirs_and_ours(|it| {
        count(
            &phone.sh(&format!("taskset 1 {it} stat --csv -e instructions:u {split}")),
            "instructions:u",
        )
    });
    assert_within!(ours as f64 / theirs as f64, 0.9..1.1);
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn it_lists_what_the_system_lists() {
    let phone = require!(Phone::connect(User::Shell));
    let [theirs, ours] = phone.theirs_and_ours(|it| phone.sh(&format!("{it} list sw hw")));
    assert_eq!(ours, theirs);
    assert_has!(phone.sh("simpleperf list tracepoint"), "sched:sched_switch");
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn profiling_is_turned_on_and_init_raises_the_limits() {
    let phone = require!(Phone::connect(User::Shell));
    phone.sh("setprop security.perf_harden 1; setprop debug.perf_event_mlock_kb 516");
    assert_eq!(phone.sh("getprop security.perf_harden"), "1\n");
    phone.sh("simpleperf record -e cpu-clock -m 256 --cpu-percent 50 --log-to-android-buffer true");
    let state = "getprop security.perf_harden; cd /proc/sys/kernel; cat perf_cpu_time_max_percent perf_event_mlock_kb";
    assert_eq!(phone.sh(state), "0\n50\n2056\n");
    assert_has!(phone.sh("logcat -d -v tag -s simpleperf"), "I/simpleperf: Samples recorded: ");
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn an_apps_recordings_are_collected_and_never_lost() {
    let phone = require!(Phone::connect(User::Shell));
    assert_eq!(phone.sh("simpleperf api-prepare 2>&1"), "");
    assert_has!(phone.sh("cat ../tracepoint_events"), "sched:sched_switch ");
    for app in ["debuggable", "profileable"] {
        let app = phone.start(app);
        phone.sh(&format!("am broadcast -n {app}/.Save"));
        let collect = format!("simpleperf api-collect --app {app} -o /sdcard/{app}.zip");
        assert_eq!(phone.sh(&format!("{collect} && unzip -p /sdcard/{app}.zip")), "a recording\n");
        assert_has!(phone.fails(&collect), "no recordings");
        assert_eq!(phone.sh(&format!("unzip -p /sdcard/{app}.zip")), "a recording\n");
    }
}

/// The BPF that the zygote gives an app of `isa`. It lies in libandroid_runtime.so, beside the laxer
/// ones for the system: each begins with a jump past its last instruction, which allows the call.
fn app_filter(isa: Isa) -> Vec<u8> {
    const ALLOW: [u8; 8] = [6, 0, 0, 0, 0, 0, 0xff, 0x7f];
    const ARM_SET_TLS: u32 = 0xf0005;
    let allows = |mut code: &[u8], call: u32| {
        while let [operation, _, if_true, if_false, a, b, c, d, ..] = *code {
            let operand = u32::from_le_bytes([a, b, c, d]);
            let holds = match operation {
                6 => return true,
                0x15 => call == operand,
                _ => call >= operand,
            };
            let skipped = usize::from(if holds { if_true } else { if_false });
            code = code.get(8 + 8 * skipped..).unwrap_or_default();
        }
        false
    };
    let library = std::fs::read(image().join("system/lib64/libandroid_runtime.so")).unwrap();
    let filter_at = |start: usize| {
        let [0x35, 0, 0, length @ 16..=255, ..] = library[start..] else { return None };
        library.get(start..start + 8 + 8 * usize::from(length)).filter(|it| it.ends_with(&ALLOW))
    };
    let (is_arm, setresgid) = if matches!(isa, Isa::Arm64) { (false, 149) } else { (true, 210) };
    let mut filters = (0..library.len()).step_by(4).filter_map(filter_at);
    let is_apps = |code: &&[u8]| allows(code, ARM_SET_TLS) == is_arm && !allows(code, setresgid);
    filters.find(is_apps).expect("the image has a filter for apps").to_vec()
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn it_records_under_the_seccomp_filter_of_apps() {
    let phone = require!(Phone::connect(User::Shell));
    let app = phone.start("debuggable");
    phone.sh("setprop security.perf_harden 0");
    for (name, isa) in [("simpleperf", Isa::Arm64), ("simpleperf32", Isa::Thumb)] {
        require!(phone.binary(name));
        let confined = phone.compile("confined.c", isa, "-static");
        phone.host.write("filter", app_filter(isa));
        phone.push("filter");
        let folder = &phone.folder;
        if matches!(isa, Isa::Arm64) {
            // The filter is in force: 159 is death by SIGSYS.
            assert_eq!(phone.sh(&format!("{confined} -f filter swapoff /; echo $?")), "159\n");
        }
        phone.sh(&format!(
            "run-as {app} sh -c 'cp {folder}/{confined} /data/local/tmp/bin/{name} . &&
                 mkdir -p simpleperf_data && ./{confined} -f {folder}/filter ./{name} record --in-app \
                 --app {app} {SAMPLE} --duration 0.1 --log-to-android-buffer -o simpleperf_data/perf.data &&
                 rm {confined} {name}'"
        ));
        let report = phone
            .record(&format!("simpleperf api-collect --app {app} && unzip -o simpleperf_data.zip"));
        assert!(report.samples() > 50, "{report:?}");
    }
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn the_host_launches_an_app_records_it_and_pulls_its_binaries() {
    let phone = require!(Phone::connect(User::Shell));
    for app in ["com.example.debuggable", "com.example.profileable"] {
        let record = "device record --unrepresentative-profile-debug-app";
        let line = format!("{record} -p {app} -a .Main -r '{SAMPLE} --duration 0.2'");
        assert_has!(crate::from_host::exits(0, &phone, &line), "Waiting for process of app");
        assert!(phone.host.report("").under("main") > 50.0);
    }
    let cached = crate::from_host::exits(0, &phone, "binary-cache --cache-dir again");
    assert_has!(phone.host.exec("find", "again -name libc.so").ok(), "libc.so");
    assert_has!(cached, "binaries");
}

#[test]
#[ignore = "needs the guest of tests/device/run --android"]
fn a_heap_on_scudo_is_right_to_the_byte() {
    let phone = require!(Phone::connect(User::Shell));
    let program = phone.build("heap_user.c");
    let record = "simpleperf heap record --sampling-interval 1";
    phone.sh(&format!("{record} sh -c '{program} {KNOWN_STEPS}'"));
    phone.pull("heap.data");
    assert_known(&phone.host);
}
