//! Turning events that count into events that sample.

use anyhow::{Result, ensure};

use super::periods;
use crate::base::arch::Arch;
use crate::collect::{Event, Group};
use crate::events::{EventSpec, EventType};
use crate::formats::perfdata::{Attr, AttrFlags, ReadFormat, SampleId, SampleType, event_type};
use crate::profile::EventInfo;
use crate::sys::android::Android;
use crate::sys::{Feature, Setting, raise_sysctl, sysctl};

/// The bits of `branch_sample_type`.
pub mod branch {
    pub const USER: u64 = 1;
    pub const KERNEL: u64 = 1 << 1;
    pub const ANY: u64 = 1 << 3;
    pub const ANY_CALL: u64 = 1 << 4;
    pub const ANY_RETURN: u64 = 1 << 5;
    pub const INDIRECT_CALL: u64 = 1 << 6;
    pub const CALL_STACK: u64 = 1 << 11;
    pub const NO_FLAGS_OR_CYCLES: u64 = 3 << 14;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    PerSecond(u64),
    Period(u64),
}

impl Rate {
    /// Sets the rate of `event`. Without one, every hit of a tracepoint is a sample.
    pub fn apply(rate: Option<Rate>, event: &mut Event) {
        let has_no_rate =
            event.spec.event.is_tracepoint() || event.spec.event.is_instruction_trace();
        let default = if has_no_rate { Rate::Period(1) } else { Rate::PerSecond(4000) };
        let rate @ (Rate::PerSecond(number) | Rate::Period(number)) = rate.unwrap_or(default);
        event.attr.sample_period = number;
        event.attr.flags.set(AttrFlags::FREQ, matches!(rate, Rate::PerSecond(_)));
    }
}

/// Where callers come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallGraph {
    FramePointers,
    /// Unwind tables, and a copy of this many bytes of stack.
    Dwarf(u32),
    /// The CPU's record of the calls that have not returned.
    LastBranches,
}

impl CallGraph {
    /// The largest multiple of 8 that a record's 16-bit size allows.
    pub const MAX_STACK_COPY: u32 = 0xfff8;
}

/// The clock that times records. `id` is `None` for the kernel's own, which no program can read.
#[derive(Clone, Copy)]
pub struct Clock {
    pub name: &'static str,
    pub(super) id: Option<i32>,
}

impl Clock {
    pub const ALL: [Clock; 5] = [
        Clock { name: "monotonic", id: Some(libc::CLOCK_MONOTONIC) },
        Clock { name: "monotonic_raw", id: Some(libc::CLOCK_MONOTONIC_RAW) },
        Clock { name: "realtime", id: Some(libc::CLOCK_REALTIME) },
        Clock { name: "boottime", id: Some(libc::CLOCK_BOOTTIME) },
        Clock { name: "perf", id: None },
    ];

    /// `wanted` if the kernel can use it, or by default the best that it can.
    pub fn choose(wanted: Option<Clock>) -> Result<Clock> {
        let [monotonic, .., perf] = Clock::ALL;
        let can_choose = Feature::ClockId.is_supported();
        let clock = wanted.unwrap_or(if can_choose { monotonic } else { perf });
        ensure!(
            can_choose || clock.id.is_none(),
            "--clockid needs Linux 4.1; leave it out to use the kernel's own clock"
        );
        Ok(clock)
    }
}

/// The events, with their rates, and what their samples hold.
#[derive(Clone)]
pub struct Sampling {
    pub groups: Vec<Group>,
    /// Events that are only read, along with each sample of the one group.
    pub counters: Vec<Event>,
    /// `sched:sched_switch`, to see where threads leave the CPU.
    pub off_cpu: Option<Event>,
    /// `sched:sched_waking`, and the probes on functions. The file does not list these.
    pub wakeups: Option<Event>,
    pub probes: Vec<Event>,
    pub call_graph: Option<CallGraph>,
    pub branch_kinds: u64,
    pub clock: Clock,
    pub inherits: bool,
}

impl Sampling {
    /// Samples that hold no stacks, branches or counters.
    pub fn new(groups: Vec<Group>, clock: Clock, inherits: bool) -> Sampling {
        Sampling {
            groups,
            counters: Vec::new(),
            off_cpu: None,
            wakeups: None,
            probes: Vec::new(),
            call_graph: None,
            branch_kinds: 0,
            clock,
            inherits,
        }
    }

    /// The groups to open on a kernel of `arch`, and how many events of them the file lists. Any
    /// after those are for the sideband, wake-ups first, or only follow mappings, names and switches.
    pub(super) fn groups(&self, arch: Arch, online_cpus: &[u32]) -> (Vec<Group>, usize) {
        let mut groups = self.groups.clone();
        groups[0].events.extend(self.counters.iter().cloned());
        let mut asked_for = groups.iter().flat_map(|group| &group.events).chain(&self.probes);
        // The fields of tracepoints hold kernel addresses. Time off the CPU can do without them.
        let has_fields = match asked_for.any(|it| it.spec.event.is_tracepoint()) {
            true => !Android::hides_kernel(),
            false => (self.off_cpu.iter())
                .any(|it| it.spec.event.is_tracepoint() && it.may_show_fields()),
        };
        let every_hit = |event: &Event, cpus| {
            let mut event = event.clone();
            Rate::apply(Some(Rate::Period(1)), &mut event);
            Group { events: vec![event], cpus }
        };
        if let Some(event) = &self.off_cpu {
            let flags = &mut groups[0].events[0].attr.flags;
            flags.set(AttrFlags::CONTEXT_SWITCH, Feature::SwitchRecords.is_supported());
            groups.push(every_hit(event, groups[0].cpus.clone()));
        }
        let listed = groups.iter().map(|group| group.events.len()).sum();
        groups.extend(self.wakeups.iter().chain(&self.probes).map(|event| every_hit(event, None)));
        // All events get the same fields, since a record's layout must be known to find its event.
        for event in groups.iter_mut().flat_map(|group| &mut group.events) {
            self.set_fields(&mut event.attr, arch);
            event.attr.sample_type.set(SampleType::RAW, has_fields);
            event.attr.sample_type.set(SampleType::PERIOD, !periods::is_ignored(event));
        }
        for probe in groups.iter_mut().rev().take(self.probes.len()).flat_map(|it| &mut it.events) {
            probe.attr.sample_stack_user = 0;
            probe.attr.flags |=
                AttrFlags::EXCLUDE_CALLCHAIN_KERNEL | AttrFlags::EXCLUDE_CALLCHAIN_USER;
        }

        // A library that is loaded on one CPU may be sampled on another.
        let tracker =
            if groups[0].cpus_among(online_cpus) == online_cpus { 0 } else { groups.len() };
        if tracker != 0 {
            groups.push(idle_group_like(&groups[0].events[0].attr));
        }
        // A thread that has gone on to a CPU that is not sampled is not waiting.
        if groups[0].events[0].attr.has(AttrFlags::CONTEXT_SWITCH) && tracker != 0 {
            let sampled = groups[0].cpus_among(online_cpus);
            let mut group = idle_group_like(&groups[0].events[0].attr);
            group.events[0].attr.flags |= AttrFlags::CONTEXT_SWITCH;
            group.cpus =
                Some(online_cpus.iter().copied().filter(|it| !sampled.contains(it)).collect());
            groups.push(group);
        }
        let flags = &mut groups[tracker].events[0].attr.flags;
        *flags |= AttrFlags::MMAP | AttrFlags::COMM | AttrFlags::TASK;
        flags.set(AttrFlags::MMAP2, Feature::Mmap2.is_supported());
        (groups, listed)
    }

    fn set_fields(&self, attr: &mut Attr, arch: Arch) {
        use SampleType as S;
        attr.sample_type = S::IP | S::TID | S::TIME | S::ID | S::CPU | S::PERIOD;
        attr.flags |= AttrFlags::SAMPLE_ID_ALL;
        attr.flags.set(AttrFlags::INHERIT, self.inherits);
        attr.flags.set(AttrFlags::USE_CLOCKID, self.clock.id.is_some());
        attr.clockid = self.clock.id.unwrap_or(0);
        attr.branch_sample_type = self.branch_kinds;
        match self.call_graph {
            Some(CallGraph::Dwarf(stack_size)) => {
                attr.sample_type |= S::REGS_USER | S::STACK_USER;
                attr.flags |= AttrFlags::EXCLUDE_CALLCHAIN_USER;
                attr.sample_regs_user = arch.sampled_registers();
                attr.sample_stack_user = stack_size;
            }
            Some(CallGraph::LastBranches) => {
                attr.branch_sample_type =
                    branch::USER | branch::CALL_STACK | branch::NO_FLAGS_OR_CYCLES
            }
            Some(CallGraph::FramePointers) | None => {}
        }
        attr.sample_type.set(S::CALLCHAIN, self.call_graph.is_some());
        // Newer kernels want permission for kernel frames, even where there can be none.
        let is_user_only =
            attr.has(AttrFlags::EXCLUDE_KERNEL) || !Feature::KernelEvents.is_supported();
        attr.flags
            .set(AttrFlags::EXCLUDE_CALLCHAIN_KERNEL, self.call_graph.is_some() && is_user_only);
        attr.sample_type.set(S::BRANCH_STACK, attr.branch_sample_type != 0);
        if !self.counters.is_empty() {
            attr.sample_type |= S::READ;
            attr.read_format |= ReadFormat::GROUP;
        }
    }
}

/// An event that counts nothing, whose records look like those of `attr`.
fn idle_group_like(attr: &Attr) -> Group {
    const DUMMY: u64 = 9;
    let mut event =
        Event::from(EventSpec::from(EventType::new("dummy", event_type::SOFTWARE, DUMMY)));
    event.attr.flags = AttrFlags::EXCLUDE_KERNEL
        | attr.flags & (AttrFlags::SAMPLE_ID_ALL | AttrFlags::INHERIT | AttrFlags::USE_CLOCKID);
    (event.attr.sample_type, event.attr.clockid) = (SampleId::fields(attr), attr.clockid);
    Group { events: vec![event], cpus: None }
}

/// The layout of an event's records once they have left the rings.
pub(super) fn with_period(attr: &Attr) -> Attr {
    Attr { sample_type: attr.sample_type | SampleType::PERIOD, ..*attr }
}

/// `attr` as the file lists it. Readers know a counter that is never sampled by a huge period. The
/// kernel is not given that, because a software event with any period is sampled at every count.
pub(super) fn as_listed(attr: &Attr) -> Attr {
    Attr {
        sample_period: if attr.sample_period == 0 {
            EventInfo::NEVER_SAMPLED
        } else {
            attr.sample_period
        },
        ..with_period(attr)
    }
}

/// `attr` as it is once its samples' stacks have been turned into call chains.
pub(super) fn without_stacks(attr: &Attr) -> Attr {
    Attr {
        sample_type: attr.sample_type - SampleType::REGS_USER - SampleType::STACK_USER,
        flags: attr.flags - AttrFlags::EXCLUDE_CALLCHAIN_USER,
        sample_regs_user: 0,
        sample_stack_user: 0,
        ..*attr
    }
}

/// Raises the kernel's limit on the sampling rate to what `groups` ask for, for as long as the
/// result lives, or else lowers what they ask for.
pub(super) fn fit_rate_limit(groups: &mut [Group]) -> Option<Setting> {
    const LIMIT: &str = "kernel.perf_event_max_sample_rate";
    let attrs = groups.iter_mut().flat_map(|group| &mut group.events).map(|event| &mut event.attr);
    let mut by_rate: Vec<&mut Attr> = attrs.filter(|attr| attr.has(AttrFlags::FREQ)).collect();
    let (highest, limit) = (by_rate.iter().map(|attr| attr.sample_period).max()?, sysctl(LIMIT)?);
    raise_sysctl(LIMIT, highest as i64).unwrap_or_else(|_| {
        log::warn!("Sampling {limit} times a second, the most that the kernel allows. For {highest}, run `sysctl {LIMIT}={highest}` as root.");
        by_rate.iter_mut().for_each(|attr| attr.sample_period = attr.sample_period.min(limit as u64));
        None
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The attribute that the kernel is given for `cpu-cycles` with `modifiers`.
    fn attr(modifiers: &str, call_graph: Option<CallGraph>, branch_kinds: u64, arch: Arch) -> Attr {
        let spec = EventSpec::from(EventType::new("cpu-cycles", event_type::HARDWARE, 0));
        let spec =
            EventSpec { modifiers: crate::events::Modifiers::parse(modifiers).unwrap(), ..spec };
        let groups = vec![Group { events: vec![spec.into()], cpus: None }];
        let sampling =
            Sampling { call_graph, branch_kinds, ..Sampling::new(groups, Clock::ALL[0], true) };
        sampling.groups(arch, &[0]).0[0].events[0].attr
    }

    #[test]
    fn branch_stacks_are_asked_for() {
        let calls = attr("", None, branch::ANY_CALL | branch::USER, Arch::X86_64);
        assert!(calls.sample_type.contains(SampleType::BRANCH_STACK));
        assert_eq!(calls.branch_sample_type, 0x11);
        let lbr = attr("", Some(CallGraph::LastBranches), 0, Arch::X86_64);
        assert!(lbr.sample_type.contains(SampleType::BRANCH_STACK | SampleType::CALLCHAIN));
        assert_eq!(lbr.branch_sample_type, 0xc801);
    }

    #[test]
    fn precision_and_guest_modifiers_reach_the_kernel() {
        assert_eq!(
            ["p", "pp", "ppp"].map(|it| attr(it, None, 0, Arch::Arm64).precise_ip()),
            [1, 2, 3]
        );
        assert!(attr("G", None, 0, Arch::Arm64).has(AttrFlags::EXCLUDE_HOST));
        assert!(attr("H", None, 0, Arch::Arm64).has(AttrFlags::EXCLUDE_GUEST));
        assert!(
            attr("h", None, 0, Arch::Arm64)
                .has(AttrFlags::EXCLUDE_USER | AttrFlags::EXCLUDE_KERNEL)
        );
    }

    #[test]
    fn riscv_asks_for_its_32_registers() {
        assert_eq!(
            attr("", Some(CallGraph::Dwarf(512)), 0, Arch::Riscv64).sample_regs_user,
            0xffff_ffff
        );
    }
}
