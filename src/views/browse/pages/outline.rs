//! Call trees that fold: top-down, bottom-up, and both ways from one function.

use ratatui_core::layout::Rect;
use rustc_hash::FxHashSet;

use crate::base::intern::Handle;
use crate::base::screen::Key;
use crate::base::terminal::elide_function;
use crate::profile::RowId;
use crate::views::browse::calls::{Calls, Cost};
use crate::views::browse::canvas::{self, BOLD, CYAN, Canvas, DIM, MATCH, PLAIN, split};
use crate::views::browse::cursor::Cursor;
use crate::views::browse::figures::Measure;
use crate::views::browse::page::{CALLERS, Context, Hint, Page, Reply, SEARCH, SOURCE};
use crate::views::browse::tree::{Node, Towards, Tree};

#[derive(Clone, Copy, PartialEq)]
enum Line {
    Subject,
    /// A tree, and a node of it. The root stands for its heading.
    Node(usize, usize),
}

#[derive(Default)]
pub struct Outline {
    directions: Vec<Towards>,
    /// The identity of the function that the trees begin with, and its row if it has samples.
    subject: Option<(u64, Option<RowId>)>,
    trees: Vec<Tree>,
    /// The identities of the nodes that are unfolded.
    open: FxHashSet<u64>,
    lines: Vec<Line>,
    cursor: Cursor,
    search: String,
    matches: Vec<bool>,
    /// The match that `n` goes to.
    next_match: usize,
}

impl Outline {
    pub fn new(towards: Towards) -> Outline {
        Outline { directions: vec![towards], ..Outline::default() }
    }

    pub fn around(identity: u64) -> Outline {
        let directions = vec![Towards::Callers, Towards::Callees];
        Outline { directions, subject: Some((identity, None)), ..Outline::default() }
    }

    fn selected(&self) -> Option<(usize, usize)> {
        match *self.lines.get(self.cursor.index)? {
            Line::Node(tree, node) if node != Tree::ROOT => Some((tree, node)),
            _ => None,
        }
    }

    fn node(&self, (tree, node): (usize, usize)) -> &Node {
        &self.trees[tree].nodes[node]
    }

    fn list(&mut self, calls: &Calls) {
        self.lines = Vec::from_iter(self.subject.and_then(|it| it.1).map(|_| Line::Subject));
        for (index, tree) in self.trees.iter_mut().enumerate() {
            let mut queue = vec![Tree::ROOT];
            while let Some(node) = queue.pop() {
                let Node { identity, has_children, .. } = tree.nodes[node];
                if node != Tree::ROOT || self.subject.is_some() && has_children {
                    self.lines.push(Line::Node(index, node));
                }
                if node == Tree::ROOT || self.open.contains(&identity) {
                    queue.extend(tree.children(node, calls).rev());
                }
            }
        }
    }

    /// Unfolds what it takes to select `node`.
    fn select(&mut self, (tree, node): (usize, usize), calls: &Calls) {
        self.open.extend(self.trees[tree].path(self.node((tree, node)).parent));
        self.list(calls);
        self.cursor
            .jump(self.lines.iter().position(|&it| it == Line::Node(tree, node)).unwrap_or(0));
    }

    /// Unfolds `node`, and then its heaviest descendants for as long as they are only children or
    /// `is_deep`. Returns the last of them.
    fn unfold(&mut self, (tree, mut node): (usize, usize), is_deep: bool, calls: &Calls) -> usize {
        loop {
            self.open.insert(self.node((tree, node)).identity);
            let children = self.trees[tree].children(node, calls);
            if children.is_empty() || children.len() > 1 && !is_deep {
                self.list(calls);
                return node;
            }
            node = children.start;
        }
    }

    fn go_to_match(&mut self, calls: &Calls) -> Reply {
        let mut found = Vec::new();
        for (index, tree) in self.trees.iter_mut().enumerate() {
            found.extend(tree.search(&self.matches, calls).into_iter().map(|node| (index, node)));
        }
        let Some(index) = self.next_match.checked_rem(found.len()) else {
            return Reply::Notice("Nothing matches; / searches.".into());
        };
        self.select(found[index], calls);
        self.next_match = index + 1;
        Reply::Notice(format!("Match {} of {}; n goes to the next.", index + 1, found.len()))
    }
}

impl Page for Outline {
    fn refresh(&mut self, Context { calls, settings, .. }: &mut Context) {
        let followed = self.selected().filter(|_| self.cursor.index > 0);
        let followed = followed.map(|(tree, node)| (tree, self.trees[tree].path(node)));
        self.subject = self.subject.map(|(identity, _)| (identity, calls.find(identity)));
        self.trees = match self.subject.map(|it| it.1) {
            Some(None) => Vec::new(),
            row => self.directions.iter().map(|&it| Tree::new(calls, it, row.flatten())).collect(),
        };
        self.matches = calls.matches(&settings.search);
        self.list(calls);
        if let Some((tree, path)) = followed.filter(|_| !self.trees.is_empty()) {
            let node = self.trees[tree].follow(&path, calls);
            self.select((tree, node), calls);
        }
        if self.search != settings.search {
            (self.search, self.next_match) = (settings.search.clone(), 0);
            self.go_to_match(calls);
        }
    }

    fn draw(&mut self, context: &Context, canvas: &mut Canvas, area: Rect) {
        let (calls, mut titles) = (&**context.calls, canvas::line(area, 0));
        let is_bottom_up = self.directions == [Towards::Callers];
        let mut figures =
            context.figures(calls, if is_bottom_up { Measure::Own } else { Measure::Total });
        figures.shows_both &= !is_bottom_up;
        figures.titles(canvas, &mut titles, false);
        let title = match self.directions[..] {
            [Towards::Callers] => "Function, and what calls it",
            [Towards::Callees] => "Function, and what it calls",
            _ => "Function",
        };
        // Deep trees slide to the left.
        let room = usize::from(titles.width / 6);
        let hidden =
            self.selected().map_or(0, |it| self.node(it).depth).saturating_sub(room).max(1);
        canvas.put(&mut titles, title, BOLD);
        let Outline { cursor, lines, trees, open, matches, directions, subject, .. } = self;
        cursor.draw(canvas, area, lines.len(), &mut |canvas, mut line, index| {
            let (row, style) = match lines[index] {
                Line::Subject => {
                    let Some((_, Some(row))) = *subject else { return };
                    figures.draw(canvas, &mut line, &calls.row(row).cost);
                    (row, BOLD)
                }
                Line::Node(tree, node) => {
                    let node = &trees[tree].nodes[node];
                    let Some(row) = node.row else {
                        figures.draw(canvas, &mut line, &Cost::default());
                        let is_callers = directions[tree] == Towards::Callers;
                        canvas.put(
                            &mut line,
                            if is_callers { "Called by" } else { "Calls" },
                            CYAN.bold(),
                        );
                        return;
                    };
                    figures.draw(canvas, &mut line, &node.cost);
                    split(&mut line, 2 * node.depth.saturating_sub(hidden).min(2 * room) as u16);
                    let mark = match node.has_children {
                        true if open.contains(&node.identity) => "▾ ",
                        true => "▸ ",
                        false => "  ",
                    };
                    canvas.put(&mut line, mark, CYAN);
                    (row, if matches[row.index()] { MATCH } else { PLAIN })
                }
            };
            let name = elide_function(&calls.row(row).short_name, line.width.into());
            canvas.put(&mut line, &name, style);
            let place = format!("  {}", calls.place(row));
            if place.len() <= line.width.into() {
                canvas.put(&mut line, &place, DIM);
            }
        });
    }

    fn press(&mut self, key: Key, Context { calls, .. }: &mut Context) -> Reply {
        let Some(key) = self.cursor.press(key, self.lines.len()) else { return Reply::Done };
        let Some(at @ (tree, node)) = self.selected() else {
            return match key {
                Key::Char('n') => self.go_to_match(calls),
                Key::Enter | Key::Left if self.subject.is_some() => Reply::Pass(Key::Escape),
                key => Reply::Pass(key),
            };
        };
        let Node { identity, parent, has_children, .. } = *self.node(at);
        let is_open = has_children && self.open.contains(&identity);
        match key {
            Key::Enter if self.subject.is_some() => return Reply::Pass(Key::Char('f')),
            Key::Enter | Key::Left if is_open => {
                self.open.remove(&identity);
                self.list(calls);
            }
            Key::Left => {
                self.select((tree, if parent == Tree::ROOT { node } else { parent }), calls)
            }
            Key::Right if is_open => self.cursor.index += 1,
            Key::Enter | Key::Right => _ = self.unfold(at, false, calls),
            Key::Char('E') => {
                let end = self.unfold(at, true, calls);
                self.select((tree, end), calls);
            }
            Key::Char('C') => {
                let outermost = self.trees[tree].ancestry(node).last().unwrap_or(node);
                self.open.clear();
                self.select((tree, outermost), calls);
            }
            Key::Char('n') => return self.go_to_match(calls),
            key => return Reply::Pass(key),
        }
        Reply::Done
    }

    fn hints(&self) -> &'static [Hint] {
        const FOLD: Hint = ("←→", Key::Right, "fold");
        const HOTTEST: Hint = ("E", Key::Char('E'), "hottest path");
        match self.subject {
            Some(_) => &[("Enter", Key::Enter, "go to"), FOLD, SOURCE, HOTTEST, SEARCH],
            None => &[FOLD, HOTTEST, CALLERS, SOURCE, SEARCH],
        }
    }

    fn function(&self) -> Option<RowId> {
        self.selected().map_or(self.subject.and_then(|it| it.1), |it| self.node(it).row)
    }
}
