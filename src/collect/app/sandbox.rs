//! Running a subcommand as an app, which is the only way to measure one without root.
//!
//! The half inside may not write our files or take our signals. So it gets a descriptor for its
//! output, and a pipe that we close to stop it.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::sys::android::{self, Android};
use crate::sys::{self, Signals, Workload, system};

pub(super) const RUNNER: &str = "simpleperf_app_runner";

/// How often we look whether an app has started, and how many more times once told to stop.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
const LOOKS_AFTER_STOP: u32 = 20;

/// The flags that the runner lets through to the system's simpleperf, as of Android 16.
const RUNNER_FLAGS: &str = "--add-counter --add-meta-info --addr-filter --aux-buffer-size -b \
    --binary -c --call-graph --callchain-joiner-min-matching-nodes --clockid --cpu --cpu-percent \
    --csv --cycle-threshold --decode-etm --delay --duration -e --etm-flush-interval --exclude-perf \
    --exclude-pid --exclude-process-name --exclude-thread-name --exclude-tid --exit-with-parent -f \
    -g --group --include-pid --include-process-name --include-thread-name --include-tid --interval \
    --interval-only-values -j --keep-failed-unwinding-result --log --log-to-android-buffer -m \
    --monitor-new-thread --no-callchain-joiner --no-cut-samples --no-dump-build-id \
    --no-dump-kernel-symbols --no-dump-symbols --no-inherit -p --per-core --per-thread \
    --post-unwind --print-hw-counter --record-cycles --record-timestamp --size-limit --sort \
    --start_profiling_fd --stdio-controls-profiling --symfs -t --tp-filter --trace-offcpu \
    --tracepoint-events --user-buffer-size --verbose";

/// One option for the half inside.
pub struct Flag {
    /// Its main spelling, with the dashes.
    pub name: String,
    pub words: Vec<OsString>,
}

impl Flag {
    pub fn new(name: &str, value: impl Into<OsString>) -> Flag {
        Flag { name: name.to_owned(), words: vec![name.into(), value.into()] }
    }
}

/// The way into one app.
pub struct Sandbox<'a> {
    package: &'a str,
    /// The runner of Android 10 does not know `--user`, so it is left out for the first user.
    user: Vec<String>,
    way: Way,
}

enum Way {
    /// `run-as` with `program`, which may be a copy of ours in a `folder` that we made.
    RunAs { program: OsString, folder: Option<String> },
    /// From Android 12, the system's simpleperf takes `--add-meta-info`.
    Runner { takes_meta_info: bool },
}

impl<'a> Sandbox<'a> {
    pub fn enter(android: &Android, package: &'a str) -> Result<Sandbox<'a>> {
        let user = android::ask("am", &["get-current-user"]).ok();
        let user = user.filter(|user| user.parse().is_ok_and(|number: u32| number != 0));
        let user = user.into_iter().flat_map(|user| ["--user".to_owned(), user]).collect();
        let way = Way::Runner { takes_meta_info: android.version() >= 12 };
        let mut sandbox = Sandbox { package, user, way };
        let is_debuggable = || sandbox.run_as("true").status().is_ok_and(|it| it.success());
        match super::kind(android, package).as_str() {
            "debuggable" => sandbox.bring_our_program()?,
            "unknown" if is_debuggable() => sandbox.bring_our_program()?,
            "profileable" => {}
            // Only the runner can tell, by refusing.
            "unknown" if android.version() >= 10 => {}
            "unknown" => bail!(
                "cannot profile {package}: it is not installed, or not debuggable; add \
                 android:debuggable=\"true\" to <application> in its manifest, or use `adb root`"
            ),
            "not_exist" => bail!("{package} is not installed; `pm list packages` shows what is"),
            _ => bail!(
                "cannot profile {package}: it is neither debuggable nor profileable; add \
                 <profileable android:shell=\"true\"/> to its manifest, or use `adb root`"
            ),
        }
        Ok(sandbox)
    }

    fn run_as(&self, script: &str) -> Command {
        let mut command = Command::new("run-as");
        command.arg(self.package).args(&self.user).args(["sh", "-c", script]);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    /// An app may run only the system's programs and its own.
    fn bring_our_program(&mut self) -> Result<()> {
        let ours = std::env::current_exe().context("cannot find our own program")?;
        if ours.starts_with("/system") {
            self.way = Way::RunAs { program: ours.into(), folder: None };
            return Ok(());
        }
        // Callers look for a process of this name.
        let folder = format!("simpleperf.{}", std::process::id());
        let program = format!("./{folder}/simpleperf");
        let mut copy =
            self.run_as(&format!("mkdir -p {folder} && cat >{program} && chmod 700 {program}"));
        self.way = Way::RunAs { program: program.into(), folder: Some(folder) };
        let copy = copy.stdin(File::open(&ours)?).stderr(Stdio::piped()).output();
        let copy = copy.context("cannot run run-as")?;
        let (package, complaint) = (self.package, String::from_utf8_lossy(&copy.stderr));
        ensure!(
            copy.status.success(),
            "cannot copy simpleperf into {package}: {}",
            complaint.trim()
        );
        Ok(())
    }

    /// The command line up to the caller's flags.
    fn prefix(&self, subcommand: &str, flags: &[Flag]) -> Result<Vec<OsString>> {
        let package = self.package;
        let launcher = if matches!(self.way, Way::RunAs { .. }) { "run-as" } else { RUNNER };
        let mut words: Vec<OsString> = vec![launcher.into(), package.into()];
        words.extend(self.user.iter().map(OsString::from));
        let kind = match &self.way {
            Way::RunAs { program, .. } => {
                words.extend([program.clone(), subcommand.into(), "--app".into(), package.into()]);
                Some("debuggable")
            }
            Way::Runner { takes_meta_info } => {
                ensure!(
                    !["top", "monitor"].contains(&subcommand),
                    "{package} is not debuggable, so {subcommand} cannot watch it; use \
                     `record --app {package} --report`, a debuggable build or `adb root`"
                );
                let is_refused = |flag: &&Flag| !RUNNER_FLAGS.split(' ').any(|it| it == flag.name);
                if let Some(Flag { name, .. }) = flags.iter().find(is_refused) {
                    bail!(
                        "{package} is not debuggable, so the system's own simpleperf must measure \
                         it, and {RUNNER} does not allow {name}; leave that out, or use a \
                         debuggable build or `adb root`"
                    );
                }
                log::info!(
                    "{package} is not debuggable, so the system's own simpleperf does this."
                );
                words.push(subcommand.into());
                takes_meta_info.then_some("profileable")
            }
        };
        if let Some(kind) = kind.filter(|_| subcommand == "record") {
            words.extend(["--add-meta-info".into(), format!("app_type={kind}").into()]);
        }
        Ok(words)
    }

    /// Runs `subcommand` inside to its end, which a signal to us brings about. `handed_over` are
    /// descriptors that `flags` name, and that only the half inside should keep open.
    pub fn run(
        &self,
        subcommand: &str,
        flags: Vec<Flag>,
        output: Option<&File>,
        handed_over: &[i32],
        signals: &Signals,
    ) -> Result<()> {
        let (stop_reader, stop_writer) = std::io::pipe()?;
        let mut words = self.prefix(subcommand, &flags)?;
        words.push("--in-app".into());
        let descriptors = [
            ("--stop-signal-fd", Some(stop_reader.as_fd())),
            ("--out-fd", output.map(File::as_fd)),
        ];
        for (name, fd) in descriptors.into_iter().filter_map(|(name, fd)| Some((name, fd?))) {
            system::leave_open_for_children(fd)?;
            words.extend([name.into(), fd.as_raw_fd().to_string().into()]);
        }
        // The system's simpleperf does not heed the pipe while it waits for the app.
        let mut is_deaf = matches!(self.way, Way::Runner { .. })
            && !flags.iter().any(|flag| ["-p", "-t"].contains(&&*flag.name));
        words.extend(flags.into_iter().flat_map(|flag| flag.words));
        log::debug!("running {words:?}");

        let mut inside = Workload::fork(&words, signals)?;
        inside.start()?;
        handed_over.iter().for_each(|&fd| drop(system::inherited_file(fd)));
        let mut stop_writer = Some(stop_writer);
        let mut looks_left = LOOKS_AFTER_STOP;
        let status = loop {
            stop_writer.take_if(|_| signals.stop_requested());
            if let Some(status) = inside.status() {
                break status;
            }
            is_deaf = is_deaf && super::processes_of(self.package).is_empty();
            looks_left -= u32::from(is_deaf && stop_writer.is_none());
            if looks_left == 0 {
                // It is another user's, so we can neither kill it nor hope to reap it.
                std::mem::forget(inside);
                bail!(
                    "stopped before {} had started; the system's simpleperf goes on waiting, so \
                     start the app once before you record again",
                    self.package
                );
            }
            sys::wait_readable(&[signals.as_fd()], is_deaf.then_some(LOOK_INTERVAL))?;
        };
        let advice = match self.way {
            Way::Runner { takes_meta_info: false } => {
                "; its manifest needs <profileable android:shell=\"true\"/>, if it lacks that"
            }
            _ => "",
        };
        ensure!(status.success(), "{subcommand} failed within {} ({status}){advice}", self.package);
        Ok(())
    }
}

impl Drop for Sandbox<'_> {
    fn drop(&mut self) {
        if let Way::RunAs { folder: Some(folder), .. } = &self.way {
            let _ = self.run_as(&format!("rm -rf {folder}")).status();
        }
    }
}
