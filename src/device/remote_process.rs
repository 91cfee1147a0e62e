//! A command on the phone that Ctrl-C stops gently, and that does not outlive us.

use std::io::{self, BufRead, BufReader, IsTerminal};
use std::process::{Child, ChildStderr, ChildStdin, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::Phone;
use super::phone::SIMPLEPERF;
use super::shell::{Line, sh};

/// What simpleperf, ours or Android's, logs once it is watching for an app to start.
pub(super) const WAITING_FOR_APP: &str = "Waiting for process of app";

const TICK: Duration = Duration::from_millis(20);

/// Runs simpleperf on the phone with `arguments`, and gives its exit code.
pub fn run(phone: &Phone, arguments: &[String]) -> Result<u8> {
    let command = sh!("{} {}", SIMPLEPERF, arguments);
    let status = if io::stdin().is_terminal() && io::stdout().is_terminal() {
        // The phone gets a terminal of its own, and every key, Ctrl-C too.
        let line = phone.shell_text(&sh!("exec {}", command));
        phone.adb.foreground_command().args(["shell", "-t", &line]).status()?
    } else {
        RemoteProcess::start(phone, &command, &Interrupts::catch()?)?.wait()?
    };
    Ok(status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1))
}

/// While this lives, Ctrl-C and SIGTERM are noted, and do not end us.
pub(super) struct Interrupts {
    pending: Arc<AtomicBool>,
    /// Unlike `pending`, it is never cleared.
    any_came: Arc<AtomicBool>,
    are_fatal: Arc<AtomicBool>,
}

impl Interrupts {
    pub fn catch() -> io::Result<Interrupts> {
        let interrupts = Interrupts {
            pending: Arc::default(),
            any_came: Arc::default(),
            are_fatal: Arc::default(),
        };
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, interrupts.are_fatal.clone())?;
            flag::register(signal, interrupts.pending.clone())?;
            flag::register(signal, interrupts.any_came.clone())?;
        }
        Ok(interrupts)
    }

    pub fn any_came(&self) -> bool {
        self.any_came.load(SeqCst)
    }

    /// Lets them end us during `work`, which may wait without looking for them.
    pub fn fatal_during<T>(&self, work: impl FnOnce() -> T) -> T {
        self.are_fatal.store(true, SeqCst);
        let result = work();
        self.are_fatal.store(false, SeqCst);
        result
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        self.are_fatal.store(true, SeqCst);
    }
}

/// adb forwards no signals. It does forward the end of its input, however that comes about, so a
/// shell on the phone waits for that and then signals the command.
pub(super) struct RemoteProcess<'a> {
    adb: Child,
    input: Option<ChildStdin>,
    /// Gets a message when the command waits for an app, and closes with its standard error.
    news: Receiver<()>,
    interrupts: &'a Interrupts,
}

impl<'a> RemoteProcess<'a> {
    pub fn start(
        phone: &Phone,
        command: &Line,
        interrupts: &'a Interrupts,
    ) -> Result<RemoteProcess<'a>> {
        let line = sh!(
            "exec 4<&0; {} </dev/null 4<&- & job=$!; \
             (read -r _ <&4; kill $job) >/dev/null 2>&1 & watcher=$!; \
             wait $job; code=$?; kill $watcher 2>/dev/null; exit $code",
            command
        );
        log::debug!("running {command}");
        let mut adb = phone.adb.command();
        adb.args(["shell", &phone.shell_text(&line)]).stdin(Stdio::piped()).stderr(Stdio::piped());
        let mut adb = adb.spawn().context("cannot run adb")?;
        let (sender, news) = mpsc::channel();
        let messages = adb.stderr.take().context("adb has no standard error")?;
        thread::Builder::new().spawn(move || relay(messages, &sender))?;
        Ok(RemoteProcess { input: adb.stdin.take(), adb, news, interrupts })
    }

    /// Waits until the command watches for its app. False if it ends or is interrupted first.
    pub fn wait_until_watching(&self) -> bool {
        // Its messages may be going elsewhere, or another user's copy of the app may be running.
        let deadline = Instant::now() + Duration::from_secs(30);
        while !self.interrupts.pending.load(SeqCst) {
            match self.news.recv_timeout(TICK) {
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) if Instant::now() < deadline => {}
                _ => return true,
            }
        }
        false
    }

    fn ask_to_stop(&mut self) {
        self.input = None;
    }

    /// Stops a command whose result is not wanted. What it leaves running may keep adb open.
    pub fn abandon(mut self) {
        self.ask_to_stop();
        while self.news.recv_timeout(Duration::from_secs(10)).is_ok() {}
    }

    /// Waits for the end. The first Ctrl-C asks for it, and a later one gives up.
    pub fn wait(mut self) -> Result<ExitStatus> {
        // `timeout` and the like send one signal twice.
        const ECHO: Duration = Duration::from_secs(2);
        let mut first_interrupt = None;
        while self.news.recv_timeout(TICK) != Err(RecvTimeoutError::Disconnected) {
            if self.interrupts.pending.swap(false, SeqCst) {
                let first = first_interrupt.get_or_insert_with(|| {
                    log::info!("Stopping. Another Ctrl-C gives up.");
                    Instant::now()
                });
                ensure!(first.elapsed() < ECHO, "gave up waiting for the phone");
                self.ask_to_stop();
            }
        }
        Ok(self.adb.wait()?)
    }
}

impl Drop for RemoteProcess<'_> {
    fn drop(&mut self) {
        let _ = self.adb.kill();
        let _ = self.adb.wait();
    }
}

fn relay(messages: ChildStderr, news: &Sender<()>) {
    for line in BufReader::new(messages).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        if line.contains(WAITING_FOR_APP) {
            let _ = news.send(());
        }
        show_message(&line);
    }
}

/// Passes on a line of the phone's standard error, unless `--log` hides its kind.
pub(super) fn show_message(line: &str) {
    let level = match line.strip_prefix("simpleperf ").and_then(|rest| rest.get(..2)) {
        Some("I ") => Some(log::Level::Info),
        Some("W ") => Some(log::Level::Warn),
        _ => None,
    };
    if level.is_none_or(|level| level <= log::max_level()) {
        crate::base::text::print_message(line);
    }
}
