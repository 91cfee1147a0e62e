//! Debug information that lies elsewhere: on a server, in Linux perf's cache, or in further files.

use std::net::TcpListener;
use std::process::Command;

use crate::harness::{self, Background, Run, SIMPLEPERF, Scratch, Skip, tool, wait_until};
use crate::{assert_has, require};

/// A recording of a stripped `hot_lines`, whose debug file is in `served`. `prepare` is a script
/// that runs before it is stripped.
fn stripped(prepare: &str) -> Result<Scratch, Skip> {
    harness::perf_events()?;
    let dir = Scratch::new();
    dir.compile("hot_lines.c", "-O1 -g");
    let split = "objcopy --only-keep-debug hot_lines served/x.debug; strip hot_lines";
    dir.exec("sh", &format!("-ec 'mkdir served; {prepare}\n{split}'")).ok();
    dir.record("-e cpu-clock:u -f 2000 -g ./hot_lines");
    Ok(dir)
}

/// Runs `command` with the scratch folder as its home, and `urls` as its servers.
fn at_home(dir: &Scratch, mut command: Command, urls: &str) -> Run {
    command.env("HOME", dir.path("")).env("DEBUGINFOD_URLS", urls).env("no_proxy", "*");
    for name in ["XDG_CACHE_HOME", "DEBUGINFOD_CACHE_PATH", "PERF_BUILDID_DIR"] {
        command.env_remove(name);
    }
    command.output().unwrap().into()
}

#[test]
fn a_real_debuginfod_gives_names_and_lines_and_the_cache_keeps_them() {
    require!(harness::root());
    let [debuginfod, ..] = require!(tools(["debuginfod", "curl", "dwz", "ip", "nsenter"]));
    let dwz = "cp hot_lines twin; dwz -m served/shared.debug -M /gone/shared.debug hot_lines twin";
    let dir = require!(stripped(dwz));
    // It listens on every interface, so it gets a network with only the loopback one.
    let serve = format!("{} -c1 -p 8002 -d :memory: -F served 2>log", debuginfod.display());
    let script = format!("-n sh -ec 'ip link set lo up; echo up; exec {serve}'");
    let mut server = Background::spawn(dir.command("unshare", &script));
    assert_eq!(server.read_line(), "up");
    let beside_server = |line: &str| {
        let command = dir.command("nsenter", &format!("-n -t {} {line}", server.pid()));
        at_home(&dir, command, "http://127.0.0.1:8002/")
    };
    wait_until("the server has scanned both files", || {
        let metrics = beside_server("curl -s http://127.0.0.1:8002/metrics").stdout;
        metrics.lines().any(|it| it.starts_with("found_debuginfo_total") && it.ends_with(" 2"))
    });

    let unasked = at_home(&dir, dir.command(SIMPLEPERF, "report"), "");
    assert_has!(unasked.stderr, "% of the samples have no name, ");
    assert_has!(unasked.stderr, ", or set DEBUGINFOD_URLS");
    assert!(!dir.path(".cache").exists());

    let named = beside_server(&format!("{SIMPLEPERF} report --sort symbol"));
    assert!(!named.stderr.contains("no name"), "{}", named.stderr);
    assert_has!(named.ok(), " work\n");
    let lines = "report --inline --sort symbol,srcline";
    let served = beside_server(&format!("{SIMPLEPERF} {lines}")).ok();
    let is_spin = |row: &str| row.contains(" spin ") && row.ends_with("hot_lines.c:6");
    assert!(served.lines().any(is_spin), "{served}");
    drop(server);
    assert_eq!(at_home(&dir, dir.command(SIMPLEPERF, lines), "").ok(), served);
}

fn tools<const N: usize>(names: [&str; N]) -> Result<[std::path::PathBuf; N], Skip> {
    Ok(names.map(tool).into_iter().collect::<Result<Vec<_>, _>>()?.try_into().unwrap())
}

#[test]
fn a_server_that_hangs_or_sends_another_file_is_given_up() {
    require!(tool("curl"));
    let dir = require!(stripped(""));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = dir.command(SIMPLEPERF, "report --children --sort srcline");
    command.env("DEBUGINFOD_TIMEOUT", "1");
    let run =
        at_home(&dir, command, &format!("http://me:secret@{}", listener.local_addr().unwrap()));
    assert_eq!(
        (run.code, run.stderr.matches("it is too slow").count()),
        (Some(0), 1),
        "{}",
        run.stderr
    );
    assert!(!run.stderr.contains("secret"));
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.incoming().map_while(Result::ok).count(), 1);

    let notes = dir.exec("readelf", "-n hot_lines").ok();
    let id = &notes.split_once("Build ID: ").unwrap().1[..40];
    dir.compile("split.c", "-g");
    dir.write(&format!("root/buildid/{id}/debuginfo"), dir.read("split"));
    let url = format!("file://{}", dir.path("root").display());
    let run = at_home(&dir, dir.command(SIMPLEPERF, "report"), &url);
    assert_has!(run.stderr, "what it sent is not an ELF file with build id");
    assert_eq!(dir.list(&format!(".cache/debuginfod_client/{id}")), "");
}

#[test]
fn linux_perfs_cache_has_a_binary_that_was_rebuilt() {
    require!(harness::perf_events());
    let (perf, dir) = (require!(tool("perf")), Scratch::new());
    dir.compile("split.c", "-g");
    at_home(
        &dir,
        dir.command(perf, "record -q -o perf.data --no-bpf-event -e cpu-clock:u ./split 10"),
        "",
    )
    .ok();
    std::fs::remove_file(dir.path("split")).unwrap();
    dir.compile("split.c", "-O1");
    let run = at_home(&dir, dir.command(SIMPLEPERF, "report"), "");
    assert!(!run.stderr.contains("/split"), "{}", run.stderr);
    assert_has!(run.ok(), " heavy\n");
}

#[test]
fn what_dwz_moved_is_found_in_both_forms_or_missed_aloud() {
    require!(harness::perf_events());
    let dwz = require!(tool("dwz"));
    let dir = Scratch::new();
    let built = std::fs::read(dir.compile("hot_lines.c", "-O1 -gdwarf-5")).unwrap();
    dir.record("-e cpu-clock:u -f 2000 ./hot_lines");
    for form in ["", "--dwarf-5"] {
        ["hot_lines", "twin"].iter().for_each(|name| drop(dir.write(name, &built)));
        dir.exec(&dwz, &format!("{form} -m shared.debug hot_lines twin")).ok();
        assert!(dir.report("--inline").own("spin") > 50.0, "{form}");
        dir.write("elsewhere/renamed", dir.read("shared.debug"));
        dir.write("shared.debug", &built);
        assert_has!(dir.run("report --inline").stderr, "which dwz moved to shared.debug");
        assert!(dir.report("--inline --symdir elsewhere").own("spin") > 50.0, "{form}");
    }
}

#[test]
fn a_missing_dwo_file_is_told_once() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    dir.compile("hot_lines.c", "-O1 -g -gsplit-dwarf");
    dir.record("-e cpu-clock:u -f 2000 ./hot_lines");
    let complaints =
        || dir.run("report --inline").stderr.matches("hot_lines.dwo is missing").count();
    assert_eq!(complaints(), 0);
    dir.exec("sh", "-c 'rm *.dwo'").ok();
    assert_eq!(complaints(), 1);
}
