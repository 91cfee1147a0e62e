//! Living under the seccomp filter of an Android app, which a simpleperf that the app starts inherits.
//!
//! The filter allows the system calls that bionic makes, and answers any other with SIGSYS. musl
//! makes others of two kinds. It tries new ones first, such as `statx` and `clock_gettime64` on
//! 32-bit, and falls back if told ENOSYS. And where an architecture has them, it prefers old ones
//! such as `poll` and `mkdir`, for which we make bionic's call instead.

use libc::{c_int, c_long, c_void};

/// Runs before `main`, since Rust's own start-up calls `poll`.
#[used]
#[unsafe(link_section = ".init_array")]
static INSTALL: extern "C" fn() = install;

extern "C" fn install() {
    // SAFETY: zeros are a valid `sigaction`, and the handler makes only system calls.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_refusal as extern "C" fn(_, _, _) as usize;
        // The call that we make instead may be refused too.
        action.sa_flags = libc::SA_SIGINFO | libc::SA_NODEFER;
        libc::sigaction(libc::SIGSYS, &action, std::ptr::null_mut());
    }
}

extern "C" fn on_refusal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    const SYS_SECCOMP: c_int = 1;
    // SAFETY: the kernel passes both structures. The registers hold a call that this thread was
    // about to make, so its pointers are as good for the equivalent call.
    unsafe {
        if (*info).si_code != SYS_SECCOMP {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
            return;
        }
        let registers = &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext;
        #[cfg(target_arch = "x86_64")]
        let (call, result) = (
            [libc::REG_RAX, libc::REG_RDI, libc::REG_RSI, libc::REG_RDX]
                .map(|register| registers.gregs[register as usize]),
            &mut registers.gregs[libc::REG_RAX as usize],
        );
        #[cfg(target_arch = "arm")]
        let (call, result) = (
            [registers.arm_r7, registers.arm_r0, registers.arm_r1, registers.arm_r2],
            &mut registers.arm_r0,
        );
        #[cfg(target_arch = "aarch64")]
        let (call, result) = ([8, 0, 1, 2].map(|x| registers.regs[x]), &mut registers.regs[0]);
        *result = match equivalent(call.map(|word| word as c_long)) {
            None => -libc::ENOSYS as _,
            Some(-1) => -*libc::__errno_location() as _,
            Some(value) => value as _,
        };
    }
}

/// Makes the call that bionic would for the system call `number`, if there is one.
///
/// # Safety
///
/// The arguments must be valid for `number`.
#[cfg(any(target_arch = "x86_64", target_arch = "arm"))]
#[allow(non_upper_case_globals)]
unsafe fn equivalent([number, a, b, c]: [c_long; 4]) -> Option<c_long> {
    use libc::*;
    let (here, none) = (AT_FDCWD as c_long, 0 as c_long);
    // SAFETY: each pair of calls reads and writes the same memory.
    Some(unsafe {
        match number {
            SYS_access => syscall(SYS_faccessat, here, a, b),
            SYS_chmod => syscall(SYS_fchmodat, here, a, b),
            SYS_dup2 if a == b => syscall(SYS_fcntl, a, F_GETFD as c_long).min(0) | a,
            SYS_dup2 => syscall(SYS_dup3, a, b, none),
            SYS_mkdir => syscall(SYS_mkdirat, here, a, b),
            SYS_open => syscall(SYS_openat, here, a, b, c),
            SYS_pipe => syscall(SYS_pipe2, a, none),
            SYS_readlink => syscall(SYS_readlinkat, here, a, b, c),
            SYS_rename => syscall(SYS_renameat, here, a, here, b),
            SYS_rmdir => syscall(SYS_unlinkat, here, a, AT_REMOVEDIR as c_long),
            SYS_unlink => syscall(SYS_unlinkat, here, a, none),
            SYS_poll => {
                let milliseconds = c as c_int as c_long;
                let mut time = [milliseconds / 1000, milliseconds % 1000 * 1_000_000];
                let time = if milliseconds < 0 { std::ptr::null_mut() } else { &raw mut time };
                syscall(SYS_ppoll, a, b, time, none, none)
            }
            #[cfg(target_arch = "x86_64")]
            SYS_stat => syscall(SYS_newfstatat, here, a, b, none),
            #[cfg(target_arch = "x86_64")]
            SYS_lstat => syscall(SYS_newfstatat, here, a, b, AT_SYMLINK_NOFOLLOW as c_long),
            _ => return None,
        }
    })
}

/// arm64 never had the old calls.
#[cfg(target_arch = "aarch64")]
unsafe fn equivalent(_: [c_long; 4]) -> Option<c_long> {
    None
}

/// Takes the place of musl's, which makes a refused call with all signals blocked. Unlike musl's,
/// it does not make `malloc` safe in the child, and ours only exec.
#[cfg(target_arch = "x86_64")]
#[unsafe(no_mangle)]
extern "C" fn fork() -> libc::pid_t {
    let none = 0 as c_long;
    // SAFETY: with no flags and no new stack, the child is a copy of us that shares no memory.
    unsafe { libc::syscall(libc::SYS_clone, libc::SIGCHLD as c_long, none, none, none, none) as _ }
}
