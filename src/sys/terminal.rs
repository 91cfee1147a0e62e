//! The whole terminal as a screen to draw on, with keys read one by one.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use libc::{STDIN_FILENO, STDOUT_FILENO, termios};

use super::wait_readable;
use crate::text;

/// The alternate screen, with no cursor and no wrapping; and back.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l";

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
            switch(saved.as_ref(), LEAVE);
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
        switch(key_by_key.as_ref(), ENTER);
    }

    fn leave(&self) {
        switch(self.keyboard.as_ref().map(|(_, saved)| saved), LEAVE);
    }

    /// The columns and rows.
    pub fn size(&self) -> (usize, usize) {
        let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the kernel writes one `winsize`.
        unsafe { libc::ioctl(STDOUT_FILENO, libc::TIOCGWINSZ, &mut size) };
        let or = |known: u16, usual| if known == 0 { usual } else { usize::from(known) };
        (or(size.ws_col, 80), or(size.ws_row, 24))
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
            self.leave();
            // SAFETY: it takes no pointer. Like the terminal itself, it stops the whole job.
            unsafe { libc::kill(0, libc::SIGTSTP) };
            self.enter();
        }
        Some(keys)
    }

    /// Replaces the screen with as much of `lines` as fits, with one of them in reverse video.
    pub fn draw(&self, lines: &[String], marked: Option<usize>) -> io::Result<()> {
        let (width, height) = self.size();
        let mut screen = String::new();
        for row in 0..height {
            let video = if marked == Some(row) { 7 } else { 0 };
            screen += &format!("\x1b[{};1H\x1b[0m\x1b[K\x1b[{video}m", row + 1);
            // A profiled program chooses its own names, and must not steer the terminal.
            let harmless = |c: char| if c.is_control() || text::is_raw_byte(c) { '?' } else { c };
            screen.extend(lines.get(row).map_or("", |line| line).chars().take(width).map(harmless));
        }
        send(&screen)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.leave();
    }
}

fn send(text: &str) -> io::Result<()> {
    let mut out = io::stdout();
    out.write_all(text.as_bytes()).and_then(|()| out.flush())
}

/// This fails only if the terminal is gone.
fn switch(settings: Option<&termios>, sequence: &str) {
    if let Some(settings) = settings {
        // SAFETY: the call reads one `termios`.
        unsafe { libc::tcsetattr(STDIN_FILENO, libc::TCSANOW, settings) };
    }
    let _ = send(sequence);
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
