//! Snapshot triggers: a timer, SIGUSR1, and the lines of a FIFO.
//!
//! A snapshot is only a time, so a thread that does nothing else waits for them and reads the clock.
//! It also reads the targets' RSS then, and now and then between.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, PipeWriter, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::fs::{CWD, FileType, Mode, mknodat};

use super::now;
use crate::sys::{self, procfs, system, wait_readable};

const LONGEST_NAME: usize = 256;

/// For the snapshots that are only known later, at the ends of sections.
const RSS_INTERVAL: Duration = Duration::from_millis(100);

pub enum Mark {
    /// With its name, if it has one.
    Snapshot(Vec<u8>),
    /// A process's RSS has changed. It is 0 once the process is gone.
    Resident { pid: u32, bytes: u64 },
}

/// The targets that are running, each with its latest RSS.
#[derive(Clone, Default)]
pub struct Residents(Arc<Mutex<BTreeMap<u32, u64>>>);

impl Residents {
    pub fn add(&self, pid: u32) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(pid).or_default();
    }

    fn read(&self, mut changed: impl FnMut(Mark)) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).retain(|&pid, last| {
            let bytes = procfs::resident_bytes(pid);
            if std::mem::replace(last, bytes) != bytes {
                changed(Mark::Resident { pid, bytes });
            }
            bytes != 0
        });
    }
}

pub struct Triggers {
    interval: Option<Duration>,
    signal: File,
    fifo: Option<Fifo>,
}

struct Fifo {
    file: File,
    /// Its path, if we made it and so must remove it.
    made: Option<PathBuf>,
    line: Vec<u8>,
}

impl Triggers {
    /// Takes over SIGUSR1, so call it before starting any thread.
    pub fn new(interval: Option<Duration>, fifo: Option<&Path>) -> Result<Triggers> {
        let signal = sys::take_signal(libc::SIGUSR1)?;
        Ok(Triggers { interval, signal, fifo: fifo.map(Fifo::open).transpose()? })
    }

    /// Begins to listen. The timer counts from `start`.
    pub(super) fn listen(mut self, start: u64, residents: Residents) -> io::Result<Marks> {
        let ((stop, running), (outbox, inbox)) = (io::pipe()?, mpsc::channel());
        let listen = move || {
            system::raise_priority();
            let interval = self.interval.map(|it| it.as_nanos().min(u64::MAX.into()) as u64);
            let mut due = interval.map(|interval| start.saturating_add(interval));
            loop {
                let mut fds = vec![stop.as_fd(), self.signal.as_fd()];
                fds.extend(self.fifo.as_ref().map(|fifo| fifo.file.as_fd()));
                let timeout = due.map(|due| Duration::from_nanos(due.saturating_sub(now())));
                let timeout = timeout.map_or(RSS_INTERVAL, |it| it.min(RSS_INTERVAL));
                let Ok(ready) = wait_readable(&fds, Some(timeout)) else { return };
                let time = now();
                // Before the FIFO is read, as its writer may be waiting for that.
                let earliest = due.map_or(time, |due| due.min(time));
                residents.read(|mark| _ = outbox.send((earliest, mark)));
                while let Some(past) = due.filter(|&due| due <= time) {
                    let _ = outbox.send((past, Mark::Snapshot(Vec::new())));
                    due = interval.map(|interval| past.saturating_add(interval));
                }
                if ready[1] && self.signal.read(&mut [0; 1024]).is_ok() {
                    let _ = outbox.send((time, Mark::Snapshot(Vec::new())));
                }
                if let Some(fifo) = self.fifo.as_mut().filter(|_| ready[2]) {
                    fifo.read(|name| _ = outbox.send((time, Mark::Snapshot(name))));
                }
                if ready[0] {
                    return;
                }
            }
        };
        let thread = std::thread::Builder::new().name("marks".into()).spawn(listen)?;
        Ok(Marks { inbox, thread: Some((running, thread)) })
    }
}

impl Fifo {
    fn open(path: &Path) -> Result<Fifo> {
        let cannot = |verb| format!("cannot {verb} the FIFO {}", path.display());
        let made = (!path.exists()).then(|| path.to_owned());
        let make = |path| mknodat(CWD, path, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0);
        made.iter().try_for_each(make).with_context(|| cannot("make"))?;
        ensure!(
            path.metadata().is_ok_and(|it| it.file_type().is_fifo()),
            "--mark-file needs a FIFO, or a path at which to make one; {} is neither",
            path.display()
        );
        // As a writer too, so that it does not end when the last other one closes it.
        let file = File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path);
        Ok(Fifo { file: file.with_context(|| cannot("open"))?, made, line: Vec::new() })
    }

    /// Gives `take` each line that is now whole.
    fn read(&mut self, mut take: impl FnMut(Vec<u8>)) {
        let mut bytes = [0; 4096];
        let length = self.file.read(&mut bytes).unwrap_or(0);
        for &byte in &bytes[..length] {
            match byte {
                b'\n' => take(std::mem::take(&mut self.line).trim_ascii().to_vec()),
                1.. if self.line.len() < LONGEST_NAME => self.line.push(byte),
                _ => {}
            }
        }
    }
}

impl Drop for Fifo {
    fn drop(&mut self) {
        self.made.iter().for_each(|path| _ = std::fs::remove_file(path));
    }
}

/// The snapshots that have been asked for.
pub struct Marks {
    pub inbox: Receiver<(u64, Mark)>,
    /// Closing the pipe ends the thread.
    thread: Option<(PipeWriter, JoinHandle<()>)>,
}

impl Marks {
    /// Collects the pending snapshots, and stops listening.
    pub fn stop(&mut self) {
        if let Some((running, thread)) = self.thread.take() {
            drop(running);
            let _ = thread.join();
        }
    }
}

impl Drop for Marks {
    fn drop(&mut self) {
        self.stop();
    }
}
