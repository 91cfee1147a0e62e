//! `top` and `monitor`, on processes of our own.

use std::io::{BufRead, BufReader};

use crate::harness::load::{self, Tmux};
use crate::harness::{self, Background, SIMPLEPERF, Scratch};
use crate::{assert_has, require};

/// The percentages in the row of the function `name`.
fn shares(table: &str, name: &str) -> Vec<f64> {
    let row = table.lines().find(|line| line.contains('%') && line.split(' ').any(|it| it == name));
    row.into_iter()
        .flat_map(|row| row.split(' '))
        .filter_map(|it| it.strip_suffix('%')?.parse().ok())
        .collect()
}

fn share(table: &str, name: &str) -> f64 {
    shares(table, name).first().copied().unwrap_or(0.0)
}

fn shows_split(table: &str, more: &str, less: &str) -> bool {
    (share(table, more) - 75.0).abs() < 4.0 && (share(table, less) - 25.0).abs() < 4.0
}

#[test(alone)]
fn top_shows_the_split_follows_the_load_and_obeys_keys() {
    require!(harness::perf_events());
    let scratch = Scratch::new();
    let tmux = require!(Tmux::start(&scratch));
    let load = load::start(&scratch, "40");
    tmux.enter(&format!("$S top -g -K -e cpu-clock -f 1000 -d 1 -p {}", load.pid()));
    tmux.wait_until(|screen| shows_split(screen, "first", "second"));
    load.signal("USR1");
    tmux.wait_until(|screen| shows_split(screen, "second", "first"));

    tmux.press("Down Enter");
    tmux.wait_until(|screen| screen.contains("Called by") && share(screen, "both") > 20.0);
    tmux.press("Escape / SECO Enter");
    tmux.wait_until(|screen| share(screen, "second") > 60.0 && !screen.contains("first"));
    tmux.press("Escape");
    tmux.wait_for(" first ");
    tmux.press("c");
    tmux.wait_until(|screen| {
        screen.contains("↓Total") && shares(screen, "main").last() > Some(&95.0)
    });
    tmux.press("c s");
    tmux.wait_for(&format!("changing_load  {}", load.pid()));
    tmux.press("4");
    tmux.wait_for("▏both");
    tmux.press("Space");
    tmux.wait_for("[held]");
    tmux.press("q");
    tmux.wait_for("ready:");
}

#[test]
fn top_restores_the_terminal_on_every_way_out() {
    require!(harness::perf_events());
    let scratch = Scratch::new();
    let tmux = require!(Tmux::start(&scratch));
    let load = load::start(&scratch, "1");
    let pid = load.pid();
    scratch.write("top", format!("echo $$ >pid; exec $S top -e cpu-clock -p {pid}"));
    tmux.enter("stty -g >before");
    let kill =
        |signal, pid: &str| _ = scratch.exec("sh", &format!("-c 'kill -{signal} {pid}'")).ok();
    for way in ["C-z", "q", "C-c", "TERM", "HUP", "QUIT", "end of the target"] {
        tmux.enter(if way == "q" { "fg" } else { "sh top" });
        tmux.wait_for("q quit");
        assert!(!tmux.is_restored());
        match way {
            "C-z" | "q" | "C-c" => tmux.press(way),
            "TERM" | "HUP" | "QUIT" => kill(way, "$(cat pid)"),
            _ => kill("KILL", &pid.to_string()),
        }
        tmux.wait_for("ready:");
        tmux.enter(&format!("stty -g | cmp - before; echo {way} gave $?"));
        tmux.wait_for(&format!("{way} gave 0"));
        assert!(tmux.is_restored(), "{way}");
    }
}

#[test]
fn top_prints_plain_snapshots_to_a_pipe() {
    require!(harness::perf_events());
    let scratch = Scratch::new();
    scratch.compile("changing_load.c", "");
    let whole = scratch.ok("top -K -e cpu-clock -d 1000 -E 2 ./changing_load burn 700");
    assert!(shows_split(&whole, "first", "second"), "{whole}");
    assert_eq!(whole.lines().count(), 5, "{whole}");
    let several = scratch.ok("top -U -e cpu-clock -d 0.1 ./changing_load burn 500");
    assert!(several.matches("Event: cpu-clock").count() > 1, "{several}");
    assert!(!several.contains("first") && !several.contains('\x1b'), "{several}");
    assert_has!(scratch.fails("top --children true"), "needs -g");
    assert_has!(scratch.fails("top -k missing true"), "missing");
}

#[test]
fn the_memory_of_top_does_not_grow_with_samples() {
    require!(harness::perf_events());
    let scratch = Scratch::new();
    let load = load::start(&scratch, "30");
    let line = format!("top --call-graph fp -e cpu-clock:u -f 20000 -d 0.2 -p {}", load.pid());
    let mut top = Background::spawn(scratch.command(SIMPLEPERF, &line));
    let mut lines = BufReader::new(top.0.stdout.take().unwrap()).lines();
    let mut heap_kib_after = |mut samples: i64| {
        while samples > 0 {
            let line = lines.next().unwrap().unwrap();
            let count = line.split_once("Samples: ").and_then(|it| it.1.split(' ').next());
            samples -= count.map_or(0, |count| count.parse().unwrap());
        }
        top.private_kilobytes()
    };
    // A stall fills the queue for a moment, but a leak shows in every stretch.
    let sizes = [5_000, 15_000, 15_000, 15_000].map(&mut heap_kib_after);
    assert!(sizes.windows(2).any(|pair| pair[1] - pair[0] < 60), "{sizes:?}");
}

#[test]
fn monitor_prints_each_sample_under_its_own_event() {
    require!(harness::root());
    let scratch = Scratch::new();
    scratch.compile("known_counts.c", "");
    let run = scratch.run(
        "monitor -g -e page-faults -c 1 -e syscalls:sys_enter_getppid ./known_counts calls 25",
    );
    let samples = run.stdout.matches("sample name=").count();
    assert_has!(run.stderr, format!("Processed samples: {samples}\n"));
    let text = run.ok();
    assert_eq!(text.matches("sample name=syscalls:sys_enter_getppid ip=0x").count(), 25);
    assert_has!(text, "sample name=page-faults ip=0x");
    let form = r"(?m)^sample name=\S+ ip=0x[0-9a-f]+ symbol=\S+ \(.+\[\+[0-9a-f]+\]\) pid=\d+ tid=\d+ cpu=\d+$";
    assert_eq!(regex::Regex::new(form).unwrap().find_iter(&text).count(), samples);
    assert!(text.matches("\nsample callchain main (").count() >= 25, "{text}");
}

#[test]
fn monitor_filters_and_ends_with_its_reader() {
    require!(harness::perf_events());
    let scratch = Scratch::new();
    assert_has!(scratch.fails("monitor true"), "No event to record");
    assert_has!(scratch.fails("monitor -e cpu-clock"), "No threads to monitor");
    let load = load::start(&scratch, "10");
    let line = format!("monitor -e cpu-clock -f 200 -p {}", load.pid());
    assert_eq!(scratch.ok(&format!("{line} --duration 0.5 --exclude-thread-name changing")), "");
    let first = scratch.exec("sh", &format!("-c '{SIMPLEPERF} {line} | head -1'")).ok();
    assert_has!(first, format!(" pid={0} tid={0} ", load.pid()));
}
