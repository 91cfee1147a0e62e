//! What surrounds every page: the heading and the tabs, the selection in full, and the keys.

use ratatui_core::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::calls::NEW;
use super::canvas::{self, BOLD, CYAN, Canvas, DIM, PLAIN, SELECTED, YELLOW};
use super::page::{Context, Hint};
use crate::base::screen::Key;
use crate::base::terminal::elide;
use crate::base::text::with_commas;
use crate::views::export::flamegraph::amount;

pub struct Chrome<'a> {
    pub title: &'a str,
    pub tabs: &'a [&'static str],
    pub tab: usize,
    /// In brackets after the heading.
    pub states: Vec<String>,
    pub selection: String,
    /// Takes the selection's place.
    pub notice: Option<&'a str>,
    /// Takes the place of the keys.
    pub prompt: Option<String>,
    /// Those that do not fit are left out.
    pub hints: Vec<Hint>,
    pub can_go_back: bool,
}

impl Chrome<'_> {
    /// What is left for the page.
    pub fn body(area: Rect) -> Rect {
        Rect { y: 2, height: area.height.saturating_sub(4), ..area }
    }

    pub fn draw(&self, context: &Context, canvas: &mut Canvas) {
        let area = canvas.buffer.area;
        let line = |index| canvas::line(area, index);
        self.draw_heading(context, canvas, line(0));
        let mut tabs = line(1);
        for ((index, name), digit) in self.tabs.iter().enumerate().zip('1'..) {
            let style = if index == self.tab { SELECTED.bold() } else { PLAIN };
            canvas.button(
                &mut tabs,
                &digit.to_string(),
                if index == self.tab { style } else { CYAN.bold() },
                Key::Char(digit),
            );
            canvas.button(&mut tabs, &format!(" {name}"), style, Key::Char(digit));
            canvas::split(&mut tabs, if area.width < 90 { 1 } else { 2 });
        }
        let Some(last) = area.height.checked_sub(1).filter(|&last| last >= 3) else { return };
        match self.notice {
            Some(notice) => _ = canvas.put(&mut line(last - 1), notice, YELLOW.bold()),
            None => canvas.cell(&mut line(last - 1), &self.selection, u16::MAX, CYAN),
        }
        match &self.prompt {
            Some(prompt) => canvas.cell(&mut line(last), prompt, u16::MAX, BOLD),
            None => self.draw_hints(canvas, line(last)),
        }
    }

    fn draw_heading(&self, context: &Context, canvas: &mut Canvas, mut line: Rect) {
        let Context { samples, scope, calls, .. } = context;
        let whole = calls.whole[NEW];
        let mut event = samples.events[scope.event].name.clone();
        if samples.events.len() > 1 {
            event += &format!(" ({}/{})", scope.event + 1, samples.events.len());
        }
        let mut sums = match &calls.pair {
            Some(pair) => format!("  {}", pair.describe()),
            None => format!(
                "  {} samples  {}",
                with_commas(whole.samples),
                amount(whole.weight, calls.unit)
            ),
        };
        let narrowings = scope.in_effect().map(|it| format!(" › {}", it.describe()));
        let states =
            String::from_iter(narrowings.chain(self.states.iter().map(|it| format!(" [{it}]"))));
        // What the figures are of matters more than their sum or the file's name.
        let room = usize::from(line.width).saturating_sub(event.width() + states.width() + 2);
        if room < sums.width() {
            sums.clear();
        }
        let title = elide(self.title, room - sums.width());
        canvas.put(&mut line, &format!("{title}  "), BOLD);
        canvas.button(&mut line, &event, CYAN.bold(), Key::Char('e'));
        canvas.put(&mut line, &sums, PLAIN);
        canvas.button(&mut line, &states, YELLOW.bold(), Key::Escape);
    }

    fn draw_hints(&self, canvas: &mut Canvas, mut line: Rect) {
        let back = self.can_go_back.then_some(("Esc", Key::Escape, "back"));
        let last = Vec::from_iter(
            back.into_iter().chain([("?", Key::Char('?'), "help"), ("q", Key::Char('q'), "quit")]),
        );
        let width = |(keys, _, effect): &Hint| keys.width() + effect.len() + 3;
        let mut used = last.iter().map(width).sum::<usize>() - 2;
        let room = usize::from(line.width);
        let fits = |hint: &&Hint| {
            used += width(hint);
            used <= room
        };
        for &(keys, key, effect) in self.hints.iter().take_while(fits).chain(&last) {
            canvas.button(&mut line, keys, BOLD, key);
            canvas.button(&mut line, &format!(" {effect}"), DIM, key);
            canvas::split(&mut line, 2);
        }
    }
}
