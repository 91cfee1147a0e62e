//! `simpleperf diff`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::ArgMatches;
use clap::parser::ValueSource;

use crate::base::table::Style;
use crate::base::values;
use crate::cli::args::profile::ProfileArgs;
use crate::cli::output;
use crate::profile::{Key, Options};
use crate::views::diff::{self, Basis, Comparison, Counts, Format, KEYS};

/// The exit code that says that something grew, where 1 says that something went wrong.
const GREW: u8 = 2;

/// Compare two builds' recordings or counts, and tell real changes from noise
#[derive(clap::Args)]
#[command(after_help = "Examples:
  simpleperf diff before.data after.data
  simpleperf diff before.data after.data --children --flamegraph diff.svg
  simpleperf diff before.data after.data --html diff.html
  simpleperf diff runs/base runs/new --fail-above 2 --markdown
  simpleperf diff main.csv branch.csv --event-filter instructions --fail-above 1")]
pub struct Args {
    /// From before the change: a recording, the CSV or JSON of stat, or a folder of such runs
    base: PathBuf,

    /// The same, from after it
    new: PathBuf,

    /// Write the table to FILE
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// What rows are matched by: comm, dso, symbol, srcfile, srcline
    #[arg(long, value_name = "KEY,...", default_value = "dso,symbol")]
    sort: String,

    /// Also charge each function with the functions that it calls
    #[arg(long, overrides_with = "no_children")]
    children: bool,

    /// Go by their own cost, as is the default
    #[arg(long)]
    no_children: bool,

    /// Leave out rows that are below this share in both recordings
    #[arg(long, value_name = "PERCENT", default_value_t = 0.0, value_parser = values::percent)]
    percent_limit: f64,

    /// Compare each row's share of its own side's total, and not its cost
    #[arg(long)]
    shares: bool,

    /// What cost is measured by [default: second if --duration stopped the runs, or else run]
    #[arg(long, value_name = "BASIS")]
    per: Option<Basis>,

    /// Print a short comment for a pull request
    #[arg(long, conflicts_with_all = ["csv", "json"])]
    markdown: bool,

    /// Print the table as CSV
    #[arg(long)]
    csv: bool,

    /// Print the comparison as JSON
    #[arg(long, conflicts_with = "csv")]
    json: bool,

    /// Also draw an SVG flame graph, red where stacks grew and blue where they shrank
    #[arg(long, value_name = "FILE")]
    flamegraph: Option<PathBuf>,

    /// Also write the comparison as an interactive report, in one HTML file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Exit with 2 if the total or a row grew by more than this much of the base's total, and beyond noise
    #[arg(long, value_name = "PERCENT", value_parser = values::percent)]
    fail_above: Option<f64>,

    #[command(flatten)]
    profile: ProfileArgs,
}

fn sort_key(name: &str) -> Result<Key> {
    KEYS.into_iter().find(|key| key.is_called(name)).with_context(|| {
        format!("cannot match rows by '{name}'; the keys are {}", KEYS.map(Key::name).join(", "))
    })
}

/// Counts have no samples to filter, name or draw.
fn check_fit_for_counts(own: &ArgMatches) -> Result<()> {
    const FIT: [&str; 9] =
        ["base", "new", "output", "per", "markdown", "csv", "json", "fail_above", "event_filter"];
    let all = <Args as clap::Args>::augment_args(clap::Command::new("diff"));
    for arg in all.get_arguments().filter(|it| !FIT.contains(&it.get_id().as_str())) {
        ensure!(
            own.value_source(arg.get_id().as_str()) != Some(ValueSource::CommandLine),
            "--{} does not apply to the results of stat",
            arg.get_long().unwrap_or_default()
        );
    }
    Ok(())
}

pub fn run(args: Args, own: &ArgMatches, out: &mut dyn Write) -> Result<ExitCode> {
    let base = diff::files(&args.base)?;
    let (base_files, files) = (base.len(), [base, diff::files(&args.new)?].concat());
    for output in [&args.output, &args.flamegraph, &args.html] {
        files.iter().try_for_each(|file| output::check_apart(output.as_deref(), file))?;
    }
    let config = diff::Config {
        names: [&args.base, &args.new].map(|it| it.display().to_string()),
        keys: args.sort.split(',').map(sort_key).collect::<Result<_>>()?,
        show_children: args.children,
        percent_limit: args.percent_limit,
        by_shares: args.shares,
        basis: args.per,
        fail_above: args.fail_above,
        format: match () {
            _ if args.json => Format::Json,
            _ if args.markdown => Format::Markdown,
            _ if args.csv => Format::Table(Style::Csv { separator: ",".into() }),
            _ => Format::Table(output::table_style(args.output.as_deref())),
        },
    };
    let counts = files.iter().map(|file| Counts::read(file)).collect::<Result<Vec<_>>>()?;
    let (comparison, profile) = match counts.iter().position(Option::is_none) {
        None => {
            check_fit_for_counts(own)?;
            let counts = Vec::from_iter(counts.into_iter().flatten());
            (Comparison::of_counts(&counts, base_files, args.profile.event(), &config)?, None)
        }
        Some(other) if counts.iter().any(Option::is_some) => {
            bail!("{} is no result of stat, as other runs are", files[other].display())
        }
        Some(_) => {
            let profile = args.profile.open(&files, Options::scripts())?;
            (Comparison::of_recordings(profile.clone(), base_files, &config)?, Some(profile))
        }
    };
    if let Some(path) = &args.flamegraph {
        output::write_to(Some(path), out, |out| comparison.draw(out))?;
    }
    if let Some((path, profile)) = args.html.as_ref().zip(profile) {
        output::write_to(Some(path), out, |out| comparison.write_page(profile, out))?;
    }
    let printed = output::write_to(args.output.as_deref(), out, |out| comparison.print(out));
    comparison.doubts().iter().for_each(|doubt| log::warn!("{doubt}"));
    // The verdict must stand even if `| head` has closed the pipe.
    let failures = comparison.failures();
    if failures.is_empty() {
        return printed.map(|()| ExitCode::SUCCESS);
    }
    failures.iter().for_each(|failure| log::error!("{failure}"));
    printed.unwrap_or_else(|error| log::warn!("{error:#}"));
    Ok(ExitCode::from(GREW))
}
