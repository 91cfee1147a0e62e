//! `simpleperf binary-cache`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::device::{ConnectionArgs, RootArgs};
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

#[derive(clap::Args)]
pub struct LibArgs {
    /// (-lib) Folders with unstripped builds of the binaries
    #[arg(long = "native-lib-dir", aliases = ["native_lib_dir", "lib"], value_name = "DIR", num_args = 1.., value_parser = folder)]
    pub folders: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct CacheArgs {
    /// The folder to gather binaries in
    #[arg(long = "cache-dir", value_name = "DIR", default_value = cache::DEFAULT_FOLDER)]
    pub cache_folder: PathBuf,
}

fn folder(text: &str) -> Result<PathBuf> {
    ensure!(Path::new(text).is_dir(), "it is not a folder");
    Ok(text.into())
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
