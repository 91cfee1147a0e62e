//! The whole terminal as a screen to draw on, with keys read one by one.

mod key;
#[cfg_attr(windows, path = "windows.rs")]
#[cfg_attr(unix, path = "unix.rs")]
mod keyboard;

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use crossterm::cursor::{Hide, MoveTo, Show};
use crossterm::style::{self, Attribute, SetAttribute, SetBackgroundColor, SetForegroundColor};
use crossterm::terminal::{
    Clear, ClearType, DisableLineWrap, EnableLineWrap, EnterAlternateScreen, LeaveAlternateScreen,
};
use crossterm::{execute, queue};
use ratatui_core::buffer::{Buffer, Cell};
use ratatui_core::layout::Rect;
use ratatui_core::style::{Color, Modifier};

use super::logger;
use super::terminal::{self, Size};
pub use key::Key;
use keyboard::Keyboard;

/// Puts the terminal back as it was when dropped, on a panic, and during Ctrl-Z. Catch the signals
/// that end a program first, so that they lead to the drop. Messages wait until then too.
pub struct Screen {
    /// Unless standard input is no terminal.
    keyboard: Option<Keyboard>,
    shown: Buffer,
    _messages: logger::Hold,
}

impl Screen {
    /// Takes over standard output, if it is a terminal that can be drawn on.
    pub fn open() -> Option<Screen> {
        if !io::stdout().is_terminal() || terminal::is_dumb() {
            return None;
        }
        let keyboard = Keyboard::open();
        // The binaries for phones abort on a panic, and so drop nothing.
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            leave(keyboard);
            report_panic(panic);
        }));
        enter(keyboard);
        Some(Screen { keyboard, shown: Buffer::default(), _messages: logger::hold() })
    }

    pub fn area(&self) -> Rect {
        let Size { columns, rows } = terminal::stdout().unwrap_or(Size { columns: 80, rows: 24 });
        Rect::new(0, 0, columns, rows)
    }

    pub fn was_resized(&self) -> bool {
        self.shown.area != self.area()
    }

    /// Is readable when there are keys.
    #[cfg(perf_events)]
    pub fn input(&self) -> Option<std::os::fd::BorrowedFd<'static>> {
        self.keyboard.map(|_| rustix::stdio::stdin())
    }

    /// The keys that are pressed within `timeout`, or `None` if the terminal is gone.
    pub fn keys(&mut self, timeout: Duration) -> Option<Vec<Key>> {
        let Some(keyboard) = self.keyboard else { return Some(Vec::new()) };
        let keys = keyboard.keys(timeout)?;
        #[cfg(unix)]
        if keys.contains(&Key::Suspend) {
            leave(self.keyboard);
            // Like the terminal itself, stop the whole job.
            let _ = rustix::process::kill_current_process_group(rustix::process::Signal::TSTP);
            enter(self.keyboard);
            self.shown = Buffer::default();
        }
        Some(keys)
    }

    /// Replaces the screen with as much of `text` as fits.
    #[cfg(perf_events)]
    pub fn draw_text(&mut self, text: &[u8]) -> io::Result<()> {
        let mut buffer = Buffer::empty(self.area());
        for (y, line) in (0..buffer.area.height).zip(super::text::harmless(text).lines()) {
            buffer.set_string(0, y, line, ratatui_core::style::Style::new());
        }
        self.draw(buffer)
    }

    /// Sends the cells that differ from those on the screen.
    pub fn draw(&mut self, next: Buffer) -> io::Result<()> {
        let mut out = Vec::new();
        if self.shown.area != next.area {
            self.shown = Buffer::empty(next.area);
            queue!(out, Clear(ClearType::All))?;
        }
        // A line of progress may have been there, and have cleared it.
        let last = next.area.height - 1;
        queue!(out, MoveTo(0, last), Clear(ClearType::CurrentLine))?;
        (0..next.area.width).for_each(|x| self.shown[(x, last)].reset());
        let (mut cursor, mut style) = (None, None);
        for (x, y, cell) in self.shown.diff_iter(&next) {
            if cursor.replace((x + 1, y)) != Some((x, y)) {
                queue!(out, MoveTo(x, y))?;
            }
            if style.replace(cell.style()) != Some(cell.style()) {
                set_style(cell, &mut out)?;
            }
            out.extend(cell.symbol().as_bytes());
        }
        // A line of progress appears where the cursor is.
        queue!(out, SetAttribute(Attribute::Reset), MoveTo(0, last))?;
        self.shown = next;
        io::stdout().write_all(&out).and_then(|()| io::stdout().flush())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        leave(self.keyboard);
    }
}

/// Every colour of ours is an indexed one.
fn set_style(cell: &Cell, out: &mut Vec<u8>) -> io::Result<()> {
    queue!(out, SetAttribute(Attribute::Reset))?;
    if let (Color::Indexed(index), true) = (cell.fg, terminal::has_colour()) {
        queue!(out, SetForegroundColor(style::Color::AnsiValue(index)))?;
    }
    if let (Color::Indexed(index), true) = (cell.bg, terminal::has_colour()) {
        queue!(out, SetBackgroundColor(style::Color::AnsiValue(index)))?;
    }
    let attributes = [
        (Modifier::BOLD, Attribute::Bold),
        (Modifier::DIM, Attribute::Dim),
        (Modifier::UNDERLINED, Attribute::Underlined),
        (Modifier::REVERSED, Attribute::Reverse),
    ];
    let mut wanted = attributes.into_iter().filter(|it| cell.modifier.contains(it.0));
    wanted.try_for_each(|(_, attribute)| queue!(out, SetAttribute(attribute)))
}

/// This fails only if the terminal is gone, as does [`leave`].
fn enter(keyboard: Option<Keyboard>) {
    keyboard.inspect(|it| it.capture());
    let _ = execute!(io::stdout(), EnterAlternateScreen, Hide, DisableLineWrap);
}

fn leave(keyboard: Option<Keyboard>) {
    keyboard.inspect(|it| it.restore());
    let reset = SetAttribute(Attribute::Reset);
    let _ = execute!(io::stdout(), reset, EnableLineWrap, Show, LeaveAlternateScreen);
}
