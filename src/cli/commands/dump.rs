//! `simpleperf dump`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::cli::args::profile::SymbolArgs;
use crate::cli::output;
use crate::etm::Stages;
use crate::formats::perfdata::{Feature, Recording};
use crate::views::{dump, inject};

/// Print everything in a recording or a branch list, field by field
#[derive(clap::Args)]
#[command(after_help = "Examples:
  simpleperf dump perf.data
  simpleperf dump --dump-feature meta_info,build_id")]
pub struct Args {
    /// The recording; the same as -i
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,

    /// The recording, gzipped or not; - is standard input
    #[arg(short, value_name = "FILE", default_value = "perf.data")]
    input: PathBuf,

    /// Print only these feature sections, such as meta_info, build_id or file2
    #[arg(long, value_name = "FEATURE,...", value_delimiter = ',')]
    dump_feature: Vec<String>,

    /// Also print the operations that Arm SPE sampled
    #[arg(long)]
    dump_spe: bool,

    #[command(flatten)]
    etm: EtmArgs,

    #[command(flatten)]
    symbols: SymbolArgs,
}

#[derive(clap::Args)]
pub struct EtmArgs {
    /// Print an ETM trace at these stages of decoding
    #[arg(long, value_name = "STAGE,...", value_delimiter = ',')]
    dump_etm: Vec<Stage>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Stage {
    Raw,
    Packet,
    Element,
}

impl EtmArgs {
    pub fn stages(&self) -> Stages {
        let has = |stage| self.dump_etm.contains(&stage);
        Stages {
            frames: has(Stage::Raw),
            packets: has(Stage::Packet),
            elements: has(Stage::Element),
        }
    }
}

pub fn run(args: Args, out: &mut dyn Write) -> Result<()> {
    for name in &args.dump_feature {
        let is_known = (0..=u8::MAX).any(|number| Feature(number).to_string() == *name);
        ensure!(
            is_known,
            "unknown feature '{name}'; the head of a full dump lists a file's features"
        );
    }
    let path = args.file.unwrap_or(args.input);
    if !inject::is_recording(&path)
        && let Ok(list) = inject::read_list(&path)
    {
        return output::write_to(None, out, |out| Ok(list.print(out)?));
    }
    let recording = Recording::open(&path)?;
    let symbols = args.symbols.options()?;
    output::write_to(None, out, |out| match &args.dump_feature[..] {
        [] => dump::dump(&recording, &symbols, args.etm.stages(), args.dump_spe, out),
        names => dump::dump_features(&recording, &symbols, names, out),
    })
}
