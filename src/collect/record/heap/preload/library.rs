//! Putting the library where a loader can find it, and telling which programs it cannot follow.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::StatVfsMountFlags;

use crate::base::arch::Arch;
use crate::collect::loaded;
use crate::collect::record::heap::own_allocator;
use crate::sys::android::Android;
use crate::sys::system;

/// Empty where the library has no code for this architecture.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));

/// Why the library cannot follow a command that begins with `program`.
pub fn obstacle_to_running(program: &OsStr) -> Option<String> {
    let is_old_android = Android::detect().ok().flatten().is_some_and(|it| it.version() < 10);
    if LIBRARY.is_empty() {
        Some("this build has no library to preload".into())
    } else if system::kernel_version() < (4, 14) || is_old_android {
        Some("the preloaded library needs Linux 4.14 and Android 10".into())
    } else {
        let path = loaded::find_program(program)?;
        Some(format!("{} {}", path.display(), obstacle_in(&path)?))
    }
}

/// What the program at `path` is or has that the library cannot follow. A script is no obstacle.
pub fn obstacle_in(path: &Path) -> Option<String> {
    const SET_UID: u32 = 0o4000;
    let (elf, file) = (loaded::open_elf(path)?, path.metadata().ok()?);
    let has_loader = elf.segments().iter().any(|it| it.kind == object::elf::PT_INTERP);
    if let Some(arch) = elf.arch().filter(|&arch| Some(arch) != Arch::BUILD) {
        Some(format!("is {arch} code, for which only that build of simpleperf has a library"))
    } else if !has_loader {
        Some("is linked statically".into())
    } else if !own_allocator::prefixes(|name| elf.address_of(name).is_some()).is_empty() {
        Some("has an allocator in itself".into())
    } else {
        (file.mode() & SET_UID != 0 && file.uid() != system::uid()).then(|| "is set-uid".into())
    }
}

/// The variables that have a command load the library.
pub fn variables(library: &Path) -> Vec<(&'static str, OsString)> {
    let before_the_users = |name: &'static str, ours: &[&OsStr]| {
        let theirs = std::env::var_os(name).filter(|it| !it.is_empty());
        (name, [ours, theirs.as_deref().as_slice()].concat().join(":".as_ref()))
    };
    // Before 2.34, glibc has `dlsym` there. musl takes the name for its own.
    let libdl = (!Android::is_present()).then_some(OsStr::new("libdl.so.2"));
    vec![
        before_the_users("LD_PRELOAD", &[&[library.as_os_str()], libdl.as_slice()].concat()),
        // GCC's sanitizer would refuse to run unless it is loaded first.
        before_the_users("ASAN_OPTIONS", &["verify_asan_link_order=0".as_ref()]),
    ]
}

/// Stores the library under a name of its contents. It stays there, since a child that outlives the
/// recording may start further programs, and Android's loader runs none whose preload is missing.
pub fn install() -> Result<PathBuf> {
    let others = ["/data/local/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from);
    let usual = std::env::temp_dir();
    let elsewhere = |error| others.iter().find_map(|it| install_in(it).ok()).ok_or(error);
    install_in(&usual).or_else(elsewhere).with_context(|| {
        format!("cannot store the library to preload in {}; set TMPDIR", usual.display())
    })
}

fn install_in(parent: &Path) -> Result<PathBuf> {
    let folder = parent.canonicalize()?.join(format!(".simpleperf-{}", system::uid()));
    let is_plain = !folder.as_os_str().as_bytes().iter().any(|it| b": $".contains(it));
    ensure!(is_plain, "LD_PRELOAD cannot name that path");
    ensure!(
        !rustix::fs::statvfs(parent)?.f_flag.contains(StatVfsMountFlags::NOEXEC),
        "it is mounted noexec"
    );
    // Whoever else could write there could run code in the command.
    let _ = DirBuilder::new().mode(0o755).create(&folder);
    let about = fs::symlink_metadata(&folder)?;
    let is_ours = about.is_dir() && about.uid() == system::uid() && about.mode() & 0o022 == 0;
    ensure!(is_ours, "{} is not ours alone", folder.display());

    let mut hasher = DefaultHasher::new();
    LIBRARY.hash(&mut hasher);
    let path = folder.join(format!("heap-{:016x}.so", hasher.finish()));
    if !fs::read(&path).is_ok_and(|bytes| bytes == LIBRARY) {
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(LIBRARY)?;
        File::set_permissions(file.as_file(), Permissions::from_mode(0o755))?;
        file.persist(&path)?;
    }
    Ok(path)
}
