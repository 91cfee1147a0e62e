//! Names and whole stacks in real runtimes, and in a JIT that writes a jitdump.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::{let_run, log, start_recording, whole_stacks};
use crate::harness::{self, Background, SIMPLEPERF, Scratch, Skip};
use crate::{assert_has, assert_within, require};

/// So that `heavy` and `light` stay functions.
const JAVA_FLAGS: &str = "-XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Split::* -cp .";
const NODE: &str = "node --no-turbo-inlining split.js";

/// A folder with a copy of `source`, and the path of `tool`.
fn set_up(tool: &str, source: &str) -> Result<(Scratch, PathBuf), Skip> {
    harness::perf_events()?;
    let dir = Scratch::new();
    let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/runtimes");
    dir.write(source, std::fs::read(programs.join(source)).unwrap());
    Ok((dir, harness::tool(tool)?))
}

fn java() -> Result<Scratch, Skip> {
    let (dir, java) = set_up("java", "Split.java")?;
    // Debian's runtime has the compiler, though not its launcher.
    dir.exec(java, "-m jdk.compiler/com.sun.tools.javac.Main Split.java").ok();
    Ok(dir)
}

/// Records, and removes the maps that the runtimes left, so that only the recording has the names.
fn record(dir: &Scratch, flags: &str) -> String {
    let log = dir.record(&format!("-g -f 1000 {flags}"));
    for pid in dir.report("--sort pid").column("pid") {
        let _ = std::fs::remove_file(format!("/tmp/perf-{pid}.map"));
    }
    log
}

/// The weight of the stacks that have functions with these `parts` in their names, in this order.
fn weight(stacks: &str, parts: &[&str]) -> f64 {
    let has_parts = |stack: &str| {
        let mut frames = stack.split(';');
        parts.iter().all(|part| frames.any(|frame| frame.contains(part)))
    };
    let lines = stacks.lines().map(|line| line.rsplit_once(' ').unwrap());
    lines.filter(|it| has_parts(it.0)).map(|it| it.1.parse::<f64>().unwrap()).sum()
}

/// Checks the split between `heavy` and `light`, and that their stacks lead to `root`.
#[track_caller]
fn check_split(dir: &Scratch, log: &str, root: &str, [heavy, light]: [&str; 2]) {
    let stacks = dir.ok("export --format folded");
    let both = weight(&stacks, &[heavy]) + weight(&stacks, &[light]);
    assert_within!(100.0 * both / weight(&stacks, &[]), 50.0..=100.0, log);
    assert_within!(100.0 * weight(&stacks, &[heavy]) / both, 67.0..83.0, log);
    let rooted = weight(&stacks, &[root, heavy]) + weight(&stacks, &[root, light]);
    assert_within!(100.0 * rooted / both, 95.0..=100.0, log);
    assert_within!(whole_stacks(log), 95.0..=100.0, log);
    assert!(!log.contains("--jit") && !log.contains("keeps no frame pointers"), "{log}");
}

#[test]
fn a_jvm_is_named_whether_it_exits_or_is_asked() {
    let dir = require!(java());
    let names = ["Split.heavy(", "Split.light("];
    let log = record(&dir, &format!("--jit java {JAVA_FLAGS} Split 20000"));
    check_split(&dir, &log, "JavaMain", names);

    let line = format!("-XX:+PreserveFramePointer {JAVA_FLAGS} Split 0");
    let mut jvm = Background::spawn(dir.command("java", &line));
    assert_eq!(jvm.read_line(), "ready");
    let attach = |flags: &str| {
        let recorder = start_recording(&dir, &format!("-g -f 1000 {flags} -p {}", jvm.pid()));
        let_run(&jvm, 600);
        recorder.finish();
        super::log(&dir)
    };
    assert_has!(attach("-o before.data"), "the JVM compiled and did not name. Record with --jit.");
    assert!(!dir.ok("report -i before.data").contains(names[0]));
    let log = attach("--jit");
    // The map that this had it write also names the earlier recording.
    assert_has!(dir.ok("report -i before.data"), names[0]);
    std::fs::remove_file(format!("/tmp/perf-{}.map", jvm.pid())).unwrap();
    check_split(&dir, &log, "JavaMain", names);
    assert!(jvm.0.try_wait().unwrap().is_none());
}

#[test]
fn a_running_jvm_without_frame_pointers_is_told_of() {
    let dir = require!(java());
    let mut jvm = Background::spawn(dir.command("java", &format!("{JAVA_FLAGS} Split 0")));
    assert_eq!(jvm.read_line(), "ready");
    let log = dir.record(&format!("-g -f 100 --jit -p {} --duration 0.1", jvm.pid()));
    std::fs::remove_file(format!("/tmp/perf-{}.map", jvm.pid())).unwrap();
    assert_has!(log, format!("the JVM in process {} keeps no frame pointers", jvm.pid()));
}

#[test]
fn a_live_view_follows_a_map_as_it_grows() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    dir.compile("jit.c", "");
    let program = Background::spawn(dir.command(dir.path("jit"), &"- ".repeat(1000)));
    let line = format!("monitor -g -e cpu-clock:u -f 100 -p {}", program.pid());
    let mut monitor = Background::spawn(dir.command(SIMPLEPERF, &line));
    let map =
        tempfile::TempPath::try_from_path(format!("/tmp/perf-{}.map", program.pid())).unwrap();
    let mut file = std::fs::File::create(&map).unwrap();
    for name in ["early_code", "later_code"] {
        writeln!(file, "70000000 80 {name}").unwrap();
        harness::wait_until(name, || monitor.read_line().contains(name));
    }
}

#[test]
fn node_is_named_by_its_map_and_by_its_jitdump() {
    let (dir, _) = require!(set_up("node", "split.js"));
    for line in [format!("--jit {NODE}"), NODE.replace("node", "node --perf-prof")] {
        let log = record(&dir, &line);
        check_split(&dir, &log, "node::Start", ["heavy ", "light "]);
    }
    assert_has!(record(&dir, NODE), "Node compiled and did not name. Run it under `record --jit`");
}

#[test]
fn node_is_named_in_its_own_pid_and_mount_namespaces() {
    require!(harness::root());
    let (dir, _) = require!(set_up("node", "split.js"));
    let inside = format!(
        "sleep 0.5; exec 3<split.js; mount -t tmpfs none /tmp; cd /tmp; cat <&3 >split.js; exec {NODE}"
    );
    dir.write("run.sh", inside);
    // By this name the shell is taken for a runtime, while its process still has our /tmp.
    std::fs::copy("/bin/sh", dir.path("nodejs")).unwrap();
    let log = record(&dir, "--jit unshare --pid --fork --mount --mount-proc ./nodejs run.sh");
    check_split(&dir, &log, "node::Start", ["heavy ", "light "]);
}

#[test]
fn cpython_has_its_python_frames() {
    let (dir, _) = require!(set_up("sh", "split.py"));
    let folders = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
    let mut pythons =
        folders.iter().flat_map(|it| ["python3", "python3.13"].map(|name| it.join(name)));
    let can_name = "-c 'import sys; sys.activate_stack_trampoline'";
    let python = pythons.find(|it| it.is_file() && dir.exec(it, can_name).code == Some(0));
    let python =
        require!(python.ok_or(Skip::Missing("CPython 3.12 or later is not installed".into())));
    for flags in ["", "--post-unwind"] {
        let log = record(&dir, &format!("--jit {flags} {} split.py", python.display()));
        check_split(&dir, &log, "py::main:", ["py::heavy:", "py::light:"]);
    }
}

#[test]
fn a_stripped_go_program_has_names_lines_and_stacks() {
    let (dir, go) = require!(set_up("go", "split.go"));
    let mut build = dir.command(go, "build -ldflags '-s -w' -o split split.go");
    build.env("GOCACHE", std::env::temp_dir().join("simpleperf-test-go-cache"));
    harness::Run::from(build.output().unwrap()).ok();
    assert_has!(dir.exec("nm", "split").stderr, "no symbols");
    let log = record(&dir, "./split");
    check_split(&dir, &log, "runtime.goexit", ["main.heavy", "main.light"]);
    let source = String::from_utf8(dir.read("split.go")).unwrap();
    let hot = source.lines().position(|line| line.ends_with("// hot")).unwrap() + 1;
    let hot = format!("{}:{hot}", dir.path("split.go").display());
    assert_within!(dir.report("--sort srcline").own(&hot), 60.0..83.0);

    // For the vDSO, it moves to the scheduler's stack.
    let log = record(&dir, "./split clock");
    let stacks = dir.ok("export --format folded");
    let under_caller =
        weight(&stacks, &["runtime.goexit", "main.main", "main.askTime", "time.Now"]);
    assert_within!(100.0 * under_caller / weight(&stacks, &[]), 85.0..=100.0, log);
}

#[cfg(target_arch = "x86_64")]
fn check_jitdump(dir: &Scratch, context: &str) {
    let (names, lines) = (dir.report(""), dir.report("--sort srcline"));
    assert_within!(names.own("first"), 50.0..68.0, context);
    assert_within!(names.own("second"), 30.0..48.0, context);
    assert_within!(lines.own("hot.toy:11"), 50.0..68.0, context);
    assert_within!(lines.own("hot.toy:22"), 30.0..48.0, context);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_jitdump_gives_names_lines_and_callers_through_reuse_and_moves() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    dir.compile("jitdump.c", "-fomit-frame-pointer");
    for (line, has_callers) in [
        ("-g ./jitdump", true),
        ("-g ./jitdump buffered", false),
        ("-g --post-unwind ./jitdump buffered", true),
        ("-g --no-unwind -f 1000 ./jitdump buffered", true),
    ] {
        let run = dir.run(&format!("record -e cpu-clock:u {line}"));
        let log = run.stderr.clone();
        std::fs::remove_file(dir.path(run.ok().trim())).unwrap();
        check_jitdump(&dir, line);
        match has_callers {
            true => assert_within!(dir.report("").under("main"), 95.0..=100.0, line),
            false => assert_has!(log, "JIT code without frame pointers"),
        }
    }
    dir.record("-e cpu-clock:u ./jitdump");
    if let Ok(reference) = harness::reference() {
        assert_has!(dir.exec(reference, "report").ok(), "first or second");
    }
    dir.ok("merge -i perf.data -o perf2.data");
    std::fs::rename(dir.path("perf2.data"), dir.path("perf.data")).unwrap();
    check_jitdump(&dir, "merged");
    // By another clock, nothing says which of two functions was at an address.
    dir.record("-e cpu-clock:u --clockid realtime ./jitdump");
    assert_within!(dir.report("").own("first or second"), 70.0..88.0);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn linux_perfs_recording_needs_no_inject_step() {
    require!(harness::perf_events());
    let (dir, perf) = (Scratch::new(), require!(harness::tool("perf")));
    dir.compile("jitdump.c", "-fomit-frame-pointer");
    let line = "record -N -o perf.data -k mono -e cpu-clock:u -F 1000 --call-graph dwarf ./jitdump";
    dir.exec(perf, line).ok();
    check_jitdump(&dir, line);
    assert_within!(dir.report("").under("main"), 95.0..=100.0);
}

#[test]
fn a_later_map_is_used_only_if_it_can_be_the_processs() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    dir.compile("jit.c", "");
    let program = Background::spawn(dir.command(dir.path("jit"), &"- ".repeat(1000)));
    let recorder = start_recording(&dir, &format!("-e cpu-clock:u -p {}", program.pid()));
    let_run(&program, 50);
    recorder.finish();
    let map =
        tempfile::TempPath::try_from_path(format!("/tmp/perf-{}.map", program.pid())).unwrap();
    std::fs::write(&map, "70000000 80 named_later\n").unwrap();
    assert_has!(dir.ok("report"), "named_later");

    std::fs::File::open(&map).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let run = dir.run("report");
    assert_has!(run.stderr, "it is older than the process");
    assert!(!run.stdout.contains("named_later"), "{}", log(&dir));
}
