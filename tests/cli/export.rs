//! `export`, and the options that it shares with the other views.

use crate::harness::by_name::ByName;
use crate::harness::{Scratch, Skip, tool};
use crate::{assert_has, require};

const HOSTILE: &str = "</script><img src=x onerror=alert(1)>]]>&\"\n;";

fn small() -> ByName {
    let mut recording = ByName::new(&["cpu-clock"], "/app/libapp.so");
    recording.samples(3, 10, &["main", "parse"]).samples(1, 5, &["main", "parse", "?"]);
    recording.thread(101, "pool-1").samples(2, 7, &["start", "work"]);
    recording.thread(102, "pool-2").samples(1, 1, &["start", "work"]);
    recording
}

fn scratch_with(recording: &ByName) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("perf.data", recording.bytes());
    scratch
}

fn folded(scratch: &Scratch, flags: &str) -> String {
    scratch.ok(&format!("export --format folded {flags}"))
}

/// Runs a Python expression on the JSON file `name`, which it knows as `it`.
fn query_json(scratch: &Scratch, name: &str, expression: &str) -> Result<String, Skip> {
    scratch.write(
        "query.py",
        format!("import json\nit = json.load(open({name:?}))\nprint({expression})"),
    );
    Ok(scratch.exec(tool("python3")?, "query.py").ok().trim().to_owned())
}

#[test]
fn folded_stacks_end_in_the_sampled_function() {
    let scratch = scratch_with(&small());
    let all =
        "app;main;parse 30\napp;main;parse;unknown 5\npool-1;start;work 14\npool-2;start;work 1\n";
    assert_eq!(folded(&scratch, ""), all);
    assert_has!(
        folded(&scratch, "--addrs --show-tid"),
        "app-100/100;main;parse;libapp.so[+f04] 5\n"
    );
}

#[test]
fn stacks_and_threads_can_be_reshaped() {
    let scratch = scratch_with(&small());
    assert_eq!(
        folded(&scratch, "--aggregate-threads pool-. ap --exclude-tid 100"),
        "pool-.;start;work 15\n"
    );
    assert_has!(folded(&scratch, "--aggregate-threads ap"), "app;main");
    assert_eq!(folded(&scratch, "--remove_method ars unknown start work"), "app;main 35\n");
    assert_eq!(
        folded(&scratch, "--record_file perf.data --tid 101 102 --comm 2"),
        "pool-2;start;work 1\n"
    );
}

#[test]
fn several_inputs_add_up_by_name() {
    let scratch = scratch_with(&small());
    let mut other = ByName::new(&["cpu-clock"], "/app/libapp.so");
    other.samples(1, 1, &["init"]).samples(1, 100, &["main", "parse"]);
    scratch.write("other.data", other.bytes());
    for flags in ["-i perf.data other.data", "-i other.data -i perf.data"] {
        assert_has!(folded(&scratch, flags), "app;init 1\napp;main;parse 130\n");
    }
}

#[test]
fn events_are_never_added_together() {
    let mut recording = ByName::new(&["held-bytes", "held-count"], "/app/libapp.so");
    recording.samples(1, 3 << 20, &["grow"]).event = 1;
    let scratch = scratch_with(recording.samples(1, 2, &["grow"]));
    let run = scratch.run("export --format folded");
    assert_has!(run.stderr, "showing held-bytes and not held-count");
    assert_eq!(run.ok(), "app;grow 3145728\n");
    assert_eq!(folded(&scratch, "--event-filter held-count"), "app;grow 2\n");
    assert_has!(scratch.ok("export --format flamegraph"), "held-bytes: 3.00 MiB");
    assert_has!(
        scratch.fails("export -o x.svg --event-filter held"),
        "it has held-bytes, held-count"
    );
}

#[test]
fn a_wait_lasts_until_its_thread_runs_again() {
    let mut recording = ByName::new(&["cpu-clock", "sched:sched_switch"], "/app/libapp.so");
    recording.samples(1, 250, &["run"]).event = 1;
    recording.samples(1, 1, &["sleep"]).time += 4999;
    recording.switch_in();
    recording.time += 70_000;
    // Without a switch record, the next sample ends the wait, even if a filter drops that one.
    recording.samples(1, 1, &["read"]).time += 999;
    (recording.event, recording.cpu) = (0, 1);
    recording.samples(9, 250, &["run"]).cpu = 0;
    let scratch = scratch_with(recording.samples(1, 250, &["run"]));

    let (waits, runs) = ("app;read 1000\napp;sleep 5000\n", "app;run 2750\n");
    assert_eq!(folded(&scratch, ""), "app;read 1000\napp;run 2750\napp;sleep 5000\n");
    assert_eq!(folded(&scratch, "--trace-offcpu on-cpu"), runs);
    assert_eq!(folded(&scratch, "--trace-offcpu off-cpu --cpu 0"), waits);
    assert_eq!(folded(&scratch, "--trace-offcpu on-off-cpu --event-filter cpu-clock"), runs);
    assert_eq!(
        folded(&scratch, "--trace-offcpu on-off-cpu --event-filter sched:sched_switch"),
        waits
    );
}

#[test]
fn perf_script_has_run_time_addresses() {
    let text =
        scratch_with(&small()).ok("export --format perf-script --header --remove-method parse");
    let start = "# ========\n# cmdline : \n# arch : aarch64\n# clockid : monotonic\n# trace_offcpu : false\n\
        # event_type_info : cpu-clock,1,0\n# ========\n#\n\
        app\t100/100 [000] 1.000000: 10 cpu-clock:\n\t        70000108 main (/app/libapp.so)\n\n";
    assert_eq!(&text[..start.len()], start);
}

#[test]
fn gecko_drops_short_runs_of_broken_stacks() {
    let mut recording = ByName::new(&["cpu-clock"], "/apex/libc.so");
    recording.samples(1, 1, &["__libc_init", "f"]).samples(3, 1, &["f"]);
    recording.samples(1, 1, &["__libc_init", "f"]).cpu = 5;
    let scratch = scratch_with(recording.samples(4, 1, &["f"]));
    let tracks = "[(t['name'], [s[0] for s in t['samples']['data']]) for t in it['threads']]";
    scratch.ok("export -o a.json");
    assert_eq!(require!(query_json(&scratch, "a.json", tracks)), "[('app', [1, 1, 2, 2, 2, 2])]");
    scratch.ok("export -o a.json --percpu-samples --remove-gaps 0");
    let by_cpu = "[('Cpu 0', [2, 3, 3, 3, 2]), ('Cpu 5', [1, 1, 1, 1])]";
    assert_eq!(require!(query_json(&scratch, "a.json", tracks)), by_cpu);
}

#[test]
fn names_stay_text_in_every_format() {
    let mut recording = ByName::new(&["cpu-clock"], "/app/libapp.so");
    let scratch = scratch_with(recording.thread(100, b"cut\xe7\xba").samples(1, 1, &[HOSTILE]));
    assert_eq!(folded(&scratch, "").split([';', '\n']).count(), 3);
    assert_eq!(scratch.ok("export --format perf-script").lines().count(), 3);
    scratch.ok("export -o a.jsonl");
    let name = require!(query_json(&scratch, "a.jsonl", "it['stack'][0]['function']"));
    assert_eq!(name, HOSTILE);
    scratch.ok("export -o a.json --remove-gaps 0");
    assert_has!(
        require!(query_json(&scratch, "a.json", "it['threads'][0]['stringTable'][0]")),
        HOSTILE
    );
}

#[test]
fn mistakes_are_explained_and_lose_nothing() {
    let scratch = scratch_with(&small());
    scratch.write("old.svg", "old");
    for (flags, complaint) in [
        ("", "choose a --format"),
        ("-o old.svg --jit", "--jit is only for --format folded"),
        ("-o old.svg -i perf.data missing.data", "cannot read missing.data"),
        ("-o old.svg --pid 7", "no samples"),
        ("-o old.svg --trace-offcpu on-cpu", "needs a recording made with --trace-offcpu"),
        ("-o old.svg --aggregate-threads a)(b", "bad regular expression"),
        ("-o perf.data --format folded", "would replace the input"),
    ] {
        assert_has!(scratch.fails(&format!("export {flags}")), complaint);
    }
    assert_eq!(scratch.read("old.svg"), b"old");
}

/// Keeps two exports waiting for their input until the later one, on a terminal, shows progress.
#[cfg(unix)]
const SLOW_INPUT: &str = "import os, pty, subprocess as sp, sys
screen, terminal = pty.openpty()
def start(stderr):
    command = [sys.argv[1], 'export', '--format', 'folded', '-i', '-']
    return sp.Popen(command, stdin=sp.PIPE, stdout=sp.PIPE, stderr=stderr, env={})
piped, shown = start(sp.PIPE), start(terminal)
print(os.read(screen, 21).decode())
data = open('perf.data', 'rb').read()
print(len(shown.communicate(data)[0].splitlines()), piped.communicate(data)[1])";

#[cfg(unix)]
#[test]
fn only_a_terminal_sees_progress() {
    let scratch = scratch_with(&small());
    scratch.write("slow.py", SLOW_INPUT);
    let line = format!("60 python3 slow.py '{}'", crate::harness::SIMPLEPERF);
    require!(tool("python3"));
    assert_eq!(
        scratch.exec(require!(tool("timeout")), &line).ok(),
        "Reading -: 0 samples,\n4 b''\n"
    );
}

#[test]
fn a_bottom_up_graph_begins_at_the_sampled_functions() {
    let svg =
        scratch_with(&small()).ok("export --format flamegraph --bottom-up --percent-limit 20");
    let names = svg.lines().filter_map(|line| line.split_once("><title>")?.1.split_once("&#10;"));
    let names: Vec<&str> = names.map(|(name, _)| name).collect();
    assert_eq!(names, ["all", "parse", "main", "app", "work", "start", "pool-1"]);
}

/// Other programs read what we write about a real one, and find the totals of `report`.
#[cfg(perf_events)]
mod with_other_tools {
    use super::*;
    use crate::harness::perf_events;

    const STAGES: [&str; 3] = ["parse", "encode", "store"];

    struct Recorded {
        scratch: Scratch,
        samples: u64,
        total: u64,
        /// The time in each of [`STAGES`].
        stages: [u64; 3],
    }

    fn record() -> Result<Recorded, Skip> {
        perf_events()?;
        let scratch = Scratch::new();
        scratch.compile("three_stages.c", "-g -Wl,--build-id");
        scratch.ok("record -e cpu-clock:u -g ./three_stages");
        let report = scratch.ok("report --sort symbol --raw-period");
        let fact = |title| {
            report.lines().find_map(|line| line.strip_prefix(title)).unwrap().parse().unwrap()
        };
        let (samples, total) = (fact("Samples: "), fact("Event count: "));
        Ok(Recorded {
            samples,
            total,
            stages: STAGES.map(|name| first_number(&report, name)),
            scratch,
        })
    }

    /// The number that begins the line that ends in `name`.
    fn first_number(text: &str, name: &str) -> u64 {
        let line = text.lines().find(|line| line.ends_with(&format!(" {name}")));
        let mut digits = line.expect(text).trim_start().split(|c: char| !c.is_ascii_digit());
        digits.next().unwrap().parse().unwrap()
    }

    #[test]
    fn pprof_shows_the_same_totals() {
        let go = require!(tool("go"));
        let Recorded { scratch, total, stages, .. } = require!(record());
        scratch.ok("export -o cpu.pb.gz");
        let pprof = |flags| {
            scratch
                .exec(&go, &format!("tool pprof -symbolize=none -unit=ns {flags} cpu.pb.gz"))
                .ok()
        };
        let top = pprof("-top -noinlines");
        assert_has!(top, format!("of {total}ns total"));
        assert_eq!(STAGES.map(|name| first_number(&top, name)), stages);
        assert_has!(pprof("-top"), "churn (inline)");
        assert_has!(pprof("-top -lines -noinlines"), "three_stages.c:14");
        assert_has!(pprof("-top -tagfocus=thread=three_stages -noinlines"), " encode");
        let notes = scratch.exec(require!(tool("readelf")), "-n three_stages").ok();
        let build_id =
            notes.lines().find_map(|line| line.trim().strip_prefix("Build ID: ")).unwrap();
        assert_has!(pprof("-raw"), format!("three_stages {build_id} [FN][FL][LN][IN]"));
    }

    #[test]
    fn duckdb_gets_the_same_totals() {
        let duckdb = require!(tool("duckdb"));
        let Recorded { scratch, samples, total, stages } = require!(record());
        scratch.ok("export -o samples.jsonl.gz");
        let query = |sql: &str| {
            let mut command = scratch.command(&duckdb, "-list -noheader -separator ' ' -c");
            crate::harness::Run::from(command.arg(sql).output().unwrap()).ok()
        };
        assert_eq!(
            query("SELECT count(*), sum(weight) FROM 'samples.jsonl.gz'"),
            format!("{samples} {total}\n")
        );
        let rows =
            query("SELECT sum(weight), stack[1].function FROM 'samples.jsonl.gz' GROUP BY ALL");
        assert_eq!(STAGES.map(|name| first_number(&rows, name)), stages);
    }

    #[test]
    fn samply_imports_a_recording() {
        let samply = require!(tool("samply"));
        let Recorded { scratch, samples, .. } = require!(record());
        scratch.exec(samply, "import perf.data --save-only -o samply.json").ok();
        let count = "sum(t['samples']['length'] for t in it['threads'])";
        assert_eq!(require!(query_json(&scratch, "samply.json", count)), samples.to_string());
        assert_has!(require!(query_json(&scratch, "samply.json", "it['libs']")), "three_stages");
    }

    #[test]
    fn binary_cache_is_searched_unasked() {
        let Recorded { scratch, .. } = require!(record());
        let program = scratch.read("three_stages");
        std::fs::remove_file(scratch.path("three_stages")).unwrap();
        assert!(!folded(&scratch, "--inline").contains("churn"));
        scratch.write(&format!("binary_cache{}", scratch.path("three_stages").display()), program);
        assert_has!(folded(&scratch, "--inline"), ";main;encode;churn ");
    }
}
