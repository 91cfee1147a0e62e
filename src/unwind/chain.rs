//! The result of unwinding: the frames, and why they end.

/// The frames of one sample, innermost first. Reuse one, and unwinding does not allocate.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    /// The sampled address, then return addresses that are stepped back into their calls.
    pub ips: Vec<u64>,
    /// Each frame's stack pointer.
    pub sps: Vec<u64>,
    /// Whether it was cut where the thread had moved to another stack, and not for its depth.
    pub ends_on_other_stack: bool,
    /// The joiner's handle for this chain's missing callers.
    pub(super) gap: Option<Gap>,
}

/// The unknown callers of a cut chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    /// The activation of the chain's outermost frame.
    pub(super) activation: u32,
    pub(super) time: u64,
}

impl Chain {
    /// About as many frames as one sample record has room for.
    pub(super) const MAX_LEN: usize = 8000;

    /// The callers that the joiner has not added.
    pub fn gap(&self) -> Option<Gap> {
        self.gap
    }

    pub(super) fn len(&self) -> usize {
        self.ips.len()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, ip: u64, sp: u64) {
        self.ips.push(ip);
        self.sps.push(sp);
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.ips.truncate(len);
        self.sps.truncate(len);
    }

    pub(super) fn clear(&mut self) {
        self.truncate(0);
        (self.gap, self.ends_on_other_stack) = (None, false);
    }
}

/// Why a chain ends where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The chain is whole: it ends in the function that its thread began with.
    FirstFrame,
    /// The next frame needs the word at this address, which is not in the copy of the stack.
    OutOfStack(u64),
    /// The last frame runs on a stack that many callers share, such as that of Go's scheduler.
    SharedStack,
    /// The binary has no unwind information for the last frame.
    NoUnwindInfo,
    /// No code is known at this address.
    NoMapping(u64),
    /// The last frame's binary is absent, is another build, or is no ELF file.
    UnreadableBinary,
    /// The last frame claims to be its own caller.
    RepeatedFrame,
    TooDeep,
    /// The kernel could copy none of the stack: the thread was in the middle of `exec` or `exit`,
    /// or was faulting in a new page of stack. Only [`super::Mode::BestEffort`] tells this apart.
    NoStack,
    /// The thread has no user mode. The chain is empty.
    NoRegisters,
}

impl Ending {
    /// Whether the thread's first frame was reached.
    pub fn is_whole(self) -> bool {
        self == Ending::FirstFrame
    }

    /// Whether only the size of the copy ended the chain, so that other samples may complete it.
    pub fn is_cut(self) -> bool {
        matches!(self, Ending::OutOfStack(_))
    }

    /// The `error_code` of an unwinding-result record.
    pub fn error_code(self) -> u64 {
        match self {
            Ending::FirstFrame | Ending::NoRegisters => 0,
            Ending::OutOfStack(_) | Ending::SharedStack | Ending::NoStack => 1,
            Ending::NoUnwindInfo => 2,
            Ending::NoMapping(_) => 4,
            Ending::TooDeep => 5,
            Ending::RepeatedFrame => 6,
            Ending::UnreadableBinary => 7,
        }
    }

    /// The `error_addr` of an unwinding-result record.
    pub fn error_address(self) -> u64 {
        match self {
            Ending::OutOfStack(address) | Ending::NoMapping(address) => address,
            _ => 0,
        }
    }
}
