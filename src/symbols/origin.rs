//! When and where a recording was made. Without a build id, this decides whether a local file is
//! the one that was recorded.

use std::cell::OnceCell;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use bstr::BString;
use rustc_hash::{FxHashMap, FxHashSet};

use super::jit::{Search, boot_time, owner};
use crate::base::text;
use crate::formats::perfdata::{Feature, Mmap, Record, Recording, kind};

#[derive(Default)]
pub(super) struct Origin {
    /// No earlier than the recording's end. A copy of the file may have a later time.
    pub written: Option<SystemTime>,
    pub kernel_release: Option<String>,
    /// Whether its records are timed by the clock that JITs use.
    pub is_monotonic: bool,
    began: Option<SystemTime>,
    /// Linux perf stores no symbols, and reads build ids only at the end, so more has to be inferred.
    of_linux_perf: Option<Recording>,
    history: OnceCell<History>,
    /// By path, the time of each file that was written during the recording.
    rewritten: FxHashMap<BString, Option<SystemTime>>,
}

/// Timestamps from the records, in their clock.
#[derive(Default)]
struct History {
    last: u64,
    starts: FxHashMap<u32, u64>,
    exits: FxHashSet<u32>,
    /// The latest mapping at each address of each process.
    mappings: FxHashMap<(u32, u64), u64>,
}

impl History {
    fn read(recording: &Recording) -> Result<History> {
        let (mut history, mut records) = (History::default(), recording.records());
        while let Some(record) = records.next()? {
            // Linux perf gives no time to the records that it synthesizes.
            let time = record.time();
            if time == 0 || time == u64::MAX {
                continue;
            }
            history.last = history.last.max(time);
            if record.header.kind == kind::SAMPLE {
                continue;
            }
            let mut start = |tid| {
                history.starts.entry(tid).and_modify(|it| *it = time.min(*it)).or_insert(time);
            };
            match record.parse()? {
                Record::Fork(task) => start(task.tid),
                Record::Comm { tid, .. } if record.header.is_after_exec() => start(tid),
                Record::Exit(task) => _ = history.exits.insert(task.tid),
                Record::Mmap(mmap) => _ = history.mappings.insert((mmap.pid, mmap.start), time),
                _ => {}
            }
        }
        Ok(history)
    }
}

impl Origin {
    pub fn of(recording: &Recording) -> Origin {
        let seconds = recording.meta.get("timestamp").and_then(|it| it.parse().ok());
        Origin {
            written: recording.source().metadata().and_then(|it| it.modified().ok()),
            kernel_release: recording.features.string(Feature::OSRELEASE),
            is_monotonic: recording.events.iter().all(|event| event.attr.is_monotonic()),
            began: seconds
                .and_then(|it| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(it))),
            of_linux_perf: recording.is_from_linux_perf().then(|| recording.clone()),
            ..Origin::default()
        }
    }

    /// False while recording.
    pub fn is_known(&self) -> bool {
        self.written.or(self.began).is_some()
    }

    pub fn is_before_this_boot(&self) -> bool {
        self.began.or(self.written).zip(boot_time()).is_some_and(|(time, boot)| time < boot)
    }

    /// Scans the records. Errors are left for the main pass to report.
    fn history(&self, recording: &Recording) -> &History {
        self.history.get_or_init(|| History::read(recording).unwrap_or_default())
    }

    /// An upper bound on the wall-clock time of a record at `time`, counted back from the file's
    /// mtime.
    fn no_later_than(&self, history: &History, time: u64) -> Option<SystemTime> {
        let written = self.written.unwrap_or_else(SystemTime::now);
        let before_end = history.last - time;
        // Allow for clock drift, and for an mtime that is accurate only to a tick.
        let latest = written.checked_sub(Duration::from_nanos(before_end - before_end / 2000))?;
        latest.checked_add(Duration::from_millis(10))
    }

    /// Whether `path` was written between `mmap` and the end of a recording of Linux perf, whose
    /// build id for it is then the new file's.
    pub fn is_replaced_after(&mut self, mmap: &Mmap, path: &[u8]) -> bool {
        let (Some(recording), Some(written)) = (&self.of_linux_perf, self.written) else {
            return false;
        };
        let modified = *self.rewritten.entry(path.into()).or_insert_with(|| {
            let began = recording.source().metadata()?.created().ok();
            let began = began.or(written.checked_sub(Duration::from_secs(3600)))?;
            let modified = text::to_path(path).metadata().ok()?.modified().ok()?;
            (began..=written).contains(&modified).then_some(modified)
        });
        modified.is_some_and(|modified| {
            let history = self.history(recording);
            let time = history.mappings.get(&(mmap.pid, mmap.start));
            time.and_then(|&it| self.no_later_than(history, it)).is_some_and(|it| it < modified)
        })
    }

    /// How to tell whether the JIT of process `pid` wrote `path`, for a recording of Linux perf.
    pub fn search(&self, pid: u32, path: &Path) -> Search {
        let Some(recording) = self.of_linux_perf.as_ref().filter(|_| path.exists()) else {
            return Search::default();
        };
        let history = self.history(recording);
        // The records' clock counts from boot, but drifts, and stops in suspend.
        let earliest = |&time: &u64| {
            let from_boot = boot_time()?.checked_add(Duration::from_nanos(time - time / 2000))?;
            from_boot
                .min(self.no_later_than(history, time)?)
                .checked_sub(Duration::from_millis(200))
        };
        // The main thread may leave before the others, so this goes by the end of the recording.
        let end =
            self.no_later_than(history, history.last).filter(|_| history.exits.contains(&pid));
        let users = [recording.source().metadata(), Path::new("/proc/self").metadata().ok()];
        Search {
            paths: vec![path.into()],
            owners: users.iter().flatten().filter_map(owner).collect(),
            started: history.starts.get(&pid).and_then(earliest),
            exited: end.and_then(|it| it.checked_add(Duration::from_secs(1))),
        }
    }
}
