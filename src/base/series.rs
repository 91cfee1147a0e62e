//! Repeated runs: the folders that hold them, their names, and their order.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::staged_file::StagedFile;

/// The folders of two commands that take turns.
pub const SIDES: [&str; 2] = ["base", "new"];

/// The runs that are wanted.
pub struct Series {
    pub folder: PathBuf,
    pub extension: &'static str,
    /// How many runs of each command, where zero is without end.
    pub rounds: usize,
    pub has_two_sides: bool,
    /// Whether to number on from earlier runs, which are otherwise refused.
    pub appends: bool,
}

/// One run that is due.
pub struct Turn {
    /// Which command it is of, as an index of [`SIDES`].
    #[cfg_attr(not(perf_events), allow(dead_code, reason = "`device` has one side"))]
    pub side: usize,
    pub path: PathBuf,
}

impl Series {
    /// Creates the folders, and gives the runs in the order to make them.
    pub fn begin(&self) -> Result<impl Iterator<Item = Turn> + use<>> {
        let folders = match self.has_two_sides {
            true => SIDES.map(|side| self.folder.join(side)).into(),
            false => vec![self.folder.clone()],
        };
        for folder in folders.iter().chain([&self.folder]) {
            ensure!(
                last_run(folder)? == 0 || self.appends,
                "{} already has runs, which may be of another build; give -o another folder, or \
                 add to them with --append",
                folder.display()
            );
        }
        let mut sides = Vec::new();
        for folder in folders {
            fs::create_dir_all(&folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
            sides.push((u64::from(last_run(&folder)?), folder));
        }
        let extension = self.extension;
        let rounds = if self.rounds == 0 { u64::MAX } else { self.rounds as u64 };
        Ok((1..=rounds).flat_map(move |round| {
            let turn = |(side, (last, folder)): (usize, &(u64, PathBuf))| Turn {
                side,
                path: folder.join(format!("run-{:03}.{extension}", last + round)),
            };
            let mut turns: Vec<_> = sides.iter().enumerate().map(turn).collect();
            // A B B A, so that a steady drift favours neither. Appended rounds keep to the pattern.
            if (sides[0].0 + round) % 2 == 0 {
                turns.reverse();
            }
            turns
        }))
    }
}

impl Turn {
    /// Has `write` make the run under a temporary name, so that only a whole one gets its own.
    pub fn make(&self, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let (mut staged, _) = StagedFile::create_beside(&self.path)?;
        write(staged.path())
            .with_context(|| format!("the series stops without {}", self.path.display()))?;
        staged.commit()?;
        log::info!("Wrote {}.", self.path.display());
        Ok(())
    }
}

/// The highest number of a run in `folder`, or zero.
fn last_run(folder: &Path) -> Result<u32> {
    let entries = match fs::read_dir(folder) {
        Ok(entries) => entries,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(0),
        Err(error) => bail!("cannot keep runs in {}: {error}", folder.display()),
    };
    let number = |name: &str| name.strip_prefix("run-")?.split_once('.')?.0.parse().ok();
    let numbers = entries.flatten().filter_map(|entry| number(entry.file_name().to_str()?));
    Ok(numbers.max().unwrap_or(0))
}
