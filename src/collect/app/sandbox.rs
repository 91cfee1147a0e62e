//! Running a subcommand as an app, which is the only way to measure one without root.
//!
//! The half inside may not write our files or take our signals. So it writes to
//! [relays](super::relay), and gets a pipe that we close to stop it.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::job::{Flag, Job, Output};
use super::processes_of;
use super::relay::{Medium, Relay};
use super::route::Route;
use crate::sys::android::Android;
use crate::sys::{self, Signals, system};

/// How often we look whether an app has started, and how many more times once told to stop.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
const LOOKS_AFTER_STOP: u32 = 20;

impl Job<'_> {
    /// Runs it in `package` to its end, which a signal to us brings about.
    pub fn run(mut self, android: &Android, package: &str, signals: &Signals) -> Result<()> {
        let mut route = Route::choose(android, package, &self)?;
        let medium = if route.passes_pipes(&self) { Medium::Pipe } else { Medium::Spool };
        let streams = Streams::start(medium, &mut self)?;
        let status = self.supervise(&mut route, &streams, signals)?;
        let result_size = streams.finish();
        // As outside an app, a reader that has seen enough is no error.
        if !matches!(self.output, Output::Spool(_))
            && result_size.as_ref().is_err_and(|error| error.kind() == ErrorKind::BrokenPipe)
        {
            return Ok(());
        }
        let subcommand = self.subcommand;
        let advice = match route.is_guess() {
            true => "; its manifest needs <profileable android:shell=\"true\"/>, if it lacks that",
            false => "",
        };
        ensure!(status.success(), "{subcommand} failed within {package} ({status}){advice}");
        let result_size = match self.output {
            Output::Spool(spool) => Some(spool.writer.metadata()?.len()),
            _ => result_size.context("cannot pass on the output")?,
        };
        ensure!(
            result_size != Some(0) || self.is_live(),
            "{subcommand} ended within {package}, but none of its output arrived; `logcat -d | \
             grep avc` shows whether SELinux denied it"
        );
        Ok(())
    }

    fn supervise(
        &self,
        route: &mut Route,
        streams: &Streams,
        signals: &Signals,
    ) -> Result<ExitStatus> {
        let package = route.package;
        let (mut inside, mut stop) = self.spawn(route, streams)?;
        let mut is_waiting = self.measures() && !self.has_flag("-p") && !self.has_flag("-t");
        let mut looks_left = LOOKS_AFTER_STOP;
        loop {
            if signals.stop_requested() {
                stop = None;
            }
            if let Some(status) = inside.try_wait()? {
                return Ok(status);
            }
            if is_waiting && !processes_of(package).is_empty() {
                is_waiting = false;
                if !route.is_runner()
                    && stop.is_some()
                    && let Err(reason) = route.check_visible()
                {
                    route.run_as(&format!("kill -KILL {}", inside.id())).status()?;
                    drop(stop);
                    inside.wait()?;
                    route.switch_to_runner(&reason.to_string(), self)?;
                    log::warn!("The start of {package} was missed.");
                    (inside, stop) = self.spawn(route, streams)?;
                    continue;
                }
            }
            // The system's simpleperf does not heed the pipe while it waits for the app. It is
            // another user's, so we can neither kill it nor hope to reap it.
            looks_left -= u32::from(is_waiting && route.is_runner() && stop.is_none());
            if looks_left == 0 {
                bail!(
                    "stopped before {package} had started; the system's simpleperf goes on \
                     waiting, so start the app once before you record again"
                );
            }
            sys::wait_readable(&[signals.as_fd()], is_waiting.then_some(LOOK_INTERVAL))?;
        }
    }

    /// Starts the half inside, and gives the pipe whose closing stops it.
    fn spawn(&self, route: &Route, streams: &Streams) -> Result<(Child, Option<PipeWriter>)> {
        let (stop_reader, stop_writer) = io::pipe()?;
        let mut command = route.command(self.subcommand);
        command.arg("--in-app");
        let output = match self.output {
            Output::Spool(spool) => Some(spool.writer.as_fd()),
            _ => streams.output.as_ref().map(|relay| relay.input.as_fd()),
        };
        let descriptors = [
            ("--stop-signal-fd", Some(stop_reader.as_fd())),
            ("--out-fd", output),
            ("--start_profiling_fd", streams.notice.as_ref().map(|relay| relay.input.as_fd())),
        ];
        for (name, fd) in descriptors.into_iter().filter_map(|(name, fd)| Some((name, fd?))) {
            command.args([name, &fd.as_raw_fd().to_string()]);
            system::hand_over(&mut command, fd);
        }
        let is_known = |flag: &&Flag| !route.is_runner() || flag.name != Flag::WAKER_STACKS;
        command.args(self.flags.iter().filter(is_known).flat_map(|flag| &flag.words));
        streams.connect(&mut command)?;
        system::unblock_signals_in(&mut command);
        log::debug!("running {command:?}");
        let inside = command.spawn();
        let inside = inside.with_context(|| format!("cannot run {:?}", command.get_program()))?;
        Ok((inside, Some(stop_writer)))
    }
}

/// All that the half inside reads and writes while it runs. A terminal needs no relay.
struct Streams {
    stdin: Option<io::PipeReader>,
    stdout: Option<Relay>,
    stderr: Option<Relay>,
    /// After `2>&1`, one relay carries both, and so keeps their order.
    is_merged: bool,
    output: Option<Relay>,
    notice: Option<Relay>,
}

impl Streams {
    fn start(medium: Medium, job: &mut Job) -> Result<Streams> {
        let copy = |fd: BorrowedFd| fd.try_clone_to_owned().map(File::from);
        let (stdout, stderr) = (copy(io::stdout().as_fd())?, copy(io::stderr().as_fd())?);
        let identity = |file: &File| file.metadata().ok().map(|it| (it.dev(), it.ino()));
        let is_merged = identity(&stdout).is_some_and(|it| Some(it) == identity(&stderr));
        let relay = |sink: Option<File>, limit| {
            sink.map(|sink| Relay::start(medium, sink, limit)).transpose()
        };
        let output = match &job.output {
            Output::Stream(file) => Some(file.try_clone()?),
            _ => None,
        };
        let mut stdin = None;
        if job.has_flag("--stdio-controls-profiling") && !io::stdin().is_terminal() {
            let (reader, mut writer) = io::pipe()?;
            std::thread::Builder::new().spawn(move || io::copy(&mut io::stdin(), &mut writer))?;
            stdin = Some(reader);
        }
        Ok(Streams {
            stdin,
            stdout: relay(Some(stdout).filter(|it| !it.is_terminal()), u64::MAX)?,
            stderr: relay(Some(stderr).filter(|it| !it.is_terminal() && !is_merged), u64::MAX)?,
            is_merged,
            output: relay(output, u64::MAX)?,
            notice: relay(job.start_notice.take(), "STARTED".len() as u64)?,
        })
    }

    fn connect(&self, command: &mut Command) -> io::Result<()> {
        match &self.stdin {
            Some(pipe) => command.stdin(pipe.try_clone()?),
            None if io::stdin().is_terminal() => command.stdin(Stdio::inherit()),
            None => command.stdin(Stdio::null()),
        };
        if let Some(relay) = &self.stdout {
            command.stdout(relay.input.try_clone()?);
        }
        if let Some(relay) = if self.is_merged { &self.stdout } else { &self.stderr } {
            command.stderr(relay.input.try_clone()?);
        }
        Ok(())
    }

    /// Drains the relays. Gives the size of the result, unless that went to a terminal.
    fn finish(self) -> io::Result<Option<u64>> {
        let finish = |relay: Option<Relay>| relay.map(Relay::finish).transpose();
        // The result is worth having even if nobody listened to these.
        let _ = (finish(self.stderr), finish(self.notice));
        let stdout = finish(self.stdout);
        finish(self.output)?.map_or(stdout, |size| Ok(Some(size)))
    }
}
