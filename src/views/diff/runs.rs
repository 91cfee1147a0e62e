//! The runs of each side, and the basis on which they can be compared.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;

use crate::base::stopped_by::StoppedBy;
use crate::profile::Input;

/// What a run's cost is taken to be.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Basis {
    /// All that it counted, for runs that do the same work
    Run,
    /// What it counted in a second, for runs that are stopped by time
    Second,
}

/// The file at `path`, or the files of the folder there.
pub fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let list = path.read_dir().and_then(|list| list.map(|it| Ok(it?.path())).collect());
    let mut files: Vec<PathBuf> =
        list.with_context(|| format!("cannot read {}", path.display()))?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        !(file.is_dir()
            || name.starts_with('.')
            || name.ends_with(".old")
            || name.ends_with(".tmp"))
    });
    files.sort();
    ensure!(!files.is_empty(), "the folder {} holds no runs", path.display());
    Ok(files)
}

/// How one run was measured.
#[derive(Default)]
pub struct Run {
    pub name: String,
    /// 0 for the base, and 1 for the new side.
    pub side: usize,
    pub seconds: Option<f64>,
    /// Whether `--duration` ended it.
    pub is_timed: bool,
    pub device: Option<String>,
    pub machine: Option<String>,
    pub has_off_cpu_time: bool,
    /// The share of its samples that was lost.
    pub loss: f64,
    pub has_serious_loss: bool,
}

impl Run {
    pub fn of_recording(input: &Input, side: usize) -> Run {
        let (metadata, lost) = (&input.metadata, input.lost_samples as f64);
        let words = metadata.cmdline.iter().flat_map(|line| line.split_str(" "));
        let duration = words.skip_while(|word| *word != b"--duration").nth(1);
        let duration = duration.and_then(|word| word.to_str().ok()?.parse::<f64>().ok());
        let seconds = metadata.sampled_time().map(|it| it as f64 / 1e9).or(duration);
        Run {
            name: metadata.name.clone(),
            side,
            seconds,
            // Upstream does not say what stopped it.
            is_timed: metadata
                .meta
                .get(StoppedBy::KEY)
                .map_or(duration.is_some(), |it| it == StoppedBy::Duration.name()),
            device: metadata.meta.get("product_props").map(str::to_owned),
            machine: metadata.machine.clone(),
            has_off_cpu_time: metadata.has_off_cpu_time(),
            loss: lost / (lost + input.recorded_samples as f64).max(1.0),
            has_serious_loss: input.serious_loss().is_some(),
        }
    }

    /// What turns its weights into costs.
    pub fn scale(&self, basis: Basis) -> Result<f64> {
        let seconds = match (basis, self.seconds) {
            (Basis::Run, _) => 1.0,
            (Basis::Second, Some(seconds @ 1e-9..1e9)) => seconds,
            _ => bail!("{} does not say how long it ran; pass --per run", self.name),
        };
        Ok(1.0 / seconds / (1.0 - self.loss))
    }
}

/// The basis for `runs`, and why their costs cannot be compared, if they cannot.
pub fn basis(runs: &[Run], asked: Option<Basis>) -> (Basis, Option<String>) {
    let two = |of: fn(&Run) -> &Option<String>| {
        let mut known = runs.iter().filter_map(|run| of(run).as_ref());
        let first = known.next()?;
        known.find(|&it| it != first).map(|other| format!("{first} and {other}"))
    };
    let differ = |of: fn(&Run) -> bool| runs.iter().any(|run| of(run) != of(&runs[0]));
    let obstacle = if runs.iter().any(|run| run.has_serious_loss) {
        Some("samples were lost".into())
    } else if let Some(devices) = two(|run| &run.device).or_else(|| two(|run| &run.machine)) {
        Some(format!("the devices differ: {devices}"))
    } else if differ(|run| run.has_off_cpu_time) {
        Some("only some runs have off-CPU time".into())
    } else if asked.is_none() && differ(|run| run.is_timed) {
        Some("only some runs were stopped by --duration (--per chooses a basis)".into())
    } else {
        None
    };
    let usual = if runs.iter().all(|run| run.is_timed) { Basis::Second } else { Basis::Run };
    (asked.unwrap_or(usual), obstacle)
}

/// Like [`basis`], for recordings, which may be of memory.
pub fn recorded_basis(
    runs: &mut [Run],
    asked: Option<Basis>,
    is_memory: bool,
) -> (Basis, Option<String>) {
    if !is_memory {
        return basis(runs, asked);
    }
    // A heap's lost records are frees as well as allocations, so none can be made up for.
    runs.iter_mut().for_each(|run| run.loss = 0.0);
    (asked.unwrap_or(Basis::Run), None)
}
