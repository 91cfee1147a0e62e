//! Tables, messages and help: for a person in a window, and unchanged for anyone else.

use super::long_names;
use crate::harness::load::Tmux;
use crate::harness::{self, Scratch};
use crate::{assert_has, require};

#[test]
fn tables_fit_the_window_and_tell_overloads_apart() {
    let dir = Scratch::new();
    let tmux = require!(Tmux::sized(&dir, 80, 24));
    long_names(&dir);
    let lines = [
        "report --percent-limit 1",
        "report --percent-limit 1 -g --sort dso,symbol",
        "diff perf.data perf.data --percent-limit 1",
        "report -i missing",
    ];
    let text =
        lines.map(|line| format!("$ simpleperf {line}\n{}\n", tmux.output(&format!("$S {line}"))));
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true, snapshot_path => "../snapshots"}, {
        insta::assert_snapshot!("terminal", text.concat());
    });

    for (line, has_colour) in [("", true), ("NO_COLOR=1", false)] {
        tmux.output(&format!("{line} $S report --percent-limit 1"));
        assert_eq!(tmux.run("capture-pane -p -e").contains('\x1b'), has_colour);
    }
    tmux.output("$S report -o file");
    assert_eq!(dir.read("file"), dir.ok("report").as_bytes());
}

#[test]
fn a_terminal_without_a_window_gets_what_a_pipe_does() {
    let dir = Scratch::new();
    let tmux = require!(Tmux::sized(&dir, 400, 24));
    long_names(&dir);
    let table = dir.ok("report --percent-limit 1");
    assert_eq!(tmux.output("TERM=dumb $S report --percent-limit 1"), table);
    // As under `adb shell -tt` in a script.
    assert_eq!(tmux.output("stty rows 0 cols 0; $S report --percent-limit 1"), table);
    assert_eq!(tmux.output("$S report -i missing"), dir.fails("report -i missing"));
}

#[test]
fn only_what_is_longer_than_the_window_is_paged() {
    let dir = Scratch::new();
    let tmux = require!(Tmux::sized(&dir, 80, 24));
    long_names(&dir);
    dir.write("pager", "echo paged with $LESS; head -8");
    tmux.enter(r#"export PAGER="sh pager""#);
    assert!(!tmux.output("$S report --percent-limit 1").contains("paged"));
    let paged = tmux.output("$S dump; echo code $?");
    assert!(paged.starts_with("paged with -FRX\n") && paged.ends_with("\ncode 0\n"), "{paged}");
    assert_has!(tmux.output("$S report"), "60.00%");
    for line in ["PAGER= $S report", "PAGER=missing $S report", "$S report </dev/null"] {
        assert_has!(tmux.output(line), "cold_99");
    }
}

#[test]
fn help_wraps_and_begins_with_five_subcommands() {
    let dir = Scratch::new();
    let tmux = require!(Tmux::sized(&dir, 60, 250));
    let help = tmux.output("$S help");
    let first = help.split_once("Start with:\n").unwrap().1.split_once("\n\n").unwrap().0;
    let names =
        first.lines().filter_map(|line| line[2..].split(' ').next()).filter(|it| !it.is_empty());
    assert_eq!(Vec::from_iter(names), ["record", "browse", "report", "stat", "top"]);
    for line in ["$S help", "$S help merge"] {
        let shown = tmux.output(line);
        // This joins the lines that the terminal itself had to break.
        assert!(
            tmux.run("capture-pane -p -J").lines().all(|it| it.trim_end().len() <= 60),
            "{shown}"
        );
    }
    assert!(dir.ok("help record").lines().any(|line| line.len() > 120));
}

#[test]
fn record_shows_its_progress_below_the_commands_output() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    let tmux = require!(Tmux::sized(&dir, 100, 12));
    dir.write("talk", "read line; seq 1 30; printf partial; read line; echo");
    tmux.enter("$S record -e cpu-clock:u -o my.data sh talk");
    tmux.wait_for(" samples, 0 lost.");
    tmux.press("Enter");
    let screen = tmux.wait_for("partial");
    assert_has!(screen, "28\n29\n30\npartial\nRecording: ");
    tmux.press("Enter");
    let screen = tmux.wait_for("Next: simpleperf browse my.data");
    assert_has!(screen, "\nSamples recorded: ");
    assert_has!(screen, "\nWrote my.data, ");
    assert!(!screen.contains("Recording: "), "{screen}");
    assert_eq!(tmux.run("display -p #{scroll_region_lower}").trim(), "11");
    assert!(!dir.run("record -e cpu-clock:u true").stderr.contains("Next"));
}
