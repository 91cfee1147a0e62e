//! `simpleperf export`

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ArgMatches;
use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::parser::ValueSource;

use crate::cli::args::profile::InputArgs;
use crate::cli::output;
use crate::profile::{Options, UnknownName};
use crate::views::export::{Encoding, FORMATS, Format};

/// Convert recordings to a flame graph, or for pprof, the Firefox Profiler and other tools
#[derive(clap::Args)]
#[command(after_help = "Examples:
  simpleperf export -o flame.svg
  simpleperf export -i run1.data run2.data -o cpu.pprof
  simpleperf export --format folded --kernel --jit")]
#[command(args = options_of_formats())]
pub struct Args {
    /// What to write [default: what the ending of -o stands for]
    #[arg(long, value_parser = format_names())]
    format: Option<String>,

    /// Write to FILE, gzipped if it ends in .gz [default: standard output]
    #[arg(short, long, alias = "output-file", value_name = "FILE")]
    output: Option<PathBuf>,

    /// Name frames without a symbol by library and offset; perf-script and gecko always do
    #[arg(long)]
    addrs: bool,

    #[command(flatten)]
    input: InputArgs,
}

/// Print each sample and its stack, as `perf script` does
#[derive(clap::Args)]
#[command(after_help = "It is short for `export --format perf-script`.

Examples:
  simpleperf script >out.perf")]
pub struct ScriptArgs {
    #[command(flatten)]
    input: InputArgs,
}

pub fn script(args: ScriptArgs, out: &mut dyn Write) -> Result<()> {
    let mut profile = args.input.open()?;
    profile.options.show_progress = Path::new("/dev/stdout").is_file();
    output::write_to(None, out, |out| Ok(profile.export("perf-script", out)?))
}

fn options_of_formats() -> Vec<clap::Arg> {
    let options =
        FORMATS.iter().flat_map(|it| Vec::from_iter(it.options().get_arguments().cloned()));
    options.map(|arg| arg.help_heading("For one format")).collect()
}

fn format_names() -> PossibleValuesParser {
    let value = |it: &Format| {
        PossibleValue::new(it.name).help(format!("{} ({})", it.about, it.endings.join(", ")))
    };
    PossibleValuesParser::new(FORMATS.iter().map(value))
}

/// The format with the longest ending that `path` has.
fn format_of(path: &Path) -> Option<&'static Format> {
    let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
    let name = name.strip_suffix(".gz").unwrap_or(&name);
    let endings =
        FORMATS.iter().flat_map(|format| format.endings.iter().map(move |it| (it, format)));
    endings.filter(|(it, _)| name.ends_with(*it)).max_by_key(|(it, _)| it.len()).map(|it| it.1)
}

pub fn run(args: Args, matches: &ArgMatches, out: &mut dyn Write) -> Result<()> {
    let path = args.output.as_deref().filter(|&path| path != Path::new("-"));
    let named = FORMATS.iter().find(|it| Some(it.name) == args.format.as_deref());
    let format = named.or(path.and_then(format_of)).with_context(|| {
        let names = Vec::from_iter(FORMATS.iter().map(|it| it.name)).join(", ");
        format!("choose a --format from {names}, or give -o an ending such as .svg")
    })?;
    for other in FORMATS.iter().filter(|other| other.name != format.name) {
        for arg in other.options().get_arguments() {
            let is_given =
                matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine);
            ensure!(
                !is_given,
                "--{} is only for --format {}",
                arg.get_long().unwrap_or_default(),
                other.name
            );
        }
    }
    ensure!(
        format.encoding != Encoding::Binary || path.is_some() || !io::stdout().is_terminal(),
        "a {} profile is not text; give -o FILE",
        format.name
    );

    let mut preset = Options::scripts();
    preset.naming.tidy = !args.addrs && !format.shows_addresses;
    let mut profile = args.input.open_with(preset)?;
    profile.options.naming.unknown =
        if args.addrs { UnknownName::Address } else { UnknownName::Word };
    profile.options.show_progress =
        !format.streams || path.is_some() || Path::new("/dev/stdout").is_file();
    let write = |out: &mut dyn Write| (format.write)(matches, profile, out);

    match path {
        Some(path) if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("gz")) => {
            output::write_gzipped(path, write)
        }

        _ => output::write_to(path, out, write),
    }
}
