//! A connected phone: its shell, its files, root, and our binary on it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{env, fs, thread};

use anyhow::{Context, Result, bail, ensure};

use super::Adb;
use super::shell::{Line, sh};
use crate::base::arch::Arch;
use crate::base::staged_file::StagedFile;

/// The one folder that the shell user may write to and run programs from.
pub(super) const FOLDER: &str = "/data/local/tmp";
pub(super) const SIMPLEPERF: &str = "/data/local/tmp/simpleperf";

const BINARIES_VARIABLE: &str = "SIMPLEPERF_PHONE_BINARIES";

/// Who runs our commands.
#[derive(Clone, Copy, PartialEq)]
enum User {
    Shell,
    /// adbd itself is root.
    Root,
    /// The `su` of Android's debug builds, which takes a uid and a command.
    AndroidSu,
    /// The `su -c` of rooted phones.
    ClassicSu,
}

impl User {
    fn wrap(self, line: &Line) -> String {
        match self {
            User::Shell | User::Root => line.to_string(),
            User::AndroidSu => sh!("su 0 sh -c {}", line.to_string()).to_string(),
            User::ClassicSu => sh!("su -c {}", line.to_string()).to_string(),
        }
    }
}

pub struct Phone {
    pub(super) adb: Adb,
    pub(super) arch: Arch,
    /// `None` on a Linux device that has adbd but is not Android.
    pub(super) api_level: Option<u32>,
    may_restart_as_root: bool,
    user: User,
}

/// A file's size and mtime, which show whether a copy is current. adb preserves both.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    size: u64,
    seconds: u64,
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Stamp> {
        let file = fs::metadata(path).ok()?;
        let seconds = file.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs();
        Some(Stamp { size: file.len(), seconds })
    }

    /// Reads `stat -c %s:%Y`.
    pub fn parse(text: &str) -> Option<Stamp> {
        let (size, seconds) = text.trim().split_once(':')?;
        Some(Stamp { size: size.parse().ok()?, seconds: seconds.parse().ok()? })
    }
}

impl Phone {
    pub fn new(adb: Adb) -> Result<Phone> {
        const ANDROID_7: u32 = 24;
        let ask = "uname -m; id -u; getprop ro.build.version.sdk; getprop ro.build.type; true";
        let serial = adb.serial();
        let answers = adb.run(&["shell", ask]).with_context(|| format!("cannot reach {serial}"))?;
        let mut answers = answers.lines().map(str::trim);
        let [machine, uid, api_level, build] = [(); 4].map(|()| answers.next().unwrap_or(""));
        let api_level = api_level.parse().ok();
        ensure!(
            api_level.is_none_or(|level| level >= ANDROID_7),
            "{serial} is older than Android 7, so its adb passes on no exit codes; push simpleperf \
             and run it in `adb shell`"
        );
        let arch = match machine {
            "aarch64" => Arch::Arm64,
            "x86_64" => Arch::X86_64,
            "riscv64" => Arch::Riscv64,
            _ if machine.starts_with("arm") => Arch::Arm,
            _ if machine.ends_with("86") => Arch::X86,
            _ => bail!("{serial} has a CPU that simpleperf does not know: '{machine}'"),
        };
        let user = if uid == "0" { User::Root } else { User::Shell };
        Ok(Phone {
            adb,
            arch,
            api_level,
            may_restart_as_root: !["", "user"].contains(&build),
            user,
        })
    }

    pub(super) fn is_root(&self) -> bool {
        self.user != User::Shell
    }

    /// Becomes root if the phone allows it, and says whether it did.
    pub fn gain_root(&mut self) -> Result<bool> {
        if !self.is_root() && self.may_restart_as_root {
            self.restart_adbd("root", User::Root)?;
        }
        Ok(self.gain_root_by_su())
    }

    /// Becomes root without restarting adbd, which can kill what an earlier shell left running.
    pub(super) fn gain_root_by_su(&mut self) -> bool {
        let works = |su: &User| {
            let uid = self.adb.run(&["shell", &su.wrap(&sh!("id -u"))]);
            uid.is_ok_and(|uid| uid.trim() == "0")
        };
        if !self.is_root() {
            let su = [User::AndroidSu, User::ClassicSu].into_iter().find(works);
            self.user = su.unwrap_or(User::Shell);
        }
        self.is_root()
    }

    pub fn give_up_root(&mut self) -> Result<()> {
        if self.is_root() {
            self.restart_adbd("unroot", User::Shell)?;
        }
        ensure!(
            !self.is_root(),
            "adbd on {} stays root after `adb unroot`; leave out --disable-adb-root",
            self.adb.serial()
        );
        Ok(())
    }

    /// Runs `adb root` or `adb unroot`. A refusal leaves the user as it was.
    fn restart_adbd(&mut self, verb: &str, wanted: User) -> Result<()> {
        let answer = self.adb.run(&[verb]).unwrap_or_else(|error| error.to_string());
        log::debug!("adb {verb}: {}", answer.trim());
        let deadline = Instant::now() + Duration::from_secs(30);
        loop {
            // The old adbd may still answer for a moment, and then for a while none does.
            let uid = self.adb.run(&["shell", "id -u"]);
            match uid.map(|uid| if uid.trim() == "0" { User::Root } else { User::Shell }) {
                Ok(user) if user == wanted || !answer.contains("restarting") => {
                    self.user = user;
                    return Ok(());
                }
                last if Instant::now() > deadline => {
                    return last.map(drop).with_context(|| {
                        format!("{} did not come back after `adb {verb}`", self.adb.serial())
                    });
                }
                _ => thread::sleep(Duration::from_millis(200)),
            }
        }
    }

    /// What to give `adb shell` so that `line` runs in [`FOLDER`], as root if we are.
    pub(super) fn shell_text(&self, line: &Line) -> String {
        self.user.wrap(&sh!("cd {} || exit; {}", FOLDER, line))
    }

    /// The output of a line that must succeed.
    pub(super) fn run(&self, line: &Line) -> Result<String> {
        let output = self.adb.run(&["shell", &self.shell_text(line)]);
        output.with_context(|| format!("`{line}` failed on {}", self.adb.serial()))
    }

    /// The output of a line if it succeeds. Only losing the phone is an error.
    pub(super) fn ask(&self, line: &Line) -> Result<Option<String>> {
        let line = sh!("if {{ {}; }} 2>/dev/null; then echo -n +; fi; echo -n .", line);
        let output = self.adb.run(&["shell", &self.shell_text(&line)]);
        let output = output.with_context(|| format!("lost {}", self.adb.serial()))?;
        Ok(output.strip_suffix("+.").map(str::to_owned))
    }

    pub(super) fn holds(&self, condition: &Line) -> Result<bool> {
        Ok(self.ask(condition)?.is_some())
    }

    pub(super) fn stamp(&self, path: &str) -> Result<Option<Stamp>> {
        let answer = self.ask(&sh!("[ -f {0} ] && stat -L -c %s:%Y {0}", path))?;
        Ok(answer.as_deref().and_then(Stamp::parse))
    }

    pub(super) fn push(&self, from: &Path, to: &str) -> Result<()> {
        let from = std::path::absolute(from)?;
        let pushed = self.adb.run(&[OsStr::new("push"), from.as_ref(), to.as_ref()]);
        pushed.map(drop).with_context(|| format!("cannot push {} to {to}", from.display()))
    }

    /// Pulls a file to a temporary name, which replaces `to` when committed.
    pub(super) fn pull(&self, from: &str, to: &Path) -> Result<StagedFile> {
        let staged = stage(to)?;
        let path = std::path::absolute(staged.path())?;
        self.adb.run(&[OsStr::new("pull"), "-a".as_ref(), from.as_ref(), path.as_ref()])?;
        Ok(staged)
    }

    /// Moves a file that one of our commands wrote to the host. It stays where it is if that fails.
    pub(super) fn take(&self, from: &str, to: &Path) -> Result<()> {
        self.take_with(from, to, |_| {})
    }

    /// Like [`Phone::take`], but keeps an earlier recording as `.old`.
    pub(super) fn take_recording(&self, from: &str, to: &Path) -> Result<()> {
        self.take_with(from, to, StagedFile::keep_previous)
    }

    fn take_with(&self, from: &str, to: &Path, prepare: fn(&mut StagedFile)) -> Result<()> {
        let copy = || {
            if matches!(self.user, User::AndroidSu | User::ClassicSu) {
                self.run(&sh!("chown shell {}", from))?;
            }
            let mut staged = self.pull(from, to)?;
            staged.make_private();
            prepare(&mut staged);
            staged.commit()
        };
        copy().with_context(|| format!("cannot pull {from}, which is still on the phone"))?;
        self.run(&sh!("rm -f {}", from)).map(drop)
    }

    /// Pushes the binary for this phone, from `folder` if one is given, unless it is there.
    pub fn install(&self, folder: Option<&Path>) -> Result<()> {
        let binary = find_binary(self.arch, folder)?;
        let there = self.ask(&sh!("[ -x {0} ] && stat -c %s:%Y {0}", SIMPLEPERF))?;
        if there
            .is_some_and(|it| Stamp::parse(&it).is_some_and(|it| Some(it) == Stamp::of(&binary)))
        {
            return Ok(());
        }
        log::info!("Pushing {} to {SIMPLEPERF}.", binary.display());
        // Push and rename: the old binary may be running, and a partial one must never run.
        let incoming = unique_path("new");
        self.push(&binary, &incoming)?;
        self.run(&sh!("chmod 755 {0} && mv -f {0} {1}", incoming, SIMPLEPERF)).map(drop)
    }
}

/// An empty file beside `path`, to take its place later.
pub(super) fn stage(path: &Path) -> Result<StagedFile> {
    let is_replaceable = fs::metadata(path).ok().is_none_or(|it| it.is_file());
    ensure!(is_replaceable, "cannot write {}: it is not a regular file", path.display());
    Ok(StagedFile::create_beside(path)?.0)
}

/// A name on the phone that no other run uses, from this host or another.
pub(super) fn unique_path(extension: &str) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    format!("{SIMPLEPERF}-{}-{}.{extension}", std::process::id(), now.as_micros())
}

fn find_binary(arch: Arch, folder: Option<&Path>) -> Result<PathBuf> {
    let abi = match arch {
        Arch::Arm64 => "arm64",
        Arch::Arm => "arm",
        Arch::X86_64 => "x86_64",
        Arch::X86 => "x86",
        Arch::Riscv64 => "riscv64",
    };
    let named = folder.map(Path::to_owned).or(env::var_os(BINARIES_VARIABLE).map(PathBuf::from));
    let folders = match named {
        Some(folder) => vec![folder.join("android"), folder],
        None => {
            // Resolve symlinks, to reach the unpacked archive or Cargo's `target`.
            let ours = env::current_exe().context("cannot find our own program")?;
            let ours = if ours.is_symlink() { ours.canonicalize()? } else { ours };
            let near = ours.ancestors().skip(1).take(3);
            near.flat_map(|it| [it.join("android"), it.join("dist").join("android")]).collect()
        }
    };
    let mut candidates = folders.iter().map(|folder| folder.join(abi).join("simpleperf"));
    candidates.find(|path| path.is_file()).with_context(|| {
        format!(
            "this phone needs {abi}/simpleperf, which is not in {}; build it with `.ci/dist {abi}`, \
             or name its `android` folder with --phone-binaries or {BINARIES_VARIABLE}",
            folders[0].display()
        )
    })
}
