//! The whole terminal as a screen to draw on, with keys read one by one.
//!
//! crossterm only draws. Its raw mode would keep Ctrl-C from the command that is being profiled, and
//! its reader of keys spins once the terminal has hung up.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use bstr::BString;
use crossterm::cursor::{Hide, MoveTo, Show};
use crossterm::style::{Attribute, Print, SetAttribute};
use crossterm::terminal::{
    Clear, ClearType, DisableLineWrap, EnableLineWrap, EnterAlternateScreen, LeaveAlternateScreen,
};
use crossterm::{execute, queue};
use libc::{STDIN_FILENO, termios};
use rustix::process::{Signal, kill_current_process_group};

use super::wait_readable;
use crate::base::text;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Char(char),
    Up,
    Down,
    PageUp,
    PageDown,
    Enter,
    Backspace,
    Escape,
    /// Ctrl-Z. Once [`Terminal::keys`] gives it we are back, with an empty screen.
    Suspend,
}

/// Puts the terminal back as it was when dropped, on a panic, and during Ctrl-Z. Install
/// [`Signals`](super::Signals) first, so that a signal leads to the drop.
pub struct Terminal {
    /// Unbuffered standard input and its earlier settings, if that is a terminal too.
    keyboard: Option<(File, termios)>,
}

impl Terminal {
    /// Takes over standard output, if it is a terminal that can be drawn on.
    pub fn open() -> Option<Terminal> {
        if !io::stdout().is_terminal() || std::env::var_os("TERM").is_some_and(|it| it == "dumb") {
            return None;
        }
        // SAFETY: zeros are a valid `termios`, which the call fills.
        let saved = unsafe {
            let mut saved = std::mem::zeroed();
            (libc::tcgetattr(STDIN_FILENO, &mut saved) == 0).then_some(saved)
        };
        let input = io::stdin().as_fd().try_clone_to_owned().ok().map(File::from);
        // The binaries for phones abort on a panic, and so drop nothing.
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            leave(saved.as_ref());
            report_panic(panic);
        }));
        let terminal = Terminal { keyboard: input.zip(saved) };
        terminal.enter();
        Some(terminal)
    }

    fn enter(&self) {
        let key_by_key = self.keyboard.as_ref().map(|&(_, mut settings)| {
            settings.c_lflag &= !(libc::ICANON | libc::ECHO);
            (settings.c_cc[libc::VMIN], settings.c_cc[libc::VTIME]) = (1, 0);
            // Ctrl-Z comes as a key, so that we can tidy up before stopping.
            settings.c_cc[libc::VSUSP] = 0;
            settings
        });
        configure(key_by_key.as_ref());
        let _ = execute!(io::stdout(), EnterAlternateScreen, Hide, DisableLineWrap);
    }

    /// The columns and rows.
    pub fn size(&self) -> (usize, usize) {
        let size = rustix::termios::tcgetwinsize(io::stdout()).map(|it| (it.ws_col, it.ws_row));
        let (columns, rows) = size.unwrap_or_default();
        let or = |known: u16, usual| if known == 0 { usual } else { usize::from(known) };
        (or(columns, 80), or(rows, 24))
    }

    /// Is readable when there are keys.
    pub fn input(&self) -> Option<BorrowedFd<'_>> {
        self.keyboard.as_ref().map(|(input, _)| input.as_fd())
    }

    /// The keys that have been pressed, without waiting, or `None` if the terminal is gone.
    pub fn keys(&self) -> Option<Vec<Key>> {
        let Some((input, _)) = &self.keyboard else { return Some(Vec::new()) };
        if !wait_readable(&[input.as_fd()], Some(Duration::ZERO)).ok()?[0] {
            return Some(Vec::new());
        }
        let mut bytes = [0; 256];
        let len = (&*input).read(&mut bytes).ok().filter(|&len| len > 0)?;
        let keys = parse_keys(&String::from_utf8_lossy(&bytes[..len]));
        if keys.contains(&Key::Suspend) {
            leave(self.keyboard.as_ref().map(|(_, saved)| saved));
            // Like the terminal itself, stop the whole job.
            let _ = kill_current_process_group(Signal::TSTP);
            self.enter();
        }
        Some(keys)
    }

    /// Replaces the screen with as much of `lines` as fits, with one of them in reverse video.
    pub fn draw(&self, lines: &[BString], marked: Option<usize>) -> io::Result<()> {
        let (width, height) = self.size();
        let mut screen = Vec::new();
        for row in 0..height {
            let video = if marked == Some(row) { Attribute::Reverse } else { Attribute::Reset };
            queue!(screen, MoveTo(0, row as u16), SetAttribute(Attribute::Reset))?;
            // A profiled program chooses its own names, and must not steer the terminal.
            let line = lines.get(row).map(|it| text::harmless(it).replace(['\n', '\t'], "?"));
            let line = String::from_iter(line.unwrap_or_default().chars().take(width));
            queue!(screen, Clear(ClearType::UntilNewLine), SetAttribute(video), Print(line))?;
        }
        io::stdout().write_all(&screen).and_then(|()| io::stdout().flush())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        leave(self.keyboard.as_ref().map(|(_, saved)| saved));
    }
}

/// This fails only if the terminal is gone.
fn leave(saved: Option<&termios>) {
    configure(saved);
    let _ = execute!(
        io::stdout(),
        SetAttribute(Attribute::Reset),
        EnableLineWrap,
        Show,
        LeaveAlternateScreen
    );
}

/// Not through rustix, which asks by an ioctl that Android's policy denies.
fn configure(settings: Option<&termios>) {
    if let Some(settings) = settings {
        // SAFETY: the call reads one `termios`.
        unsafe { libc::tcsetattr(STDIN_FILENO, libc::TCSANOW, settings) };
    }
}

fn parse_keys(typed: &str) -> Vec<Key> {
    let (mut keys, mut rest) = (Vec::new(), typed.chars().peekable());
    while let Some(c) = rest.next() {
        keys.push(match c {
            '\x1b' if rest.next_if(|&c| c == '[' || c == 'O').is_some() => {
                let first = rest.peek().copied();
                match (first, rest.find(|c| ('@'..='~').contains(c))) {
                    (_, Some('A')) => Key::Up,
                    (_, Some('B')) => Key::Down,
                    (Some('5'), Some('~')) => Key::PageUp,
                    (Some('6'), Some('~')) => Key::PageDown,
                    _ => continue,
                }
            }
            '\x1b' => Key::Escape,
            '\r' | '\n' => Key::Enter,
            '\x08' | '\x7f' => Key::Backspace,
            '\x1a' => Key::Suspend,
            c => Key::Char(c),
        });
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::Key::*;

    #[test]
    fn sequences_become_one_key_or_none() {
        let keys = super::parse_keys("a\x1b[A\x1bOB\x1b[1;5C\x1b[6~\r\x1b");
        assert_eq!(keys, [Char('a'), Up, Down, PageDown, Enter, Escape]);
    }
}
