//! Sorting the library's messages by process, and keeping the mappings ahead of the samples.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};

use super::channel::{Kind, Message, Settings, VARIABLE};
use super::library;
use super::mailbox::Mailbox;
use super::processes::Process;
use super::records::Records;
use super::strays::Strays;
use crate::base::arch::Arch;
use crate::base::text;
use crate::collect::record::heap::sampler::Sampler;
use crate::collect::record::heap::source::{Source, Take};
use crate::collect::record::heap::{Config, block, now};
use crate::collect::record::summary::Summary;
use crate::formats::perfdata::{SampleId, encode};
use crate::sys::procfs;

/// Above every real pid. From here on they are made up, for processes in other pid namespaces.
const FOREIGN_PIDS: u32 = 1 << 22;

const BATCH_SIZE: usize = 64 << 10;

/// After so many messages, the session gets a turn.
const MESSAGES_A_TURN: usize = 2048;

pub struct Preloaded {
    library: PathBuf,
    mailbox: Mailbox,
    /// The messages that were received and not yet taken.
    pending: VecDeque<u32>,
    /// By serial number.
    processes: BTreeMap<u32, Process>,
    /// Those that were seen to be gone, and when. Their last messages may still be pending.
    gone: Vec<(u32, u64)>,
    strays: Strays,
    sampler: Sampler,
    records: Records,
    attachment: Vec<u8>,
    has_heard: bool,
    lost_frees: u32,
    stop_time: u64,
}

impl Preloaded {
    pub fn new(config: &Config) -> Result<Preloaded> {
        let arch = Arch::BUILD.context("this build has no library to preload")?;
        let link = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
        let link = link.as_os_str().as_bytes();
        let settings = Settings {
            seed: now(),
            interval: config.sampling_interval,
            stack_size: config.stack_size,
            patience_ms: config.longest_pause.as_millis().try_into().unwrap_or(u32::MAX),
            follows_mmap: config.follows_mmap.into(),
            pid_namespace: std::array::from_fn(|at| link.get(at).copied().unwrap_or(0)),
        };
        Ok(Preloaded {
            library: library::install()?,
            mailbox: Mailbox::new(settings)?,
            pending: VecDeque::new(),
            processes: BTreeMap::new(),
            gone: Vec::new(),
            strays: Strays::default(),
            sampler: Sampler::new(config.sampling_interval, now()),
            records: Records::new(arch, block::attr(arch, config.stack_size)),
            attachment: Vec::new(),
            has_heard: false,
            lost_frees: 0,
            stop_time: 0,
        })
    }

    pub fn arch(&self) -> Arch {
        self.records.arch
    }

    /// What the command needs in its environment.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        [library::variables(&self.library), vec![(VARIABLE, self.mailbox.path().into())]].concat()
    }

    /// Call it once the command has been forked.
    pub fn expect(&mut self, pids: impl IntoIterator<Item = u32>) -> Result<()> {
        self.strays.roots.extend(pids);
        self.mailbox.start_heartbeat()
    }

    /// Gives each of `serials` the mappings that its first pending samples need.
    ///
    /// Between two of a process's messages with maps, code is only added. So the next such message
    /// will do, or else what `/proc` showed before we saw that there is none.
    fn map_ahead(&mut self, mut serials: BTreeSet<u32>) {
        let read = |serial: &u32| {
            Some((*serial, (self.processes.get_mut(serial)?.read_new_maps()?, now())))
        };
        let mut maps = BTreeMap::from_iter(serials.iter().filter_map(read));
        self.mailbox.receive(&mut self.pending);
        for (kind, message) in self.pending.iter().filter_map(|&index| self.mailbox.read(index)) {
            if matches!(kind, Kind::Unloading | Kind::Exiting) && serials.remove(&message.serial) {
                self.mailbox.read_attachment(&message, &mut self.attachment);
                maps.insert(message.serial, (procfs::parse_maps(&self.attachment), message.time));
            }
        }
        for (serial, (maps, time)) in maps {
            let Some(process) = self.processes.get_mut(&serial) else { continue };
            // By the time, the preprocessor tells whether a file is still the one that was mapped.
            let ahead =
                SampleId { pid: process.pid, tid: process.pid, time, ..SampleId::default() };
            let id = std::mem::replace(&mut self.records.id, ahead);
            process.set_maps(maps, &mut self.records);
            self.records.id = id;
        }
    }

    /// The processes that have samples among the first pending messages, and how many messages those
    /// are. They end with the first that changes a process's mappings.
    fn next_run(&self) -> (BTreeSet<u32>, usize) {
        let (mut serials, mut count) = (BTreeSet::new(), 0);
        for &index in self.pending.iter().take(MESSAGES_A_TURN) {
            count += 1;
            match self.mailbox.read(index) {
                Some((Kind::Started | Kind::Forked | Kind::Unloading, _)) => break,
                Some((Kind::Allocated | Kind::Mapped | Kind::Remapped, it)) => {
                    _ = serials.insert(it.serial)
                }
                _ => {}
            }
        }
        (serials, count)
    }

    fn take_message(&mut self, index: u32) {
        let Some((kind, message)) = self.mailbox.read(index) else { return };
        self.mailbox.read_attachment(&message, &mut self.attachment);
        self.mailbox.discard(index, &message);
        // Threads may read the clock in another order than they send.
        self.records.id.time = self.records.id.time.max(message.time);
        let is_new = matches!(kind, Kind::Started | Kind::Forked)
            && !self.processes.contains_key(&message.serial);
        if is_new {
            self.add_process(kind, &message);
        }
        let Some(process) = self.processes.get_mut(&message.serial) else { return };
        (self.records.id.pid, self.records.id.tid) = (process.pid, process.tid(&message));
        let whole = (kind, &message, &self.attachment[..]);
        process.take(whole, self.mailbox.channel(), &mut self.sampler, &mut self.records);
        if let Some(program) = process.program().filter(|_| is_new) {
            let path = text::to_path(&program.name);
            self.strays.examine(program.inode, &path, &path);
        }
    }

    fn add_process(&mut self, kind: Kind, message: &Message) {
        let is_local = message.pid != 0;
        let pid = if is_local { message.pid } else { FOREIGN_PIDS + message.serial % FOREIGN_PIDS };
        let earlier = self.processes.iter().find(|it| it.1.pid == pid).map(|it| *it.0);
        if let Some(earlier) = earlier.and_then(|serial| self.processes.remove(&serial)) {
            let has_exited = kind == Kind::Forked || earlier.last_words.is_some();
            let time = earlier.last_words.unwrap_or(self.records.id.time.saturating_sub(1));
            earlier.end(has_exited, time, self.mailbox.channel(), &mut self.records);
        }
        self.records.id.pid = pid;
        let mut process = Process::new(pid, is_local);
        process.begin(message, &mut self.records);
        self.processes.insert(message.serial, process);
        self.has_heard = true;
    }

    fn note_the_gone(&mut self, time: u64) {
        let is_known = |serial: u32| self.gone.iter().any(|it| it.0 == serial);
        let gone = self.processes.iter().filter(|(serial, it)| !is_known(**serial) && it.is_gone());
        let gone = Vec::from_iter(gone.map(|(&serial, _)| (serial, time)));
        self.gone.extend(gone);
    }

    /// Call it when all that was sent before [`Preloaded::note_the_gone`] has been taken.
    fn bury(&mut self) {
        for (serial, time) in std::mem::take(&mut self.gone) {
            if let Some(process) = self.processes.remove(&serial) {
                let time = process.last_words.map_or(time, |it| time.min(it + 1));
                process.end(true, time, self.mailbox.channel(), &mut self.records);
            }
        }
    }

    fn flush(&mut self, take: Take) -> Result<()> {
        let taken = if self.records.batch.is_empty() { Ok(()) } else { take(&self.records.batch) };
        self.records.batch.clear();
        taken
    }
}

impl Source for Preloaded {
    fn as_fd(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn receive(&mut self, take: Take) -> Result<bool> {
        self.mailbox.receive(&mut self.pending);
        let (serials, count) = self.next_run();
        let is_all = count == self.pending.len();
        if !serials.is_empty() {
            self.map_ahead(serials);
        }
        for _ in 0..count {
            let Some(index) = self.pending.pop_front() else { break };
            self.take_message(index);
            if self.records.batch.len() >= BATCH_SIZE {
                self.flush(take)?;
            }
        }
        if is_all {
            self.bury();
        }
        let lost = self.mailbox.channel().lost_frees.load(Relaxed);
        if let count @ 1.. = lost.wrapping_sub(std::mem::replace(&mut self.lost_frees, lost)) {
            self.records.add(|out, attr, id| encode::lost(out, count.into(), attr, id));
        }
        self.flush(take)?;
        Ok(!is_all)
    }

    fn check(&mut self) -> Result<()> {
        self.note_the_gone(now());
        self.strays.search();
        Ok(())
    }

    fn stop(&mut self, time: u64) -> Result<()> {
        self.mailbox.channel().is_closed.store(true, Relaxed);
        self.stop_time = time;
        Ok(())
    }

    fn finish(&mut self, take: Take) -> Result<()> {
        while self.receive(take)? {}
        self.note_the_gone(self.stop_time);
        while self.receive(take)? {}
        Ok(())
    }

    fn account(&self, summary: &mut Summary) -> Vec<String> {
        summary.dropped += u64::from(self.mailbox.channel().dropped_blocks.load(Relaxed));
        self.strays.gaps.iter().cloned().collect()
    }

    fn advise(&self, summary: &Summary) {
        if summary.lost() > 0 {
            log::warn!("The recorder stood still. Raise --block-client-timeout.");
        } else if !self.has_heard {
            log::warn!("The command did not load the library. As root, record with --probes.");
        } else if summary.samples == 0 {
            log::warn!("No allocation was sampled. Lower --sampling-interval.");
        }
    }
}
