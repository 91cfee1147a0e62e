//! Finding names and lines in binaries that the tests build.

use std::path::Path;

use serde_json::Value;

use super::with;
use crate::harness::made_up::MadeUp;
use crate::harness::{self, Scratch, Skip};
use crate::{assert_has, assert_within, require};

/// A recording of `split` that has its build id and none of its symbols. The program is moved to
/// `full`.
fn set_up() -> Result<Scratch, Skip> {
    harness::perf_events()?;
    let dir = Scratch::new();
    dir.compile("split.c", "-g");
    dir.record("--no-dump-symbols --no-dump-kernel-symbols ./split 10");
    std::fs::rename(dir.path("split"), dir.path("full")).unwrap();
    Ok(dir)
}

fn shell(dir: &Scratch, script: &str) -> String {
    dir.exec("sh", &format!("-ec '{script}'")).ok()
}

fn has_names(dir: &Scratch, flags: &str) -> bool {
    dir.report(flags).own("heavy") > 50.0
}

fn build_id(dir: &Scratch, file: &str) -> String {
    dir.exec("readelf", &format!("-n {file}")).ok().split_once("Build ID: ").unwrap().1[..40]
        .to_owned()
}

#[test]
fn binaries_are_found_by_path_name_and_build_id() {
    let dir = require!(set_up());
    assert!(!has_names(&dir, ""));
    assert_has!(
        dir.run("report").stderr,
        "/split; pass --symdir a folder that holds its unstripped file"
    );
    shell(
        &dir,
        "mkdir -p by-path/$PWD by-name listed deep/er; cp full by-path/$PWD/split; cp full by-name/split; cp full listed/x; cp full deep/er/y; ln -s .. deep/loop",
    );
    dir.write(
        "listed/build_id_list",
        format!("\u{feff}0X{}=x\r\n", build_id(&dir, "full").to_uppercase()),
    );
    for flags in [
        "--symfs by-path",
        "--symfs by-name",
        "--symfs listed",
        "--symdir deep/er",
        "--symdir deep",
    ] {
        assert!(has_names(&dir, flags), "{flags}");
    }
}

#[test]
fn another_build_is_refused_by_name() {
    let dir = require!(set_up());
    dir.compile("split.c", "-O1");
    shell(&dir, "mkdir -p root/$PWD; mv split root/$PWD/");
    assert!(!has_names(&dir, "--symfs root"));
    let warnings = dir.run("report --symfs root").stderr;
    assert_has!(warnings, "/split is not used: its build id is");
    assert_has!(warnings, build_id(&dir, "full"));
}

#[test]
fn stripped_binaries_get_names_from_their_debug_files() {
    let dir = require!(set_up());
    require!(harness::tool("xz"));
    shell(&dir, "objcopy --only-keep-debug full split.debug; strip full -o split");
    assert!(!has_names(&dir, ""));
    shell(&dir, "mkdir debug; cp split.debug debug/x");
    assert!(has_names(&dir, "--symdir debug"));
    assert!(dir.report("--symdir debug --sort srcfile").column("srcfile")[0].ends_with("split.c"));
    shell(&dir, "objcopy --add-gnu-debuglink split.debug split");
    assert!(has_names(&dir, ""));
    shell(
        &dir,
        "strip full -o split; xz split.debug; objcopy --add-section .gnu_debugdata=split.debug.xz split",
    );
    assert!(has_names(&dir, ""));
    shell(&dir, "rm split");
    assert!(has_names(&dir, "--symdir debug"));
}

#[test]
fn the_systems_debug_folder_is_searched_by_build_id() {
    require!(harness::root());
    let dir = require!(set_up());
    let id = build_id(&dir, "full");
    let folder = format!("/usr/lib/debug/.build-id/{}", &id[..2]);
    // Over /usr/lib/debug in a namespace of its own, so that the machine's is left alone.
    let script = format!(
        "mkdir -p /usr/lib/debug; mount -t tmpfs none /usr/lib/debug; mkdir -p {folder}; cp full {folder}/{}.debug; {} report",
        &id[2..],
        harness::SIMPLEPERF
    );
    assert_has!(dir.exec("unshare", &format!("-m sh -ec '{script}'")).ok(), " heavy\n");
}

fn address_of(dir: &Scratch, file: &str, symbol: &str) -> u64 {
    let symbols = dir.exec("nm", file).ok();
    u64::from_str_radix(
        &symbols.lines().find(|line| line.ends_with(&format!(" {symbol}"))).unwrap()[..16],
        16,
    )
    .unwrap()
}

#[test]
fn kernel_and_module_symbols_come_from_their_files_or_kallsyms() {
    const IMAGE: u64 = 0xffff_8000_0100_0000;
    const MODULE: u64 = 0xffff_8000_0900_0000;
    let built = Scratch::new();
    built.compile("split.c", "-c -o module.ko");
    built.compile("split.c", "-nostartfiles -e main -o vmlinux");
    let sections = built.exec("objdump", "-h -j .text vmlinux").ok();
    let text = sections.split_once(".text").unwrap().1.split_whitespace().nth(1).unwrap();
    let light_in_image =
        address_of(&built, "vmlinux", "light") - u64::from_str_radix(text, 16).unwrap();
    let [heavy, light] =
        ["heavy", "light"].map(|name| MODULE + 0x340 + address_of(&built, "module.ko", name));

    let mut file = MadeUp::new("app");
    file.map(IMAGE, 1 << 24, "[kernel.kallsyms]_stext").map(
        MODULE,
        0x2000,
        built.path("module.ko").to_str().unwrap(),
    );
    let dir = with(file.sample(3, &[IMAGE + light_in_image + 1]).sample(1, &[light + 1]));
    assert_eq!(
        dir.report(&format!("--vmlinux {}", built.path("vmlinux").display())).column("symbol")[0],
        "light"
    );
    // The module's file is placed by the one symbol that kallsyms also has.
    dir.write("kallsyms", format!("{heavy:x} t heavy\t[module]\r\n{IMAGE:x} T start_kernel\r\n"));
    assert_eq!(dir.report("--kallsyms kallsyms").column("symbol"), ["start_kernel", "light"]);
    std::fs::remove_file(built.path("module.ko")).unwrap();
    assert_eq!(
        dir.report("--kallsyms kallsyms").column("symbol"),
        ["start_kernel", "heavy [module]"]
    );
}

#[test]
fn a_jits_map_is_found_under_symfs() {
    let mut file = MadeUp::new("node");
    let dir = with(file.map(0x7000, 0x1000, "//anon").sample(1, &[0x7010]));
    dir.write("root/tmp/perf-10.map", "7000 20 JS:*main app.js:1\n");
    assert_eq!(dir.report("--symfs root").column("symbol"), ["JS:*main app.js:1"]);
}

/// Checks the frames and lines of every sampled address of `program` against llvm-symbolizer.
fn agrees_with_llvm(dir: &Scratch, symbolizer: &Path, program: &str, inlined_function: &str) {
    dir.record(&format!("./{program}"));
    let only =
        format!("--dsos {} --no-demangle", dir.path(program).canonicalize().unwrap().display());
    let ours = dir.report(&format!("{only} --inline --sort vaddr_in_file,symbol,srcline"));
    let innermost = dir.report(&format!("{only} --sort vaddr_in_file,srcline"));
    let addresses = innermost.column("vaddr_in_file");
    assert_within!(addresses.len(), 20..);
    let theirs = dir
        .exec(
            symbolizer,
            &format!("--output-style=JSON --no-demangle --obj={program} {}", addresses.join(" ")),
        )
        .ok();
    let theirs: Vec<Value> = serde_json::from_str(&theirs).unwrap();
    let mut inlined = Vec::new();
    for (row, expected) in innermost.rows().iter().zip(&theirs) {
        let frames = expected["Symbol"].as_array().unwrap();
        let line = |frame: &Value| {
            format!(
                "{}:{}",
                frame["FileName"].as_str().filter(|it| !it.is_empty()).unwrap_or("??"),
                frame["Line"]
            )
        };
        assert_eq!(row["srcline"], line(&frames[0]), "{expected}");
        let here: Vec<&Value> =
            ours.rows().iter().filter(|it| it["vaddr_in_file"] == row["vaddr_in_file"]).collect();
        assert!(here.len() <= frames.len(), "{here:?} and {expected}");
        for (depth, frame) in frames.iter().enumerate() {
            // The outermost function is named by the symbol table, which may know it as a clone.
            let is_named =
                |it: &Value| depth + 1 == frames.len() || it["symbol"] == frame["FunctionName"];
            assert!(
                here.iter().any(|it| it["srcline"] == line(frame) && is_named(it)),
                "{here:?} lacks {frame}"
            );
        }
        inlined.extend(
            frames[..frames.len() - 1].iter().map(|frame| frame["FunctionName"].to_string()),
        );
    }
    assert!(inlined.iter().any(|name| name.contains(inlined_function)), "{inlined:?}");
}

#[test]
fn cpp_lines_and_inlined_calls_agree_with_llvm() {
    require!(harness::perf_events());
    let symbolizer = require!(harness::tool("llvm-symbolizer-19"));
    for flags in ["-gdwarf-4", "-gdwarf-5 -gz=zlib", "-gdwarf-5 -gsplit-dwarf"] {
        let dir = Scratch::new();
        dir.compile("inlined.cpp", flags);
        agrees_with_llvm(&dir, &symbolizer, "inlined", "refill");
        assert_has!(
            dir.ok("report --inline -g --sort symbol"),
            "-- void demo::refill<unsigned int>("
        );
    }
}

#[test]
fn rust_lines_and_inlined_calls_agree_with_llvm() {
    require!(harness::perf_events());
    let (symbolizer, objcopy) =
        (require!(harness::tool("llvm-symbolizer-19")), require!(harness::tool("llvm-objcopy-19")));
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/inlined.rs");
    for flags in ["", "-Csplit-debuginfo=packed -Csymbol-mangling-version=v0"] {
        let dir = Scratch::new();
        dir.exec("rustc", &format!("--edition 2021 -O -g {flags} '{}'", source.display())).ok();
        dir.exec(&objcopy, "--compress-debug-sections=zstd inlined").ok();
        agrees_with_llvm(&dir, &symbolizer, "inlined", "scramble");
        assert_within!(dir.report("--inline").under("inlined::churn"), 1.0..=100.0);
    }
}
