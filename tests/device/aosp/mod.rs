//! Android's own init, bionic, tools and SELinux policy, which `tests/device/run --android` boots.

mod as_root;
mod as_shell;
mod denials;

use std::cell::Cell;
use std::ops::Deref;
use std::path::PathBuf;

use crate::device::{Device, User};
use crate::harness::reports::Report;
use crate::harness::{Skip, wait_until};

/// Android's own simpleperf, which is the oracle. Ours comes first on the PATH.
const SYSTEMS: &str = "/system/bin/simpleperf";

/// The parts of the work of `app.c`.
const STEPS: [&str; 3] = ["compute", "sort", "format"];

fn image() -> PathBuf {
    std::env::var_os("SIMPLEPERF_ANDROID_ROOT").unwrap().into()
}

/// A test's hold on that guest. Under the policy, it fails the test for any denial not listed.
struct Phone {
    device: Device,
    user: User,
    /// How much the console held before what is ours to answer for.
    console_start: Cell<usize>,
}

impl Deref for Phone {
    type Target = Device;

    fn deref(&self) -> &Device {
        &self.device
    }
}

fn console() -> Vec<u8> {
    std::fs::read(std::env::var("DEVICE_CONSOLE").unwrap()).unwrap()
}

impl Phone {
    fn connect(user: User) -> Result<Phone, Skip> {
        let device = Device::connect_as(user, "true")?;
        let mode = if matches!(user, User::Shell) { "Enforcing\n" } else { "Permissive\n" };
        assert_eq!(device.ok(user, "getenforce"), mode);
        Ok(Phone { device, user, console_start: console().len().into() })
    }

    #[track_caller]
    fn sh(&self, line: &str) -> String {
        self.ok(self.user, line)
    }

    /// The message of a line that must fail.
    #[track_caller]
    fn fails(&self, line: &str) -> String {
        let run = self.run(self.user, line);
        assert_eq!(run.code, Some(1), "`{line}`: {}", run.stderr);
        run.stderr
    }

    /// Starts one of those in `apps`, and gives its package.
    fn start(&self, app: &str) -> String {
        let package = format!("com.example.{app}");
        self.sh(&format!("am start -n {package}/.Main"));
        package
    }

    /// Runs a line that writes perf.data, which the shell pulls and the host reports.
    #[track_caller]
    fn record(&self, line: &str) -> Report {
        self.sh(&format!("rm -f perf.data; {line}"));
        self.adb(User::Shell, &["pull", &format!("{}/perf.data", self.folder)]).ok();
        self.host.report("")
    }

    /// Builds `tests/programs/SOURCE` for bionic, pushes it and gives its path.
    fn build(&self, source: &str) -> String {
        self.build_with(source, "")
    }

    fn build_with(&self, source: &str, flags: &str) -> String {
        let (name, tests) =
            (source.trim_end_matches(".c"), concat!(env!("CARGO_MANIFEST_DIR"), "/tests"));
        let line =
            format!("-O2 -fomit-frame-pointer '{tests}/programs/{source}' {flags} -o {name}");
        self.host.exec(format!("{tests}/device/aosp/cc"), &line).ok();
        self.push(name);
        format!("{}/{name}", self.folder)
    }

    /// What `run` gives for the system's simpleperf, whose denials are not ours, and then for ours.
    fn theirs_and_ours<T>(&self, run: impl Fn(&str) -> T) -> [T; 2] {
        self.assert_no_denials();
        let theirs = run(SYSTEMS);
        self.audit_log();
        [theirs, run("simpleperf")]
    }

    fn assert_no_denials(&self) {
        let log = self.audit_log();
        let unlisted = denials::unlisted(&log);
        assert!(unlisted.is_empty(), "SELinux denied:\n{}", unlisted.join("\n"));
    }

    /// The console since the last call. It ends with a denial that we provoke, which shows that
    /// denials get there, and that all earlier ones have.
    fn audit_log(&self) -> String {
        self.sh("! cmp /proc/sys/kernel/panic /dev/null 2>/dev/null");
        let log = || String::from_utf8_lossy(&console()[self.console_start.get()..]).into_owned();
        wait_until("the last denial is logged", || log().contains("comm=\"cmp\""));
        let log = log();
        self.console_start.set(console().len());
        log
    }
}

impl Drop for Phone {
    fn drop(&mut self) {
        let stop = "for app in $(ps -Ao NAME); do case $app in com.example.*) am force-stop $app;; esac; done";
        let _ = self.adb_command(self.user).args(["shell", stop]).output();
        if matches!(self.user, User::Shell) && !std::thread::panicking() {
            self.assert_no_denials();
        }
    }
}
