//! One recording, from opening the events to the closing line.

use std::io::Write;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::control::{Command, Commands};
use super::drain::{Drain, TraceBuffer, is_torrent};
use super::file::RecordFile;
use super::intake::Intake;
use super::sink::{self, Destination, View};
use super::summary::Summary;
use super::trace::Flushes;
use super::{Config, Control, sampling};
use crate::arch::Arch;
use crate::collect::{EventSet, Start, Targets};
use crate::perfdata::AttrFlags;
use crate::sys::{self, Setting, Signals, Workload, sysctl, system, wait_readable};

/// How often the file is made readable as it stands, and the CPUs are counted. With the time that
/// records wait in the rings, a killed recorder loses less than a second.
pub const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(500);

/// How often running targets are looked for.
pub const LIVENESS_INTERVAL: Duration = Duration::from_millis(100);

/// Records as `config` says, and returns the exit code. `out` gets the answers to commands, and
/// whatever a view prints.
pub fn run(
    mut config: Config,
    destination: Destination,
    signals: &Signals,
    out: &mut dyn Write,
) -> Result<u8> {
    let _cpu_limit = config.control.cpu_percent.map(set_cpu_percent).transpose()?;
    let mut workload = (!config.command.is_empty())
        .then(|| Workload::fork(&config.command, signals))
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
    let (mut groups, listed_events) = config.sampling.groups(arch, &online_cpus);
    let _rate_limit = sampling::fit_rate_limit(&mut groups);
    let events = EventSet::open(
        groups,
        &targets,
        if starts_on_exec { Start::OnExec } else { Start::OnEnable },
    )?;
    let attr = events.groups()[0].events[0].attr;
    let tracer = events.events().position(|event| event.spec.event.is_instruction_trace());
    let trace = config.trace.as_ref().zip(tracer);
    config.buffers.trace =
        trace.map(|(trace, event)| TraceBuffer { event, size: trace.buffer_size });
    let flushes = trace.map(|(trace, event)| Flushes::new(event, trace.flush_interval));
    let drain = Drain::start(events.fds(), &attr, config.buffers)?;
    let (mut file, intake) = match destination {
        Destination::File(output) => {
            let (file, intake) =
                RecordFile::create(&mut config, &output, &events, listed_events, arch)?;
            (Some(file), intake)
        }
        Destination::View(view, symbols) => {
            (None, sink::feed(view, &symbols, &mut config, &events, listed_events, arch)?)
        }
    };

    let mut session =
        Session { events, listed_events, targets, drain, intake, online_cpus, flushes };
    // This takes tenths of a second of CPU time, which a command should not have to share. And a
    // whole system's processes are looked up as their first samples come, so that must not lag.
    // Else it waits until it is needed, unless stack copies would fill the queue meanwhile.
    let can_wait = matches!(session.targets, Targets::Running(_)) && !is_torrent(&attr);
    if !can_wait && !attr.has(AttrFlags::EXCLUDE_KERNEL) {
        session.intake.store.read_kernel_symbols();
    }
    match &workload {
        Some(workload) if starts_on_exec => {
            session.intake.announce_command(workload.pid(), workload.name())?
        }
        _ if config.control.delay.is_zero() => session.resume()?,
        _ => {}
    }
    let began = Instant::now();
    workload.iter_mut().try_for_each(Workload::start)?;
    file.iter_mut().try_for_each(RecordFile::commit)?;

    let recorded = session.record(&mut config.control, signals, workload.as_mut(), out);
    let seconds = began.elapsed().as_secs_f64();
    let stopped = session.events.disable();
    let status = workload.and_then(|mut workload| workload.stop());
    let path = file.as_ref().map(|file| file.path().to_owned());
    let finish = || {
        recorded.and(stopped)?;
        if file.is_some() {
            log::info!("Recorded for {seconds:.6} seconds. Start post processing.");
        }
        session.drain.finish();
        while session.drain.receive(|batch| session.intake.take_batch(batch))? {}
        let summary = Summary::of(&session.intake, &session.drain);
        if let Some((view, tables)) = session.intake.store.view() {
            view.finish(tables, summary.lost(), out)?;
        }
        file.map_or(Ok(()), |file| file.finish(session.intake, summary))
    };
    finish().map_err(|error| explain_full_disk(error, path.as_deref()))?;
    Ok(status.filter(|_| config.control.uses_command_exit_code).map_or(0, sys::exit_code))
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
    intake: Intake,
    online_cpus: Vec<u32>,
    /// Given if instructions are traced.
    flushes: Option<Flushes>,
}

impl Session {
    /// Takes records until something says to stop.
    fn record(
        &mut self,
        control: &mut Control,
        signals: &Signals,
        mut workload: Option<&mut Workload>,
        out: &mut dyn Write,
    ) -> Result<()> {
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
        let (mut next_checkpoint, mut next_look) = (began + CHECKPOINT_INTERVAL, began);
        let mut saved = Summary::default();
        loop {
            let deadline = [end, start, Some(next_look), self.flushes.as_ref().map(|it| it.next)]
                .into_iter()
                .flatten()
                .fold(next_checkpoint, Instant::min);
            let view_input = self.intake.store.view().and_then(|(view, _)| View::input(view));
            let fds: Vec<_> = [signals.as_fd(), self.drain.as_fd()]
                .into_iter()
                .chain(commands.as_ref().map(Commands::as_fd))
                .chain(view_input)
                .collect();
            let ready =
                wait_readable(&fds, Some(deadline.saturating_duration_since(Instant::now())))?;
            let now = Instant::now();
            let is_signalled = ready[0]
                && (signals.stop_requested()
                    || workload.as_mut().is_some_and(|it| it.status().is_some()));
            if is_signalled || end.is_some_and(|end| now >= end) || self.intake.store.is_full() {
                return Ok(());
            }
            if ready[1] && !self.drain.receive(|batch| self.intake.take_batch(batch))? {
                bail!("the thread that reads the kernel's rings ended early");
            }
            if let Some(commands) = commands.as_mut().filter(|_| ready[2]) {
                // An app that is done with us closes our input.
                let Some(commands) = commands.read() else { return Ok(()) };
                commands.into_iter().try_for_each(|command| self.obey(command, out))?;
            }
            if !self.update_view(out)? {
                return Ok(());
            }
            if start.take_if(|start| now >= *start).is_some() {
                self.resume()?;
            }
            if let Some(flushes) = self.flushes.as_mut().filter(|it| now >= it.next) {
                flushes.flush(&self.events)?;
            }
            if now >= next_look {
                if matches!(self.targets, Targets::Running(_)) && !self.targets.are_alive() {
                    return Ok(());
                }
                self.intake.art.read_all(self.intake.store.libraries());
                next_look = now + LIVENESS_INTERVAL;
            }
            if now >= next_checkpoint {
                self.follow_hotplug()?;
                self.intake.art.look_closely();
                self.checkpoint(&mut saved)?;
                next_checkpoint = now + CHECKPOINT_INTERVAL;
            }
        }
    }

    /// Returns whether to go on.
    fn update_view(&mut self, out: &mut dyn Write) -> Result<bool> {
        let lost = self.intake.lost_in_kernel + self.drain.pressure.dropped_samples.load(Relaxed);
        self.intake.store.view().map_or(Ok(true), |(view, tables)| view.update(tables, lost, out))
    }

    fn obey(&mut self, command: Command, out: &mut dyn Write) -> Result<()> {
        match &command {
            Command::Pause => self.events.disable()?,
            Command::Resume => self.resume()?,
            Command::Unknown(line) => {
                log::warn!("unknown command '{line}'; the commands are pause and resume")
            }
        }
        answer(out, if matches!(command, Command::Unknown(_)) { "error" } else { "ok" });
        Ok(())
    }

    /// Starts the events, and then reads what the targets have mapped, so that nothing falls between.
    fn resume(&mut self) -> Result<()> {
        self.events.enable()?;
        self.intake.forget_descriptions();
        // Of a whole system's processes, only those that are sampled are worth describing. A trace
        // does not tell which those are until it is decoded.
        let processes = if self.targets == Targets::System && self.flushes.is_none() {
            Default::default()
        } else {
            self.targets.processes()
        };
        processes.into_iter().try_for_each(|pid| self.intake.describe(pid))
    }

    fn follow_hotplug(&mut self) -> Result<()> {
        let online = system::online_cpus()?;
        for &cpu in online.iter().filter(|cpu| !self.online_cpus.contains(cpu)) {
            // It may be going offline again already.
            let new = self.events.open_cpu(cpu).map(|new| &self.events.fds()[new]);
            match new.and_then(|new| self.drain.connect(new).map(|()| new)) {
                // With one event, no reader looks at ids.
                Ok(new) if self.listed_events > 1 && !new.is_empty() => {
                    let listed = |event| if event < self.listed_events { event } else { 0 };
                    let ids: Vec<_> = new.iter().map(|it| (listed(it.event), it.id)).collect();
                    self.intake.store.sink.add_ids(&ids)?;
                }
                Ok(_) => {}
                Err(error) => log::warn!("cpu {cpu} came online, but is not recorded: {error:#}"),
            }
            self.intake.forget_descriptions();
        }
        self.online_cpus = online;
        Ok(())
    }

    fn checkpoint(&mut self, saved: &mut Summary) -> Result<()> {
        let summary = Summary::of(&self.intake, &self.drain);
        let features = if summary == *saved { Default::default() } else { summary.as_features() };
        *saved = summary;
        self.intake.store.checkpoint(features)
    }
}

/// A caller that no longer listens still wants its recording.
fn answer(out: &mut dyn Write, word: &str) {
    let _ = writeln!(out, "{word}").and_then(|()| out.flush());
}
