//! The limits on open files and on locked memory. Each event takes a file for each thread on each CPU.

use rustix::process::{
    Resource::{Memlock, Nofile},
    Rlimit, getrlimit, setrlimit,
};

/// Keeps the limit as high as we may set it. Dropping this puts it back, so that a command which
/// is started afterwards inherits the user's own.
pub struct RaisedFileLimit(Rlimit);

impl RaisedFileLimit {
    pub fn new() -> RaisedFileLimit {
        let old = getrlimit(Nofile);
        // Only root may go beyond the hard limit, up to the kernel's own.
        let ceiling = super::system::is_root().then(|| super::sysctl("fs.nr_open")).flatten();
        let ceiling = ceiling.and_then(|most| most.try_into().ok()).max(old.maximum);
        let set = |most| setrlimit(Nofile, Rlimit { current: most, maximum: most });
        let _ = set(ceiling).or_else(|_| set(old.maximum));
        RaisedFileLimit(old)
    }
}

impl Drop for RaisedFileLimit {
    fn drop(&mut self) {
        let _ = setrlimit(Nofile, self.0);
    }
}

/// The most bytes that our rings may have, if there is a limit and the user has no other rings.
pub fn lockable_for_rings(cpus: usize) -> Option<u64> {
    if super::system::is_root() || super::sysctl("kernel.perf_event_paranoid") == Some(-1) {
        return None;
    }
    let for_each_cpu = u64::try_from(super::sysctl("kernel.perf_event_mlock_kb")?).ok()? << 10;
    Some(getrlimit(Memlock).current?.saturating_add(for_each_cpu * cpus as u64))
}
