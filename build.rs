//! Names the builds that have perf events and an ETM decoder, so that the code can say
//! `#[cfg(perf_events)]` and `#[cfg(opencsd)]`, and compiles the library that `heap record` preloads.

use std::env::var;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(perf_events, opencsd, fuzzing)");
    let os = var("CARGO_CFG_TARGET_OS").unwrap_or_default();
    let is_host =
        os == "macos" || os == "linux" && var("CARGO_CFG_TARGET_ENV").is_ok_and(|it| it == "gnu");
    if is_host && var("CARGO_FEATURE_OPENCSD").is_ok() {
        println!("cargo::rustc-cfg=opencsd");
    }
    if os == "linux" || os == "android" {
        println!("cargo::rustc-cfg=perf_events");
        build_preload(&Path::new(&var("OUT_DIR").unwrap()).join("preload.so"));
    }
}

/// Leaves an empty file for a target that the library has no code for.
fn build_preload(output: &Path) {
    println!("cargo::rerun-if-changed=preload");
    println!("cargo::rerun-if-env-changed=SIMPLEPERF_CORE");
    let target = var("TARGET").unwrap();
    let features = match target.split('-').next().unwrap_or_default() {
        "x86_64" => "-crt-static",
        // Those call into the C compiler's runtime.
        "aarch64" => "-crt-static,-outline-atomics",
        "armv7" => "-crt-static,-thumb-mode",
        _ => return std::fs::write(output, "").unwrap(),
    };
    let mut rustc = Command::new(var("RUSTC").unwrap());
    rustc.args(["preload/lib.rs", "--crate-name=simpleperf_heap", "--crate-type=cdylib"]);
    rustc.args(["--edition=2024", "--target", &target, "-o"]).arg(output);
    rustc.args(["-Copt-level=3", "-Clto", "-Ccodegen-units=1", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.args(["-Cforce-unwind-tables", "-Crelocation-model=pic"]);
    rustc.args(target.contains("musl").then_some("-Clink-self-contained=no"));
    rustc.arg(format!("-Ctarget-feature={features}"));
    if target == var("HOST").unwrap() {
        rustc.args(["-Clink-arg=-nostartfiles", "-Clink-arg=-Wl,--hash-style=both"]);
    } else {
        rustc.args(["-Clinker=rust-lld", "-Clinker-flavor=ld.lld", "-Clink-arg=--build-id"]);
        rustc.arg("-Clink-arg=-zmax-page-size=16384");
    }
    // With -Zbuild-std, the sysroot has no `core` for the target, and this folder must.
    rustc.args(var("SIMPLEPERF_CORE").map(|folder| format!("-L{folder}")));
    let result = rustc.output().expect("cannot run rustc");
    assert!(result.status.success(), "{}", String::from_utf8_lossy(&result.stderr));
}
