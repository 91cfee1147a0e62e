//! Descriptors that survive the way into an app.
//!
//! When a program enters another SELinux domain, the kernel swaps each descriptor that the domain
//! may not use for /dev/null, and tells nobody. `simpleperf_app_runner` keeps only a terminal, a
//! write-only file in /data/local/tmp and, from Android 12, the writing end of a pipe. So it never
//! gets a descriptor of our caller's, but one of those, whose contents we pass on.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

/// A new file that an app can be given to write. It is removed when this is dropped.
pub struct Spool {
    path: PathBuf,
    pub(super) writer: File,
    is_kept: bool,
}

impl Spool {
    pub fn create() -> Result<Spool> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let path = format!("/data/local/tmp/simpleperf-{}-{now}.spool", std::process::id());
        let writer = File::options().write(true).create_new(true).mode(0o600).open(&path);
        let writer = writer.with_context(|| format!("cannot create {path}"))?;
        Ok(Spool { path: path.into(), writer, is_kept: false })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Leaves the file where it is.
    pub fn keep(mut self) -> PathBuf {
        self.is_kept = true;
        self.path.clone()
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        if !self.is_kept {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// What a relay's bytes go through.
#[derive(Clone, Copy)]
pub enum Medium {
    Pipe,
    Spool,
}

/// Passes on what is written to [`Relay::input`], as it comes.
pub struct Relay {
    pub input: OwnedFd,
    /// Dropped to say that a spool will grow no more.
    is_open: Sender<()>,
    copier: JoinHandle<io::Result<u64>>,
}

impl Relay {
    /// `sink` is closed after `limit` bytes.
    pub fn start(medium: Medium, mut sink: File, limit: u64) -> Result<Relay> {
        let (is_open, closing) = mpsc::channel();
        let (source, input): (Box<dyn Read + Send>, OwnedFd) = match medium {
            Medium::Pipe => {
                let (reader, writer) = io::pipe()?;
                (Box::new(reader), writer.into())
            }
            Medium::Spool => {
                let spool = Spool::create()?;
                let file = File::open(spool.path())?;
                (Box::new(Tail { file, closing }), spool.writer.try_clone()?.into())
            }
        };
        let copy = move || io::copy(&mut source.take(limit), &mut sink);
        Ok(Relay { input, is_open, copier: thread::Builder::new().spawn(copy)? })
    }

    /// Passes on the rest once the writer has ended, and says how many bytes there were.
    pub fn finish(self) -> io::Result<u64> {
        drop((self.input, self.is_open));
        self.copier.join().unwrap_or_else(|_| Err(io::Error::other("a relay failed")))
    }
}

/// A file that is still being written.
struct Tail {
    file: File,
    closing: Receiver<()>,
}

impl Read for Tail {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const INTERVAL: Duration = Duration::from_millis(20);
        loop {
            match self.file.read(buffer)? {
                0 if self.closing.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) => {}
                0 => return self.file.read(buffer),
                count => return Ok(count),
            }
        }
    }
}
