//! `simpleperf latency`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use crate::cli::args::profile::{ProfileArgs, last_input};
use crate::cli::output;
use crate::profile::Options;
use crate::views::latency::{self, Format};

/// List a recording's sections and explain the slowest, or else its longest waits
#[derive(clap::Args)]
#[command(
    after_help = "It explains three, unless --slowest says otherwise. The filters choose among \
the sections or waits; whoever held one up is shown in any case.

Examples:
  simpleperf record --wakers --section-function handle_request ./server
  simpleperf latency
  simpleperf latency --section Choreographer#doFrame --slowest 10 --json"
)]
pub struct Args {
    /// The recording; - is standard input [default: perf.data]
    #[arg(short, long = "input", value_name = "FILE")]
    inputs: Vec<PathBuf>,

    /// Write to FILE [default: standard output]
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Print one JSON object, with times in nanoseconds
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    profile: ProfileArgs,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result<()> {
    let profile = args.profile.open(&[last_input(&args.inputs)], Options::scripts())?;
    let style = output::table_style(args.output.as_deref());
    let format = if args.json { Format::Json } else { Format::Text(style) };
    output::write_to(args.output.as_deref(), out, |out| latency::report(profile, format, out))
}
