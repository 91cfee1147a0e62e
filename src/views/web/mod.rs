//! What the HTML report and the SVGs share, so that they look and search alike.

mod kind;
pub mod notes;

use std::io::{self, Write};

pub use kind::{Colour, Kind, WAITING};

pub const SEARCH: &str = include_str!("search.js");

/// Joins ES modules into one script, in which each sees the others' names without asking. Each
/// must come after those that it imports.
pub fn write_script(modules: &[&str], out: &mut dyn Write) -> io::Result<()> {
    let mut is_in_import = false;
    for line in modules.iter().flat_map(|module| module.lines()) {
        let is_import = is_in_import || line.starts_with("import ");
        is_in_import = is_import && !line.ends_with(';');
        if !is_import {
            writeln!(out, "{}", line.strip_prefix("export ").unwrap_or(line))?;
        }
    }
    Ok(())
}
