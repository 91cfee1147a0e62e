//! A flame graph, with callers above what they call.

use ratatui_core::layout::{Position, Rect};
use ratatui_core::style::{Color, Style};

use crate::base::intern::Handle;
use crate::base::screen::Key;
use crate::base::terminal::{has_colour, unqualify};
use crate::profile::RowId;
use crate::views::browse::calls::{Calls, NEW};
use crate::views::browse::canvas::{self, Canvas, MATCH, PLAIN};
use crate::views::browse::page::{CALLERS, Context, Hint, Page, Reply, SEARCH, SOURCE};
use crate::views::browse::tree::{Node, Towards, Tree};
use crate::views::report::graph::percent;

/// A node that is at least a column wide.
#[derive(Clone, Copy)]
struct Frame {
    node: usize,
    depth: usize,
    x: u16,
    width: u16,
}

#[derive(Default)]
pub struct Flame {
    tree: Option<Tree>,
    selected: usize,
    /// The node that fills the width.
    zoomed: usize,
    /// The depth of the first line.
    top: usize,
    /// As last drawn. Those of one depth are from left to right.
    frames: Vec<Frame>,
    area: Rect,
    matches: Vec<bool>,
    /// The outermost nodes that match, in the order in which `n` goes to them.
    found: Vec<usize>,
}

impl Flame {
    fn lay_out(&mut self, calls: &Calls) {
        let Some(tree) = &mut self.tree else { return };
        let (width, weight) = (self.area.width, |node: &Node| node.cost.total[NEW].weight as f64);
        let scale = f64::from(width) / weight(&tree.nodes[self.zoomed]).max(1.0);
        let above = tree.ancestry(self.zoomed).chain([Tree::ROOT]);
        self.frames =
            above.map(|node| Frame { node, depth: tree.nodes[node].depth, x: 0, width }).collect();
        let mut queue = std::collections::VecDeque::from([(self.zoomed, 0.0)]);
        while let Some((parent, mut left)) = queue.pop_front() {
            for node in tree.children(parent, calls) {
                let (depth, right) =
                    (tree.nodes[node].depth, left + scale * weight(&tree.nodes[node]));
                if right - left < 0.5 || depth > self.top + usize::from(self.area.height) {
                    break;
                }
                if let (x, width @ 1..) =
                    (left.round() as u16, (right.round() - left.round()) as u16)
                {
                    self.frames.push(Frame { node, depth, x, width });
                    queue.push_back((node, left));
                }
                left = right;
            }
        }
    }

    fn style(&self, node: &Node, context: &Context) -> Style {
        let (calls, tables) = (context.calls, context.samples.tables());
        let row = node.row.map(|row| calls.row(row));
        let is_match = node.row.is_some_and(|row| self.matches[row.index()]);
        let change = calls.pair.as_ref().map(|pair| pair.change(&node.cost.total));
        let shades: &[u8] = match (row.and_then(|row| row.frame), change) {
            _ if is_match => &[213],
            (_, Some(change)) if change.is_noise() => &[251, 253],
            (_, Some(change)) if change.difference() > 0.0 => &[210, 217],
            (_, Some(_)) => &[111, 153],
            (None, _) => &[251],
            (Some(frame), _) if tables[frame].in_kernel => &[209, 210, 216],
            (Some(frame), _) if tables.module_of(frame).is_java() => &[114, 150, 151],
            _ => &[214, 215, 220, 221, 222],
        };
        let shade = shades[(row.map_or(0, |row| row.identity) % shades.len() as u64) as usize];
        (if is_match { MATCH } else { PLAIN }).fg(Color::Indexed(16)).bg(Color::Indexed(shade))
    }
}

impl Page for Flame {
    fn refresh(&mut self, Context { calls, settings, .. }: &mut Context) {
        let mut tree = Tree::new(calls, Towards::Callees, None);
        if let Some(old) = &self.tree {
            [self.selected, self.zoomed] =
                [self.selected, self.zoomed].map(|it| tree.follow(&old.path(it), calls));
        }
        self.matches = calls.matches(&settings.search);
        self.found =
            if settings.search.is_empty() { Vec::new() } else { tree.search(&self.matches, calls) };
        self.tree = Some(tree);
    }

    fn draw(&mut self, context: &Context, canvas: &mut Canvas, area: Rect) {
        let Some(depth) = self.tree.as_ref().map(|tree| tree.nodes[self.selected].depth) else {
            return;
        };
        // Some of what the selected function calls stays in view.
        let above = usize::from(area.height) * 2 / 3;
        (self.area, self.top) = (area, self.top.clamp(depth.saturating_sub(above), depth));
        self.lay_out(context.calls);
        let Some(tree) = &self.tree else { return };
        for frame in self.frames.iter().filter(|frame| frame.depth >= self.top) {
            let (node, line) =
                (&tree.nodes[frame.node], canvas::line(area, (frame.depth - self.top) as u16));
            let mut cell =
                Rect { x: line.x + frame.x, width: frame.width, ..line }.intersection(line);
            let style = match (frame.node == self.selected, has_colour()) {
                (true, _) => PLAIN.reversed().bold(),
                (_, true) => self.style(node, context),
                _ => self.style(node, context).underlined(),
            };
            canvas.buffer.set_style(cell, style);
            canvas.put(&mut cell, "▏", style);
            let change = context.calls.pair.as_ref().map(|pair| pair.change(&node.cost.total));
            if let Some(change) = change.filter(|change| !change.is_noise()) {
                canvas.put(&mut cell, if change.difference() > 0.0 { "+" } else { "-" }, style);
            }
            let name = node.row.map_or("all", |row| &context.calls.row(row).short_name);
            let name = if cell.width < 2 { "" } else { unqualify(name, cell.width.into()) };
            canvas.put(&mut cell, name, style);
        }
    }

    fn press(&mut self, key: Key, _: &mut Context) -> Reply {
        let Some(tree) = &self.tree else { return Reply::Pass(key) };
        let (selected, frames) = (&tree.nodes[self.selected], &self.frames);
        let level =
            Vec::from_iter(frames.iter().filter(|it| it.depth == selected.depth).map(|it| it.node));
        let place = level.iter().position(|&node| node == self.selected).unwrap_or(0);
        let below = |node: usize| {
            frames.iter().map(|it| it.node).find(|&it| it != node && tree.nodes[it].parent == node)
        };
        let chosen = match key {
            Key::Up | Key::WheelUp => Some(selected.parent),
            Key::Down | Key::WheelDown => below(self.selected),
            Key::PageUp => tree.ancestry(self.selected).take(10).last(),
            Key::PageDown => {
                std::iter::successors(below(self.selected), |&it| below(it)).take(10).last()
            }
            Key::Home => Some(Tree::ROOT),
            Key::Left => level.get(place.wrapping_sub(1)).copied(),
            Key::Right => level.get(place + 1).copied(),
            Key::Click(x, y) if self.area.contains(Position { x, y }) => {
                let (x, depth) = (x - self.area.x, self.top + usize::from(y - self.area.y));
                let frame = frames
                    .iter()
                    .find(|it| it.depth == depth && (it.x..it.x + it.width).contains(&x));
                if frame.is_some_and(|it| it.node == self.selected) {
                    self.zoomed = self.selected;
                }
                frame.map(|it| it.node)
            }
            Key::Enter => {
                (self.zoomed, self.top) = (self.selected, selected.depth.saturating_sub(2));
                None
            }
            Key::Escape if self.zoomed != Tree::ROOT => {
                self.zoomed = Tree::ROOT;
                None
            }
            Key::Char('n') if !self.found.is_empty() => {
                // It may be too narrow to see.
                (self.selected, self.zoomed) = (self.found[0], self.found[0]);
                self.found.rotate_left(1);
                None
            }
            key => return Reply::Pass(key),
        };
        self.selected = chosen.unwrap_or(self.selected);
        Reply::Done
    }

    fn hints(&self) -> &'static [Hint] {
        &[("←↑↓→", Key::Down, "move"), ("Enter", Key::Enter, "zoom"), CALLERS, SOURCE, SEARCH]
    }

    fn function(&self) -> Option<RowId> {
        self.tree.as_ref()?.nodes[self.selected].row
    }

    fn describe(&self, Context { calls, settings, .. }: &Context) -> String {
        let Some(tree) = &self.tree else { return String::new() };
        let share =
            |node: usize| percent(tree.nodes[node].cost.total[NEW].weight, calls.whole[NEW].weight);
        let mut text = format!("{:.2}%  ", share(self.selected));
        if let Some(pair) = &calls.pair {
            let change = pair.change(&tree.nodes[self.selected].cost.total);
            text += &format!(
                "{:+.2}%{}  ",
                change.percent(),
                if change.is_noise() { " ~" } else { "" }
            );
        }
        if !settings.search.is_empty() {
            let matched = self.found.iter().fold(0.0, |sum, &it| sum + share(it));
            text = format!("[{matched:.2}% match]  {text}");
        }
        text + &self.function().map_or("all".into(), |row| calls.describe(row))
    }
}
