//! A call tree that grows as it is opened.
//!
//! A node is the set of chains that have come the same way from the root. Its children are found
//! by splitting that set on the next frame, once.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;

use super::calls::{Calls, ChainId, Cost, NEW};
use crate::base::intern::Handle;
use crate::profile::RowId;

#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Towards {
    Callees,
    Callers,
}

/// A chain, from some frame on.
#[derive(Clone, Copy)]
struct Tail {
    chain: ChainId,
    /// How many frames lie behind the root.
    skipped: u32,
}

pub struct Node {
    /// `None` for the root.
    pub row: Option<RowId>,
    pub parent: usize,
    pub depth: usize,
    /// Of the path to it. It is the same in a tree of other samples.
    pub identity: u64,
    /// Towards callers, the own cost is that of the function that the tree begins with.
    pub cost: Cost,
    pub has_children: bool,
    tails: Range<usize>,
    children: Option<Range<usize>>,
}

/// Nodes go by their indices.
pub struct Tree {
    towards: Towards,
    /// Whether it begins with one function, whose frame is then skipped.
    has_subject: bool,
    tails: Vec<Tail>,
    pub nodes: Vec<Node>,
}

impl Tree {
    pub const ROOT: usize = 0;

    /// The tree of all chains, or of those through `subject`, from its first frame on the way.
    pub fn new(calls: &Calls, towards: Towards, subject: Option<RowId>) -> Tree {
        let tail = |(chain, rows): (ChainId, &std::rc::Rc<[RowId]>)| {
            let skipped = match (subject, towards) {
                (None, _) => 0,
                (Some(row), Towards::Callers) => 1 + rows.iter().position(|&it| it == row)?,
                (Some(row), Towards::Callees) => 1 + rows.iter().rev().position(|&it| it == row)?,
            };
            Some(Tail { chain, skipped: skipped as u32 })
        };
        let tails = Vec::from_iter(calls.chains.iter().filter_map(tail));
        let mut tree = Tree { towards, has_subject: subject.is_some(), tails, nodes: Vec::new() };
        tree.add(None, Tree::ROOT, 0..tree.tails.len(), calls);
        tree
    }

    /// The row that follows a node of `depth`.
    fn step(towards: Towards, tail: &Tail, depth: usize, calls: &Calls) -> Option<RowId> {
        let (mut rows, ahead) = (calls.chains[tail.chain].iter(), tail.skipped as usize + depth);
        if towards == Towards::Callers { rows.nth(ahead) } else { rows.nth_back(ahead) }.copied()
    }

    fn add(&mut self, row: Option<RowId>, parent: usize, tails: Range<usize>, calls: &Calls) {
        let (depth, identity) = row.map_or((0, FxBuildHasher.hash_one(self.towards)), |row| {
            let Node { depth, identity, .. } = self.nodes[parent];
            (depth + 1, FxBuildHasher.hash_one((identity, calls.row(row).identity)))
        });
        let (mut cost, mut has_children) = (Cost::default(), false);
        for tail in &self.tails[tails.clone()] {
            let goes_on = Tree::step(self.towards, tail, depth, calls).is_some();
            let is_own = match self.towards {
                Towards::Callees => !goes_on,
                Towards::Callers => tail.skipped == u32::from(self.has_subject),
            };
            cost.add(&calls.chain_sums[tail.chain.index()], is_own);
            has_children |= goes_on;
        }
        let children = None;
        self.nodes.push(Node { row, parent, depth, identity, cost, has_children, tails, children });
    }

    /// Heaviest first.
    pub fn children(&mut self, node: usize, calls: &Calls) -> Range<usize> {
        if let Some(children) = &self.nodes[node].children {
            return children.clone();
        }
        let (range, depth) = (self.nodes[node].tails.clone(), self.nodes[node].depth);
        let (towards, first) = (self.towards, self.nodes.len());
        let next = |tail: &Tail| Tree::step(towards, tail, depth, calls);
        self.tails[range.clone()].sort_unstable_by_key(next);
        let mut start = range.start;
        while start < range.end {
            let row = next(&self.tails[start]);
            let end = start + self.tails[start..range.end].partition_point(|it| next(it) == row);
            if row.is_some() {
                self.add(row, node, start..end, calls);
            }
            start = end;
        }
        let rank = |it: &Node| {
            (Reverse(it.cost.total[NEW].weight), Reverse(it.cost.total[0].weight), it.row)
        };
        self.nodes[first..].sort_unstable_by_key(rank);
        self.nodes[node].children = Some(first..self.nodes.len());
        first..self.nodes.len()
    }

    /// From `node` up to a child of the root.
    pub fn ancestry(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&it| Some(self.nodes[it].parent))
            .take_while(|&it| it != Tree::ROOT)
    }

    /// The identities from the root down to `node`, by which [`Tree::follow`] finds it again.
    pub fn path(&self, node: usize) -> Vec<u64> {
        let mut path = Vec::from_iter(self.ancestry(node).map(|it| self.nodes[it].identity));
        path.reverse();
        path
    }

    /// As far as `path` leads.
    pub fn follow(&mut self, path: &[u64], calls: &Calls) -> usize {
        path.iter().fold(Tree::ROOT, |node, &identity| {
            self.children(node, calls)
                .find(|&it| self.nodes[it].identity == identity)
                .unwrap_or(node)
        })
    }

    /// The outermost nodes whose rows are marked in `matches`, heaviest first.
    pub fn search(&mut self, matches: &[bool], calls: &Calls) -> Vec<usize> {
        let is_match = |row: Option<RowId>| row.is_some_and(|row| matches[row.index()]);
        let (mut found, mut queue) = (Vec::new(), vec![Tree::ROOT]);
        while let Some(node) = queue.pop() {
            let Node { row, depth, ref tails, .. } = self.nodes[node];
            let leads_there = |tail: &Tail| {
                let rest = (depth..).map_while(|it| Tree::step(self.towards, tail, it, calls));
                rest.map(Some).any(is_match)
            };
            if is_match(row) {
                found.push(node);
            } else if self.tails[tails.clone()].iter().any(leads_there) {
                queue.extend(self.children(node, calls));
            }
        }
        found.sort_by_key(|&it| Reverse(self.nodes[it].cost.total[NEW].weight));
        found
    }
}
