//! What takes assembly: thread-local storage, registers, and system calls that leave `errno` alone.

use core::arch::asm;

use crate::channel::Registers;

/// Picks the value for x86_64, arm64 or 32-bit ARM.
macro_rules! by_arch {
    ($x86_64:expr, $arm64:expr, $arm:expr $(,)?) => {{
        #[cfg(target_arch = "x86_64")]
        let value = $x86_64;
        #[cfg(target_arch = "aarch64")]
        let value = $arm64;
        #[cfg(target_arch = "arm")]
        let value = $arm;
        value
    }};
}

pub const READ: usize = by_arch!(0, 63, 3);
pub const CLOSE: usize = by_arch!(3, 57, 6);
pub const MMAP: usize = by_arch!(9, 222, 192);
pub const RT_SIGPROCMASK: usize = by_arch!(14, 135, 175);
pub const MADVISE: usize = by_arch!(28, 233, 220);
pub const NANOSLEEP: usize = by_arch!(35, 101, 162);
pub const GETPID: usize = by_arch!(39, 172, 20);
pub const PRCTL: usize = by_arch!(157, 167, 172);
pub const GETTID: usize = by_arch!(186, 178, 224);
pub const OPENAT: usize = by_arch!(257, 56, 322);
pub const READLINKAT: usize = by_arch!(267, 78, 332);
pub const PROCESS_VM_READV: usize = by_arch!(310, 270, 376);

/// Where among the [`Registers`] the stack pointer is.
pub const SP: usize = by_arch!(2, 12, 8);

/// The result, or the error's number.
///
/// # Safety
///
/// The arguments must be what that call expects.
#[allow(clippy::let_unit_value)]
pub unsafe fn syscall<const N: usize>(number: usize, given: [usize; N]) -> Result<usize, usize> {
    let [mut a, b, c, d, e, f] = core::array::from_fn(|at| given.get(at).copied().unwrap_or(0));
    // SAFETY: the caller's to ensure.
    unsafe {
        by_arch!(
            asm!(
                "syscall", inout("rax") number => a, in("rdi") a, in("rsi") b, in("rdx") c,
                in("r10") d, in("r8") e, in("r9") f, out("rcx") _, out("r11") _, options(nostack)
            ),
            asm!(
                "svc 0", in("x8") number, inout("x0") a, in("x1") b, in("x2") c, in("x3") d,
                in("x4") e, in("x5") f, options(nostack)
            ),
            asm!(
                "svc 0", in("r7") number, inout("r0") a, in("r1") b, in("r2") c, in("r3") d,
                in("r4") e, in("r5") f, options(nostack)
            ),
        )
    };
    if a.wrapping_neg().wrapping_sub(1) < 4095 { Err(a.wrapping_neg()) } else { Ok(a) }
}

#[inline(always)]
#[allow(clippy::let_unit_value)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: it only reads.
    unsafe {
        by_arch!(
            asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, pure, nomem)),
            asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, pure, nomem)),
            asm!("mrc p15, 0, {}, c13, c0, 3", out(reg) pointer, options(nostack, pure, nomem)),
        )
    };
    pointer
}

/// From the thread pointer to our storage, by the initial-exec model, which never calls the loader.
#[inline(always)]
#[allow(clippy::let_unit_value)]
pub fn thread_offset() -> usize {
    let offset;
    // SAFETY: it only reads what the loader has relocated.
    unsafe {
        by_arch!(
            asm!(
                "mov {}, [rip + simpleperf_thread@GOTTPOFF]",
                out(reg) offset, options(nostack, pure, nomem)
            ),
            asm!(
                "adrp {0}, :gottprel:simpleperf_thread",
                "ldr {0}, [{0}, :gottprel_lo12:simpleperf_thread]",
                out(reg) offset, options(nostack, pure, nomem)
            ),
            asm!(
                "ldr {0}, 3f", "2: ldr {0}, [pc, {0}]", "b 4f",
                "3: .word simpleperf_thread(GOTTPOFF) + (3b - 2b - 8)", "4:",
                out(reg) offset, options(nostack, pure, nomem)
            ),
        )
    };
    offset
}

/// Stores the caller's registers, in the order in which perf events number them.
#[inline(always)]
#[allow(clippy::let_unit_value)]
pub fn save_registers(registers: &mut Registers) {
    let to = registers.as_mut_ptr();
    // SAFETY: it writes only within `registers`.
    unsafe {
        by_arch!(
            asm!(
                "mov [rdi], rbx", "mov [rdi + 8], rbp", "mov [rdi + 16], rsp",
                "lea rax, [rip]", "mov [rdi + 24], rax",
                "mov [rdi + 32], r12", "mov [rdi + 40], r13", "mov [rdi + 48], r14",
                "mov [rdi + 56], r15",
                in("rdi") to, out("rax") _
            ),
            asm!(
                "stp x19, x20, [x0]", "stp x21, x22, [x0, 16]", "stp x23, x24, [x0, 32]",
                "stp x25, x26, [x0, 48]", "stp x27, x28, [x0, 64]", "stp x29, x30, [x0, 80]",
                "mov x1, sp", "adr x2, .", "stp x1, x2, [x0, 96]",
                in("x0") to, out("x1") _, out("x2") _
            ),
            asm!(
                "stm r0, {{r4-r11}}", "str sp, [r0, #32]", "str lr, [r0, #36]",
                "sub r1, pc, #8", "str r1, [r0, #40]",
                in("r0") to, out("r1") _
            ),
        )
    };
}
