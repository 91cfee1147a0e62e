//! Warnings of undercounting, and its cause.

use anyhow::{Result, bail, ensure};

use super::Config;
use super::rows::is_multiplexed;
use crate::collect::{Counter, Group, trial};
use crate::events::EventSpec;
use crate::sys::system;

/// Fails if `groups` do not all fit on the counters of every CPU at once.
pub fn refuse_multiplexing(groups: &[Group]) -> Result<()> {
    let online = system::online_cpus()?;
    if let Some(&cpu) = online.iter().find(|&&cpu| trial::would_multiplex(groups, cpu)) {
        bail!(
            "these events cannot all be counted all the time on cpu {cpu}, which has {} hardware \
             counters free; count fewer in each run, or leave out --no-multiplexing",
            trial::free_counters(cpu).unwrap_or(0)
        );
    }
    Ok(())
}

/// For how long each event counted, over all threads, CPUs and runs.
#[derive(Default)]
pub struct Coverage(Vec<(EventSpec, Times)>);

#[derive(Default)]
struct Times {
    enabled: u64,
    running: u64,
    missed: u64,
    was_evicted: bool,
}

impl Coverage {
    pub fn add(&mut self, groups: &[Group], counters: &[Counter]) {
        let events = groups.iter().flat_map(|group| &group.events).skip(self.0.len());
        self.0.extend(events.map(|event| (event.spec.clone(), Times::default())));
        for counter in counters {
            let times = &mut self.0[counter.event].1;
            times.enabled += counter.reading.enabled;
            times.running += counter.reading.running;
            times.missed += counter.missed;
            times.was_evicted |= counter.is_evicted;
        }
    }

    /// The hardware events whose times are as `is_meant` asks.
    fn names(&self, is_meant: fn(&Times) -> bool) -> String {
        let hardware = self.0.iter().filter(|(spec, _)| spec.event.needs_counter());
        let meant = hardware.filter(|(_, times)| is_meant(times));
        meant.map(|(spec, _)| spec.name()).collect::<Vec<_>>().join(", ")
    }

    /// Gives the events that were multiplexed, or fails if `config` forbids that.
    pub fn check_multiplexing(&self, config: &Config) -> Result<String> {
        let short =
            self.names(|times| times.was_evicted || is_multiplexed(times.running, times.missed));
        ensure!(
            short.is_empty() || !config.forbid_multiplexing,
            "there was multiplexing after all, so these counts are too low: {short}; something \
             else took hardware counters meanwhile"
        );
        Ok(short)
    }

    /// Warns of what was not counted, or fails if `config` forbids that.
    pub fn judge(&self, config: &Config) -> Result<()> {
        let short = self.check_multiplexing(config)?;
        let starved =
            self.names(|times| times.was_evicted || (times.running == 0 && times.missed > 0));
        let elsewhere = self.names(|times| times.running + times.missed == 0 && times.enabled > 0);

        if !short.is_empty() && !config.layout.scale {
            let result = if config.layout.keep_raw { "too low" } else { "estimates" };
            log::warn!(
                "There are more hardware events than free counters, so hardware counter \
                 multiplexing made these counts {result}: {short}. Use --scale to see the time counted, \
                 --print-hw-counter to see how many events fit, or on a rooted device \
                 --use-devfreq-counters to free more."
            );
        }
        if !starved.is_empty() {
            log::warn!("Not counted, for want of a free hardware counter: {starved}.");
        }
        if !elsewhere.is_empty() {
            log::warn!(
                "Not counted, because the threads ran only on other CPUs: {elsewhere}. Widen \
                 --cpu, or move the threads with taskset."
            );
        }
        if self.0.iter().any(|(spec, _)| spec.event.name == "raw-l3d-cache-lmiss-rd") {
            log::warn!(
                "A Cortex-A510 can count too few raw-l3d-cache-lmiss-rd; raw-l3d-cache-refill-rd \
                 is more reliable there."
            );
        }
        Ok(())
    }
}
