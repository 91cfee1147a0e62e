//! The keyboard and mouse of a Unix terminal.
//!
//! crossterm's raw mode would keep Ctrl-C from the command that is being profiled, and its reader
//! of keys spins once the terminal has hung up.

use std::io::{self, Write};
use std::time::Duration;

use libc::{STDIN_FILENO, termios};
use rustix::event::{PollFd, PollFlags, poll};

use super::key::Key;

/// Standard input, by its earlier settings.
#[derive(Clone, Copy)]
pub struct Keyboard(termios);

impl Keyboard {
    /// Not through rustix, which asks by an ioctl that Android's policy denies.
    pub fn open() -> Option<Keyboard> {
        // SAFETY: zeros are a valid `termios`, which the call fills.
        unsafe {
            let mut saved = std::mem::zeroed();
            (libc::tcgetattr(STDIN_FILENO, &mut saved) == 0).then_some(Keyboard(saved))
        }
    }

    pub fn capture(self) {
        let Keyboard(mut settings) = self;
        settings.c_lflag &= !(libc::ICANON | libc::ECHO);
        (settings.c_cc[libc::VMIN], settings.c_cc[libc::VTIME]) = (1, 0);
        // Ctrl-Z comes as a key, so that we can tidy up before stopping.
        settings.c_cc[libc::VSUSP] = libc::_POSIX_VDISABLE;
        // Buttons and the wheel, without every movement.
        configure(&settings, "\x1b[?1000h\x1b[?1006h");
    }

    pub fn restore(self) {
        configure(&self.0, "\x1b[?1006l\x1b[?1000l");
    }

    pub fn keys(self, timeout: Duration) -> Option<Vec<Key>> {
        let (input, mut typed) = (rustix::stdio::stdin(), Vec::new());
        let mut wait = timeout.try_into().ok()?;
        while poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&wait)) == Ok(1) {
            let mut bytes = [0; 256];
            let len = rustix::io::read(input, &mut bytes).ok().filter(|&len| len > 0)?;
            typed.extend(&bytes[..len]);
            // A full buffer may end within a sequence.
            if len < bytes.len() {
                break;
            }
            wait = Default::default();
        }
        Some(parse(&String::from_utf8_lossy(&typed)))
    }
}

fn configure(settings: &termios, mouse_mode: &str) {
    // SAFETY: the call reads one `termios`.
    unsafe { libc::tcsetattr(STDIN_FILENO, libc::TCSANOW, settings) };
    let _ = io::stdout().write_all(mouse_mode.as_bytes());
}

fn parse(mut typed: &str) -> Vec<Key> {
    let mut keys = Vec::new();
    while let Some(first) = typed.chars().next() {
        typed = &typed[first.len_utf8()..];
        keys.extend(match first {
            '\x1b' if typed.starts_with(['[', 'O']) => {
                let last = typed[1..].find(|c| ('@'..='~').contains(&c));
                let sequence;
                (sequence, typed) = typed.split_at(last.map_or(typed.len(), |at| at + 2));
                parse_sequence(&sequence[1..])
            }
            '\x1b' => Some(Key::Escape),
            '\r' | '\n' => Some(Key::Enter),
            '\t' => Some(Key::Tab),
            '\x08' | '\x7f' => Some(Key::Backspace),
            '\x1a' => Some(Key::Suspend),
            c => (!c.is_control()).then_some(Key::Char(c)),
        });
    }
    keys
}

fn parse_sequence(sequence: &str) -> Option<Key> {
    Some(match sequence {
        "A" => Key::Up,
        "B" => Key::Down,
        "C" => Key::Right,
        "D" => Key::Left,
        "H" | "1~" | "7~" => Key::Home,
        "F" | "4~" | "8~" => Key::End,
        "5~" => Key::PageUp,
        "6~" => Key::PageDown,
        "Z" => Key::BackTab,
        _ => {
            let press = sequence.strip_prefix('<')?.strip_suffix('M')?;
            let mut numbers = press.split(';').map(|number| number.parse::<u16>().ok());
            match [numbers.next()??, numbers.next()??, numbers.next()??] {
                [0, column, row] => Key::Click(column.checked_sub(1)?, row.checked_sub(1)?),
                [2, ..] => Key::Escape,
                [64, ..] => Key::WheelUp,
                [65, ..] => Key::WheelDown,
                _ => return None,
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::Key::*;
    use super::parse;

    #[test]
    fn sequences_become_one_key_or_none() {
        let keys = parse("a\x1b[A\x1bOB\x1b[1;5C\x1b[6~\r\x1b");
        assert_eq!(keys, [Char('a'), Up, Down, PageDown, Enter, Escape]);
        let mouse = parse("\x1b[<0;12;3M\x1b[<0;12;3m\x1b[<65;1;1M\x1b[<0;0;0M\x1b[<0;é");
        assert_eq!(mouse, [Click(11, 2), WheelDown]);
    }
}
