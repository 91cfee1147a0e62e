//! What each thread keeps for itself.

use core::cell::Cell;

/// All zeroes at first.
#[repr(C)]
pub struct Thread {
    /// The state of its random numbers, which is odd once it is seeded.
    pub random: Cell<u64>,
    /// Whether it is within a call of the allocator.
    pub is_inside: Cell<bool>,
    /// How many lookups of a function it is within.
    pub lookups: Cell<u8>,
    /// The process for which `tid` and `random` hold.
    pub serial: Cell<u32>,
    pub tid: Cell<u32>,
    /// The part of its own stack that is known to be readable.
    pub stack_low: Cell<usize>,
    pub stack_top: Cell<usize>,
}

// Stable Rust has thread-local storage only through `std`, whose kind may allocate.
core::arch::global_asm!(
    ".pushsection .tbss, \"awT\", %nobits",
    ".globl simpleperf_thread",
    ".hidden simpleperf_thread",
    ".type simpleperf_thread, %tls_object",
    ".balign 8",
    "simpleperf_thread: .zero {size}",
    ".popsection",
    size = const size_of::<Thread>(),
);

impl Thread {
    #[inline(always)]
    pub fn current() -> &'static Thread {
        let address = crate::arch::thread_pointer().wrapping_add(crate::arch::thread_offset());
        // SAFETY: it lasts as long as the thread, and as it is not `Sync` it stays there.
        unsafe { &*(address as *const Thread) }
    }
}
