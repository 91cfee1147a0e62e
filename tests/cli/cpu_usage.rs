//! `cpu-usage` on the real `/proc`. Its edge cases are tested on a made-up one, beside its code.

use crate::harness::load::{self, Tmux};
use crate::harness::{self, Background, SIMPLEPERF, Scratch};
use crate::{assert_has, require};

/// The total in the first row of `csv` that is a `label` of a `kind`.
#[track_caller]
fn total(csv: &str, label: &str, kind: &str) -> f64 {
    let mut rows = csv.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let column = rows.next().unwrap().iter().position(|&title| title == "total").unwrap();
    rows.find(|row| row[0] == label && row[2] == kind).expect(csv)[column].parse().unwrap()
}

/// The figure under `title` in the last line of a sysstat table.
#[track_caller]
fn sysstat(table: &str, title: &str) -> f64 {
    let column = table.lines().find_map(|line| line.split_whitespace().position(|it| it == title));
    table.lines().last().unwrap().split_whitespace().nth(column.unwrap()).unwrap().parse().unwrap()
}

#[test(alone)]
fn it_agrees_with_pidstat_and_mpstat_on_a_known_duty_cycle() {
    require!(harness::tool("pidstat"));
    let scratch = Scratch::new();
    let load = load::start(&scratch, "25");
    let pid = load.pid();
    let script = format!(
        "export LC_ALL=C; pidstat -p {pid} 4 1 >pidstat & mpstat 4 1 >mpstat &\n\
         {SIMPLEPERF} cpu-usage -p {pid} --duration 4 --csv; wait"
    );
    scratch.write("script", script);
    // The three cannot start at the very same moment, and other tests come and go.
    let agrees = |_| {
        let csv = scratch.exec("nice", "-n -10 sh script").ok();
        let [pidstat, mpstat] =
            ["pidstat", "mpstat"].map(|it| String::from_utf8(scratch.read(it)).unwrap());
        let busy = 100.0
            - ["%idle", "%iowait", "%steal"].map(|it| sysstat(&mpstat, it)).iter().sum::<f64>();
        let (process, system) = (total(&csv, "mean", "process"), total(&csv, "mean", "system"));
        let pairs = [(process, 25.0), (process, sysstat(&pidstat, "%CPU")), (system, busy)];
        println!("ours against the duty cycle, pidstat and mpstat: {pairs:?}");
        pairs.iter().all(|(ours, theirs)| (ours - theirs).abs() <= 3.0)
    };
    assert!((0..4).any(agrees));
}

#[test]
fn rows_come_as_they_are_measured_and_a_signal_brings_the_summary() {
    let scratch = Scratch::new();
    let load = load::start(&scratch, "10");
    let line = format!("cpu-usage --json --per-thread --interval 100 -p {}", load.pid());
    for ends_by_signal in [true, false] {
        let mut meter = Background::spawn(scratch.command(SIMPLEPERF, &line));
        while !meter.read_line().contains(r#""kind":"thread""#) {
            assert!(meter.0.try_wait().unwrap().is_none());
        }
        if ends_by_signal {
            meter.signal("INT")
        } else {
            load.signal("KILL")
        }
        let rest = std::io::read_to_string(meter.0.stdout.take().unwrap()).unwrap();
        assert_eq!(rest.matches(r#"{"row":"mean""#).count(), 3, "{rest}");
        assert_eq!(rest.matches(r#"{"row":"peak""#).count(), 3, "{rest}");
        meter.finish();
    }
    assert_has!(scratch.fails("cpu-usage --adaptive --interval 50"), "cannot be used with");
}

#[test]
fn a_terminal_gets_a_history_and_then_the_summary() {
    let scratch = Scratch::new();
    let tmux = require!(Tmux::start(&scratch));
    let _load = load::start(&scratch, "10");
    tmux.enter("$S cpu-usage --per-core --top 20 --interval 200");
    assert_has!(tmux.wait_for("changing_load"), "History");
    tmux.press("q");
    assert_has!(tmux.wait_for("Peak"), "100% is all cores");
    assert!(tmux.is_restored());
}
