//! Control groups, as the targets of perf events.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::perf::Scope;

#[derive(Clone, Debug)]
pub struct Cgroup {
    path: PathBuf,
    folder: Arc<File>,
}

impl PartialEq for Cgroup {
    fn eq(&self, other: &Cgroup) -> bool {
        self.path == other.path
    }
}

impl Cgroup {
    /// `name` is its folder, or its path in the hierarchy, as `/proc/PID/cgroup` shows it.
    pub fn open(name: &Path) -> Result<Cgroup> {
        let root =
            hierarchy().context("--cgroup needs cgroup2, or v1's perf_event, to be mounted")?;
        let within = name.strip_prefix(&root).or(name.strip_prefix("/")).unwrap_or(name);
        let path = root.join(within);
        let folder = File::open(&path).ok().filter(|_| path.join("cgroup.procs").is_file());
        let folder = folder.with_context(|| {
            format!("there is no cgroup {} in {}", within.display(), root.display())
        })?;
        Ok(Cgroup { path, folder: Arc::new(folder) })
    }

    /// For [`super::PerfFd::open`], as long as this lives.
    pub fn scope(&self) -> Scope {
        Scope::Cgroup(self.folder.as_raw_fd())
    }

    /// Its processes, and those of the groups below it.
    pub fn processes(&self) -> impl Iterator<Item = u32> {
        let entries = WalkDir::new(&self.path).into_iter().flatten();
        let lists = entries.filter(|it| it.file_name() == "cgroup.procs");
        lists.filter_map(|it| fs::read_to_string(it.path()).ok()).flat_map(|list| {
            // Those outside our pid namespace are listed as 0.
            Vec::from_iter(list.lines().filter_map(|it| it.parse().ok()).filter(|&pid| pid != 0))
        })
    }
}

/// The `perf_event` controller is in version 2's hierarchy, unless one of version 1 has taken it.
fn hierarchy() -> Option<PathBuf> {
    let mounts = crate::base::text::lossy(&fs::read("/proc/self/mounts").ok()?);
    let find = |is_wanted: fn(&str, &str) -> bool| {
        mounts.lines().find_map(|line| match Vec::from_iter(line.split(' '))[..] {
            [_, path, kind, options, ..] if is_wanted(kind, options) => Some(path.into()),
            _ => None,
        })
    };
    find(|kind, options| kind == "cgroup" && options.split(',').any(|it| it == "perf_event"))
        .or_else(|| find(|kind, _| kind == "cgroup2"))
}
