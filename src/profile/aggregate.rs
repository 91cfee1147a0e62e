//! Folding distinct stacks into the rows of a table, on integer keys.

use rustc_hash::FxHashMap;

use super::filter::FrameFilter;
use super::key::{CodeKey, Key, RowKey, ThreadKey};
use super::options::Depth;
use super::stacks::Stacks;
use super::tables::{FrameId, LabelsId, Name, Tables};
use super::totals::{Group, Sum, add_counts};
use crate::base::intern::{Handle, Interner, Memo, handle};

handle! {
    /// A [`Row`].
    pub struct RowId;
    struct CodeId;
    struct ThreadKeyId;
}

/// How to make rows.
pub struct Grouping<'a> {
    pub keys: &'a [Key],
    /// With [`Depth::Stack`], a function is also charged with what it calls.
    pub depth: Depth,
    /// Other frames are not charged, though they keep their place in chains.
    pub only: &'a FrameFilter,
    /// What to call a library in place of its path, by its module's path.
    pub library_names: Option<&'a FxHashMap<Name, Name>>,
}

pub struct Row {
    pub key: RowKey,
    /// The samples that were taken in it.
    pub own: Sum,
    /// Those, and the samples that have it among their callers. Recursion counts once.
    pub inclusive: Sum,
    /// The counters of `record --add-counter`, by event.
    pub own_counts: Vec<u64>,
    pub inclusive_counts: Vec<u64>,
    /// The last group that it was charged with.
    last_group: usize,
}

/// One frame of a chain of rows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Link {
    pub row: RowId,
    /// False for a frame that the filter hides from the table. It still appears in graphs.
    pub is_counted: bool,
}

/// One event's samples, by row.
#[derive(Default)]
pub struct Aggregate {
    pub total: Sum,
    /// How many samples had a caller that lay in no mapping. Their chains are cut there.
    pub broken_chains: u64,
    /// In order of first appearance. A row without samples only names a frame in chains.
    pub rows: Vec<Row>,
}

impl Aggregate {
    /// Calls `visit_chain` with the rows of each group's frames, innermost first, and its weight.
    pub fn new<'a>(
        groups: impl Iterator<Item = (&'a Group, Sum, &'a [u64])>,
        stacks: &Stacks<FrameId>,
        tables: &Tables,
        grouping: &Grouping,
        mut visit_chain: impl FnMut(&mut [Link], u64),
    ) -> Aggregate {
        let &Grouping { keys, depth, only, library_names } = grouping;
        let mut codes: Interner<CodeId, CodeKey> = Interner::default();
        let mut threads: Interner<ThreadKeyId, ThreadKey> = Interner::default();
        let (mut of_frame, mut of_thread) = (Memo::default(), Memo::default());
        let (mut all, mut ids, mut chain) =
            (Aggregate::default(), FxHashMap::default(), Vec::new());
        for (number, (group, sum, counts)) in (1..).zip(groups) {
            let mut intern =
                |labels| threads.intern(ThreadKey::new(keys, &tables[group.thread], labels));
            let thread = match group.labels {
                LabelsId::NONE => *of_thread.get(group.thread, || intern(None)),
                labels => intern(Some(&tables[labels])),
            };
            let mut frames = stacks.frames(group.stack);
            chain.clear();
            while let Some(frame) = frames.next() {
                let &mut (code, is_admitted, is_unmapped) = of_frame.get(frame, || {
                    let mut code = CodeKey::new(keys, frame, false, tables);
                    if let Some(names) = library_names {
                        code.library = code.library.map(|path| names[&path].clone());
                    }
                    (codes.intern(code), only.admits(frame, tables), tables.is_unmapped(frame))
                });
                if is_unmapped && !chain.is_empty() {
                    all.broken_chains += sum.samples;
                    break;
                }
                let source = (depth == Depth::Branches).then(|| frames.next()).flatten();
                let source = source.map(|it| codes.intern(CodeKey::new(keys, it, true, tables)));
                let id = *ids.entry((thread, code, source)).or_insert_with(|| {
                    all.add_row(RowKey {
                        thread: threads[thread].clone(),
                        code: codes[code].clone(),
                        branch_source: source.map(|source| codes[source].clone().into()),
                    })
                });
                let row = &mut all.rows[id.index()];
                if is_admitted && std::mem::replace(&mut row.last_group, number) != number {
                    row.charge(sum, counts, chain.is_empty());
                }
                chain.push(Link { row: id, is_counted: row.last_group == number });
                if depth != Depth::Stack {
                    break;
                }
            }
            all.total.add(sum);
            visit_chain(&mut chain, sum.weight);
        }
        all
    }

    #[cold]
    fn add_row(&mut self, key: RowKey) -> RowId {
        let (own, inclusive, own_counts, inclusive_counts) = Default::default();
        self.rows.push(Row { key, own, inclusive, own_counts, inclusive_counts, last_group: 0 });
        RowId::from_index(self.rows.len() - 1)
    }
}

impl Row {
    #[inline]
    fn charge(&mut self, sum: Sum, counts: &[u64], is_leaf: bool) {
        self.inclusive.add(sum);
        if is_leaf {
            self.own.add(sum);
        }
        if !counts.is_empty() {
            add_counts(&mut self.inclusive_counts, counts);
            add_counts(&mut self.own_counts, if is_leaf { counts } else { &[] });
        }
    }
}
