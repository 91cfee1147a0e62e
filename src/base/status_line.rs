//! A line at the foot of the terminal, while a command of the user's may be writing above it.
//!
//! The rest of the window scrolls without it, so neither overwrites the other.

use std::io::{self, Write};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use rustix::process::getpgrp;
use rustix::termios::tcgetpgrp;

use super::terminal::{self, Paint, Size, elide};

const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";

/// It has a thread of its own, as a terminal may make a writer wait. The line goes when it is dropped.
pub struct StatusLine(Option<(SyncSender<String>, JoinHandle<()>)>);

impl StatusLine {
    /// `None` unless a person reads standard error.
    pub fn start() -> Option<StatusLine> {
        terminal::stderr().filter(|_| log::log_enabled!(log::Level::Info))?;
        let (sender, texts) = sync_channel::<String>(1);
        let draw = move || {
            let mut row = None;
            texts.iter().for_each(|text| row = draw(&text, row));
            row.into_iter().for_each(release);
        };
        Some(StatusLine(Some((sender, std::thread::Builder::new().spawn(draw).ok()?))))
    }

    /// Never waits.
    pub fn show(&self, text: String) {
        self.0.iter().for_each(|(sender, _)| _ = sender.try_send(text.clone()));
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

/// Returns the row that is now ours. `reserved` is the one that was.
fn draw(text: &str, reserved: Option<u16>) -> Option<u16> {
    let size = terminal::stderr().filter(|size| size.rows > 2 && is_ours());
    if reserved != size.map(|size| size.rows) {
        reserved.into_iter().for_each(release);
    }
    let Size { columns, rows } = size?;
    // Down and up again, which scrolls only if the cursor is on the last row.
    let make_room = if reserved == Some(rows) { "" } else { "\x1bD\x1bM" };
    let text = elide(text, usize::from(columns).saturating_sub(1));
    let (above, text) = (rows - 1, Paint::Bold.apply(&text));
    send(&format!(
        "{make_room}{SAVE_CURSOR}\x1b[1;{above}r\x1b[{rows}H\x1b[2K{text}{RESTORE_CURSOR}"
    ));
    Some(rows)
}

fn release(row: u16) {
    send(&format!("{SAVE_CURSOR}\x1b[r\x1b[{row}H\x1b[2K{RESTORE_CURSOR}"));
}

/// In one piece, so that the command's output cannot split it.
fn send(sequences: &str) {
    let _ = io::stderr().write_all(sequences.as_bytes());
}

/// False for a job in the background, and while a program such as an editor has the whole screen.
fn is_ours() -> bool {
    // SAFETY: zeros are a valid `termios`, which the call fills.
    let reads_lines = unsafe {
        let mut modes = std::mem::zeroed();
        libc::tcgetattr(libc::STDERR_FILENO, &mut modes) == 0 && modes.c_lflag & libc::ICANON != 0
    };
    reads_lines && tcgetpgrp(io::stderr()) == Ok(getpgrp())
}
