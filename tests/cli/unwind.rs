//! Unwinding, through `debug-unwind`, on the stacks of a program that samples itself. Those of
//! other architectures come from QEMU.

use crate::harness::{self, Run, Scratch, Skip};
use crate::{assert_has, require};

/// The calls that the program makes over and over, innermost first.
const WORK: [&str; 5] = ["leaf", "saves_registers", "large_frame", "variable_frame", "work"];
const NO_TABLES: &str = "-fno-asynchronous-unwind-tables -fno-unwind-tables";

struct Program {
    scratch: Scratch,
    emulator: Option<&'static str>,
}

/// One sample as `debug-unwind` prints it.
struct Sample {
    text: String,
    functions: Vec<String>,
}

impl Sample {
    fn all(output: &str) -> Vec<Sample> {
        let sample = |text: &str| {
            let lines = text.lines().filter(|line| line.starts_with("symbol_"));
            let functions = lines.map(|line| line.split_once(": ").unwrap().1.to_owned());
            Sample { text: text.to_owned(), functions: functions.collect() }
        };
        output.split("\n\n").filter(|text| text.starts_with("sample_time")).map(sample).collect()
    }

    /// Asserts that it is somewhere in [`WORK`], under `callers`, with no frame missing or added.
    #[track_caller]
    fn assert_under(&self, callers: &[&str]) {
        let functions = self.functions.iter().map(String::as_str);
        let functions: Vec<_> = functions.filter(|it| !it.contains("get_pc_thunk")).collect();
        let depth = WORK.iter().position(|it| *it == functions[0]).expect(&self.text);
        assert!(functions.starts_with(&[&WORK[depth..], callers].concat()), "{}", self.text);
    }
}

impl Program {
    fn build(compiler: &str, flags: &str, emulator: Option<&'static str>) -> Result<Program, Skip> {
        emulator.map(harness::tool).transpose()?;
        let scratch = Scratch::new();
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/self_sampler.c");
        let line = format!("-O2 -pthread -fno-builtin-ffs '{source}' -o program {flags}");
        scratch.exec(harness::tool(compiler)?, &line).ok();
        Ok(Program { scratch, emulator })
    }

    fn native(flags: &str) -> Program {
        Program::build("cc", flags, None).ok().expect("there is no C compiler")
    }

    fn sample(&self, arguments: &str) {
        let mut command = match self.emulator {
            Some(emulator) => self.scratch.command(emulator, &format!("program {arguments}")),
            None => self.scratch.command(self.scratch.path("program"), arguments),
        };
        // Otherwise QEMU delivers signals only at branches. The second is the newer name.
        command.env("QEMU_SINGLESTEP", "1").env("QEMU_ONE_INSN_PER_TB", "1");
        Run::from(command.output().unwrap()).ok();
    }

    /// Samples a run, all of whose chains must be whole.
    #[track_caller]
    fn whole_chains(&self, arguments: &str) -> Vec<Sample> {
        self.sample(arguments);
        let output = self.scratch.ok("debug-unwind --unwind-sample --best-effort");
        let mut endings = output.lines().filter(|line| line.starts_with("ending_"));
        let is_whole = |it: &str| it.contains("first_frame") || it.contains("joined");
        assert!(endings.all(is_whole), "{output}");
        let samples = Sample::all(&output);
        assert!(samples.len() >= 20, "{output}");
        samples
    }

    #[track_caller]
    fn assert_calls_unwind(&self) {
        for sample in self.whole_chains("calls 200") {
            sample.assert_under(&["main"]);
            assert_eq!(sample.functions.last().unwrap(), "_start");
        }
    }

    #[track_caller]
    fn assert_everything_unwinds(&self) {
        self.assert_calls_unwind();
        for sample in self.whole_chains("thread 20") {
            sample.assert_under(&["thread_main"]);
        }
        for sample in self.whole_chains("signal 20") {
            sample.assert_under(&["handler", "restorer", "wait_for_signal", "main"]);
        }
    }
}

macro_rules! targets {
    ($($name:ident: $compiler:expr, $flags:expr, $emulator:expr;)*) => {$(
        #[test]
        fn $name() {
            let flags = format!("-static {}", $flags);
            require!(Program::build($compiler, &flags, $emulator)).assert_everything_unwinds();
        }
    )*};
}

const ARM64_GCC: &str = "aarch64-linux-gnu-gcc";
const ARM_GCC: &str = "arm-linux-gnueabihf-gcc";

targets! {
    x86: "i686-linux-gnu-gcc", "", Some("qemu-i386");
    arm64_with_signed_returns: ARM64_GCC, "-mbranch-protection=standard", Some("qemu-aarch64");
    arm64_without_tables: ARM64_GCC, NO_TABLES, Some("qemu-aarch64");
    arm64_with_tables_for_calls_only: "clang-19",
        "--target=aarch64-linux-gnu -fno-asynchronous-unwind-tables -funwind-tables",
        Some("qemu-aarch64");
    arm: ARM_GCC, "-marm -funwind-tables", Some("qemu-arm");
    thumb: ARM_GCC, "-mthumb -funwind-tables", Some("qemu-arm");
    thumb_with_debug_frame: ARM_GCC, "-mthumb -g", Some("qemu-arm");
    thumb_without_tables: ARM_GCC, "-mthumb", Some("qemu-arm");
    thumb_by_clang: "clang-19",
        "--target=armv7a-linux-gnueabihf -mthumb -funwind-tables -fno-omit-frame-pointer",
        Some("qemu-arm");
    riscv64: "riscv64-linux-gnu-gcc", "-fasynchronous-unwind-tables", Some("qemu-riscv64");
}

#[test]
fn x86_64() {
    Program::native("").assert_everything_unwinds();
}

#[test]
fn x86_64_by_frame_pointers() {
    let flags = format!("{NO_TABLES} -fno-omit-frame-pointer");
    Program::native(&flags).assert_calls_unwind();
}

#[test]
fn tables_are_found_without_their_header() {
    Program::native("-Wl,--no-eh-frame-hdr").assert_calls_unwind();
}

#[test]
fn arm64_tables_are_read_with_the_marks_of_the_b_key_and_of_stack_tags() {
    let (clang, emulator) = (require!(harness::tool("clang-19")), Some("qemu-aarch64"));
    let flags = "--target=aarch64-linux-gnu -fomit-frame-pointer -mbranch-protection=pac-ret+b-key";
    let program = require!(Program::build("clang-19", &format!("{flags} -S"), emulator));
    let scratch = &program.scratch;
    let with_b = String::from_utf8(scratch.read("program")).unwrap();
    assert_has!(with_b, ".cfi_b_key_frame");
    // Clang tags stacks only for Android, and then only on a CPU with MTE.
    let with_g = with_b.replace(".cfi_startproc", ".cfi_startproc\n.cfi_mte_tagged_frame");
    for (source, header) in [
        (&with_b, "--eh-frame-hdr"),
        (&with_b, "--no-eh-frame-hdr"),
        (&with_g, "--no-eh-frame-hdr"),
    ] {
        scratch.write("program.s", source);
        scratch.exec(&clang, &format!("{flags} -static program.s -o program -Wl,{header}")).ok();
        program.sample("calls 50");
        // By the tables alone, since reading the code would get through without them.
        let samples = Sample::all(&scratch.ok("debug-unwind --unwind-sample"));
        assert!(samples.len() >= 50);
        samples.iter().for_each(|sample| sample.assert_under(&["main"]));
    }
}

#[test]
fn tables_are_found_in_a_debug_file_and_in_gnu_debugdata() {
    let (objcopy, xz) = (require!(harness::tool("objcopy")), require!(harness::tool("xz")));
    let program = Program::native(&format!("-g {NO_TABLES}"));
    let scratch = &program.scratch;
    scratch.exec(&objcopy, "--only-keep-debug program debug").ok();
    scratch.exec(&objcopy, "--strip-all --add-gnu-debuglink=debug program").ok();
    program.assert_calls_unwind();

    scratch.exec(xz, "debug").ok();
    scratch.exec(&objcopy, "--add-section .gnu_debugdata=debug.xz program").ok();
    program.assert_calls_unwind();
}

#[test]
fn stubs_unwind_with_and_without_tables() {
    for flags in ["", "-Wl,--no-ld-generated-unwind-info"] {
        // A real processor is seldom interrupted at a stub's one jump. QEMU 7 does not align the
        // stack for a signal handler.
        let flags = format!("-mstackrealign {flags}");
        let program = require!(Program::build("cc", &flags, Some("qemu-x86_64")));
        let samples = program.whole_chains("stubs 300");
        for sample in &samples {
            let depth = sample.functions.iter().position(|it| it == "call_through_stub");
            assert_eq!(sample.functions[depth.expect(&sample.text) + 1], "main");
        }
        assert!(samples.iter().any(|sample| sample.functions[0] == "@plt"));
    }
}

#[test]
fn x86_64_assembly_unwinds_though_its_table_omits_its_prologue() {
    let samples = Program::native("").whole_chains("assembly 20");
    for sample in samples.iter().filter(|sample| sample.functions[0] == "undescribed") {
        assert_eq!(sample.functions[1..3], ["call_assembly", "main"]);
    }
    assert!(samples.iter().any(|sample| sample.functions[0] == "undescribed"));
}

#[test]
fn an_interpreter_adds_a_frame_for_its_bytecode() {
    let program = Program::native("");
    let symbols = program.scratch.exec(require!(harness::tool("nm")), "program").ok();
    let bytecode = symbols.lines().find(|line| line.ends_with(" bytecode")).unwrap();
    let dex_pc = u64::from_str_radix(&bytecode[..16], 16).unwrap() + 6;
    for sample in program.whole_chains("interpreter 20") {
        sample.assert_under(&["interpret", "unknown", "main"]);
        let number = sample.functions.iter().position(|it| it == "interpret").unwrap() + 2;
        assert_has!(sample.text, format!("vaddr_in_file_{number}: {dex_pc:#x}\n"));
    }
}

#[test]
fn a_library_is_found_in_a_bare_apk() {
    let program = Program::native("");
    let zip = "-c 'import zipfile; zipfile.ZipFile(\"a.apk\", \"w\").write(\"program\")'";
    program.scratch.exec(require!(harness::tool("python3")), zip).ok();
    let offset = program.scratch.read("a.apk").windows(4).position(|it| it == b"\x7fELF").unwrap();
    for sample in program.whole_chains(&format!("calls 20 a.apk {offset}")) {
        assert_has!(sample.text, "dso_1: a.apk\n");
        assert_has!(sample.text, "libc.so");
    }
}

#[test]
fn a_stack_of_400_frames_and_200_kib_is_joined() {
    let samples = Program::native("").whole_chains("deep 0");
    let deepest = samples.iter().max_by_key(|sample| sample.functions.len()).unwrap();
    assert_eq!(deepest.functions.iter().filter(|it| *it == "recurse").count(), 401);
    assert_has!(deepest.text, "unwinding_error_code: 1\n");
    assert_eq!(deepest.functions.last().unwrap(), "_start");
}

/// What `debug-unwind` prints, less the times and sizes that vary.
fn steady_lines(output: &str) -> Vec<&str> {
    output.lines().filter(|line| !line.ends_with(" us") && !line.ends_with(" kB")).collect()
}

#[test]
fn tables_alone_give_what_the_reference_gives() {
    let reference = require!(harness::reference());
    for flags in ["-static", &format!("-static {NO_TABLES}")] {
        let program = Program::native(flags);
        for arguments in ["calls 200", "signal 20", "interpreter 20"] {
            program.sample(arguments);
            let line = "debug-unwind --unwind-sample";
            let outputs = [program.scratch.ok(line), program.scratch.exec(&reference, line).ok()];
            // The two choose differently among a function's aliases.
            let [ours, theirs] = outputs.each_ref().map(|output| {
                Vec::from_iter(steady_lines(output).into_iter().filter(|it| !it.starts_with("sym")))
            });
            assert_eq!(ours, theirs);
        }
    }
}

#[test]
fn symfs_finds_a_binary_that_is_not_in_its_place() {
    let program = Program::native("-Wl,--build-id=none");
    program.sample("calls 20");
    let scratch = &program.scratch;
    scratch.write("symbols/program", scratch.read("program"));
    std::fs::remove_file(scratch.path("program")).unwrap();
    // The sample may be in an epilogue, where tables alone do not get through.
    let line = "debug-unwind --unwind-sample --best-effort --sample-time 1";
    assert_has!(scratch.ok(line), "ending_unreadable_binary: 1 ");
    assert_has!(scratch.ok(&format!("{line} --symfs symbols")), ": main\n");
    assert_has!(scratch.ok("debug-unwind --unwind-sample --symfs symbols"), ": main\n");
}

#[test]
fn a_test_file_unwinds_as_its_samples_did() {
    let program = Program::native("");
    program.sample("calls 20");
    let scratch = &program.scratch;
    scratch.ok("debug-unwind --unwind-sample --sample-time 3,5 --sample-time 8 -o before.txt");
    scratch.ok("debug-unwind --generate-test-file --sample-time 3,5,8 -o small.data");
    let before = String::from_utf8(scratch.read("before.txt")).unwrap();
    assert_eq!(Sample::all(&before).len(), 3);
    let after = scratch.ok("debug-unwind --unwind-sample -i small.data");
    assert_eq!(steady_lines(&before), steady_lines(&after));
    let totals = scratch.ok("debug-unwind --unwind-sample -i small.data --skip-sample-print");
    assert_eq!(steady_lines(&totals), ["unwinding_sample_count: 3"]);
}

#[test]
fn refusals_name_the_missing_flag() {
    let program = Program::native("");
    program.sample("calls 1");
    for (flags, missing) in [
        ("", "--unwind-sample"),
        ("--generate-report", "--keep-failed-unwinding-result"),
        ("--generate-test-file --sample-time 1", "-o FILE"),
        ("--generate-test-file -o small.data", "--sample-time"),
    ] {
        assert_has!(program.scratch.fails(&format!("debug-unwind {flags}")), missing);
    }
}
