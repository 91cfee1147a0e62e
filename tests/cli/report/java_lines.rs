//! Lines of Java and Kotlin from dex files, and what R8's maps make of them.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::with;
use crate::harness::made_up::{DEX, ELF, MadeUp};
use crate::harness::{Scratch, Skip, tool};
use crate::{assert_has, require};

const CLASSES: &[u8] = include_bytes!("../../programs/java/classes.dex");
const INTERPRETER: u64 = 0x1000;
const BYTECODE: u64 = 0x10_0000;

/// A method, as dexdump lists it.
#[derive(Default)]
struct Method {
    /// `package.Class.method`
    name: String,
    /// Where its instructions are in the file.
    start: u64,
    units: u64,
    /// Pairs of a dex pc and a line.
    positions: Vec<(u64, u32)>,
    file: String,
}

fn dexdump(dex: &Path) -> Result<Vec<Method>, Skip> {
    let dump = Scratch::new().exec(tool("dexdump")?, &format!("-d '{}'", dex.display())).ok();
    let (mut methods, mut first_of_class) = (Vec::<Method>::new(), 0);
    let (mut class, mut name, mut units) = (String::new(), "", 0);
    for line in dump.lines().map(str::trim) {
        let (key, value) = line.split_once(':').map_or((line, ""), |it| (it.0.trim(), it.1.trim()));
        let hex = |digits| u64::from_str_radix(digits, 16).unwrap();
        match key {
            "Class descriptor" => class = value[2..value.len() - 2].replace('/', "."),
            "name" => name = value.trim_matches('\''),
            "insns size" => units = value.split(' ').next().unwrap().parse().unwrap(),
            "source_file_idx" => {
                let file = value.split_once('(').unwrap().1.trim_end_matches(')');
                methods[first_of_class..].iter_mut().for_each(|it| it.file = file.into());
                first_of_class = methods.len();
            }
            _ if value.starts_with(&format!("|[{key}] ")) => {
                let (name, start) = (format!("{class}.{name}"), hex(key) + 16);
                methods.push(Method { name, start, units, ..Method::default() });
            }
            _ => {
                if let Some((pc, line)) =
                    key.strip_prefix("0x").and_then(|it| it.split_once(" line="))
                {
                    methods.last_mut().unwrap().positions.push((hex(pc), line.parse().unwrap()));
                }
            }
        }
    }
    Ok(methods)
}

impl Method {
    /// The line at `pc`. Of several positions there, ART takes the first.
    fn line(&self, pc: u64) -> Option<u32> {
        let exact = self.positions.iter().find(|it| it.0 == pc);
        Some(exact.or(self.positions.iter().rfind(|it| it.0 < pc))?.1)
    }

    fn address(&self, pc: u64) -> u64 {
        BYTECODE + self.start + 2 * pc
    }
}

/// A recording that names `methods` of the dex file in an app's APK, and has no samples yet.
fn recording_of<'a>(methods: impl IntoIterator<Item = &'a Method>) -> MadeUp {
    let mut file = MadeUp::new("app");
    file.library(INTERPRETER, "/apex/libart.so", ELF, &["ExecuteNterpImpl"]);
    let symbols = methods.into_iter().map(|it| (it.start, 2 * it.units as u32, &*it.name));
    file.symbols("/data/app/x/base.apk!/classes.dex", DEX, &Vec::from_iter(symbols));
    file.map(BYTECODE, 1 << 28, "/data/app/x/base.apk!/classes.dex");
    file
}

/// A folder with the dex file in `build`, and a recording of `stacks` of methods and their dex pcs.
fn app_with(stacks: &[&[(&str, u64)]]) -> Result<Scratch, Skip> {
    let dir = Scratch::new();
    let methods = dexdump(&dir.write("build/classes.dex", CLASSES))?;
    let mut file = recording_of(&methods);
    for stack in stacks {
        let method = |name| methods.iter().find(|it| it.name == name).unwrap();
        let frames = stack.iter().flat_map(|&(name, pc)| [INTERPRETER, method(name).address(pc)]);
        file.sample(1, &Vec::from_iter(frames));
    }
    dir.write("perf.data", file.bytes());
    dir.write("mapping.txt", include_str!("../../programs/java/mapping.txt"));
    Ok(dir)
}

/// Each sample's frames, innermost first, as a stack trace would spell them.
fn traces(dir: &Scratch, flags: &str) -> Vec<String> {
    let frame = |it: &Value| {
        let file = it["file"].as_str().unwrap_or("?").rsplit('/').next().unwrap();
        format!("{}({file}:{})", it["function"].as_str().unwrap(), it["line"])
    };
    let samples = dir.ok(&format!("export --format jsonl --inline --symdir build {flags}"));
    let trace = |line| {
        let sample: Value = serde_json::from_str(line).unwrap();
        Some(Vec::from_iter(sample["stack"].as_array()?.iter().map(frame)).join(" "))
    };
    samples.lines().filter_map(trace).collect()
}

#[test]
fn bytecode_has_its_lines_and_kotlins_inline_calls() {
    let load = |pc| [("com.app.Feed.load", pc)];
    let dir = require!(app_with(&[&load(0), &load(1), &load(2), &load(18), &load(24)]));
    let own = |line| format!("com.app.Feed.load(Feed.kt:{line})");
    let inlined = format!("com.util.ListsKt(Lists.kt:71) {}", own(5));
    assert_eq!(traces(&dir, ""), [own(4), inlined, own(200), own(6), own(7)]);

    let rows = dir.report("--symdir build --sort srcline");
    assert_eq!((rows.own("com/app/Feed.kt:4"), rows.own("com/util/Lists.kt:71")), (20.0, 20.0));
    assert_eq!(dir.report("--symdir build --sort srcline --show-art-frames").own("??:0"), 100.0);

    dir.write("src/Feed.kt", "package com.app\n\nfun load() {\n    first()\n");
    dir.ok("report-html --no-browser --symdir build --add-source-code --source-dirs src");
    assert_has!(String::from_utf8(dir.read("report.html")).unwrap(), "    first()");
    dir.ok("export --symdir build -o profile.pprof");
    let top =
        dir.exec(require!(tool("go")), "tool pprof -symbolize=none -top -lines profile.pprof").ok();
    assert_has!(top, " com.app.Feed.load com/app/Feed.kt:4\n");
    assert_has!(top, " com/util/Lists.kt:71");
}

#[test]
fn another_build_of_the_dex_file_gives_no_lines() {
    let dir = require!(app_with(&[&[("com.app.Feed.load", 0)]]));
    let mut other = CLASSES.to_vec();
    let name = other.windows(8).position(|it| it == b"outline\0").unwrap();
    other[name] = b'O';
    dir.write("build/classes.dex", other);
    let run = dir.run("report --symdir build --sort srcline");
    assert_has!(run.stdout, "100.00%   ??:0\n");
    assert_has!(
        run.stderr,
        "no source lines were found for classes.dex; run `simpleperf binary-cache`"
    );
}

#[test]
fn r8s_inlining_outlines_and_synthetic_methods_are_undone() {
    let dir = require!(app_with(&[
        &[("a.b.c", 0), ("a.b.run", 1)],
        &[("a.b.c", 1), ("a.b.run", 0), ("com.app.Feed.load", 0)],
        &[("a.b.outline", 0), ("a.b.c", 2)],
        &[("a.b.outline", 2), ("a.b.c", 2)],
    ]));
    let map = "--proguard-mapping-file mapping.txt";
    assert_eq!(
        Vec::from_iter(traces(&dir, map).iter().map(|it| it.replace("com.app.", ""))),
        [
            "Item.price(Item.java:21) Cart.total(Cart.java:4) Cart.lambda$show$0(Cart.java:12)",
            "Cart.total(Cart.java:5) Feed.load(Feed.kt:4)",
            "Cart.total(Cart.java:6)",
            "Cart.total(Cart.java:7)",
        ]
    );
    let table = super::table(&dir, &format!("--symdir build {map} --sort symbol,srcline"));
    assert_has!(table, "25.00%    com.app.Cart.total  com/app/Cart.java:7\n");
    assert_has!(table, "25.00%    com.app.Cart.total  com/app/Item.java:21\n");
    assert_has!(
        dir.run("report --symdir build --sort srcline").stderr,
        "pass --proguard-mapping-file"
    );

    dir.write("src/Cart.java", "package com.app;\nclass Cart {\nvoid total() {\nitem.price();\n");
    dir.write("src/other/Item.java", "package org.other;\n");
    let listing = dir.ok(&format!("annotate --source --symdir build {map} -s src"));
    assert_has!(listing, " 25.00%   25.00%  4 | item.price();\n");
    assert_has!(listing, "inlined from com/app/Item.java (not found)\n");
}

/// A sample at every position of every method, and just before it.
fn sample_everywhere(methods: &[Method]) -> (Scratch, Vec<(&Method, u64)>) {
    // Which of the methods that share their code it was, no address tells.
    let mut sharers = std::collections::BTreeMap::<u64, usize>::new();
    methods.iter().for_each(|it| *sharers.entry(it.start).or_default() += 1);
    let methods = Vec::from_iter(methods.iter().filter(|it| sharers[&it.start] == 1));
    let (mut file, mut places) = (recording_of(methods.iter().copied()), Vec::new());
    for method in methods {
        let pcs = method.positions.iter().flat_map(|it| [it.0.saturating_sub(1), it.0]);
        for pc in std::collections::BTreeSet::from_iter(pcs.filter(|&pc| pc < method.units)) {
            file.sample(1, &[method.address(pc)]);
            places.push((method, pc));
        }
    }
    (with(&file), places)
}

fn from_env(name: &str, what: &str) -> Result<PathBuf, Skip> {
    let path = std::env::var_os(name).map(PathBuf::from);
    path.ok_or_else(|| Skip::Optional(format!("{name} does not name {what}")))
}

#[test]
fn lines_of_real_apks_are_those_that_dexdump_lists() {
    let testdata = require!(from_env("SIMPLEPERF_TESTDATA", "upstream's testdata folder"));
    for name in ["DisplayBitmaps.apk", "java_api.apk"] {
        let unpacked = Scratch::new();
        let apk = testdata.join(name);
        unpacked.exec(require!(tool("unzip")), &format!("'{}' classes.dex", apk.display())).ok();
        let methods = require!(dexdump(&unpacked.path("classes.dex")));
        let (dir, places) = sample_everywhere(&methods);
        dir.write("build/app-debug.apk", std::fs::read(apk).unwrap());
        let ours = traces(&dir, "");
        assert!(ours.len() == places.len() && ours.len() > 1000);
        for (ours, (method, pc)) in ours.iter().zip(&places) {
            let Method { name, file, .. } = method;
            assert_eq!(*ours, format!("{name}({file}:{})", method.line(*pc).unwrap_or(0)));
        }
        eprintln!("{name}: {} addresses in {} methods", ours.len(), methods.len());
    }
}

/// R8 shrinks a part of itself, which is a real program with much to inline.
#[test]
fn stacks_are_those_that_retrace_prints() {
    let r8 = require!(from_env("SIMPLEPERF_R8", "R8's jar"));
    let (java, built, r8) = (require!(tool("java")), Scratch::new(), r8.display());
    built.write(
        "rules",
        "-keep class com.android.tools.r8.retrace.Retrace { public *; }\n\
        -keepattributes SourceFile,LineNumberTable\n-renamesourcefileattribute SourceFile\n\
        -allowaccessmodification\n-dontwarn\n-ignorewarnings\n",
    );
    let flags = "--release --min-api 26 --pg-conf rules --pg-map-output mapping.txt --output .";
    built.exec(&java, &format!("-cp '{r8}' com.android.tools.r8.R8 {flags} '{r8}'")).ok();
    let methods = require!(dexdump(&built.path("classes.dex")));
    let (dir, places) = sample_everywhere(&methods);
    dir.write("build/classes.dex", built.read("classes.dex"));
    dir.write("mapping.txt", built.read("mapping.txt"));

    let trace = |&(method, pc): &(&Method, u64)| {
        Some(format!("next\n\tat {}(SourceFile:{})\n", method.name, method.line(pc)?))
    };
    dir.write("traces", String::from_iter(places.iter().filter_map(trace)));
    // It recurses once for each line.
    let retrace =
        format!("-Xss512m -cp '{r8}' com.android.tools.r8.retrace.Retrace mapping.txt traces");
    let theirs = dir.exec(&java, &retrace).ok();
    let theirs = Vec::from_iter(theirs.split("next\n").skip(1).map(|trace| {
        Vec::from_iter(trace.lines().map(|it| it.trim().trim_start_matches("at "))).join(" ")
    }));
    let ours = traces(&dir, "--proguard-mapping-file mapping.txt");
    let ours = Vec::from_iter(ours.iter().zip(&places).filter(|it| trace(it.1).is_some()));
    assert_eq!(ours.len(), theirs.len());
    for ((ours, place), theirs) in ours.iter().zip(&theirs) {
        assert_eq!(*ours, theirs, "{:?}", trace(place));
    }
    let inlined = theirs.iter().filter(|it| it.contains(' ')).count();
    assert!(inlined > 100);
    eprintln!("{} addresses, {inlined} of them in inlined code", theirs.len());
}
