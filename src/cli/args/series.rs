//! The flags for a folder of repeated runs, which `stat` and `record` share.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::base::series::Series;
use crate::device::split_words;

#[derive(clap::Args)]
#[command(next_help_heading = "Repeated runs")]
pub struct SeriesArgs {
    /// Take turns with another command, given in one argument. Its runs go to FOLDER/new, and
    /// COMMAND's to FOLDER/base
    #[arg(long, value_name = "OTHER", requires = "repeat")]
    pub versus: Option<String>,

    /// Add to the runs that the folder already has
    #[arg(long)]
    pub append: bool,
}

impl SeriesArgs {
    /// The command of each side.
    pub fn commands(&self, base: &[OsString]) -> Result<Vec<Vec<OsString>>> {
        let mut commands = vec![base.to_vec()];
        if let Some(line) = &self.versus {
            let words = split_words(line).context("cannot split --versus into words")?;
            ensure!(!words.is_empty(), "--versus needs a command");
            commands.push(words.into_iter().map(OsString::from).collect());
        }
        Ok(commands)
    }

    pub fn series(&self, folder: &Path, extension: &'static str, rounds: usize) -> Series {
        let (has_two_sides, appends) = (self.versus.is_some(), self.append);
        Series { folder: folder.to_owned(), extension, rounds, has_two_sides, appends }
    }
}
