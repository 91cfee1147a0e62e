//! What the tests share: a scratch folder to run in, programs to profile, and reasons to skip.

#![allow(dead_code)]

pub mod art;
mod background;
pub mod by_name;
pub mod counts;
pub mod emulated;
pub mod heap;
pub mod load;
pub mod made_up;
pub mod reports;

use std::cell::Cell;
use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

#[allow(unused_imports)]
pub use background::{Background, has_ended, wait_until};

pub const SIMPLEPERF: &str = env!("CARGO_BIN_EXE_simpleperf");

/// Leaves the test if `$check` gives a reason to, and otherwise yields its value.
#[macro_export]
macro_rules! require {
    ($check:expr) => {
        match $check {
            Ok(value) => value,
            Err(skip) => return $crate::harness::Skip::announce(skip, module_path!()),
        }
    };
}

thread_local! {
    /// Whether the test that this thread has just run left early.
    pub static SKIPPED: Cell<bool> = const { Cell::new(false) };
}

/// Why a test cannot run on this machine.
pub enum Skip {
    /// CI provides this, so there its absence is a failure.
    Missing(String),
    /// Not even CI has this.
    Optional(String),
}

impl Skip {
    pub fn announce(self, module: &str) {
        let in_ci = std::env::var("CI").is_ok_and(|value| value == "true");
        match self {
            Skip::Missing(reason) if in_ci => panic!("CI must be able to run this test: {reason}"),
            // Written past the test runner's capture, so that the skip is seen.
            #[allow(clippy::explicit_write)]
            Skip::Missing(reason) | Skip::Optional(reason) => {
                let line = format!("skipped a test in {module}: {reason}\n");
                std::io::stderr().write_all(line.as_bytes()).unwrap();
                SKIPPED.set(true);
            }
        }
    }
}

/// A program on the PATH that `.ci/run` installs.
pub fn tool(name: &str) -> Result<PathBuf, Skip> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
        .ok_or_else(|| Skip::Missing(format!("{name} is not installed")))
}

/// Upstream simpleperf.
pub fn reference() -> Result<PathBuf, Skip> {
    let path = std::env::var_os("SIMPLEPERF_REF").map(PathBuf::from);
    path.ok_or_else(|| Skip::Optional("SIMPLEPERF_REF does not name Android's simpleperf".into()))
}

/// Permission to open perf events for our own processes.
#[cfg(perf_events)]
pub fn perf_events() -> Result<(), Skip> {
    let paranoid = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid")
        .map_err(|_| Skip::Missing("this kernel was built without perf events".into()))?;
    if root().is_ok() || paranoid.trim().parse::<i32>().unwrap() <= 2 {
        return Ok(());
    }
    let fix = "sudo sysctl kernel.perf_event_paranoid=1";
    Err(Skip::Missing(format!("the kernel forbids perf events; run `{fix}`")))
}

/// Root, which kernel frames, tracepoints and probes need.
#[cfg(perf_events)]
pub fn root() -> Result<(), Skip> {
    use std::os::unix::fs::MetadataExt;
    let is_root = std::fs::metadata("/proc/self").is_ok_and(|this| this.uid() == 0);
    is_root.then_some(()).ok_or_else(|| Skip::Missing("it needs root".into()))
}

/// A folder that a test runs its commands in, removed afterwards.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Scratch {
        Scratch(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// The names in `folder`, in order and between spaces.
    pub fn list(&self, folder: &str) -> String {
        let entries = std::fs::read_dir(self.path(folder)).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names.join(" ")
    }

    /// `program` with the words of `line` as its arguments, to be run in this folder.
    pub fn command(&self, program: impl AsRef<OsStr>, line: &str) -> Command {
        let mut command = Command::new(program);
        command.args(words(line)).current_dir(self.0.path()).stdin(Stdio::null());
        // Neither the user's symbol servers nor their caches may change a result.
        command.env_remove("DEBUGINFOD_URLS");
        command
            .envs(["DEBUGINFOD_CACHE_PATH", "PERF_BUILDID_DIR"].map(|it| (it, self.path("none"))));
        #[cfg(perf_events)]
        heed_signals(&mut command);
        command
    }

    /// Runs `program` to its end.
    pub fn exec(&self, program: impl AsRef<OsStr>, line: &str) -> Run {
        Run::from(self.command(program, line).output().unwrap())
    }

    /// Runs simpleperf to its end.
    pub fn run(&self, line: &str) -> Run {
        self.exec(SIMPLEPERF, line)
    }

    /// The standard output of a simpleperf command that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.run(line).ok()
    }

    /// The message of a simpleperf command that must fail.
    #[track_caller]
    pub fn fails(&self, line: &str) -> String {
        let run = self.run(line);
        assert_eq!(run.code, Some(1), "`{line}`: {}", run.stderr);
        run.stderr
    }

    /// Builds `tests/programs/SOURCE` with -O2 and `flags` into this folder, named by its stem.
    pub fn compile(&self, source: &str, flags: &str) -> PathBuf {
        let compiler = if source.ends_with(".cpp") { "c++" } else { "cc" };
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(source);
        let output = self.0.path().join(source.file_stem().unwrap());
        let line = format!("-O2 -pthread '{}' -o '{}' {flags}", source.display(), output.display());
        self.exec(compiler, &line).ok();
        output
    }
}

/// What a finished command left behind.
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// The standard output, after checking for success.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }
}

impl From<Output> for Run {
    fn from(output: Output) -> Run {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Run {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

/// A test run that was started in the background, or under `nohup`, would hand these on as ignored.
#[cfg(perf_events)]
fn heed_signals(command: &mut Command) {
    use std::os::unix::process::CommandExt;
    // SAFETY: `signal` may be called between fork and exec, and is given no handler.
    unsafe {
        command.pre_exec(|| {
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
                libc::signal(signal, libc::SIG_DFL);
            }
            Ok(())
        });
    }
}

/// Splits at spaces, except between single quotes.
fn words(line: &str) -> Vec<&str> {
    let parts = line.split('\'').enumerate();
    parts
        .flat_map(
            |(i, part)| if i % 2 == 1 { vec![part] } else { part.split_whitespace().collect() },
        )
        .collect()
}

/// Asserts that `$text` contains `$part`, and shows the text if not.
#[macro_export]
macro_rules! assert_has {
    ($text:expr, $part:expr) => {{
        let (text, part) = (&$text, &$part);
        assert!(text.contains(&part[..]), "expected {part:?} in:\n{text}");
    }};
}
