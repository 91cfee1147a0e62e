//! Android apps: finding their processes, and getting into their sandbox.

mod job;
mod relay;
mod route;
mod sandbox;

use std::collections::BTreeSet;
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use super::{Running, Targets};
use crate::sys::android::{self, Android};
use crate::sys::{Signals, procfs, system, wait_readable};

pub use job::{Flag, Job, KernelUse, Output};
pub use relay::Spool;

/// All the processes of `package`, as soon as it has any.
pub fn wait_for(package: &str, signals: &Signals) -> Result<Targets> {
    // Any longer, and a profile of the app's start would lack its beginning.
    const INTERVAL: Duration = Duration::from_millis(1);
    let mut processes = processes_of(package);
    if processes.is_empty() {
        log::info!("Waiting for process of app {package}");
        while processes.is_empty() {
            wait_readable(&[signals.as_fd()], Some(INTERVAL))?;
            ensure!(!signals.stop_requested(), "stopped before {package} had started");
            processes = processes_of(package);
        }
        processes.iter().for_each(|pid| log::info!("Got process {pid} for package {package}"));
    }
    Ok(Targets::Running(Running { processes, ..Running::default() }))
}

fn processes_of(package: &str) -> BTreeSet<u32> {
    // An app's other processes are called PACKAGE:NAME.
    let has_name = |&pid: &u32| {
        procfs::process_name(pid)
            .is_some_and(|name| name.split_str(":").next() == Some(package.as_bytes()))
    };
    procfs::processes().into_iter().filter(has_name).filter(|&pid| has_opened_apk(pid)).collect()
}

/// With a `wrap.sh`, the first process to bear the app's name only starts the real one.
fn has_opened_apk(pid: u32) -> bool {
    // The shell may not see an app's files, and has only the name to go by.
    if !system::is_root() && !Android::is_app() && procfs::uid(pid) != Some(system::uid()) {
        return true;
    }
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors.filter_map(|fd| fd.path().read_link().ok()).any(|file| {
        let file = file.to_string_lossy();
        file.contains("app") && file.contains(".apk")
    })
}

/// `debuggable`, `profileable`, `non_profileable` or `not_exist`. Before Android 12, `unknown`.
pub fn kind(android: &Android, package: &str) -> String {
    if android.version() < 12 {
        return "unknown".to_owned();
    }
    android::ask(route::RUNNER, &[package, "--show-app-type"]).unwrap_or("not_exist".to_owned())
}
