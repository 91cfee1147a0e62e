//! Call graphs: for each row, the tree of what it calls, or of what calls it.
//!
//! No tree is built. A node is the set of chains that have come the same way from the row, and
//! its children are found by splitting that set on the next frame, as they are printed.

use std::cmp::Reverse;

use std::io::{self, Write};
use std::ops::Range;
use std::rc::Rc;

use bstr::ByteVec;

use super::config::{Config, Direction, Format};
use crate::base::intern::{Handle, Interner, handle};
use crate::base::table::Style;
use crate::base::terminal::{Paint, elide_function};
use crate::base::text;
use crate::profile::{Key, Link, RowId};

handle! {
    struct ChainId;
}

/// The distinct chains of rows, root first, with their periods.
pub struct Chains {
    direction: Direction,
    links: Interner<ChainId, Rc<[Link]>>,
    periods: Vec<u64>,
}

impl Chains {
    pub fn new(direction: Direction) -> Chains {
        Chains { direction, links: Interner::default(), periods: Vec::new() }
    }

    /// Adds a chain that is given innermost first.
    pub fn add(&mut self, links: &mut [Link], period: u64) {
        if self.direction == Direction::CallerFirst {
            links.reverse();
        }
        let index = self.links.intern_ref(&*links).index();
        self.periods.resize(self.links.len(), 0);
        self.periods[index] = self.periods[index].saturating_add(period);
    }

    /// Calls `visit` wherever a row first appears in a chain with more to follow, with the last
    /// such place before it.
    fn for_each_start(&self, row_count: usize, mut visit: impl FnMut(Link, Tail, Option<Link>)) {
        let mut last_seen_in = vec![[None; 2]; row_count];
        for (chain, links) in self.links.iter() {
            let mut parent = None;
            for (next, &link) in (1..links.len() as u32).zip(links.iter()) {
                if last_seen_in[link.row.index()][usize::from(link.is_counted)].replace(chain)
                    != Some(chain)
                {
                    visit(link, Tail { chain, next }, parent.replace(link));
                }
            }
        }
    }
}

/// The rest of a chain.
#[derive(Clone, Copy)]
struct Tail {
    chain: ChainId,
    next: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Parents {
    None,
    One(Link),
    Several,
}

pub struct Graphs {
    chains: Chains,
    /// By row: what it is reached through.
    parents: Vec<Parents>,
    /// By row, for those whose graphs are to be printed.
    tails: Vec<Option<Vec<Tail>>>,
}

/// A run of frames with no fork in it.
pub struct Node<'a> {
    /// 1 for the children of the row itself.
    pub depth: usize,
    pub links: &'a [Link],
    pub period: u64,
    /// The part of `period` whose chains end here.
    pub own_period: u64,
    parent_period: u64,
    is_last: bool,
    has_children: bool,
}

/// A node that is yet to be visited.
struct Pending {
    tails: Range<usize>,
    depth: usize,
    period: u64,
    parent_period: u64,
    is_last: bool,
}

impl Graphs {
    pub fn new(chains: Chains, row_count: usize) -> Graphs {
        let mut parents = vec![Parents::None; row_count];
        chains.for_each_start(row_count, |link, _, parent| {
            if let Some(parent) = parent.filter(|_| link.is_counted) {
                let known = &mut parents[link.row.index()];
                let is_same = *known == Parents::None || *known == Parents::One(parent);
                *known = if is_same { Parents::One(parent) } else { Parents::Several };
            }
        });
        Graphs { chains, parents, tails: vec![None; row_count] }
    }

    /// Whether the row is reached through just one other, whose graph so holds this one's.
    pub fn is_part_of_another(&self, row: RowId) -> bool {
        matches!(self.parents[row.index()], Parents::One(_))
    }

    /// Gathers what it takes to print the graphs of `rows`.
    pub fn prepare(&mut self, rows: &[RowId], with_repeats: bool) {
        for &row in rows {
            self.tails[row.index()] =
                (with_repeats || !self.is_part_of_another(row)).then(Vec::new);
        }
        self.chains.for_each_start(self.parents.len(), |link, tail, _| {
            if let Some(tails) = self.tails[link.row.index()].as_mut().filter(|_| link.is_counted) {
                tails.push(tail);
            }
        });
    }

    fn rest(&self, tail: &Tail) -> &[Link] {
        &self.chains.links[tail.chain][tail.next as usize..]
    }

    fn period(&self, tails: &[Tail]) -> u64 {
        tails
            .iter()
            .fold(0, |sum, tail| sum.saturating_add(self.chains.periods[tail.chain.index()]))
    }

    /// Splits `tails[range]` by their next rows, and queues the parts so that the heaviest comes
    /// out first. Returns the period of the chains that have ended.
    fn fork(
        &self,
        tails: &mut [Tail],
        range: Range<usize>,
        depth: usize,
        parent_period: u64,
        queue: &mut Vec<Pending>,
    ) -> u64 {
        let next_row = |tail: &Tail| self.rest(tail).first().map(|link| link.row);
        tails[range.clone()].sort_by_key(next_row);
        let (first_new, mut start, mut ended) = (queue.len(), range.start, 0);
        for part in tails[range].chunk_by(|a, b| next_row(a) == next_row(b)) {
            let period = self.period(part);
            match next_row(&part[0]) {
                None => ended = period,
                Some(_) => queue.push(Pending {
                    tails: start..start + part.len(),
                    depth,
                    period,
                    parent_period,
                    is_last: false,
                }),
            }
            start += part.len();
        }
        queue[first_new..]
            .sort_by_key(|node| (node.period, Reverse(tails[node.tails.start].chain)));
        queue[first_new..].iter_mut().take(1).for_each(|lightest| lightest.is_last = true);
        ended
    }

    /// Calls `visit` with each node that the limits allow, parents first.
    pub fn walk(
        &self,
        row: RowId,
        own_period: u64,
        config: &Config,
        mut visit: impl FnMut(&Node) -> io::Result<()>,
    ) -> io::Result<()> {
        // Upstream applies no limits to graphs of addresses.
        let is_limited = !config.keys.contains(&Key::Address);
        let mut tails = self.tails[row.index()].clone().unwrap_or_default();
        let mut queue = Vec::new();
        let (all, period) = (0..tails.len(), self.period(&tails).saturating_add(own_period));
        self.fork(&mut tails, all, 1, period, &mut queue);
        while let Some(Pending { tails: range, depth, period, parent_period, is_last }) =
            queue.pop()
        {
            let is_too_light =
                period != parent_period && percent(period, parent_period) < config.percent_limit;
            if is_limited && (depth > config.max_graph_depth || is_too_light) {
                continue;
            }
            let first = self.rest(&tails[range.start]);
            let links = tails[range.clone()].iter().skip(1).fold(first, |shared, tail| {
                &shared[..shared
                    .iter()
                    .zip(self.rest(tail))
                    .take_while(|(a, b)| a.row == b.row)
                    .count()]
            });
            tails[range.clone()].iter_mut().for_each(|tail| tail.next += links.len() as u32);
            let queued = queue.len();
            let own_period = self.fork(&mut tails, range, depth + 1, period, &mut queue);
            visit(&Node {
                depth,
                links,
                period,
                own_period,
                parent_period,
                is_last,
                has_children: queue.len() > queued,
            })?;
        }
        Ok(())
    }

    /// Prints the row's graph. `label` appends a row's name to a line.
    pub fn print(
        &self,
        row: RowId,
        own_period: u64,
        config: &Config,
        label: &mut dyn FnMut(RowId, &mut Vec<u8>),
        out: &mut dyn Write,
    ) -> io::Result<()> {
        const MARGIN: &str = "       ";
        if let Format::Table(Style::Fitted(width)) = config.format {
            return self.print_fitted((row, own_period), width, config, label, out);
        }
        match &self.tails[row.index()] {
            None => return writeln!(out, "{MARGIN}[skipped in brief callgraph mode]"),
            Some(tails) if tails.is_empty() => return Ok(()),
            Some(_) => {}
        }
        let mut text = format!("{MARGIN}|\n{MARGIN}-- ").into_bytes();
        label(row, &mut text);
        text.push(b'\n');
        out.write_all(&text)?;
        // The bars of the ancestors that have siblings still to come, five columns for each.
        let mut bars = format!("{MARGIN}   ");
        self.walk(row, own_period, config, |node| {
            bars.truncate(MARGIN.len() + 3 + 5 * (node.depth - 1));
            text.clear();
            text.push_str(&bars);
            text.push_str("|\n");
            bars.push(if node.is_last { ' ' } else { '|' });
            text.push_str(&bars);
            let share_start = text.len();
            if node.period != node.parent_period {
                let _ = write!(text, "--{:.2}%", percent(node.period, node.parent_period));
            }
            text.push_str("-- ");
            let share_width = text.len() - share_start;
            for (index, link) in node.links.iter().enumerate() {
                if index > 0 {
                    text.push_str(&bars);
                    text.extend(std::iter::repeat_n(b' ', share_width));
                }
                label(link.row, &mut text);
                text.push(b'\n');
                if text.len() > 1 << 16 {
                    out.write_all(&std::mem::take(&mut text))?;
                }
            }
            bars += "    ";
            if node.has_children && node.own_period != 0 {
                let _ = writeln!(
                    text,
                    "{bars}|--{:.2}%-- [hit in function]",
                    percent(node.own_period, node.period)
                );
            }
            out.write_all(&text)
        })
    }

    /// The same figures with a line for each frame, and two columns for each level.
    fn print_fitted(
        &self,
        (row, own_period): (RowId, u64),
        width: usize,
        config: &Config,
        label: &mut dyn FnMut(RowId, &mut Vec<u8>),
        out: &mut dyn Write,
    ) -> io::Result<()> {
        if self.tails[row.index()].is_none() {
            return writeln!(out, "  {}", Paint::Dim.apply("(within another row's graph)"));
        }
        let mut bars: Vec<&str> = Vec::new();
        let mut print = |bars: &[&str], fork: &str, share: &str, name: &[u8]| {
            // Deep levels give their place to the names.
            let hidden = bars.len().saturating_sub(width / 4);
            let more = if hidden == 0 { "  ".into() } else { format!("+{hidden:<2} ") };
            let lead = format!("{more}{}{fork}", bars[hidden..].concat());
            let name = text::harmless(name).replace(['\n', '\t'], "?");
            let name =
                elide_function(&name, width.saturating_sub(lead.chars().count() + share.len()));
            out.write_all(format!("{}{share}{name}\n", Paint::Dim.apply(&lead)).as_bytes())
        };
        self.walk(row, own_period, config, |node| {
            bars.truncate(node.depth - 1);
            let share = format!("{:.2}% ", percent(node.period, node.parent_period));
            let (fork, bar) = if node.is_last { ("└ ", "  ") } else { ("├ ", "│ ") };
            for (index, link) in node.links.iter().enumerate() {
                let mut name = Vec::new();
                label(link.row, &mut name);
                match index {
                    0 => print(&bars, fork, &share, &name)?,
                    _ => print(&bars, bar, &" ".repeat(share.len()), &name)?,
                }
            }
            bars.push(bar);
            if node.has_children && node.own_period != 0 {
                let share = format!("{:.2}% ", percent(node.own_period, node.period));
                print(&bars, "├ ", &share, b"[hit in function]")?;
            }
            Ok(())
        })
    }
}

pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}
