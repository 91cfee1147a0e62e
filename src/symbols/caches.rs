//! The folders in which Linux perf and debuginfod's clients keep files by build id.

use std::env;
use std::path::PathBuf;

use crate::base::build_id::BuildId;

fn from_env(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Where `perf record` has copied the files of a build. Before Linux 4.8, this was the binary itself.
pub(super) fn perf_folder(id: BuildId) -> Option<PathBuf> {
    let root = from_env("PERF_BUILDID_DIR").or_else(|| Some(env::home_dir()?.join(".debug")))?;
    let digits = id.unpadded();
    Some(root.join(".build-id").join(&digits[..2]).join(&digits[2..]))
}

/// Where elfutils, GDB and we keep what a server had for a build.
pub(super) fn debuginfod_folder(id: BuildId) -> Option<PathBuf> {
    let in_home = |name| Some(env::home_dir()?.join(name));
    let root = from_env("DEBUGINFOD_CACHE_PATH")
        .or_else(|| in_home(".debuginfod_client_cache").filter(|old| old.is_dir()))
        .or_else(|| {
            Some(from_env("XDG_CACHE_HOME").or(in_home(".cache"))?.join("debuginfod_client"))
        })?;
    Some(root.join(id.unpadded()))
}

/// The paths that may hold a binary or its debug file.
pub(super) fn candidates(id: BuildId) -> impl Iterator<Item = PathBuf> {
    let perf = perf_folder(id).map(|it| [it.join("debug"), it.join("elf"), it.join("vdso"), it]);
    let fetched = debuginfod_folder(id).map(|it| [it.join("debuginfo"), it.join("executable")]);
    perf.into_iter().flatten().chain(fetched.into_iter().flatten())
}
