//! The verdicts of `--fail-above`, on made-up runs.

use std::process::Stdio;

use fastrand::Rng;
use serde_json::Value;

use crate::assert_has;
use crate::harness::by_name::ByName;
use crate::harness::{SIMPLEPERF, Scratch};

/// Stacks, outermost first, with their milliseconds.
type Program<'a> = &'a [(&'static str, usize)];

const BASE: Program = &[("main run encode", 800), ("main run parse", 150), ("main store", 50)];

fn recording(program: Program, library: &'static str) -> ByName {
    let mut file = ByName::new(&["cpu-clock"], library);
    for (stack, time) in program {
        file.samples(*time, 1_000_000, &Vec::from_iter(stack.split(' ')));
    }
    file
}

fn base_and(new: &ByName) -> Scratch {
    let dir = Scratch::new();
    dir.write("base", recording(BASE, "/libapp.so").bytes());
    dir.write("new", new.bytes());
    dir
}

/// The exit code and the messages.
fn verdict(program: Program, library: &'static str) -> (i32, String) {
    let run = base_and(&recording(program, library)).run("diff base new --fail-above 2");
    (run.code.unwrap(), run.stderr)
}

fn scaled(percents: [usize; 3]) -> Vec<(&'static str, usize)> {
    BASE.iter().zip(percents).map(|(&(stack, time), it)| (stack, time * it / 100)).collect()
}

#[test]
fn a_slowdown_fails_wherever_it_is_and_a_speed_up_never_does() {
    for (percents, code, told) in [
        ([110; 3], 2, "cpu-clock grew from 1.00 s to 1.10 s, by 10.00% in all"),
        ([500; 3], 2, "by 400.00% in all"),
        ([110, 100, 100], 2, "the cause is main > run > encode (+8.00%)"),
        ([80, 200, 100], 2, "libapp.so parse grew from 150.00 ms to 300.00 ms, by 15.00%"),
        ([50, 100, 100], 0, "run-to-run noise is unknown"),
        ([101; 3], 0, "run-to-run noise is unknown"),
    ] {
        let (actual, messages) = verdict(&scaled(percents), "/libapp.so");
        assert_eq!(actual, code, "{percents:?}: {messages}");
        assert_has!(messages, told);
    }
}

#[test]
fn code_that_only_moved_passes_unless_it_also_grew() {
    let (parse, store) = (BASE[1], BASE[2]);
    assert_eq!(verdict(&[("main run pack", 800), parse, store], "/libapp.so").0, 0);
    assert_eq!(verdict(&[("main run", 800), parse, store], "/libapp.so").0, 0);
    assert_eq!(verdict(BASE, "/libother.so").0, 0);
    let (code, told) = verdict(&[("main run pack", 900), parse, store], "/libapp.so");
    assert_eq!(code, 2);
    assert_has!(told, "the cause is main > run > pack (+10.00%)");
    let (_, told) = verdict(&[("main run pack", 800), (parse.0, 300), store], "/libapp.so");
    assert_has!(told, "libapp.so parse grew");
    assert_has!(told, "the cause is main > run > parse (+15.00%)");
}

#[test]
fn a_rename_hides_no_regression_behind_a_speed_up() {
    let (code, told) =
        verdict(&[("main run pack", 940), ("main run parse", 10), BASE[2]], "/libapp.so");
    assert_eq!(code, 2, "{told}");
}

#[test]
fn recursion_and_an_inlined_caller_do_not_mislead_the_cause() {
    let (_, told) = verdict(&[("main run run encode", 900), BASE[1], BASE[2]], "/libapp.so");
    assert_has!(told, "the cause is main > run > encode (+10.00%)");
    let (_, told) = verdict(&[("main encode", 800), BASE[1], ("main store", 250)], "/libapp.so");
    assert_has!(told, "the cause is main > store (+20.00%)");
}

#[test]
fn a_filter_finds_both_builds_or_gives_no_verdict() {
    let dir = base_and(&recording(&scaled([200; 3]), "/new/libapp.so"));
    for name in ["/libapp.so", "libapp.so"] {
        assert_eq!(dir.run(&format!("diff base new --fail-above 2 --dsos {name}")).code, Some(2));
    }
    assert_has!(dir.fails("diff base new --fail-above 2 --symbols none"), "nothing to judge");
}

#[test]
fn the_verdict_survives_a_closed_pipe() {
    let dir = base_and(&recording(&scaled([200; 3]), "/libapp.so"));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut diff = dir.command(SIMPLEPERF, "diff base new --fail-above 2");
    assert_eq!(diff.stdout(writer).stderr(Stdio::null()).status().unwrap().code(), Some(2));
}

#[test]
fn runs_that_time_stopped_are_compared_per_second() {
    let timed = |seconds: usize, percent| {
        let mut file = recording(&scaled([percent; 3]), "/libapp.so");
        file.meta("stopped_by", "duration").meta("start_time", "0");
        file.meta("end_time", &format!("{seconds}000000000"));
        file.bytes()
    };
    let dir = base_and(&recording(BASE, "/libapp.so"));
    dir.write("two", timed(2, 100));
    dir.write("four", timed(4, 200));
    let table = dir.ok("diff two four --fail-above 2");
    assert_has!(table, "Basis: cost per second; one run a side");
    assert_has!(table, "Total: +0.00%");
    assert_has!(table, "400.00 ms/s  400.00 ms/s");
    assert_eq!(dir.run("diff two four --fail-above 2 --per run").code, Some(2));
    assert_has!(dir.fails("diff base two --fail-above 2"), "only some runs were stopped by");
    assert_has!(dir.fails("diff base new --per second"), "does not say how long it ran");
}

#[test]
fn unlike_runs_get_no_verdict_on_their_cost() {
    let with = |key, value| recording(BASE, "/libapp.so").meta(key, value).bytes();
    let dir = Scratch::new();
    dir.write("phone", with("product_props", "Acme:1:a"));
    dir.write("tablet", with("product_props", "Acme:2:b"));
    dir.write("lossy", with("record_stat", "userspace_lost_samples=100"));
    for (other, reason) in [("tablet", "the devices differ"), ("lossy", "samples were lost")] {
        assert_has!(dir.fails(&format!("diff phone {other} --fail-above 2")), reason);
        let table = dir.ok(&format!("diff phone {other} --fail-above 2 --shares"));
        assert_has!(table, format!("Total: unknown, since {reason}"));
    }
    // A fifth of the rate, and a loss that is small enough to make up for.
    let mut slow = ByName::new(&["cpu-clock"], "/libapp.so");
    slow.samples(199, 5_000_000, &["main"]).meta("record_stat", "userspace_lost_samples=1");
    dir.write("slow", slow.bytes());
    let total = json(&dir, "diff phone slow --json")["events"][0]["cost"].take();
    assert!(total["percent"].as_f64().unwrap().abs() < 0.01, "{total}");
}

fn json(dir: &Scratch, line: &str) -> Value {
    serde_json::from_str(&dir.run(line).stdout).unwrap()
}

/// Fills `folder` with runs of [`BASE`] whose speed has a standard deviation of 3%, and whose
/// samples fall at random.
fn write_runs(dir: &Scratch, folder: &str, runs: usize, percents: [usize; 3], rng: &mut Rng) {
    const PERIOD: u64 = 8;
    let program = scaled(percents);
    let total: usize = program.iter().map(|it| it.1).sum();
    for run in 0..runs {
        let speed = 1.0 + 0.03 * ((0..12).map(|_| rng.f64()).sum::<f64>() - 6.0);
        let mut counts = [0; 3];
        for _ in 0..(total as f64 * speed / PERIOD as f64).round() as usize {
            let at = rng.usize(..total);
            counts[usize::from(at >= program[0].1) + usize::from(at >= total - program[2].1)] += 1;
        }
        let mut file = ByName::new(&["cpu-clock"], "/libapp.so");
        for ((stack, _), count) in BASE.iter().zip(counts) {
            file.samples(count, PERIOD * 1_000_000, &Vec::from_iter(stack.split(' ')));
        }
        dir.write(&format!("{folder}/{run}.data"), file.bytes());
    }
}

/// In how many of 200 trials with ten runs a side the gate fails, and says `told`.
fn alarms(percents: [usize; 3], told: &str) -> usize {
    let dir = Scratch::new();
    let is_alarm = |&seed: &u64| {
        let rng = &mut Rng::with_seed(seed);
        write_runs(&dir, "base", 10, [100; 3], rng);
        write_runs(&dir, "new", 10, percents, rng);
        let run = dir.run("diff base new --fail-above 2");
        assert!(matches!(run.code, Some(0 | 2)), "{}", run.stderr);
        run.code == Some(2) && run.stderr.contains(told)
    };
    let count = (0..200).filter(is_alarm).count();
    println!("{count} alarms in 200 trials of {percents:?}");
    count
}

#[test]
fn noise_between_runs_seldom_fails() {
    assert!(alarms([100; 3], "") <= 2);
}

#[test]
fn a_slowdown_of_everything_is_caught() {
    assert!(alarms([110; 3], "in all") >= 190);
}

#[test]
fn a_slowdown_of_one_function_is_caught_and_named() {
    assert!(alarms([100, 167, 100], "the cause is main > run > parse (") >= 190);
}

#[test]
fn too_few_runs_are_told_with_how_many_would_do() {
    let (dir, rng) = (Scratch::new(), &mut Rng::with_seed(1));
    write_runs(&dir, "base", 3, [100; 3], rng);
    write_runs(&dir, "new", 3, [100; 3], rng);
    dir.write("new/.DS_Store", "");
    let report = json(&dir, "diff base new --json --fail-above 2");
    assert_eq!((&report["runs"][1], &report["verdict"]["failed"]), (&3.into(), &false.into()));
    let doubt = report["verdict"]["doubts"][0].as_str().unwrap();
    let runs = crate::harness::reports::number_after(doubt, "about ");
    assert!((20..300).contains(&runs), "{doubt}");
    assert!(!dir.run("diff base new --fail-above 50").stderr.contains("cannot show"));

    assert_has!(dir.fails("diff base new -o new/0.data"), "would replace the input");
    dir.write("new/notes.txt", "hello");
    assert_has!(dir.fails("diff base new"), "notes.txt");
    std::fs::create_dir(dir.path("empty")).unwrap();
    assert_has!(dir.fails("diff base empty"), "holds no runs");
}

#[test]
fn the_comment_keeps_names_as_text() {
    let new = [BASE, &[("main a|`@b", 500)]].concat();
    let run =
        base_and(&recording(&new, "/libapp.so")).run("diff base new --markdown --fail-above 2");
    assert_eq!(run.code, Some(2));
    assert!(run.stdout.starts_with("### Regression above 2%\n"), "{}", run.stdout);
    assert_has!(run.stdout, "| **` cpu-clock `** | 1.00 s | 1.50 s | +50.00% ±");
    assert_has!(run.stdout, "| ` libapp.so a\\|'@b ` | 0 ns | 500.00 ms | +50.00% ±");
}
