//! Apps that record themselves through simpleperf's app API.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::read::DeflateDecoder;
use rawzip::{CompressionMethod, ZipArchive};

use super::phone::{self, SIMPLEPERF};
use super::shell::sh;
use super::{Phone, app};
use crate::base::bytes::Bytes;

/// The perf event limits to set for the app.
pub struct Limits {
    pub sample_rate: u32,
    pub cpu_percent: u32,
    pub memory_kb: u32,
}

/// Lets `package` record itself until the next boot, or from Android 13 for `days`.
pub fn prepare(phone: &Phone, package: &str, days: Option<u32>, limits: &Limits) -> Result<()> {
    const ANDROID_10: u32 = 29;
    app::check_installed(phone, package)?;
    if phone.api_level >= Some(ANDROID_10) {
        for (name, value) in [
            ("debug.perf_event_max_sample_rate", limits.sample_rate),
            ("debug.perf_cpu_time_max_percent", limits.cpu_percent),
            ("debug.perf_event_mlock_kb", limits.memory_kb),
        ] {
            phone.run(&sh!("setprop {} {}", name, value.to_string()))?;
        }
    }
    // This is also what makes init apply the limits.
    phone.run(&sh!("setprop security.perf_harden 0"))?;
    let days = days.unwrap_or(0).to_string();
    phone.run(&sh!("{} api-prepare --app {} --days {}", SIMPLEPERF, package, days)).map(drop)
}

/// Moves the app's recordings into `folder`, and gives their paths.
pub fn collect(phone: &Phone, package: &str, folder: &Path) -> Result<Vec<PathBuf>> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    // The app keeps no copy, so the archive goes only when all of it has been unpacked.
    let archive = unused_path(folder, "simpleperf_data.zip");
    drop(phone::stage(&archive)?);
    let on_phone = phone::unique_path("zip");
    phone.run(&sh!("{} api-collect --app {} -o {}", SIMPLEPERF, package, on_phone))?;
    phone.take(&on_phone, &archive)?;
    let paths =
        unpack(&archive, folder).with_context(|| format!("cannot unpack {}", archive.display()))?;
    fs::remove_file(&archive)?;
    Ok(paths)
}

fn unpack(archive: &Path, folder: &Path) -> Result<Vec<PathBuf>> {
    let bytes = Bytes::map_file(archive)?;
    let archive = ZipArchive::from_slice(&bytes[..])?;
    let (mut headers, mut paths) = (archive.entries(), Vec::new());
    while let Some(header) = headers.next_entry()? {
        // The name comes from the app, so drop its folders to prevent path traversal.
        let name = String::from_utf8_lossy(header.file_path().as_ref()).into_owned();
        let path = unused_path(folder, &name.replace(['/', '\\', ':'], "_"));
        let entry = archive.get_entry(header.wayfinder())?;
        let contents: Box<dyn io::Read> = match header.compression_method() {
            CompressionMethod::STORE => Box::new(entry.data()),
            _ => Box::new(DeflateDecoder::new(entry.data())),
        };
        io::copy(&mut entry.verifying_reader(contents), &mut File::create_new(&path)?)?;
        paths.push(path);
    }
    Ok(paths)
}

/// `name` in `folder`, with a number if an earlier file has that name.
fn unused_path(folder: &Path, name: &str) -> PathBuf {
    let (mut path, mut number) = (folder.join(name), 0);
    while path.exists() {
        number += 1;
        path = folder.join(format!("{name}.{number}"));
    }
    path
}
