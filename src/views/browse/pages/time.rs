//! The weight in each slice of the recording's time, to narrow to.

use std::ops::{Range, RangeInclusive};

use ratatui_core::layout::Rect;

use crate::base::intern::Memo;
use crate::base::screen::Key;
use crate::profile::Sum;
use crate::views::browse::calls::Cost;
use crate::views::browse::canvas::{self, BOLD, CYAN, Canvas, PLAIN, YELLOW};
use crate::views::browse::cursor::Cursor;
use crate::views::browse::figures::{Figures, Measure};
use crate::views::browse::page::{Context, Hint, Page, Reply};
use crate::views::browse::scope::{Narrowing, seconds};

/// About what a screen has.
const MOST_LINES: u64 = 25;

#[derive(Default)]
pub struct Time {
    origin: u64,
    slice: u64,
    weights: Vec<u64>,
    cursor: Cursor,
    /// The other end of the stretch that is being chosen.
    mark: Option<usize>,
}

impl Time {
    fn chosen(&self) -> RangeInclusive<usize> {
        let (index, mark) = (self.cursor.index, self.mark.unwrap_or(self.cursor.index));
        index.min(mark)..=index.max(mark)
    }

    fn start_of(&self, index: usize) -> u64 {
        self.origin.saturating_add(self.slice.saturating_mul(index as u64))
    }

    fn stretch(&self) -> Range<u64> {
        self.start_of(*self.chosen().start())..self.start_of(self.chosen().end() + 1)
    }
}

impl Page for Time {
    fn refresh(&mut self, Context { samples, scope, .. }: &mut Context) {
        let Some(timeline) = samples.timeline else { return };
        let last = timeline.weights.keys().map(|it| u64::from(it.2)).max().unwrap_or(0);
        let step =
            [1, 2, 5, 10, 20].into_iter().find(|step| last / step < MOST_LINES).unwrap_or(50);
        (self.origin, self.slice) = (timeline.origin, timeline.slice.saturating_mul(step));
        (self.weights, self.mark) = (vec![0; (last / step) as usize + 1], None);
        let mut verdicts = Memo::default();
        for (&(event, thread, index), &weight) in &timeline.weights {
            if event == samples.events[scope.event].id
                && *verdicts.get(thread, || scope.admits_thread(&samples.tables()[thread]))
            {
                let sum = &mut self.weights[usize::from(index) / step as usize];
                *sum = sum.saturating_add(weight);
            }
        }
    }

    fn draw(&mut self, context: &Context, canvas: &mut Canvas, area: Rect) {
        let mut titles = canvas::line(area, 0);
        let figures = context.figures(context.calls, Measure::Total);
        let whole = self.weights.iter().copied().fold(0, u64::saturating_add);
        let figures =
            Figures { pair: None, whole, main: Measure::Total, shows_both: false, ..figures };
        canvas.put(&mut titles, " Seconds ", BOLD);
        figures.titles(canvas, &mut titles, false);
        if context.scope.hide_kernel || context.scope.hide_user {
            canvas.put(&mut titles, "of both the kernel and user space", BOLD);
        }
        let most = self.weights.iter().copied().fold(1, u64::max) as f64;
        let (chosen, decimals) = (self.chosen(), if self.slice < 1_000_000 { 4 } else { 3 });
        let starts = Vec::from_iter((0..self.weights.len()).map(|it| seconds(self.start_of(it))));
        self.cursor.draw(canvas, area, starts.len(), &mut |canvas, mut line, index| {
            let (weight, is_marked) =
                (self.weights[index], self.mark.is_some() && chosen.contains(&index));
            let mark = if is_marked { '*' } else { ' ' };
            canvas.put(&mut line, &format!("{:8.decimals$}{mark}", starts[index]), PLAIN);
            let sides = [Sum::default(), Sum { samples: 1, weight, squares: 0.0 }];
            figures.draw(canvas, &mut line, &Cost { own: sides, total: sides });
            let width = line.width.saturating_sub(1);
            canvas.bar(
                &mut line,
                weight as f64 / most,
                width,
                if is_marked { YELLOW } else { CYAN },
            );
        });
    }

    fn press(&mut self, key: Key, _: &mut Context) -> Reply {
        match self.cursor.press(key, self.weights.len()) {
            Some(Key::Enter) if !self.weights.is_empty() => {
                return Reply::Narrow(Narrowing::Time(self.stretch()));
            }
            Some(Key::Char(' ')) => self.mark = self.mark.xor(Some(self.cursor.index)),
            Some(Key::Escape) if self.mark.is_some() => self.mark = None,
            Some(key) => return Reply::Pass(key),
            None => {}
        }
        Reply::Done
    }

    fn hints(&self) -> &'static [Hint] {
        &[
            ("Enter", Key::Enter, "narrow"),
            ("Space", Key::Char(' '), "mark one end"),
            ("T", Key::Char('T'), "type a range"),
        ]
    }

    fn describe(&self, _: &Context) -> String {
        Narrowing::Time(self.stretch()).describe()
    }
}
