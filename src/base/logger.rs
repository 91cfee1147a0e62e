//! Messages on standard error. Unless a person reads them, they have the prefix that callers of
//! simpleperf match on.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use clap::ValueEnum;
use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::base::text;

/// The least severe kind of message to print.
#[derive(Clone, Copy, ValueEnum)]
pub enum Severity {
    Verbose,
    Debug,
    Info,
    Warning,
    Error,
    Fatal,
}

struct Logger;

type Sink = dyn Fn(Level, &str) -> bool + Send + Sync;

static SINK: OnceLock<Box<Sink>> = OnceLock::new();

/// The messages that wait while the screen is in use.
static BACKLOG: Mutex<Backlog> = Mutex::new(Backlog { holders: 0, messages: Vec::new() });

struct Backlog {
    holders: usize,
    messages: Vec<Message>,
}

#[derive(PartialEq)]
struct Message {
    level: Level,
    /// The file and line that logged it.
    origin: String,
    text: String,
}

impl Message {
    fn print(&self) {
        let Message { level, origin, text } = self;
        let letter = match level {
            Level::Trace => 'V',
            Level::Debug => 'D',
            Level::Info => 'I',
            Level::Warn => 'W',
            Level::Error => 'E',
        };
        text::print_message(&format!("simpleperf {letter} {origin}] {text}"));
    }
}

fn backlog() -> MutexGuard<'static, Backlog> {
    BACKLOG.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Log for Logger {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        if SINK.get().is_some_and(|sink| sink(record.level(), &record.args().to_string())) {
            return;
        }
        let file = record.file().and_then(|path| path.rsplit(['/', '\\']).next()).unwrap_or("?");
        let origin = format!("{file}:{}", record.line().unwrap_or(0));
        let message = Message { level: record.level(), origin, text: record.args().to_string() };
        let mut backlog = backlog();
        if backlog.holders == 0 {
            drop(backlog);
            message.print();
        } else if !backlog.messages.contains(&message) {
            backlog.messages.push(message);
        }
    }

    fn flush(&self) {}
}

/// Offers each message to `sink` from now on. One that it refuses goes to standard error.
#[cfg(perf_events)]
pub fn divert(sink: impl Fn(Level, &str) -> bool + Send + Sync + 'static) {
    let _ = SINK.set(Box::new(sink));
}

/// Installs the logger, or changes its level if it is installed already.
pub fn set_severity(severity: Severity) {
    let _ = log::set_logger(&Logger);
    log::set_max_level(match severity {
        Severity::Verbose => LevelFilter::Trace,
        Severity::Debug => LevelFilter::Debug,
        Severity::Info => LevelFilter::Info,
        Severity::Warning => LevelFilter::Warn,
        Severity::Error => LevelFilter::Error,
        Severity::Fatal => LevelFilter::Off,
    });
}

/// While one lives, messages are kept back. The last to be dropped prints them, each once.
pub struct Hold(());

pub fn hold() -> Hold {
    backlog().holders += 1;
    Hold(())
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut backlog = backlog();
        backlog.holders -= 1;
        if backlog.holders == 0 {
            backlog.messages.drain(..).for_each(|message| message.print());
        }
    }
}

/// The warnings and errors that are being kept back.
pub fn held() -> Vec<String> {
    let messages = &backlog().messages;
    messages.iter().filter(|it| it.level <= Level::Warn).map(|it| it.text.clone()).collect()
}
