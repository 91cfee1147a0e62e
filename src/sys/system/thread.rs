//! Where, and how urgently, a thread runs.

use std::io;
use std::time::Duration;

use crate::sys::check;

/// The calling thread's id.
pub fn tid() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

/// A CPU that the calling thread may run on.
pub fn current_cpu() -> u32 {
    rustix::thread::sched_getcpu() as u32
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
    let _ = rustix::process::setpriority_process(None, -20);
}

/// Whether [`raise_priority`] gets anywhere. On Linux, it mostly takes root.
pub fn may_raise_priority() -> bool {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nice);
    super::is_root() || limit.current.is_none_or(|it| it > 20)
}

/// Asks for turns on the CPU of this `length`. It takes no privilege, and Linux 6.12.
pub fn ask_for_slices_of(length: Duration) {
    const KEEP_POLICY: u64 = 8;
    let nice = rustix::process::getpriority_process(None).unwrap_or(0) as u32;
    // `sched_attr`: its size and policy, flags, nice and priority, runtime, deadline and period.
    let attr: [u64; 6] = [48, KEEP_POLICY, nice.into(), length.as_nanos() as u64, 0, 0];
    // SAFETY: the kernel reads as many bytes as the first field says.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, attr.as_ptr(), 0) };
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
