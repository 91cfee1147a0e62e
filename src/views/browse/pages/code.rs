//! One function's source lines or instructions, each with its cost.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ratatui_core::layout::Rect;
use rustc_hash::FxHashMap;

use crate::base::screen::Key;
use crate::base::{logger, terminal};
use crate::profile::{FrameId, RowId, Sum};
use crate::views::annotate::{self, Annotator};
use crate::views::browse::calls::{Cost, NEW};
use crate::views::browse::canvas::{self, BOLD, CYAN, Canvas, DIM, MATCH, PLAIN};
use crate::views::browse::cursor::Cursor;
use crate::views::browse::figures::{Figures, Measure};
use crate::views::browse::page::{CALLERS, Context, Hint, Page, Reply, SEARCH};

#[derive(Default)]
struct Line {
    /// Its listing's title.
    title: String,
    label: String,
    text: String,
    is_heading: bool,
    /// With source lines, as the listing knows them.
    frames: Vec<FrameId>,
    cost: Cost,
    /// Without the code that was inlined here, whose own lines follow.
    direct_cost: Cost,
}

#[derive(Default)]
pub struct Code {
    identity: u64,
    row: Option<RowId>,
    shows_assembly: bool,
    /// The source and the assembly.
    lines: [Vec<Line>; 2],
    cursors: [Cursor; 2],
    /// The frames that were listed, with their addresses: another reading gives out the same ids.
    listed: BTreeMap<FrameId, u64>,
    /// How many columns are scrolled out of view.
    shift: usize,
    search: String,
}

impl Code {
    pub fn of(identity: u64) -> Code {
        Code { identity, ..Code::default() }
    }

    fn list(&mut self, context: &Context) {
        let (tables, frames) =
            (context.samples.tables(), Vec::from_iter(self.listed.keys().copied()));
        let functions = BTreeSet::from_iter(frames.iter().map(|&frame| tables[frame].function));
        let annotator = Annotator::of_frames(tables, frames, &context.settings.code);
        let annotator = annotator.inspect_err(|error| log::warn!("{error:#}"));
        let all = annotator.map(|mut it| it.list(&Vec::from_iter(functions))).unwrap_or_default();
        self.lines = Default::default();
        for annotate::Code { source, assembly } in all.into_values() {
            for (lines, listings) in self.lines.iter_mut().zip([source, assembly]) {
                for annotate::Listing { title, lines: listed } in listings {
                    let blank = || Line { title: title.clone(), ..Line::default() };
                    lines.push(Line { text: title.clone(), is_heading: true, ..blank() });
                    lines.extend(listed.into_iter().map(
                        |annotate::Line { label, text, frames }| Line {
                            label,
                            text: text.replace('\t', "    "),
                            frames,
                            ..blank()
                        },
                    ));
                }
            }
        }
        self.shows_assembly |= self.lines[0].is_empty() && !self.lines[1].is_empty();
    }

    /// The lines that `n` steps through: those that match, or else the hottest first.
    fn stops(&self, side: usize, order: Measure) -> Vec<usize> {
        let lines = &self.lines[side];
        if !self.search.is_empty() {
            return (0..lines.len())
                .filter(|&it| lines[it].text.to_lowercase().contains(&self.search))
                .collect();
        }
        let mut stops =
            Vec::from_iter((0..lines.len()).filter(|&it| lines[it].cost.total[NEW].samples > 0));
        stops.sort_by_key(|&it| {
            Reverse([order, Measure::Total].map(|by| by.of(&lines[it].direct_cost)[NEW].weight))
        });
        stops
    }
}

impl Page for Code {
    fn refresh(&mut self, context: &mut Context) {
        let calls = context.calls;
        self.row = calls.find(self.identity);
        // For each stack through the function: its sum, and its frames there with their depths.
        let mut visits: Vec<(Sum, Vec<(usize, FrameId)>)> = Vec::new();
        for &(stack, chain, sum) in &calls.stacks {
            if let Some(row) = self.row.filter(|row| calls.chains[chain].contains(row)) {
                let frames =
                    context.samples.stacks().frames(stack).enumerate().zip(&*calls.chains[chain]);
                visits.push((sum, frames.filter(|it| *it.1 == row).map(|it| it.0).collect()));
            }
        }
        let (resolver, mut with_lines) = (&mut *context.samples.resolver, FxHashMap::default());
        for (_, frame) in visits.iter_mut().flat_map(|it| &mut it.1) {
            *frame = *with_lines.entry(*frame).or_insert_with(|| resolver.with_source(*frame));
        }
        let listed =
            BTreeMap::from_iter(with_lines.into_values().map(|it| (it, resolver.tables[it].vaddr)));
        let is_first = self.lines.iter().all(Vec::is_empty);
        if listed != self.listed && !listed.is_empty() {
            self.listed = listed;
            self.list(context);
        }

        for lines in &mut self.lines {
            let mut lines_of: FxHashMap<FrameId, Vec<usize>> = FxHashMap::default();
            for (index, line) in lines.iter_mut().enumerate() {
                (line.cost, line.direct_cost) = Default::default();
                line.frames
                    .iter()
                    .for_each(|&frame| lines_of.entry(frame).or_default().push(index));
            }
            // With the last stack that was charged to each, so that a recursion counts once.
            let mut charged = vec![usize::MAX; lines.len()];
            for (number, (sum, frames)) in visits.iter().enumerate() {
                for (depth, frame) in frames {
                    let (indices, sides) =
                        (lines_of.get(frame).map_or(&[][..], |it| it), [Sum::default(), *sum]);
                    for &index in indices {
                        if std::mem::replace(&mut charged[index], number) != number {
                            lines[index].cost.add(&sides, *depth == 0);
                            if indices.last() == Some(&index) {
                                lines[index].direct_cost.add(&sides, *depth == 0);
                            }
                        }
                    }
                }
            }
        }
        let search = context.settings.search.to_lowercase();
        if std::mem::replace(&mut self.search, search) != self.search || is_first {
            for side in 0..2 {
                let first = self.stops(side, context.settings.order).first().copied();
                self.cursors[side].jump(first.unwrap_or(self.cursors[side].index));
            }
        }
    }

    fn draw(&mut self, context: &Context, canvas: &mut Canvas, area: Rect) {
        let (side, mut titles) = (usize::from(self.shows_assembly), canvas::line(area, 0));
        let figures = Figures { pair: None, ..context.figures(context.calls, Measure::Total) };
        figures.titles(canvas, &mut titles, false);
        let name = self.row.map_or("", |row| &context.calls.row(row).short_name);
        let kind = if self.shows_assembly { "Assembly" } else { "Source" };
        canvas.cell(&mut titles, &format!("{kind} of {name}"), u16::MAX, BOLD);
        let lines = &self.lines[side];
        if let Some(frame) =
            self.row.and_then(|row| context.calls.row(row).frame).filter(|_| lines.is_empty())
        {
            let path = &*context.samples.tables().module_of(frame).path;
            let reason = logger::held().into_iter().rfind(|warning| warning.contains(path));
            let reason = reason
                .as_deref()
                .unwrap_or("This needs the function's symbol and its binary; see --symdir.");
            for (index, text) in (2..area.height).zip(terminal::wrap(reason, area.width.into())) {
                canvas.put(&mut canvas::line(area, index), &text, PLAIN);
            }
            return;
        }
        let width = lines.iter().map(|line| line.label.len()).max().unwrap_or(0);
        self.cursors[side].draw(canvas, area, lines.len(), &mut |canvas, mut free, index| {
            let Line { label, text, is_heading, cost, .. } = &lines[index];
            if *is_heading {
                return canvas.cell(&mut free, text, u16::MAX, CYAN.bold());
            }
            figures.draw(canvas, &mut free, cost);
            canvas.put(&mut free, &format!("{label:>width$}  "), DIM);
            let style = match () {
                _ if !self.search.is_empty() && text.to_lowercase().contains(&self.search) => MATCH,
                _ if label.is_empty() => CYAN,
                _ if cost.total[NEW].samples > 0 => BOLD,
                _ => PLAIN,
            };
            canvas.put(&mut free, &String::from_iter(text.chars().skip(self.shift)), style);
        });
    }

    fn press(&mut self, key: Key, context: &mut Context) -> Reply {
        let side = usize::from(self.shows_assembly);
        match self.cursors[side].press(key, self.lines[side].len()) {
            Some(Key::Char('a'))
                if self.shows_assembly || context.settings.code.disassembler.is_some() =>
            {
                self.shows_assembly ^= true
            }
            Some(Key::Char('a')) => {
                return Reply::Notice(
                    "There is no disassembler here; see --objdump and --ndk-path.".into(),
                );
            }
            Some(Key::Char('n') | Key::Enter) => {
                let (stops, cursor) =
                    (self.stops(side, context.settings.order), &mut self.cursors[side]);
                let next = stops.iter().position(|&it| it == cursor.index).map_or(0, |it| it + 1);
                cursor.jump(stops.get(next).or(stops.first()).copied().unwrap_or(cursor.index));
            }
            Some(Key::Right) => self.shift += 16,
            Some(Key::Left) if self.shift > 0 => self.shift -= 16,
            Some(Key::Left) => return Reply::Pass(Key::Escape),
            Some(key) => return Reply::Pass(key),
            None => {}
        }
        Reply::Done
    }

    fn hints(&self) -> &'static [Hint] {
        const NEXT: Hint = ("n", Key::Char('n'), "next hottest");
        match self.shows_assembly {
            true => &[NEXT, ("a", Key::Char('a'), "source"), CALLERS, SEARCH],
            false => &[NEXT, ("a", Key::Char('a'), "assembly"), CALLERS, SEARCH],
        }
    }

    fn function(&self) -> Option<RowId> {
        self.row
    }

    fn describe(&self, _: &Context) -> String {
        let side = usize::from(self.shows_assembly);
        match self.lines[side].get(self.cursors[side].index) {
            Some(line) if line.label.is_empty() || self.shows_assembly => line.title.clone(),
            Some(line) => format!("{}:{}", line.title, line.label),
            None => String::new(),
        }
    }
}
