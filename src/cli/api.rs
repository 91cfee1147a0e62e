//! `api-prepare` and `api-collect`, which serve apps that record themselves.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ArgMatches;
use flate2::Compression;
use flate2::write::DeflateEncoder;
use rawzip::{CompressionMethod, ZipArchiveWriter};

use super::app::{self, AppArgs};
use super::values;
use crate::collect::Selector;
use crate::sort;
use crate::sys::Signals;
use crate::sys::android::{self, Android};

/// Where the app API leaves its recordings, within the app's own folder.
const RECORDINGS: &str = "simpleperf_data";

/// Let Android apps record themselves, until the next boot
#[derive(clap::Args)]
#[command(after_help = "Examples:
  simpleperf api-prepare
  simpleperf api-prepare --app com.example.app --days 7")]
pub struct PrepareArgs {
    /// The app that --days is for
    #[arg(long, value_name = "PACKAGE")]
    app: Option<String>,

    /// From Android 13, let only that app do it, for this long and even after a reboot
    #[arg(long, value_name = "DAYS", default_value = "0", hide_default_value = true, value_parser = values::unsigned::<u64>)]
    days: u64,
}

/// Move the recordings that an Android app made of itself into a zip file
#[derive(clap::Args)]
#[command(mut_arg("app", |app| {
    app.help("The app, which must be debuggable or profileable")
        .help_heading(None)
        .required_unless_present_any(["in_app", "help"])
}))]
#[command(after_help = "Examples:
  simpleperf api-collect --app com.example.app -o /data/local/tmp/recordings.zip")]
pub struct CollectArgs {
    #[command(flatten)]
    app: AppArgs,

    /// The file to write
    #[arg(short = 'o', value_name = "FILE", default_value = "simpleperf_data.zip")]
    path: PathBuf,
}

pub fn prepare(args: PrepareArgs) -> Result<()> {
    let android = Android::require("api-prepare")?;
    match args.app.filter(|_| args.days != 0 && android.version() >= 13) {
        Some(package) => android.trust_app(uid_of(&package)?, args.days)?,
        None => android.allow_profiling()?,
    }
    let names = Selector::new().catalog.tracepoints.names().unwrap_or_default();
    app::publish(Path::new(app::TRACEPOINT_LIST), &app::tracepoint_list(names))
}

fn uid_of(package: &str) -> Result<u32> {
    let list = android::ask("pm", &["list", "packages", "-U"])?;
    let start = format!("package:{package} uid:");
    // With several users, there is a uid for each.
    let uid = |line: &str| line.strip_prefix(&start)?.split([',', ' ']).next()?.parse().ok();
    let uid = list.lines().find_map(uid);
    uid.with_context(|| format!("{package} is not installed; `pm list packages` shows what is"))
}

pub fn collect(args: CollectArgs, matches: &ArgMatches) -> Result<()> {
    let (signals, output) = args.app.connect()?;
    let package = args.app.app.as_deref().filter(|_| !args.app.in_app);
    let fill = |file: &File| match package {
        Some(package) => app::delegate(package, "api-collect", matches, &[], Some(file), &signals),
        None => move_recordings(file, &signals),
    };
    output.map_or_else(|| app::replace(&args.path, fill), |file| fill(&file))
}

fn move_recordings(output: &File, signals: &Signals) -> Result<()> {
    let entries = match fs::read_dir(RECORDINGS) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries.and_then(Iterator::collect).context("cannot list the recordings")?,
    };
    let mut names: Vec<_> = entries.iter().map(fs::DirEntry::file_name).collect();
    sort::ascending(&mut names);
    let mut archive = ZipArchiveWriter::new(BufWriter::new(output));
    for name in &names {
        let (path, name) = (Path::new(RECORDINGS).join(name), name.to_string_lossy());
        if path.is_file() && !name.starts_with("TemporaryFile-") {
            add(&mut archive, &name, &path).with_context(|| format!("cannot collect {name}"))?;
        }
        ensure!(!signals.stop_requested(), "stopped; the app keeps its recordings");
    }
    archive.finish()?.flush().context("cannot write the archive")?;
    if names.is_empty() {
        log::warn!("the app has no recordings");
        return Ok(());
    }
    fs::remove_dir_all(RECORDINGS).context("cannot remove the recordings from the app")
}

fn add(archive: &mut ZipArchiveWriter<impl Write>, name: &str, path: &Path) -> Result<()> {
    let mut file = File::open(path)?;
    let entry = archive.new_file(name).compression_method(CompressionMethod::DEFLATE);
    let (mut entry, config) = entry.start()?;
    let mut contents = config.wrap(DeflateEncoder::new(&mut entry, Compression::fast()));
    io::copy(&mut file, &mut contents)?;
    let (encoder, descriptor) = contents.finish()?;
    encoder.finish()?;
    entry.finish(descriptor)?;
    Ok(())
}
