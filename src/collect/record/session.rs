//! One recording, from opening the events to the closing line.

use std::io::Write;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::control::{Command, Commands};
use super::drain::{Drain, TraceBuffer};
use super::file::RecordFile;
use super::preprocess::Preprocessor;
use super::ring_sizes::is_high_rate;
use super::sideband::Sideband;
use super::sink::{Destination, View};
use super::summary::Summary;
use super::timeline::Timeline;
use super::trace::Flushes;
use super::waits::{Threads, Waits};
use super::{CallGraph, Config, Control, When, chains, feed, runtimes, sampling};
use crate::base::arch::Arch;
use crate::base::status_line::StatusLine;
use crate::base::stopped_by::StoppedBy;
use crate::collect::{Ending, EventSet, Start, Targets};
use crate::formats::perfdata::AttrFlags;
use crate::sys::{Setting, Signals, Workload, procfs, sysctl, system, wait_readable};

/// How often a checkpoint is written and the online CPUs are reread. Including the time that
/// records wait in the rings, a killed recorder loses less than a second.
pub const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(500);

/// How often to check that the targets are still running.
pub const LIVENESS_INTERVAL: Duration = Duration::from_millis(100);

/// Records as `config` says, and says how that ended. `out` gets the answers to commands, and
/// whatever a view prints.
pub fn run(
    mut config: Config,
    destination: Destination,
    signals: &Signals,
    out: &mut dyn Write,
) -> Result<Ending> {
    let _cpu_limit = config.control.cpu_percent.map(set_cpu_percent).transpose()?;
    let variables = if config.asks_jits { runtimes::environment() } else { Vec::new() };
    let mut workload = (!config.command.is_empty())
        .then(|| Workload::fork_with(&config.command, variables, signals))
        .transpose()?;
    if let Some(priority) = config.control.realtime_priority {
        system::set_realtime_priority(priority).with_context(|| {
            format!("cannot take the real-time priority {priority}; -r needs root, or `ulimit -r`")
        })?;
    }
    let targets = config
        .targets
        .clone()
        .or(workload.as_ref().map(|it| Targets::Command(it.pid())))
        .context("there is nothing to record")?;
    let starts_on_exec = matches!(targets, Targets::Command(_)) && config.control.delay.is_zero();

    let machine = system::uname().machine;
    let arch =
        Arch::from_machine(&machine).with_context(|| format!("cannot record on {machine}"))?;
    let online_cpus = system::online_cpus()?;
    let whom = (&targets, config.command.first().map(|program| &**program));
    let mut sideband = Sideband::start(&config.sideband, &mut config.sampling, whom, arch)?;
    let (mut groups, listed_events) = config.sampling.groups(arch, &online_cpus);
    if matches!(config.sampling.call_graph, Some(CallGraph::Dwarf(_)))
        && config.unwinding.when == When::WhileRecording
        && (config.asks_jits || runtimes::includes_go(whom))
    {
        chains::add_frame_pointer_walk(&mut groups);
    }
    let _rate_limit = sampling::fit_rate_limit(&mut groups);
    let events = EventSet::open(
        groups,
        &targets,
        if starts_on_exec { Start::OnExec } else { Start::OnEnable },
    )?;
    sideband.iter_mut().try_for_each(|it| it.attach(&events, listed_events, &targets))?;
    let attr = sampling::with_period(&events.groups()[0].events[0].attr);
    let timeline = Timeline::new(config.sampling.clock, &attr, system::current_cpu())
        .context("cannot read the kernel's clock")?;
    let off_cpu = config.sampling.off_cpu.as_ref();
    let waits = off_cpu.and_then(|_| Waits::new(arch, &events, listed_events - 1));
    let tracer = events.events().position(|event| event.spec.event.is_instruction_trace());
    let trace = config.trace.as_ref().zip(tracer);
    config.buffers.trace =
        trace.map(|(trace, event)| TraceBuffer { event, size: trace.buffer_size });
    let flushes = trace.map(|(trace, event)| Flushes::new(event, trace.flush_interval));
    let drain = Drain::start(&events, &attr, config.buffers)?;
    let (file, preprocessor) = match destination {
        Destination::File(output) => {
            // A flight recorder is left running, so its memory should not creep up.
            if output.flight.is_some() {
                drain.prefault();
            }
            let (file, mut preprocessor) =
                RecordFile::create(&mut config, &output, &events, listed_events, arch)?;
            if let Some(time_conv) = drain.time_conv {
                let mut record = Vec::new();
                time_conv.encode(&mut record);
                preprocessor.store.sink.record(&record)?;
            }
            (Some(file), preprocessor)
        }
        Destination::View(view, symbols) => {
            (None, feed::start(view, &symbols, &mut config, &events, listed_events, arch)?)
        }
    };

    let mut session = Session {
        events,
        listed_events,
        targets,
        drain,
        preprocessor,
        online_cpus,
        flushes,
        timeline,
        waits,
        sideband,
        file,
    };
    // Reading kallsyms takes tenths of a second. Do it now if it would otherwise compete with a
    // command, delay the lookup of processes under `-a`, or let stack copies fill the queue.
    let can_wait = matches!(session.targets, Targets::Running(_)) && !is_high_rate(&attr);
    if !can_wait && !attr.has(AttrFlags::EXCLUDE_KERNEL) {
        session.preprocessor.store.read_kernel_symbols();
    }
    match &workload {
        Some(workload) if starts_on_exec => {
            session.preprocessor.announce_command(workload.pid(), workload.name())?;
            let start = session.timeline.start();
            session.resume_sideband(start);
        }
        _ if config.control.delay.is_zero() => session.resume()?,
        _ => {}
    }
    let began = Instant::now();
    workload.iter_mut().try_for_each(Workload::start)?;
    session.file.iter_mut().try_for_each(RecordFile::commit)?;

    let recorded = session.record(&mut config.control, signals, workload.as_mut(), out);
    let seconds = began.elapsed().as_secs_f64();
    let stopped = session.pause();
    session.preprocessor.store.jits().ask_for_maps();
    let status = workload.and_then(|mut workload| workload.stop());
    let path = session.file.as_ref().map(|file| file.path().to_owned());
    let finish = || {
        let stopped_by = recorded?;
        stopped?;
        if path.is_some() {
            log::info!("Recorded for {seconds:.6} seconds. Start post processing.");
        }
        Ok(Ending { stopped_by: session.finish(stopped_by, out)?, status })
    };
    finish().map_err(|error| explain_full_disk(error, path.as_deref()))
}

fn set_cpu_percent(percent: u32) -> Result<Option<Setting>> {
    const NAME: &str = "kernel.perf_cpu_time_max_percent";
    let Some(old) = sysctl(NAME).filter(|&old| old != i64::from(percent)) else { return Ok(None) };
    let setting = Setting::change(
        Path::new("/proc/sys/kernel/perf_cpu_time_max_percent"),
        &percent.to_string(),
        &old.to_string(),
    );
    setting.map(Some).with_context(|| format!("--cpu-percent cannot set {NAME}; run as root"))
}

pub fn explain_full_disk(error: anyhow::Error, path: Option<&Path>) -> anyhow::Error {
    use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let Some(path) = path else { return error };
    match error.downcast_ref::<std::io::Error>().map(std::io::Error::kind) {
        Some(StorageFull | QuotaExceeded | FileTooLarge) => error.context(format!(
            "{} is unfinished, but `simpleperf report` can read it; for a longer run make room, or use -z or --size-limit",
            path.display()
        )),
        _ => error,
    }
}

struct Session {
    events: EventSet,
    /// How many of the events the file lists. The ids of any other are listed with the first.
    listed_events: usize,
    targets: Targets,
    drain: Drain,
    preprocessor: Preprocessor,
    online_cpus: Vec<u32>,
    /// Given if instructions are traced.
    flushes: Option<Flushes>,
    timeline: Timeline,
    /// Given if time off the CPU is traced.
    waits: Option<Waits>,
    /// After the events, which must be closed before its probes can be removed.
    sideband: Option<Sideband>,
    file: Option<RecordFile>,
}

impl Session {
    /// Takes records until something says to stop.
    fn record(
        &mut self,
        control: &mut Control,
        signals: &Signals,
        mut workload: Option<&mut Workload>,
        out: &mut dyn Write,
    ) -> Result<StoppedBy> {
        if let Some(mut notice) = control.start_notice.take() {
            notice.write_all(b"STARTED").unwrap_or_else(|error| {
                log::warn!("cannot write to --start_profiling_fd: {error}")
            });
        }
        let mut commands = control.takes_commands.then(Commands::from_stdin).transpose()?;
        if commands.is_some() {
            answer(out, "started");
        }
        let began = Instant::now();
        let end = control.duration.and_then(|duration| began.checked_add(duration));
        let mut start = began.checked_add(control.delay).filter(|_| !control.delay.is_zero());
        let (mut next_checkpoint, mut next_liveness_check) = (began + CHECKPOINT_INTERVAL, began);
        let mut saved = Summary::default();
        let status = self.file.as_ref().and_then(|_| StatusLine::start());
        loop {
            let chains = self.preprocessor.store.user_chains.as_ref();
            let next_stack =
                chains.and_then(|it| it.next_snapshot()).filter(|_| self.timeline.is_running());
            let deadline = [
                end,
                start,
                Some(next_liveness_check),
                next_stack,
                self.flushes.as_ref().map(|it| it.next),
            ]
            .into_iter()
            .flatten()
            .fold(next_checkpoint, Instant::min);
            let view_input = self.preprocessor.store.view().and_then(|(view, _)| View::input(view));
            let fds: Vec<_> = [signals.as_fd(), self.drain.as_fd()]
                .into_iter()
                .chain(commands.as_ref().map(Commands::as_fd))
                .chain(view_input)
                .collect();
            let ready =
                wait_readable(&fds, Some(deadline.saturating_duration_since(Instant::now())))?;
            let now = Instant::now();
            if ready[0] && signals.stop_requested() || self.preprocessor.store.is_full() {
                return Ok(StoppedBy::Request);
            }
            if ready[0] && workload.as_mut().is_some_and(|it| it.status().is_some()) {
                return Ok(StoppedBy::Exit);
            }
            if ready[0] && signals.dump_requested() {
                match self.preprocessor.store.sink.flight() {
                    Some(flight) => flight.dumps.request(self.timeline.now()),
                    None => log::warn!("Ignoring SIGUSR2, which asks for a dump of --keep-last."),
                }
            }
            if end.is_some_and(|end| now >= end) {
                return Ok(StoppedBy::Duration);
            }
            if ready[1] && !self.receive()? {
                bail!("the thread that reads the kernel's rings ended early");
            }
            if self.timeline.is_running() {
                self.preprocessor.store.snapshot_live_stacks(|| self.timeline.now());
            }
            if let Some(commands) = commands.as_mut().filter(|_| ready[2]) {
                // An app that is done with us closes our input.
                let Some(commands) = commands.read() else { return Ok(StoppedBy::Request) };
                commands.into_iter().try_for_each(|command| self.obey(command, out))?;
            }
            if !self.update_view(out)? {
                return Ok(StoppedBy::Request);
            }
            if start.take_if(|start| now >= *start).is_some() {
                self.resume()?;
            }
            if let Some(flushes) = self.flushes.as_mut().filter(|it| now >= it.next) {
                flushes.flush(&self.events)?;
            }
            if now >= next_liveness_check {
                if matches!(self.targets, Targets::Running(_)) && !self.targets.are_alive() {
                    return Ok(StoppedBy::Exit);
                }
                self.preprocessor.art.read_all(self.preprocessor.store.libraries());
                self.timeline.observe_boot_clock();
                self.settle(self.settled_time())?;
                next_liveness_check = now + LIVENESS_INTERVAL;
            }
            if now >= next_checkpoint {
                self.follow_hotplug()?;
                self.preprocessor.art.rescan_zygote();
                self.checkpoint(&mut saved)?;
                if let Some(status) = &status {
                    let state = if self.timeline.is_running() { "Recording" } else { "Paused" };
                    status.show(saved.progress(state, now - began));
                }
                next_checkpoint = now + CHECKPOINT_INTERVAL;
            }
        }
    }

    /// Takes a batch of records. Returns false once there are no more.
    fn receive(&mut self) -> Result<bool> {
        let Session { drain, preprocessor, sideband, timeline, .. } = self;
        let Some(sideband) = sideband else {
            return drain.receive(|it| preprocessor.take_batch(it));
        };
        let has_more = drain.receive(|batch| {
            sideband.read_trace_buffer(timeline.now())?;
            preprocessor.take_batch_through(batch, |raw, next| sideband.take(raw, next))
        })?;
        sideband.keep_up_with(drain);
        Ok(has_more)
    }

    /// The time before which the rings hold nothing more.
    fn settled_time(&self) -> u64 {
        const LONGEST_STAY: u64 = 250_000_000;
        let idle =
            (!self.drain.is_behind()).then(|| self.timeline.now().saturating_sub(LONGEST_STAY));
        self.preprocessor.latest_time().max(idle.unwrap_or(0))
    }

    /// Does what is due by `time`. While every target is blocked, no record comes to prompt that.
    fn settle(&mut self, time: u64) -> Result<()> {
        self.preprocessor.flush_waits(time)?;
        if let Some(sideband) = &mut self.sideband {
            sideband.read_trace_buffer(self.timeline.now())?;
            sideband.settle(time, &mut self.preprocessor)?;
        }
        let dropped = self.drain.pressure.dropped_samples.load(Relaxed);
        while let Some(flight) = self.preprocessor.store.sink.flight() {
            flight.note_drops(time, dropped);
            let Some(end) = flight.dumps.take_due(time) else { return flight.expire(time) };
            self.dump_aside(end);
        }
        Ok(())
    }

    /// Writes a numbered dump. If that fails, there may yet be room for a later one.
    fn dump_aside(&mut self, end: u64) {
        let Some(path) = self.file.as_ref().map(RecordFile::next_dump_path) else { return };
        self.preprocessor.store.jits().ask_for_maps();
        match self.dump(&path, end, StoppedBy::Duration) {
            Ok(summary) => {
                log::info!("Wrote {}, with {} samples.", path.display(), summary.samples)
            }
            Err(error) => log::warn!("cannot write {}: {error:#}", path.display()),
        }
    }

    fn dump(&mut self, path: &Path, end: u64, stopped_by: StoppedBy) -> Result<Summary> {
        let store = &mut self.preprocessor.store;
        let (file, flight) =
            self.file.as_mut().zip(store.sink.flight()).context("nothing is kept")?;
        let window = flight.window(end);
        let open = self.sideband.as_ref().map(|it| it.open_sections(end)).unwrap_or_default();
        let mut meta = self.timeline.meta_of(&window);
        meta.push((StoppedBy::KEY, stopped_by.name().into()));
        file.dump(path, store, (window, &open), meta)
    }

    /// Takes the last records, and finishes the file or the view.
    fn finish(mut self, mut stopped_by: StoppedBy, out: &mut dyn Write) -> Result<StoppedBy> {
        let end = self.timeline.end();
        self.sideband.iter_mut().try_for_each(|it| it.stop(end))?;
        self.drain.finish();
        while self.receive()? {}
        self.preprocessor.flush_waits(u64::MAX)?;
        if let Some(sideband) = &mut self.sideband {
            sideband.settle(end, &mut self.preprocessor)?;
        }
        if self.preprocessor.store.sink.flight().is_some() {
            return self.land(end, stopped_by).map(|()| stopped_by);
        }
        if self.preprocessor.store.is_full() {
            self.timeline.truncate(self.preprocessor.latest_time());
            stopped_by = StoppedBy::Request;
        } else if let Some(sideband) = &self.sideband {
            self.preprocessor.take_all(&sideband.open_sections(end))?;
        }
        let mut summary = self.summary();
        summary.meta.push((StoppedBy::KEY, stopped_by.name().into()));
        if let Some((view, resolver)) = self.preprocessor.store.view() {
            view.finish(resolver, summary.lost(), out)?;
        }
        self.file.map_or(Ok(()), |file| file.finish(self.preprocessor, summary))?;
        Ok(stopped_by)
    }

    /// Writes the flight recorder's last files.
    fn land(&mut self, end: u64, stopped_by: StoppedBy) -> Result<()> {
        while let Some(due) =
            self.preprocessor.store.sink.flight().and_then(|it| it.dumps.take_due(u64::MAX))
        {
            self.dump_aside(due.min(end));
        }
        for name in
            self.preprocessor.store.sink.flight().iter().flat_map(|it| it.dumps.unseen_names())
        {
            log::warn!("No section was called '{name}', which --dump-when names.");
        }
        let path = self.file.as_ref().map(|file| file.path().to_owned()).unwrap_or_default();
        let summary =
            Summary { remedies: self.drain.remedies, ..self.dump(&path, end, stopped_by)? };
        summary.log();
        summary.advise();
        self.preprocessor.store.advise_on_jits();
        Ok(())
    }

    /// Returns whether to go on.
    fn update_view(&mut self, out: &mut dyn Write) -> Result<bool> {
        let lost =
            self.preprocessor.lost_in_kernel + self.drain.pressure.dropped_samples.load(Relaxed);
        self.preprocessor
            .store
            .view()
            .map_or(Ok(true), |(view, resolver)| view.update(resolver, lost, out))
    }

    fn obey(&mut self, command: Command, out: &mut dyn Write) -> Result<()> {
        match &command {
            Command::Pause => self.pause()?,
            Command::Resume => self.resume()?,
            Command::Unknown(line) => {
                log::warn!("unknown command '{line}'; the commands are pause and resume")
            }
        }
        answer(out, if matches!(command, Command::Unknown(_)) { "error" } else { "ok" });
        Ok(())
    }

    fn pause(&mut self) -> Result<()> {
        let stopped = self.events.disable();
        self.timeline.stop();
        stopped
    }

    /// Starts the events, and then reads what the targets have mapped, so that nothing falls between.
    fn resume(&mut self) -> Result<()> {
        if self.timeline.is_running() {
            return Ok(());
        }
        let known = self.preprocessor.switched_threads.clone();
        let threads =
            self.waits.as_ref().map(|_| Threads::of(&self.targets, known.keys().copied()));
        let start = self.timeline.start();
        self.events.enable()?;
        self.resume_sideband(start);
        self.preprocessor.forget_mappings();
        // System-wide, only sampled processes get synthesized records. With a trace, those are
        // unknown until it is decoded.
        let processes = if self.targets.are_per_cpu() && self.flushes.is_none() {
            Default::default()
        } else {
            self.targets.processes()
        };
        processes.into_iter().try_for_each(|pid| self.preprocessor.describe(pid))?;
        if let Some((waits, threads)) = self.waits.as_ref().zip(threads) {
            for (&tid, &pid) in known.iter().filter(|it| !procfs::is_alive(*it.0)) {
                self.preprocessor.add_wait(waits.exit(&self.events, pid, tid, start));
            }
            for thread in threads.iter() {
                if let Some(wait) = waits.find(&self.events, thread, start, || self.timeline.now())
                {
                    self.preprocessor.add_wait(wait);
                }
            }
        }
        Ok(())
    }

    fn resume_sideband(&mut self, time: u64) {
        if let Some(sideband) = &mut self.sideband {
            sideband.resume(time, &self.targets);
            sideband.keep_up_with(&mut self.drain);
        }
    }

    fn follow_hotplug(&mut self) -> Result<()> {
        let online = system::online_cpus()?;
        for &cpu in online.iter().filter(|cpu| !self.online_cpus.contains(cpu)) {
            // It may be going offline again already.
            let new = self.events.open_cpu(cpu).map(|new| &self.events.fds()[new]);
            let connect = |new| {
                self.sideband.iter_mut().try_for_each(|it| it.add_cpu(cpu, new))?;
                self.drain.connect(new).map(|()| new)
            };
            match new.and_then(connect) {
                // With one event, no reader looks at ids.
                Ok(new) if self.listed_events > 1 && !new.is_empty() => {
                    let listed = |event| if event < self.listed_events { event } else { 0 };
                    let ids: Vec<_> = new.iter().map(|it| (listed(it.event), it.id)).collect();
                    self.preprocessor.store.sink.add_ids(&ids)?;
                }
                Ok(_) => {}
                Err(error) => log::warn!("cpu {cpu} came online, but is not recorded: {error:#}"),
            }
            self.preprocessor.forget_mappings();
        }
        self.online_cpus = online;
        Ok(())
    }

    fn summary(&self) -> Summary {
        Summary { meta: self.timeline.meta(), ..Summary::of(&self.preprocessor, &self.drain) }
    }

    fn checkpoint(&mut self, saved: &mut Summary) -> Result<()> {
        let mut summary = self.summary();
        // A stop may only be a pause, and a checkpoint cannot remove a key later.
        summary.meta.retain(|(key, _)| *key != "end_time");
        let features = if summary == *saved { Default::default() } else { summary.as_features() };
        *saved = summary;
        self.preprocessor.store.checkpoint(features)
    }
}

/// A caller that no longer listens still wants its recording.
fn answer(out: &mut dyn Write, word: &str) {
    let _ = writeln!(out, "{word}").and_then(|()| out.flush());
}
