//! Functions, threads or libraries, by their cost.

use std::cmp::Reverse;
use std::rc::Rc;

use ratatui_core::layout::Rect;
use unicode_width::UnicodeWidthStr;

use crate::base::intern::Handle;
use crate::base::screen::Key as Press;
use crate::base::terminal::elide_function;
use crate::profile::Key::{self, Function, Library, Pid, Thread, Tid};
use crate::profile::RowId;
use crate::views::browse::calls::{self, Calls, NEW};
use crate::views::browse::canvas::{self, BOLD, CYAN, Canvas, DIM, PLAIN, split};
use crate::views::browse::cursor::Cursor;
use crate::views::browse::figures::Figures;
use crate::views::browse::page::{Context, Hint, Page, Reply, SEARCH, SOURCE};
use crate::views::browse::scope::Narrowing;

pub const FUNCTIONS: &[Key] = &[Library, Function];

/// What `s` steps through on the first page.
pub const SORTS: [&[Key]; 4] = [FUNCTIONS, &[Thread, Tid, Function], &[Library], &[Thread, Pid]];

const BAR: u16 = 10;

#[derive(Default)]
pub struct Table {
    /// The ways to set rows apart, of which the first is in use. With none, the settings say.
    sorts: Vec<&'static [Key]>,
    calls: Option<Rc<Calls>>,
    shown: Vec<RowId>,
    /// The keys in the order of their columns, each with the width that it would like.
    columns: Vec<(Key, u16)>,
    cursor: Cursor,
}

impl Table {
    pub fn sorted_by(sorts: &[&'static [Key]]) -> Table {
        Table { sorts: sorts.to_vec(), ..Table::default() }
    }

    fn selected(&self) -> Option<(&Calls, RowId)> {
        Some((self.calls.as_ref()?, *self.shown.get(self.cursor.index)?))
    }

    fn has_functions(&self) -> bool {
        self.columns.iter().any(|it| it.0 == Function)
    }

    fn figures<'a>(calls: &'a Calls, context: &Context) -> Figures<'a> {
        let mut figures = context.figures(calls, context.settings.order);
        // A thread calls no other.
        figures.shows_both &=
            !calls.keys.iter().all(|&key| key.is_of_thread() || key == Key::CommandLine);
        figures
    }
}

impl Page for Table {
    fn refresh(&mut self, context: &mut Context) {
        // The top of a live table stays in view, but a chosen row is followed.
        let followed = self.selected().filter(|_| self.cursor.index > 0);
        let followed = followed.map(|(calls, id)| calls.row(id).identity);
        let keys = self.sorts.first().copied().unwrap_or(&context.settings.keys);
        let calls = match keys == context.calls.keys {
            true => context.calls.clone(),
            false => Rc::new(Calls::new(context.samples, context.scope, keys)),
        };
        let (figures, search) = (Table::figures(&calls, context), &context.settings.search);
        let matches = calls.matches(search);
        let is_shown = |id: &RowId| {
            calls.row(*id).cost.total.iter().any(|sum| sum.samples > 0)
                && (search.is_empty() || matches[id.index()])
        };
        let rank = |id| (Reverse(figures.rank(&calls.row(id).cost)), id);
        let mut ranked = Vec::from_iter(calls.ids().filter(is_shown).map(rank));
        ranked.sort_unstable();
        self.shown = ranked.into_iter().map(|(_, id)| id).collect();

        let width = |key: Key| {
            let cells = self.shown.iter().take(100).map(|&id| calls.cell(id, key).width());
            cells.fold(title(key).len(), usize::max).min(1000) as u16
        };
        self.columns = keys.iter().map(|&key| (key, width(key))).collect();
        self.columns.sort_by_key(|it| it.0 != Function);
        let position = self.shown.iter().position(|&id| Some(calls.row(id).identity) == followed);
        self.cursor.jump(position.unwrap_or(0));
        self.calls = Some(calls);
    }

    fn draw(&mut self, context: &Context, canvas: &mut Canvas, area: Rect) {
        let Some(calls) = &self.calls else { return };
        let (figures, mut titles) = (Table::figures(calls, context), canvas::line(area, 0));
        figures.titles(canvas, &mut titles, true);
        let has_bars = area.width >= 100 && calls.pair.is_none();
        split(&mut titles, if has_bars { BAR + 1 } else { 0 });

        // The first column gets what the others leave, or a third.
        let mut columns = self.columns.clone();
        let spare =
            titles.width.saturating_sub(columns[0].1 + 2) / (columns.len() as u16 - 1).max(1);
        let most = spare.max(titles.width / if self.has_functions() { 3 } else { 2 });
        columns.iter_mut().skip(1).for_each(|it| it.1 = it.1.min(most));
        let others: u16 = columns.iter().skip(1).map(|it| it.1 + 2).fold(0, u16::saturating_add);
        columns[0].1 = columns[0].1.min(titles.width.saturating_sub(others).max(titles.width / 3));
        for &(key, width) in &columns {
            canvas.cell(&mut titles, title(key), width, BOLD);
            split(&mut titles, 2);
        }
        let weight = |id: RowId| figures.main.of(&calls.row(id).cost)[NEW].weight as f64;
        self.cursor.draw(canvas, area, self.shown.len(), &mut |canvas, mut line, index| {
            let id = self.shown[index];
            figures.draw(canvas, &mut line, &calls.row(id).cost);
            if has_bars {
                let part = weight(id) / weight(self.shown[0]).max(1.0);
                canvas.bar(&mut line, part, BAR, CYAN);
                split(&mut line, 1);
            }
            for (column, &(key, width)) in columns.iter().enumerate() {
                let text = calls.cell(id, key);
                canvas.cell(
                    &mut line,
                    &if key == Function {
                        elide_function(&text, width.into())
                    } else {
                        text.as_str().into()
                    },
                    width,
                    if column == 0 { PLAIN } else { DIM },
                );
                split(&mut line, 2);
            }
        });
    }

    fn press(&mut self, key: Press, context: &mut Context) -> Reply {
        match (self.cursor.press(key, self.shown.len()), self.selected()) {
            (None, _) => Reply::Done,
            (Some(Press::Enter | Press::Right), _) if self.has_functions() => {
                Reply::Pass(Press::Char(if context.settings.has_stacks { 'f' } else { 'a' }))
            }
            (Some(Press::Enter | Press::Right), Some((calls, id))) => {
                let (row, keys) = (&calls.row(id).key, calls.keys.iter().copied());
                let values =
                    keys.filter(|it| it.is_of_thread()).map(|it| (it, row.value(it).to_string()));
                match Vec::from_iter(values) {
                    values if !values.is_empty() => Reply::Narrow(Narrowing::Threads(values)),
                    _ if !calls.keys.contains(&Library) => Reply::Done,
                    _ => Reply::Narrow(Narrowing::Library(calls::text(row, Library).into())),
                }
            }
            (Some(Press::Char('s')), _) if !self.sorts.is_empty() => {
                self.sorts.rotate_left(1);
                self.refresh(context);
                Reply::Done
            }
            (Some(key), _) => Reply::Pass(key),
        }
    }

    fn hints(&self) -> &'static [Hint] {
        const ORDER: Hint = ("c", Press::Char('c'), "self/total");
        const SORT: Hint = ("s", Press::Char('s'), "group");
        match self.has_functions() {
            true => &[("Enter", Press::Enter, "callers"), SOURCE, SEARCH, ORDER, SORT],
            false => &[("Enter", Press::Enter, "narrow"), SEARCH, SORT, ORDER],
        }
    }

    fn function(&self) -> Option<RowId> {
        self.selected().filter(|_| self.has_functions()).map(|(_, id)| id)
    }

    fn describe(&self, _: &Context) -> String {
        self.selected().map(|(calls, id)| calls.describe(id)).unwrap_or_default()
    }
}

fn title(key: Key) -> &'static str {
    match key {
        Function => "Function",
        Library => "Library",
        Thread => "Thread",
        _ => key.title(),
    }
}
