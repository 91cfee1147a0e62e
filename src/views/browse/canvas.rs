//! Putting text on the screen, and the styles that pages share.

use ratatui_core::buffer::Buffer;
use ratatui_core::layout::Rect;
use ratatui_core::style::{Color, Style};

use crate::base::screen::Key;
use crate::base::terminal::elide;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dim();
pub const RED: Style = colour(1);
pub const GREEN: Style = colour(2);
pub const YELLOW: Style = colour(3);
pub const CYAN: Style = colour(6);
pub const MATCH: Style = Style::new().bold().underlined();
pub const SELECTED: Style = Style::new().reversed().not_dim().fg(Color::Reset);

const fn colour(index: u8) -> Style {
    Style::new().fg(Color::Indexed(index))
}

pub struct Canvas {
    pub buffer: Buffer,
    /// Where a click stands for a key.
    pub buttons: Vec<(Rect, Key)>,
}

impl Canvas {
    /// Writes `text` from the left of `line` on, and leaves in `line` what is still free.
    pub fn put(&mut self, line: &mut Rect, text: &str, style: Style) -> Rect {
        *line = line.intersection(self.buffer.area);
        if line.is_empty() {
            return *line;
        }
        // A profiled program chooses its own names, and must not steer the terminal.
        let text = text.replace(char::is_control, "?");
        let (end, _) = self.buffer.set_stringn(line.x, line.y, text, line.width.into(), style);
        split(line, end - line.x)
    }

    /// Like [`Canvas::put`], for a column of `width`.
    pub fn cell(&mut self, line: &mut Rect, text: &str, width: u16, style: Style) {
        let mut cell = split(line, width);
        let text = elide(text, cell.width.into());
        self.put(&mut cell, &text, style);
    }

    pub fn button(&mut self, line: &mut Rect, text: &str, style: Style, key: Key) {
        let area = self.put(line, text, style);
        self.buttons.push((area, key));
    }

    /// A bar that fills `part` of `width` columns.
    pub fn bar(&mut self, line: &mut Rect, part: f64, width: u16, style: Style) {
        // Not blocks: in the selected line's reverse video, the space beside them would look like the bar.
        let halves = (part.clamp(0.0, 1.0) * f64::from(width) * 2.0).round() as usize;
        self.cell(line, &("━".repeat(halves / 2) + &"╸".repeat(halves % 2)), width, style);
    }
}

/// Takes up to `width` columns off the left of `line`.
pub fn split(line: &mut Rect, width: u16) -> Rect {
    let taken = Rect { width: width.min(line.width), ..*line };
    (line.x, line.width) = (taken.right(), line.width - taken.width);
    taken
}

/// The line of `area` at `index`.
pub fn line(area: Rect, index: u16) -> Rect {
    Rect { y: area.y.saturating_add(index), height: 1, ..area }.intersection(area)
}
