//! The kernel's interfaces, each behind a safe type.

pub mod android;
pub mod atrace;
pub mod bpf;
mod cgroup;
pub mod devfreq;
mod epoll;
mod features;
pub mod ftrace;
#[cfg(target_env = "musl")]
mod isatty;
pub mod jvm;
mod limits;
pub mod logd;
mod perf;
mod probes;
pub mod procfs;
mod ring;
#[cfg(all(
    target_env = "musl",
    any(target_arch = "aarch64", target_arch = "arm", target_arch = "x86_64")
))]
mod seccomp;
mod setting;
mod signals;
pub mod system;
pub mod tracefs;
mod workload;

pub use self::{
    cgroup::Cgroup,
    epoll::Epoll,
    features::Feature,
    limits::{RaisedFileLimit, lockable_for_rings},
    perf::{PerfFd, Reading, Scope},
    probes::{ProbeKind, Probes},
    ring::Ring,
    setting::{Setting, raise_sysctl, sysctl},
    signals::{Signals, exit_with_parent, set_nonblocking, take_signal, wait_readable},
    workload::{Workload, exit_code},
};

/// Turns C's -1 into the error in `errno`.
fn check<T: PartialEq + From<i8>>(result: T) -> std::io::Result<T> {
    if result == T::from(-1) { Err(std::io::Error::last_os_error()) } else { Ok(result) }
}
