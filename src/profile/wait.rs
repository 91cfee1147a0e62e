//! Why a thread was off the CPU, and who ended that.

use super::stacks::StackId;
use super::state::State;
use super::tables::ThreadId;

/// What is known of an off-CPU sample. A wait with a waker is followed by a runnable one.
#[derive(Clone, Copy)]
pub struct Wait {
    pub state: State,
    pub waker: Option<Waker>,
    /// Whether the thread was seen to run again, and so something must have woken it.
    pub has_ended: bool,
    /// Whether this is the runnable rest of a wait, and not a preemption.
    pub was_woken: bool,
    /// Where it ran next, if the recording says.
    pub next_cpu: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct Waker {
    pub time: u64,
    pub cpu: u32,
    /// `None` for an interrupt.
    pub thread: Option<ThreadId>,
    /// Empty if it is not known. An interrupt's has only the kernel's frames.
    pub stack: StackId,
}
