//! The stand-in app of `tests/programs/art`, with its stand-in for ART.

use std::io::Write;
use std::path::Path;

use super::Scratch;

pub const DEX: &[u8] = include_bytes!("../../programs/art/classes.dex");

/// The app's Java methods, outermost first, until it is told to recompile.
pub const METHODS: [&str; 6] = [
    "com.example.App.inApk",
    "com.example.App.inVdex",
    "com.example.App.compiled",
    "com.example.App.inMemory",
    "com.example.App.extracted",
    "com.example.App.hot",
];

/// Fills `folder` with `app_process`, `libart.so`, `base.apk` and `base.vdex`.
pub fn build(scratch: &Scratch, folder: &str, compiler: &str, flags: &str) {
    scratch.write(&format!("{folder}/base.vdex"), [b"vdex027\0", &[0; 56][..], DEX].concat());
    // ART maps a dex file straight from the APK only if it is stored, and aligned.
    let is_aligned =
        |apk: &Vec<u8>| apk.windows(DEX.len()).position(|it| it == DEX).unwrap() % 4 == 0;
    scratch.write(&format!("{folder}/base.apk"), (0..4).map(apk).find(is_aligned).unwrap());
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/art");
    for (source, output) in [
        ("libart.c", "libart.so -shared -fPIC -Wl,-soname,libart.so".to_owned()),
        ("app.c", format!("app_process {folder}/libart.so -Wl,-rpath,$ORIGIN")),
    ] {
        let source = sources.join(source);
        let line = format!("-O1 -g {flags} '{}' -o {folder}/{output}", source.display());
        scratch.exec(compiler, &line).ok();
    }
}

fn apk(padding: usize) -> Vec<u8> {
    let mut archive = rawzip::ZipArchiveWriter::new(Vec::new());
    for (name, contents) in [("AndroidManifest.xml", &b"    "[..padding]), ("classes.dex", DEX)] {
        let (mut entry, config) = archive.new_file(name).start().unwrap();
        let mut writer = config.wrap(&mut entry);
        writer.write_all(contents).unwrap();
        let (_, descriptor) = writer.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap()
}

/// The Java methods in each sample of `file`, outermost first.
pub fn stacks(scratch: &Scratch, file: &str) -> Vec<Vec<String>> {
    let samples = scratch.ok(&format!("report-sample --show-callchain -i {file}"));
    let methods = |sample: &str| {
        let symbols = sample.lines().filter_map(|line| line.trim().strip_prefix("symbol: "));
        let java = symbols.filter(|name| name.starts_with("com.") || name.starts_with("java."));
        java.rev().map(str::to_owned).collect()
    };
    samples.split("sample:").skip(1).map(methods).collect()
}

/// Asserts that most of `stacks` are in Java code, that each is a beginning of [`METHODS`], and
/// that some have them all.
#[track_caller]
pub fn assert_whole(stacks: &[Vec<String>]) {
    let in_java = stacks.iter().filter(|stack| !stack.is_empty()).count();
    assert!(2 * in_java > stacks.len(), "{in_java} of {} samples are in Java", stacks.len());
    for stack in stacks {
        assert_eq!(stack[..], METHODS[..stack.len()]);
    }
    assert!(stacks.iter().any(|stack| stack.len() == METHODS.len()));
}
