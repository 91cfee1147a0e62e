//! The keyboard and mouse of a Windows console.

use std::io::{self, IsTerminal};
use std::time::Duration;

use crossterm::event::{
    self, DisableMouseCapture, EnableMouseCapture, Event, KeyCode, KeyEventKind, KeyModifiers,
    MouseButton, MouseEventKind,
};
use crossterm::{execute, terminal};

use super::key::Key;

#[derive(Clone, Copy)]
pub struct Keyboard;

impl Keyboard {
    pub fn open() -> Option<Keyboard> {
        io::stdin().is_terminal().then_some(Keyboard)
    }

    pub fn capture(self) {
        let _ = terminal::enable_raw_mode();
        let _ = execute!(io::stdout(), EnableMouseCapture);
    }

    pub fn restore(self) {
        let _ = execute!(io::stdout(), DisableMouseCapture);
        let _ = terminal::disable_raw_mode();
    }

    pub fn keys(self, timeout: Duration) -> Option<Vec<Key>> {
        if !event::poll(timeout).ok()? {
            return Some(Vec::new());
        }
        let key = match event::read().ok()? {
            Event::Key(key) if key.kind != KeyEventKind::Release => match key.code {
                KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return None,
                KeyCode::Char(c) => Some(Key::Char(c)),
                KeyCode::Up => Some(Key::Up),
                KeyCode::Down => Some(Key::Down),
                KeyCode::Left => Some(Key::Left),
                KeyCode::Right => Some(Key::Right),
                KeyCode::PageUp => Some(Key::PageUp),
                KeyCode::PageDown => Some(Key::PageDown),
                KeyCode::Home => Some(Key::Home),
                KeyCode::End => Some(Key::End),
                KeyCode::Tab => Some(Key::Tab),
                KeyCode::BackTab => Some(Key::BackTab),
                KeyCode::Enter => Some(Key::Enter),
                KeyCode::Backspace => Some(Key::Backspace),
                KeyCode::Esc => Some(Key::Escape),
                _ => None,
            },
            Event::Mouse(mouse) => match mouse.kind {
                MouseEventKind::Down(MouseButton::Left) => {
                    Some(Key::Click(mouse.column, mouse.row))
                }
                MouseEventKind::Down(MouseButton::Right) => Some(Key::Escape),
                MouseEventKind::ScrollUp => Some(Key::WheelUp),
                MouseEventKind::ScrollDown => Some(Key::WheelDown),
                _ => None,
            },
            _ => None,
        };
        Some(Vec::from_iter(key))
    }
}
