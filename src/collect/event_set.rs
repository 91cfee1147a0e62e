//! Groups of events, open for every target thread on every CPU.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, ErrorKind};
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::{Event, Group, Targets, open_error};
use crate::base::cpu_list;
use crate::formats::perfdata::AttrFlags;
use crate::sys::{Feature, PerfFd, RaisedFileLimit, Scope, sysctl, system};

/// When events begin to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// When the target runs its program. For [`Targets::Command`].
    OnExec,
    /// At [`EventSet::enable`].
    OnEnable,
}

/// One event, open for one thread on one CPU.
#[derive(Debug)]
pub struct OpenEvent {
    pub fd: PerfFd,
    /// The event's place in [`EventSet::events`].
    pub event: usize,
    pub scope: Scope,
    pub cpu: u32,
    pub id: u64,
}

/// The open events of a measurement.
pub struct EventSet {
    groups: Vec<Group>,
    pub(super) targets: Targets,
    fds: Vec<OpenEvent>,
    /// The threads and CPUs that were tried, with or without success.
    tried: HashSet<(Scope, u32)>,
    is_enabled: bool,
    _file_limit: RaisedFileLimit,
}

/// The result of opening groups that may fail on some threads or CPUs.
pub(super) struct Attempt {
    /// For each group, its most informative failure.
    failures: Vec<Option<Failure>>,
    /// Threads that we may not measure, and that nobody asked for by name.
    denied: BTreeSet<Scope>,
}

struct Failure {
    member: usize,
    scope: Scope,
    error: io::Error,
}

impl EventSet {
    /// Opens `groups` for `targets`. Fork a workload first, so that it does not inherit the raised
    /// limit on open files.
    ///
    /// This sets `DISABLED` and `ENABLE_ON_EXEC` as `start` needs. Where we may not measure the
    /// kernel, it narrows events to user space, so take names and attributes from the result.
    pub fn open(mut groups: Vec<Group>, targets: &Targets, start: Start) -> Result<EventSet> {
        let online = system::online_cpus()?;
        for group in &mut groups {
            check_cpus(group, &online)?;
            for event in &mut group.events {
                ensure!(
                    !event.spec.event.is_instruction_trace() || event.attr.aux_watermark != 0,
                    "{0} has neither counts nor samples; `record -e {0}` stores its trace",
                    event.spec.event.name
                );
                event.attr.flags |= AttrFlags::DISABLED;
                event.attr.flags.set(AttrFlags::ENABLE_ON_EXEC, start == Start::OnExec);
            }
        }
        let narrowed = !targets.are_per_cpu() && narrow_to_user_space(&mut groups);
        let mut set = EventSet {
            groups,
            targets: targets.clone(),
            fds: Vec::new(),
            tried: HashSet::new(),
            is_enabled: false,
            _file_limit: RaisedFileLimit::new(),
        };
        let attempt = set.attach(&online)?;
        set.check_every_group_is_open(attempt.failures)?;
        set.is_enabled = start == Start::OnExec;
        if narrowed {
            let fix = match sysctl(open_error::PARANOID) {
                Some(2..) => format!(", or run {}", open_error::paranoid_fix(1)),
                _ => String::new(),
            };
            log::info!("Measuring user space only. To include the kernel, run as root{fix}.");
        }
        if !attempt.denied.is_empty() {
            log::warn!("Leaving out {} threads that only root may measure.", attempt.denied.len());
        }
        Ok(set)
    }

    pub(super) fn new_attempt(&self) -> Attempt {
        Attempt { failures: self.groups.iter().map(|_| None).collect(), denied: BTreeSet::new() }
    }

    /// Closes the events of some threads, which also removes the copies that their children
    /// inherited.
    pub(super) fn close(&mut self, is_chosen: impl Fn(Scope) -> bool) {
        self.fds.retain(|open| !is_chosen(open.scope));
        self.tried.retain(|&(scope, _)| !is_chosen(scope));
    }

    pub(super) fn open_untried(
        &mut self,
        scopes: &BTreeSet<Scope>,
        cpus: &[u32],
        attempt: &mut Attempt,
    ) -> Result<()> {
        let cpus_of: Vec<_> = self.groups.iter().map(|group| group.cpus_among(cpus)).collect();
        for &scope in scopes {
            let untried: Vec<u32> =
                cpus.iter().copied().filter(|&cpu| self.tried.insert((scope, cpu))).collect();
            for (index, cpus) in cpus_of.iter().enumerate() {
                for &cpu in cpus.iter().filter(|cpu| untried.contains(cpu)) {
                    self.open_group(index, scope, cpu, attempt)?;
                }
            }
        }
        Ok(())
    }

    fn open_group(
        &mut self,
        index: usize,
        scope: Scope,
        cpu: u32,
        attempt: &mut Attempt,
    ) -> Result<()> {
        let group = &self.groups[index];
        let fds = match group.open(scope, cpu) {
            Ok(fds) => fds,
            Err((member, error)) => {
                let has_exited = error.raw_os_error() == Some(libc::ESRCH);
                if error.kind() == ErrorKind::PermissionDenied && !self.targets.is_explicit(scope) {
                    attempt.denied.insert(scope);
                } else if !has_exited && !open_error::is_unsupported(&error) {
                    // Skipping this thread or CPU would silently undercount.
                    return Err(open_error::explain(
                        &error,
                        &group.events[member],
                        scope,
                        member > 0,
                    ));
                }
                if !has_exited || attempt.failures[index].is_none() {
                    attempt.failures[index] = Some(Failure { member, scope, error });
                }
                return Ok(());
            }
        };
        let first = self.first_event_of(index);
        for (i, (fd, event)) in fds.into_iter().zip(&group.events).enumerate() {
            if let Some(filter) = &event.filter {
                fd.set_filter(filter).with_context(|| {
                    format!("the kernel refuses the filter '{filter}' for {}", event.spec.name())
                })?;
            }
            let id = fd.id().context("cannot read an event's id")?;
            self.fds.push(OpenEvent { fd, event: first + i, scope, cpu, id });
        }
        Ok(())
    }

    fn check_every_group_is_open(&self, failures: Vec<Option<Failure>>) -> Result<()> {
        for (index, failure) in failures.into_iter().enumerate() {
            let leader = self.first_event_of(index);
            let is_open = self.fds.iter().any(|open| open.event == leader);
            let Some(Failure { member, scope, error }) = failure else {
                ensure!(is_open, "the threads to measure have all exited");
                continue;
            };
            let event = &self.groups[index].events[member];
            let cause = || open_error::explain(&error, event, scope, member > 0);
            if !is_open {
                return Err(cause());
            }
            // A group can fit the big cores of a chip, and not the little ones.
            if member > 0 && open_error::is_unsupported(&error) {
                log::warn!("On some CPUs, a whole group is left out. {:#}", cause());
            }
        }
        Ok(())
    }

    fn first_event_of(&self, group: usize) -> usize {
        self.groups[..group].iter().map(|group| group.events.len()).sum()
    }

    /// Opens events for target threads that have none of their own. Without `INHERIT`, that is
    /// how new threads get measured. Gives the new part of [`EventSet::fds`].
    pub fn open_new_threads(&mut self) -> Result<Range<usize>> {
        self.open_late(&system::online_cpus()?)
    }

    /// Opens events on a CPU that has come online. Gives the new part of [`EventSet::fds`].
    ///
    /// Per-thread events survive CPU hotplug, and are kept. System-wide ones do not, and are
    /// reopened.
    pub fn open_cpu(&mut self, cpu: u32) -> Result<Range<usize>> {
        self.tried.retain(|&(scope, known)| known != cpu || !scope.is_per_cpu());
        if self.tried.iter().any(|&(_, known)| known == cpu) {
            return Ok(self.fds.len()..self.fds.len());
        }
        self.open_late(&[cpu])
    }

    fn open_late(&mut self, cpus: &[u32]) -> Result<Range<usize>> {
        let old = self.fds.len();
        self.open_untried(&self.targets.scopes(), cpus, &mut self.new_attempt())?;
        if self.is_enabled {
            enable(&self.fds[old..])?;
        }
        Ok(old..self.fds.len())
    }

    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// The events of all groups, in order.
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.groups.iter().flat_map(|group| &group.events)
    }

    /// Every open event, in the order of opening. None is closed once the set is open.
    pub fn fds(&self) -> &[OpenEvent] {
        &self.fds
    }

    pub fn enable(&mut self) -> Result<()> {
        self.is_enabled = true;
        enable(&self.fds)?;
        // A thread that was being cloned meanwhile may have copied its events while they were off.
        if !self.targets.are_per_cpu() {
            std::thread::yield_now();
            enable(&self.fds)?;
        }
        Ok(())
    }

    pub fn disable(&mut self) -> Result<()> {
        self.is_enabled = false;
        self.fds.iter().try_for_each(|open| open.fd.disable()).context("cannot stop an event")
    }

    /// Stops an event and starts it again, if it is on. `last_cpu` is the last to stop.
    pub fn restart(&self, event: usize, last_cpu: u32) -> Result<()> {
        let is_due = |open: &&OpenEvent| self.is_enabled && open.event == event;
        let mut fds: Vec<_> = self.fds.iter().filter(is_due).collect();
        fds.sort_by_key(|open| open.cpu == last_cpu);
        fds.iter().try_for_each(|open| open.fd.disable()).context("cannot stop an event")?;
        fds.iter().try_for_each(|open| open.fd.enable()).context("cannot start an event")
    }
}

/// Goes backwards, so that a group starts as one when its leader does.
fn enable(fds: &[OpenEvent]) -> Result<()> {
    fds.iter().rev().try_for_each(|open| open.fd.enable()).context("cannot start an event")
}

fn check_cpus(group: &Group, online: &[u32]) -> Result<()> {
    if let Some(cpu) = group.cpus.iter().flatten().find(|cpu| !online.contains(cpu)) {
        bail!("cpu {cpu} is not online; the online CPUs are {}", cpu_list::format(online));
    }
    if group.cpus_among(online).is_empty() {
        let names: Vec<_> = group.events.iter().map(|event| event.spec.name()).collect();
        bail!(
            "Event type '{}' is not supported on the device: it belongs to another kind of core \
             than CPUs {}",
            names.join(","),
            cpu_list::format(group.cpus.as_deref().unwrap_or(online))
        );
    }
    Ok(())
}

/// Without permission to measure the kernel, sets `exclude_kernel` on the events that did not ask
/// for it. Returns whether that changes what any of them measures.
fn narrow_to_user_space(groups: &mut [Group]) -> bool {
    if Feature::KernelEvents.is_supported() {
        return false;
    }
    let mut narrowed = false;
    for Event { spec, attr, .. } in groups.iter_mut().flat_map(|group| &mut group.events) {
        // A tracepoint fires in the kernel, so it would count nothing.
        if attr.has(AttrFlags::EXCLUDE_KERNEL)
            || spec.modifiers.choose_privilege()
            || spec.event.is_tracepoint()
        {
            continue;
        }
        attr.flags |= AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
        // A clock that is only counted runs on in the kernel regardless.
        if !spec.event.is_clock() || attr.sample_period != 0 {
            spec.modifiers.add_user();
            narrowed = true;
        }
    }
    narrowed
}
