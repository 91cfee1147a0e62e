//! Text files mean the same however they were saved.

use super::{MAIN, WORK, program, with};
use crate::assert_has;
use crate::harness::made_up::{DEX, MadeUp};
use crate::harness::{Run, Scratch};

fn ways_of_saving(text: &str) -> Vec<Vec<u8>> {
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    let for_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        text.into(),
        text.trim_end().into(),
        text.replace(' ', "\t").into(),
        text.replace(' ', "  ").into(),
        format!("\n{}", text.replace('\n', " \n\n")).into(),
        text.replace('\n', "\r").into(),
        utf16(&for_windows, u16::to_le_bytes),
        utf16(&for_windows, u16::to_be_bytes),
        for_windows.into(),
    ]
}

/// Checks that `line` shows `expected` with `text` as the file `name`, and not without it.
#[track_caller]
fn check(dir: &Scratch, line: &str, name: &str, text: &str, expected: &str) {
    dir.write(name, "");
    assert!(!dir.run(line).stdout.contains(expected));
    for saved in ways_of_saving(text) {
        dir.write(name, &saved);
        let Run { stdout, stderr, .. } = dir.run(line);
        assert!(stdout.contains(expected) && !stderr.contains(name), "{saved:?}: {stdout}{stderr}");
    }
    dir.write(name, Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    assert_has!(dir.run(line).stderr, "UTF-16 with a byte-order mark");
    let number = text.lines().count() + 2;
    dir.write(name, format!("{text}\r\nnonsense\r\n"));
    let message = dir.run(line).stderr;
    assert_has!(message, format!("{name}:{number}: expected"));
}

#[test]
fn a_filter_file() {
    let dir = with(program().sample(1, &[MAIN]).sample(2, &[WORK]).sample(4, &[MAIN]));
    let text = "CLOCK monotonic\nGLOBAL_BEGIN 2\nGLOBAL_END 3\n";
    for text in [text, &text.to_lowercase(), &text.to_uppercase()] {
        check(&dir, "report --filter-file times", "times", text, "Event count: 2\n");
    }
}

#[test]
fn comments_in_a_filter_file_are_not_obeyed() {
    let dir = with(program().sample(1, &[MAIN]).sample(2, &[WORK]).sample(4, &[MAIN]));
    for text in [
        "GLOBAL_BEGIN 2\nGLOBAL_END 3\n# GLOBAL_BEGIN 3\n  //GLOBAL_BEGIN 1\n; CLOCK perf\n",
        "GLOBAL_BEGIN 2 # CLOCK perf\nGLOBAL_END 3// GLOBAL_BEGIN 3\n",
        "I run #1: GLOBAL_BEGIN 2\nI run #1: GLOBAL_END 3\n",
    ] {
        dir.write("times", text);
        assert_has!(dir.ok("report --filter-file times"), "Event count: 2\n");
    }
}

#[test]
fn a_proguard_map() {
    let mut file = MadeUp::new("app");
    let dir = with(file.library(0x1000, "/base.vdex", DEX, &["a.b.c"]).sample(1, &[MAIN]));
    let text = "com.app.Parser -> a.b:\n    int depth -> a\n    1:4:void parse(int):7 -> c\n";
    let line = "report --proguard-mapping-file mapping.txt";
    check(&dir, line, "mapping.txt", text, " com.app.Parser.parse\n");
}

#[test]
fn kallsyms() {
    let mut file = MadeUp::new("app");
    let dir = with(file.map(1 << 63, 0x100, "[kernel.kallsyms]").sample(1, &[(1 << 63) + 0xa4]));
    let text = "8000000000000000 T _text\n80000000000000A0 t schedule\n";
    check(&dir, "report --kallsyms symbols", "symbols", text, " schedule\n");
}

#[test]
fn a_perf_map() {
    let dir = with(MadeUp::new("app").map(0x1000, 0x1000, "//anon").sample(1, &[WORK]));
    let text = "0x1000 0x10 first\n1100 A0 second\n";
    check(&dir, "report --symfs .", "perf-10.map", text, " second\n");
}

#[test]
fn a_build_id_list() {
    let mut file = MadeUp::new("app");
    let dir =
        with(file.map(0x1000, 0x1000, "/app").build_id("/app", &[0xab; 20]).sample(1, &[0x1800]));
    dir.write("main.c", "void found(void) { __asm__(\".skip 0x1000\"); }");
    let id = "AB".repeat(20);
    let flags = "-shared -nostdlib -Wl,-z,noseparate-code,-Ttext=0x300";
    dir.exec("cc", &format!("{flags} -Wl,--build-id=0x{id} main.c -o built")).ok();
    check(&dir, "report --symfs .", "build_id_list", &format!("0x{id} = built\n"), " found\n");
    dir.write("cache/lib/built", dir.read("built"));
    dir.write("cache/build_id_list", format!("# from Windows\n0x{id}=lib\\built\n"));
    assert_has!(dir.ok("report --symfs cache"), " found\n");
}

#[test]
fn a_list_of_inputs() {
    let mut file = program();
    file.branches.push((MAIN, WORK));
    file.features.insert(15, Vec::new());
    let dir = with(file.sample(1, &[MAIN]));
    let merged = |inputs: &str| {
        dir.ok(&format!("inject --output branch-list -i {inputs} -o out"));
        dir.read("out")
    };
    let expected = merged("perf.data,perf.data,perf.data");
    assert_ne!(merged("perf.data,perf.data"), expected);
    for saved in ways_of_saving("perf.data perf.data\n# perf.data\nperf.data\n") {
        dir.write("list", saved);
        assert_eq!(merged("@list"), expected);
    }
}

#[test]
fn an_empty_file_is_remarked_on() {
    let dir = with(program().sample(1, &[MAIN]));
    dir.write("empty", "\u{feff}\r\n");
    for option in ["--filter-file", "--kallsyms", "--proguard-mapping-file"] {
        assert_has!(dir.run(&format!("report {option} empty")).stderr, "] empty ");
    }
}
