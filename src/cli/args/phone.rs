//! Options for reaching a phone and gathering its binaries.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::device::{Adb, Phone, cache};

#[derive(clap::Args)]
pub struct ConnectionArgs {
    /// The phone, as `adb devices` names it [default: $ANDROID_SERIAL, or the only one]
    #[arg(short, long, global = true, help_heading = "Phone")]
    pub serial: Option<String>,

    /// Also look for adb in the SDK that holds this NDK
    #[arg(long, alias = "ndk_path", value_name = "DIR", global = true, help_heading = "Phone")]
    ndk_path: Option<PathBuf>,
}

impl ConnectionArgs {
    pub fn connect(&self) -> Result<Phone> {
        Phone::new(Adb::connect(self.serial.as_deref(), self.ndk_path.as_deref())?)
    }
}

#[derive(clap::Args)]
pub struct RootArgs {
    /// Work as the shell user, even where `adb root` or `su` is at hand
    #[arg(long, alias = "disable_adb_root", help_heading = "Phone")]
    disable_adb_root: bool,
}

impl RootArgs {
    pub fn apply(&self, phone: &mut Phone) -> Result<()> {
        if self.disable_adb_root { phone.give_up_root() } else { phone.gain_root().map(drop) }
    }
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
