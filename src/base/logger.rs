//! Log lines on standard error, with the prefix that callers of simpleperf match on.

use std::sync::OnceLock;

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

impl Log for Logger {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        if SINK.get().is_some_and(|sink| sink(record.level(), &record.args().to_string())) {
            return;
        }
        let letter = match record.level() {
            Level::Trace => 'V',
            Level::Debug => 'D',
            Level::Info => 'I',
            Level::Warn => 'W',
            Level::Error => 'E',
        };
        let file = record.file().and_then(|path| path.rsplit(['/', '\\']).next()).unwrap_or("?");
        let line = record.line().unwrap_or(0);
        text::print_message(&format!("simpleperf {letter} {file}:{line}] {}", record.args()));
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
