//! The last stage: builds each sample's call chain, collects the symbols that it hit, and writes
//! the record.

use std::collections::BTreeSet;

use anyhow::Result;

use super::chains::{self, UserChains};
use super::jits::Jits;
use super::kernel_symbols::KernelSymbols;
use super::sink::{Sink, View};
use super::used_symbols::UsedSymbols;
use crate::base::arch::Arch;
use crate::base::bytes::Words;
use crate::formats::perfdata::extension::Wakeup;
use crate::formats::perfdata::{
    Extension, Features, FileKind, Mmap, RawRecord, Record, Sample, SampleType, Writer, context,
    encode,
};
use crate::process::Processes;
use crate::profile::{FrameId, LastChains, Resolver, Side};
use crate::symbols::{Libraries, LibraryId};

/// What is done to a sample's chain before it is written.
#[derive(Clone, Copy, Default)]
pub struct ChainOptions {
    /// The kernel's architecture, if its return addresses have yet to be stepped back.
    pub steps_back: Option<Arch>,
    pub takes_callers_from_branches: bool,
    pub hide_kernel: bool,
    /// Whether the binaries of samples that could not be unwound go in the file.
    pub embed_failures: bool,
    pub first_frame: FirstFrame,
}

/// Where a sample's registers were taken.
#[derive(Clone, Copy, Default)]
pub enum FirstFrame {
    #[default]
    AtIp,
    /// Just after a call, which the sample's `ip` is within.
    AtReturn,
    /// In the library that `heap record` preloads, whose frames are left out.
    InOurLibrary,
}

pub struct Store {
    pub sink: Sink,
    pub chain_options: ChainOptions,
    /// Without it, samples keep any registers and stack.
    pub user_chains: Option<UserChains>,
    /// Whether the file's reader is to unwind them.
    pub leaves_unwinding: bool,
    /// Whether any code that is mapped may turn up in an instruction trace.
    pub is_tracing: bool,
    pub samples: u64,
    /// How many samples and wake-ups have had their chains made.
    chains: u64,
    size_limit: u64,
    resolver: Resolver,
    used_symbols: UsedSymbols,
    kernel_symbols: KernelSymbols,
    embedded_libraries: BTreeSet<LibraryId>,
    chain: Vec<u64>,
    last_noted: LastChains<()>,
    frames: Vec<FrameId>,
    record: Vec<u8>,
}

impl Store {
    pub fn new(
        sink: Sink,
        mut resolver: Resolver,
        used_symbols: UsedSymbols,
        size_limit: Option<u64>,
    ) -> Store {
        if !sink.is_live() {
            resolver.keep_new_frames();
        }
        Store {
            sink,
            chain_options: ChainOptions::default(),
            user_chains: None,
            leaves_unwinding: false,
            is_tracing: false,
            samples: 0,
            chains: 0,
            size_limit: size_limit.unwrap_or(u64::MAX),
            resolver,
            kernel_symbols: KernelSymbols::new(used_symbols.keep_symbols),
            used_symbols,
            embedded_libraries: BTreeSet::new(),
            chain: Vec::new(),
            last_noted: LastChains::default(),
            frames: Vec::new(),
            record: Vec::new(),
        }
    }

    pub fn resolver(&self) -> &Resolver {
        &self.resolver
    }

    pub fn processes(&self) -> &Processes {
        &self.resolver.processes
    }

    pub fn libraries(&mut self) -> &mut Libraries {
        &mut self.resolver.libraries
    }

    pub fn jits(&mut self) -> &mut Jits {
        &mut self.used_symbols.jits
    }

    /// Takes in the functions that JITs have logged since the last call.
    pub fn read_jit_logs(&mut self) {
        self.used_symbols.jits.read_logs(&mut self.resolver.libraries);
    }

    pub fn advise_on_jits(&self) {
        if self.used_symbols.keep_symbols {
            self.used_symbols.jits.advise(self.samples);
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.sink.writer().is_some_and(|writer| writer.data_size() > self.size_limit)
    }

    /// The view that takes the samples, unless a file does, and what they refer to.
    pub fn view(&mut self) -> Option<(&mut dyn View, &mut Resolver)> {
        let Sink::Live(live) = &mut self.sink else { return None };
        Some((&mut *live.view, &mut self.resolver))
    }

    pub fn has_mapping(&mut self, mmap: &Mmap) -> bool {
        let mapping = self.libraries().mapping(mmap);
        self.processes().space(mmap.pid).find(mmap.start) == Some(&mapping)
    }

    /// Whether a library is mapped anywhere in the range of `mmap`.
    pub fn covers_a_file(&self, mmap: &Mmap) -> bool {
        let mappings = self.processes().space(mmap.pid).mappings_from(mmap.start);
        let mut covered = mappings.take_while(|it| it.start < mmap.start.saturating_add(mmap.len));
        covered.any(|it| !self.resolver.libraries[it.library].is_anonymous())
    }

    /// Applies a record to the threads and mappings, without writing it.
    pub fn follow(&mut self, record: &Record) {
        self.resolver.apply(record);
    }

    /// A reader that unwinds needs to be told which files are dex files. Of Java code that was only
    /// in memory, it needs a JIT's image and a dex file's every method.
    pub fn keep_for_unwinding(&mut self, mmap: &Mmap) {
        if !self.leaves_unwinding {
            return;
        }
        let library = self.libraries().mapping(mmap).library;
        let mut offsets = vec![0];
        if mmap.prot == Mmap::PROT_JIT {
            self.embedded_libraries.insert(library);
        } else if !mmap.path.starts_with(b"/") {
            offsets.extend(self.libraries().symbols(library).map(|method| method.start));
        }
        for offset in offsets {
            self.resolver.frame(mmap.pid, mmap.start.wrapping_add(offset), Side::User);
        }
    }

    /// A trace's decoder needs to know each binary, and of the vDSO, which is in no file, the code.
    fn keep_for_decoding(&mut self, mmap: &Mmap) {
        let mapping = self.libraries().mapping(mmap);
        if mmap.in_kernel && mapping.library != LibraryId::KERNEL {
            // They tell where in its memory a module's code begins.
            self.read_kernel_symbols();
        }
        self.used_symbols.note_file(&self.resolver.libraries, mapping.library, &mapping);
        self.embedded_libraries.extend(mmap.path.starts_with(b"[vdso").then_some(mapping.library));
    }

    pub fn forget_stack(&mut self, tid: u32) {
        self.user_chains.iter_mut().for_each(|chains| chains.forget(tid));
    }

    /// See [`UserChains::take_snapshots`].
    pub fn snapshot_live_stacks(&mut self, now: impl Fn() -> u64) {
        if let Some(chains) = &mut self.user_chains {
            chains.take_snapshots(&self.resolver, now);
        }
    }

    /// Begins again with another writer, for a second pass over the same records.
    pub fn restart(&mut self, writer: Writer) {
        self.resolver.processes.restart();
        self.used_symbols.jits.prepare_second_pass(&mut self.resolver.libraries);
        self.last_noted = LastChains::default();
        (self.samples, self.chains, self.size_limit) = (0, 0, u64::MAX);
        self.sink = Sink::File(writer);
    }

    /// Writes `raw`, whose parsed form is `record`.
    pub fn add(&mut self, raw: &RawRecord, record: &Record) -> Result<()> {
        match record {
            Record::Sample(sample) => return self.add_sample(raw, sample),
            // A thread's last trace comes after its end.
            Record::Exit(_) if self.is_tracing => return Ok(self.sink.record(raw.bytes)?),
            Record::Exit(task) => self.forget_stack(task.tid),
            Record::Mmap(mmap) if self.is_tracing => self.keep_for_decoding(mmap),
            _ => {}
        }
        self.follow(record);
        Ok(self.sink.record(raw.bytes)?)
    }

    /// Fills `self.chain`, and `self.record` with any failure. Returns false if the chain has only
    /// what must stay hidden.
    #[inline]
    fn make_chain(&mut self, sample: &mut Sample) -> bool {
        let ChainOptions {
            steps_back, takes_callers_from_branches, hide_kernel, first_frame, ..
        } = self.chain_options;
        self.resolver.processes.thread(sample.pid, sample.tid);
        self.resolver.map_jit_code(sample.pid, sample.time);
        self.record.clear();
        self.chain.clear();
        self.chain.extend(sample.callchain.iter());
        if let Some(arch) = steps_back {
            chains::step_back(&mut self.chain, arch);
        }
        if takes_callers_from_branches {
            chains::use_branches(&mut self.chain, sample);
        }
        if let Some(user_chains) = &mut self.user_chains {
            user_chains.extend(
                &mut self.chain,
                self.chains,
                sample,
                &self.resolver,
                &mut self.record,
            );
        }
        match (first_frame, &mut self.chain[..]) {
            (FirstFrame::AtReturn, [context::USER, first, ..]) => *first = sample.ip,
            (FirstFrame::InOurLibrary, [context::USER, frames @ ..]) => {
                let library = self.resolver.processes.space(sample.pid).find(sample.ip);
                let ours = library.map_or(0..0, |it| it.start..it.end);
                if let Some(count) = frames.iter().position(|address| !ours.contains(address)) {
                    sample.ip = frames[count];
                    self.chain.drain(1..=count);
                }
            }
            _ => {}
        }
        if hide_kernel && sample.mode.is_kernel() && !chains::hide_kernel(&mut self.chain, sample) {
            return false;
        }
        self.note_used_symbols(sample);
        self.chains += 1;
        true
    }

    /// Writes `wakeup` with the chain of `sample`, which is its waker's.
    pub fn add_wakeup(&mut self, wakeup: Wakeup, mut sample: Sample) -> Result<()> {
        let was_counted = self.make_chain(&mut sample);
        // The second pass numbers those that have a chain.
        self.chains -= u64::from(was_counted && self.chain.is_empty());
        let chain = Vec::from_iter(self.chain.iter().flat_map(|address| address.to_le_bytes()));
        self.record.clear();
        Extension::Wakeup(Wakeup { chain: Words::new(&chain), ..wakeup })
            .append_to(&mut self.record);
        Ok(self.sink.record(&self.record)?)
    }

    /// Writes `raw`, whose parsed form is `sample`.
    #[inline(always)]
    pub fn add_sample(&mut self, raw: &RawRecord, sample: &Sample) -> Result<()> {
        let has_callers = SampleType::CALLCHAIN | SampleType::BRANCH_STACK;
        if raw.attr.sample_type.intersects(has_callers) || self.sink.is_live() {
            return self.add_with_chain(raw);
        }
        let (&Sample { pid, tid, time, ip, .. }, in_kernel) = (sample, sample.mode.is_kernel());
        self.resolver.processes.thread(pid, tid);
        self.resolver.map_jit_code(pid, time);
        if in_kernel && self.chain_options.hide_kernel {
            return Ok(());
        }
        self.note_address((pid, time), self.resolver.versions(pid), (ip, in_kernel), true);
        (self.samples, self.chains) = (self.samples + 1, self.chains + 1);
        Ok(self.sink.record(raw.bytes)?)
    }

    /// Parses the sample again, so that its caller need not keep all its fields.
    #[inline(never)]
    fn add_with_chain(&mut self, raw: &RawRecord) -> Result<()> {
        let mut sample = raw.sample()?;
        if !self.make_chain(&mut sample) {
            return Ok(());
        }
        if !self.record.is_empty() {
            self.sink.record(&self.record)?;
            let libraries = self.frames.iter().map(|&frame| self.resolver.origin(frame).library);
            self.embedded_libraries.extend(libraries.filter(|_| self.chain_options.embed_failures));
        }
        self.samples += 1;
        if let Sink::Live(live) = &mut self.sink {
            live.take(&mut self.resolver, &sample, &self.frames);
            return Ok(());
        }
        if !raw.attr.sample_type.contains(SampleType::CALLCHAIN) {
            return Ok(self.sink.record(raw.bytes)?);
        }
        encode::sample_with_chain(
            &mut self.record,
            raw,
            &sample,
            &self.chain,
            self.user_chains.is_none(),
        );
        Ok(self.sink.record(&self.record)?)
    }

    /// Reads `/proc/kallsyms`, once.
    pub fn read_kernel_symbols(&mut self) {
        self.kernel_symbols.load(&mut self.resolver);
    }

    /// Likewise, if an address needs them.
    pub fn wait_for_kernel_symbols(&mut self) {
        self.kernel_symbols.catch_up(true, &mut self.resolver);
    }

    fn note_used_symbols(&mut self, sample: &Sample) {
        let (pid, is_live, chain) =
            (sample.pid, self.sink.is_live(), std::mem::take(&mut self.chain));
        if is_live && sample.mode.is_kernel() || sample.branches().len() > 0 {
            self.read_kernel_symbols();
        }
        // A view needs every frame, and so does a failure's record. `used_symbols` needs each only once.
        let (versions, mut new) = (self.resolver.versions(pid), &chain[..]);
        if !is_live && self.record.is_empty() {
            let known = self.last_noted.shared_with(sample.tid, versions, chain.iter().copied());
            new = &chain[..chain.len() - known.len()];
            known.extend(new.iter().rev().map(|&address| (address, ())));
        }
        self.frames.clear();
        for (depth, address) in sample.frames_along(new.iter().copied()).enumerate() {
            if let Some(frame) =
                self.note_address((pid, sample.time), versions, address, depth == 0)
            {
                self.frames.push(frame);
            }
        }
        self.chain = chain;
        for address in sample.branches().filter(|_| !is_live).flat_map(|it| [it.from, it.to]) {
            self.resolver.frame(pid, address, Side::Either);
        }
    }

    /// The frame at a sampled address, unless that must wait for the kernel's symbols.
    #[inline(always)]
    fn note_address(
        &mut self,
        (pid, time): (u32, u64),
        versions: [u64; 2],
        (address, in_kernel): (u64, bool),
        is_leaf: bool,
    ) -> Option<FrameId> {
        if in_kernel && !self.kernel_symbols.are_loaded() {
            self.kernel_symbols.resolve_later(address);
            return None;
        }
        let frame =
            self.resolver.frame_in(pid, versions[usize::from(in_kernel)], address, in_kernel);
        let (library, libraries) = (self.resolver.origin(frame).mapped, &self.resolver.libraries);
        let is_in_no_file = matches!(library, LibraryId::UNKNOWN | LibraryId::ANONYMOUS)
            || libraries.jit_code(pid).is_some_and(|it| it.0 == library)
            // The memory may have been reused since a view was given its name.
            || self.sink.is_live() && libraries[library].kind == FileKind::SymbolMap;
        if is_in_no_file && !in_kernel && self.used_symbols.keep_symbols {
            self.used_symbols.jits.note(pid, address, time, is_leaf);
        }
        Some(frame)
    }

    /// Puts all that a reader needs for the samples so far in the file, along with `features`.
    /// A view gets the names that JITs have written since.
    pub fn checkpoint(&mut self, mut features: Features) -> Result<()> {
        if self.sink.is_live() {
            for (pid, symbols) in self.jits().symbols(false) {
                self.resolver.add_jit_symbols(pid, symbols);
            }
            self.jits().forget_ended();
            return Ok(());
        }
        // An address that is in no file may have got a name since.
        self.last_noted = LastChains::default();
        self.kernel_symbols.catch_up(false, &mut self.resolver);
        self.used_symbols.add_new(&mut self.resolver, &mut features);
        if let Sink::File(writer) = &mut self.sink {
            writer.checkpoint(&features)?;
        }
        Ok(())
    }

    /// Adds the sections about binaries to `features`.
    pub fn describe_binaries(&mut self, features: &mut Features) {
        self.wait_for_kernel_symbols();
        self.used_symbols.add_all(&mut self.resolver, features);
        self.embedded_libraries.extend(self.used_symbols.out_of_reach(&self.resolver.libraries));
        if self.chain_options.embed_failures || !self.embedded_libraries.is_empty() {
            let libraries = &self.resolver.libraries;
            let file = |&id: &LibraryId| {
                Some((libraries[id].path.clone(), libraries.image(id)?.elf.bytes().clone()))
            };
            let files: Vec<_> = self
                .embedded_libraries
                .iter()
                .filter(|&&id| id != LibraryId::KERNEL)
                .filter_map(file)
                .collect();
            features.set_embedded_files(&files);
        }
    }
}
