//! `simpleperf binary-cache`

use std::path::PathBuf;

use anyhow::Result;

use crate::cli::args::phone::{CacheArgs, ConnectionArgs, LibArgs, RootArgs};
use crate::device::Phone;
use crate::device::cache::{self, Needs, Scope};

/// Gather a recording's binaries from the phone and from your build, for source lines and disassembly
#[derive(clap::Args)]
#[command(after_help = "Examples:
  simpleperf binary-cache -i perf.data -lib app/build/intermediates")]
pub struct Args {
    /// The recording
    #[arg(short, long = "input", aliases = ["perf_data_path", "perf-data-path"], value_name = "FILE", default_value = "perf.data")]
    input: PathBuf,

    /// Also take the binaries that no sample is in
    #[arg(long)]
    every: bool,

    #[command(flatten)]
    libs: LibArgs,

    #[command(flatten)]
    cache: CacheArgs,

    /// Take binaries from the -lib folders alone
    #[arg(long, conflicts_with = "serial")]
    no_phone: bool,

    #[command(flatten)]
    root: RootArgs,

    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: Args) -> Result<()> {
    let needs = Needs::of(&args.input, if args.every { Scope::Every } else { Scope::Sampled })?;
    let connect = || -> Result<Phone> {
        let mut phone = args.connection.connect()?;
        args.root.apply(&mut phone)?;
        Ok(phone)
    };
    let phone = match (!args.no_phone).then(connect).transpose() {
        Err(error) if !args.libs.folders.is_empty() && args.connection.serial.is_none() => {
            log::warn!("going on without a phone: {error:#}");
            None
        }
        phone => phone?,
    };
    cache::fill(&args.cache.cache_folder, &needs, &args.libs.folders, phone.as_ref())
}
