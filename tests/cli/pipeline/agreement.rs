//! On random recordings, all views give the true weights, and filters divide them.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::{OFF_CPU, Weights, own_weights, weights, with};
use crate::harness::by_name::ByName;

const FUNCTIONS: [&str; 6] = ["main", "parse", "draw", "copy", "lock", "read"];
const THREADS: [(u32, &str); 3] = [(100, "app"), (101, "render"), (102, "worker")];

/// A recording, its true weights, and a time within it.
fn random_recording(seed: u64, has_waits: bool) -> (ByName, Weights, u64) {
    let mut random = Rng::with_seed(seed);
    let mut file = ByName::new(&OFF_CPU[..1 + usize::from(has_waits)], "/app/libapp.so");
    THREADS.iter().for_each(|&(tid, name)| _ = file.thread(tid, name));
    let (start, mut truth, mut waiting) = (file.time, Vec::new(), BTreeMap::new());
    for _ in 0..200 {
        (file.tid, file.cpu) = (random.choice(THREADS).unwrap().0, random.u32(..3));
        file.time += random.u64(1..5000);
        if let Some((function, since)) = waiting.remove(&file.tid) {
            truth.push((function, file.time - since));
            // Otherwise the switch was lost, and the next sample ends the wait.
            if random.bool() {
                file.switch_in();
            }
        }
        let stack =
            Vec::from_iter((0..random.usize(1..6)).map(|_| random.choice(FUNCTIONS).unwrap()));
        let (leaf, weight) = (stack[stack.len() - 1], random.u64(1..1000));
        file.event = u64::from(has_waits && random.bool());
        match file.event {
            0 => truth.push((leaf, weight)),
            _ => _ = waiting.insert(file.tid, (leaf, file.time)),
        }
        file.samples(1, weight, &stack);
    }
    let end = file.time + 10_000;
    file.meta("end_time", &end.to_string());
    truth.extend(waiting.into_values().map(|(function, since)| (function, end - since)));
    (file, weights(truth), random.u64(start + 1..end))
}

#[test]
fn views_agree_and_filters_divide_their_totals() {
    for seed in 0..6 {
        let (file, truth, middle) = random_recording(seed, seed % 2 == 1);
        let dir = with(&file);
        assert_eq!(own_weights(&dir, ""), truth, "seed {seed}");
        dir.write("early", format!("GLOBAL_BEGIN 0\nGLOBAL_END {middle}"));
        dir.write("late", format!("GLOBAL_BEGIN {middle}"));
        for parts in [
            &["--cpu 0", "--cpu 1-2"][..],
            &["--include-tid 101", "--exclude-tid 101"],
            &["--comms app", "--include-thread-name ^r", "--exclude-thread-name ^(a|r)"],
            &["--filter-file early", "--filter-file late"],
        ] {
            let sum = weights(parts.iter().flat_map(|flags| own_weights(&dir, flags)));
            assert_eq!(sum, truth, "seed {seed}: {parts:?}");
        }
    }
}
