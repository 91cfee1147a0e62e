//! Names and lines come from what ran, or from nowhere, whatever has become of the files since.

use super::with;
use crate::harness::made_up::MadeUp;
use crate::harness::{self, SIMPLEPERF, Scratch, Skip};
use crate::{assert_has, assert_within, require};

fn shell(dir: &Scratch, script: &str) -> String {
    dir.exec("sh", &format!("-ec '{script}'")).ok()
}

/// Two builds of `split`, `old` and `new`, with other names and frames.
fn two_builds(flags: &str) -> Result<Scratch, Skip> {
    harness::perf_events()?;
    let dir = Scratch::new();
    dir.compile("split.c", &format!("-g -Dheavy=old_heavy -o old {flags}"));
    dir.compile("split.c", &format!("-g -O0 -Dheavy=new_heavy -o new {flags}"));
    Ok(dir)
}

#[test]
fn a_build_that_never_ran_lends_no_names() {
    for flags in ["", "-Wl,--build-id=none"] {
        let dir = require!(two_builds(flags));
        for replace in ["cp new p", "rm p; cp new p", "cp -p new p", "rm p; sleep 0.2; cp new p"] {
            dir.record(&format!(
                "-e cpu-clock:u sh -c 'rm -f p; cp old p; ./p 3; {replace}; sleep 0.2'"
            ));
            let run = dir.run("report --sort symbol");
            let is_told = run.stderr.contains("/p has no names: it was replaced or deleted");
            let names = run.ok();
            assert!(!names.contains("new_heavy"), "{replace}: {names}");
            assert!(names.contains("old_heavy") || is_told, "{replace}: {names}");
        }
    }
}

#[test]
fn two_builds_under_one_path_keep_their_own_names_and_callers() {
    for flags in ["", "-Wl,--build-id=none"] {
        let dir = require!(two_builds(flags));
        dir.record("-g -e cpu-clock:u sh -c 'cp old p; ./p 80; cp new p; ./p 40'");
        let report = dir.report("");
        assert_within!(report.own("old_heavy"), 10.0..75.0, report);
        assert_within!(report.own("new_heavy"), 10.0..75.0, report);
        assert_within!(report.under("main"), 97.0..=100.0, report);
        // The second is still at its path, and the first is found by its contents.
        for (symbol, flags) in [("new_heavy", ""), ("old_heavy", "--symdir .")] {
            let files = dir.report(&format!("--symbols {symbol} --sort srcfile {flags}"));
            assert!(files.column("srcfile")[0].ends_with("split.c"), "{symbol}: {files:?}");
        }
    }
}

#[test]
fn two_builds_keep_their_names_in_a_merged_recording() {
    for flags in ["", "-Wl,--build-id=none"] {
        let dir = require!(two_builds(flags));
        for build in ["old", "new"] {
            shell(&dir, &format!("cp {build} p"));
            dir.record(&format!("-e cpu-clock:u -o {build}.data ./p 10"));
        }
        dir.ok("merge -i old.data,new.data -o perf.data");
        let period = |input: &str, symbol: &str| {
            dir.report(&format!("-i {input} --symbols {symbol}")).rows()[0]["self"]["period"]
                .clone()
        };
        assert_eq!(period("perf.data", "old_heavy"), period("old.data", "old_heavy"));
        assert_eq!(period("perf.data", "new_heavy"), period("new.data", "new_heavy"));
    }
}

#[test]
fn linux_perfs_build_id_does_not_vouch_for_what_ran_before_a_rebuild() {
    let dir = require!(two_builds(""));
    require!(harness::tool("perf"));
    dir.write("run", "./p 40; sleep 2; cp new p; ./p 10");
    shell(&dir, "cp old p; perf record -N -e cpu-clock:u -o perf.data sh run");
    let report = dir.report("--sort dso,symbol");
    assert_within!(report.own(&format!("{} (deleted)", dir.path("p").display())), 30.0..90.0);
    assert_within!(report.own("new_heavy"), 5.0..60.0, report);
}

#[test]
fn a_binary_too_large_to_copy_is_dropped_once_it_is_overwritten() {
    let dir = require!(two_builds(""));
    shell(&dir, "truncate -s 40M old");
    let log = dir.record("-g -e cpu-clock:u sh -c 'cp old p; ./p 80; cp new p; sleep 0.3'");
    assert_has!(log, "/p was overwritten");
    let report = dir.report("");
    assert_within!(report.own("old_heavy"), 60.0..90.0, report);
    assert_eq!(report.under("new_heavy"), 0.0);
}

#[test]
fn a_rebuild_without_a_build_id_is_refused() {
    let dir = require!(two_builds("-Wl,--build-id=none"));
    require!(harness::tool("perf"));
    shell(&dir, "cp old p; perf record -N -e cpu-clock:u -o - ./p 10 >pipe.data");
    dir.record("-e cpu-clock:u ./p 10");
    let has_lines =
        |input| dir.ok(&format!("report -i {input} --sort srcfile")).contains("split.c");
    assert!(has_lines("perf.data") && has_lines("pipe.data"));
    shell(&dir, "sleep 0.1; cp new p; touch perf.data");
    for input in ["perf.data", "pipe.data"] {
        assert!(!has_lines(input), "{input}");
        assert_has!(dir.run(&format!("report -i {input} --sort srcfile")).stderr, "/p is not used");
    }
    shell(&dir, "cp old p");
    assert!(has_lines("perf.data"));
}

#[test]
fn a_debug_only_file_names_a_second_segment_of_code() {
    require!(harness::perf_events());
    require!(harness::tool("perf"));
    for flags in ["-pie", "-no-pie"] {
        let dir = Scratch::new();
        dir.write("far.h", r#"__attribute__((section(".far"))) void heavy(unsigned long);"#);
        dir.compile(
            "split.c",
            &format!("-g {flags} -include far.h -Wl,--section-start=.far=0x800000"),
        );
        shell(&dir, "mkdir debug; objcopy --only-keep-debug split debug/x; strip split");
        shell(&dir, "perf record -N -e cpu-clock:u -o linux.data ./split 20");
        dir.record("-e cpu-clock:u ./split 20");
        shell(&dir, "rm split");
        for input in ["perf.data", "linux.data"] {
            let report = dir.report(&format!("-i {input} --symdir debug"));
            assert_within!(report.own("heavy"), 60.0..90.0, (flags, input, &report));
            assert_within!(report.own("light"), 10.0..40.0, (flags, input, &report));
        }
    }
}

const IMAGE: u64 = 0xffff_8000_0100_0000;

#[test]
fn kallsyms_of_another_boot_names_the_image_and_no_module() {
    let (mut file, module) = (MadeUp::new("app"), IMAGE + 0x80_0000);
    file.map(IMAGE, 0x1000, "[kernel.kallsyms]_stext").map(module, 0x1000, "[ours]");
    let dir = with(file.sample(3, &[IMAGE + 0x110]).sample(1, &[module + 0x10]));
    let (moved, other) = (IMAGE - 0x100, module - 0x100);
    let list = format!(
        "{moved:x} T _stext\n{IMAGE:x} T ran\n{:x} T idle\n{other:x} t theirs [other]\n",
        IMAGE + 0x100
    );
    dir.write("kallsyms", list);
    let names = dir.report("--kallsyms kallsyms").column("symbol");
    assert!(names[0] == "ran" && names[1].contains("[+"), "{names:?}");
    assert_has!(dir.run("report --kallsyms kallsyms").stderr, "[ours] lacks names");
}

#[test]
fn vmlinux_is_placed_by_the_symbol_that_the_recording_names() {
    let dir = Scratch::new();
    let code = ".section .head,\"ax\"\n_text: .skip 0x100\n.text\n.type ran,@function\nran: .skip 0x20\n.size ran,0x20\n";
    dir.write("kernel.s", code);
    shell(
        &dir,
        "cc -nostdlib -static -Wl,-e0,--section-start=.head=0x10000,-Ttext=0x20000 kernel.s -o vmlinux",
    );
    let mut file = MadeUp::new("app");
    file.map(IMAGE, 1 << 20, "[kernel.kallsyms]_text").sample(1, &[IMAGE + 0x10010]);
    dir.write("perf.data", file.bytes());
    assert_eq!(dir.report("--vmlinux vmlinux").column("symbol"), ["ran"]);
}

#[test]
fn the_running_kernel_names_linux_perfs_files_also_after_a_reboot() {
    require!(harness::root());
    require!(harness::tool("perf"));
    let dir = Scratch::new();
    let kallsyms = std::fs::read_to_string("/proc/kallsyms").unwrap();
    let moved = kallsyms.lines().map(|line| {
        let address = u64::from_str_radix(&line[..16], 16).unwrap();
        format!("{:016x}{}\n", address.saturating_sub(0x20_0000), &line[16..])
    });
    dir.write("moved", String::from_iter(moved));
    for output in ["-o perf.data", "-o - >perf.data"] {
        shell(
            &dir,
            &format!(
                "perf record -N -e cpu-clock:k {output} dd if=/dev/zero of=/dev/null count=200000"
            ),
        );
        let theirs =
            shell(&dir, "perf script -F ip,sym -i perf.data | tr -s \" \" | cut -d\" \" -f3");
        let now = dir.ok("report --sort symbol");
        let hottest = &dir.report("").column("symbol")[0];
        assert!(theirs.lines().any(|name| name == hottest), "{output}: {now}");
        let script =
            format!("mount --bind moved /proc/kallsyms; {SIMPLEPERF} report --sort symbol");
        let later = dir.exec("unshare", &format!("-m sh -ec '{script}'")).ok();
        assert_eq!(Vec::from_iter(later.lines().take(12)), Vec::from_iter(now.lines().take(12)));
    }
}

#[test]
fn a_perf_map_of_an_earlier_process_or_another_user_is_not_used() {
    require!(harness::root());
    require!(harness::tool("perf"));
    let dir = Scratch::new();
    dir.compile("jit.c", "");
    for (spoil, reason) in [
        ("true", ""),
        ("touch -d yesterday", "older than the process"),
        ("chown 4242", "another user"),
    ] {
        let map = "/tmp/perf-$$.map";
        dir.write("run", format!("echo 70000000 80 left >{map}; {spoil} {map}; exec ./jit -"));
        for recorder in [SIMPLEPERF, "perf"] {
            let recorded = dir.exec(recorder, "record -e cpu-clock:u -o perf.data sh run");
            let report = dir.run("report --sort symbol");
            std::fs::remove_file(recorded.stdout.trim()).unwrap();
            assert_eq!(report.stdout.contains(" left\n"), reason.is_empty(), "{recorder}, {spoil}");
            assert_has!(recorded.stderr + &report.stderr, reason);
        }
    }
}

#[test]
fn reused_jit_memory_is_charged_to_neither_function_alone() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    dir.compile("jit.c", "");
    std::fs::remove_file(dir.ok("record -e cpu-clock:u ./jit first second").trim()).unwrap();
    assert_within!(dir.report("").own("first or second"), 90.0..=100.0);
}

/// Whether `annotate` quotes `text`. If not, it and the HTML report must say why.
fn quotes(dir: &Scratch, flags: &str, text: &str) -> bool {
    let run = dir.run(&format!("annotate --top 1 {flags}"));
    let (is_quoted, is_told) =
        (run.stdout.contains(text), run.stderr.contains("changed after the build"));
    assert!(is_quoted != is_told, "{}{}", run.stdout, run.stderr);
    let page = dir.run(&format!("report-html --no-browser --add-source-code {flags}"));
    assert_eq!(page.stderr.contains("changed after the build"), is_told, "{}", page.stderr);
    page.ok();
    is_quoted
}

#[test]
fn an_edited_source_file_is_not_quoted() {
    require!(harness::perf_events());
    let (dir, source) = (Scratch::new(), include_str!("../../programs/hot_lines.c"));
    dir.write("hot.c", source);
    shell(&dir, "cc -O1 -g hot.c -o hot");
    dir.record("-e cpu-clock:u ./hot");
    assert!(quotes(&dir, "", "// heavy"));
    dir.write("hot.c", source.replace("3 * count", "4 * count"));
    assert!(!quotes(&dir, "", "// heavy"));
    // A fresh checkout is newer than the binary too, so it is judged by where its functions are.
    for line_end in ["\n", "\r\n", "\r"] {
        dir.write("copy/hot.c", source.replace('\n', line_end));
        assert!(quotes(&dir, "--source-dirs copy", "// heavy"), "{line_end:?}");
    }
    dir.write("copy/hot.c", format!("\n\n{source}"));
    shell(&dir, "touch hot");
    assert!(!quotes(&dir, "--source-dirs copy", "// heavy"));
}

#[test]
fn a_source_files_checksum_beats_its_time() {
    require!(harness::perf_events());
    let clang = require!(harness::tool("clang-19"));
    let (dir, source) = (Scratch::new(), include_str!("../../programs/hot_lines.c"));
    dir.write("hot.c", source);
    dir.exec(clang, "-O1 -gdwarf-5 hot.c -o hot").ok();
    dir.record("-e cpu-clock:u ./hot");
    dir.write("hot.c", source.replace('\n', "\r\n"));
    assert!(quotes(&dir, "", "// heavy"));
    dir.write("hot.c", source.replace("3 * count", "4 * count"));
    shell(&dir, "touch hot");
    assert!(!quotes(&dir, "", "// heavy"));
}
