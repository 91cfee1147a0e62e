//! What `latency` has to say. This is also the schema of `--json`; times are nanoseconds.

use serde::Serialize;

use crate::profile::{Name, State, Thread};

#[derive(Serialize)]
pub struct Findings {
    /// By their maximum, slowest first.
    pub sections: Vec<Statistics>,
    pub slowest: Vec<Explanation>,
    /// Without sections: the waits that began before the recording did, or had not ended with it.
    pub unfinished_waits: Vec<Explanation>,
    /// What the recording could not tell, a sentence each.
    pub notes: Vec<String>,
    /// What was lost while recording.
    pub warnings: Vec<String>,
}

/// Of the sections of one name.
#[derive(Serialize)]
pub struct Statistics {
    pub name: Name,
    pub count: usize,
    pub median: Option<u64>,
    pub p99: Option<u64>,
    pub max: Option<u64>,
    /// Those that the recording cut, which the other figures leave out.
    pub unfinished: usize,
}

#[derive(Serialize)]
pub struct Explanation {
    /// The section's title, or `None` for a wait.
    pub section: Option<Name>,
    pub thread: Who,
    /// From the start of the recording.
    pub start: u64,
    pub duration: u64,
    #[serde(rename = "async")]
    pub is_async: bool,
    #[serde(rename = "unfinished")]
    pub is_unfinished: bool,
    /// Whether events were lost while it lasted, so that a wait may pass for running.
    pub has_loss: bool,
    /// `None` unless time off the CPU was recorded.
    pub states: Option<States>,
    pub typical: Option<Typical>,
    /// The state that most exceeds a typical instance's, or failing one the longest.
    pub cause: Option<State>,
    pub parts: Vec<Part>,
    /// The sections within it that most exceed a typical instance's.
    pub nested: Vec<Nested>,
}

/// The mean of the middle half of the other instances.
#[derive(Serialize)]
pub struct Typical {
    pub instances: usize,
    pub duration: u64,
    pub states: Option<States>,
}

/// By [`State`].
#[derive(Clone, Copy, Default)]
pub struct States(pub [u64; State::ALL.len()]);

impl States {
    pub fn of(&self, state: State) -> u64 {
        self.0[state as usize]
    }
}

impl Serialize for States {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(State::ALL.map(|state| (state, self.of(state))))
    }
}

/// Some of a thread's time, in one state and at one place.
#[derive(Serialize)]
pub struct Part {
    pub state: State,
    /// `None` if the samples are not of a clock.
    pub duration: Option<u64>,
    /// Of what is being explained, from 0 to 1.
    pub share: f64,
    /// What a typical instance spends so.
    pub typical: Option<u64>,
    /// How many waits it sums up. What follows is of the longest.
    pub waits: usize,
    pub site: Site,
    pub woken_by: Option<WokenBy>,
    /// Who had the CPU, while this thread waited for it.
    pub cpu_users: Vec<CpuUser>,
}

/// A place in a program.
#[derive(Clone, Default, Serialize)]
pub struct Site {
    /// The call into the runtime or the kernel, such as `pthread_mutex_lock`.
    pub call: Option<Name>,
    /// The program's own functions, innermost first.
    pub stack: Vec<Name>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum WokenBy {
    Timer,
    /// `source` is a device's handler, or the kind of device.
    Interrupt {
        source: Option<String>,
    },
    /// `meanwhile` is empty for a thread that was not recorded.
    Thread {
        thread: Who,
        site: Site,
        meanwhile: Vec<Part>,
    },
}

#[derive(Serialize)]
pub struct CpuUser {
    /// `None` stands for all that was not recorded.
    pub thread: Option<Who>,
    pub duration: u64,
    pub site: Site,
}

#[derive(Serialize)]
pub struct Nested {
    pub name: Name,
    pub count: usize,
    pub duration: u64,
    pub typical: Option<u64>,
}

#[derive(Serialize)]
pub struct Who {
    pub name: Name,
    pub pid: i32,
    pub tid: i32,
}

impl From<&Thread> for Who {
    fn from(thread: &Thread) -> Who {
        Who { name: thread.name.clone(), pid: thread.pid.id, tid: thread.tid.id }
    }
}
