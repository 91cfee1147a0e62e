//! Symbols sorted by address.

use std::collections::BTreeMap;

use crate::base::bytes::{Bytes, until_nul};
use crate::base::text;

/// A named range of code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Symbol<'a> {
    pub start: u64,
    pub len: u64,
    pub name: &'a [u8],
}

impl Symbol<'_> {
    pub fn covers(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.len
    }
}

#[derive(Clone, Copy)]
struct Entry {
    start: u64,
    len: u64,
    /// The name's offset in string table number `strings`.
    name: u32,
    strings: u8,
    preference: u8,
    /// How many symbols the binary has at this address.
    name_count: u8,
}

/// The symbols of one binary. Names stay in the binary's own string tables until they are needed.
#[derive(Default)]
pub struct SymbolTable {
    entries: Vec<Entry>,
    strings: Vec<Bytes>,
}

impl SymbolTable {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The symbol that begins last at or before `address`, whether or not it reaches it.
    pub fn at_or_before(&self, address: u64) -> Option<Symbol<'_>> {
        let after = self.entries.partition_point(|entry| entry.start <= address);
        Some(self.symbol(&self.entries[after.checked_sub(1)?]))
    }

    /// The symbol that covers `address`.
    pub fn find(&self, address: u64) -> Option<Symbol<'_>> {
        self.at_or_before(address).filter(|symbol| symbol.covers(address))
    }

    /// How many symbols the binary has at `start`, of which the table keeps one.
    pub fn name_count(&self, start: u64) -> usize {
        let index = self.entries.binary_search_by_key(&start, |entry| entry.start);
        index.map_or(0, |index| self.entries[index].name_count.into())
    }

    /// The symbols that begin at `address` or later, in order.
    pub fn from(&self, address: u64) -> impl Iterator<Item = Symbol<'_>> {
        let first = self.entries.partition_point(|entry| entry.start < address);
        self.entries[first..].iter().map(|entry| self.symbol(entry))
    }

    fn symbol(&self, entry: &Entry) -> Symbol<'_> {
        let name = self.strings[usize::from(entry.strings)].get(entry.name as usize..);
        let name = until_nul(text::clip(name.unwrap_or_default()));
        // An unstripped glibc has its symbols' versions in their names, and a stripped one does not.
        let version = name.windows(6).position(|it| it == b"@GLIBC").filter(|_| entry.strings != 0);
        let name = version.map_or(name, |at| name[..at].strip_suffix(b"@").unwrap_or(&name[..at]));
        Symbol { start: entry.start, len: entry.len, name }
    }
}

/// Gathers symbols in any order.
#[derive(Default)]
pub struct SymbolTableBuilder {
    entries: Vec<Entry>,
    /// String table 0, for names that were copied.
    copied: Vec<u8>,
    borrowed: Vec<Bytes>,
}

impl SymbolTableBuilder {
    /// Adds a symbol. One of no length reaches to the next. Of several at one address, the last wins.
    pub fn push(&mut self, start: u64, len: u64, name: &[u8]) {
        self.entries.push(Entry {
            start,
            len,
            name: self.copied.len() as u32,
            strings: 0,
            preference: 0,
            name_count: 1,
        });
        self.copied.extend_from_slice(name);
        self.copied.push(0);
    }

    /// Makes `strings` the table that [`Self::push_borrowed`] points into.
    pub(super) fn borrow_names_from(&mut self, strings: Bytes) {
        self.borrowed.push(strings);
    }

    /// Adds a symbol that wins over those at its address with a lower `preference`.
    pub(super) fn push_borrowed(&mut self, start: u64, len: u64, name: u32, preference: u8) {
        self.entries.push(Entry {
            start,
            len,
            name,
            strings: self.borrowed.len() as u8,
            preference,
            name_count: 1,
        });
    }

    /// Builds a table in which each symbol hides what it covers of those pushed before it.
    pub fn build_latest_wins(mut self) -> SymbolTable {
        // The ends, by start, of the ranges that later symbols took.
        let mut taken = BTreeMap::<u64, u64>::new();
        for entry in std::mem::take(&mut self.entries).into_iter().rev() {
            let (start, end) = (entry.start, entry.start.saturating_add(entry.len));
            if start == end {
                continue;
            }
            let (mut merged, mut free_end) = (start..end, end);
            let mut keep = |start: u64, end: u64| {
                self.entries.extend((start < end).then(|| Entry {
                    start,
                    len: end - start,
                    ..entry
                }));
            };
            while let Some((&from, &to)) = taken.range(..end).next_back().filter(|it| *it.1 > start)
            {
                keep(to, free_end);
                free_end = from;
                merged = merged.start.min(from)..merged.end.max(to);
                taken.remove(&from);
            }
            keep(start, free_end);
            taken.insert(merged.start, merged.end);
        }
        self.build(false)
    }

    /// With `is_open_ended`, a last symbol of no length reaches to the end of memory.
    pub fn build(self, is_open_ended: bool) -> SymbolTable {
        let mut entries = self.entries;
        entries.sort_by_key(|entry| (entry.start, entry.preference));
        entries.dedup_by(|later, kept| {
            let is_alias = later.start == kept.start;
            if is_alias {
                *kept = Entry { name_count: kept.name_count.saturating_add(1), ..*later };
            }
            is_alias
        });
        let mut next_start = is_open_ended.then_some(u64::MAX);
        for entry in entries.iter_mut().rev() {
            if let (0, Some(next)) = (entry.len, next_start) {
                entry.len = next - entry.start;
            }
            next_start = Some(entry.start);
        }
        entries.shrink_to_fit();
        SymbolTable { entries, strings: [vec![self.copied.into()], self.borrowed].concat() }
    }
}
