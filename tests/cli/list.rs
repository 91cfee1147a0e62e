//! `list`.

use crate::harness::{self, Scratch};
use crate::stat::run_reference;
use crate::{assert_has, require};

/// Android Studio looks for `dwarf` and `trace-offcpu`.
#[test]
fn features_are_named_one_a_line() {
    let features = Scratch::new().ok("list --show-features");
    assert_eq!(features, "dwarf-based-call-graph\ntrace-offcpu\nset-clockid\n");
}

/// androidx.benchmark runs `list sw`.
#[test]
fn software_events_are_all_there() {
    require!(harness::perf_events());
    let expected = "List of software events:\n  alignment-faults\n  context-switches\n  cpu-clock\n  \
        cpu-migrations\n  emulation-faults\n  major-faults\n  minor-faults\n  page-faults\n  \
        task-clock\n\n";
    assert_eq!(Scratch::new().ok("list sw"), expected);
}

/// devlib takes the first word of each line for an event, and reads both streams as one.
#[test]
fn the_first_word_of_a_line_is_an_event_that_stat_takes() {
    require!(harness::perf_events());
    require!(harness::root());
    let scratch = Scratch::new();
    let run = scratch.run("list");
    assert_eq!((run.code, &*run.stderr), (Some(0), ""));
    assert_has!(run.stdout, "List of tracepoint events:\n");
    assert_has!(run.stdout, "\n  sched:sched_switch\n");
    let listed = scratch.ok("list hw sw cache");
    let events = listed.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for event in events.filter(|&word| word != "#") {
        assert_has!(scratch.ok(&format!("stat --csv -e {event} true")), format!(",{event},"));
    }
}

#[test]
fn an_unknown_category_is_answered_with_the_known_ones() {
    assert_has!(
        Scratch::new().fails("list hardware"),
        "cache, cs-etm, hw, pmu, raw, sw, tracepoint"
    );
}

#[test]
fn it_lists_what_the_reference_lists() {
    require!(harness::root());
    let reference = require!(harness::reference());
    let scratch = Scratch::new();
    // Other tests add and remove probes meanwhile.
    let settled = |text: String| {
        text.lines().filter(|line| !line.contains("probes:")).collect::<Vec<_>>().join("\n")
    };
    for line in ["list --show-features", "list sw hw cache pmu tracepoint"] {
        let ours = settled(scratch.ok(line));
        assert_eq!(ours, settled(run_reference(&scratch, &reference, line).ok()), "{line}");
    }
}
