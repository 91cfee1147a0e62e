//! Tidies and filters the kernel's records, and synthesizes MMAP and COMM records for running processes.

use std::collections::VecDeque;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::art::{Art, Region};
use super::binaries::{Binaries, wall_time};
use super::store::Store;
use super::trace::Tracer;
use super::waits::Wait;
use super::{kernel, moved_text};
use crate::base::bytes::Cursor;
use crate::formats::perfdata::{
    Attr, Extension, Mmap, RawRecord, Record, RecordHeader, Sample, SampleId, Task, encode, kind,
};
use crate::process::{SampleFilter, Selection};
use crate::symbols::ANONYMOUS_PATH;
use crate::sys::procfs;

pub struct Preprocessor {
    pub store: Store,
    /// The layout of the kernel's records.
    attr: Attr,
    has_filters: bool,
    filter: SampleFilter,
    uids: Selection<u32>,
    uid_verdicts: FxHashMap<u32, bool>,
    binaries: Binaries,
    pub art: Art,
    pub tracer: Option<Tracer>,
    /// The processes whose mappings are all in the records so far.
    described: FxHashSet<u32>,
    /// The tids that no thread has taken since their exit records. A CPU's events still sample them.
    exited: FxHashSet<u32>,
    /// The process and thread of the last sample, if no other record has come since.
    last_described: Option<(u32, u32)>,
    /// The trailer for synthesized records: the first event's id, and the latest time.
    trailer: SampleId,
    /// Synthesized waits that are held back until the records reach their time, oldest first.
    waits: VecDeque<Wait>,
    /// The process of each thread that has left a CPU, and has not been seen to exit.
    pub switched_threads: FxHashMap<u32, u32>,
    pub lost_in_kernel: u64,
    pub stores_command_lines: bool,
}

impl Preprocessor {
    pub fn new(
        mut store: Store,
        attr: Attr,
        first_id: u64,
        filter: SampleFilter,
        uids: Selection<u32>,
    ) -> Preprocessor {
        store.jits().is_monotonic = attr.is_monotonic();
        Preprocessor {
            store,
            attr,
            has_filters: !filter.is_everything() || !uids.is_everything(),
            filter,
            uids,
            uid_verdicts: FxHashMap::default(),
            binaries: Binaries::default(),
            art: Art::default(),
            tracer: None,
            described: FxHashSet::default(),
            exited: FxHashSet::default(),
            last_described: None,
            trailer: SampleId { id: first_id, ..SampleId::default() },
            waits: VecDeque::new(),
            switched_threads: FxHashMap::default(),
            lost_in_kernel: 0,
            stores_command_lines: false,
        }
    }

    /// Takes whole records that lie one after another.
    pub fn take_batch(&mut self, batch: &[u8]) -> Result<()> {
        self.take_batch_through(batch, |raw, this| this.take(raw))
    }

    /// Likewise, through an earlier stage that calls [`Preprocessor::take`].
    pub fn take_batch_through(
        &mut self,
        mut batch: &[u8],
        mut stage: impl FnMut(RawRecord, &mut Preprocessor) -> Result<()>,
    ) -> Result<()> {
        self.art.mark_stale();
        self.store.read_jit_logs();
        self.binaries.forget_overwritten(self.store.libraries());
        let attr = self.attr;
        while let Ok(header) = RecordHeader::parse(batch)
            && !self.store.is_full()
        {
            let (bytes, rest) = batch.split_at(header.size as usize);
            let (raw, mut rest) = (RawRecord::alone(header, bytes, &attr), Cursor(rest));
            match header.kind {
                kind::AUX => self.take_trace(&raw, rest.sized64()?)?,
                _ => stage(raw, self)?,
            }
            batch = rest.0;
        }
        Ok(())
    }

    fn take_trace(&mut self, raw: &RawRecord, bytes: &[u8]) -> Result<()> {
        let Preprocessor { tracer: Some(tracer), store, filter, uids, uid_verdicts, .. } = self
        else {
            return Ok(());
        };
        tracer.take(raw, bytes, store, &mut |processes, pid, tid| {
            admits_user(uids, uid_verdicts, pid)
                && filter.admits(&Sample::at(pid, tid, 0), processes)
        })
    }

    /// Holds `wait` until the records reach its time.
    pub fn add_wait(&mut self, wait: Wait) {
        self.switched_threads.insert(wait.tid, wait.pid);
        self.waits.insert(self.waits.partition_point(|it| it.time <= wait.time), wait);
    }

    /// Stores the waits that began by `time`.
    pub fn flush_waits(&mut self, time: u64) -> Result<()> {
        while self.waits.front().is_some_and(|wait| wait.time <= time)
            && let Some(wait) = self.waits.pop_front()
        {
            self.take_wait(&wait)?;
        }
        Ok(())
    }

    fn take_wait(&mut self, wait: &Wait) -> Result<()> {
        let later = std::mem::take(&mut self.waits);
        let taken = self.take_batch(&wait.records);
        self.waits = later;
        taken
    }

    /// The time of the newest record so far.
    pub fn latest_time(&self) -> u64 {
        self.trailer.time
    }

    /// Takes records of our own making, between two of a batch.
    pub fn take_all(&mut self, records: &[u8]) -> Result<()> {
        let attr = self.attr;
        RawRecord::all(records, &attr).try_for_each(|raw| self.take(raw))
    }

    #[inline(always)]
    pub fn take(&mut self, raw: RawRecord) -> Result<()> {
        if raw.header.kind != kind::SAMPLE {
            return self.take_other(raw);
        }
        // Only inlined code sees this, so the fields that it does not read cost nothing.
        let sample = raw.sample()?;
        let Sample { pid, tid, time, .. } = sample;
        self.advance_to(time)?;
        if self.last_described != Some((pid, tid)) {
            self.describe_thread(pid, tid)?;
            self.last_described = Some((pid, tid));
        }
        if self.has_filters && !self.admits(&raw)? {
            return Ok(());
        }
        if !self.art.is_empty() {
            self.map_java_code(pid, time)?;
        }
        self.store.add_sample(&raw, &sample)
    }

    #[inline(always)]
    fn advance_to(&mut self, time: u64) -> Result<()> {
        if !self.waits.is_empty() {
            self.flush_waits(time)?;
        }
        self.trailer.time = self.trailer.time.max(time);
        Ok(())
    }

    fn take_other(&mut self, raw: RawRecord) -> Result<()> {
        let record = raw.parse()?;
        self.advance_to(raw.time())?;
        self.last_described = None;
        if let Record::Fork(Task { tid, .. }) | Record::Comm { tid, .. } = record {
            self.exited.remove(&tid);
        }
        match record {
            Record::Extension(Extension::Section(it))
                if !self.admits_thread(&Sample::at(it.pid, it.tid, it.end)) =>
            {
                return Ok(());
            }
            Record::Exit(task) => {
                self.exited.insert(task.tid);
                self.switched_threads.remove(&task.tid);
                if task.pid == task.tid {
                    self.art.forget(task.pid);
                }
            }
            Record::Switch { is_out: true, .. } => {
                let SampleId { pid, tid, .. } = raw.sample_id()?;
                // The idle task has no id, nor has a thread in its last moments.
                if (1..u32::MAX).contains(&tid) {
                    self.switched_threads.insert(tid, pid);
                }
                // The kernel recorded this switch-out after all.
                self.waits.retain(|wait| wait.tid != tid || raw.time() < wait.sampling_start);
            }
            Record::Mmap(ref mmap) if !mmap.in_kernel => {
                return self.map(mmap, &raw.sample_id()?, wall_time(&self.attr, raw.time()));
            }
            Record::Comm { pid, tid, name } => {
                if raw.header.is_after_exec() {
                    self.described.insert(pid);
                    self.uid_verdicts.remove(&pid);
                    self.store.forget_stack(tid);
                    self.store.jits().notice_exec(pid);
                    self.art.forget(pid);
                }
                // By now the process may have gone on to another name, or another program.
                let is_current = || procfs::comm(pid).is_some_and(|now| now == name);
                if raw.header.is_after_exec() {
                    self.store_command_line(pid, raw.time(), is_current)?;
                }
                if pid == tid
                    && let Some(whole_name) = procfs::process_name(pid).filter(|_| is_current())
                {
                    return self.name(pid, tid, &whole_name);
                }
            }
            Record::Fork(task) if task.pid != task.parent_pid => {
                self.describe(task.parent_pid)?;
                self.described.insert(task.pid);
                self.uid_verdicts.remove(&task.pid);
                self.art.fork(task.parent_pid, task.pid);
            }
            Record::Lost { count, .. } => {
                self.lost_in_kernel += count;
                // What was lost may have included mappings and forks.
                self.described.clear();
                self.exited.clear();
                return self.synthesize(|out, attr, id| encode::lost(out, count, attr, id));
            }
            _ => {}
        }
        self.store.add(&raw, &record)
    }

    /// Stores what it takes to unwind and name `sample`.
    pub fn prepare_for(&mut self, sample: &Sample) -> Result<()> {
        self.describe_thread(sample.pid, sample.tid)?;
        self.map_java_code(sample.pid, sample.time)
    }

    fn describe_thread(&mut self, pid: u32, tid: u32) -> Result<()> {
        if !self.described.contains(&pid) {
            self.describe(pid)?;
        }
        if self.store.processes().find(tid).is_none()
            && let Some(name) = procfs::comm(tid)
        {
            match self.exited.contains(&tid) {
                // Only the filters need it. A reader would take it for a new thread's.
                true => self.store.follow(&Record::Comm { pid, tid, name: &name }),
                false => self.name(pid, tid, &name)?,
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn admits(&mut self, raw: &RawRecord) -> Result<bool> {
        Ok(self.admits_thread(&raw.sample()?))
    }

    fn admits_thread(&mut self, sample: &Sample) -> bool {
        admits_user(&self.uids, &mut self.uid_verdicts, sample.pid)
            && self.filter.admits(sample, self.store.processes())
    }

    fn map_java_code(&mut self, pid: u32, time: u64) -> Result<()> {
        let known_time = self.attr.is_monotonic().then_some(time);
        let new_mappings = self.art.new_mappings(pid, known_time, self.store.libraries());
        for Region { start, end, offset: file_offset, prot, path } in new_mappings {
            let (len, path) = (end - start, &path[..]);
            let mmap =
                Mmap { pid, tid: pid, start, len, file_offset, prot, path, ..Mmap::default() };
            let mmap = Mmap { is_mmap2: true, ..mmap };
            self.synthesize(|out, attr, id| {
                encode::mmap(out, &mmap, attr, &SampleId { pid, tid: pid, time, ..*id })
            })?;
            self.store.keep_for_unwinding(&mmap);
        }
        Ok(())
    }

    /// Stores the record that `build` encodes.
    fn synthesize(&mut self, build: impl FnOnce(&mut Vec<u8>, &Attr, &SampleId)) -> Result<()> {
        let mut bytes = Vec::new();
        build(&mut bytes, &self.attr, &self.trailer);
        let raw = RawRecord::alone(RecordHeader::parse(&bytes)?, &bytes, &self.attr);
        self.store.add(&raw, &raw.parse()?)
    }

    fn store_command_line(
        &mut self,
        pid: u32,
        time: u64,
        is_current: impl Fn() -> bool,
    ) -> Result<()> {
        if !self.stores_command_lines {
            return Ok(());
        }
        let text = procfs::command_line(pid).filter(|_| is_current()).unwrap_or_default();
        self.synthesize(|out, _, _| {
            Extension::CommandLine { time, pid, text: &text }.append_to(out)
        })
    }

    pub fn name(&mut self, pid: u32, tid: u32, name: &[u8]) -> Result<()> {
        let processes = self.store.processes();
        if processes
            .find(tid)
            .is_some_and(|thread| thread.pid == pid && processes.name(thread.name) == name)
        {
            return Ok(());
        }
        self.synthesize(|out, attr, id| {
            encode::comm(out, name, attr, &SampleId { pid, tid, ..*id })
        })
    }

    fn map(&mut self, mmap: &Mmap, id: &SampleId, mapped_at: Option<f64>) -> Result<()> {
        if self.art.is_code_cache(mmap) {
            return Ok(());
        }
        if self.store.jits().notice_file(mmap) {
            self.store.read_jit_logs();
        }
        let naming = self.binaries.name(mmap, mapped_at, self.store.libraries());
        let Some(naming) = naming else { return self.map_memory(mmap, id) };

        let mmap = Mmap {
            path: &naming.path,
            file_offset: mmap.file_offset.wrapping_sub(naming.offset),
            ..*mmap
        };
        self.art.notice(&mmap, self.store.libraries());
        if self.store.has_mapping(&mmap) {
            return Ok(());
        }
        self.synthesize(|out, attr, _| encode::mmap(out, &mmap, attr, id))
    }

    /// Takes a mapping that has no file, though it may hold a copy of a file's code.
    fn map_memory(&mut self, mmap: &Mmap, id: &SampleId) -> Result<()> {
        let resolver = self.store.resolver();
        let (space, libraries) = (resolver.processes.space(mmap.pid), &resolver.libraries);
        let Some(text) = moved_text::original(mmap, space, libraries) else {
            return self.map_anonymous(mmap, id);
        };
        let path = libraries[text.library].path.clone();
        let part = |start, end: u64| Mmap { start, len: end - start, ..*mmap };
        let of_file =
            Mmap { path: &path, file_offset: text.file_offset, ..part(text.start, text.end) };
        self.synthesize(|out, attr, _| encode::mmap(out, &of_file, attr, id))?;
        let rest =
            [part(mmap.start, text.start), part(text.end, mmap.start.saturating_add(mmap.len))];
        rest.iter().filter(|it| it.len != 0).try_for_each(|it| self.map_anonymous(it, id))
    }

    /// Upstream names JIT code only where nothing is mapped. So an anonymous mapping is written
    /// only where it must hide an unloaded library; the unwinder gets them all.
    fn map_anonymous(&mut self, mmap: &Mmap, id: &SampleId) -> Result<()> {
        self.store.jits().notice_anonymous(mmap);
        let mmap = Mmap { path: ANONYMOUS_PATH.as_bytes(), file_offset: 0, ..*mmap };
        if self.store.covers_a_file(&mmap) {
            return self.synthesize(|out, attr, _| encode::mmap(out, &mmap, attr, id));
        }
        self.store.follow(&Record::Mmap(mmap));
        Ok(())
    }

    /// Synthesizes the mappings and thread names of process `pid`, unless the records have them.
    pub fn describe(&mut self, pid: u32) -> Result<()> {
        if !self.described.insert(pid) {
            return Ok(());
        }
        self.store_command_line(pid, self.trailer.time, || true)?;
        let whole_name = procfs::process_name(pid);
        for tid in procfs::threads(pid) {
            let Some(name) = procfs::comm(tid) else { continue };
            // The kernel keeps 15 bytes of a name, and ART makes those the last of the package's.
            let whole_name =
                whole_name.as_ref().filter(|whole| tid == pid || whole.ends_with(&name));
            self.name(pid, tid, whole_name.unwrap_or(&name))?;
        }
        let mut maps = procfs::maps(pid).unwrap_or_default();
        // Text that was moved to anonymous pages is recognized by the file around it.
        maps.sort_by_key(|map| map.name.is_empty() || map.name.starts_with(b"/anon_hugepage"));
        for map in maps.iter().filter(|map| map.is_executable()) {
            let mmap = map.as_record(pid);
            self.map(&mmap, &SampleId { pid, tid: pid, ..self.trailer }, None)?;
        }
        Ok(())
    }

    /// Synthesizes the COMM record of a command that has yet to run. Its exec will bring its
    /// mappings.
    pub fn announce_command(&mut self, pid: u32, name: &[u8]) -> Result<()> {
        self.described.insert(pid);
        self.name(pid, pid, name)
    }

    /// Notes that the events were off for a while, in which anything may have been mapped.
    pub fn forget_mappings(&mut self) {
        self.last_described = None;
        self.described.clear();
    }

    pub fn describe_kernel(&mut self, regions: &[kernel::Region]) -> Result<()> {
        for region in regions {
            let (start, len, path) = (region.start, region.len, region.path.as_bytes());
            // Linux perf takes the offset for the address of the symbol that the path ends with.
            let file_offset = if region.path.ends_with("_stext") { start } else { 0 };
            let mmap = Mmap {
                in_kernel: true,
                file_offset,
                pid: u32::MAX,
                start,
                len,
                path,
                ..Mmap::default()
            };
            let libraries = self.store.libraries();
            let library = libraries.mapping(&mmap).library;
            libraries[library].build_id = region.build_id;
            self.synthesize(|out, attr, id| encode::mmap(out, &mmap, attr, id))?;
        }
        Ok(())
    }
}

fn admits_user(uids: &Selection<u32>, verdicts: &mut FxHashMap<u32, bool>, pid: u32) -> bool {
    let judge = || procfs::uid(pid).is_some_and(|uid| uids.admits(|&listed| listed == uid));
    uids.is_everything() || *verdicts.entry(pid).or_insert_with(judge)
}
