//! One heap recording, from adding the probes to the closing line.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;

use super::allocators::Allocators;
use super::backpressure::Backpressure;
use super::bpf_sampler::{BpfSampler, ProgramHolders};
use super::calls::{Convention, Probe};
use super::marks::Marks;
use super::sampler::Sampler;
use super::tracker::{BLOCK_FIELDS, HIT_FIELDS, Tracker};
use super::{Config, now};
use crate::base::arch::Arch;
use crate::base::stopped_by::StoppedBy;
use crate::collect::record::anchors::Anchors;
use crate::collect::record::boot_clock::BootClock;
use crate::collect::record::drain::Drain;
use crate::collect::record::file::RecordFile;
use crate::collect::record::preprocess::Preprocessor;
use crate::collect::record::session::{CHECKPOINT_INTERVAL, LIVENESS_INTERVAL, explain_full_disk};
use crate::collect::record::sideband::{CallProbes, RingLosses, Sideband};
use crate::collect::record::summary::Summary;
use crate::collect::record::{self, Buffers, CallGraph, Clock, Output, Sampling, SidebandRequest};
use crate::collect::{Event, EventSet, Group, Start, Targets};
use crate::events::{EventSpec, EventType};
use crate::formats::perfdata::heap::{GAPS_KEY, HeapRecord, INTERVAL_KEY};
use crate::formats::perfdata::{
    Attr, AttrFlags, RawRecord, ReadFormat, Record, RecordHeader, SampleType, event_type, kind,
};
use crate::sys::{Feature, Signals, Workload, procfs, system, wait_readable};

/// Records as `config` says.
pub fn run(config: Config, mut output: Output, signals: &Signals) -> Result<()> {
    let machine = system::uname().machine;
    let (arch, convention) = Arch::from_machine(&machine)
        .and_then(|arch| Some((arch, Convention::of(arch)?)))
        .with_context(|| {
            format!("cannot record the heap on {machine}, only on arm64 and x86_64")
        })?;
    let mut workload = (!config.command.is_empty())
        .then(|| Workload::fork(&config.command, signals))
        .transpose()?;
    let command = workload.as_ref().map(|it| Targets::Command(it.pid()));
    let targets = config.targets.or(command).context("there is nothing to record")?;
    let is_attached = matches!(targets, Targets::Running(_));
    let program = config.command.first().map(|program| &**program);
    let bpf_sampler = BpfSampler::load(convention, config.sampling_interval);
    let samples_in_bpf = bpf_sampler.is_some();
    let allocators =
        Allocators::probe(&config.allocators, &targets, program, arch, samples_in_bpf)?;

    let needs_anchors = !Feature::InheritedCounts.is_supported();
    let counts = if needs_anchors { SampleType::empty() } else { SampleType::READ };
    let (call_probes, calls) =
        CallProbes::add(&config.sections.functions, &[], &targets, program, arch)?.unzip();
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
    let start = if is_attached { Start::OnEnable } else { Start::OnExec };
    let events = EventSet::open(groups, &targets, start)?;
    let attr =
        events.events().take(allocators.events.len()).last().context("there are no probes")?.attr;
    let holders = bpf_sampler
        .map(|bpf_sampler| bpf_sampler.attach(&events, &allocators.events))
        .transpose()?;
    let probes = all_probes.iter().map(|&(probe, _)| probe.clone());
    let anchors = needs_anchors.then(|| Anchors::new(probes.collect(), targets.processes()));

    let backpressure = config.longest_pause.map(Backpressure::new);
    let paused =
        backpressure.as_ref().map(|backpressure| backpressure.paused.clone()).unwrap_or_default();
    let sampler = Sampler::new(config.sampling_interval, now());
    let probes = allocators.events.iter().map(|(probe, event)| (event.config, *probe)).collect();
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

    output.extra_meta.insert(INTERVAL_KEY.into(), config.sampling_interval.to_string());
    output.extra_meta.extend(config.sections.keys().map(|key| (key.into(), "true".into())));
    let markers = SidebandRequest { functions: Vec::new(), ..config.sections };
    let mut sampling = Sampling::new(Vec::new(), Clock::choose(None)?, true);
    let markers = Sideband::start(&markers, &mut sampling, (&targets, program), arch)?;
    let (mut file, preprocessor) = create_file(&output, sampling, attr, arch)?;
    let mut session = Session {
        events,
        holders,
        anchors,
        allocators,
        call_probes,
        markers,
        began: 0,
        boot_clock: BootClock::default(),
        targets,
        drain,
        preprocessor,
        attr,
        online_cpus,
        gaps: Vec::new(),
        late_reads,
    };
    let began = session.start(workload.as_ref())?;
    let mut marks = config.triggers.listen(began)?;
    workload.iter_mut().try_for_each(Workload::start)?;
    file.commit()?;
    if is_attached {
        log::info!("Recording the heap. `kill -USR1 {}` takes a snapshot.", std::process::id());
    }

    let recorded = session.record(config.duration, signals, workload.as_mut(), &marks);
    marks.stop();
    let ended = now();
    let stopped = session.events.disable();
    let finish = || {
        let stopped_by = recorded?;
        stopped?;
        session.note_snapshots(&marks)?;
        session.note(HeapRecord::Stop, ended)?;
        session.markers.iter_mut().try_for_each(|it| it.stop(ended))?;
        session.drain.finish();
        while session.receive()? {}
        session
            .markers
            .iter_mut()
            .try_for_each(|it| it.settle(ended, &mut session.preprocessor))?;
        // Only now is it sure not to be paused.
        drop(workload);
        log::info!("Recorded for {:.6} seconds.", (ended - began) as f64 / 1e9);
        session.finish(file, stopped_by, Duration::from_nanos(paused.load(Relaxed)))
    };
    finish().map_err(|error| explain_full_disk(error, Some(&output.path)))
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

/// The file lists one event, whose samples are blocks. `hits` is the attribute of the returns.
fn create_file(
    output: &Output,
    sampling: Sampling,
    hits: Attr,
    arch: Arch,
) -> Result<(RecordFile, Preprocessor)> {
    const DUMMY: u64 = 9;
    let spec = EventSpec::from(EventType::new("heap-bytes", event_type::SOFTWARE, DUMMY));
    let attr =
        Attr { kind: event_type::SOFTWARE, config: DUMMY, sample_type: BLOCK_FIELDS, ..hits };
    let sampling =
        Sampling { call_graph: Some(CallGraph::Dwarf(hits.sample_stack_user)), ..sampling };
    // Chains are not joined: between two allocations a thread can do anything, and a leak is often
    // the work of a rare caller.
    let mut config = record::Config::for_view(sampling, None, Vec::new());
    let event = Event { spec, attr, filter: None };
    let (file, mut preprocessor) =
        RecordFile::create_for(&mut config, output, &[&event], &[(0, 0)], arch)?;
    preprocessor.store.chain_options.begins_at_return = true;
    Ok((file, preprocessor))
}

struct Session {
    /// Before the probes, which cannot be removed while events have them.
    events: EventSet,
    holders: Option<ProgramHolders>,
    anchors: Option<Anchors>,
    allocators: Allocators,
    call_probes: Option<CallProbes>,
    markers: Option<Sideband>,
    began: u64,
    boot_clock: BootClock,
    targets: Targets,
    drain: Drain,
    preprocessor: Preprocessor,
    attr: Attr,
    online_cpus: Vec<u32>,
    gaps: Vec<String>,
    late_reads: Arc<AtomicU64>,
}

impl Session {
    /// Gives the time from which nothing is missed.
    fn start(&mut self, workload: Option<&Workload>) -> Result<u64> {
        if let (Targets::Command(_), Some(workload)) = (&self.targets, workload) {
            self.preprocessor.announce_command(workload.pid(), workload.name())?;
        } else {
            self.events.enable()?;
        }
        let began = now();
        self.began = began;
        self.boot_clock.observe(now);
        self.note(HeapRecord::Start, began)?;
        self.markers.iter_mut().for_each(|it| it.resume(began, &self.targets));
        if let Targets::Running(_) = self.targets {
            for pid in self.targets.processes() {
                self.preprocessor.describe(pid)?;
                for map in procfs::maps(pid).iter().flatten().filter(|map| map.is_executable()) {
                    self.gaps.extend(self.allocators.check(pid, map.inode, &map.name));
                }
            }
        }
        Ok(began)
    }

    /// Takes records until something says to stop.
    fn record(
        &mut self,
        duration: Option<Duration>,
        signals: &Signals,
        mut workload: Option<&mut Workload>,
        marks: &Marks,
    ) -> Result<StoppedBy> {
        let began = Instant::now();
        let end = duration.and_then(|duration| began.checked_add(duration));
        let (mut next_checkpoint, mut next_liveness_check) = (began + CHECKPOINT_INTERVAL, began);
        let mut saved = Summary::default();
        loop {
            let deadline = end.into_iter().fold(next_liveness_check, Instant::min);
            let timeout = deadline.saturating_duration_since(Instant::now());
            let ready = wait_readable(&[signals.as_fd(), self.drain.as_fd()], Some(timeout))?;
            let now = Instant::now();
            // To `waitpid`, a command that we have paused would look like one that has ended.
            let has_ended =
                |it: &mut &mut Workload| !procfs::is_alive(it.pid()) && it.status().is_some();
            if ready[0] && signals.stop_requested() {
                return Ok(StoppedBy::Request);
            }
            if ready[0] && workload.as_mut().is_some_and(has_ended) {
                return Ok(StoppedBy::Exit);
            }
            if end.is_some_and(|end| now >= end) {
                return Ok(StoppedBy::Duration);
            }
            if ready[1] && !self.receive()? {
                bail!("the thread that reads the kernel's rings ended early");
            }
            if now >= next_liveness_check {
                if matches!(self.targets, Targets::Running(_)) && !self.targets.are_alive() {
                    return Ok(StoppedBy::Exit);
                }
                self.note_snapshots(marks)?;
                self.boot_clock.observe(super::now);
                self.markers.iter_mut().try_for_each(|it| it.read_trace_buffer(super::now()))?;
                self.follow_hotplug()?;
                self.preprocessor.art.read_all(self.preprocessor.store.libraries());
                next_liveness_check = now + LIVENESS_INTERVAL;
            }
            if now >= next_checkpoint {
                self.preprocessor.art.rescan_zygote();
                let summary = self.summary();
                let news =
                    if summary == saved { Default::default() } else { summary.as_features() };
                saved = summary;
                self.preprocessor.store.checkpoint(news)?;
                next_checkpoint = now + CHECKPOINT_INTERVAL;
            }
        }
    }

    fn receive(&mut self) -> Result<bool> {
        self.drain.receive(|batch| {
            let mut rest = batch;
            while let Ok(header) = RecordHeader::parse(rest) {
                let bytes;
                (bytes, rest) = rest.split_at(header.size as usize);
                if matches!(header.kind, kind::MMAP2 | kind::FORK | kind::EXIT) {
                    let raw = RawRecord::alone(header, bytes, &self.attr);
                    match raw.parse()? {
                        Record::Mmap(mmap) => {
                            self.gaps.extend(self.allocators.check_mapping(&mmap))
                        }
                        task => self.anchors.iter_mut().for_each(|it| it.follow(&task, raw.time())),
                    }
                }
            }
            let Some(markers) = &mut self.markers else {
                return self.preprocessor.take_batch(batch);
            };
            markers.read_trace_buffer(now())?;
            self.preprocessor.take_batch_through(batch, |raw, next| markers.take(raw, next))
        })
    }

    fn note(&mut self, note: HeapRecord, time: u64) -> Result<()> {
        let mut record = Vec::new();
        note.encode(time, &mut record);
        Ok(self.preprocessor.store.sink.record(&record)?)
    }

    fn note_snapshots(&mut self, marks: &Marks) -> Result<()> {
        marks.inbox.try_iter().try_for_each(|(time, name)| {
            log::debug!("snapshot '{}' at {time}", name.as_bstr());
            self.note(HeapRecord::Snapshot { name: &name }, time)
        })
    }

    fn follow_hotplug(&mut self) -> Result<()> {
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

    fn summary(&self) -> Summary {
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
        let gaps = (!gaps.is_empty()).then(|| (GAPS_KEY, gaps.join("\n")));
        let meta = gaps
            .into_iter()
            .chain([("start_time", self.began.to_string()), self.boot_clock.meta()]);
        Summary { meta: meta.collect(), ..Summary::of(&self.preprocessor, &self.drain) }
    }

    fn finish(self, file: RecordFile, stopped_by: StoppedBy, paused: Duration) -> Result<()> {
        let summary = self.summary();
        let Session { events, holders, anchors, allocators, call_probes, preprocessor, .. } = self;
        drop((events, holders, anchors, allocators, call_probes));
        let mut stored = summary.clone();
        stored.meta.push((StoppedBy::KEY, stopped_by.name().into()));
        file.finish(preprocessor, stored)?;
        if !paused.is_zero() {
            log::info!("The target was paused for {:.3} seconds in all.", paused.as_secs_f64());
        }
        let gaps = summary.meta.iter().filter(|it| it.0 == GAPS_KEY).flat_map(|it| it.1.lines());
        gaps.for_each(|gap| log::warn!("{gap}"));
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
        Ok(())
    }
}
