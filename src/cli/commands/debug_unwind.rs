//! `simpleperf debug-unwind`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::base::values;
use crate::cli::output;
use crate::formats::perfdata::Recording;
use crate::symbols::{Libraries, SymbolOptions};
use crate::unwind::Mode;
use crate::views::debug_unwind::{self, Replay};

/// Find out why call chains are broken
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("action").required(true))]
#[command(after_help = "Examples:
  simpleperf record -g --keep-failed-unwinding-debug-info ./program
  simpleperf debug-unwind --generate-report -o report.txt
  simpleperf debug-unwind --unwind-sample --sample-time 626970493946976
  simpleperf debug-unwind --generate-test-file --sample-time 626970493946976 -o one.data")]
pub struct Args {
    /// Unwind the stacks that --no-unwind or --keep-failed-unwinding-debug-info kept
    #[arg(long, group = "action")]
    unwind_sample: bool,

    /// Print the failures that --keep-failed-unwinding-result or -debug-info kept
    #[arg(long, group = "action")]
    generate_report: bool,

    /// Write a small recording that has only the samples of --sample-time
    #[arg(long, group = "action")]
    generate_test_file: bool,

    /// The recording
    #[arg(short, value_name = "FILE", default_value = "perf.data")]
    input: PathBuf,

    /// Write to FILE instead of standard output
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Take only the samples with these times; may be repeated
    #[arg(long, value_name = "NS,...", value_delimiter = ',', value_parser = values::unsigned::<u64>)]
    sample_time: Vec<u64>,

    /// Look for each binary under DIR by its path on the device
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,

    /// With --unwind-sample, print only the totals
    #[arg(long)]
    skip_sample_print: bool,

    /// With --unwind-sample, unwind as `record` does, and count how the chains end
    #[arg(long, conflicts_with_all = ["generate_report", "generate_test_file"])]
    best_effort: bool,

    /// Keep these binaries and their symbols in the test file; may be repeated
    #[arg(long, value_name = "PATH,...", value_delimiter = ',')]
    keep_binaries_in_test_file: Vec<String>,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result<()> {
    let (path, times) = (args.output.as_deref(), &args.sample_time[..]);
    let recording = Recording::open(&args.input)?;
    let mut libraries =
        Libraries::new(&SymbolOptions { symfs: args.symfs, ..SymbolOptions::default() })?;
    libraries
        .add_recording(&recording)
        .with_context(|| format!("cannot read {}", recording.name))?;
    if args.generate_test_file {
        let path = path.context("name the test file with -o FILE")?;
        ensure!(!times.is_empty(), "choose the samples for the test file with --sample-time");
        let binaries = &args.keep_binaries_in_test_file;
        return output::write_private_file(path, |file| {
            debug_unwind::write_test_file(&recording, libraries, times, binaries, file)
        });
    }
    output::write_private_text(path, out, |out| {
        if args.generate_report {
            return debug_unwind::print_failures(&recording, libraries, times, out);
        }
        let mode = if args.best_effort { Mode::BestEffort } else { Mode::CfiOnly };
        let replay = Replay { mode, times, prints_samples: !args.skip_sample_print };
        debug_unwind::replay(&recording, libraries, &replay, out)
    })
}
