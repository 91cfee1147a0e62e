//! The states between which a thread's time divides.

/// What a thread was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    /// Waiting for a CPU: preempted, or woken and not yet run.
    Runnable,
    /// Waiting for an event, in a sleep that a signal could end.
    Sleeping,
    /// In an uninterruptible sleep, which is mostly for a disk.
    Io,
    /// Off the CPU, in a recording that does not say how.
    Blocked,
}

impl State {
    pub const ALL: [State; 5] =
        [State::Running, State::Runnable, State::Sleeping, State::Io, State::Blocked];

    pub fn name(self) -> &'static str {
        ["running", "runnable", "sleeping", "io", "blocked"][self as usize]
    }

    /// From `prev_state` of `sched:sched_switch`.
    pub fn from_prev_state(bits: u64) -> State {
        match bits & 0xff {
            0 => State::Runnable,
            _ if bits & 2 != 0 => State::Io,
            _ => State::Sleeping,
        }
    }
}
