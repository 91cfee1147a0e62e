//! Knowing a process again after its recording, so that a map that it writes later can be trusted.

use std::fs::read_to_string;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};

use super::formats::Format;
use super::search::Search;
use crate::base::text;
use crate::formats::perfdata::ProcessIdentity;

/// File times and start times are both good to a clock tick.
const TIME_SLACK: Duration = Duration::from_millis(50);

/// When this machine was started.
pub fn boot_time() -> Option<SystemTime> {
    let uptime = read_to_string("/proc/uptime").ok()?;
    let uptime = Duration::try_from_secs_f64(uptime.split(' ').next()?.parse().ok()?).ok()?;
    SystemTime::now().checked_sub(uptime)
}

fn boot_id() -> String {
    read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into()
}

/// How many tasks the machine has made since it was started.
fn forks() -> Option<u64> {
    let stat = read_to_string("/proc/stat").ok()?;
    stat.lines().find_map(|line| line.strip_prefix("processes ")?.parse().ok())
}

/// Pids are given out in a circle, so this is when `pid` can first come round.
pub fn unique_until_forks(pid: u32) -> Option<u64> {
    const RESERVED_PIDS: u64 = 300;
    let limit: u64 = read_to_string("/proc/sys/kernel/pid_max").ok()?.trim().parse().ok()?;
    let (forks, load) = (forks()?, read_to_string("/proc/loadavg").ok()?);
    let (tasks, last) = load.trim().split_once('/')?.1.split_once(' ')?;
    let (tasks, last): (u64, u64) = (tasks.parse().ok()?, last.parse().ok()?);
    let distance = (u64::from(pid) + limit).checked_sub(last + 1)?.checked_rem(limit)?;
    // Those in use are skipped: each task's own, its group's and its session's.
    Some(forks + distance.saturating_sub(RESERVED_PIDS + 3 * tasks))
}

/// When process `pid` started, in clock ticks since boot, if it is there.
pub fn start_ticks(pid: u32) -> Option<u64> {
    let stat = text::lossy(&std::fs::read(format!("/proc/{pid}/stat")).ok()?);
    stat.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()
}

/// Process `pid`, if it is there.
pub fn identify(pid: u32) -> Option<ProcessIdentity> {
    let status = text::lossy(&std::fs::read(format!("/proc/{pid}/status")).ok()?);
    let field = |key| Some(status.lines().find_map(|it| it.strip_prefix(key))?.split_whitespace());
    Some(ProcessIdentity {
        boot_id: boot_id(),
        started: start_ticks(pid)?,
        uid: field("Uid:")?.next()?.parse().ok()?,
        inner_pid: field("NSpid:").and_then(|mut it| it.next_back()?.parse().ok()).unwrap_or(pid),
        unique_until_forks: 0,
    })
}

impl ProcessIdentity {
    /// No later than the time of any file that it wrote.
    pub fn start_time(&self) -> Option<SystemTime> {
        let since_boot = Duration::from_millis(self.started.checked_mul(10)?);
        boot_time()?.checked_add(since_boot)?.checked_sub(TIME_SLACK)
    }
}

/// Where the process that was recorded as `pid` may have written a file of `format` since.
pub fn search_for(pid: u32, recorded: &ProcessIdentity, format: &Format) -> Result<Search> {
    if recorded.boot_id.is_empty() || recorded.boot_id != boot_id() {
        return Ok(Search::default());
    }
    let is_alive = start_ticks(pid) == Some(recorded.started);
    let mut paths = Vec::new();
    for folder in ["/tmp", "/data/local/tmp"] {
        let inner_name = format.file_name(recorded.inner_pid);
        paths.extend(is_alive.then(|| format!("/proc/{pid}/root{folder}/{inner_name}").into()));
        paths.extend((recorded.inner_pid == pid).then(|| format!("{folder}/{inner_name}").into()));
    }
    let (owners, started) = (vec![recorded.uid], recorded.start_time());
    let search = Search { paths, owners, started, exited: None };
    if let Some(path) = search.find()? {
        ensure!(
            is_alive || forks().is_some_and(|forks| forks < recorded.unique_until_forks),
            "{} is not used: it may be of a later process with that pid; if not, pass --symfs /",
            path.display()
        );
    }
    Ok(search)
}
