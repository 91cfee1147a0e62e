//! Finding adb, choosing a phone, and running adb for that phone.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, bail, ensure};

/// adb, pointed at one phone.
pub struct Adb {
    program: PathBuf,
    serial: String,
}

impl Adb {
    /// The phone with `serial`, or that of `ANDROID_SERIAL`, or the only one. An SDK that holds
    /// `ndk` is one more place to look for adb.
    pub fn connect(serial: Option<&str>, ndk: Option<&Path>) -> Result<Adb> {
        let program = find_program(ndk)?;
        let list = check(shielded(&program).arg("devices"))
            .with_context(|| format!("`{} devices` failed", program.display()))?;
        let from_environment = env::var("ANDROID_SERIAL").ok().filter(|it| !it.is_empty());
        let serial = choose(&list, serial.or(from_environment.as_deref()))?.to_owned();
        Ok(Adb { program, serial })
    }

    pub(super) fn serial(&self) -> &str {
        &self.serial
    }

    /// An adb command that the terminal's Ctrl-C does not reach.
    pub(super) fn command(&self) -> Command {
        let mut command = shielded(&self.program);
        command.args(["-s", &self.serial]);
        command
    }

    /// An adb command that may use the terminal.
    pub(super) fn foreground_command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(["-s", &self.serial]);
        command
    }

    /// What adb prints, if it succeeds.
    pub(super) fn run(&self, arguments: &[impl AsRef<OsStr>]) -> Result<String> {
        check(self.command().args(arguments))
    }
}

fn find_program(ndk: Option<&Path>) -> Result<PathBuf> {
    let sdks = ["ANDROID_HOME", "ANDROID_SDK_ROOT"].into_iter().filter_map(env::var_os);
    let above_ndk = ndk.into_iter().flat_map(|ndk| ndk.ancestors().take(3)).map(Path::to_owned);
    let tools = sdks.map(PathBuf::from).chain(above_ndk).map(|sdk| sdk.join("platform-tools"));
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(tools)
        .map(|folder| folder.join(format!("adb{}", env::consts::EXE_SUFFIX)))
        .find(|path| path.is_file())
        .context(
            "cannot find adb; install Android's platform-tools, and put them on the PATH or set \
             ANDROID_HOME",
        )
}

/// Ctrl-C goes to a whole process group, and must not cut a recording or a transfer short.
fn shielded(program: &Path) -> Command {
    let mut command = Command::new(program);
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    #[cfg(windows)]
    {
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        std::os::windows::process::CommandExt::creation_flags(
            &mut command,
            CREATE_NEW_PROCESS_GROUP,
        );
    }
    command.stdin(Stdio::null());
    command
}

fn check(command: &mut Command) -> Result<String> {
    log::debug!("running {command:?}");
    let Output { status, stdout, stderr } = command.output().context("cannot run adb")?;
    let [stdout, stderr] =
        [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).replace("\r\n", "\n"));
    if !status.success() {
        // adb reports a failed transfer on standard output.
        let complaint = [stderr.trim(), stdout.trim()].into_iter().find(|it| !it.is_empty());
        bail!(complaint.map_or_else(|| status.to_string(), |it| it.replace('\n', "; ")));
    }
    Ok(stdout)
}

/// Picks a serial from the output of `adb devices`.
fn choose<'a>(list: &'a str, wanted: Option<&str>) -> Result<&'a str> {
    let phones: Vec<(&str, &str)> = list.lines().filter_map(|it| it.split_once('\t')).collect();
    ensure!(
        !phones.is_empty(),
        "no phone is connected; plug one in and turn on USB debugging in its developer options"
    );
    let serials = phones.iter().map(|(serial, _)| *serial).collect::<Vec<_>>().join(", ");
    let &(serial, state) = match (wanted, &phones[..]) {
        (Some(wanted), _) => phones
            .iter()
            .find(|(serial, _)| *serial == wanted)
            .with_context(|| format!("{wanted} is not connected; adb knows of {serials}"))?,
        (None, [only]) => only,
        (None, _) => bail!(
            "several phones are connected: {serials}; choose one with --serial or ANDROID_SERIAL"
        ),
    };
    match state.trim() {
        "device" => Ok(serial),
        "unauthorized" | "authorizing" => bail!(
            "{serial} has not authorised this computer; unlock it and allow USB debugging in the \
             dialog there"
        ),
        "offline" | "connecting" => {
            bail!("{serial} is offline; plug it in again, or run `adb reconnect offline`")
        }
        state if state.starts_with("no permissions") => {
            bail!("you may not open {serial}; join the plugdev group, or add a udev rule for it")
        }
        state => bail!("{serial} is in {state} mode; boot it into Android"),
    }
}
