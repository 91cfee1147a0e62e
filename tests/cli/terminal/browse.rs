//! `browse`, by its keys. Each of its screens has a snapshot beside its code.

use regex::Regex;

use super::long_names;
use crate::harness::load::Tmux;
use crate::harness::made_up::{ELF, MadeUp, padded, words};
use crate::harness::{self, Scratch};
use crate::{assert_has, require};

/// The self and total shares in each row of a screen, and the word after them.
fn rows(screen: &str) -> Vec<[&str; 3]> {
    let row = Regex::new(r"(?m)^ *([\d.]+%) +([\d.]+%) +(\S+)").unwrap();
    row.captures_iter(screen).map(|it| it.extract().1).collect()
}

/// Asserts that `screen` has rows, and that each is one of `report`'s with `options`.
#[track_caller]
fn assert_agrees(screen: &str, dir: &Scratch, options: &str) {
    let report = dir.ok(&format!("report --children --sort symbol,dso {options}"));
    assert!(!rows(screen).is_empty(), "{screen}");
    for [own, total, name] in rows(screen) {
        assert!(rows(&report).contains(&[total, own, name]), "{screen}\n{report}");
    }
}

#[test]
fn keys_lead_to_the_hottest_source_line_with_the_figures_of_report() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    let tmux = require!(Tmux::sized(&dir, 80, 24));
    dir.write("words.c", include_str!("../../../examples/words.c"));
    dir.exec("cc", "-O2 -g words.c -o words").ok();
    dir.ok("record -g -e cpu-clock:u ./words");
    tmux.enter("$S browse");
    let functions = tmux.wait_for("q quit");
    assert_agrees(&functions, &dir, "");

    tmux.press("/ add_w Enter Enter");
    assert_has!(tmux.wait_for("Called by"), "main");
    tmux.press("a");
    let lines = dir.ok("report --children --sort srcline --symbols add_word");
    let hottest =
        rows(&lines).into_iter().max_by(|a, b| (a[1].len(), a[1]).cmp(&(b[1].len(), b[1])));
    let [total, own, place] = hottest.unwrap();
    let source =
        tmux.wait_until(|screen| screen.contains("Source of add_word") && screen.contains(place));
    let number = place.rsplit(':').next().unwrap();
    assert!(rows(&source).contains(&[own, total, number]), "{source}\n{lines}");
    assert_has!(source, "while (table[slot].count");

    tmux.press("a");
    assert!(!rows(&tmux.wait_for("assembly, 0x")).is_empty());
    tmux.press("q");
    tmux.wait_for("ready:");
}

#[test]
fn a_section_narrows_as_report_does_and_escape_widens() {
    require!(harness::root());
    let dir = Scratch::new();
    let tmux = require!(Tmux::sized(&dir, 80, 24));
    dir.compile("changing_load.c", "");
    dir.ok("record -g -e cpu-clock:u --section-function second ./changing_load burn 300");
    tmux.enter("$S browse perf.data");
    tmux.wait_for("q quit");
    tmux.press("7");
    tmux.wait_for("Slowest");
    tmux.press("Enter");
    let inside =
        tmux.wait_until(|screen| screen.contains("› second") && screen.contains("Enter callers"));
    assert_agrees(&inside, &dir, "--section second");
    assert_eq!(rows(&inside)[0][2], "second");
    tmux.press("BSpace 1");
    assert_agrees(
        &tmux.wait_until(|screen| screen.contains(" first ") && !screen.contains('›')),
        &dir,
        "",
    );
}

#[test]
fn sections_are_listed_by_name_and_one_key_narrows_to_the_slowest() {
    const MS: u64 = 1_000_000;
    let dir = Scratch::new();
    let tmux = require!(Tmux::sized(&dir, 80, 24));
    let mut file = MadeUp::new("app");
    file.meta("sections", "true").library(0x1000, "/lib.so", ELF, &["quick", "slow"]);
    for (title, start, end, address) in
        [("frame 1", 1, 3, 0x1010), ("frame 2", 4, 12, 0x1110), ("load", 13, 14, 0x1010)]
    {
        file.time = start * MS + 1;
        let fields = words(&[end * MS, start * MS, 10 << 32 | 10]);
        file.sample(1, &[address]).record(
            65,
            0,
            &[b"sect\0\0\0\0", &fields[..], &padded(title, 8)].concat(),
        );
    }
    dir.write("perf.data", file.bytes());
    tmux.enter("$S browse");
    tmux.wait_for("q quit");
    tmux.press("7");
    let table = "  Count      Total       Mean    Slowest  Section
      2   10.00 ms    5.00 ms    8.00 ms  frame
      1    1.00 ms    1.00 ms    1.00 ms  load
";
    tmux.wait_for(table);
    tmux.press("w");
    let screen =
        tmux.wait_until(|it| it.contains("› slowest frame") && it.contains("Enter callers"));
    assert_eq!(rows(&screen), [["100.00%", "100.00%", "slow"]]);
}

#[test]
fn the_mouse_and_a_new_size_are_heeded_and_names_stay_text() {
    let dir = Scratch::new();
    let tmux = require!(Tmux::sized(&dir, 80, 24));
    let mut file = MadeUp::new("app");
    file.library(0x1000, "/lib.so", ELF, &["描画", "a\x1b[2J\nb"])
        .sample(3, &[0x1010])
        .sample(1, &[0x1110]);
    dir.write("perf.data", file.bytes());
    tmux.enter("NO_COLOR=1 $S browse");
    assert_eq!(
        rows(&tmux.wait_for("q quit")),
        [["75.00%", "75.00%", "描画"], ["25.00%", "25.00%", "a?[2J?b"]]
    );
    assert!(!tmux.run("capture-pane -p -e").contains("8;5;"));
    tmux.press("-l '\x1b[<0;48;2M'");
    tmux.wait_for("100.00%  app");
    tmux.run("resize-window -x 120 -y 10");
    tmux.wait_until(|screen| {
        screen.contains('━') && screen.lines().nth(9).is_some_and(|it| it.contains("q quit"))
    });
}

#[test]
fn the_terminal_is_restored_on_every_way_out() {
    let dir = Scratch::new();
    let tmux = require!(Tmux::start(&dir));
    long_names(&dir);
    dir.write("browse", "echo $$ >pid; exec $S browse");
    tmux.enter("stty -g >before");
    for way in ["C-z", "q", "C-c", "TERM", "HUP", "QUIT"] {
        tmux.enter(if way == "q" { "fg" } else { "sh browse" });
        tmux.wait_for("q quit");
        assert!(!tmux.is_restored());
        match way {
            "C-z" | "q" | "C-c" => tmux.press(way),
            _ => _ = dir.exec("sh", &format!("-c 'kill -{way} $(cat pid)'")).ok(),
        }
        tmux.wait_for("ready:");
        tmux.enter(&format!("stty -g | cmp - before; echo {way} gave $?"));
        tmux.wait_for(&format!("{way} gave 0"));
        assert!(tmux.is_restored(), "{way}");
    }
    tmux.enter("sh browse");
    tmux.wait_for("q quit");
    let pid = String::from_utf8(dir.read("pid")).unwrap();
    drop(tmux);
    harness::wait_until("it ends with its terminal", || harness::has_ended(&pid));
}

#[test]
fn what_cannot_be_browsed_is_refused() {
    let dir = Scratch::new();
    long_names(&dir);
    assert_has!(dir.fails("browse"), "needs a terminal");
    assert_has!(dir.fails("browse missing.data"), "missing.data");
    assert_has!(dir.fails("browse -"), "must be a file");
    assert_has!(dir.fails("browse --sort tid perf.data perf.data"), "cannot be matched by tid");
}
