//! Changes to the kernel's settings that are undone however we end.

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// A shell that runs a command if we are killed while it lives.
pub(super) struct Guardian(Option<Child>);

impl Guardian {
    /// `undo` gets `words` as its parameters. It is tried again if it fails, because a probe stays
    /// busy until the kernel has closed our events too.
    pub fn spawn(undo: &str, words: &[&OsStr]) -> Guardian {
        // Its input closes when we die.
        let script = format!(
            "trap '' HUP INT TERM; read -r _; for _ in 1 2 3 4 5; do {undo} && exit; sleep 1; done"
        );
        let shell = Command::new("sh")
            .args(["-c", &script, "undo"])
            .args(words)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        Guardian(shell.inspect_err(|error| log::debug!("no shell to run `{undo}`: {error}")).ok())
    }
}

impl Drop for Guardian {
    fn drop(&mut self) {
        if let Some(shell) = &mut self.0 {
            // These fail only if it is gone already.
            let _ = shell.kill();
            let _ = shell.wait();
        }
    }
}

/// A write to a control file in procfs, sysfs or tracefs. Dropping it makes the write that undoes
/// it. If we are killed first, its guardian makes that instead.
pub struct Setting {
    path: PathBuf,
    undo: Option<String>,
    _guardian: Guardian,
}

impl Setting {
    /// Writes `change` to `path`, and `undo` later.
    pub fn change(path: &Path, change: &str, undo: &str) -> io::Result<Setting> {
        write(path, change)?;
        let _guardian = Guardian::spawn(r#"echo "$1" >> "$2""#, &[undo.as_ref(), path.as_ref()]);
        Ok(Setting { path: path.to_owned(), undo: Some(undo.to_owned()), _guardian })
    }

    /// Leaves the file as it is now.
    pub fn abandon(mut self) {
        self.undo = None;
    }

    /// Makes a further change, which the same write undoes.
    pub fn change_more(&self, change: &str) -> io::Result<()> {
        write(&self.path, change)
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        if let Some(undo) = &self.undo
            && let Err(error) = write(&self.path, undo)
        {
            let path = self.path.display();
            log::warn!("cannot put {path} back: {error}; run `echo '{undo}' >> {path}`");
        }
    }
}

/// Appends, because truncating a list of probes would remove everyone's.
fn write(path: &Path, line: &str) -> io::Result<()> {
    OpenOptions::new().append(true).open(path)?.write_all(format!("{line}\n").as_bytes())
}

fn sysctl_path(name: &str) -> PathBuf {
    Path::new("/proc/sys").join(name.replace('.', "/"))
}

/// The value of a numeric sysctl, such as `kernel.perf_event_paranoid`.
pub fn sysctl(name: &str) -> Option<i64> {
    fs::read_to_string(sysctl_path(name)).ok()?.trim().parse().ok()
}

/// Makes a sysctl at least `value` for as long as the result lives. Gives `None` if it was.
pub fn raise_sysctl(name: &str, value: i64) -> io::Result<Option<Setting>> {
    let old = sysctl(name).ok_or_else(|| io::Error::other(format!("cannot read {name}")))?;
    let change = || Setting::change(&sysctl_path(name), &value.to_string(), &old.to_string());
    (old < value).then(change).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_undone_once() {
        let file = tempfile::NamedTempFile::new().unwrap();
        drop(Setting::change(file.path(), "new", "old").unwrap());
        assert_eq!(fs::read_to_string(file.path()).unwrap(), "new\nold\n");
    }

    #[test]
    fn the_guardian_undoes_what_we_cannot() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut setting = Setting::change(file.path(), "new", "-:old").unwrap();
        // Waiting closes the guardian's input, as our death would.
        setting._guardian.0.take().unwrap().wait().unwrap();
        assert_eq!(fs::read_to_string(file.path()).unwrap(), "new\n-:old\n");
    }
}
