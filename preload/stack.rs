//! Copying the stack without reading past its end, which no C library tells without allocating.

use crate::arch::{self, syscall};
use crate::thread::Thread;

const PAGE: usize = 4096;

/// A stack pointer further than this below the top is taken to be on another stack.
const DEEPEST: usize = 64 << 20;

unsafe extern "C" {
    safe fn getauxval(key: usize) -> usize;
}

/// What is left to copy.
pub struct Stack {
    next: usize,
    end: usize,
    /// Otherwise it is a coroutine's or a signal handler's, and may end anywhere.
    is_threads_own: bool,
}

impl Stack {
    pub fn above(sp: usize, size: usize, thread: &Thread) -> Stack {
        if thread.stack_top.get() == 0 {
            const AT_RANDOM: usize = 25;
            // The kernel puts those bytes above the first stack, and C libraries put a thread's
            // storage above its stack.
            let top = match thread.tid.get() == pid() as u32 {
                true => getauxval(AT_RANDOM),
                false => arch::thread_pointer(),
            };
            thread.stack_top.set(top & !7);
            thread.stack_low.set(top & !(PAGE - 1));
        }
        // A guard page ends the thread's own, so all down to that stays mapped.
        let (low, top) = (&thread.stack_low, thread.stack_top.get());
        while sp < low.get() && top - sp < DEEPEST && is_readable(low.get() - PAGE) {
            low.update(|low| low - PAGE);
        }
        let (end, is_threads_own) = (sp.saturating_add(size), (low.get()..top).contains(&sp));
        Stack { next: sp, end: if is_threads_own { end.min(top) } else { end }, is_threads_own }
    }

    /// Copies the next part, and gives its length.
    ///
    /// # Safety
    ///
    /// `to` must have room for `most` bytes, which is a multiple of 8.
    pub unsafe fn read(&mut self, to: *mut usize, most: usize) -> usize {
        let mut length = most.min(self.end - self.next);
        if self.is_threads_own {
            // Not by `memcpy`, which a sanitizer would check.
            for word in 0..length / size_of::<usize>() {
                // SAFETY: the one is readable, and the other has the room.
                unsafe { *to.add(word) = (self.next as *const usize).add(word).read_volatile() };
            }
        } else {
            // A page at a time, since a range that runs into a hole may fail as a whole.
            let first = length.min(PAGE - self.next % PAGE);
            let (ours, theirs) =
                ([to as usize, length], [self.next, first, self.next + first, length - first]);
            let arguments = [pid(), ours.as_ptr() as usize, 1, theirs.as_ptr() as usize, 2];
            // SAFETY: the kernel writes only to `to`, and checks what it reads.
            length = unsafe { syscall(arch::PROCESS_VM_READV, arguments) }.unwrap_or(0);
        }
        self.next += length;
        length
    }
}

pub fn pid() -> usize {
    // SAFETY: it takes no arguments.
    unsafe { syscall(arch::GETPID, []) }.unwrap_or(0)
}

/// No sandbox forbids this call, which reads its set before it refuses an unknown action.
fn is_readable(address: usize) -> bool {
    const EINVAL: usize = 22;
    // SAFETY: it fails either way, and so changes nothing.
    unsafe { syscall(arch::RT_SIGPROCMASK, [usize::MAX, address, 0, 8]) == Err(EINVAL) }
}
