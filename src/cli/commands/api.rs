//! `api-prepare` and `api-collect`, which serve apps that record themselves.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ArgMatches;
use flate2::Compression;
use flate2::write::DeflateEncoder;
use rawzip::{CompressionMethod, ZipArchive, ZipArchiveWriter};

use crate::base::bytes::Bytes;
use crate::base::values;
use crate::cli::args::app::{self, AppArgs, Destination};
use crate::collect::Selector;
use crate::sys::Signals;
use crate::sys::android::{self, Android};

/// Where the app API leaves its recordings, within the app's own folder.
const RECORDINGS: &str = "simpleperf_data";
const NO_RECORDINGS: &str = "the app has no recordings to collect";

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
    let (signals, out_fd) = args.app.connect()?;
    let destination = Destination::open(&args.path, out_fd)?;
    match args.app.app.as_deref().filter(|_| !args.app.in_app) {
        Some(package) => {
            app::delegate_file(package, "api-collect", matches, destination, None, check, &signals)
        }
        None => move_recordings(destination, &signals),
    }
}

/// The system's simpleperf makes an archive even of nothing, which must not replace an earlier one.
fn check(archive: &Path) -> Result<()> {
    let bytes = Bytes::map_file(archive)?;
    let is_empty = ZipArchive::from_slice(&bytes[..]).is_ok_and(|it| it.entries_hint() == 0);
    ensure!(!is_empty, NO_RECORDINGS);
    Ok(())
}

fn move_recordings(destination: Destination, signals: &Signals) -> Result<()> {
    let entries = match fs::read_dir(RECORDINGS) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries.and_then(Iterator::collect).context("cannot list the recordings")?,
    };
    // A recorder that still runs has its work in these.
    let is_scratch = |name: &str| name.starts_with("TemporaryFile-") || name.ends_with(".tmp");
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut paths: Vec<_> = entries.iter().map(fs::DirEntry::path).collect();
    paths.retain(|path| path.is_file() && !is_scratch(&name(path)));
    paths.sort();
    ensure!(!paths.is_empty(), NO_RECORDINGS);

    let mut archive = ZipArchiveWriter::new(BufWriter::new(&destination.file));
    for path in &paths {
        let name = name(path);
        add(&mut archive, &name, path).with_context(|| format!("cannot collect {name}"))?;
        ensure!(!signals.stop_requested(), "stopped; the app keeps its recordings");
    }
    archive.finish()?.flush().context("cannot write the archive")?;
    destination.commit()?;
    paths.iter().try_for_each(fs::remove_file).context("cannot remove a recording from the app")?;
    // This fails if the folder holds anything that the archive does not.
    let _ = fs::remove_dir(RECORDINGS);
    Ok(())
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
