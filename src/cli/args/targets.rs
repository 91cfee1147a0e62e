//! The flags that `stat` and `record` share: what to measure, and with which events.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgMatches, Args};

use crate::base::values::{self, CpuList};
use crate::collect::{Group, Running, Selector, Targets};
use crate::events::{Tracepoints, split_list};
use crate::formats::perfdata::AttrFlags;
use crate::sys::{Cgroup, ProbeKind};

#[derive(Args)]
#[command(next_help_heading = "What to measure")]
pub struct TargetArgs {
    /// The whole system
    #[arg(short = 'a', conflicts_with_all = ["processes", "threads", "user"])]
    pub system_wide: bool,

    /// A control group, such as a container's, and those below it: its folder, or its path as
    /// /proc/PID/cgroup shows it
    #[arg(long, value_name = "PATH", conflicts_with_all = ["system_wide", "processes", "threads", "user", "no_inherit"])]
    pub cgroup: Option<PathBuf>,

    /// Running processes, by id or by a regular expression for their names
    #[arg(short = 'p', value_name = "PID|PATTERN,...", value_delimiter = ',')]
    pub processes: Vec<String>,

    /// Running threads
    #[arg(short = 't', value_name = "TID,...", value_delimiter = ',')]
    pub threads: Vec<u32>,

    /// The running processes of a user, by name or uid
    #[arg(short = 'u', value_name = "USER")]
    pub user: Option<String>,

    /// Stop after this long
    #[arg(long, value_name = "SECONDS", value_parser = values::seconds)]
    pub duration: Option<Duration>,

    /// Leave out the threads and processes that the targets start
    #[arg(long)]
    pub no_inherit: bool,

    /// A command to run and measure. With any other target, it only sets how long to measure
    #[arg(value_name = "COMMAND", trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

impl TargetArgs {
    /// The targets that the flags choose, or `None` if the target is the command.
    pub fn targets(&self) -> Result<Option<Targets>> {
        if self.system_wide {
            return Ok(Some(Targets::System));
        }
        if let Some(name) = &self.cgroup {
            return Ok(Some(Targets::Cgroup(Cgroup::open(name)?)));
        }
        let mut running = Running::default();
        // A script's list of ids is often a moment old.
        let mut gone = Vec::new();
        for process in &self.processes {
            match running.add_processes(process) {
                Err(error) if process.parse::<u32>().is_ok() => gone.push(error),
                added => added?,
            }
        }
        gone.extend(self.threads.iter().filter_map(|&tid| running.add_thread(tid).err()));
        self.user.iter().try_for_each(|user| running.set_user(user))?;
        for error in gone {
            ensure!(running != Running::default(), error);
            log::warn!("{error}; skipping it");
        }
        if running != Running::default() {
            return Ok(Some(Targets::Running(running)));
        }
        ensure!(!self.command.is_empty(), "No threads to monitor: give a command, -p, -t or -a");
        Ok(None)
    }

    /// Whether no flag or command says what to measure.
    pub fn is_empty(&self) -> bool {
        let has_ids = !self.processes.is_empty() || !self.threads.is_empty();
        !self.is_per_cpu() && !has_ids && self.user.is_none() && self.command.is_empty()
    }

    /// Whether sampled events are to follow new threads and processes.
    pub fn inherits(&self) -> bool {
        !self.no_inherit && !self.is_per_cpu()
    }

    fn is_per_cpu(&self) -> bool {
        self.system_wide || self.cgroup.is_some()
    }

    /// Makes `groups` follow new threads and processes, unless the flags say not to.
    pub fn set_inheritance(&self, groups: &mut [Group]) {
        for event in groups.iter_mut().flat_map(|group| &mut group.events) {
            event.attr.flags.set(AttrFlags::INHERIT, !self.no_inherit);
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Events")]
pub struct EventArgs {
    /// Events from `simpleperf list`, rN for the raw event N in hexadecimal, or pmu/term=value/.
    /// Modifiers follow a colon: u user space, k kernel, h hypervisor, G guest, H host, p to ppp
    /// precise, D pinned, e exclusive
    #[arg(short = 'e', value_name = "EVENT[:MODIFIERS],...")]
    events: Vec<String>,

    /// Events that are on the PMU together or not at all
    #[arg(long, value_name = "EVENT[:MODIFIERS],...")]
    group: Vec<String>,

    /// The CPUs for the events that follow, such as 0-3,6. The first also covers earlier events
    #[arg(long, short = 'C', value_name = "CPUS", value_parser = values::cpus)]
    cpu: Vec<CpuList>,

    /// Keep only the matching hits of the tracepoint before this, such as 'prev_comm != sleep'
    #[arg(long, value_name = "FILTER")]
    tp_filter: Vec<String>,

    /// Add kernel probes for this run: 'p:NAME FUNCTION' makes the event kprobes:NAME, and
    /// 'r:NAME FUNCTION' probes the return
    #[arg(long, value_name = "PROBE,...", value_delimiter = ',')]
    kprobe: Vec<String>,

    /// Add user probes for this run: 'p:NAME PATH:FUNCTION' or 'p:NAME PATH:OFFSET' makes the
    /// event uprobes:NAME
    #[arg(long, value_name = "PROBE,...", value_delimiter = ',')]
    uprobe: Vec<String>,

    /// Take the ids of tracepoints from this file, not from tracefs
    #[arg(long, value_name = "FILE", hide = true)]
    tracepoint_events: Option<PathBuf>,
}

impl EventArgs {
    /// Whether `name` is in any list of events.
    pub fn mention(&self, name: &str) -> bool {
        self.events.iter().chain(&self.group).any(|list| list.contains(name))
    }

    /// Adds the probes, and gives what looks events up and later removes the probes.
    pub fn selector(&self) -> Result<Selector> {
        let mut selector = Selector::new();
        if let Some(path) = &self.tracepoint_events {
            selector.catalog.tracepoints =
                Tracepoints::from_list(&crate::base::text::read_file(path)?)
                    .with_context(|| format!("cannot read tracepoints from {}", path.display()))?;
        }
        self.kprobe.iter().try_for_each(|probe| selector.probes.add(ProbeKind::Kernel, probe))?;
        self.uprobe.iter().try_for_each(|probe| selector.add_uprobe(probe))?;
        Ok(selector)
    }

    /// The groups that `-e` and `--group` ask for, with their CPUs and filters, in order. There
    /// may be none.
    pub fn groups(&self, matches: &ArgMatches, selector: &mut Selector) -> Result<Vec<At<Group>>> {
        let mut lists: Vec<At<Vec<&str>>> = Vec::new();
        for (position, list) in positioned(matches, "events", &self.events) {
            lists.extend(split_list(list).map(|name| (position, vec![name])));
        }
        for (position, list) in positioned(matches, "group", &self.group) {
            lists.push((position, split_list(list).collect()));
        }
        lists.sort_by_key(|&(position, _)| position);

        let cpus = positioned(matches, "cpu", &self.cpu);
        let mut groups: Vec<At<Group>> = Vec::new();
        for (position, names) in lists {
            let events = names.into_iter().map(|name| selector.event(name));
            let events = events.collect::<Result<Vec<_>>>()?;
            for earlier in groups.iter().flat_map(|(_, group)| &group.events) {
                let name = earlier.spec.name();
                if events.iter().any(|event| event.spec.name() == name) {
                    bail!("Event type '{name}' appears more than once");
                }
            }
            let cpus = in_force(&cpus, position).map(|list| list.0.clone());
            groups.push((position, Group { events, cpus }));
        }

        for (position, filter) in positioned(matches, "tp_filter", &self.tp_filter) {
            let before = groups.iter_mut().rfind(|(at, _)| *at < position);
            match before.map(|(_, group)| &mut group.events[..]) {
                Some([event]) if event.spec.event.is_tracepoint() => {
                    selector.set_filter(event, filter)?;
                }
                _ => {
                    bail!("No tracepoint event before filter '{filter}'; put `-e TRACEPOINT` first")
                }
            }
        }
        Ok(groups)
    }

    /// The CPUs for events that the subcommand adds by itself, as if they came last.
    pub fn last_cpus(&self) -> Option<Vec<u32>> {
        self.cpu.last().map(|list| list.0.clone())
    }
}

/// Something, after its position on the command line.
pub type At<T> = (usize, T);

/// The `values` of the repeatable flag `id`, each with its position.
pub fn positioned<'a, T>(matches: &ArgMatches, id: &str, values: &'a [T]) -> Vec<At<&'a T>> {
    matches.indices_of(id).into_iter().flatten().zip(values).collect()
}

/// Which of `settings` governs an event at `position`: the last one before it, or failing that the
/// first of all.
pub fn in_force<T>(settings: &[At<T>], position: usize) -> Option<&T> {
    let before = settings.iter().filter(|(at, _)| *at < position).max_by_key(|(at, _)| at);
    before.or_else(|| settings.iter().min_by_key(|(at, _)| at)).map(|(_, setting)| setting)
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, FromArgMatches, Parser};

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        targets: TargetArgs,
        #[command(flatten)]
        events: EventArgs,
    }

    #[test]
    fn cpus_govern_the_events_after_them_and_a_command_keeps_its_flags() {
        let words = "stat -e cs --cpu 0 --group faults,r1 -C 1-2 -e r2,r3 ls -e -a".split(' ');
        let matches = Line::command().get_matches_from(words);
        let line = Line::from_arg_matches(&matches).unwrap();
        let groups = line.events.groups(&matches, &mut Selector::new()).unwrap();
        let describe = |(_, group): &At<Group>| {
            let names: Vec<_> = group.events.iter().map(|event| event.spec.name()).collect();
            format!("{} {:?}", names.join("+"), group.cpus.as_ref().unwrap())
        };
        let groups: Vec<_> = groups.iter().map(describe).collect();
        assert_eq!(groups, ["cs [0]", "faults+r1 [0]", "r2 [1, 2]", "r3 [1, 2]"]);
        assert_eq!(line.targets.command, ["ls", "-e", "-a"]);
        assert_eq!(line.targets.targets().unwrap(), None);
    }
}
