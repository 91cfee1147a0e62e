//! One test's hold on the guest that `tests/device/run` booted.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::harness::{Run, Scratch, Skip};

/// How long any one adb command may take, in seconds.
const TIME_LIMIT: &str = "300";

/// Tests share the guest's CPUs, counters and sysctls, so they take turns.
static TURN: Mutex<()> = Mutex::new(());

/// Who runs a command. Each has an adbd, so signals and exit codes pass as they do on a phone.
#[derive(Clone, Copy, Debug)]
pub enum User {
    Root,
    /// uid 2000, as `adb shell` on a production phone.
    Shell,
}

impl User {
    pub const ALL: [User; 2] = [User::Root, User::Shell];

    pub fn serial(self) -> Result<String, std::env::VarError> {
        std::env::var(match self {
            User::Root => "DEVICE_ROOT",
            User::Shell => "DEVICE_SHELL",
        })
    }
}

/// The instruction set of a test program.
#[derive(Clone, Copy, Debug)]
pub enum Isa {
    Arm64,
    Arm,
    Thumb,
}

impl Isa {
    pub const ALL: [Isa; 3] = [Isa::Arm64, Isa::Arm, Isa::Thumb];

    pub fn name(self) -> &'static str {
        match self {
            Isa::Arm64 => "arm64",
            Isa::Arm => "arm",
            Isa::Thumb => "thumb",
        }
    }

    /// The C compiler, and its flag for this instruction set.
    pub fn c_compiler(self) -> (String, &'static str) {
        let (prefix, flag) = self.toolchain();
        (format!("{prefix}-gcc"), flag)
    }

    /// The cross compiler's prefix, and its flag for this instruction set.
    fn toolchain(self) -> (&'static str, &'static str) {
        match self {
            Isa::Arm64 => ("aarch64-linux-gnu", ""),
            Isa::Arm => ("arm-linux-gnueabihf", "-marm"),
            Isa::Thumb => ("arm-linux-gnueabihf", "-mthumb"),
        }
    }
}

/// The guest with its kernel settings reset, and a folder on each side for this test alone.
pub struct Device {
    /// Where programs are built, pulled files arrive and the host's simpleperf runs.
    pub host: Scratch,
    /// Where commands run in the guest. It leads their PATH, so stand-ins can be pushed there.
    pub folder: String,
    /// Who makes that folder, and removes it.
    admin: User,
    _turn: MutexGuard<'static, ()>,
}

impl Device {
    pub fn connect() -> Result<Device, Skip> {
        Device::connect_as(User::Root, "reset-device")
    }

    /// For a guest that may have no root. `reset` is a shell line that undoes earlier tests.
    pub fn connect_as(admin: User, reset: &str) -> Result<Device, Skip> {
        let no_guest = |_| Skip::Missing("it needs the guest of tests/device/run".into());
        User::Root.serial().map_err(no_guest)?;
        let test = std::thread::current().name().unwrap().replace("::", ".");
        let device = Device {
            host: Scratch::new(),
            folder: format!("/data/local/tmp/{test}"),
            admin,
            _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner),
        };
        let folder = &device.folder;
        let set_up = format!(
            "echo 'test: {test}' >/dev/console && {reset} && \
             mkdir {folder} && chown shell:shell {folder}"
        );
        device.adb(admin, &["shell", &set_up]).ok();
        Ok(device)
    }

    /// `name`, if this run installed it: `simpleperf`, `simpleperf32`, `reference` or `reference32`.
    pub fn binary<'a>(&self, name: &'a str) -> Result<&'a str, Skip> {
        if self.run(User::Shell, &format!("test -x /data/local/tmp/bin/{name}")).code == Some(0) {
            Ok(name)
        } else if name.starts_with("reference") {
            Err(Skip::Optional("SIMPLEPERF_REF_ANDROID does not name Android's binaries".into()))
        } else {
            Err(Skip::Missing(format!("--abi left {name} out")))
        }
    }

    /// Runs a shell line in this test's folder.
    #[track_caller]
    pub fn run(&self, user: User, line: &str) -> Run {
        let folder = &self.folder;
        self.adb(user, &["shell", &format!("cd {folder} || exit; PATH={folder}:$PATH; {line}")])
    }

    /// The standard output of a shell line that must succeed.
    #[track_caller]
    pub fn ok(&self, user: User, line: &str) -> String {
        let run = self.run(user, line);
        assert_eq!(run.code, Some(0), "`{line}` as {user:?}: {}", run.stderr);
        run.stdout
    }

    /// Copies a file from the host's folder to the guest's, with its mode.
    #[track_caller]
    pub fn push(&self, name: &str) {
        self.adb(User::Shell, &["push", name, &format!("{}/{name}", self.folder)]).ok();
    }

    /// Copies a file from the guest's folder to the host's.
    #[track_caller]
    pub fn pull(&self, name: &str) -> PathBuf {
        self.adb(self.admin, &["pull", &format!("{}/{name}", self.folder), name]).ok();
        self.host.path(name)
    }

    /// Builds `tests/programs/SOURCE` with -O2 and `flags`, pushes it and returns its name,
    /// `STEM-ISA`. It uses the guest's C library unless `flags` has `-static`.
    #[track_caller]
    pub fn compile(&self, source: &str, isa: Isa, flags: &str) -> String {
        let (stem, extension) = source.rsplit_once('.').unwrap();
        let name = format!("{stem}-{}", isa.name());
        let (prefix, isa_flag) = isa.toolchain();
        let compiler = format!("{prefix}-{}", if extension == "cpp" { "g++" } else { "gcc" });
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(source);
        let line = format!("-O2 -pthread {isa_flag} '{}' -o {name} {flags}", source.display());
        self.host.exec(compiler, &line).ok();
        self.push(&name);
        name
    }

    /// Runs adb in the host's folder.
    #[track_caller]
    pub fn adb(&self, user: User, arguments: &[&str]) -> Run {
        let run = Run::from(self.adb_command(user).args(arguments).output().unwrap());
        assert_ne!(run.code, Some(124), "adb {arguments:?} timed out: {}", run.stderr);
        run
    }

    /// adb, under the time limit and still without arguments, for a test that must spawn it.
    pub fn adb_command(&self, user: User) -> Command {
        let line = format!("--foreground {TIME_LIMIT} adb -s {}", user.serial().unwrap());
        self.host.command("timeout", &line)
    }
}

impl Drop for Device {
    /// Frees the guest's memory, and ends what the test left running in its folder.
    fn drop(&mut self) {
        let _ = self.adb_command(self.admin).args(["shell", "remove-test", &self.folder]).output();
    }
}
