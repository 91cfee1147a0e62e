//! A call chain that repeats, whole or in part, gets the frames that its own mappings give it.

use fastrand::Rng;

use super::weights;
use crate::harness::Scratch;
use crate::harness::made_up::{ELF, MadeUp, USER};

const START: u64 = 0x10000;
const LIBRARIES: [(&str, [&str; 3]); 2] =
    [("/one.so", ["a", "b", "c"]), ("/two.so", ["x", "y", "z"])];

#[test]
fn chains_that_repeat_follow_their_processes_and_mappings() {
    let (mut random, mut file) = (Rng::with_seed(1), MadeUp::new("app"));
    for (pid, (path, names)) in [10, 11].into_iter().zip(LIBRARIES) {
        file.thread(pid, pid, "app").library(START, path, ELF, &names);
    }
    let (mut mapped, mut functions, mut truth) = ([0, 1], vec![0], Vec::new());
    for _ in 0..5000 {
        let process = random.usize(..2);
        file.pid = 10 + process as u32;
        file.tid = file.pid + 32 * random.u32(..2) * (1 + process as u32);
        if random.u32(..50) == 0 {
            mapped[process] ^= 1;
            file.map(START, 0x300, LIBRARIES[mapped[process]].0);
        }
        // Outermost first. It wanders between short and long, and now and then changes far out.
        match random.u32(..8) {
            0 | 1 if functions.len() < 24 => functions.push(random.usize(..3)),
            2 | 3 if functions.len() > 1 => _ = functions.pop(),
            4 => functions[0] = random.usize(..3),
            _ => {}
        }
        let addresses = functions.iter().rev().map(|&index| START + 0x100 * index as u64 + 8);
        file.sample(1, &Vec::from_iter([USER].into_iter().chain(addresses)));
        let names = functions.iter().map(|&index| LIBRARIES[mapped[process]].1[index]);
        truth.push((format!("app;{}", Vec::from_iter(names).join(";")), 1));
    }
    let dir = Scratch::new();
    dir.write("perf.data", file.bytes());
    let folded = dir.ok("export --format folded");
    let stacks = folded.lines().map(|line| line.split_once(' ').unwrap());
    assert_eq!(weights(stacks.map(|(stack, it)| (stack, it.parse().unwrap()))), weights(truth));
}
