//! Where a subcommand's text goes.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use clap::ArgMatches;

use crate::staged_file::StagedFile;
use crate::{bytes, text};

const BUFFER_SIZE: usize = 1 << 16;

/// Calls `write` with the file at `path`, and keeps any earlier file there unless it succeeds.
pub fn write_file(path: &Path, write: impl FnOnce(File) -> Result<()>) -> Result<()> {
    let (mut staged, file) = StagedFile::create_for_whole(path)?;
    unless_input_shrank(write(file)).map_err(|error| {
        match error.chain().next().is_some_and(|top| top.is::<io::Error>()) {
            true => error.context(format!("cannot write {}", path.display())),
            false => error,
        }
    })?;
    staged.commit()
}

/// `result`, unless a file that it came from was cut meanwhile. That also explains any other error.
pub fn unless_input_shrank<T>(result: Result<T>) -> Result<T> {
    bytes::check_mappings().map_err(|error| anyhow!("{error}")).and(result)
}

/// Calls `write` with the file at `path`, or else with standard output.
pub fn write_bytes(
    path: Option<&Path>,
    stdout: &mut dyn Write,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let Some(path) = path else { return write(stdout) };
    write_file(path, |file| write_buffered(Guarded::new(file), write))
}

/// Like [`write_bytes`], for text that has names from a recording in it.
pub fn write_text(
    path: Option<&Path>,
    stdout: &mut dyn Write,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    write_bytes(path, stdout, |out| write_buffered(Names(out), write))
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
            true => write_buffered(Names(&mut out), write)?,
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

/// Refuses a command line whose output is a file that it also names for another purpose.
pub fn check_arguments_apart(matches: &ArgMatches) -> Result<()> {
    const OUTPUT_IDS: [&str; 2] = ["output", "flamegraph"];
    let mut paths: Vec<(&str, &Path)> = Vec::new();
    for level in std::iter::successors(Some(matches), |it| Some(it.subcommand()?.1)) {
        for id in level.ids().map(clap::Id::as_str) {
            let values = level.try_get_many::<PathBuf>(id).ok().flatten();
            paths.extend(values.into_iter().flatten().map(|path| (id, &**path)));
            // Of a command to run, only the program is known to be a file that it needs.
            let command = level.try_get_many::<OsString>(id).ok().flatten();
            let program = command.and_then(|mut words| words.next()).map(Path::new);
            paths.extend(program.filter(|it| it.components().count() > 1).map(|it| (id, it)));
        }
    }
    for (id, output) in paths.iter().filter(|(id, _)| OUTPUT_IDS.contains(id)) {
        let mut others = paths.iter().filter(|(other, _)| other != id);
        others.try_for_each(|(_, input)| check_apart(Some(output), input))?;
    }
    Ok(())
}

/// Refuses an output that would replace an input, which may be `-` for standard input.
pub fn check_apart(output: Option<&Path>, input: &Path) -> Result<()> {
    let source = if input == Path::new("-") { Path::new("/dev/stdin") } else { input };
    ensure!(
        !output.is_some_and(|output| output.is_file() && is_same_file(output, source)),
        "the output would replace the input, {}; give -o another name",
        input.display()
    );
    Ok(())
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    #[cfg(unix)]
    let identify = |path: &Path| {
        use std::os::unix::fs::MetadataExt;
        path.metadata().ok().map(|it| (it.dev(), it.ino()))
    };
    #[cfg(not(unix))]
    let identify = |path: &Path| path.canonicalize().ok();
    identify(a).is_some_and(|a| Some(a) == identify(b))
}

/// Gives names back the bytes that they were recorded with.
struct Names<'a>(&'a mut dyn Write);

impl Write for Names<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(&text::encode(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Keeps what is written from steering a terminal, if it goes to one.
struct Guarded<W> {
    out: W,
    is_terminal: bool,
}

impl<W: IsTerminal> Guarded<W> {
    fn new(out: W) -> Guarded<W> {
        Guarded { is_terminal: out.is_terminal(), out }
    }
}

impl<W: Write> Write for Guarded<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_terminal {
            return self.out.write(bytes);
        }
        self.out.write_all(text::harmless(bytes).as_bytes()).map(|()| bytes.len())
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
