//! `report-sample`, and Java stacks.

use super::{COPY, MAIN, small_program, table, with};
use crate::assert_has;
use crate::harness::Scratch;
use crate::harness::made_up::{DEX, ELF, KERNEL, MadeUp, USER};

const THREAD_START: u64 = 0x5110;

fn values(dir: &Scratch, flags: &str, key: &str) -> Vec<String> {
    let text = dir.ok(&format!("report-sample {flags}"));
    text.lines()
        .filter_map(|line| line.trim().strip_prefix(key)?.strip_prefix(": "))
        .map(str::to_owned)
        .collect()
}

#[test]
fn a_sample_as_text() {
    let text = with(&small_program())
        .ok("report-sample --show-callchain --remove-gaps 0 --include-tid 11 --cpu 1");
    assert!(
        text.starts_with(
            "\
meta_info:
  trace_offcpu: false
  event_type: cpu-clock
sample:
  event_type: cpu-clock
  time: 4
  event_count: 25
  thread_id: 11
  thread_name: render
  vaddr_in_file: 210
  file: /bin/app
  symbol: draw
  callchain:
    vaddr_in_file: 10
    file: /bin/app
    symbol: main
"
        ),
        "{text}"
    );
    assert!(text.ends_with("lost_situation:\n  sample_count: 2\n  lost_count: 0\n"));
}

#[test]
fn short_runs_of_broken_stacks_are_dropped_and_the_rest_stay_in_time_order() {
    let mut file = MadeUp::new("app");
    file.library(0x5000, "/lib/libc.so", ELF, &["memcpy", "__libc_init"]);
    for (tid, is_whole) in
        [(10, true), (11, false), (10, false), (11, false), (10, true), (11, false)]
    {
        file.tid = tid;
        file.sample(1, &[COPY, THREAD_START, COPY][..if is_whole { 3 } else { 1 }]);
    }
    let dir = with(&file);
    assert_eq!(values(&dir, "--show-callchain", "time"), ["1", "2", "4", "5", "6"]);
    assert_eq!(values(&dir, "--show-callchain --remove-gaps 0", "time").len(), 6);
    assert_eq!(
        values(&dir, "--show-callchain --include-tid 10", "symbol"),
        ["memcpy", "__libc_init", "memcpy", "__libc_init"]
    );
}

#[test]
fn nameless_kernel_frames_can_be_dropped() {
    let mut file = small_program();
    let dir = with(file.thread(10, 12, "io").sample(1, &[KERNEL, 1 << 63, USER, COPY, MAIN]));
    let flags = "--show-callchain --remove-gaps 0 --include-tid 12";
    assert_eq!(values(&dir, flags, "symbol"), ["*unknown[+8000000000000000]", "memcpy", "main"]);
    assert_eq!(
        values(&dir, &format!("{flags} --remove-unknown-kernel-symbols"), "symbol"),
        ["memcpy", "main"]
    );
}

/// Compiled `a.b.c`, entered from its interpreted self, which `a.b.d` called through ART.
fn java_app() -> Scratch {
    let mut file = MadeUp::new("app");
    file.library(0x1000, "/data/base.vdex", DEX, &["a.b.c", "a.b.d"]);
    file.library(0x2000, "/apex/libart.so", ELF, &["ExecuteSwitch", "art_jni_trampoline"]);
    file.library(0x3000, "perf.data_jit_app_cache:0-9", ELF, &["void a.b.c(int)", "void a.b.e()"]);
    file.library(0x4000, "/lib/libjni.so", ELF, &["native"]);
    with(file.sample(1, &[0x4010, 0x2110, 0x3110, 0x3010, 0x2010, 0x1010, 0x2010, 0x1110]))
}

#[test]
fn java_stacks_show_methods_and_not_the_runtime() {
    let (dir, flags) = (java_app(), "--show-callchain --remove-gaps 0 --show-execution-type");
    assert_eq!(values(&dir, flags, "symbol"), ["native", "void a.b.e()", "a.b.c", "a.b.d"]);
    assert_eq!(values(&dir, flags, "file")[1..3], ["[JIT app cache]", "/data/base.vdex"]);
    let kinds = values(&dir, &format!("{flags} --show-art-frames"), "execution_type")
        .join(" ")
        .replace("_method", "");
    assert_eq!(kinds, "native art jit_jvm jit_jvm art interpreted_jvm art interpreted_jvm");
}

#[test]
fn proguard_names_are_restored() {
    let dir = java_app();
    dir.write(
        "mapping.txt",
        "com.app.Feed -> a.b:\r\n    void load(int) -> c\r\n    void show() -> e\r\n",
    );
    let names = values(
        &dir,
        "--show-callchain --remove-gaps 0 --proguard-mapping-file mapping.txt",
        "symbol",
    );
    assert_eq!(names, ["native", "com.app.Feed.show", "com.app.Feed.load", "com.app.Feed.d"]);
    assert_eq!(dir.report("--proguard-mapping-file mapping.txt").under("com.app.Feed.load"), 100.0);
}

#[test]
fn a_protobuf_trace_is_printed_and_reported_like_its_recording() {
    let mut file = small_program();
    let dir = with(file.meta("app_package_name", "com.app"));
    let flags = "--show-callchain --remove-gaps 0";
    dir.ok(&format!("report-sample --protobuf {flags}"));
    let printed = dir.ok("report-sample --dump-protobuf-report report_sample.trace");
    for part in [
        "app_package_name: com.app\n",
        "sample 5:\n",
        "sample_count: 5\n",
        "mangled_symbol: _Z5parseii\n",
        "thread_id: 11\n  process_id: 10\n  thread_name: render\n",
    ] {
        assert_has!(printed, part);
    }
    for view in ["-g", "--no-demangle --include-thread-name app"] {
        assert_eq!(table(&dir, &format!("{view} -i report_sample.trace")), table(&dir, view));
    }
    assert_eq!(
        dir.ok(&format!("report-sample {flags} -i report_sample.trace")),
        dir.ok(&format!("report-sample {flags}"))
    );
    assert_has!(dir.fails("report -i report_sample.trace --cpu 0"), "what CPU");
}
