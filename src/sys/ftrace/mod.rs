//! The kernel's trace buffer, which is the only place that `trace_marker` writes to.
//!
//! There is one for the whole system, and reading it empties it. So we take it only while nobody
//! else has it, and let go as soon as somebody does.

mod page;

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;

use super::android::Android;
use super::setting::Setting;
use super::{system, tracefs};
use crate::base::text;
use crate::events::{Format, TracingData};

pub use page::Page;

/// For each CPU. It lasts for a second or more, and no other tracer would choose just this.
const BUFFER_KB: u32 = 4001;

/// Dropping it puts every setting back.
pub struct Ftrace {
    folder: PathBuf,
    pipes: Vec<(u32, File)>,
    settings: Vec<Setting>,
    /// What [`Ftrace::fingerprint`] gave once we had started.
    fingerprint: Vec<String>,
    long_size: u64,
    page: Vec<u8>,
    /// Held against another simpleperf.
    lock: File,
}

impl Ftrace {
    /// Changes nothing yet. Call [`Ftrace::check_idle`] before [`Ftrace::start`].
    pub fn open() -> Result<Ftrace> {
        let folder = tracefs::locate()?;
        let path = folder.join("tracing_on");
        let lock = File::options().append(true).open(&path);
        let lock = lock.with_context(|| format!("cannot write {}; run as root", path.display()))?;
        let (pipes, settings, fingerprint, page) = Default::default();
        let mut ftrace = Ftrace { folder, pipes, settings, fingerprint, long_size: 8, page, lock };
        let header = Format::parse("", &ftrace.get("events/header_page")?);
        let fields = header.field("commit").zip(header.field("data"));
        let (commit, data) =
            fields.context("the kernel's events/header_page is of an unknown kind")?;
        (ftrace.long_size, ftrace.page) =
            (commit.size() as u64, vec![0; data.offset + data.size()]);
        Ok(ftrace)
    }

    fn get(&self, name: &str) -> Result<String> {
        let path = self.folder.join(name);
        Ok(text::lossy(TracingData::read_file(&path)?.trim_ascii()))
    }

    /// Fails with the sign of another tracer, if there is one.
    pub fn check_idle(&self) -> Result<()> {
        const LINES_TO_TRY: usize = 1000;
        let is_ours = !matches!(self.lock.try_lock(), Err(fs::TryLockError::WouldBlock));
        ensure!(is_ours, "another simpleperf has it");
        // Android keeps it off between traces, and Linux on.
        ensure!(!Android::is_present() || self.get("tracing_on")? == "0", "tracing_on is 1");
        if !Android::hides_kernel() {
            ensure!(self.get("current_tracer")? == "nop", "current_tracer is set");
            ensure!(self.get("set_event")?.is_empty(), "set_event lists some events");
        }
        // Markers alone are what any program leaves behind that writes them.
        let path = self.folder.join("trace");
        let lines = BufReader::new(File::open(&path)?).split(b'\n').map_while(Result::ok);
        let is_event = |it: Vec<u8>| {
            it.contains_str("] ")
                && !it.starts_with(b"#")
                && !it.contains_str("tracing_mark_write:")
        };
        ensure!(
            !lines.take(LINES_TO_TRY).any(is_event),
            "it holds a trace, which `echo > {}` would discard",
            path.display()
        );
        Ok(())
    }

    /// The layout of the event `SYSTEM/NAME`.
    pub fn format(&self, event: &str) -> Result<Format> {
        Ok(Format::parse("", &self.get(&format!("events/{event}/format"))?))
    }

    /// Empties the buffer, and has it take markers and `events`, timed by `clock`.
    pub fn start(&mut self, clock: &str, events: &[&str]) -> Result<()> {
        let clocks = self.get("trace_clock")?;
        let old_clock = clocks.split(['[', ']']).nth(1).context("trace_clock names no clock")?;
        // A buffer that was never used reads `7 (expanded: 1408)`, and its next user expects the latter.
        let size = self.get("buffer_size_kb")?;
        let old_size = size.trim_end_matches(')').rsplit(' ').next().unwrap_or_default();
        self.set("buffer_size_kb", &BUFFER_KB.to_string(), old_size)?;
        self.set("trace_clock", clock, old_clock)?;
        // Only when old events make way for new ones does a page say that some were lost.
        let switches = events.iter().map(|event| format!("events/{event}/enable"));
        for name in switches.chain(["options/overwrite", "tracing_on"].map(String::from)) {
            if self.get(&name)?.starts_with('0') {
                self.set(&name, "1", "0")?;
            }
        }
        for cpu in system::online_cpus()? {
            self.open_pipe(cpu)?;
        }
        self.fingerprint = self.fingerprint();
        Ok(())
    }

    fn set(&mut self, name: &str, value: &str, old: &str) -> Result<()> {
        let path = self.folder.join(name);
        let setting = Setting::change(&path, value, old);
        self.settings
            .push(setting.with_context(|| format!("cannot set {} to {value}", path.display()))?);
        Ok(())
    }

    /// Reads `cpu` too from now on.
    pub fn open_pipe(&mut self, cpu: u32) -> Result<()> {
        if !self.pipes.iter().any(|it| it.0 == cpu) {
            let path = self.folder.join(format!("per_cpu/cpu{cpu}/trace_pipe_raw"));
            let pipe = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&path);
            self.pipes
                .push((cpu, pipe.with_context(|| format!("cannot read {}", path.display()))?));
        }
        Ok(())
    }

    /// What any tracer changes as it starts.
    fn fingerprint(&self) -> Vec<String> {
        let names = ["buffer_size_kb", "trace_clock", "tracing_on"].into_iter();
        let names = names.chain((!Android::hides_kernel()).then_some("current_tracer"));
        names.map(|name| self.get(name).unwrap_or_default()).collect()
    }

    pub fn is_taken_over(&self) -> bool {
        self.fingerprint() != self.fingerprint
    }

    /// Leaves the buffer to another tracer, with the settings that it now relies on.
    pub fn abandon(mut self) {
        self.settings.drain(..).for_each(Setting::abandon);
    }

    /// Gives `visit` each CPU's pages, at least up to the time `until`.
    pub fn read(&mut self, until: u64, mut visit: impl FnMut(u32, &mut Page)) -> io::Result<()> {
        for (cpu, pipe) in &mut self.pipes {
            loop {
                let bytes = match pipe.read(&mut self.page) {
                    Ok(0) => break,
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    len => &self.page[..len?],
                };
                let mut page = Page::parse(bytes, self.long_size).map_err(io::Error::other)?;
                visit(*cpu, &mut page);
                if page.time > until {
                    break;
                }
            }
        }
        Ok(())
    }
}

impl Drop for Ftrace {
    fn drop(&mut self) {
        self.pipes.clear();
        while self.settings.pop().is_some() {}
    }
}
