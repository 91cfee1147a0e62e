//! What people who come from Linux perf type, and telling the processes of a build apart.

use super::long_names;
use crate::harness::load::Tmux;
use crate::harness::made_up::{ELF, MadeUp};
use crate::harness::{self, Scratch};
use crate::{assert_has, require};

#[test]
fn the_spellings_of_linux_perf_mean_the_same() {
    let dir = Scratch::new();
    long_names(&dir);
    for (theirs, ours) in [
        ("script", "export --format perf-script"),
        ("report --stdio -s dso,sym", "report --sort dso,symbol"),
        ("report --children --no-children", "report"),
        ("report --no-children --children", "report --children"),
    ] {
        assert_eq!(dir.ok(theirs), dir.ok(ours), "{theirs}");
    }
    assert_eq!(dir.ok("report -q -s pid"), "100.00%   10\n");
    let run = dir.run("report -q --symbols none");
    assert!(run.stderr.is_empty() && !dir.run("report --symbols none").stderr.is_empty());
}

#[test]
fn without_children_a_graph_has_the_callers_of_a_rows_own_samples() {
    let dir = Scratch::new();
    let mut file = MadeUp::new("app");
    file.library(0x1000, "/lib.so", ELF, &["leaf", "middle", "main", "other"]);
    file.sample(6, &[0x1010, 0x1110, 0x1210])
        .sample(1, &[0x1110, 0x1210])
        .sample(3, &[0x1110, 0x1310]);
    dir.write("perf.data", file.bytes());
    let report = dir.ok("report -q --no-children -g -s sym");
    let words = report.split([' ', '\n', '|', '-']).filter(|it| !it.is_empty());
    let expected = "60.00% leaf leaf middle main 40.00% middle middle 75.00% other 25.00% main";
    assert_eq!(Vec::from_iter(words).join(" "), expected);
}

#[test]
fn the_highest_rate_is_the_kernels_limit() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    let limit = || std::fs::read_to_string("/proc/sys/kernel/perf_event_max_sample_rate").unwrap();
    let before = limit();
    let run = dir.run("record -q -F max -e cpu-clock:u true");
    assert_eq!((run.code, &*run.stderr), (Some(0), ""));
    let dump = dir.ok("dump");
    // The kernel lowers it when sampling takes too long.
    assert!(
        [before, limit()].iter().any(|it| dump.contains(&format!("sample_freq {}", it.trim()))),
        "{dump}"
    );
}

#[test]
fn runs_of_a_program_are_told_apart_by_command_line_and_summed_by_name() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    dir.compile("changing_load.c", "");
    dir.write("build", "./changing_load burn 900 & ./changing_load burn 901 & wait");
    dir.ok("record --cmdlines -e cpu-clock:u -f 500 sh build");
    let samples = |keys: &str, name: &str| -> u64 {
        let report = dir.ok(&format!("report -n -s {keys}"));
        let row = report.lines().find(|line| line.ends_with(&format!("  {name}"))).expect(&report);
        row.split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    let runs = [900, 901].map(|it| samples("cmdline", &format!("./changing_load burn {it}")));
    assert!(runs.iter().all(|&it| it > 100), "{runs:?}");
    assert_eq!(samples("program", "changing_load"), runs[0] + runs[1]);

    let tmux = require!(Tmux::start(&dir));
    tmux.enter("$S browse");
    tmux.wait_for("q quit");
    tmux.press("5");
    tmux.wait_for("changing_load … 901");

    dir.ok("record -e cpu-clock:u sh -c 'sleep 0.31'");
    assert_has!(dir.fails("report -s cmdline"), "record with --cmdlines");
}
