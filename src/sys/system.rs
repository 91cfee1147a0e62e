//! Facts about the machine, and about who we are on it.

use std::ffi::CString;
use std::io;

use anyhow::{Context, Result};

use super::check;
use crate::cpu_list;

/// What `uname` says.
pub struct Uname {
    /// The kernel's version, as `uname -r` prints it.
    pub release: String,
    /// The architecture, as `uname -m` prints it.
    pub machine: String,
}

pub fn uname() -> Uname {
    // SAFETY: `utsname` is arrays of characters, so zeros are valid, and the kernel fills it.
    let names = unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        libc::uname(&mut names);
        names
    };
    let text = |field: &[libc::c_char]| {
        field.iter().map(|c| char::from(c.to_ne_bytes()[0])).take_while(|&c| c != '\0').collect()
    };
    Uname { release: text(&names.release), machine: text(&names.machine) }
}

/// The kernel's major and minor version.
pub fn kernel_version() -> (u32, u32) {
    let release = uname().release;
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|n| n.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

pub fn page_size() -> usize {
    // SAFETY: it takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// How much memory the machine has, or 0 if that is unknown.
pub fn memory_pages() -> usize {
    // SAFETY: it takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) }.try_into().unwrap_or(0)
}

/// The time on one of the kernel's clocks.
pub fn clock_seconds(clock: libc::clockid_t) -> f64 {
    // SAFETY: zeros are a valid `timespec`, which the kernel overwrites.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(clock, &mut time);
        time
    };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

pub fn online_cpus() -> Result<Vec<u32>> {
    const PATH: &str = "/sys/devices/system/cpu/online";
    let list = std::fs::read_to_string(PATH).with_context(|| format!("cannot read {PATH}"))?;
    cpu_list::parse(&list).with_context(|| format!("cannot understand {PATH}"))
}

pub fn is_root() -> bool {
    // SAFETY: it takes no pointer.
    unsafe { libc::geteuid() == 0 }
}

/// The uid of a user, given by name or by number.
pub fn uid_of_user(user: &str) -> Option<u32> {
    user.parse().ok().or_else(|| {
        let name = CString::new(user).ok()?;
        // SAFETY: the name ends in a NUL. The entry lives until the next look-up, and only the
        // thread that reads the command line makes any.
        unsafe { libc::getpwnam(name.as_ptr()).as_ref().map(|entry| entry.pw_uid) }
    })
}

/// Keeps the calling thread on one CPU.
pub fn pin_to_cpu(cpu: u32) -> io::Result<()> {
    // Not `cpu_set_t`, which holds only 32 CPUs on 32-bit Android.
    let bits = libc::c_ulong::BITS;
    let mut mask: Vec<libc::c_ulong> = vec![0; (cpu / bits) as usize];
    mask.push(1 << (cpu % bits));
    // SAFETY: the kernel reads as many bytes as the mask has.
    check(unsafe { libc::sched_setaffinity(0, size_of_val(&mask[..]), mask.as_ptr().cast()) })
        .map(drop)
}

/// Gives the calling thread a real-time priority, which threads that it starts inherit.
pub fn set_realtime_priority(priority: i32) -> io::Result<()> {
    // Not `sched_setscheduler`, which musl leaves out.
    // SAFETY: the kernel reads one `sched_param`, which is that one integer.
    check(unsafe {
        libc::syscall(libc::SYS_sched_setscheduler, 0, libc::SCHED_FIFO, &raw const priority)
    })
    .map(drop)
}

/// Makes the calling thread as urgent as an ordinary one can be, if we are allowed to.
pub fn raise_priority() {
    // SAFETY: it takes no pointer.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, -20) };
}

/// The calling thread's id.
pub fn tid() -> u32 {
    // SAFETY: it takes no pointer.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Stops another process's thread until the calling thread ends.
pub fn hold_thread(tid: u32) -> io::Result<()> {
    const SEIZE_AND_INTERRUPT: [libc::c_long; 2] = [0x4206, 0x4207];
    SEIZE_AND_INTERRUPT.into_iter().try_for_each(|request| {
        let (tid, nothing) = (tid as libc::c_long, 0 as libc::c_long);
        // SAFETY: neither request takes a pointer.
        check(unsafe { libc::syscall(libc::SYS_ptrace, request, tid, nothing, nothing) }).map(drop)
    })
}

/// Makes a FIFO that only our user may open.
pub fn make_fifo(path: &std::path::Path) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: the path ends in a NUL.
    check(unsafe { libc::mkfifo(path.as_ptr(), 0o600) }).map(drop)
}

/// Our real user.
pub fn uid() -> u32 {
    // SAFETY: it takes no pointer.
    unsafe { libc::getuid() }
}

/// Keeps our memory from other processes of this user too.
pub fn forbid_core_dumps() {
    // SAFETY: this request takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong) };
}

/// Lets the programs that we start inherit `fd`.
pub fn leave_open_for_children(fd: std::os::fd::BorrowedFd) -> io::Result<()> {
    use std::os::fd::AsRawFd;
    // SAFETY: the request takes no pointer.
    check(unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_SETFD, 0) }).map(drop)
}

/// Takes over a descriptor that our parent left open for us, and keeps it from our children.
pub fn inherited_file(fd: i32) -> io::Result<std::fs::File> {
    // SAFETY: `fcntl` takes no pointer and fails unless `fd` is open. The copy is ours alone, and
    // nothing else in this process uses `fd` unless it is a standard stream.
    unsafe {
        let copy = check(libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3))?;
        if fd > 2 {
            libc::close(fd);
        }
        Ok(std::os::fd::FromRawFd::from_raw_fd(copy))
    }
}

/// The bits in which this CPU signs return addresses, if it does.
pub fn pointer_signature_mask() -> Option<u64> {
    /// Tells the kernel's half of the address space from the user's.
    const HALF: u64 = 1 << 55;
    #[allow(unused_mut)]
    let mut address = !HALF;
    // SAFETY: XPACLRI only clears the signature in x30, and is a no-op on CPUs that do not sign.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("hint #7", inout("x30") address, options(nomem, nostack, preserves_flags));
    }
    Some(!address & !HALF).filter(|&mask| mask != 0)
}
