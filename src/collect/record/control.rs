//! `--stdio-controls-profiling`: the commands with which an app controls its own recording.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};

#[derive(Debug, PartialEq)]
pub enum Command {
    Pause,
    Resume,
    Unknown(String),
}

/// Standard input, unbuffered, so that waiting for it to be readable misses no line.
pub struct Commands {
    input: File,
    partial_line: Vec<u8>,
}

impl Commands {
    pub fn from_stdin() -> io::Result<Commands> {
        Ok(Commands {
            input: io::stdin().as_fd().try_clone_to_owned()?.into(),
            partial_line: Vec::new(),
        })
    }

    /// The commands that have arrived whole, or `None` once the input is closed.
    pub fn read(&mut self) -> Option<Vec<Command>> {
        let mut chunk = [0; 256];
        let len = self.input.read(&mut chunk).ok().filter(|&len| len > 0)?;
        self.partial_line.extend(&chunk[..len]);
        let whole_len =
            self.partial_line.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        let lines: Vec<u8> = self.partial_line.drain(..whole_len).collect();
        let command = |line: &str| match line.trim() {
            "pause" => Command::Pause,
            "resume" => Command::Resume,
            other => Command::Unknown(other.to_owned()),
        };
        Some(String::from_utf8_lossy(&lines).lines().map(command).collect())
    }
}

impl AsFd for Commands {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.input.as_fd()
    }
}
