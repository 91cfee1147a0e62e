//! The limit on open files. Each event takes one for each thread on each CPU.

use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};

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
