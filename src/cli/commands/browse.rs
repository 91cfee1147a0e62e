//! `simpleperf browse`

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::annotate::CodeArgs;
use super::report;
use crate::cli::args::profile::ProfileArgs;
use crate::profile::Options;
use crate::views::browse::{self, Config};
use crate::views::diff;

/// Explore a recording in the terminal, or what changed between two
#[derive(clap::Args)]
#[command(after_help = "The keys are on the screen, and ? lists them all.

Examples:
  simpleperf browse
  simpleperf browse --symdir out/symbols --source-dirs src app.data
  simpleperf browse before.data after.data")]
pub struct Args {
    /// The recording or protobuf trace, gzipped or not; or the base and the new one [default: perf.data]
    #[arg(value_name = "FILE", num_args = 0..=2)]
    files: Vec<PathBuf>,

    /// The same as FILE
    #[arg(short, value_name = "FILE", conflicts_with = "files")]
    input: Vec<PathBuf>,

    /// What sets the rows of the first page apart, as in `report`
    #[arg(long, value_name = "KEY,...", default_value = "dso,symbol")]
    sort: String,

    /// Begin with functions in order of their total cost, which includes what they call
    #[arg(long, overrides_with = "no_children")]
    children: bool,

    /// Go by their own cost, as is the default
    #[arg(long)]
    no_children: bool,

    #[command(flatten)]
    profile: ProfileArgs,

    #[command(flatten)]
    code: CodeArgs,
}

pub fn run(args: Args) -> Result<()> {
    let mut files = [args.files, args.input].concat();
    ensure!(files.len() <= 2, "browse takes one recording, or two to compare");
    ensure!(
        !files.iter().any(|file| file.as_os_str() == "-"),
        "browse reads keys from standard input, so the recording must be a file"
    );
    files.extend(files.is_empty().then(|| "perf.data".into()));
    let keys = args.sort.split(',').map(|name| report::sort_key(name, true));
    let keys = keys.collect::<Result<Vec<_>>>()?;
    ensure!(
        !keys.iter().any(|key| key.needs_branches()),
        "browse shows no branches; use `report -b`"
    );
    if let Some(key) = keys.iter().find(|key| files.len() == 2 && !diff::KEYS.contains(key)) {
        anyhow::bail!("the rows of two recordings cannot be matched by {}", key.name());
    }
    let config = Config {
        keys,
        show_children: args.children,
        hide_kernel: false,
        hide_user: false,
        code: args.code.for_browsing()?,
    };
    // The figures are those of `report`, or of `diff`.
    let mut preset = if files.len() == 2 { Options::scripts() } else { Options::report() };
    preset.naming.tidy = true;
    browse::browse(args.profile.open(&files, preset)?, config)
}
