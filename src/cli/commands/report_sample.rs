//! `simpleperf report-sample`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::base::values;
use crate::cli::args::profile::{ProfileArgs, last_input};
use crate::cli::output;
use crate::formats::perfdata::Source;
use crate::profile::{Depth, Options};
use crate::views::report_sample;

/// Print each sample of a recording, or convert it for Android Studio
#[derive(clap::Args)]
#[command(after_help = "Examples:
  simpleperf report-sample --show-callchain
  simpleperf report-sample --protobuf --show-callchain -o perf.trace")]
pub struct Args {
    /// The recording or protobuf trace, gzipped or not; - is standard input
    #[arg(short, value_name = "FILE", default_value = "perf.data")]
    input: Vec<PathBuf>,

    /// Write to FILE [default: standard output, or with --protobuf report_sample.trace]
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Write the protobuf trace that Android Studio reads
    #[arg(long)]
    protobuf: bool,

    /// Print the records of such a trace, in place of reading a recording
    #[arg(long, value_name = "FILE")]
    dump_protobuf_report: Option<PathBuf>,

    /// Include each sample's callers
    #[arg(long)]
    show_callchain: bool,

    /// Say whether each frame was native, interpreted, compiled by the JIT, or ART's own
    #[arg(long)]
    show_execution_type: bool,

    /// Drop runs of up to this many samples of a thread whose stacks are broken
    #[arg(long, value_name = "SAMPLES", default_value_t = 3, value_parser = values::unsigned::<u64>)]
    remove_gaps: u64,

    /// Drop kernel frames if the recorder could not name them
    #[arg(long)]
    remove_unknown_kernel_symbols: bool,

    #[command(flatten)]
    profile: ProfileArgs,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result<()> {
    if let Some(trace) = &args.dump_protobuf_report {
        let cannot_read = || format!("cannot read {}", trace.display());
        let bytes =
            Source::open(trace).and_then(|it| it.part(0, it.len())).with_context(cannot_read)?;
        return output::write_to(args.output.as_deref(), out, |out| {
            report_sample::print_trace(&bytes, out).with_context(cannot_read)
        });
    }
    let path = args.output.as_deref().or(args.protobuf.then_some(Path::new("report_sample.trace")));
    let input = last_input(&args.input);
    output::check_apart(path, input)?;
    let mut preset = Options::report_sample();
    preset.rewrite.java.mark_execution = args.show_execution_type;
    preset.rewrite.drop_unnamed_kernel = args.remove_unknown_kernel_symbols;
    if !args.show_callchain {
        // The sampled frame stays even if it is ART's.
        (preset.depth, preset.rewrite.java.hide_art) = (Depth::Leaf, false);
    }
    let profile = args.profile.open(&[input], preset)?;
    let write =
        |out: &mut dyn Write| report_sample::write(&profile, args.protobuf, args.remove_gaps, out);
    output::write_to(path, out, write)
}
