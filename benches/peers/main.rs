//! `cargo bench [-- FILTER]`: our cost beside that of each peer that is present, as ratios.
//! `docs/internals/performance.md` explains the work and has the figures.

#[cfg(perf_events)]
mod burst;
#[cfg(perf_events)]
mod heap;
#[cfg(perf_events)]
mod instructions;
#[cfg(perf_events)]
mod measure;
#[cfg(perf_events)]
mod recording;
#[cfg(perf_events)]
mod reporting;

#[cfg(perf_events)]
fn main() -> anyhow::Result<()> {
    let bench = measure::Bench::new()?;
    reporting::run(&bench)?;
    recording::run(&bench)?;
    instructions::of_recorder(&bench)?;
    burst::run(&bench)?;
    heap::run(&bench)
}

#[cfg(not(perf_events))]
fn main() {
    println!("the benchmarks need Linux");
}
