//! A line that shows that long work is getting on. Only a terminal ever sees it.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const QUIET_TIME: Duration = Duration::from_secs(1);
const REDRAW_TIME: Duration = Duration::from_millis(200);
const CLEAR_LINE: &str = "\x1b[K";

/// Counts steps of work, and clears its line when dropped. The default one never shows.
#[derive(Default)]
pub struct Progress {
    steps: Arc<AtomicU64>,
    /// A thread draws, so that the line also appears during one long step.
    painter: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    /// After a second, starts to show `task: 12 units, 1 s`.
    pub fn start(task: String, units: &'static str) -> Progress {
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        if is_dumb || !io::stderr().is_terminal() || !log::log_enabled!(log::Level::Info) {
            return Progress::default();
        }
        let steps = Arc::new(AtomicU64::new(0));
        let (stop, stopped) = mpsc::channel();
        let (count, start) = (steps.clone(), Instant::now());
        let paint = move || {
            let mut wait = QUIET_TIME;
            while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                let (count, seconds) = (count.load(Relaxed), start.elapsed().as_secs());
                // With the cursor left at the start, a log line simply replaces this one.
                draw(&format!("{task}: {count} {units}, {seconds} s{CLEAR_LINE}\r"));
                wait = REDRAW_TIME;
            }
            if wait == REDRAW_TIME {
                draw(CLEAR_LINE);
            }
        };
        let painter = thread::Builder::new().spawn(paint).ok().map(|thread| (stop, thread));
        Progress { steps, painter }
    }

    #[inline]
    pub fn step(&mut self) {
        self.steps.store(self.steps.load(Relaxed) + 1, Relaxed);
    }
}

fn draw(text: &str) {
    // The work is not worth failing for the sake of this line.
    let _ = io::stderr().write_all(text.as_bytes());
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.painter.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
