//! `record`, against the real kernel. System-wide recording, probes on the kernel, hardware
//! events and hotplug are tested in the emulated phone.

mod attaching;
mod control;
mod elsewhere;
mod etm;
mod events;
mod faults;
mod files;
mod joining;
mod main_job;
mod output;
mod periods;
mod readers;
mod runtimes;
mod stacks;
mod targets;
mod waits;

use std::io::Write;

use crate::harness::reports::number_after;
use crate::harness::{self, Background, SIMPLEPERF, Scratch, Skip};

/// A folder with the programs `split` and `stacks`.
fn set_up() -> Result<Scratch, Skip> {
    harness::perf_events()?;
    let dir = Scratch::new();
    dir.compile("split.c", "-fomit-frame-pointer");
    dir.compile("stacks.c", "-fomit-frame-pointer -ldl");
    Ok(dir)
}

/// A program of that folder, once it has said that it is ready.
fn start(dir: &Scratch, program: &str, arguments: &str) -> Background {
    let mut program = Background::spawn(dir.command(dir.path(program), arguments));
    assert_eq!(program.read_line(), "ready");
    program
}

/// `record` with `flags`, once it records. It stops when its input is closed.
fn start_recording(dir: &Scratch, flags: &str) -> Background {
    let mut command =
        dir.command(SIMPLEPERF, &format!("record --stdio-controls-profiling {flags}"));
    command.stderr(std::fs::File::create(dir.path("log")).unwrap());
    let mut recorder = Background::spawn(command);
    assert_eq!(recorder.read_line(), "started", "{}", log(dir));
    recorder
}

/// What that recorder has logged.
fn log(dir: &Scratch) -> String {
    String::from_utf8(dir.read("log")).unwrap()
}

/// The percentage of the samples whose stacks are whole, by the closing line.
fn whole_stacks(log: &str) -> f64 {
    let count = |label| if log.contains(label) { number_after(log, label) as f64 } else { 0.0 };
    100.0 - 100.0 * count("Incomplete stacks: ") / count("Samples recorded: ")
}

fn tell(recorder: &mut Background, command: &str) -> String {
    writeln!(recorder.0.stdin.as_mut().unwrap(), "{command}").unwrap();
    recorder.read_line()
}

/// Waits until `program` has had another `milliseconds` of CPU time.
fn let_run(program: &Background, milliseconds: u64) {
    let used = || {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", program.pid())).unwrap();
        let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        10 * ticks.map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>()
    };
    let goal = used() + milliseconds;
    harness::wait_until("the program has run", || used() >= goal);
}
