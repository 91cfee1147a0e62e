//! Android's properties, and what they mean for perf events.
//!
//! One binary serves Android and Linux, so it links no bionic. It goes through `getprop` and
//! `setprop`, which every version has and every app may run.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};

use super::{sysctl, system};

const GETPROP: &str = "/system/bin/getprop";
const HARDEN: &str = "security.perf_harden";
const TRUSTED_APP: &str = "persist.simpleperf.profile_app_uid";
const TRUSTED_UNTIL: &str = "persist.simpleperf.profile_app_expiration_time";

/// The system that we run on, if it is Android, with its properties as they were when we asked.
pub struct Android(BTreeMap<String, String>);

/// The limits of the kernel's that init sets from properties.
pub struct Limits {
    pub sample_rate: u64,
    pub cpu_percent: u64,
    pub locked_kb: u64,
}

/// Runs one of the system's programs, and gives what it prints.
pub fn ask(program: &str, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(program);
    // This also rules out `posix_spawn`, which on x86_64 dies of an app's seccomp filter.
    system::unblock_signals_in(&mut command);
    let output = command.args(arguments).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let complaint = complaint.lines().next().unwrap_or("no reason given");
    ensure!(output.status.success(), "{program} failed ({complaint})");
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The uid of a user, given by name or by number. Android's names, such as `shell` and `u0_a123`,
/// are in no file; only bionic knows them.
pub fn uid_of_user(user: &str) -> Option<u32> {
    let id = if Android::is_present() { "/system/bin/id" } else { "id" };
    user.parse().ok().or_else(|| ask(id, &["-u", "--", user]).ok()?.parse().ok())
}

fn seconds_since_1970() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

/// Init acts on a property some time after it is set. Returns whether it did within `seconds`.
fn wait_for_init(seconds: u64, is_done: impl Fn() -> bool) -> bool {
    let end = Instant::now() + Duration::from_secs(seconds);
    while !is_done() && Instant::now() < end {
        std::thread::sleep(Duration::from_millis(5));
    }
    is_done()
}

impl Android {
    pub fn is_present() -> bool {
        Path::new(GETPROP).exists()
    }

    /// Whether we run as an app, of whichever user.
    pub fn is_app() -> bool {
        const UIDS_PER_USER: u32 = 100_000;
        const FIRST_APP: u32 = 10_000;
        system::uid() % UIDS_PER_USER >= FIRST_APP && Android::is_present()
    }

    /// Android keeps the kernel's addresses from all but root, since they undo its randomisation.
    pub fn hides_kernel() -> bool {
        !system::is_root() && Android::is_present()
    }

    pub fn detect() -> Result<Option<Android>> {
        Android::is_present().then(|| Ok(Android::parse(&ask(GETPROP, &[])?))).transpose()
    }

    /// For `what` has no meaning elsewhere.
    pub fn require(what: &str) -> Result<Android> {
        Android::detect()?.with_context(|| format!("{what} works only on Android"))
    }

    fn parse(list: &str) -> Android {
        let property = |line: &str| {
            let (name, value) = line.strip_prefix('[')?.strip_suffix(']')?.split_once("]: [")?;
            Some((name.to_owned(), value.to_owned()))
        };
        Android(list.lines().filter_map(property).collect())
    }

    /// A property, which is empty if it is not set.
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn set(&self, name: &str, value: &str) -> Result<()> {
        let set = ask("/system/bin/setprop", &[name, value]);
        set.map(drop).with_context(|| format!("cannot set the property {name} to '{value}'"))
    }

    /// The major version, such as 14. A preview counts as the version that it leads to.
    pub fn version(&self) -> u32 {
        let is_preview = !matches!(self.get("ro.build.version.codename"), "" | "REL");
        let level = self.get("ro.build.version.sdk").parse().unwrap_or(0) + u32::from(is_preview);
        match level {
            ..26 => 7,
            26 | 27 => 8,
            28..32 => level - 19,
            32.. => level - 20,
        }
    }

    /// What a recording's `meta_info` says about the device.
    pub fn facts(&self) -> impl Iterator<Item = (String, String)> {
        let product =
            ["manufacturer", "model", "name"].map(|it| self.get(&format!("ro.product.{it}")));
        let build = [
            ("android_version", "ro.build.version.release"),
            ("android_sdk_version", "ro.build.version.sdk"),
            ("android_build_type", "ro.build.type"),
            ("android_build_fingerprint", "ro.build.fingerprint"),
        ];
        let build = build.map(|(key, name)| (key, self.get(name).to_owned()));
        let facts = build.into_iter().chain([("product_props", product.join(":"))]);
        facts.filter(|(_, value)| !value.is_empty()).map(|(key, value)| (key.to_owned(), value))
    }

    /// Lets users other than root open perf events, until the next boot. The shell may do that.
    /// An app may not, and so cannot profile itself unless the device's owner agreed.
    pub fn allow_profiling(&self) -> Result<()> {
        let is_shut = || sysctl("kernel.perf_event_paranoid").is_none_or(|level| level > 1);
        // From Android 11, SELinux may have taken the sysctl's place, and leaves the check to us.
        let is_needed = match self.get(HARDEN) {
            "0" => false,
            _ if self.version() >= 11 => !self.trusts_this_app(),
            harden => !harden.is_empty() && is_shut(),
        };
        if is_needed {
            self.set(HARDEN, "0").context(
                "profiling is turned off; allow it with `adb shell setprop security.perf_harden 0`",
            )?;
            if sysctl("kernel.perf_event_paranoid").is_some() {
                wait_for_init(1, || !is_shut());
            }
        }
        Ok(())
    }

    fn trusts_this_app(&self) -> bool {
        self.version() >= 13
            && Android::is_app()
            && self.get(TRUSTED_APP).parse() == Ok(system::uid())
            && self.get(TRUSTED_UNTIL).parse().is_ok_and(|end: u64| end > seconds_since_1970())
    }

    /// Lets the app with `uid` profile itself for `days`, even after a reboot. Needs Android 13.
    pub fn trust_app(&self, uid: u32, days: u64) -> Result<()> {
        let end = days.saturating_mul(24 * 60 * 60).saturating_add(seconds_since_1970());
        self.set(TRUSTED_APP, &uid.to_string())?;
        self.set(TRUSTED_UNTIL, &end.to_string())
    }

    /// Has init make room for a recording, which it does from Android 10. The rate and the memory
    /// are only ever raised.
    pub fn request(&self, wanted: Limits) -> Result<()> {
        let now = |name: &str| sysctl(&format!("kernel.{name}")).map(|value| value as u64);
        let at_least = |name, value: u64| (name, value.max(now(name).unwrap_or(0)));
        let limits = [
            at_least("perf_event_max_sample_rate", wanted.sample_rate),
            ("perf_cpu_time_max_percent", wanted.cpu_percent),
            at_least("perf_event_mlock_kb", wanted.locked_kb),
        ];
        let are_set = || limits.iter().all(|&(name, value)| now(name).is_none_or(|it| it == value));
        if self.version() < 10 || are_set() {
            return Ok(());
        }
        for (name, value) in limits {
            self.set(&format!("debug.{name}"), &value.to_string())?;
        }
        // Init reads them whenever this is set, even to the value that it has.
        self.set(HARDEN, "0")?;
        ensure!(wait_for_init(3, are_set), "init did not apply the debug.perf_* properties");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_follows_the_api_level() {
        let version = |level: u32, codename: &str| {
            let sdk = format!("[ro.build.version.sdk]: [{level}]");
            Android::parse(&format!("{sdk}\n[ro.build.version.codename]: [{codename}]")).version()
        };
        let released = [27, 28, 29, 30, 31, 32, 33, 36].map(|level| version(level, "REL"));
        assert_eq!(released, [8, 9, 10, 11, 12, 12, 13, 16]);
        assert_eq!(version(35, "Baklava"), 16);
    }

    #[test]
    fn a_fact_is_never_empty() {
        let android = Android::parse("[ro.build.type]: []\n[ro.product.model]: [a]: [b]\nrest]");
        assert_eq!(
            android.facts().collect::<Vec<_>>(),
            [("product_props".into(), ":a]: [b:".into())]
        );
    }
}
