//! Where a subcommand's text goes.

mod overwrite;
mod pager;
mod stdout;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Result, anyhow};

use crate::base::bytes;
use crate::base::staged_file::{Access, StagedFile};
use crate::base::table::Style;
use crate::base::terminal;

pub use overwrite::{check_apart, check_arguments_apart};
pub use pager::paged;
use stdout::Guarded;
pub use stdout::Stdout;

const BUFFER_SIZE: usize = 1 << 16;

/// How to lay out a table that goes to `path`, or else to standard output.
pub fn table_style(path: Option<&Path>) -> Style {
    let window = path.is_none().then(terminal::stdout).flatten();
    window.map_or(Style::Aligned, |size| Style::Fitted(size.columns.into()))
}

/// Calls `write` with the file at `path`, and keeps any earlier file there unless it succeeds.
pub fn write_file(path: &Path, write: impl FnOnce(File) -> Result<()>) -> Result<()> {
    write_file_for(path, Access::Usual, write)
}

/// Like [`write_file`], for what can hold raw stacks or kernel addresses.
pub fn write_private_file(path: &Path, write: impl FnOnce(File) -> Result<()>) -> Result<()> {
    write_file_for(path, Access::Private, write)
}

/// Like [`write_to`], for the same.
pub fn write_private_text(
    path: Option<&Path>,
    stdout: &mut dyn Write,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let Some(path) = path else { return write_to(None, stdout, write) };
    write_private_file(path, |file| write_buffered(Guarded::new(file), write))
}

fn write_file_for(
    path: &Path,
    access: Access,
    write: impl FnOnce(File) -> Result<()>,
) -> Result<()> {
    let (mut staged, file) = StagedFile::create_for_whole(path, access)?;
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
pub fn write_to(
    path: Option<&Path>,
    stdout: &mut dyn Write,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let Some(path) = path else { return write_buffered(stdout, write) };
    write_file(path, |file| write_buffered(Guarded::new(file), write))
}

/// Like [`write_to`], for a gzipped file.
pub fn write_gzipped(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    write_file(path, |file| {
        let mut out = flate2::write::GzEncoder::new(file, flate2::Compression::new(3));
        write_buffered(&mut out, write)?;
        Ok(out.try_finish()?)
    })
}

fn write_buffered(out: impl Write, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_SIZE, out);
    write(&mut out)?;
    Ok(out.flush()?)
}
