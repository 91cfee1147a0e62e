//! `simpleperf diff`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::view::ShapeArgs;
use super::{output, values};
use crate::diff::{self, Comparison, KEYS};
use crate::profile::shaped::Totals;
use crate::profile::{Detail, UnknownName};
use crate::report::{Format, SortKey, Style};

/// The exit code that says that a row grew, where 1 says that something went wrong.
const GREW: u8 = 2;

/// Compare two recordings, and tell real changes from sampling noise
#[derive(clap::Args)]
#[command(after_help = "Examples:
  simpleperf diff before.data after.data
  simpleperf diff before.data after.data --children --flamegraph diff.svg
  simpleperf diff main.data branch.data --fail-above 2")]
pub struct Args {
    /// The recording from before the change
    base: PathBuf,

    /// The recording from after it
    new: PathBuf,

    /// Write the table to FILE
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// What rows are matched by: comm, dso, symbol, srcfile, srcline
    #[arg(long, value_name = "KEY,...", default_value = "dso,symbol")]
    sort: String,

    /// Also charge each function with the functions that it calls
    #[arg(long)]
    children: bool,

    /// Leave out rows that are below this share in both recordings
    #[arg(long, value_name = "PERCENT", default_value_t = 0.0, value_parser = values::percent)]
    percent_limit: f64,

    /// Print the table as CSV
    #[arg(long)]
    csv: bool,

    /// Print the comparison as JSON
    #[arg(long, conflicts_with = "csv")]
    json: bool,

    /// Also draw an SVG flame graph, red where shares grew and blue where they shrank
    #[arg(long, value_name = "FILE")]
    flamegraph: Option<PathBuf>,

    /// Exit with 2 if a row's share grew by more than this many percentage points, and beyond noise
    #[arg(long, value_name = "POINTS", value_parser = values::percent)]
    fail_above: Option<f64>,

    #[command(flatten)]
    shape: ShapeArgs,
}

fn sort_key(name: &str) -> Result<SortKey> {
    KEYS.into_iter().find(|key| key.name() == name).with_context(|| {
        format!(
            "cannot match rows by '{name}'; the keys are {}",
            KEYS.map(SortKey::name).join(", ")
        )
    })
}

pub fn run(args: Args, out: &mut dyn Write) -> Result<ExitCode> {
    let inputs = [args.base, args.new];
    let config = diff::Config {
        keys: args.sort.split(',').map(sort_key).collect::<Result<_>>()?,
        shows_children: args.children,
        percent_limit: args.percent_limit,
        format: match (args.json, args.csv) {
            (true, _) => Format::Json,
            (_, true) => Format::Table(Style::Csv { separator: ",".into() }),
            _ => Format::Table(Style::Aligned),
        },
    };
    let mut shape = args.shape.config()?;
    // An address means nothing in another build.
    shape.options.naming.unknown = UnknownName::Word;
    if shape.options.detail < Detail::Lines && config.keys.iter().any(|key| key.needs_lines()) {
        shape.options.detail = Detail::Lines;
    }

    let totals = Totals::read(&inputs, &shape)?;
    let comparison = Comparison::new(&totals, &config)?;
    if let Some(path) = &args.flamegraph {
        output::write_bytes(Some(path), out, |out| comparison.draw(out))?;
    }
    let printed = output::write_text(args.output.as_deref(), out, |out| comparison.print(out));
    // The verdict must stand even if `| head` has closed the pipe.
    match args.fail_above.and_then(|points| comparison.complaint(points)) {
        Some(complaint) => {
            log::error!("{complaint}");
            printed.unwrap_or_else(|error| log::warn!("{error:#}"));
            Ok(ExitCode::from(GREW))
        }
        None => printed.map(|()| ExitCode::SUCCESS),
    }
}
