//! The rows and call chains of the samples in scope, which all pages share.

use std::hash::BuildHasher;
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::samples::Samples;
use super::scope::{Scope, file_name};
use crate::base::intern::{Handle, Interner, handle};
use crate::profile::{
    Aggregate, Depth, FrameId, Grouping, Key, RowId, RowKey, StackId, Sum, Unit, Value,
};
use crate::views::diff::Pair;
use crate::views::short_cells::short_cells;

handle! {
    pub struct ChainId;
}

/// Of the base and of the new recording. One that is alone counts as new.
pub type Sides = [Sum; 2];

pub const NEW: usize = 1;

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub own: Sides,
    pub total: Sides,
}

impl Cost {
    pub fn add(&mut self, sides: &Sides, is_own: bool) {
        for (side, &sum) in sides.iter().enumerate() {
            self.total[side].add(sum);
            self.own[side].add(if is_own { sum } else { Sum::default() });
        }
    }
}

pub struct Row {
    pub key: RowKey,
    /// The same after other samples have been read, where a `RowId` is not.
    pub identity: u64,
    /// Nothing, if a filter hides the row from the table.
    pub cost: Cost,
    pub short_name: String,
    /// One of them, for a row that is a function.
    pub frame: Option<FrameId>,
}

pub struct Calls {
    pub keys: Vec<Key>,
    /// The key that rows have their short names by.
    named: Option<Key>,
    pub unit: Unit,
    pub whole: Sides,
    /// Judges changes, if there are two recordings.
    pub pair: Option<Pair>,
    /// Indexed by `RowId`.
    pub rows: Vec<Row>,
    /// How many of them the table has.
    pub charged_rows: usize,
    /// The distinct chains of rows, innermost first, if rows are functions.
    pub chains: Interner<ChainId, Rc<[RowId]>>,
    pub chain_sums: Vec<Sides>,
    /// The new recording's stacks, each with its chain.
    pub stacks: Vec<(StackId, ChainId, Sum)>,
}

impl Calls {
    pub fn new(samples: &Samples, scope: &Scope, keys: &[Key]) -> Calls {
        let (tables, stacks, groups) = (samples.tables(), samples.stacks(), scope.groups(samples));
        let (only, library_names) = (&scope.frame_filter(samples), samples.library_names);
        let grouping = Grouping { keys, depth: Depth::Stack, only, library_names };
        let unit = samples.events[scope.event].unit;
        let mut calls = Calls {
            keys: keys.to_vec(),
            named: None,
            unit,
            whole: Sides::default(),
            pair: None,
            rows: Vec::new(),
            charged_rows: 0,
            chains: Interner::default(),
            chain_sums: Vec::new(),
            stacks: Vec::new(),
        };
        let side_of = |input: u32| if samples.is_diff() { input as usize } else { NEW };
        let (mut next, mut chain, mut frames) = (groups.iter(), Vec::new(), Vec::new());
        let has_functions = keys.contains(&Key::Function);
        let all = Aggregate::new(groups.iter().copied(), stacks, tables, &grouping, |links, _| {
            let Some(&(group, sum, _)) = next.next() else { return };
            let side = side_of(group.input);
            calls.whole[side].add(sum);
            if !has_functions || !links.iter().any(|link| link.is_counted) {
                return;
            }
            chain.clear();
            chain.extend(links.iter().map(|link| link.row));
            let id = calls.chains.intern_ref(&chain[..]);
            if id.index() == calls.chain_sums.len() {
                calls.chain_sums.push(Sides::default());
                for (row, frame) in chain.iter().zip(stacks.frames(group.stack)) {
                    frames.resize(frames.len().max(row.index() + 1), None);
                    frames[row.index()] = Some(frame);
                }
            }
            calls.chain_sums[id.index()][side].add(sum);
            calls.stacks.extend((side == NEW).then_some((group.stack, id, sum)));
        });

        calls.charged_rows = all.rows.iter().filter(|row| row.inclusive.samples > 0).count();
        frames.resize(all.rows.len(), None);
        for (row, frame) in all.rows.into_iter().zip(frames) {
            let cost =
                Cost { own: [Sum::default(), row.own], total: [Sum::default(), row.inclusive] };
            let identity = keys.iter().fold(0, |hash, &key| match row.key.value(key) {
                Value::Text(text) => FxBuildHasher.hash_one((hash, text)),
                value => FxBuildHasher.hash_one((hash, value.to_string())),
            });
            calls.rows.push(Row { key: row.key, identity, cost, short_name: String::new(), frame });
        }
        if samples.is_diff() {
            for side in 0..2 {
                let groups =
                    Vec::from_iter(groups.iter().copied().filter(|it| side_of(it.0.input) == side));
                let part = Aggregate::new(groups.into_iter(), stacks, tables, &grouping, |_, _| {});
                let sums = FxHashMap::from_iter(
                    part.rows.iter().map(|it| (&it.key, (it.own, it.inclusive))),
                );
                for Row { key, cost, .. } in &mut calls.rows {
                    (cost.own[side], cost.total[side]) = sums.get(key).copied().unwrap_or_default();
                }
            }
            let judged = calls.charged_rows * samples.events.len();
            calls.pair = Some(Pair::new(&tables.inputs, calls.whole, unit.is_memory(), judged));
        }
        let named = keys.iter().filter(|&&it| matches!(it, Key::Function | Key::CommandLine));
        calls.named = named.copied().min_by_key(|&key| key != Key::Function);
        if let Some(key) = calls.named {
            let short =
                short_cells(key, &Vec::from_iter(calls.rows.iter().map(|it| text(&it.key, key))));
            calls.rows.iter_mut().zip(short).for_each(|(row, name)| row.short_name = name);
        }
        calls
    }

    pub fn row(&self, id: RowId) -> &Row {
        &self.rows[id.index()]
    }

    pub fn ids(&self) -> impl Iterator<Item = RowId> + use<> {
        (0..self.rows.len()).map(RowId::from_index)
    }

    pub fn find(&self, identity: u64) -> Option<RowId> {
        self.ids().find(|&id| self.row(id).identity == identity)
    }

    /// What a narrow column has for `key`.
    pub fn cell(&self, id: RowId, key: Key) -> String {
        let row = self.row(id);
        match key {
            _ if self.named == Some(key) => row.short_name.clone(),
            Key::Library | Key::File | Key::Line => {
                file_name(&row.key.value(key).to_string()).into()
            }
            _ => row.key.value(key).to_string(),
        }
    }

    /// What tells a function's row from its namesakes.
    pub fn place(&self, id: RowId) -> String {
        let others = self.keys.iter().filter(|&&key| key != Key::Function);
        Vec::from_iter(others.map(|&key| self.cell(id, key))).join(" ")
    }

    /// Every value in full, the function first.
    pub fn describe(&self, id: RowId) -> String {
        let mut keys = self.keys.clone();
        keys.sort_by_key(|&key| key != Key::Function);
        Vec::from_iter(keys.iter().map(|&key| self.row(id).key.value(key).to_string())).join("  ")
    }

    /// For each row, whether it has `wanted` in one of its values, in any case. None has nothing.
    pub fn matches(&self, wanted: &str) -> Vec<bool> {
        let wanted = wanted.to_lowercase();
        let has_it = |id| !wanted.is_empty() && self.describe(id).to_lowercase().contains(&wanted);
        self.ids().map(has_it).collect()
    }
}

/// A name or a path.
pub fn text(row: &RowKey, key: Key) -> &str {
    if let Value::Text(text) = row.value(key) { text } else { "" }
}
