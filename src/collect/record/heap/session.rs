//! One heap recording, from choosing how to follow the allocator to the closing line.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;

use super::marks::{Mark, Marks, Residents};
use super::preload::{self, Preloaded};
use super::probes::Probed;
use super::source::{Source, Take};
use super::{Config, block, now};
use crate::base::arch::Arch;
use crate::base::bytes::Cursor;
use crate::base::stopped_by::StoppedBy;
use crate::collect::record::boot_clock::BootClock;
use crate::collect::record::file::RecordFile;
use crate::collect::record::preprocess::Preprocessor;
use crate::collect::record::session::{CHECKPOINT_INTERVAL, LIVENESS_INTERVAL, explain_full_disk};
use crate::collect::record::sideband::Sideband;
use crate::collect::record::store::FirstFrame;
use crate::collect::record::summary::Summary;
use crate::collect::record::{self, CallGraph, Clock, Output, Sampling, SidebandRequest};
use crate::collect::{Event, Targets};
use crate::formats::perfdata::heap::{GAPS_KEY, HeapRecord, INTERVAL_KEY};
use crate::formats::perfdata::{Attr, RawRecord, kind};
use crate::sys::{Signals, Workload, procfs, system, wait_readable};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Records as `config` says.
pub fn run(mut config: Config, mut output: Output, signals: &Signals) -> Result<()> {
    let preloaded = preload_if_possible(&config)?;
    let variables = preloaded.iter().flat_map(Preloaded::variables).collect();
    let mut workload = (!config.command.is_empty())
        .then(|| Workload::fork_with(&config.command, variables, signals))
        .transpose()?;
    let command = workload.as_ref().map(|it| Targets::Command(it.pid()));
    let targets = config.targets.take().or(command).context("there is nothing to record")?;
    let (source, arch, first_frame): (Box<dyn Source>, _, _) = match preloaded {
        Some(mut preloaded) => {
            preloaded.expect(targets.processes())?;
            let arch = preloaded.arch();
            (Box::new(preloaded), arch, FirstFrame::InOurLibrary)
        }
        None => {
            let machine = system::uname().machine;
            let arch = Arch::from_machine(&machine)
                .with_context(|| format!("cannot record the heap on {machine}"))?;
            (Box::new(Probed::open(&config, &targets, arch)?), arch, FirstFrame::AtReturn)
        }
    };

    output.extra_meta.insert(INTERVAL_KEY.into(), config.sampling_interval.to_string());
    output.extra_meta.extend(config.sections.keys().map(|key| (key.into(), "true".into())));
    let markers = SidebandRequest { functions: Vec::new(), ..config.sections };
    let mut sampling = Sampling::new(Vec::new(), Clock::choose(None)?, true);
    let program = config.command.first().map(|program| &**program);
    let markers = Sideband::start(&markers, &mut sampling, (&targets, program), arch)?;
    let attr = block::attr(arch, config.stack_size);
    let (mut file, mut preprocessor) = create_file(&output, sampling, attr, arch)?;
    preprocessor.store.chain_options.first_frame = first_frame;
    let (boot_clock, residents) = Default::default();
    let mut session =
        Session { source, markers, began: 0, boot_clock, residents, targets, preprocessor, attr };
    let began = session.start(workload.as_ref())?;
    let mut marks = config.triggers.listen(began, session.residents.clone())?;
    workload.iter_mut().try_for_each(Workload::start)?;
    file.commit()?;
    if let Targets::Running(_) = session.targets {
        log::info!("Recording the heap. `kill -USR1 {}` takes a snapshot.", std::process::id());
    }

    let recorded = session.record(config.duration, signals, workload.as_mut(), &marks);
    marks.stop();
    let ended = now();
    let stopped = session.source.stop(ended);
    let finish = || {
        let stopped_by = recorded?;
        stopped?;
        session.note_marks(&marks)?;
        session.note(HeapRecord::Stop, ended)?;
        session.markers.iter_mut().try_for_each(|it| it.stop(ended))?;
        session.feed(|source, take| source.finish(take))?;
        session
            .markers
            .iter_mut()
            .try_for_each(|it| it.settle(ended, &mut session.preprocessor))?;
        // Only now is it sure not to be paused.
        drop(workload);
        log::info!("Recorded for {:.6} seconds.", (ended - began) as f64 / 1e9);
        session.finish(file, stopped_by)
    };
    finish().map_err(|error| explain_full_disk(error, Some(&output.path)))
}

/// `None` if it takes probes, and they can be had.
fn preload_if_possible(config: &Config) -> Result<Option<Preloaded>> {
    let Some(program) = config.command.first().filter(|_| !config.uses_probes) else {
        return Ok(None);
    };
    let obstacle = preload::obstacle_to_running(program);
    let Some(obstacle) = obstacle else { return Preloaded::new(config).map(Some) };
    ensure!(!config.follows_mmap, "--mmap needs the preloaded library, but {obstacle}");
    ensure!(
        system::is_root(),
        "{obstacle}, and probing malloc and free needs root; use sudo, or `adb root`"
    );
    log::debug!("using probes, as {obstacle}");
    Ok(None)
}

fn create_file(
    output: &Output,
    sampling: Sampling,
    attr: Attr,
    arch: Arch,
) -> Result<(RecordFile, Preprocessor)> {
    let sampling =
        Sampling { call_graph: Some(CallGraph::Dwarf(attr.sample_stack_user)), ..sampling };
    // Chains are not joined: between two allocations a thread can do anything, and a leak is often
    // the work of a rare caller.
    let mut config = record::Config::for_view(sampling, None, Vec::new());
    let event = Event { spec: block::spec(), attr, filter: None };
    RecordFile::create_for(&mut config, output, &[&event], &[(0, 0)], arch)
}

struct Session {
    source: Box<dyn Source>,
    markers: Option<Sideband>,
    began: u64,
    boot_clock: BootClock,
    residents: Residents,
    targets: Targets,
    preprocessor: Preprocessor,
    attr: Attr,
}

impl Session {
    /// Gives the time from which nothing is missed.
    fn start(&mut self, workload: Option<&Workload>) -> Result<u64> {
        let pids = Vec::from_iter(self.targets.processes());
        if let (Targets::Command(_), Some(workload)) = (&self.targets, workload) {
            self.preprocessor.announce_command(workload.pid(), workload.name())?;
        } else {
            self.source.attach(&pids)?;
        }
        let began = now();
        self.began = began;
        self.boot_clock.observe(now);
        self.note(HeapRecord::Start, began)?;
        self.markers.iter_mut().for_each(|it| it.resume(began, &self.targets));
        for pid in pids {
            self.preprocessor.describe(pid)?;
            self.residents.add(pid);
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
        let (mut saved, mut next_poll) = (Summary::default(), began);
        loop {
            let fds = Vec::from_iter([signals.as_fd()].into_iter().chain(self.source.as_fd()));
            let deadlines = end.into_iter().chain(Some(next_poll).filter(|_| fds.len() == 1));
            let deadline = deadlines.fold(next_liveness_check, Instant::min);
            let timeout = deadline.saturating_duration_since(Instant::now());
            let ready = wait_readable(&fds, Some(timeout))?;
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
            if ready.get(1) != Some(&false) {
                let has_more = self.feed(|source, take| source.receive(take))?;
                next_poll = if has_more { now } else { now + POLL_INTERVAL };
            }
            if now >= next_liveness_check {
                if matches!(self.targets, Targets::Running(_)) && !self.targets.are_alive() {
                    return Ok(StoppedBy::Exit);
                }
                self.note_marks(marks)?;
                self.boot_clock.observe(super::now);
                self.markers.iter_mut().try_for_each(|it| it.read_trace_buffer(super::now()))?;
                self.source.check()?;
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

    /// Has `receive` pass records from the source to the file.
    fn feed<T>(&mut self, receive: impl FnOnce(&mut dyn Source, Take) -> Result<T>) -> Result<T> {
        receive(&mut *self.source, &mut |batch| {
            let records = RawRecord::all(batch, &self.attr);
            for raw in records.filter(|it| matches!(it.header.kind, kind::COMM | kind::FORK)) {
                self.residents.add(Cursor(raw.body()).u32()?);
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

    fn note_marks(&mut self, marks: &Marks) -> Result<()> {
        marks.inbox.try_iter().try_for_each(|(time, mark)| match mark {
            Mark::Snapshot(name) => {
                log::debug!("snapshot '{}' at {time}", name.as_bstr());
                self.note(HeapRecord::Snapshot { name: &name }, time)
            }
            Mark::Resident { pid, bytes } => self.note(HeapRecord::Resident { pid, bytes }, time),
        })
    }

    fn summary(&self) -> Summary {
        let mut summary = Summary::without_pressure(&self.preprocessor);
        let gaps = self.source.account(&mut summary);
        summary.meta.extend((!gaps.is_empty()).then(|| (GAPS_KEY, gaps.join("\n"))));
        summary.meta.extend([("start_time", self.began.to_string()), self.boot_clock.meta()]);
        summary
    }

    fn finish(self, file: RecordFile, stopped_by: StoppedBy) -> Result<()> {
        let summary = self.summary();
        let mut stored = summary.clone();
        stored.meta.push((StoppedBy::KEY, stopped_by.name().into()));
        file.finish(self.preprocessor, stored)?;
        let gaps = summary.meta.iter().filter(|it| it.0 == GAPS_KEY).flat_map(|it| it.1.lines());
        gaps.for_each(|gap| log::warn!("{gap}"));
        self.source.advise(&summary);
        Ok(())
    }
}
