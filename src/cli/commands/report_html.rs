//! `simpleperf report-html`

use std::env;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::annotate::CodeArgs;
use crate::cli::args::profile::InputArgs;
use crate::cli::output;
use crate::profile::Profile;
use crate::views::annotate;
use crate::views::html::{self, Config};

/// The page scrolls, so it can afford most functions whole.
const SOURCE_CONTEXT: usize = 12;
const ASSEMBLY_CONTEXT: usize = 100;

/// Write an interactive report, as one HTML file that needs no network
#[derive(clap::Args)]
#[command(after_help = "Examples:
  simpleperf report-html
  simpleperf report-html -i run1.data run2.data --aggregate-by-thread-name -o runs.html
  simpleperf report-html --symdir app/build --add-source-code --source-dirs app/src --add-disassembly")]
pub struct Args {
    /// Write the report to FILE
    #[arg(short, long = "report-path", value_name = "FILE", default_value = "report.html")]
    output: PathBuf,

    /// Do not open the report in a browser
    #[arg(long)]
    no_browser: bool,

    /// Include the source lines of each function
    #[arg(long)]
    add_source_code: bool,

    /// Include the instructions of each function
    #[arg(long)]
    add_disassembly: bool,

    /// Show processes of one name as one, and so their threads
    #[arg(long)]
    aggregate_by_thread_name: bool,

    /// Neither list nor annotate functions below this share [default: list all, annotate from 0.01]
    #[arg(long = "min-func-percent", value_name = "PERCENT", value_parser = share)]
    min_function_share: Option<f64>,

    /// Draw no call chains below this share of a flame graph's root
    #[arg(long = "min-callchain-percent", value_name = "PERCENT", default_value = "0", value_parser = share)]
    min_chain_share: f64,

    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    code: CodeArgs,
}

fn share(percent: &str) -> Result<f64> {
    Ok(crate::base::values::percent(percent)? / 100.0)
}

pub fn run(args: Args) -> Result<()> {
    let config = Config {
        annotation: annotate::Config {
            show_source: args.add_source_code,
            disassembler: args.add_disassembly.then(|| args.code.disassembler()).transpose()?,
            source_context: SOURCE_CONTEXT,
            assembly_context: ASSEMBLY_CONTEXT,
            ..args.code.config()
        },
        join_namesakes: args.aggregate_by_thread_name,
        min_function_share: args.min_function_share,
        min_chain_share: args.min_chain_share,
        comparison: None,
    };
    write(args.input.open()?, &config, &args.output)?;
    if !args.no_browser
        && args.output.is_file()
        && let Err(error) = open_in_browser(&args.output)
    {
        log::warn!("{error:#}; open the report yourself, or set $BROWSER");
    }
    Ok(())
}

pub fn write(profile: Profile, config: &Config, page: &Path) -> Result<()> {
    output::write_to(Some(page), &mut io::sink(), |out| html::write(profile, config, out))?;
    log::info!("Report generated at '{}'.", page.display());
    Ok(())
}

/// Does nothing on a machine without a desktop.
fn open_in_browser(page: &Path) -> Result<()> {
    let setting = |name| env::var_os(name).filter(|value| !value.is_empty());
    let program = match setting("BROWSER") {
        Some(browser) => browser,
        None if cfg!(target_os = "macos") => "open".into(),
        None if cfg!(windows) => "explorer".into(),
        None if setting("DISPLAY").or(setting("WAYLAND_DISPLAY")).is_some() => "xdg-open".into(),
        None => return Ok(()),
    };
    let mut browser = Command::new(&program);
    browser.arg(std::path::absolute(page)?);
    // It outlives us, and must not hold our caller's pipes open.
    browser.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    browser.spawn().map(drop).with_context(|| format!("cannot run {}", program.display()))
}
