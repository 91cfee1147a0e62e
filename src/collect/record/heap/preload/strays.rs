//! Noticing the command's descendants that the library does not follow.

use std::collections::BTreeSet;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use rustix::fs::{Mode, OFlags};

use super::channel::NAME;
use super::library::obstacle_in;
use crate::sys::procfs;

/// By then, a new program has loaded its libraries.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Strays {
    pub roots: Vec<u32>,
    /// What was not followed, a sentence each.
    pub gaps: BTreeSet<String>,
    /// The programs that were looked into, by inode and path.
    examined: BTreeSet<(u64, PathBuf)>,
    /// Pids with the inodes of their programs, each with when it was first seen without the channel.
    /// The time is `None` once that is settled.
    seen: Vec<((u32, u64), Option<Instant>)>,
    next_search: Option<Instant>,
}

impl Strays {
    /// Looks into the program that `file` leads to, and that is called `name`.
    pub fn examine(&mut self, inode: u64, file: &Path, name: &Path) {
        if self.examined.insert((inode, name.to_owned()))
            && let Some(obstacle) = obstacle_in(file)
        {
            self.tell(name, &obstacle);
        }
    }

    fn tell(&mut self, program: &Path, obstacle: &str) {
        let program = program.display();
        let start = format!("the allocator in {program} was not followed");
        if !self.gaps.iter().any(|gap| gap.starts_with(&start)) {
            self.gaps.insert(format!(
                "{start}, as it {obstacle}; as root, record with --allocator {program}, or with \
                 --probes if it has none"
            ));
        }
    }

    pub fn search(&mut self) {
        let start = Instant::now();
        if self.next_search.is_some_and(|next| start < next) {
            return;
        }
        let (mut pids, before) = (self.roots.clone(), std::mem::take(&mut self.seen));
        while let Some(pid) = pids.pop() {
            pids.extend(procfs::children(pid));
            // It is held, or a program that ends just now would count as examined.
            let exe = rustix::fs::open(
                format!("/proc/{pid}/exe"),
                OFlags::PATH | OFlags::CLOEXEC,
                Mode::empty(),
            );
            let Ok(exe) = exe else { continue };
            let link = PathBuf::from(format!("/proc/self/fd/{}", exe.as_raw_fd()));
            let (Ok(name), Ok(file)) = (link.read_link(), link.metadata()) else { continue };
            self.examine(file.ino(), &link, &name);
            let key = (pid, file.ino());
            let since = before.iter().find(|it| it.0 == key).map_or(Some(start), |it| it.1);
            let is_due = since.is_some_and(|since| start - since >= GRACE);
            // A process that has just ended has no mappings at all.
            let maps = if is_due { procfs::maps(pid).unwrap_or_default() } else { Vec::new() };
            if !maps.is_empty() && !maps.iter().any(|it| it.name.contains_str(NAME.to_bytes())) {
                self.tell(&name, "was started with another environment");
            }
            self.seen.push((key, since.filter(|_| !is_due)));
        }
        // With many threads that takes long, so it gets 1% of our time.
        self.next_search = Some(start + (start.elapsed() * 100).min(GRACE));
    }
}
