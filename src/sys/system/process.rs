//! Who we run as, and what passes from our parent to us and from us to our children.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Mutex;

use rustix::process::{DumpableBehavior, geteuid, getuid, set_dumpable_behavior};

use crate::sys::check;

pub fn is_root() -> bool {
    geteuid().is_root()
}

/// Our real user.
pub fn uid() -> u32 {
    getuid().as_raw()
}

/// Keeps our memory from other processes of this user too.
pub fn forbid_core_dumps() {
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
}

/// Lets `command`, and no other, inherit `fd` under its number. Keep it open until the spawn.
pub fn hand_over(command: &mut Command, fd: BorrowedFd) {
    let fd = fd.as_raw_fd();
    // SAFETY: `fcntl` may be called between fork and exec, and this request takes no pointer.
    unsafe { command.pre_exec(move || check(libc::fcntl(fd, libc::F_SETFD, 0)).map(drop)) };
}

/// Keeps `command` from inheriting the signals that we block in order to read them.
pub fn unblock_signals_in(command: &mut Command) {
    // SAFETY: zeros are the empty `sigset_t`, and `sigprocmask` may be called between fork and exec.
    unsafe {
        command.pre_exec(|| {
            let none = std::mem::zeroed();
            check(libc::sigprocmask(libc::SIG_SETMASK, &none, std::ptr::null_mut())).map(drop)
        })
    };
}

/// Takes over a descriptor that our parent left open for us, and keeps it from our children.
/// A standard stream is copied. One that we opened ourselves, or have taken already, is refused.
pub fn inherited_file(fd: i32) -> io::Result<File> {
    static TAKING: Mutex<()> = Mutex::new(());
    let _alone = TAKING.lock();
    // SAFETY: these requests take no pointer, and fail unless `fd` is open. All that this process
    // owns is close-on-exec, so a descriptor that is not has no owner until it is marked here.
    unsafe {
        if fd <= 2 {
            return Ok(File::from_raw_fd(check(libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3))?));
        }
        if check(libc::fcntl(fd, libc::F_GETFD))? & libc::FD_CLOEXEC != 0 {
            return Err(io::Error::from_raw_os_error(libc::EBADF));
        }
        check(libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC))?;
        Ok(File::from_raw_fd(fd))
    }
}

/// Whether our pids differ from those in the fields of tracepoints.
pub fn is_in_pid_namespace() -> bool {
    const OUTERMOST: &str = "pid:[4026531836]";
    std::fs::read_link("/proc/self/ns/pid").is_ok_and(|it| it.as_os_str() != OUTERMOST)
}

#[cfg(test)]
mod tests {
    use std::os::fd::IntoRawFd;

    use super::*;

    #[test]
    fn only_a_descriptor_without_an_owner_can_be_taken() {
        let ours = File::open("/dev/null").unwrap();
        assert!(inherited_file(ours.as_raw_fd()).is_err() && ours.metadata().is_ok());
        let left_open = rustix::io::dup(&ours).unwrap().into_raw_fd();
        let _taken = inherited_file(left_open).unwrap();
        assert!(inherited_file(left_open).is_err());
    }
}
