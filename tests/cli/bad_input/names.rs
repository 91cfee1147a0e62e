//! Names and paths that come from a recording.

use std::os::unix::ffi::OsStrExt;

use super::{MAIN, VIEWS, capped, with};
use crate::harness::made_up::{DEX, ELF, MadeUp};
use crate::harness::{self, SIMPLEPERF, Scratch};
use crate::{assert_has, require};

fn holds(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

/// What a shell command shows on a terminal, messages included.
fn on_a_terminal(dir: &Scratch, line: &str) -> Vec<u8> {
    let mut script = dir.command("script", &format!("-qc '{line}' /dev/null"));
    script.env("TERM", "dumb").output().unwrap().stdout
}

#[track_caller]
fn assert_harmless(shown: &[u8], line: &str) {
    let shown = str::from_utf8(shown).expect(line).replace("\r\n", "");
    assert!(!shown.contains(|c: char| c.is_control() && c != '\t'), "{line}: {shown:?}");
}

#[test]
fn bytes_that_are_not_utf8_pass_through() {
    const NAME: &[u8] = b"caf\xe9 \xf4\x8f\xbe\x80 \xe7\xba";
    let dir = with(MadeUp::new(NAME).map(0x1000, 0x1000, "/app").sample(1, &[MAIN]));
    dir.ok("merge -i perf.data -o merged.data");
    dir.ok("report-sample --remove-gaps 0 --protobuf -i merged.data -o trace");
    for line in [
        "report",
        "report-sample --remove-gaps 0",
        "export --format folded",
        "export --format perf-script",
        "report --csv",
        "diff perf.data perf.data --sort comm",
        "report-sample --dump-protobuf-report trace",
        "dump",
        "report -i trace",
    ] {
        assert!(holds(&dir.command(SIMPLEPERF, line).output().unwrap().stdout, NAME), "{line}");
    }
    for line in ["report --json", "export --format jsonl", "export --format flamegraph"] {
        let out = String::from_utf8(dir.command(SIMPLEPERF, line).output().unwrap().stdout);
        assert_has!(out.expect(line), "caf\u{fffd} \u{10ff80} \u{fffd}");
    }
}

#[test]
fn a_program_at_a_path_that_is_not_utf8_gets_its_symbols() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    let path = dir.path("").join(std::ffi::OsStr::from_bytes(b"spl\xeft"));
    std::fs::rename(dir.compile("split.c", ""), &path).unwrap();
    let mut record = dir.command(SIMPLEPERF, "record -e cpu-clock:u");
    harness::Run::from(record.arg(&path).arg("20").output().unwrap()).ok();
    let report = dir.command(SIMPLEPERF, "report --symbols heavy").output().unwrap().stdout;
    assert!(holds(&report, b"/spl\xeft  heavy"), "{}", String::from_utf8_lossy(&report));
    for line in ["report -g", "report-sample", "export --format perf-script", "dump"] {
        assert!(
            holds(&dir.command(SIMPLEPERF, line).output().unwrap().stdout, b"/spl\xeft"),
            "{line}"
        );
    }
    let mut stat = dir.command(SIMPLEPERF, "stat --per-thread --csv -e page-faults:u");
    assert!(holds(&stat.arg(&path).arg("1").output().unwrap().stdout, b"\nspl\xeft,"));
}

#[test]
fn control_characters_do_not_reach_a_terminal() {
    require!(harness::tool("script"));
    const NAME: &str = "\x1b[2J\u{9b}2J\x07\x7f\rmark";
    let mut file = MadeUp::new([NAME.as_bytes(), b"\x9b"].concat());
    file.library(0x1000, &format!("/{NAME}"), ELF, &[NAME]).sample(1, &[MAIN, MAIN]);
    let dir = with(&file);
    dir.write("other.data", file.meta("clockid", NAME).bytes());
    let to_device =
        ["report -o /dev/tty", "report-sample --remove-gaps 0 --protobuf -o /dev/stdout"];
    let others = ["dump", "diff perf.data perf.data", "merge -i perf.data,other.data -o out"];
    let prints = |view: &&str| view.starts_with("report ") || view.starts_with("export");
    let views = VIEWS.into_iter().filter(prints).filter(|view| !view.ends_with("pprof"));
    for line in
        views.chain(to_device).chain(others).chain(["annotate", "report-sample --remove-gaps 0"])
    {
        let shown = on_a_terminal(&dir, &format!("{SIMPLEPERF} {line}"));
        assert!(holds(&shown, b"mark"), "{line}");
        assert_harmless(&shown, line);
    }
}

#[test]
fn a_running_threads_name_does_not_steer_a_terminal() {
    require!(harness::tool("script"));
    require!(harness::perf_events());
    let dir = Scratch::new();
    std::fs::rename(dir.compile("split.c", ""), dir.path("m\x1b[2Jark")).unwrap();
    let line = format!("{SIMPLEPERF} stat --per-thread -e page-faults:u ./m*ark 1");
    let shown = on_a_terminal(&dir, &line);
    assert!(holds(&shown, b"m?[2Jark"), "{}", String::from_utf8_lossy(&shown));
}

#[test]
fn a_name_cannot_begin_a_row_of_its_own() {
    let dir = with(MadeUp::new("a\n99.00% b").sample(1, &[MAIN]));
    assert_has!(dir.ok("report --sort comm"), "100.00%   a?99.00% b\n");
}

#[test]
fn a_path_in_a_recording_cannot_make_us_wait() {
    let (dir, mut file) = (Scratch::new(), MadeUp::new("app"));
    dir.exec("mkfifo", "fifo fifo_cache perf-10.map build_id_list").ok();
    let fifo = dir.path("fifo").display().to_string();
    let paths = [format!("{fifo}!/lib.so"), format!("{fifo}_cache:0-9"), fifo, "/dev/zero".into()];
    for (start, path) in (1..).map(|index| index << 16).zip(&paths) {
        file.map(start, 0x1000, path).sample(1, &[start, MAIN]);
    }
    file.library(0x5000, &format!("{}!/classes.dex", paths[2]), DEX, &[]).sample(1, &[0x5010]);
    dir.write("perf.data", file.bytes());
    for line in ["report -g --symfs . --symdir .", "report --sort srcline", "dump"] {
        capped(&dir, line).ok();
    }
    capped(&dir, "report-html --no-browser --add_source_code").ok();
}

#[test]
fn a_path_in_a_recording_cannot_lead_out_of_the_cache() {
    require!(harness::tool("cc"));
    let dir = Scratch::new();
    dir.write("libs/app", std::fs::read(dir.compile("split.c", "-Wl,--build-id=none")).unwrap());
    let mut file = MadeUp::new("app");
    dir.write(
        "perf.data",
        file.library(0x1000, "/../../app", ELF, &["f"]).sample(1, &[MAIN]).bytes(),
    );
    dir.run("binary-cache --native-lib-dir libs --cache-dir a/b/cache");
    assert_eq!(dir.exec("find", "a -name app").ok(), "a/b/cache/_/_/app\n");
}
