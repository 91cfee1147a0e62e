//! Where a subcommand's text goes.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use anyhow::{Result, ensure};

use crate::staged_file::StagedFile;
use crate::text;

const BUFFER_SIZE: usize = 1 << 16;

/// Calls `write` with the file at `path`, and keeps any earlier file there unless it succeeds.
pub fn write_file(path: &Path, write: impl FnOnce(File) -> Result<()>) -> Result<()> {
    let (mut staged, file) = StagedFile::create(path)?;
    write(file).map_err(|error| {
        match error.chain().next().is_some_and(|top| top.is::<io::Error>()) {
            true => error.context(format!("cannot write {}", path.display())),
            false => error,
        }
    })?;
    staged.commit()
}

/// Calls `write` with the file at `path`, or else with standard output.
pub fn write_bytes(
    path: Option<&Path>,
    stdout: &mut dyn Write,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let Some(path) = path else { return write(stdout) };
    write_file(path, |file| write_buffered(file, write))
}

/// Like [`write_bytes`], for text that has names from a recording in it.
pub fn write_text(
    path: Option<&Path>,
    stdout: &mut dyn Write,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let is_terminal = path.is_none() && io::stdout().is_terminal();
    write_bytes(path, stdout, |out| write_buffered(Names { out, is_terminal }, write))
}

/// Like [`write_text`] or [`write_bytes`], for a gzipped file.
#[cfg(feature = "views")]
pub fn write_gzipped(
    path: &Path,
    is_text: bool,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    write_file(path, |file| {
        let mut out = flate2::write::GzEncoder::new(file, flate2::Compression::new(3));
        match is_text {
            true => write_buffered(Names { out: &mut out, is_terminal: false }, write)?,
            false => write_buffered(&mut out, write)?,
        }
        Ok(out.try_finish()?)
    })
}

fn write_buffered(out: impl Write, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_SIZE, out);
    write(&mut out)?;
    Ok(out.flush()?)
}

/// Refuses an output that would replace an input.
pub fn check_apart(output: Option<&Path>, input: &Path) -> Result<()> {
    let is_input = output
        .and_then(|it| it.canonicalize().ok())
        .is_some_and(|it| it.is_file() && Some(it) == input.canonicalize().ok());
    ensure!(
        !is_input,
        "the output would replace the input, {}; give -o another name",
        input.display()
    );
    Ok(())
}

/// Gives names back the bytes that they were recorded with, but keeps them from steering a terminal.
struct Names<'a> {
    out: &'a mut dyn Write,
    is_terminal: bool,
}

impl Write for Names<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_terminal {
            let is_unsafe =
                |c: char| c.is_control() && c != '\n' && c != '\t' || text::is_raw_byte(c);
            self.out
                .write_all(String::from_utf8_lossy(bytes).replace(is_unsafe, "?").as_bytes())?;
        } else {
            self.out.write_all(&text::encode(bytes))?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Standard output, which remembers whether its reader went away.
#[derive(Default)]
pub struct Stdout {
    closed: bool,
}

impl Stdout {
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
        self.watch(io::stdout().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.watch(io::stdout().flush())
    }
}
