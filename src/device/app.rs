//! Prepares an app for a recording, and launches it.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::Phone;
use super::shell::sh;

const TEST_RUNNER: &str = "androidx.test.runner.AndroidJUnitRunner";

pub struct App {
    pub package: String,
    /// Without this, the app is recorded as it runs, or once somebody starts it.
    pub launch: Option<Launch>,
    /// Android 7 and 8 name only the Java code that was compiled ahead of time.
    pub compiles_java: bool,
    /// Whether to record a debug build, whose Java code runs far slower than users' does.
    pub allows_debug_build: bool,
}

pub enum Launch {
    /// The launcher activity.
    Main,
    Activity(String),
    /// A class of instrumentation tests.
    Test(String),
}

pub(super) fn check_installed(phone: &Phone, package: &str) -> Result<()> {
    let paths = phone.ask(&sh!("pm path {}", package))?;
    ensure!(
        paths.is_some_and(|it| it.contains("package:")),
        "{package} is not installed; `adb shell pm list packages` shows what is"
    );
    Ok(())
}

impl App {
    /// Does what must come before recording, and gives the recorder's flags for the app.
    pub(super) fn prepare(&self, phone: &Phone) -> Result<Vec<String>> {
        const ANDROID_12: u32 = 31;
        let package = &self.package;
        check_installed(phone, package)?;
        // From then on, every phone can record a release build.
        if !self.allows_debug_build && phone.api_level >= Some(ANDROID_12) {
            ensure!(
                phone.ask(&sh!("run-as {} true", package))?.is_none(),
                "{package} is a debug build, whose profile is not that of what users run; record a \
                 release build with <profileable android:shell=\"true\"/>, or pass \
                 --unrepresentative-profile-debug-app"
            );
        }
        if self.compiles_java || self.launch.is_some() {
            self.stop(phone)?;
        }
        if self.compiles_java {
            log::info!("Compiling {package}.");
            phone.run(&sh!("setprop debug.generate-debug-info true"))?;
            phone.run(&sh!("cmd package compile -f -m speed {}", package))?;
        }
        let mut flags = vec!["--app".to_owned(), package.clone()];
        // Before that, the system's simpleperf, which records profileable apps, lacks the flag.
        if (phone.is_root() || phone.api_level >= Some(ANDROID_12))
            && let Some(list) =
                phone.ask(&sh!("pm list packages --show-versioncode {}", package))?
            && let Some(code) = version_code(&list, package)
        {
            flags.extend(["--add-meta-info".to_owned(), format!("app_versioncode={code}")]);
        }
        Ok(flags)
    }

    fn stop(&self, phone: &Phone) -> Result<()> {
        phone.run(&sh!("am force-stop {}", self.package))?;
        let deadline = Instant::now() + Duration::from_secs(5);
        while phone.holds(&sh!("pidof {}", self.package))? {
            if Instant::now() > deadline {
                log::warn!("{} still runs, so its start may not be recorded", self.package);
                break;
            }
            thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    pub(super) fn start(&self, phone: &Phone) -> Result<()> {
        let component = |class: &str| format!("{}/{class}", self.package);
        let line = match &self.launch {
            None => return Ok(()),
            Some(Launch::Main) => sh!("monkey -p {} 1", self.package),
            Some(Launch::Activity(class)) => sh!("am start -n {}", component(class)),
            Some(Launch::Test(class)) => {
                sh!("am instrument -e class {} {}", class, component(TEST_RUNNER))
            }
        };
        let cannot_start = || format!("cannot start {}", self.package);
        let output = phone.run(&sh!("{} 2>&1", line)).with_context(cannot_start)?;
        // `am` can fail and still exit with 0.
        let is_error =
            |it: &&str| it.starts_with("Error:") || it.contains("INSTRUMENTATION_FAILED");
        if let Some(error) = output.lines().find(is_error) {
            bail!("{}: {error}", cannot_start());
        }
        Ok(())
    }
}

fn version_code<'a>(list: &'a str, package: &str) -> Option<&'a str> {
    let start = format!("package:{package} versionCode:");
    list.lines().find_map(|line| line.strip_prefix(&start)?.split_whitespace().next())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_version_code_is_that_of_the_whole_name() {
        let list = "package:a.b.test versionCode:0\npackage:a.b versionCode:42\n";
        assert_eq!(super::version_code(list, "a.b"), Some("42"));
        assert_eq!(super::version_code(list, "a"), None);
    }
}
