//! Which threads are measured.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use regex::Regex;

use crate::sys::{Cgroup, Scope, android, procfs};

/// What to measure.
#[derive(Clone, Debug, PartialEq)]
pub enum Targets {
    /// Everything, with one event for each CPU.
    System,
    /// Likewise, but only while a thread of this group, or of one below it, runs.
    Cgroup(Cgroup),
    /// The process of a [`Workload`](crate::sys::Workload).
    Command(u32),
    Running(Running),
}

/// Threads that are already running.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Running {
    pub processes: BTreeSet<u32>,
    pub threads: BTreeSet<u32>,
    /// Every process of this user.
    pub user: Option<u32>,
    /// Every process.
    pub everyone: bool,
}

impl Running {
    /// Adds a process by its id, or all whose names match a regular expression.
    pub fn add_processes(&mut self, pid_or_pattern: &str) -> Result<()> {
        ensure!(!pid_or_pattern.is_empty(), "-p needs a process id or a pattern for names");
        if pid_or_pattern.bytes().all(|byte| byte.is_ascii_digit()) {
            let pid = pid_or_pattern.parse().ok().and_then(procfs::process_of);
            let pid = pid.with_context(|| format!("no process with pid {pid_or_pattern}"))?;
            self.processes.insert(pid);
            return Ok(());
        }
        let pattern = Regex::new(pid_or_pattern)
            .with_context(|| format!("'{pid_or_pattern}' is neither a pid nor a pattern"))?;
        let matches = |&pid: &u32| {
            procfs::process_name(pid).is_some_and(|n| pattern.is_match(&n.to_str_lossy()))
        };
        let found: Vec<u32> = other_processes().filter(matches).collect();
        ensure!(!found.is_empty(), "no process has a name that matches '{pid_or_pattern}'");
        self.processes.extend(found);
        Ok(())
    }

    pub fn add_thread(&mut self, tid: u32) -> Result<()> {
        ensure!(procfs::process_of(tid).is_some(), "no thread with tid {tid}");
        self.threads.insert(tid);
        Ok(())
    }

    /// Adds the processes of a user, given by name or uid.
    pub fn set_user(&mut self, user: &str) -> Result<()> {
        let uid = android::uid_of_user(user)
            .with_context(|| format!("there is no user '{user}'; give a name or a uid"))?;
        let has_process = other_processes().any(|pid| procfs::uid(pid) == Some(uid));
        ensure!(has_process, "the user {user} has no processes");
        self.user = Some(uid);
        Ok(())
    }

    fn whole_processes(&self) -> BTreeSet<u32> {
        let mut pids = self.processes.clone();
        if self.everyone {
            pids.extend(procfs::processes());
        } else if self.user.is_some() {
            pids.extend(other_processes().filter(|&pid| procfs::uid(pid) == self.user));
        }
        pids
    }
}

fn other_processes() -> impl Iterator<Item = u32> {
    procfs::processes().into_iter().filter(|&pid| pid != std::process::id())
}

impl Targets {
    /// Whether the events belong to CPUs, and not to threads.
    pub fn are_per_cpu(&self) -> bool {
        matches!(self, Targets::System | Targets::Cgroup(_))
    }

    /// The processes that have a measured thread at this moment.
    pub fn processes(&self) -> BTreeSet<u32> {
        match self {
            Targets::System => procfs::processes().into_iter().collect(),
            Targets::Cgroup(group) => group.processes().collect(),
            Targets::Command(pid) => BTreeSet::from([*pid]),
            Targets::Running(running) => {
                let mut pids = running.whole_processes();
                pids.extend(running.threads.iter().filter_map(|&tid| procfs::process_of(tid)));
                pids
            }
        }
    }

    /// The threads that are measured at this moment.
    pub fn threads(&self) -> BTreeSet<u32> {
        let (pids, tids) = match self {
            Targets::Running(running) => (running.whole_processes(), running.threads.clone()),
            _ => (self.processes(), BTreeSet::new()),
        };
        pids.into_iter().flat_map(procfs::threads).chain(tids).collect()
    }

    /// What events must be opened for at this moment.
    pub fn scopes(&self) -> BTreeSet<Scope> {
        match self {
            Targets::System => BTreeSet::from([Scope::System]),
            Targets::Cgroup(group) => BTreeSet::from([group.scope()]),
            _ => self.threads().into_iter().map(Scope::Thread).collect(),
        }
    }

    /// Whether any of them can still run.
    pub fn are_alive(&self) -> bool {
        // Check main threads first, to avoid listing thousands of others.
        let quick = |running: &Running| running.processes.iter().any(|&pid| procfs::is_alive(pid));
        matches!(self, Targets::Running(running) if running.everyone || quick(running))
            || self.are_per_cpu()
            || self.threads().into_iter().any(procfs::is_alive)
    }

    /// Whether the user named this thread or its process, as opposed to a whole user or system.
    pub(super) fn is_explicit(&self, scope: Scope) -> bool {
        let (Targets::Running(running), Scope::Thread(tid)) = (self, scope) else { return true };
        running.threads.contains(&tid)
            || procfs::process_of(tid).is_some_and(|pid| running.processes.contains(&pid))
    }
}
