//! Log lines on standard error, with the prefix that callers of simpleperf match on.

#[cfg(perf_events)]
use std::sync::OnceLock;

use clap::ValueEnum;
use log::{Level, LevelFilter, Log, Metadata, Record};

#[cfg(perf_events)]
use crate::sys::logd::Logd;
use crate::text;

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

#[cfg(perf_events)]
static LOGD: OnceLock<Logd> = OnceLock::new();

impl Log for Logger {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        #[cfg(perf_events)]
        if let Some(logd) = LOGD.get()
            && logd.write(record.level(), "simpleperf", &record.args().to_string()).is_ok()
        {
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

/// Sends messages to Android's log from now on, where there is one.
pub fn use_android_buffer() {
    #[cfg(perf_events)]
    if let Ok(logd) = Logd::connect() {
        let _ = LOGD.set(logd);
    }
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
