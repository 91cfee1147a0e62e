//! `boot-record`: leaving the options of `record` in a property, for init to run at the next boot.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::parser::ValueSource;

use crate::sys::android::{self, Android};
use crate::sys::system;

const FOLDER: &str = "/data/simpleperf_boot_data";
const PROPERTY: &str = "persist.simpleperf.boot_record";

/// Record while Android boots, into /data/simpleperf_boot_data. Needs root, and a userdebug or eng
/// build
#[derive(clap::Args)]
#[group(id = "BootRecordArgs", multiple = false)]
#[command(after_help = "Examples:
  simpleperf boot-record --enable '-a -g --duration 10 --exclude-perf'
  simpleperf boot-record --disable")]
pub struct Args {
    /// Record at every boot, with these options of `record`, such as '-a -g --duration 10'
    #[arg(long, value_name = "OPTIONS")]
    enable: Option<String>,

    /// Stop doing that
    #[arg(long)]
    disable: bool,

    /// Record now, as init does
    #[arg(long, value_name = "OPTIONS", hide = true)]
    record: Option<String>,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result<ExitCode> {
    let line =
        args.enable.as_ref().or(args.record.as_ref()).map(|it| command_line(it)).transpose()?;
    ensure!(line.is_some() || args.disable, "give --enable OPTIONS or --disable");
    let android = Android::require("boot-record")?;
    ensure!(system::is_root(), "boot-record needs root; run `adb root` first");
    match (args.enable, line) {
        (Some(options), _) => {
            create_folder()?;
            android.set(PROPERTY, &options)?;
            log::info!("After boot, boot profile will be stored in {FOLDER}");
        }
        (None, Some(mut line)) => {
            line.extend(["-o".into(), format!("{FOLDER}/perf-{}.data", timestamp()).into()]);
            return crate::cli::run(line, out);
        }
        (None, None) => android.set(PROPERTY, "")?,
    }
    Ok(ExitCode::SUCCESS)
}

fn command_line(options: &str) -> Result<Vec<OsString>> {
    let words = ["simpleperf", "record"].into_iter().chain(options.split_whitespace());
    let words: Vec<OsString> = words.map(OsString::from).collect();
    let matches = crate::cli::command()
        .try_get_matches_from(&words)
        .map_err(crate::cli::usage::usage_error)?;
    let record = matches.subcommand_matches("record");
    let is_given = |id| record.and_then(|it| it.value_source(id)) == Some(ValueSource::CommandLine);
    ensure!(!is_given("command"), "no command can be recorded at boot; use -a and --duration");
    ensure!(!is_given("output"), "leave out -o; the recordings go to {FOLDER}");
    Ok(words)
}

fn create_folder() -> Result<()> {
    if Path::new(FOLDER).is_dir() {
        return Ok(());
    }
    let created = std::fs::DirBuilder::new().mode(0o775).create(FOLDER);
    created.with_context(|| format!("cannot create {FOLDER}"))?;
    // SELinux lets the recorder write only to a folder with this label.
    let labelled = android::ask("chcon", &["u:object_r:simpleperf_boot_data_file:s0", FOLDER]);
    labelled.map(drop).inspect_err(|_| drop(std::fs::remove_dir(FOLDER)))
}

/// The device's local time. Only its own programs know its time zone.
fn timestamp() -> String {
    let seconds = || std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().to_string();
    android::ask("date", &["+%Y%m%d-%H-%M-%S"]).unwrap_or_else(|_| seconds())
}
