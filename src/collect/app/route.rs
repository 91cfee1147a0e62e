//! The two ways into an app, and the choice between them.
//!
//! `run-as` takes our own program into a debuggable app, but puts it in the SELinux domain
//! `runas_app`, which sees only ordinary apps and from Android 16 may not measure the kernel.
//! `simpleperf_app_runner` has neither limit, but starts only the system's simpleperf.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use super::job::{Flag, Job, KernelUse};
use super::processes_of;
use crate::sys::Feature;
use crate::sys::android::{self, Android};

pub(super) const RUNNER: &str = "simpleperf_app_runner";

/// The flags that the runner lets through to the system's simpleperf, as of Android 16.
const RUNNER_FLAGS: &str = "--add-counter --add-meta-info --addr-filter --aux-buffer-size -b \
    --binary -c --call-graph --callchain-joiner-min-matching-nodes --clockid --cpu --cpu-percent \
    --csv --cycle-threshold --decode-etm --delay --duration -e --etm-flush-interval --exclude-perf \
    --exclude-pid --exclude-process-name --exclude-thread-name --exclude-tid --exclude-uid \
    --exit-with-parent -f -g --group --include-pid --include-process-name --include-thread-name \
    --include-tid --include-uid --interval --interval-only-values -j \
    --keep-failed-unwinding-result --log --log-to-android-buffer -m --monitor-new-thread \
    --no-callchain-joiner --no-cut-samples --no-dump-build-id --no-dump-kernel-symbols \
    --no-dump-symbols --no-inherit -p --per-core --per-thread --post-unwind --print-hw-counter \
    --record-cycles --record-timestamp --size-limit --sort --start_profiling_fd \
    --stdio-controls-profiling --symfs -t --tp-filter --trace-offcpu --tracepoint-events \
    --user-buffer-size --verbose";

/// The way into one app. Dropping it removes what it put there.
pub struct Route<'a> {
    pub package: &'a str,
    version: u32,
    is_debuggable: bool,
    /// The runner of Android 10 does not know `--user`, so it is left out for the first user.
    user: Vec<String>,
    /// What `run-as` is to start. Without one, we go through the runner.
    program: Option<OsString>,
    /// The folder in the app that holds a copy of our program.
    folder: Option<String>,
}

impl<'a> Route<'a> {
    pub fn choose(android: &Android, package: &'a str, job: &Job) -> Result<Route<'a>> {
        let user = android::ask("am", &["get-current-user"]).ok();
        let user = user.filter(|user| user.parse().is_ok_and(|number: u32| number != 0));
        let user = user.into_iter().flat_map(|user| ["--user".to_owned(), user]).collect();
        let version = android.version();
        let mut route =
            Route { package, version, is_debuggable: false, user, program: None, folder: None };
        route.is_debuggable = match super::kind(android, package).as_str() {
            "debuggable" => true,
            "profileable" => false,
            "unknown" if route.run_as("true").status().is_ok_and(|it| it.success()) => true,
            // Only the runner can tell, by refusing.
            "unknown" if version >= 10 => false,
            "unknown" => bail!(
                "cannot profile {package}: it is not installed, or not debuggable; add \
                 android:debuggable=\"true\" to <application> in its manifest, or use `adb root`"
            ),
            "not_exist" => bail!("{package} is not installed; `pm list packages` shows what is"),
            _ => bail!(
                "cannot profile {package}: it is neither debuggable nor profileable; add \
                 <profileable android:shell=\"true\"/> to its manifest, or use `adb root`"
            ),
        };
        if let Err(reason) = route.try_run_as(job) {
            route.switch_to_runner(&format!("{reason:#}"), job)?;
        }
        Ok(route)
    }

    /// Readies `run-as`, or says why the runner should do the job.
    fn try_run_as(&mut self, job: &Job) -> Result<()> {
        let package = self.package;
        ensure!(self.is_debuggable, "{package} is not debuggable");
        // Android took the kernel from the shell and from `run-as` at once.
        if job.kernel != KernelUse::None && !Feature::KernelEvents.is_supported() {
            const REASON: &str = "run-as may not measure the kernel on this system";
            match self.check_runner(job) {
                Err(obstacle) if job.kernel == KernelUse::Included => {
                    log::warn!("Measuring user space only: {REASON}, and {obstacle}.");
                }
                _ => bail!(REASON),
            }
        }
        if job.measures() {
            self.check_visible()?;
            self.check_labels()?;
        }
        self.bring_our_program()
    }

    /// Fails if the app runs, and `run-as` would wait for it for ever.
    pub fn check_visible(&self) -> Result<()> {
        let domain = |pid| {
            let context = std::fs::read_to_string(format!("/proc/{pid}/attr/current")).ok()?;
            Some(context.strip_prefix("u:r:")?.split(':').next()?.to_owned())
        };
        let domains: Vec<_> = processes_of(self.package).into_iter().filter_map(domain).collect();
        // Any app may have isolated processes, which nothing but root can measure.
        let mut domains = domains.iter().filter(|it| !it.starts_with("isolated_"));
        match domains.find(|it| !it.starts_with("untrusted_app") && *it != "runas_app") {
            Some(domain) => bail!("run-as cannot see {}, which runs as {domain}", self.package),
            None => Ok(()),
        }
    }

    /// Tells a platform-signed or privileged app before it runs: an ordinary app's folder is an
    /// `app_data_file` with the categories that `run-as` gets.
    fn check_labels(&self) -> Result<()> {
        let labels = self.run_as("id -Z; ls -Zd .").stdout(Stdio::piped()).output()?.stdout;
        let labels = String::from_utf8_lossy(&labels);
        let after = |start| labels.split_whitespace().find_map(|it| it.strip_prefix(start));
        let is_ordinary = after("u:r:runas_app:")
            .is_none_or(|level| after("u:object_r:app_data_file:") == Some(level));
        ensure!(is_ordinary, "run-as cannot see {}, which is part of the system", self.package);
        Ok(())
    }

    /// An app may run only the system's programs and its own.
    fn bring_our_program(&mut self) -> Result<()> {
        let ours = std::env::current_exe().context("cannot find our own program")?;
        if ours.starts_with("/system") {
            self.program = Some(ours.into());
            return Ok(());
        }
        // Callers look for a process of this name.
        let folder = format!("simpleperf.{}", std::process::id());
        let program = format!("./{folder}/simpleperf");
        let mut ours = File::open(&ours)?;
        let script = format!("mkdir -p {folder} && cat >{program} && chmod 700 {program}");
        let copier = self.run_as(&script).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut copier = copier.context("cannot run run-as")?;
        self.folder = Some(folder);
        // Through a pipe, since `run-as` may not read our file wherever that lies.
        let sent = copier.stdin.take().map(|mut pipe| io::copy(&mut ours, &mut pipe));
        let copied = copier.wait_with_output()?;
        let (package, complaint) = (self.package, String::from_utf8_lossy(&copied.stderr));
        ensure!(
            copied.status.success(),
            "simpleperf cannot be copied into {package} ({})",
            complaint.trim()
        );
        sent.transpose().with_context(|| format!("simpleperf cannot be copied into {package}"))?;
        self.program = Some(program.into());
        Ok(())
    }

    pub fn switch_to_runner(&mut self, reason: &str, job: &Job) -> Result<()> {
        if let Err(obstacle) = self.check_runner(job) {
            bail!("{reason}, and {obstacle}; `adb root` has no such limits");
        }
        log::info!("{reason}, so the system's own simpleperf does this.");
        self.program = None;
        Ok(())
    }

    fn check_runner(&self, job: &Job) -> Result<()> {
        ensure!(self.version >= 10, "{RUNNER} came only with Android 10");
        ensure!(
            !job.is_live(),
            "{RUNNER} has no `{}` (`record --app {} --report` works)",
            job.subcommand,
            self.package
        );
        let is_allowed = |name: &str| RUNNER_FLAGS.split(' ').any(|it| it == name);
        match job
            .flags
            .iter()
            .find(|flag| !is_allowed(&flag.name) && flag.name != Flag::WAKER_STACKS)
        {
            Some(flag) => bail!("{RUNNER} does not allow {}", flag.name),
            None => Ok(()),
        }
    }

    pub fn is_runner(&self) -> bool {
        self.program.is_none()
    }

    /// Whether the app may be neither debuggable nor profileable, for all we know.
    pub fn is_guess(&self) -> bool {
        !self.is_debuggable && self.version < 12
    }

    /// Whether the half inside can be given a pipe to write to.
    pub fn passes_pipes(&self, job: &Job) -> bool {
        self.version >= 12 || self.check_runner(job).is_err()
    }

    /// The command that starts `subcommand` in the app, still without the caller's flags.
    pub fn command(&self, subcommand: &str) -> Command {
        let mut command = Command::new(if self.is_runner() { RUNNER } else { "run-as" });
        command.arg(self.package).args(&self.user);
        match &self.program {
            Some(program) => command.arg(program).args([subcommand, "--app", self.package]),
            None => command.arg(subcommand),
        };
        // Before Android 12, the system's simpleperf lacks the flag.
        if subcommand == "record" && (!self.is_runner() || self.version >= 12) {
            let kind = if self.is_debuggable { "debuggable" } else { "profileable" };
            command.args(["--add-meta-info", &format!("app_type={kind}")]);
        }
        command
    }

    pub fn run_as(&self, script: &str) -> Command {
        let mut command = Command::new("run-as");
        command.arg(self.package).args(&self.user).args(["sh", "-c", script]);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}

impl Drop for Route<'_> {
    fn drop(&mut self) {
        if let Some(folder) = &self.folder {
            let _ = self.run_as(&format!("rm -rf {folder}")).status();
        }
    }
}
