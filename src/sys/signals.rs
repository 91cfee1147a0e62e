//! Signals as something to wait for, beside other descriptors and a deadline.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR2, SIGXFSZ, c_int};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Signal, getpid, kill_process, set_parent_process_death_signal};

use super::check;

/// Becomes readable when we are asked to stop or to dump, or a child ends.
///
/// The signals stay blocked for good, so that a second Ctrl-C cannot cut the output short.
pub struct Signals {
    fd: File,
    has_dump_request: AtomicBool,
    inherited_mask: libc::sigset_t,
    inherited_sigchld: libc::sighandler_t,
}

impl Signals {
    /// Takes over the signals. Call it before starting any thread, and before changing anything
    /// that has to be put back.
    pub fn install() -> io::Result<Signals> {
        // Shells ignore SIGINT for background jobs, which scripts then stop with it all the same.
        // Only `nohup` means what it says. With SIGXFSZ blocked, a write fails instead.
        let mut signals = vec![SIGINT, SIGTERM, SIGCHLD, SIGUSR2, SIGXFSZ];
        signals.extend([SIGHUP, SIGQUIT].into_iter().filter(|&signal| !is_ignored(signal)));
        // SAFETY: zeros are a valid `sigset_t`, every pointer is to a local, and the new descriptor
        // has no other owner.
        unsafe {
            let mut set = std::mem::zeroed();
            let mut inherited_mask = std::mem::zeroed();
            libc::sigemptyset(&mut set);
            for signal in signals {
                libc::sigaddset(&mut set, signal);
            }
            check(libc::sigprocmask(libc::SIG_BLOCK, &set, &mut inherited_mask))?;
            // If it were ignored, the kernel would discard our child's exit code.
            let inherited_sigchld = libc::signal(SIGCHLD, libc::SIG_DFL);
            libc::sigdelset(&mut set, SIGXFSZ);
            let fd = check(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
            let (fd, has_dump_request) = (File::from_raw_fd(fd), AtomicBool::new(false));
            Ok(Signals { fd, has_dump_request, inherited_mask, inherited_sigchld })
        }
    }

    /// Takes the signals that have come, without waiting, and says whether one asks us to stop.
    pub fn stop_requested(&self) -> bool {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        let mut stop = false;
        while (&self.fd).read_exact(&mut info).is_ok() {
            match info.first_chunk().map(|&number| c_int::from_ne_bytes(number)) {
                Some(SIGCHLD) => {}
                Some(SIGUSR2) => self.has_dump_request.store(true, Relaxed),
                _ => stop = true,
            }
        }
        stop
    }

    /// Whether [`Signals::stop_requested`] has taken a SIGUSR2 since the last call.
    pub fn dump_requested(&self) -> bool {
        self.has_dump_request.swap(false, Relaxed)
    }

    /// Makes it a request to stop when `file` becomes readable, or its other end is closed.
    pub fn stop_when_readable(&self, file: File) -> io::Result<()> {
        let watch = move || {
            while wait_readable(&[file.as_fd()], None).is_ok_and(|ready| !ready[0]) {}
            let _ = kill_process(getpid(), Signal::TERM);
        };
        std::thread::Builder::new().spawn(watch).map(drop)
    }

    /// Gives a forked child the signals that we were started with. Safe between fork and exec.
    pub(super) fn restore_in_child(&self) {
        // SAFETY: the mask is initialised, and the handlers are SIG_DFL or SIG_IGN.
        unsafe {
            libc::signal(SIGCHLD, self.inherited_sigchld);
            // Rust's runtime ignores it.
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_SETMASK, &self.inherited_mask, null_mut());
        }
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// Blocks `signal`, and gives a file that becomes readable when it comes. Call it after
/// [`Signals::install`], and before starting any thread.
pub fn take_signal(signal: c_int) -> io::Result<File> {
    // SAFETY: zeros are a valid `sigset_t`, every pointer is null or to a local, and the new
    // descriptor has no other owner.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigaddset(&mut set, signal);
        check(libc::sigprocmask(libc::SIG_BLOCK, &set, null_mut()))?;
        let fd = check(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
        Ok(File::from_raw_fd(fd))
    }
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, which the kernel overwrites.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Has the kernel ask us to stop when our parent ends. SIGHUP would not do under `nohup`.
pub fn exit_with_parent() {
    let _ = set_parent_process_death_signal(Some(Signal::TERM));
}

/// Waits until one of `fds` is readable or closed, or for `timeout`, and says which are.
pub fn wait_readable(fds: &[BorrowedFd], timeout: Option<Duration>) -> io::Result<Vec<bool>> {
    let mut watched = Vec::from_iter(fds.iter().map(|fd| PollFd::new(fd, PollFlags::IN)));
    let timeout = timeout.map(|time| Timespec {
        tv_sec: time.as_secs().min(i32::MAX as u64) as _,
        tv_nsec: time.subsec_nanos() as _,
    });
    match poll(&mut watched, timeout.as_ref()) {
        Err(error) if error != rustix::io::Errno::INTR => Err(error.into()),
        _ => Ok(watched.iter().map(|fd| !fd.revents().is_empty()).collect()),
    }
}

/// Makes reads and writes of `fd` fail rather than wait.
pub fn set_nonblocking(fd: BorrowedFd) -> io::Result<()> {
    Ok(rustix::fs::fcntl_setfl(fd, rustix::fs::OFlags::NONBLOCK)?)
}
