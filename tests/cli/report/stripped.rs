//! Code without symbols: PLT stubs, stripped functions, and what is said of them.

use simpleperf::Symbolizer;

use super::with;
use crate::harness::made_up::{ELF, MadeUp};
use crate::harness::{self, Scratch, tool};
use crate::{assert_has, require};

/// Links `stubs.c` in each of `ways`, and checks the name at the target of each call.
fn check_stubs(compiler: &str, ways: &[&str]) {
    let objdump = require!(tool(&compiler.replace("gcc", "objdump")));
    let compiler = require!(tool(compiler));
    let dir = Scratch::new();
    dir.write("stubs.c", include_str!("../../programs/stubs.c"));
    for (linker, name) in [("ld.lld-19", "ld.lld"), ("mold", "ld.mold")] {
        std::os::unix::fs::symlink(require!(tool(linker)), dir.path(name)).unwrap();
    }
    for flags in ways {
        dir.exec(
            &compiler,
            &format!("-O1 -fPIC -shared -nostdlib -B. {flags} stubs.c -o stubs.so"),
        )
        .ok();
        let symbolizer = Symbolizer::open(dir.path("stubs.so")).unwrap();
        for callee in ["first", "second", "third", "taken", "indirect"] {
            let code = dir.exec(&objdump, &format!("--disassemble=call_{callee} stubs.so")).ok();
            // The last call, since 32-bit x86 makes one to find out where it is.
            let is_call = |word| ["call", "bl", "blx", "jal", "jalr"].contains(&word);
            let call =
                code.lines().rfind(|line| line.split_whitespace().any(is_call)).expect(&code);
            let target = call.split_once(" <").unwrap().0.split_whitespace().last().unwrap();
            let target = u64::from_str_radix(target, 16).unwrap();
            for address in [target, target + 5] {
                let name = symbolizer.locate(address).pop().and_then(|it| it.function);
                assert_eq!(name, Some(format!("{callee}@plt")), "{flags}: {call}");
            }
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn stubs_are_named_on_x86_64() {
    let ways = [
        "-fcf-protection=none",
        "-fcf-protection -Wl,-z,ibtplt",
        "-fuse-ld=gold",
        "-fuse-ld=lld",
        "-fuse-ld=lld -fcf-protection -Wl,-z,now",
        "-fuse-ld=lld -Wl,-z,retpolineplt",
        "-fuse-ld=mold",
    ];
    check_stubs("gcc", &ways);
}

#[test]
fn stubs_are_named_on_x86() {
    let ways = ["", "-fcf-protection -Wl,-z,ibtplt", "-fuse-ld=lld", "-fuse-ld=mold"];
    check_stubs("i686-linux-gnu-gcc", &ways);
}

#[test]
fn stubs_are_named_on_arm64() {
    let guarded = "-mbranch-protection=standard -Wl,-z,force-bti,-z,pac-plt";
    let by_lld = format!("-fuse-ld=lld {guarded}");
    let ways = ["", guarded, "-fuse-ld=gold", "-fuse-ld=lld", &by_lld, "-fuse-ld=mold"];
    check_stubs("aarch64-linux-gnu-gcc", &ways);
}

#[test]
fn stubs_are_named_on_arm() {
    let ways = ["", "-Wl,--long-plt", "-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=mold"];
    check_stubs("arm-linux-gnueabihf-gcc", &ways);
}

#[test]
fn stubs_are_named_on_riscv64() {
    // With relaxation, lld 19 gives the indirect function a wrong resolver.
    check_stubs("riscv64-linux-gnu-gcc", &["", "-fuse-ld=lld -mno-relax"]);
}

#[test]
fn upstreams_recordings_keep_its_names_in_its_views() {
    const HASHED: &str = "_ZL4scanv$6bc8685becf5c4108fb52845fef67ac2";
    let built = Scratch::new();
    built.compile("stubs.c", "-fPIC -shared -nostdlib -fcf-protection=none");
    let code = built.exec(require!(tool("objdump")), "-d -j .plt stubs").ok();
    let stub = code.lines().find_map(|line| line.strip_suffix(" <second@plt>:")).unwrap();
    let mut file = MadeUp::new("app");
    file.library(0x1000, "/lib.so", ELF, &[HASHED]).sample(2, &[0x1000]);
    file.map(1 << 20, 1 << 16, built.path("stubs").to_str().unwrap());
    file.sample(1, &[(1 << 20) + u64::from_str_radix(stub, 16).unwrap()]);
    let names = |version, flags| {
        with(file.clone().meta("simpleperf_version", version)).report(flags).column("symbol")
    };
    assert_eq!(names("1.build.12901534", ""), [HASHED, "@plt"]);
    assert_eq!(names("1.build.12901534", "--tidy-names"), ["scan()", "@plt"]);
    assert_eq!(names("0.1.0", ""), ["scan()", "second@plt"]);
}

#[test]
fn a_stripped_function_is_one_row_and_can_be_annotated() {
    require!(harness::perf_events());
    require!(tool("objdump"));
    let dir = Scratch::new();
    dir.compile("hot_lines.c", "-O1");
    let work = Symbolizer::open(dir.path("hot_lines")).unwrap().address_of("work").unwrap();
    let name = format!("hot_lines[+{work:x}]");
    dir.exec("strip", "hot_lines").ok();
    dir.record("-e cpu-clock:u -f 2000 ./hot_lines");
    assert!(dir.report("").own(&name) < 10.0);
    assert!(dir.report("--tidy-names").own(&name) > 80.0);
    let listing = dir.ok("annotate --top 1");
    assert_has!(listing, format!("Function: {name}\n"));
    assert_has!(listing, format!("assembly, {work:#x} to "));
}

#[test]
fn many_samples_without_a_name_are_told_in_one_line() {
    const KERNEL: u64 = 1 << 63;
    let warnings = |host: &str, address, count| {
        let mut file = MadeUp::new("app");
        file.library(0x1000, host, ELF, &["main"]).map(0x2000, 0x1000, "//anon");
        file.map(0x3000, 0x1000, "/lib/libgame.so").map(KERNEL, 0x1000, "[kernel.kallsyms]");
        (0..400)
            .for_each(|index| _ = file.sample(1, &[if index < count { address } else { 0x1000 }]));
        with(&file).run("report").stderr
    };
    assert_eq!(warnings("/bin/app", 0x3000, 19), "");
    for (host, address, expected) in [
        ("/bin/app", 0x3000, "/lib/libgame.so; pass --symfs"),
        ("/bin/app", KERNEL, "the kernel; record as root"),
        ("/bin/app", 0x2000, "code that is in no file; have its JIT write perf-PID.map"),
        (
            "/jdk/libjvm.so",
            0x2000,
            "code that the JVM generated; record with `simpleperf record --jit`",
        ),
    ] {
        let warnings = warnings(host, address, 100);
        assert_has!(
            warnings,
            format!("25% of the samples have no name, all of them in {expected}")
        );
        assert_eq!(warnings.lines().count(), 1);
    }
}
