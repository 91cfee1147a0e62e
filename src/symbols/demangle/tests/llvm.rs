//! Every C++ name in real libraries, against LLVM's own demangler.

use std::io::{Seek, Write};
use std::process::{Command, Stdio};

use super::Dialect;

/// What the command prints, or why it cannot be had.
fn run(program: &str, arguments: &[&str], input: Stdio) -> Result<String, String> {
    match Command::new(program).args(arguments).stdin(input).output() {
        Ok(output) if output.status.success() => Ok(String::from_utf8(output.stdout).unwrap()),
        Ok(output) => Err(format!("{program}: {}", String::from_utf8_lossy(&output.stderr))),
        Err(error) => Err(format!("{program}: {error}")),
    }
}

/// The library's mangled names, and what LLVM prints for them, each one a line.
fn names_in(library: &str) -> Result<(String, String), String> {
    let path = run("g++", &[&format!("-print-file-name={library}")], Stdio::null())?;
    let table = if library.ends_with(".a") { "--no-sort" } else { "--dynamic" };
    let symbols = run("llvm-nm-19", &["--just-symbol-name", table, path.trim()], Stdio::null())?;
    let unversioned = symbols.lines().filter_map(|symbol| symbol.split('@').next());
    let mangled = unversioned.filter(|name| name.starts_with("_Z")).collect::<Vec<_>>().join("\n");

    let mut input = tempfile::tempfile().unwrap();
    writeln!(input, "{mangled}").unwrap();
    input.rewind().unwrap();
    Ok((mangled, run("llvm-cxxfilt-19", &[], input.into())?))
}

fn compare(library: &str) {
    let (mangled, expected) = match names_in(library) {
        Ok(names) => names,
        Err(reason) if std::env::var("CI").is_ok_and(|ci| ci == "true") => panic!("{reason}"),
        // Written past the test runner's capture, so that the skip is seen.
        #[allow(clippy::explicit_write)]
        Err(reason) => return writeln!(std::io::stderr(), "skipped {library}: {reason}").unwrap(),
    };
    let total = mangled.lines().count();
    assert!(total > 1000, "{library} has only {total} C++ names");
    assert_eq!(expected.lines().count(), total);
    for (name, expected) in mangled.lines().zip(expected.lines()) {
        let ours = Dialect::Llvm19.demangle(name);
        let is_conversion_that_llvm_leaves = expected == name && ours.contains("::operator ");
        assert!(ours == expected || is_conversion_that_llvm_leaves, "{ours} is not {expected}");
    }
}

#[test]
fn shared_libstdcxx() {
    compare("libstdc++.so");
}

#[test]
fn static_libstdcxx() {
    compare("libstdc++.a");
}

#[test]
fn libllvm() {
    compare("libLLVM-19.so");
}
