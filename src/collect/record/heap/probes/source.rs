//! Opening the probes' events, and what only they can miss.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};

use super::allocators::Allocators;
use super::backpressure::Backpressure;
use super::bpf_sampler::{BpfSampler, ProgramHolders};
use super::calls::{Convention, Probe};
use super::tracker::{HIT_FIELDS, Tracker};
use crate::base::arch::Arch;
use crate::collect::record::Buffers;
use crate::collect::record::anchors::Anchors;
use crate::collect::record::drain::Drain;
use crate::collect::record::heap::sampler::Sampler;
use crate::collect::record::heap::source::{Source, Take};
use crate::collect::record::heap::{Config, now};
use crate::collect::record::sideband::{CallProbes, RingLosses};
use crate::collect::record::summary::Summary;
use crate::collect::{Event, EventSet, Group, Start, Targets};
use crate::events::{EventSpec, EventType};
use crate::formats::perfdata::{Attr, AttrFlags, RawRecord, ReadFormat, Record, SampleType, kind};
use crate::sys::{Feature, procfs, system};

pub struct Probed {
    /// Before the probes, which cannot be removed while events have them.
    events: EventSet,
    _holders: Option<ProgramHolders>,
    anchors: Option<Anchors>,
    allocators: Allocators,
    _call_probes: Option<CallProbes>,
    drain: Drain,
    /// Of the returns, which bring the other records.
    attr: Attr,
    online_cpus: Vec<u32>,
    gaps: Vec<String>,
    late_reads: Arc<AtomicU64>,
    /// For how many nanoseconds the targets were paused.
    paused: Arc<AtomicU64>,
}

impl Probed {
    pub fn open(config: &Config, targets: &Targets, arch: Arch) -> Result<Probed> {
        let convention = Convention::of(arch).with_context(|| {
            format!("cannot probe the heap on {arch}, only on arm64 and x86_64")
        })?;
        let program = config.command.first().map(|program| &**program);
        let bpf_sampler = BpfSampler::load(convention, config.sampling_interval);
        let samples_in_bpf = bpf_sampler.is_some();
        let allocators =
            Allocators::probe(&config.allocators, targets, program, arch, samples_in_bpf)?;

        let needs_anchors = !Feature::InheritedCounts.is_supported();
        let counts = if needs_anchors { SampleType::empty() } else { SampleType::READ };
        let (call_probes, calls) =
            CallProbes::add(&config.sections.functions, &[], targets, program, arch)?.unzip();
        // At a return the allocator's frames are gone, and the stack begins with the caller's.
        let stack_size = |probe| (probe == Probe::Return).then_some(config.stack_size);
        let allocator_probes =
            allocators.events.iter().map(|(probe, event)| (event, stack_size(*probe)));
        let section_probes =
            call_probes.iter().flat_map(|it| &it.events).map(|it| (&it.spec.event, None));
        let all_probes = Vec::from_iter(allocator_probes.chain(section_probes));
        let groups = all_probes
            .iter()
            .map(|&(probe, stack)| group(probe, arch, HIT_FIELDS | counts, stack))
            .collect();
        let start =
            if matches!(targets, Targets::Running(_)) { Start::OnEnable } else { Start::OnExec };
        let events = EventSet::open(groups, targets, start)?;
        let attr = events
            .events()
            .take(allocators.events.len())
            .last()
            .context("there are no probes")?
            .attr;
        let holders = bpf_sampler
            .map(|bpf_sampler| bpf_sampler.attach(&events, &allocators.events))
            .transpose()?;
        let probes = all_probes.iter().map(|&(probe, _)| probe.clone());
        let anchors = needs_anchors.then(|| Anchors::new(probes.collect(), targets.processes()));

        let backpressure = config.blocks_client.then(|| Backpressure::new(config.longest_pause));
        let paused = backpressure
            .as_ref()
            .map(|backpressure| backpressure.paused.clone())
            .unwrap_or_default();
        let sampler = Sampler::new(config.sampling_interval, now());
        let probes =
            allocators.events.iter().map(|(probe, event)| (event.config, *probe)).collect();
        let mut tracker = Tracker::new(convention, probes, samples_in_bpf, sampler, backpressure);
        for pid in targets.processes() {
            let threads = procfs::threads(pid).into_iter().filter(|&tid| procfs::is_alive(tid));
            threads.for_each(|tid| tracker.add_thread(pid, tid));
        }
        tracker.sections = calls.map(|calls| (calls, RingLosses::default()));
        let late_reads = tracker.late_reads.clone();
        let online_cpus = system::online_cpus()?;
        let ring_pages = config.buffers.ring_pages.or(Some(ring_pages(online_cpus.len())));
        let buffers = Buffers { ring_pages, ..config.buffers };
        let drain = Drain::start_with(&events, &attr, buffers, Some(Box::new(tracker)))?;

        Ok(Probed {
            events,
            _holders: holders,
            anchors,
            allocators,
            _call_probes: call_probes,
            drain,
            attr,
            online_cpus,
            gaps: Vec::new(),
            late_reads,
            paused,
        })
    }

    /// False once the drain thread has ended.
    fn receive_batch(&mut self, take: Take) -> Result<bool> {
        self.drain.receive(|batch| {
            for raw in RawRecord::all(batch, &self.attr) {
                if matches!(raw.header.kind, kind::MMAP2 | kind::FORK | kind::EXIT) {
                    match raw.parse()? {
                        Record::Mmap(mmap) => {
                            self.gaps.extend(self.allocators.check_mapping(&mmap))
                        }
                        task => self.anchors.iter_mut().for_each(|it| it.follow(&task, raw.time())),
                    }
                }
            }
            take(batch)
        })
    }
}

impl Source for Probed {
    fn attach(&mut self, pids: &[u32]) -> Result<()> {
        self.events.enable()?;
        for &pid in pids {
            for map in procfs::maps(pid).iter().flatten().filter(|map| map.is_executable()) {
                self.gaps.extend(self.allocators.check(pid, map.inode, &map.name));
            }
        }
        Ok(())
    }

    fn as_fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.drain.as_fd())
    }

    fn receive(&mut self, take: Take) -> Result<bool> {
        ensure!(self.receive_batch(take)?, "the thread that reads the kernel's rings ended early");
        Ok(false)
    }

    fn check(&mut self) -> Result<()> {
        for cpu in system::online_cpus()? {
            if !self.online_cpus.contains(&cpu) {
                self.online_cpus.push(cpu);
                self.gaps.push(format!("cpu {cpu} came online, and its first calls were missed"));
                let new = self.events.open_cpu(cpu).map(|new| &self.events.fds()[new]);
                if let Err(error) = new.and_then(|new| self.drain.connect(new)) {
                    self.gaps.push(format!("cpu {cpu} was not recorded: {error:#}"));
                }
            }
        }
        Ok(())
    }

    fn stop(&mut self, _: u64) -> Result<()> {
        self.events.disable()
    }

    fn finish(&mut self, take: Take) -> Result<()> {
        self.drain.finish();
        while self.receive_batch(take)? {}
        if let paused @ 1.. = self.paused.load(Relaxed) {
            log::info!("The target was paused for {:.3} seconds in all.", paused as f64 / 1e9);
        }
        Ok(())
    }

    fn account(&self, summary: &mut Summary) -> Vec<String> {
        summary.add_pressure(&self.drain);
        let mut gaps = self.gaps.clone();
        if let late_reads @ 1.. = self.late_reads.load(Relaxed) {
            gaps.push(format!(
                "posix_memalign put the address of {late_reads} sampled blocks outside the stack, \
                 where it was read late; whether they are held may be wrong"
            ));
        }
        if let Some(Anchors { exposed: exposed @ 1.., .. }) = self.anchors {
            gaps.push(format!(
                "before Linux 6.12, a child may miss calls in its first moments if a thread ends \
                 then, as it did for {exposed}; attach to such a process with -p"
            ));
        }
        gaps
    }

    fn advise(&self, summary: &Summary) {
        if summary.lost_in_kernel > 0 {
            log::warn!("A lost `free` looks like a leak. Raise -m, or lower --stack-size.");
        } else if summary.dropped > 0 {
            log::warn!(
                "The figures are too low. Use --block-client, or raise --sampling-interval."
            );
        } else if summary.samples == 0 {
            log::warn!(
                "No allocation was sampled. Lower --sampling-interval; and a static program needs \
                 its symbols."
            );
        }
    }
}

/// With a `stack_size`, its hits become samples, and it also brings the mappings and threads.
fn group(probe: &EventType, arch: Arch, sample_type: SampleType, stack_size: Option<u32>) -> Group {
    use AttrFlags as F;
    let flags = stack_size.map_or(F::empty(), |_| F::MMAP | F::MMAP2 | F::COMM | F::TASK);
    let mut event = Event::from(EventSpec::from(probe.clone()));
    event.attr = Attr {
        sample_period: 1,
        sample_type,
        read_format: ReadFormat::empty(),
        flags: F::INHERIT | F::SAMPLE_ID_ALL | F::USE_CLOCKID | flags,
        clockid: libc::CLOCK_MONOTONIC,
        sample_regs_user: arch.sampled_registers(),
        sample_stack_user: stack_size.unwrap_or(0),
        ..event.attr
    };
    Group { events: vec![event], cpus: None }
}

/// A sampled block occupies a whole stack copy in its ring, and without BPF every block does. At
/// 50,000 a second, 32 MB last for 40 ms, and a virtual CPU is often descheduled for longer. So on
/// a large machine the rings grow to 1/64 of its memory.
fn ring_pages(cpus: usize) -> usize {
    let pages = |megabytes: usize| (megabytes << 20) / system::page_size();
    let fewest = pages(if cpus <= 4 { 32 } else { 16 });
    1 << (system::memory_pages() / 64 / cpus.max(1)).clamp(fewest, pages(128)).ilog2()
}
