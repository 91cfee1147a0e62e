//! `simpleperf annotate`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::base::values;
use crate::cli::args::profile::InputArgs;
use crate::cli::output;
use crate::views::annotate::{self, Choice, Config, Disassembler};

/// Show the hottest functions' source lines and instructions, each with its share
#[derive(clap::Args)]
#[command(after_help = "Examples:
  simpleperf annotate --top 3
  simpleperf annotate --symdir app/build --source-dirs app/src --symbols-matching '^Renderer::' --source")]
pub struct Args {
    /// Write to FILE [default: standard output]
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Show at most this many functions for each event
    #[arg(long, value_name = "COUNT", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,

    /// Show source lines, and no instructions unless asked for
    #[arg(long)]
    source: bool,

    /// Show instructions, and no source lines unless asked for
    #[arg(long)]
    assembly: bool,

    /// Show this many lines on either side of each that has samples
    #[arg(long, value_name = "LINES", default_value_t = 4, value_parser = values::unsigned::<usize>)]
    context: usize,

    /// Give each line's event count, and not its share of the function
    #[arg(long)]
    raw_period: bool,

    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    code: CodeArgs,
}

/// Where source files and a disassembler are found.
#[derive(clap::Args)]
#[command(next_help_heading = "Source and assembly")]
pub struct CodeArgs {
    /// Look for source files anywhere under DIR, as well as where they were compiled
    #[arg(short, long, value_name = "DIR")]
    source_dirs: Vec<PathBuf>,

    /// Annotate only binaries with TEXT in their recorded path
    #[arg(long, alias = "dso", value_name = "TEXT")]
    binary_filter: Vec<String>,

    /// Disassemble with the llvm-objdump of this NDK [default: $ANDROID_NDK_HOME, then the PATH]
    #[arg(long, value_name = "DIR")]
    ndk_path: Option<PathBuf>,

    /// Disassemble with this llvm-objdump or GNU objdump
    #[arg(long, value_name = "PROGRAM")]
    objdump: Option<PathBuf>,

    /// Run this many disassemblers at once [default: one for each CPU]
    #[arg(short, long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: Option<u16>,

    /// Give one run of the disassembler functions that span up to this many bytes
    #[arg(long, value_name = "BYTES", default_value_t = Disassembler::DEFAULT_JOB_SIZE, value_parser = values::unsigned::<u64>)]
    disassemble_job_size: u64,
}

impl CodeArgs {
    pub fn disassembler(&self) -> Result<Disassembler> {
        let mut disassembler =
            Disassembler::find(self.objdump.as_deref(), self.ndk_path.as_deref())?;
        disassembler.jobs = self.jobs.map_or(disassembler.jobs, usize::from);
        disassembler.job_size = self.disassemble_job_size;
        Ok(disassembler)
    }

    /// A config with a disassembler if there is one. One that was named must be there.
    pub fn for_browsing(self) -> Result<Config> {
        ensure!(
            self.source_dirs.iter().all(|folder| folder.is_dir()),
            "--source-dirs takes folders"
        );
        let disassembler = match self.disassembler() {
            Err(_) if self.objdump.is_none() && self.ndk_path.is_none() => None,
            found => Some(found?),
        };
        Ok(Config { disassembler, ..self.config() })
    }

    /// A config that knows where to look, and lists nothing yet.
    pub fn config(self) -> Config {
        Config {
            source_folders: self.source_dirs,
            binary_filter: self.binary_filter,
            ..Config::default()
        }
    }
}

pub fn run(args: Args, out: &mut dyn Write) -> Result<()> {
    let is_asked_for = args.assembly || args.code.objdump.is_some() || args.code.ndk_path.is_some();
    let disassembler = match (args.assembly || !args.source).then(|| args.code.disassembler()) {
        Some(Err(error)) if !is_asked_for => {
            log::warn!("showing no assembly: {error:#}");
            None
        }
        found => found.transpose()?,
    };
    let config = Config {
        show_source: args.source || !args.assembly,
        disassembler,
        source_context: args.context,
        assembly_context: args.context,
        ..args.code.config()
    };
    let choice = Choice { limit: args.top as usize, show_weights: args.raw_period };
    let profile = args.input.open()?;
    output::write_to(args.output.as_deref(), out, |out| {
        annotate::print(profile, &config, &choice, out)
    })
}
