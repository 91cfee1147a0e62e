//! The selected line of a list that scrolls.

use ratatui_core::layout::{Position, Rect};

use super::canvas::{self, Canvas, DIM, SELECTED};
use crate::base::screen::Key;

#[derive(Default)]
pub struct Cursor {
    pub index: usize,
    /// The first line on the screen.
    top: usize,
    /// Where the list was drawn, below its titles.
    area: Rect,
}

impl Cursor {
    /// Moves within `len` lines. Gives back a key that is no movement, and Enter for a click on the
    /// selected line.
    pub fn press(&mut self, key: Key, len: usize) -> Option<Key> {
        let (index, page) = (self.index, usize::from(self.area.height).max(2) - 1);
        self.index = match key {
            Key::Up => index.saturating_sub(1),
            Key::Down => index + 1,
            Key::Home => 0,
            Key::End => len,
            Key::PageUp | Key::PageDown | Key::WheelUp | Key::WheelDown => {
                let step =
                    if matches!(key, Key::PageUp | Key::PageDown) { page as isize } else { 3 };
                let step = if matches!(key, Key::PageUp | Key::WheelUp) { -step } else { step };
                self.top = self.top.saturating_add_signed(step);
                index.saturating_add_signed(step)
            }
            Key::Click(x, y) if self.area.contains(Position { x, y }) => {
                match self.top + usize::from(y - self.area.y) {
                    clicked if clicked == index => return Some(Key::Enter),
                    clicked if clicked < len => clicked,
                    _ => index,
                }
            }
            _ => return Some(key),
        }
        .min(len.saturating_sub(1));
        None
    }

    /// Selects a line that may be far away, with some of what is above it in view.
    pub fn jump(&mut self, index: usize) {
        if !(self.top..self.top + usize::from(self.area.height)).contains(&index) {
            self.top = index.saturating_sub(6);
        }
        self.index = index;
    }

    /// Calls `draw` with each line that is in view. The first line of `area` is left for titles.
    pub fn draw(
        &mut self,
        canvas: &mut Canvas,
        area: Rect,
        len: usize,
        draw: &mut dyn FnMut(&mut Canvas, Rect, usize),
    ) {
        self.area = Rect { y: area.y + 1, height: area.height.saturating_sub(1), ..area };
        let height = usize::from(self.area.height).max(1);
        self.index = self.index.min(len.saturating_sub(1));
        self.top = self.top.min(len.saturating_sub(height));
        self.top = self.top.clamp(self.index.saturating_sub(height - 1), self.index);
        for (row, index) in (0..self.area.height).zip(self.top..len) {
            let line = canvas::line(self.area, row);
            draw(canvas, line, index);
            if index == self.index {
                canvas.buffer.set_style(line, SELECTED);
            }
        }
        if len == 0 {
            canvas.put(&mut canvas::line(self.area, 1), "  Nothing to show.", DIM);
        }
    }
}
