//! `diff` on the results of `stat`.

use crate::assert_has;
use crate::harness::Scratch;

/// As upstream writes it, with `--per-thread`.
fn csv(instructions: u64) -> String {
    format!(
        "Performance counter statistics,\napp,7,7,{instructions},instructions,1.2,G/sec,\n\
         12,7,8,1000000000,instructions,1.2,G/sec,\napp,7,7,500.000000(ms),task-clock,1.0,cpus used,\n\
         Total test time,0.500000,seconds,\n"
    )
}

#[test]
fn instructions_gate_a_build() {
    let dir = Scratch::new();
    dir.write("base", csv(1_000_000_000));
    dir.write(
        "same",
        format!("\u{feff}the program's output\n{}", csv(1_010_000_000).replace('\n', "\r\n")),
    );
    dir.write("more", csv(1_100_000_000));
    assert_has!(dir.ok("diff base same --fail-above 1"), "+0.50%");
    let run = dir.run("diff base more --fail-above 1");
    assert_eq!(run.code, Some(2));
    assert_has!(run.stderr, "instructions grew from 2.00 G events to 2.10 G events, by 5.00%");
    dir.ok("diff base more --fail-above 1 --event-filter task-clock");
    dir.ok("diff more base --fail-above 1");
}

#[test]
fn what_is_no_single_whole_result_is_refused() {
    let dir = Scratch::new();
    dir.write("base", csv(1));
    for (text, reason) in [
        (csv(1) + &csv(2), "several results"),
        (csv(1).replace("Total test time,0.500000,seconds,\n", ""), "it ends before"),
        (csv(1) + "Mean of,3,runs,0.1,seconds stddev,\n", "lacks its stddev"),
        (csv(1).replace(',', ";"), "has no count"),
        (csv(1).replace("instructions", "cpu-cycles"), "new has no count of instructions"),
    ] {
        dir.write("new", text);
        assert_has!(dir.fails("diff base new"), reason);
    }
    assert_has!(dir.fails("diff base base --comms app"), "does not apply");
}

#[cfg(perf_events)]
#[test]
fn the_csv_and_json_of_repeated_runs_bring_their_spread() {
    crate::require!(crate::harness::perf_events());
    let dir = Scratch::new();
    dir.ok("stat -r 4 -e page-faults:u --csv -o base env true");
    dir.ok("stat -r 3 -e page-faults:u --json -o new env env env env env env true");
    let run = dir.run("diff base new --fail-above 50");
    assert_eq!(run.code, Some(2), "{}{}", run.stdout, run.stderr);
    assert_has!(run.stdout, "runs: 4 against 3");
    dir.ok("diff base base --fail-above 0");
}
