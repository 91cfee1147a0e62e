//! Where did each thread wait longest? Reads a recording of `record -g --trace-offcpu`.
//!
//!     cargo run --example longest_waits tests/recordings/off_cpu.data

use std::collections::BTreeMap;

use simpleperf::{Error, OffCpuMode, Profile, Sample};

fn main() -> Result<(), Error> {
    let path = std::env::args_os().nth(1).unwrap_or("perf.data".into());
    let mut longest: BTreeMap<_, Sample> = BTreeMap::new();
    for sample in Profile::open(path)?.off_cpu(OffCpuMode::OffCpu).samples() {
        let sample = sample?;
        if longest.get(&sample.tid()).is_none_or(|known| known.weight() < sample.weight()) {
            longest.insert(sample.tid(), sample);
        }
    }
    for (tid, wait) in longest {
        let callers = wait.frames().filter(|frame| !frame.in_kernel()).take(4);
        let place = Vec::from_iter(callers.map(|frame| frame.function())).join(" < ");
        let milliseconds = wait.weight() as f64 / 1e6;
        println!("{} ({tid}) waited {milliseconds:.1} ms in {place}", wait.thread_name());
    }
    Ok(())
}
