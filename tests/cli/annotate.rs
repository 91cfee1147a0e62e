//! `annotate`, and those parts of `report-html` that need no browser. `tests/page` has the rest.

use std::os::unix::fs::PermissionsExt;

use crate::harness::made_up::{ELF, MadeUp};
use crate::harness::{SIMPLEPERF, Scratch, Skip, perf_events, tool};
use crate::{assert_has, require};

/// A folder with `hot_lines`, built from `src/hot_lines.c`, and a recording of it.
fn recorded() -> Result<Scratch, Skip> {
    perf_events()?;
    let scratch = Scratch::new();
    scratch.write("src/hot_lines.c", include_str!("../programs/hot_lines.c"));
    scratch.exec(tool("cc")?, "-O1 -g src/hot_lines.c -o hot_lines").ok();
    scratch.ok("record -e cpu-clock:u -f 2000 -g ./hot_lines");
    Ok(scratch)
}

fn one_sample_in(library: &str) -> Vec<u8> {
    MadeUp::new("app").library(0x1000, library, ELF, &["hottest"]).sample(1, &[0x1000]).bytes()
}

/// The total and self columns of the lines of listings that have any, and the text of each.
fn weighed_lines(output: &str) -> Vec<(u64, u64, &str)> {
    let lines = output.lines().filter_map(|line| line.split_once(" |"));
    lines
        .filter_map(|(left, text)| {
            let words: Vec<&str> = left.split_whitespace().collect();
            let (_label, figures) = words.split_last()?;
            let figure = |index: usize| figures.get(index).map(|it| it.parse().unwrap());
            Some((figure(0)?, figure(1).unwrap_or(0), text.trim()))
        })
        .collect()
}

/// The event count that `report` gives a function, with its callees.
fn reported(scratch: &Scratch, function: &str) -> u64 {
    let report = scratch.ok("report --children --raw-period --sort symbol");
    let row = report.lines().find(|row| row.ends_with(&format!(" {function}"))).unwrap();
    row.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn lines_add_up_to_what_report_gives_the_function() {
    let scratch = require!(recorded());
    let output = scratch.ok("annotate --top 1 --source --raw-period");
    assert_has!(output, "Function: work\n");
    let (own, inlined) = output.split_once("inlined from").unwrap();
    let lines = weighed_lines(own);
    let total = |mark| lines.iter().find(|line| line.2.ends_with(mark)).unwrap().0;
    assert!(total("// heavy") > total("// light"), "{output}");
    assert_eq!(lines.iter().map(|line| line.0).sum::<u64>(), reported(&scratch, "work"));
    assert!(weighed_lines(inlined)[0].2.ends_with("// spins"), "{output}");

    let output = scratch.ok("annotate --top 1 --source --raw-period --inline");
    assert_has!(output, "Function: spin\n");
    assert!(weighed_lines(&output)[0].2.ends_with("// spins"), "{output}");
}

#[test]
fn both_disassemblers_charge_a_recursive_call_once() {
    let scratch = require!(recorded());
    let in_work = reported(&scratch, "work");
    for name in ["objdump", "llvm-objdump-19"] {
        require!(tool(name));
        let line = format!(
            "annotate --symbols-matching ^descend$ ^work$ --assembly --raw-period --objdump {name}"
        );
        let output = scratch.ok(&line);
        let (work, descend) = output.split_once("Function: descend").unwrap();
        assert_eq!(weighed_lines(work).iter().map(|line| line.1).sum::<u64>(), in_work);
        let calls = weighed_lines(descend);
        let call =
            |callee| calls.iter().find(|it| it.2.starts_with("call") && it.2.ends_with(callee));
        assert!((in_work..=reported(&scratch, "descend")).contains(&call("<descend>").unwrap().0));
        assert!(call("<work>").unwrap().0 >= in_work);
        assert_eq!(scratch.ok(&format!("{line} -j 3 --disassemble-job-size 1")), output);
    }
}

#[test]
fn what_has_moved_is_named_until_its_folder_is_given() {
    let scratch = require!(recorded());
    std::fs::rename(scratch.path("src"), scratch.path("checkout")).unwrap();
    let run = scratch.run("annotate --top 1 --source");
    assert_has!(run.stderr, "src/hot_lines.c; pass --source-dirs");
    assert_has!(run.ok(), "%  10 |\n");

    std::fs::rename(scratch.path("hot_lines"), scratch.path("checkout/unstripped")).unwrap();
    let error = scratch.fails("annotate --binary-filter hot_lines");
    assert_has!(error, "/hot_lines: found no ELF file that matches the recording; pass --symdir");
    let output = scratch.ok("annotate --symdir checkout --source_dirs checkout");
    assert_has!(output, "spin(3 * count);");
}

#[test]
fn a_binary_that_cannot_be_read_does_not_stop_the_others() {
    let scratch = require!(recorded());
    scratch.write("broken/libbroken.so", "\x7fELF, and then nonsense");
    scratch.write("other.data", one_sample_in("/libbroken.so"));
    let run = scratch.run("annotate -i perf.data other.data --symfs broken --top 1");
    assert_has!(run.stderr, "skipped /libbroken.so");
    assert_has!(run.ok(), "Function: work\n");
}

#[test]
fn without_a_disassembler_there_is_still_the_source() {
    let scratch = require!(recorded());
    let run = |line| {
        let mut command = scratch.command(SIMPLEPERF, line);
        crate::harness::Run::from(command.env_clear().output().unwrap())
    };
    assert_has!(run("annotate").ok(), "// heavy");
    let refused = run("report-html --add-disassembly");
    assert_eq!(refused.code, Some(1));
    assert_has!(refused.stderr, "cannot find llvm-objdump or objdump");
    assert_has!(scratch.fails("annotate --ndk-path ."), "has no toolchains/llvm");
    assert_has!(scratch.fails("annotate --symbols nowhere"), "matches --symbols");
    assert_has!(scratch.fails("annotate --source-dirs nowhere"), "is not a folder");
}

/// Two functions, 256 bytes apart.
const ARM_AND_THUMB: &str = "
    .syntax unified
    .arch armv7-a
    .global in_arm, in_thumb
    .arm
    .type in_arm, %function
in_arm:
    nop
    mul r0, r1, r2
    bx lr
    .size in_arm, . - in_arm
    .balign 256
    .thumb
    .type in_thumb, %function
in_thumb:
    nop.w
    eors r3, r4
    bx lr
    .size in_thumb, . - in_thumb
";

#[test]
fn a_stripped_library_in_an_apk_is_told_arm_from_thumb() {
    let (compiler, zip) = (require!(tool("arm-linux-gnueabihf-gcc")), require!(tool("zip")));
    let scratch = Scratch::new();
    scratch.write("code.s", ARM_AND_THUMB);
    let flags = "-shared -nostdlib -s -Wl,--build-id=none,-Ttext=0x1000";
    scratch.exec(compiler, &format!("{flags} code.s -o libcode.so")).ok();
    scratch.exec(zip, "base.apk libcode.so").ok();
    let mut recording = MadeUp::new("app");
    recording.map(0x10000, 0x2000, "/base.apk!/libcode.so");
    scratch.write("perf.data", recording.sample(3, &[0x11004]).sample(1, &[0x11104]).bytes());
    for name in ["llvm-objdump-19", "arm-linux-gnueabihf-objdump"] {
        require!(tool(name));
        let output =
            scratch.ok(&format!("annotate --symfs . --assembly --raw-period --objdump {name}"));
        assert_eq!(
            weighed_lines(&output),
            [(3, 3, "mul     r0, r1, r2"), (1, 1, "eors    r3, r4")]
        );
    }
}

#[test]
fn the_page_takes_the_options_of_the_ndk_script() {
    let scratch = require!(recorded());
    let bin = scratch.write("ndk/toolchains/llvm/prebuilt/host/bin/README", "");
    std::os::unix::fs::symlink(
        require!(tool("llvm-objdump-19")),
        bin.with_file_name("llvm-objdump"),
    )
    .unwrap();
    let page = |options: &str| {
        scratch.ok(&format!(
            "report-html --record_file perf.data --report_path out.html --no_browser {options}"
        ));
        String::from_utf8(scratch.read("out.html")).unwrap()
    };
    let all = "--add_source_code --source_dirs src --add_disassembly --ndk_path ndk --jobs 1 \
        --disassemble-job-size 4096 --min_func_percent 1 --min_callchain_percent 1 \
        --aggregate-by-thread-name --show-art-frames --binary_filter";
    let annotated = page(&format!("{all} elsewhere hot_lines"));
    assert_has!(annotated, "// heavy");
    assert_has!(annotated, "assembly, 0x");
    for plain in [page(""), page(&format!("{all} elsewhere"))] {
        assert!(!plain.contains("// heavy") && !plain.contains("assembly, 0x"));
    }
}

#[test]
fn the_page_opens_in_the_browser_and_a_failure_loses_nothing() {
    let scratch = Scratch::new();
    scratch.write("perf.data", one_sample_in("/a.so"));
    scratch.exec("mkfifo", "opened").ok();
    let browser = scratch.write("browser", "#!/bin/sh\necho \"$1\" >opened\n");
    std::fs::set_permissions(&browser, PermissionsExt::from_mode(0o755)).unwrap();
    let output = scratch.command(SIMPLEPERF, "report-html").env("BROWSER", browser).output();
    let log = String::from_utf8(output.unwrap().stderr).unwrap();
    assert!(log.contains("Report generated") && !log.contains("cannot run"), "{log}");
    assert!(scratch.read("opened").ends_with(b"/report.html\n"));

    let page = scratch.read("report.html");
    assert_has!(scratch.fails("report-html -i missing.data"), "missing.data");
    assert_has!(scratch.fails("report-html --min_func_percent 101"), "from 0 to 100");
    assert_has!(scratch.fails("report-html -o perf.data"), "would replace the input");
    assert_eq!(scratch.read("report.html"), page);
}
