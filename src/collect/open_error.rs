//! Turns errors of `perf_event_open` into messages that say what to do.

use std::io;

use anyhow::{Error, anyhow};

use super::Event;
use crate::events::{CpuScope, EventSpec, EventType};
use crate::formats::perfdata::{AttrFlags, event_type};
use crate::sys::android::Android;
use crate::sys::{Feature, PerfFd, Scope, procfs, sysctl, system};

pub const PARANOID: &str = "kernel.perf_event_paranoid";

/// Whether `error` means that a CPU lacks the event, rather than that something is wrong.
pub fn is_unsupported(error: &io::Error) -> bool {
    let errno = error.raw_os_error();
    matches!(
        errno,
        Some(libc::ENOENT | libc::EOPNOTSUPP | libc::EINVAL | libc::ENODEV | libc::ENXIO)
    )
}

/// The command that sets `perf_event_paranoid` to `level`.
pub fn paranoid_fix(level: i64) -> String {
    if Android::is_present() {
        "`adb shell setprop security.perf_harden 0`".to_owned()
    } else {
        format!("`sudo sysctl {PARANOID}={level}`")
    }
}

/// On Android, clears `security.perf_harden`, which denies profiling to all but root after a boot.
pub fn allow_profiling() -> anyhow::Result<()> {
    let android = if system::is_root() { None } else { Android::detect()? };
    android.iter().try_for_each(Android::allow_profiling)
}

/// Calls [`allow_profiling`], and fails with the reason if no event can be opened even then.
pub fn check_access() -> anyhow::Result<()> {
    allow_profiling()?;
    let clock = EventType::new("cpu-clock", event_type::SOFTWARE, 0);
    let mut event = Event::from(EventSpec::from(clock));
    event.attr.flags |= AttrFlags::EXCLUDE_KERNEL;
    let opened = PerfFd::open(&event.attr, Scope::CALLER, None, None);
    opened.map(drop).map_err(|error| explain(&error, &event, Scope::CALLER, false))
}

/// Explains the failure to open `event`, which is not the first of its group if `is_member`.
pub fn explain(error: &io::Error, event: &Event, scope: Scope, is_member: bool) -> Error {
    let name = event.spec.name();
    let cause = match error.raw_os_error() {
        _ if is_unsupported(error) => {
            let cause = why_unsupported(error, event, scope, is_member);
            return anyhow!("Event type '{name}' is not supported on the device: {cause}");
        }
        Some(libc::EACCES | libc::EPERM) => why_denied(event, scope),
        Some(libc::EMFILE | libc::ENFILE) => "too many open files, since each event needs one for \
            each thread on each CPU; raise the hard limit (`ulimit -Hn`), or choose fewer events, \
            threads or CPUs (--cpu)"
            .to_owned(),
        Some(libc::ESRCH) => "the threads to measure have all exited".to_owned(),
        Some(libc::ENOSYS) => "this kernel was built without perf events".to_owned(),
        Some(libc::EBUSY) => "another program has the PMU to itself; stop it first".to_owned(),
        Some(libc::E2BIG) => "this kernel is too old for one of the options".to_owned(),
        _ => error.to_string(),
    };
    anyhow!("cannot open the event {name}: {cause}")
}

fn why_denied(event: &Event, scope: Scope) -> String {
    let (needed, what) = if scope == Scope::System {
        (0, "measuring the whole system")
    } else if scope.is_per_cpu() {
        (0, "measuring a cgroup")
    } else if !event.attr.has(AttrFlags::EXCLUDE_KERNEL) {
        (1, "measuring the kernel")
    } else {
        (2, "perf events")
    };
    let we = procfs::uid(std::process::id());
    match (scope, sysctl(PARANOID)) {
        _ if system::is_root() => {
            "permission denied even to root; a container's or SELinux's policy forbids it"
                .to_owned()
        }
        (Scope::Thread(tid), _) if procfs::uid(tid).is_some_and(|owner| Some(owner) != we) => {
            format!("thread {tid} belongs to another user; run as that user or as root")
        }
        (_, Some(level)) if level > needed => format!(
            "{PARANOID} is {level}, which forbids {what}; run as root, or run {}",
            paranoid_fix(needed)
        ),
        _ => format!("a security policy such as SELinux forbids {what} to this user; run as root"),
    }
}

fn why_unsupported(error: &io::Error, event: &Event, scope: Scope, is_member: bool) -> String {
    use event_type::{HARDWARE, HW_CACHE, RAW};
    let attr = &event.attr;
    let is_invalid = error.raw_os_error() == Some(libc::EINVAL);
    let is_in_cpu = matches!(attr.kind, HARDWARE | HW_CACHE | RAW);
    let rate_limit = sysctl("kernel.perf_event_max_sample_rate").unwrap_or(i64::MAX) as u64;
    let cause = if is_in_cpu && !Feature::HardwareEvents.is_supported() {
        "the kernel has no PMU for this CPU, as is usual in emulators and virtual machines; use a \
         software event such as cpu-clock (`simpleperf list sw`)"
    } else if matches!(event.spec.event.reach, CpuScope::Uncore(_)) && scope != Scope::System {
        "its PMU is outside the cores, so it counts only for the whole system (-a)"
    } else if is_invalid && attr.has(AttrFlags::FREQ) && attr.sample_period > rate_limit {
        "the frequency is above kernel.perf_event_max_sample_rate; lower -f, or raise that sysctl"
    } else if is_member && attr.flags.intersects(AttrFlags::PINNED | AttrFlags::EXCLUSIVE) {
        "only the first event of a group can have the modifiers D and e"
    } else if attr.precise_ip() > 0 {
        "this CPU cannot measure it that precisely; try fewer p modifiers"
    } else if attr.branch_sample_type != 0 {
        "this CPU cannot record those branches with it"
    } else if is_invalid && is_member && event.spec.event.needs_counter() {
        "it does not fit in its group, which needs more counters than the CPU has (`simpleperf \
         stat --print-hw-counter`) or mixes PMUs; split the group"
    } else if is_in_cpu {
        "this CPU's PMU lacks it; `simpleperf list` shows the events that it has"
    } else if attr.flags.intersects(AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_USER) {
        "its PMU refuses it, perhaps because it cannot tell user space from the kernel"
    } else {
        return format!("the kernel refuses it with these options: {error}");
    };
    cause.to_owned()
}
