//! `simpleperf merge`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::cli::output;
use crate::formats::perfdata::{self, Recording};

/// Join recordings of the same events on the same device into one
#[derive(clap::Args)]
#[command(after_help = "Examples:
  simpleperf merge -i first.data,second.data -o both.data")]
pub struct Args {
    /// The recordings; may be repeated
    #[arg(short, value_name = "FILE,...", value_delimiter = ',')]
    inputs: Vec<PathBuf>,

    /// The recording to write
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    ensure!(!args.inputs.is_empty(), "name the recordings to merge with -i FILE,FILE");
    let path = args.output.context("name the merged recording with -o FILE")?;
    let inputs: Vec<_> =
        args.inputs.iter().map(|input| Recording::open(input)).collect::<Result<_>>()?;
    output::write_private_file(&path, |file| {
        perfdata::merge(&Vec::from_iter(&inputs), file, |_| Ok(true))
    })
}
