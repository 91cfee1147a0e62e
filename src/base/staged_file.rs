//! Writes an output file atomically, by rename, and leaves nothing behind however we end.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use tempfile::{NamedTempFile, TempPath};

/// Who may read a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Whoever could read the file that it replaces, or else as the umask says.
    Usual,
    /// Only the user who asked for it, since it can hold raw stacks or kernel addresses.
    Private,
}

/// A file that replaces its target when it is committed, and is otherwise removed.
pub struct StagedFile {
    target: PathBuf,
    access: Access,
    keep_previous: bool,
    stage: Stage,
}

enum Stage {
    /// It is written in place, or has been committed.
    InPlace,
    Named(Named),
    /// It has no name yet, so the kernel removes it even if we are killed.
    #[cfg_attr(not(perf_events), allow(dead_code))]
    Anonymous(File),
    /// The same, where the target's folder is closed to us and only its contents can be replaced.
    Elsewhere(File),
}

impl StagedFile {
    /// For a recording, which may be written after its commit too. It is private, and keeps the one
    /// before. A device or pipe, or a writable file in a read-only folder, is written in place.
    #[cfg(perf_events)]
    pub fn create(path: &Path) -> Result<(StagedFile, File)> {
        let access = Access::Private;
        let staged = match beside_or_in_place(path, access, Named::stage) {
            Err(error) if is_in_closed_folder(path, &error) => in_place(path),
            staged => staged,
        };
        let (staged, file) = StagedFile::new(path, access, staged)?;
        if matches!(staged.stage, Stage::InPlace) && !is_descriptor(path) && path.is_file() {
            staged.restrict(path);
        }
        Ok((StagedFile { keep_previous: true, ..staged }, file))
    }

    /// For a file that is whole at its commit. That lets one in a read-only folder wait in the
    /// system's temporary folder.
    pub fn create_for_whole(path: &Path, access: Access) -> Result<(StagedFile, File)> {
        let staged = match beside_or_in_place(path, access, anonymous) {
            Err(error) if is_in_closed_folder(path, &error) => elsewhere(path),
            staged => staged,
        };
        StagedFile::new(path, access, staged)
    }

    /// For a new version of a recording, which is read while this is written.
    #[cfg(perf_events)]
    pub fn create_successor(path: &Path) -> Result<(StagedFile, File)> {
        StagedFile::new(path, Access::Private, anonymous(&resolved(path), Access::Private))
    }

    /// For a private file in the system's temporary folder, which is never committed.
    #[cfg(perf_events)]
    pub fn create_scratch() -> Result<StagedFile> {
        let folder = std::env::temp_dir();
        let staged = Named::stage(&folder.join("scratch"), Access::Private);
        Ok(StagedFile::new(&folder, Access::Private, staged)?.0)
    }

    /// For a file that another program writes, at [`StagedFile::path`].
    pub fn create_beside(path: &Path) -> Result<(StagedFile, File)> {
        StagedFile::new(path, Access::Usual, Named::stage(&resolved(path), Access::Usual))
    }

    fn new(
        path: &Path,
        access: Access,
        staged: io::Result<(Stage, File)>,
    ) -> Result<(StagedFile, File)> {
        let (stage, file) = staged.with_context(|| format!("cannot create {}", path.display()))?;
        let target = if is_descriptor(path) { path.to_owned() } else { resolved(path) };
        if let (Access::Usual, Ok(existing), false) =
            (access, fs::metadata(&target), matches!(stage, Stage::InPlace))
        {
            let _ = file.set_permissions(existing.permissions());
        }
        Ok((StagedFile { target, access, keep_previous: false, stage }, file))
    }

    /// Makes it [`Access::Private`], once another program has written it.
    pub fn make_private(&mut self) {
        self.access = Access::Private;
        self.restrict(self.path());
    }

    /// Has the commit rename the earlier file to [`previous`], where there is room for that.
    pub fn keep_previous(&mut self) {
        self.keep_previous = true;
    }

    /// Where it is now, for another program to write.
    pub fn path(&self) -> &Path {
        if let Stage::Named(named) = &self.stage { &named.path } else { &self.target }
    }

    /// Gives the file its real name.
    pub fn commit(&mut self) -> Result<()> {
        self.replace_target().with_context(|| format!("cannot replace {}", self.target.display()))
    }

    fn replace_target(&mut self) -> io::Result<()> {
        let (path, _janitor) = match std::mem::replace(&mut self.stage, Stage::InPlace) {
            Stage::InPlace => return Ok(()),
            Stage::Elsewhere(mut file) => {
                self.restrict(&self.target);
                file.rewind()?;
                return io::copy(&mut file, &mut File::create(&self.target)?).map(drop);
            }
            Stage::Named(Named { path, janitor }) => (path, janitor),
            Stage::Anonymous(file) => name(file, &self.target, self.access)?,
        };
        #[cfg(unix)]
        if let Some((user, group)) = asker().filter(|_| self.access == Access::Private) {
            let _ = std::os::unix::fs::lchown(&path, Some(user), group);
        }
        if self.keep_previous {
            rotate(&self.target)?;
        }
        Ok(path.persist(&self.target)?)
    }

    /// A file system without owners or modes, such as FAT, is no reason to lose a recording.
    #[cfg_attr(not(unix), allow(unused_variables))]
    fn restrict(&self, path: &Path) {
        #[cfg(unix)]
        if self.access == Access::Private {
            let _ = fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600));
        }
    }
}

/// The user and group that root is working for: whoever ran sudo, or on Android the shell, as
/// which `adb pull` reads.
#[cfg(unix)]
fn asker() -> Option<(u32, Option<u32>)> {
    const SHELL: u32 = 2000;
    let id = |name| std::env::var(name).ok()?.parse().ok();
    if !rustix::process::geteuid().is_root() {
        None
    } else if is_android() {
        Some((SHELL, Some(SHELL)))
    } else {
        Some((id("SUDO_UID")?, id("SUDO_GID")))
    }
}

fn is_android() -> bool {
    Path::new("/system/bin/getprop").exists()
}

/// Where the file that was at `path` is kept.
pub fn previous(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".old");
    name.into()
}

fn rotate(target: &Path) -> io::Result<()> {
    /// A phone has little room, and its scripts remove only the files that they named.
    const MOST_ON_A_PHONE: u64 = 64 << 20;
    let len = fs::metadata(target).map_or(0, |it| it.len());
    let has_default_name = target.ends_with("perf.data") || target.ends_with("heap.data");
    if len == 0 || is_android() && !has_default_name {
        return Ok(());
    }
    if is_android() && len > MOST_ON_A_PHONE {
        // An older one would pass for the last.
        let _ = fs::remove_file(previous(target));
        return Ok(());
    }
    match fs::rename(target, previous(target)) {
        Err(error) if error.kind() != ErrorKind::InvalidFilename => {
            Err(io::Error::new(error.kind(), format!("cannot keep it as .old: {error}")))
        }
        _ => Ok(()),
    }
}

/// A temporary file with a name.
struct Named {
    path: TempPath,
    janitor: Janitor,
}

impl Named {
    fn stage(target: &Path, access: Access) -> io::Result<(Stage, File)> {
        Named::create(target, access).map(|(named, file)| (Stage::Named(named), file))
    }

    fn create(target: &Path, access: Access) -> io::Result<(Named, File)> {
        let create = |path: &Path| options(access).create_new(true).open(path);
        let (file, path) = make_beside(target, create)?.into_parts();
        Ok((Named { janitor: Janitor::of(&path), path }, file))
    }
}

/// A shell that removes a file once its input closes, as that does when we die.
struct Janitor(Option<Child>);

impl Janitor {
    fn of(path: &Path) -> Janitor {
        let mut shell = Command::new("sh");
        shell.args(["-c", "read -r _; rm -f -- \"$0\""]).arg(path);
        // Out of the terminal's reach, whose Ctrl-C is what ends us.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut shell, 0);
        Janitor(
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok(),
        )
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        if let Some(shell) = &mut self.0 {
            let _ = shell.kill();
            let _ = shell.wait();
        }
    }
}

fn beside_or_in_place(
    path: &Path,
    access: Access,
    beside: fn(&Path, Access) -> io::Result<(Stage, File)>,
) -> io::Result<(Stage, File)> {
    if is_descriptor(path) || fs::metadata(path).is_ok_and(|it| !it.is_file()) {
        return in_place(path);
    }
    beside(&resolved(path), access)
}

fn is_descriptor(path: &Path) -> bool {
    ["/dev/fd", "/dev/stdout", "/dev/stderr", "/proc"].iter().any(|it| path.starts_with(it))
}

fn is_in_closed_folder(path: &Path, error: &io::Error) -> bool {
    path.is_file()
        && matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
}

/// What a link points at is replaced, and not the link.
fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn folder(target: &Path) -> &Path {
    target.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn make_beside<T>(
    target: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new().prefix("simpleperf-").suffix(".tmp").make_in(folder(target), make)
}

#[cfg_attr(not(unix), allow(unused_variables))]
fn options(access: Access) -> fs::OpenOptions {
    let mut options = File::options();
    options.read(true).write(true);
    #[cfg(unix)]
    if access == Access::Private {
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    options
}

fn in_place(path: &Path) -> io::Result<(Stage, File)> {
    Ok((Stage::InPlace, File::create(path)?))
}

fn elsewhere(path: &Path) -> io::Result<(Stage, File)> {
    File::options().write(true).open(path)?;
    let file = tempfile::tempfile()?;
    Ok((Stage::Elsewhere(file.try_clone()?), file))
}

/// Only Linux has files that can be named later, and not on every file system. Android's policy
/// denies the link that names one.
fn anonymous(target: &Path, access: Access) -> io::Result<(Stage, File)> {
    #[cfg(perf_events)]
    if !is_android() {
        use std::os::unix::fs::OpenOptionsExt;
        if let Ok(file) = options(access).custom_flags(libc::O_TMPFILE).open(folder(target)) {
            return Ok((Stage::Anonymous(file.try_clone()?), file));
        }
    }
    Named::stage(target, access)
}

/// Gives an anonymous file a temporary name. Where links are forbidden, a copy gets it.
fn name(mut file: File, target: &Path, access: Access) -> io::Result<(TempPath, Janitor)> {
    #[cfg(perf_events)]
    {
        use rustix::fs::{AtFlags, CWD, linkat};
        let source = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file));
        let link = |path: &Path| Ok(linkat(CWD, &source, CWD, path, AtFlags::SYMLINK_FOLLOW)?);
        if let Ok(linked) = make_beside(target, link) {
            return Ok((linked.into_temp_path(), Janitor(None)));
        }
    }
    let (named, mut copy) = Named::create(target, access)?;
    let _ = copy.set_permissions(file.metadata()?.permissions());
    file.rewind()?;
    io::copy(&mut file, &mut copy)?;
    Ok((named.path, named.janitor))
}
