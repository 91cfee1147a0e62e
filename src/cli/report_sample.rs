//! `simpleperf report-sample`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::input::{ReadingArgs, last_input};
use super::{output, values};
use crate::export::samples::{self, Config};
use crate::perfdata::Source;
use crate::profile::{Profile, UnknownName};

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

    /// Keep the frames of ART's interpreter around Java methods
    #[arg(long)]
    show_art_frames: bool,

    /// Say whether each frame was native, interpreted, compiled by the JIT, or ART's own
    #[arg(long)]
    show_execution_type: bool,

    /// Drop runs of up to this many samples of a thread whose stacks do not reach its start
    #[arg(long, value_name = "SAMPLES", default_value_t = 3, value_parser = values::unsigned::<u64>)]
    remove_gaps: u64,

    /// Drop kernel frames if the recorder could not name them
    #[arg(long)]
    remove_unknown_kernel_symbols: bool,

    #[command(flatten)]
    reading: ReadingArgs,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result<()> {
    if let Some(trace) = &args.dump_protobuf_report {
        let cannot_read = || format!("cannot read {}", trace.display());
        let bytes =
            Source::open(trace).and_then(|it| it.part(0, it.len())).with_context(cannot_read)?;
        return output::write_text(args.output.as_deref(), out, |out| {
            samples::print_trace(&bytes, out).with_context(cannot_read)
        });
    }
    let path = args.output.as_deref().or(args.protobuf.then_some(Path::new("report_sample.trace")));
    let input = last_input(&args.input);
    output::check_apart(path, input)?;
    let config = Config {
        as_protobuf: args.protobuf,
        shows_callchain: args.show_callchain,
        shows_art_frames: args.show_art_frames,
        shows_execution_type: args.show_execution_type,
        drops_unnamed_kernel: args.remove_unknown_kernel_symbols,
        max_gap: args.remove_gaps,
    };
    let mut options = args.reading.options()?;
    options.naming.unknown = UnknownName::MarkedAddress;
    let mut profile = Profile::open(input, options)?;
    let write = |out: &mut dyn Write| samples::write(&mut profile, config, out);
    if args.protobuf {
        output::write_bytes(path, out, write)
    } else {
        output::write_text(path, out, write)
    }
}
