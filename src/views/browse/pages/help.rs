//! Every key, and the messages so far.

use ratatui_core::layout::Rect;

use crate::base::screen::Key;
use crate::base::{logger, terminal};
use crate::views::browse::canvas::{self, BOLD, CYAN, Canvas, PLAIN};
use crate::views::browse::cursor::Cursor;
use crate::views::browse::page::{Context, Hint, Page, Reply};

const KEYS: [(&str, &str); 18] = [
    ("1 to 8, Tab", "another page"),
    ("Arrows, hjkl", "move; also PgUp, PgDn, Home, End, g, G and the wheel"),
    ("Enter", "open or narrow to the selection, as does a click on it"),
    ("Esc", "back: out of a search, a function or a narrowing"),
    ("f", "the function's callers and callees"),
    ("a", "its source, and then its assembly"),
    ("d", "narrow to its library"),
    ("T", "narrow to a stretch of time"),
    ("/, n", "search; go to the next match"),
    ("c", "order by self or by total"),
    ("s", "group rows another way"),
    ("E, C", "in a tree: unfold the hottest path; fold all"),
    ("e", "the next event, or heap metric"),
    ("%", "shares or amounts"),
    ("K, U", "leave out the samples in the kernel, or in user space"),
    ("A", "hide or show ART's frames around Java methods"),
    ("Space", "in top: hold the samples"),
    ("q", "quit"),
];

#[derive(Default)]
pub struct Help {
    lines: Vec<(&'static str, String)>,
    cursor: Cursor,
}

impl Page for Help {
    fn refresh(&mut self, _: &mut Context) {}

    fn draw(&mut self, _: &Context, canvas: &mut Canvas, area: Rect) {
        const INDENT: u16 = 15;
        self.lines.clear();
        for message in logger::held() {
            let lines = terminal::wrap(&message, area.width.saturating_sub(INDENT).into());
            self.lines.extend(std::iter::once("Warning").chain(std::iter::repeat("")).zip(lines));
        }
        self.lines.extend(KEYS.map(|(keys, effect)| (keys, effect.to_owned())));
        let title = "Self is what a function spent itself. Total adds what it called.";
        canvas.put(&mut canvas::line(area, 0), title, BOLD);
        self.cursor.draw(canvas, area, self.lines.len(), &mut |canvas, mut line, index| {
            canvas.cell(&mut line, self.lines[index].0, INDENT, CYAN);
            canvas.put(&mut line, &self.lines[index].1, PLAIN);
        });
    }

    fn press(&mut self, key: Key, _: &mut Context) -> Reply {
        match self.cursor.press(key, self.lines.len()) {
            Some(Key::Char('?') | Key::Enter) => Reply::Pass(Key::Escape),
            key => key.map_or(Reply::Done, Reply::Pass),
        }
    }

    fn hints(&self) -> &'static [Hint] {
        &[]
    }
}
