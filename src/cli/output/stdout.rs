//! Writing to what may be a terminal, or a pipe that its reader closes.

use std::io::{self, IsTerminal, Write};

use crate::base::text;

/// Keeps what is written from steering a terminal, if it goes to one.
pub struct Guarded<W> {
    out: W,
    is_terminal: bool,
}

impl<W: IsTerminal> Guarded<W> {
    pub fn new(out: W) -> Guarded<W> {
        Guarded { is_terminal: out.is_terminal(), out }
    }
}

impl<W: Write> Write for Guarded<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_terminal {
            return self.out.write(bytes);
        }
        self.out.write_all(text::harmless_but_painted(bytes).as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Standard output, which remembers whether its reader went away.
pub struct Stdout {
    out: Guarded<io::Stdout>,
    closed: bool,
}

impl Stdout {
    pub fn new() -> Stdout {
        Stdout { out: Guarded::new(io::stdout()), closed: false }
    }

    /// Whether a write failed because the pipe was closed, as `| head` does.
    pub fn was_closed(&self) -> bool {
        self.closed
    }

    fn watch<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        result.map_err(|error| {
            self.closed |= error.kind() == io::ErrorKind::BrokenPipe;
            io::Error::new(error.kind(), format!("cannot write to standard output: {error}"))
        })
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let result = self.out.write(bytes);
        self.watch(result)
    }

    fn flush(&mut self) -> io::Result<()> {
        let result = self.out.flush();
        self.watch(result)
    }
}
