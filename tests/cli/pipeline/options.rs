//! An option means the same in every view.

use super::{items, json, own_weights, weights, with};
use crate::assert_has;
use crate::harness::Scratch;
use crate::harness::by_name::ByName;
use crate::harness::made_up::{DEX, ELF};

fn program() -> Scratch {
    let mut file = ByName::new(&["cpu-clock"], "/app/libapp.so");
    file.samples(1, 1, &["main"]).samples(1, 79, &["main", "hot"]).samples(
        1,
        20,
        &["main", "cold"],
    );
    with(&file)
}

#[test]
fn children_is_a_share_of_all_samples_whichever_rows_are_chosen() {
    let dir = program();
    for (flags, main, cold) in [
        ("--symbols main", 100.0, 0.0),
        ("--symbols cold", 0.0, 20.0),
        ("--symbols main;cold", 100.0, 20.0),
        ("--symbols-matching ^[mc] --dsos /app/libapp.so", 100.0, 20.0),
    ] {
        let report = dir.report(flags);
        assert_eq!((report.under("main"), report.under("cold")), (main, cold), "{flags}");
        let diff = json(&dir.ok(&format!("diff perf.data perf.data --children --json {flags}")));
        let share: f64 =
            items(&diff["events"][0]["rows"]).map(|it| it["after"].as_f64().unwrap()).sum();
        assert_eq!(share, main + cold, "{flags}");
    }
}

#[test]
fn symbols_takes_whole_names_and_a_view_of_stacks_keeps_those_that_have_one() {
    let dir = program();
    assert_eq!(dir.ok("export --format folded --symbols cold"), "app;main;cold 20\n");
    assert_eq!(dir.ok("export --format folded --symbols main").lines().count(), 3);
    let partial = dir.run("export --format folded --symbols col");
    assert_has!(partial.stderr, "take whole names");
    assert_eq!(partial.ok(), "");
    assert_has!(dir.fails("annotate --symbols col"), "--symbols-matching");
}

#[test]
fn a_removed_function_leaves_its_samples_to_its_caller() {
    assert_eq!(
        own_weights(&program(), "--remove-method ^h"),
        weights([("main", 80), ("cold", 20)])
    );
}

#[test]
fn java_stacks_are_rewritten_alike() {
    let mut file = ByName::new(&["cpu-clock"], "/app/libapp.so");
    file.library(0x1000, "/data/base.vdex", DEX, &["a.B.run", "a.B.draw"]);
    file.library(0x2000, "/apex/libart.so", ELF, &["Interpret"]);
    file.library(0x3000, "perf.data_jit_app_cache:0-9", ELF, &["a.B.draw()"]);
    file.sample(3, &[0x2010, 0x1010]).sample(4, &[0x3010, 0x2010, 0x1010]);
    let dir = with(&file);
    let raw = weights([("Interpret", 3), ("a.B.draw()", 4)]);
    assert_eq!(own_weights(&dir, "--show-art-frames --no-merge-java-methods"), raw);
    let tidy = weights([("a.B.run", 3), ("a.B.draw", 4)]);
    assert_eq!(own_weights(&dir, "--no-show-art-frames --merge-java-methods"), tidy);
}
