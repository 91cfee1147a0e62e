//! The recording's sections by name, to narrow to.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ratatui_core::layout::Rect;

use crate::base::screen::Key;
use crate::profile::Unit;
use crate::views::browse::canvas::{self, BOLD, Canvas, PLAIN};
use crate::views::browse::cursor::Cursor;
use crate::views::browse::page::{Context, Hint, Page, Reply, SEARCH};
use crate::views::browse::scope::Narrowing;
use crate::views::export::flamegraph::amount;

#[derive(Default)]
struct Durations {
    count: u64,
    total: u64,
    longest: u64,
}

#[derive(Default)]
pub struct Sections {
    rows: Vec<(String, Durations)>,
    cursor: Cursor,
}

impl Page for Sections {
    fn refresh(&mut self, Context { samples, scope, settings, .. }: &mut Context) {
        let (tables, mut by_name) = (samples.tables(), BTreeMap::<_, Durations>::new());
        for section in tables.inputs.last().iter().flat_map(|input| &input.sections) {
            if scope.admits_thread(&tables[section.thread]) {
                let it = by_name.entry(&*section.name).or_default();
                it.count += 1;
                it.total = it.total.saturating_add(section.duration());
                it.longest = it.longest.max(section.duration());
            }
        }
        by_name.retain(|name, _| name.to_lowercase().contains(&settings.search.to_lowercase()));
        self.rows = by_name.into_iter().map(|(name, it)| (name.to_owned(), it)).collect();
        self.rows.sort_by_key(|(_, it)| Reverse(it.total));
    }

    fn draw(&mut self, _: &Context, canvas: &mut Canvas, area: Rect) {
        let titles =
            format!("{:>7} {:>10} {:>10} {:>10}  Section", "Count", "Total", "Mean", "Slowest");
        canvas.put(&mut canvas::line(area, 0), &titles, BOLD);
        self.cursor.draw(canvas, area, self.rows.len(), &mut |canvas, mut line, index| {
            let (name, Durations { count, total, longest }) = &self.rows[index];
            let [total, mean, longest] =
                [*total, total / count, *longest].map(|it| amount(it, Unit::Nanoseconds));
            canvas.put(
                &mut line,
                &format!("{count:>7} {total:>10} {mean:>10} {longest:>10}  "),
                PLAIN,
            );
            canvas.cell(&mut line, name, u16::MAX, PLAIN);
        });
    }

    fn press(&mut self, key: Key, _: &mut Context) -> Reply {
        match (self.cursor.press(key, self.rows.len()), self.rows.get(self.cursor.index)) {
            (Some(key @ (Key::Enter | Key::Char('w'))), Some((name, _))) => {
                Reply::Narrow(Narrowing::Section {
                    name: name.clone(),
                    is_slowest_only: key != Key::Enter,
                })
            }
            (key, _) => key.map_or(Reply::Done, Reply::Pass),
        }
    }

    fn hints(&self) -> &'static [Hint] {
        &[("Enter", Key::Enter, "narrow"), ("w", Key::Char('w'), "narrow to the slowest"), SEARCH]
    }

    fn describe(&self, _: &Context) -> String {
        let none = "Sections come from record --sections or --section-function.";
        self.rows.get(self.cursor.index).map_or(none, |it| &it.0).into()
    }
}
