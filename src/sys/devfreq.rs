//! Qualcomm's memory-latency governor, which keeps some hardware counters for itself.

use std::fs;

use anyhow::{Context, Result, ensure};

use super::{Setting, system};

/// Replaces that governor wherever it is in use, until the result is dropped.
pub fn release_counters() -> Result<Vec<Setting>> {
    const HOLDER: &str = "mem_latency";
    ensure!(system::is_root(), "--use-devfreq-counters changes governors, which needs root");
    let devices = fs::read_dir("/sys/class/devfreq").into_iter().flatten().flatten();
    devices
        .map(|device| device.path().join("governor"))
        .filter(|path| fs::read_to_string(path).is_ok_and(|governor| governor.trim() == HOLDER))
        .map(|path| {
            Setting::change(&path, "performance", HOLDER)
                .with_context(|| format!("cannot write {}", path.display()))
        })
        .collect()
}
