//! `simpleperf export`

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::view::ViewArgs;
use super::{output, values};
use crate::export::{flamegraph, folded, gecko, jsonl, perf_script, pprof};
use crate::profile::shaped::{Config, Totals};
use crate::profile::{Detail, UnknownName};
use crate::symbols::SymbolOptions;

/// Convert recordings to a flame graph, or for pprof, the Firefox Profiler and other tools
#[derive(clap::Args)]
#[command(after_help = "Examples:
  simpleperf export -o flame.svg
  simpleperf export -i run1.data run2.data -o cpu.pprof
  simpleperf export --format folded --kernel --jit")]
pub struct Args {
    /// What to write [default: what the ending of -o stands for]
    #[arg(long)]
    format: Option<Format>,

    /// Write to FILE, gzipped if it ends in .gz [default: standard output]
    #[arg(short, long, alias = "output-file", value_name = "FILE")]
    output: Option<PathBuf>,

    /// Name frames without a symbol by library and offset; perf-script and gecko always do
    #[arg(long)]
    addrs: bool,

    #[command(flatten)]
    view: ViewArgs,

    #[command(flatten)]
    style: StyleArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "For one format")]
struct StyleArgs {
    /// folded: add the pid to each thread's name
    #[arg(long)]
    show_pid: bool,

    /// folded: add the pid and tid to each thread's name
    #[arg(long)]
    show_tid: bool,

    /// folded: mark the kernel's functions with _[k]
    #[arg(long)]
    kernel: bool,

    /// folded: mark functions that a JIT compiled with _[j]
    #[arg(long)]
    jit: bool,

    /// perf-script: begin with the recording's facts
    #[arg(long)]
    header: bool,

    /// perf-script: print the fields of tracepoints
    #[arg(long)]
    show_tracing_data: bool,

    /// gecko: drop runs of up to this many samples with broken stacks [default: 3]
    #[arg(long, value_name = "SAMPLES", value_parser = values::unsigned::<usize>)]
    remove_gaps: Option<usize>,

    /// gecko: make a track for each CPU, in place of each thread
    #[arg(long)]
    percpu_samples: bool,

    /// pprof: add the counters of `record --add-counter` as sample types
    #[arg(long)]
    show_event_counters: bool,

    /// flamegraph: the heading [default: the recording's name]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,

    /// flamegraph: begin at the sampled functions, with their callers beneath
    #[arg(long)]
    bottom_up: bool,

    /// flamegraph: leave out frames below this share [default: 0.01]
    #[arg(long, value_name = "PERCENT", value_parser = values::percent)]
    percent_limit: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// An SVG with zoom and search (.svg)
    Flamegraph,
    /// A line for each stack, for flamegraph.pl and speedscope (.folded)
    Folded,
    /// For the Firefox Profiler (.json)
    Gecko,
    /// One sample a line, for DuckDB and Spark (.jsonl, .ndjson)
    Jsonl,
    /// The text of `perf script` (.perf)
    PerfScript,
    /// For pprof (.pprof, .pb, .profile)
    Pprof,
}

impl Format {
    fn of(path: &Path) -> Option<Format> {
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        match name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.')?.1 {
            "svg" => Some(Format::Flamegraph),
            "folded" => Some(Format::Folded),
            "json" => Some(Format::Gecko),
            "jsonl" | "ndjson" => Some(Format::Jsonl),
            "perf" => Some(Format::PerfScript),
            "pprof" | "pb" | "profile" => Some(Format::Pprof),
            _ => None,
        }
    }

    fn name(&self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }
}

impl StyleArgs {
    fn check(&self, format: Format) -> Result<()> {
        for (is_given, flag, owner) in [
            (self.show_pid, "show-pid", Format::Folded),
            (self.show_tid, "show-tid", Format::Folded),
            (self.kernel, "kernel", Format::Folded),
            (self.jit, "jit", Format::Folded),
            (self.header, "header", Format::PerfScript),
            (self.show_tracing_data, "show-tracing-data", Format::PerfScript),
            (self.remove_gaps.is_some(), "remove-gaps", Format::Gecko),
            (self.percpu_samples, "percpu-samples", Format::Gecko),
            (self.show_event_counters, "show-event-counters", Format::Pprof),
            (self.title.is_some(), "title", Format::Flamegraph),
            (self.bottom_up, "bottom-up", Format::Flamegraph),
            (self.percent_limit.is_some(), "percent-limit", Format::Flamegraph),
        ] {
            ensure!(!is_given || owner == format, "--{flag} is only for --format {}", owner.name());
        }
        Ok(())
    }
}

pub fn run(args: Args, out: &mut dyn Write) -> Result<()> {
    let path = args.output.as_deref().filter(|&path| path != Path::new("-"));
    let format = args.format.or(path.and_then(Format::of)).with_context(|| {
        let names: Vec<String> = Format::value_variants().iter().map(Format::name).collect();
        format!("choose a --format from {}, or give -o an ending such as .svg", names.join(", "))
    })?;
    args.style.check(format)?;
    ensure!(
        format != Format::Pprof || path.is_some() || !io::stdout().is_terminal(),
        "a pprof profile is not text; give -o FILE"
    );

    let (inputs, mut config) = (args.view.inputs, args.view.shape.config()?);
    if !args.addrs && !matches!(format, Format::PerfScript | Format::Gecko) {
        config.options.naming.unknown = UnknownName::Word;
    }
    if format == Format::Pprof {
        config.options.detail = Detail::InlinedCalls;
        config.options.heap.takes_every_metric = true;
    }
    // These two write as they read, perhaps to the terminal or a pager.
    let is_to_file = path.is_some() || Path::new("/dev/stdout").is_file();
    config.hides_progress = matches!(format, Format::PerfScript | Format::Jsonl) && !is_to_file;

    let write = |out: &mut dyn Write| write(format, &inputs, &config, args.style, args.addrs, out);
    let is_text = matches!(format, Format::Folded | Format::PerfScript);
    match path {
        Some(path) if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("gz")) => {
            output::write_gzipped(path, is_text, write)
        }
        _ if is_text => output::write_text(path, out, write),
        _ => output::write_bytes(path, out, write),
    }
}

fn write(
    format: Format,
    inputs: &[PathBuf],
    config: &Config,
    args: StyleArgs,
    names_addresses: bool,
    out: &mut dyn Write,
) -> Result<()> {
    match format {
        Format::Flamegraph => {
            let style = flamegraph::Style {
                title: args.title,
                is_bottom_up: args.bottom_up,
                percent_limit: args.percent_limit.unwrap_or(flamegraph::DEFAULT_PERCENT_LIMIT),
            };
            flamegraph::write(&Totals::read(inputs, config)?, &style, out)
        }
        Format::Folded => {
            let style = folded::Style {
                shows_pid: args.show_pid,
                shows_tid: args.show_tid,
                marks_kernel: args.kernel,
                marks_jit: args.jit,
            };
            folded::write(&Totals::read(inputs, config)?, style, out)
        }
        Format::Gecko => {
            let style = gecko::Style {
                is_per_cpu: args.percpu_samples,
                max_gap: args.remove_gaps.unwrap_or(3),
            };
            gecko::write(inputs, config, style, out)
        }
        Format::Jsonl => jsonl::write(inputs, config, out),
        Format::PerfScript => {
            let style = perf_script::Style {
                shows_header: args.header,
                shows_tracing_data: args.show_tracing_data,
            };
            perf_script::write(inputs, config, style, out)
        }
        Format::Pprof => {
            let style = pprof::Style { shows_counters: args.show_event_counters, names_addresses };
            pprof::write(inputs, config, style, out)
        }
    }
}

/// What `export -i RECORDING -o SVG` does, with binaries also looked for as `symbols` say.
pub fn write_flamegraph(recording: &Path, symbols: SymbolOptions, svg: &Path) -> Result<()> {
    output::check_apart(Some(svg), recording)?;
    let mut config = Config::default();
    config.options.symbols = symbols;
    config.options.naming.unknown = UnknownName::Word;
    let totals = Totals::read(&[recording.to_owned()], &config)?;
    output::write_bytes(Some(svg), &mut io::sink(), |out| {
        flamegraph::write(&totals, &flamegraph::Style::default(), out)
    })
}
