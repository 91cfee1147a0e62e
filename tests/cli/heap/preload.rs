//! The preloaded library: without root, under other allocators, and in awkward programs.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use super::{RECORD_ALL, source};
use crate::harness::heap::{amount, assert_many, assert_no_warnings, json, rows};
use crate::harness::{Background, Run, SIMPLEPERF, Scratch, Skip, root, tool, wait_until};
use crate::{assert_has, assert_within, require};

const JEMALLOC: &str = "libjemalloc.so.2";

/// The path of a library that is installed.
fn library(name: &str) -> Result<String, Skip> {
    let found = Scratch::new().exec("cc", &format!("-print-file-name={name}")).ok();
    tool(found.trim()).map(|path| path.display().to_string())
}

fn build(dir: &Scratch, name: &str, flags: &str) -> Result<(), Skip> {
    let flags = format!("-O2 '{}' -o {name} -rdynamic -pthread {flags}", source("heap_ways.cpp"));
    dir.exec(tool("c++")?, &flags).ok();
    Ok(())
}

/// A folder with `ways` in it.
fn with_ways() -> Result<Scratch, Skip> {
    let dir = Scratch::new();
    build(&dir, "ways", "")?;
    Ok(dir)
}

#[test]
fn nobody_sees_both_leaks_to_the_byte_under_each_allocator() {
    let dir = require!(with_ways());
    std::fs::set_permissions(dir.path(""), PermissionsExt::from_mode(0o777)).unwrap();
    std::fs::copy(SIMPLEPERF, dir.path("simpleperf")).unwrap();
    for (allocator, steps) in [
        ("libc.so.6", "by_mallocx"),
        (JEMALLOC, "by_mallocx"),
        ("libtcmalloc_minimal.so.4", "by_own_name"),
        ("libmimalloc.so.2", "by_own_name"),
    ] {
        // Debian's mimalloc aborts where it should throw.
        let throwing = if allocator.starts_with("libmi") { "" } else { "after_throwing" };
        let line = format!("{RECORD_ALL} ./ways by_malloc by_new {steps} {throwing}");
        let mut command = dir.command(dir.path("simpleperf"), &line);
        if allocator != "libc.so.6" {
            command.env("LD_PRELOAD", require!(library(allocator)));
        }
        if root().is_ok() {
            command.uid(65534).gid(65534);
        }
        Run::from(command.output().unwrap()).ok();
        assert_no_warnings(&dir);
        let (held, total) = (rows(&dir, "symbol", ""), rows(&dir, "symbol", "--metric total-size"));
        for leak in ["by_malloc", "by_new"] {
            assert_eq!([held[leak], total[leak]], [10_000_000, 20_000_000], "{allocator}");
        }
        assert_eq!(held[steps], if steps == "by_mallocx" { 3000 } else { 500 }, "{allocator}");
        // The compiler may move the handler to a function of its own.
        let caught = held.iter().filter(|it| it.0.starts_with("after_throwing")).map(|it| it.1);
        assert_eq!(caught.sum::<u64>(), if throwing.is_empty() { 0 } else { 11 }, "{allocator}");
    }
}

#[test]
fn an_allocator_that_is_linked_in_is_followed_too() {
    let dir = Scratch::new();
    let archive = require!(library("libjemalloc_pic.a"));
    for jemalloc in [require!(library(JEMALLOC)), archive.clone()] {
        if jemalloc == archive {
            // Only probes can reach into the program itself.
            require!(root());
        }
        require!(build(&dir, "ways", &format!("-DJEMALLOC {jemalloc}")));
        dir.ok(&format!("{RECORD_ALL} ./ways by_new by_mallocx"));
        assert_no_warnings(&dir);
        assert_eq!(["by_new", "by_mallocx"].map(|it| amount(&dir, it, "")), [10_000_000, 3000]);
    }
}

#[test]
fn so_is_one_that_a_plugin_brings_and_plugins_keep_their_names() {
    let dir = Scratch::new();
    dir.compile("heap_host.c", "");
    let jemalloc = require!(library(JEMALLOC));
    for name in ["first", "other"] {
        require!(build(&dir, &format!("{name}.so"), &format!("-shared -fPIC -DPLUGIN={name}")));
    }
    // The second is loaded where the first was.
    dir.ok(&format!("{RECORD_ALL} ./heap_host first other other"));
    assert_eq!(["first", "other"].map(|it| amount(&dir, it, "")), [700, 1400]);

    require!(build(
        &dir,
        "third.so",
        &format!("-shared -fPIC -DPLUGIN=third -DJEMALLOC {jemalloc}")
    ));
    let mut command = dir.command(SIMPLEPERF, &format!("{RECORD_ALL} ./heap_host third"));
    // jemalloc wants more static thread-local storage than `dlopen` has by default.
    command.env("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=16384");
    Run::from(command.output().unwrap()).ok();
    assert_eq!(amount(&dir, "third", ""), 1000);
}

#[test]
fn the_library_samples_without_bias() {
    for compiler in ["cc", "musl-gcc"] {
        let (dir, source) = (Scratch::new(), source("heap_user.c"));
        dir.exec(require!(tool(compiler)), &format!("-O2 -pthread '{source}' -o heap_user")).ok();
        dir.ok(
            "heap record --sampling-interval 1024 --stack-size 512 ./heap_user hand_on fork many",
        );
        assert_many(&dir);
    }
}

#[test]
fn threads_signals_forks_and_coroutines_come_to_no_harm() {
    let dir = require!(with_ways());
    dir.ok(&format!("{RECORD_ALL} sh -c './ways turmoil coroutine _exit && touch passed'"));
    assert!(dir.path("passed").exists());
    assert_no_warnings(&dir);
    let flags = "--symbols-matching turmoil --metric";
    let total = |metric| rows(&dir, "dso", &format!("{flags} {metric}")).into_values().sum::<u64>();
    assert!(total("total-count") >= 6010);
    // Only what `std::thread` frees on its behalf could be left.
    assert_within!(total("unreleased-size"), 0..100);
    assert_eq!(amount(&dir, "on_coroutine", ""), 42);
}

#[test]
fn a_process_in_another_pid_namespace_is_followed() {
    require!(root());
    let dir = require!(with_ways());
    dir.ok(&format!("{RECORD_ALL} unshare --pid --fork ./ways by_malloc"));
    assert_eq!(amount(&dir, "by_malloc", ""), 10_000_000);
}

#[test]
fn so_is_one_whose_parent_closed_its_descriptors() {
    let (dir, python) = (require!(with_ways()), require!(tool("python3")));
    dir.write("parent.py", "import subprocess; subprocess.run(['./ways', 'by_malloc'])");
    dir.ok(&format!("heap record '{}' parent.py", python.display()));
    assert_eq!(amount(&dir, "by_malloc", ""), 10_000_000);
}

#[test]
fn a_recorder_that_stops_or_dies_holds_nobody_up() {
    let dir = Scratch::new();
    dir.compile("heap_user.c", "");
    for signal in ["STOP", "KILL"] {
        // The shell dies with the recorder, and its child does not.
        let line = format!("{RECORD_ALL} sh -c './heap_user await volume await; true'");
        let mut recorder = Background::spawn(dir.command(SIMPLEPERF, &line));
        assert_eq!(recorder.read_line(), "waiting");
        recorder.signal(signal);
        recorder.0.stdin.as_mut().unwrap().write_all(b"x").unwrap();
        assert_eq!(recorder.read_line(), "waiting");
        if signal == "STOP" {
            recorder.signal("CONT");
            recorder.finish();
            let warnings = json(&dir, "")["heap"]["warnings"].take();
            assert_eq!(warnings.as_array().unwrap().len(), 1, "no free is lost: {warnings}");
            assert_has!(warnings.to_string(), "sampled blocks were dropped");
            assert_eq!(amount(&dir, "volume", ""), 0);
        }
    }
}

#[test]
fn children_that_it_cannot_follow_are_told() {
    let dir = require!(with_ways());
    dir.compile("heap_pool.c", "");
    let log = dir.run("heap record sh -c './heap_pool; env -i ./ways idle'").stderr;
    for text in [log, dir.ok("heap report")] {
        assert_has!(text, "/heap_pool was not followed, as it has an allocator in itself");
        assert_has!(text, "/ways was not followed, as it was started with another environment");
    }
}

#[test]
fn anonymous_mappings_count_on_request() {
    let dir = require!(with_ways());
    dir.ok(&format!("{RECORD_ALL} ./ways by_mmap"));
    assert_eq!(amount(&dir, "by_mmap", ""), 0);
    dir.ok("heap record --mmap --sampling-interval 1 ./ways by_mmap crest");
    assert_eq!(amount(&dir, "by_mmap", ""), 70 << 16);
    // What malloc maps is not counted twice.
    assert_eq!(amount(&dir, "own_allocate", "--metric total-size"), 30_000_000);
    assert_has!(
        dir.fails("heap record --mmap --probes true"),
        "--mmap needs the preloaded library"
    );
}

#[test]
fn the_peak_short_lives_wrappers_and_rss_are_shown() {
    let dir = require!(with_ways());
    dir.ok(&format!("{RECORD_ALL} --dump-interval 20 ./ways by_new crest by_malloc"));
    let peak = rows(&dir, "symbol", "--metric peak --wrappers ^own_");
    assert_eq!([peak["by_new"], peak["crest"]], [10_000_000, 30_000_000]);
    assert!(!peak.contains_key("by_malloc") && !peak.contains_key("own_allocate"), "{peak:?}");
    let folded = dir.ok("export -i heap.data --format folded --metric peak --wrappers ^own_");
    assert_has!(folded, ";main;crest 30000000\n");

    let brief =
        |limit| rows(&dir, "symbol", &format!("--metric short-lived-count --lifetime {limit}"));
    assert!(brief(250)["by_new"] >= 995 && !brief(250).contains_key("own_allocate"));
    assert_eq!([brief(60_000)["by_new"], brief(60_000)["own_allocate"]], [1000, 3]);
    assert_has!(dir.fails("heap report --lifetime 1"), "--lifetime needs --metric short-lived");

    let snapshots = json(&dir, "--snapshots")["snapshots"].take();
    let sizes = snapshots.as_array().unwrap().iter().map(|it| it["rss_size"].as_u64().unwrap());
    assert_within!(sizes.max().unwrap(), 30_000_000..60_000_000);
}

#[test]
fn redis_agrees_on_what_it_holds() {
    let [server, client, benchmark] = ["redis-server", "redis-cli", "redis-benchmark"].map(tool);
    let (server, client, benchmark) = (require!(server), require!(client), require!(benchmark));
    let dir = Scratch::new();
    let line = format!("heap record '{}' --port 0 --unixsocket socket --save ''", server.display());
    let recorder = Background::spawn(dir.command(SIMPLEPERF, &line));
    wait_until("redis listens", || dir.path("socket").exists());
    // redis counts what jemalloc rounds a size up to, so the values nearly fill theirs.
    dir.exec(benchmark, "-s socket -q -t set -n 10000 -r 1000000 -d 4000 -P 16 -c 4").ok();
    let info = dir.exec(&client, "-s socket info memory").ok();
    let theirs = info.lines().find_map(|line| line.strip_prefix("used_memory:")).unwrap();
    dir.exec(&client, "-s socket shutdown nosave").ok();
    recorder.finish();
    assert_no_warnings(&dir);
    let held = rows(&dir, "symbol", "--wrappers '^z.*alloc|^_?sds'");
    let ratio = held.values().sum::<u64>() as f64 / theirs.trim().parse::<f64>().unwrap();
    assert_within!(ratio, 0.95..1.05, held);
    assert!(held.keys().all(|name| !name.starts_with("zmalloc")), "{held:?}");
}
