//! Names for the addresses in no file, from the files in which their process's JIT describes them.
//!
//! A JIT reuses memory. A log says when, so its functions that were hit are stored with their times.
//! A map does not, so it is read at every checkpoint, and an address keeps the names that it had
//! when it was sampled.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::time::SystemTime;

use anyhow::{Result, anyhow};
use bstr::{BString, ByteSlice};

use super::runtimes::Runtime;
use crate::base::text;
use crate::base::text::cat;
use crate::formats::perfdata::{JitFunction, JitProcess, ProcessIdentity, RecordedSymbol};
use crate::symbols::binary::SymbolTableBuilder;
use crate::symbols::jit::{
    FORMATS, Format, Reader, Search, identify, start_ticks, unique_until_forks,
};
use crate::sys::android::Android;
use crate::sys::{procfs, system};

/// A caller is noted only when it is new, and once after each checkpoint.
const LONGEST_UNNOTED_NANOS: u64 = 2_000_000_000;

/// A sampled address.
#[derive(Default)]
struct Hit {
    first_time: u64,
    last_time: u64,
    /// How many samples were taken there, and not in a callee.
    samples: u64,
    /// Indexes of the functions that it was sampled in.
    functions: Vec<usize>,
}

/// One process's JIT code.
#[derive(Default)]
pub struct JitSymbols {
    pid: u32,
    identity: Option<ProcessIdentity>,
    pub runtime: Option<&'static Runtime>,
    /// Whether the samples are timed by the clock that JITs use.
    is_monotonic: bool,
    /// The files that it announced.
    logs: Vec<(Reader, File, BString)>,
    /// The files that it may have, or may yet write.
    maps: Vec<(Reader, Search)>,
    /// A `/tmp` of its own, which this keeps within reach after its container has ended.
    own_tmp: Option<File>,
    functions: Vec<JitFunction>,
    /// How many of them [`JitSymbols::read_logs`] has dealt with.
    handed_over: usize,
    hits: BTreeMap<u64, Hit>,
    /// Sampled since the files were last read, or not in them yet.
    pending: BTreeSet<u64>,
    /// The functions that were hit, in the order in which that was found.
    used: Vec<usize>,
    is_used: BTreeSet<usize>,
}

impl JitSymbols {
    /// A process that has exited already is taken to have started after `recording_began`.
    pub fn new(pid: u32, recording_began: SystemTime, is_monotonic: bool) -> JitSymbols {
        let mut jit = JitSymbols { pid, is_monotonic, ..JitSymbols::default() };
        jit.locate_maps(recording_began);
        jit
    }

    /// Works out where its maps would be, by its root, user and pid as they are now.
    pub fn locate_maps(&mut self, recording_began: SystemTime) {
        let (pid, identity) = (self.pid, identify(self.pid));
        let root = format!("/proc/{}/root", procfs::live_thread(pid));
        let tmp = format!("{root}/tmp");
        let own_tmp = matches!(same_file::is_same_file(&tmp, "/tmp"), Ok(false));
        let own_tmp = own_tmp.then(|| File::open(&tmp).ok()).flatten();

        let inner_pid = identity.as_ref().map_or(pid, |it| it.inner_pid);
        let mut folders = vec![(BString::from(format!("{root}/data/local/tmp")), inner_pid)];
        folders.push(match &own_tmp {
            Some(tmp) => (format!("/proc/self/fd/{}", tmp.as_raw_fd()).into(), inner_pid),
            None => ("/tmp".into(), inner_pid),
        });
        folders.extend([("/tmp".into(), pid), ("/data/local/tmp".into(), pid)]);
        folders.extend(procfs::process_name(pid).map(|name| {
            (cat!["/data/data/", name.split_str(":").next().unwrap_or_default()], pid)
        }));
        let search = |format: &Format| Search {
            paths: Vec::from_iter(
                folders
                    .iter()
                    .map(|(folder, pid)| text::to_path(folder).join(format.file_name(*pid))),
            ),
            owners: identity.iter().map(|it| it.uid).chain([system::uid()]).collect(),
            started: identity.as_ref().and_then(|it| it.start_time()).or(Some(recording_began)),
            exited: None,
        };
        let maps = FORMATS.iter().filter(|it| it.is_text).map(|it| (Reader::new(it), search(it)));
        self.maps = maps.collect();
        (self.identity, self.own_tmp) = (identity, own_tmp);
    }

    /// Starts following the log at `path`, unless that is done already.
    pub fn add_log(&mut self, format: &'static Format, file: File, path: &[u8]) {
        self.logs.retain(|log| log.2 != path || identity_of(&log.1) == identity_of(&file));
        if self.logs.iter().all(|log| log.2 != path) {
            self.logs.push((Reader::new(format), file, path.into()));
        }
    }

    pub fn note(&mut self, address: u64, time: u64, is_leaf: bool) {
        let hit = self.hits.entry(address).or_insert(Hit { first_time: time, ..Hit::default() });
        hit.last_time = time;
        hit.samples += u64::from(is_leaf);
        self.pending.insert(address);
    }

    pub fn forget_counts(&mut self) {
        self.hits.values_mut().for_each(|hit| hit.samples = 0);
    }

    /// Reads what the logs have gained, and returns the functions with times that are new.
    pub fn read_logs(&mut self) -> Vec<JitFunction> {
        self.read_each_log(false);
        let new = &self.functions[self.handed_over..];
        self.handed_over = self.functions.len();
        new.iter().filter(|it| it.time > Some(0)).cloned().collect()
    }

    fn read_each_log(&mut self, is_last: bool) {
        let old_count = self.functions.len();
        self.logs.retain_mut(|(reader, file, path)| {
            let outcome = reader.read_new(file, is_last, &mut self.functions);
            outcome.inspect_err(|error| log::warn!("{path}:{error}")).is_ok()
        });
        if !self.is_monotonic {
            self.functions[old_count..].iter_mut().for_each(|it| it.time = Some(0));
        }
    }

    fn read_maps(&mut self, is_last: bool) -> Result<()> {
        self.maps.iter_mut().try_for_each(|(reader, search)| {
            let Some(path) = search.find()? else { return Ok(()) };
            let file = File::open(path).map_err(|error| anyhow!(" {error}"));
            file.and_then(|file| reader.read_new(&file, is_last, &mut self.functions))
                .map_err(|error| anyhow!("{}:{error}", path.display()))
        })
    }

    /// Whether the process is still the one that was sampled, and may write more.
    pub fn is_running(&self) -> bool {
        procfs::is_alive(procfs::live_thread(self.pid))
            && start_ticks(self.pid) == self.identity.as_ref().map(|it| it.started)
    }

    /// Names the pending addresses, and returns the symbols that are new.
    pub fn update(&mut self, is_last: bool) -> Vec<RecordedSymbol> {
        let holds_files = !self.logs.is_empty() || self.own_tmp.is_some();
        let has_ended = holds_files && !self.is_running();
        let is_final = is_last || has_ended;
        // A snapshot that is there before the end may be out of date.
        let can_read = is_final || self.runtime.is_none_or(|it| it.attach.is_none());
        if can_read && (has_ended || !self.pending.is_empty()) {
            self.read_maps(is_final).unwrap_or_else(|error| {
                log::log!(if is_final { log::Level::Warn } else { log::Level::Debug }, "{error:#}")
            });
        }
        self.read_each_log(is_final);
        if has_ended {
            (self.logs, self.maps, self.own_tmp) = Default::default();
        }
        let old_count = self.used.len();
        // A JIT may buffer its log, so only the end shows all that was at an address.
        let is_logged = is_last && self.functions.iter().any(|it| it.time.is_some());
        let addresses =
            if is_logged { self.hits.keys().copied().collect() } else { self.pending.clone() };
        for (address, candidates) in self.covering(&addresses) {
            self.name(address, &candidates);
        }
        self.used[old_count..].iter().map(|&index| symbol(&self.functions[index])).collect()
    }

    /// The functions that have covered each of `addresses`, oldest first.
    fn covering(&self, addresses: &BTreeSet<u64>) -> BTreeMap<u64, Vec<usize>> {
        let mut all = BTreeMap::<u64, Vec<usize>>::new();
        for (index, it) in self.functions.iter().enumerate().take_while(|_| !addresses.is_empty()) {
            for &address in addresses.range(it.start..it.end()) {
                all.entry(address).or_default().push(index);
            }
        }
        all
    }

    fn name(&mut self, address: u64, candidates: &[usize]) {
        let was_pending = self.pending.remove(&address);
        let Some(hit) = self.hits.get_mut(&address) else { return };
        let logged = candidates.iter().filter_map(|&it| Some((it, self.functions[it].time?)));
        let logged = Vec::from_iter(logged);
        // A JIT may also log a function a little after it first runs.
        let first = logged.iter().rposition(|it| (1..=hit.first_time).contains(&it.1)).unwrap_or(0);
        let end = hit.last_time.saturating_add(LONGEST_UNNOTED_NANOS);
        let in_time = logged[first..].iter().filter(|it| it.1 <= end).map(|it| it.0);
        let listed = candidates.last().copied().filter(|_| was_pending && logged.is_empty());
        if !logged.is_empty() {
            hit.functions.clear();
        }
        for index in in_time.chain(listed) {
            if !hit.functions.contains(&index) {
                hit.functions.push(index);
            }
            if self.is_used.insert(index) {
                self.used.push(index);
            }
        }
    }

    /// For stacks that a reader is to unwind, in which any function may turn up.
    pub fn use_all(&mut self) {
        self.read_maps(true).unwrap_or_else(|error| log::debug!("{error:#}"));
        self.used = Vec::from_iter(0..self.functions.len());
        self.is_used = self.used.iter().copied().collect();
    }

    /// Symbols that do not overlap. They have no room for a time, so an address that was sampled in
    /// two functions is called `first or second`.
    pub fn all(&self) -> Vec<RecordedSymbol> {
        let builder = || {
            let mut builder = SymbolTableBuilder::default();
            let used = self.is_used.iter().map(|&index| &self.functions[index]);
            used.for_each(|it| builder.push(it.start, it.len.into(), &it.name));
            builder
        };
        let (latest, mut exact) = (builder().build_latest_wins(), builder());
        for (&address, hit) in self.hits.iter().filter(|(_, hit)| !hit.functions.is_empty()) {
            let mut names = Vec::new();
            for name in hit.functions.iter().map(|&index| &self.functions[index].name[..]) {
                if !names.contains(&name) {
                    names.push(name);
                }
            }
            let name = names.join(&b" or "[..]);
            if latest.find(address).is_none_or(|symbol| symbol.name != name) {
                exact.push(address, 1, &name);
            }
        }
        let table = exact.build_latest_wins();
        let symbols = table.from(0);
        symbols
            .map(|it| RecordedSymbol { start: it.start, len: it.len as u32, name: it.name.into() })
            .collect()
    }

    /// How many samples were taken in code that has no name.
    pub fn unnamed_samples(&self) -> u64 {
        self.hits.values().filter(|hit| hit.functions.is_empty()).map(|hit| hit.samples).sum()
    }

    /// What the recording keeps besides symbols.
    pub fn describe(&self) -> JitProcess {
        let used = self.is_used.iter().map(|&index| &self.functions[index]);
        let may_name_more = self.hits.values().any(|hit| hit.functions.is_empty());
        // An app may not read the machine's counts, and SELinux would log each attempt.
        let identity = self
            .identity
            .clone()
            .filter(|_| may_name_more && !Android::is_app() && self.is_running());
        JitProcess {
            pid: self.pid,
            functions: used.filter(|it| it.time.is_some()).cloned().collect(),
            identity: identity.map(|it| ProcessIdentity {
                unique_until_forks: unique_until_forks(self.pid).unwrap_or(0),
                ..it
            }),
            code_ranges: Vec::new(),
        }
    }
}

fn symbol(function: &JitFunction) -> RecordedSymbol {
    RecordedSymbol { start: function.start, len: function.len, name: function.name.clone() }
}

fn identity_of(file: &File) -> Option<same_file::Handle> {
    same_file::Handle::from_file(file.try_clone().ok()?).ok()
}
