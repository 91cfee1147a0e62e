//! The limit on open files. Each event takes one for each thread on each CPU.

/// Keeps the limit as high as we may set it. Dropping this puts it back, so that a command which
/// is started afterwards inherits the user's own.
pub struct RaisedFileLimit(Option<libc::rlimit>);

impl RaisedFileLimit {
    pub fn new() -> RaisedFileLimit {
        let mut old = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the kernel writes one `rlimit`.
        if unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut old) } != 0 {
            return RaisedFileLimit(None);
        }
        // Only root may go beyond the hard limit, up to the kernel's own.
        let ceiling = super::sysctl("fs.nr_open").and_then(|most| most.try_into().ok());
        let raised = [ceiling.unwrap_or(0).max(old.rlim_max), old.rlim_max]
            .into_iter()
            .any(|most| set(&libc::rlimit { rlim_cur: most, rlim_max: most }));
        RaisedFileLimit(raised.then_some(old))
    }
}

impl Drop for RaisedFileLimit {
    fn drop(&mut self) {
        if let Some(old) = &self.0 {
            set(old);
        }
    }
}

fn set(limit: &libc::rlimit) -> bool {
    // SAFETY: the kernel reads one `rlimit`.
    unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, limit) == 0 }
}
