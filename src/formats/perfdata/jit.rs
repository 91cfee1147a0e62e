//! The `jit` feature: what JIT compilers said of the code that samples hit.

use anyhow::{Context, Result};
use prost::Message;

use super::feature::{Feature, Features};

/// A piece of code that was compiled at run time.
#[derive(Clone, PartialEq, Message)]
pub struct JitFunction {
    #[prost(uint64, tag = 1)]
    pub start: u64,
    #[prost(uint32, tag = 2)]
    pub len: u32,
    #[prost(bytes, tag = 3)]
    pub name: Vec<u8>,
    /// When it was put there, by the monotonic clock. `None` in a list of what is there now, and 0
    /// in a log whose clock is not that of the samples.
    #[prost(uint64, optional, tag = 4)]
    pub time: Option<u64>,
    /// In order of offset.
    #[prost(message, repeated, tag = 5)]
    pub lines: Vec<JitLine>,
    #[prost(string, repeated, tag = 6)]
    pub files: Vec<String>,
    /// As it would be if it followed the code, at the next multiple of 8 bytes from its start.
    #[prost(bytes, tag = 7)]
    pub eh_frame: Vec<u8>,
}

impl JitFunction {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.len.into())
    }

    /// The file and line of the code at `offset` from its start.
    pub fn source(&self, offset: u64) -> Option<(&str, u32)> {
        let after = self.lines.partition_point(|it| u64::from(it.offset) <= offset);
        let entry = self.lines[..after].last()?;
        Some((self.files.get(entry.file as usize)?, entry.line))
    }
}

/// The source of a function's code from `offset` on.
#[derive(Clone, PartialEq, Message)]
pub struct JitLine {
    #[prost(uint32, tag = 1)]
    pub offset: u32,
    /// An index into the function's files.
    #[prost(uint32, tag = 2)]
    pub file: u32,
    #[prost(uint32, tag = 3)]
    pub line: u32,
}

/// Tells a process from the others that have had, or will have, its pid.
#[derive(Clone, PartialEq, Message)]
pub struct ProcessIdentity {
    #[prost(string, tag = 1)]
    pub boot_id: String,
    /// In clock ticks since boot.
    #[prost(uint64, tag = 2)]
    pub started: u64,
    #[prost(uint32, tag = 3)]
    pub uid: u32,
    /// Its pid in its own namespace.
    #[prost(uint32, tag = 4)]
    pub inner_pid: u32,
    /// Until the machine has made this many tasks, the pid cannot have been given out again.
    #[prost(uint64, tag = 5)]
    pub unique_until_forks: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct JitProcess {
    #[prost(uint32, tag = 1)]
    pub pid: u32,
    /// Those with a time. The others are only symbols of its `perf-PID.map`.
    #[prost(message, repeated, tag = 2)]
    pub functions: Vec<JitFunction>,
    /// Given if it outlived the recording with code that it has yet to name.
    #[prost(message, tag = 3)]
    pub identity: Option<ProcessIdentity>,
    /// Its anonymous executable memory, as pairs of start and end. Given if the stacks are kept,
    /// since an unwinder must tell return addresses from other words.
    #[prost(uint64, repeated, tag = 4)]
    pub code_ranges: Vec<u64>,
}

#[derive(Message)]
struct Section {
    #[prost(message, repeated, tag = 1)]
    processes: Vec<JitProcess>,
}

impl Features {
    pub fn jit_processes(&self) -> Result<Vec<JitProcess>> {
        let bytes = self.get(Feature::JIT).map_or(&[][..], |section| section);
        Ok(Section::decode(bytes).context("the jit section is damaged")?.processes)
    }

    pub fn set_jit_processes(&mut self, processes: Vec<JitProcess>) {
        if !processes.is_empty() {
            self.set(Feature::JIT, Section { processes }.encode_to_vec());
        }
    }
}
