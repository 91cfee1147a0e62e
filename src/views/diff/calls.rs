//! What call stacks say about a change: where it comes from, and whether code has only moved.

use rustc_hash::{FxHashMap, FxHashSet};

use super::costs::Costs;
use super::statistics::{Change, FALSE_TOTALS};
use crate::profile::{Name, RowId, Sum};

/// The samples of one run that have one stack.
pub struct Stack {
    pub run: usize,
    pub sum: Sum,
    /// Set if rows keep threads apart.
    pub thread: Option<Name>,
    /// Innermost first. Libraries are left out, so that a function stays itself when it moves.
    pub functions: Vec<Name>,
    /// The rows that it is charged to, each with the first frame that belongs there.
    pub rows: Vec<(RowId, usize)>,
}

pub struct Calls<'a> {
    stacks: &'a [Stack],
    costs: &'a Costs,
    /// The functions that both sides have.
    kept: FxHashSet<&'a Name>,
}

impl<'a> Calls<'a> {
    pub fn new(stacks: &'a [Stack], costs: &'a Costs) -> Calls<'a> {
        let [base, new] = [0, 1].map(|side| {
            let own = stacks.iter().filter(|it| costs.runs[it.run].side == side);
            FxHashSet::from_iter(own.flat_map(|it| &it.functions))
        });
        Calls { stacks, costs, kept: &base & &new }
    }

    fn cost<'s>(&self, stacks: impl IntoIterator<Item = &'s Stack>) -> Change {
        let mut parts = self.costs.zeros();
        stacks.into_iter().for_each(|it| parts[it.run].add(it.sum));
        self.costs.cost(&parts, FALSE_TOTALS)
    }

    /// The deepest call path, outermost first, that has most of the growth of `row`, or else of the
    /// whole. Also gives the change along it.
    pub fn cause(&self, row: Option<RowId>) -> Option<(Vec<&'a Name>, Change)> {
        let is_in = |it: &&Stack| row.is_none_or(|row| it.rows.iter().any(|it| it.0 == row));
        let with_path = |stack: &'a Stack| {
            // Recursion counts once, or a deeper one would seem to be all new.
            let mut seen = FxHashSet::default();
            (stack, Vec::from_iter(stack.functions.iter().rev().filter(|&it| seen.insert(it))))
        };
        let all = Vec::from_iter(self.stacks.iter().filter(is_in).map(with_path));
        let cost = |stacks: &[&(&Stack, _)]| self.cost(stacks.iter().map(|it| it.0));
        let (mut stacks, mut path) = (Vec::from_iter(&all), Vec::new());
        let most = cost(&stacks).difference() / 2.0;
        // A function may only have come to this place, as when its caller is inlined.
        let has_grown = |name: &Name| {
            self.cost(all.iter().filter(|it| it.1.contains(&name)).map(|it| it.0)).difference()
                > most
        };
        loop {
            // A new name may be an old function, so the names of one side only go together.
            let mut callees: FxHashMap<Option<&Name>, Vec<_>> = FxHashMap::default();
            for &stack in stacks.iter().filter(|it| it.1.len() > path.len()) {
                callees.entry(self.kept.get(stack.1[path.len()]).copied()).or_default().push(stack);
            }
            let callees = callees.into_iter().map(|(name, it)| (cost(&it).difference(), name, it));
            let grown = callees.filter(|it| it.0 > most && it.1.is_none_or(has_grown));
            let Some((_, _, inner)) = grown.max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)))
            else {
                break;
            };
            let heaviest =
                inner.iter().max_by_key(|it| (self.costs.runs[it.0.run].side, it.0.sum.weight));
            path.push(heaviest?.1[path.len()]);
            stacks = inner;
        }
        (!path.is_empty()).then(|| (path, cost(&stacks)))
    }

    /// Whether `row`, which grew by `percent`, only holds code that was renamed, inlined or moved.
    /// Then the nearest functions around it that both sides have did not grow by `limit`.
    pub fn has_only_moved(&self, row: RowId, percent: f64, limit: f64) -> bool {
        let mut around = FxHashSet::default();
        let (mut placed, mut unplaced, mut is_kept) = (0.0, 0.0, true);
        for stack in self.stacks.iter().filter(|it| self.costs.runs[it.run].side == 1) {
            let Some(&(_, frame)) = stack.rows.iter().find(|it| it.0 == row) else { continue };
            let kept = self.nearest_kept(stack, frame);
            is_kept &= kept == Some(&stack.functions[frame]);
            around.extend(kept.map(|function| (&stack.thread, function)));
            *(if kept.is_some() { &mut placed } else { &mut unplaced }) += stack.sum.weight as f64;
        }
        let is_around = |stack: &'a Stack, function| around.contains(&(&stack.thread, function));
        let is_unchanged = |is_in: &dyn Fn(&'a Stack) -> bool| {
            let change = self.cost(self.stacks.iter().filter(|it| is_in(it)));
            !change.exceeds(limit) && change.percent() < percent / 2.0
        };
        // Kept callees are left out, as they may have changed too, unless one is inlined only here.
        placed > unplaced
            && (is_unchanged(&|it| self.nearest_kept(it, 0).is_some_and(|f| is_around(it, f)))
                || is_kept && is_unchanged(&|it| it.functions.iter().any(|f| is_around(it, f))))
    }

    fn nearest_kept(&self, stack: &'a Stack, from: usize) -> Option<&'a Name> {
        stack.functions[from..].iter().find(|it| self.kept.contains(it))
    }
}
