//! Finding the file system that describes tracepoints.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use rustix::mount::{MountFlags, mount};

use super::android::Android;

const PLACES: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];

/// Where tracefs is. If it is not mounted and we are root, this mounts it, and leaves it so.
pub fn locate() -> Result<PathBuf> {
    // An app that tries is logged for it, and one that mounts is killed.
    ensure!(
        !Android::is_app(),
        "an app may not read tracefs; `simpleperf api-prepare` lists the tracepoints for --tracepoint-events"
    );
    let look = |place: &str| Path::new(place).join("events").metadata();
    if let Some(place) = PLACES.into_iter().find(|place| look(place).is_ok()) {
        return Ok(place.into());
    }
    let usual = PLACES[0];
    if look(usual).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
        bail!("tracepoints need {usual}, which this user may not read; run as root");
    }
    mount("tracefs", usual, "tracefs", MountFlags::empty(), None)
        // Someone else may have been quicker.
        .or_else(|error| look(usual).map(drop).map_err(|_| error))
        .map_err(|error| {
            anyhow!(
                "tracepoints need tracefs, which is not mounted, and mounting it failed: {error}; \
                 as root, run `mount -t tracefs tracefs {usual}`"
            )
        })?;
    Ok(usual.into())
}
