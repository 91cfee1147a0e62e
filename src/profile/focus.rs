//! Narrowing a profile to some sections, or to a stretch of the recording.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use rustc_hash::FxHashMap;

use super::metadata::Metadata;
use super::nesting::Owner;
use super::section::Section;
use super::tables::{Tables, Thread};
use crate::base::ranges::Ranges;

/// `--section`, `--slowest` and `--time`.
#[derive(Clone, Default, PartialEq)]
pub struct Focus {
    /// Names or whole titles.
    pub sections: Vec<String>,
    pub slowest: Option<usize>,
    /// Nanoseconds from the start of the recording.
    pub time: Option<Range<u64>>,
}

impl Focus {
    pub fn needs_sections(&self) -> bool {
        !self.sections.is_empty() || self.slowest.is_some()
    }

    pub fn is_everything(&self) -> bool {
        !self.needs_sections() && self.time.is_none()
    }

    /// The stretch that is wanted, by the clock of a recording that began at `start`.
    pub fn window(&self, start: u64) -> Range<u64> {
        let shift = |it: &Range<u64>| start.saturating_add(it.start)..start.saturating_add(it.end);
        self.time.as_ref().map_or(0..u64::MAX, shift)
    }

    /// Fails unless the recording called `input` has sections of every name that is wanted.
    pub fn check(&self, sections: &[Section], input: &str) -> Result<()> {
        const MOST_LISTED: usize = 20;
        ensure!(
            !self.needs_sections() || !sections.is_empty(),
            "{input} has no sections; record with --sections or --section-function"
        );
        let is_missing = |name: &&String| !sections.iter().any(|it| is_called(it, name));
        let Some(missing) = self.sections.iter().find(is_missing) else { return Ok(()) };
        let names = Vec::from_iter(BTreeSet::from_iter(sections.iter().map(|it| &*it.name)));
        match names.len() {
            ..=MOST_LISTED => {
                bail!("{input} has no section '{missing}'; it has {}", names.join(", "))
            }
            _ => {
                bail!("{input} has no section '{missing}'; `simpleperf latency` lists those it has")
            }
        }
    }

    /// Says in `metadata` what was chosen, and narrows its times to the window.
    pub fn describe(&self, chosen: Option<&[&Section]>, start: u64, metadata: &mut Metadata) {
        if let Some(chosen) = chosen {
            let total = chosen.iter().map(|it| it.duration() as f64).sum::<f64>() / 1e6;
            metadata.selection.push(format!("Sections: {}, of {total:.3} ms in all", chosen.len()));
        }
        let Some(Range { start: from, end: to }) = self.time else { return };
        let seconds = |nanos: u64| format!("{} s", nanos as f64 / 1e9);
        let to = if to == u64::MAX { "the end".into() } else { seconds(to) };
        metadata.selection.push(format!("Time: from {} to {to}", seconds(from)));
        if let (Some(end), window) = (metadata.end_time(), self.window(start)) {
            metadata.meta.set("start_time", window.start.min(end));
            metadata.meta.set("end_time", window.end.min(end));
        }
    }

    /// The sections that are wanted, slowest first.
    pub fn choose<'a>(&self, sections: &'a [Section], start: u64) -> Vec<&'a Section> {
        let window = self.window(start);
        let is_wanted = |it: &&Section| {
            (self.sections.is_empty() || self.sections.iter().any(|name| is_called(it, name)))
                && it.time.start < window.end
                && it.time.end >= window.start
        };
        let mut chosen = Vec::from_iter(sections.iter().filter(is_wanted));
        chosen.sort_by_key(|it| Reverse(it.duration()));
        chosen.truncate(self.slowest.unwrap_or(usize::MAX));
        chosen
    }
}

fn is_called(section: &Section, name: &str) -> bool {
    *section.name == *name || *section.title == *name
}

/// A [`Focus`] as it falls on one input.
pub struct Spans {
    window: Range<u64>,
    /// `None` admits every thread.
    by_owner: Option<FxHashMap<Owner, Ranges>>,
}

impl Spans {
    pub fn new(window: Range<u64>, sections: Option<&[&Section]>, tables: &Tables) -> Spans {
        let by_owner = sections.map(|sections| {
            let mut lists: FxHashMap<Owner, Vec<_>> = FxHashMap::default();
            for section in sections {
                lists.entry(Owner::of(section, tables)).or_default().push(section.time.clone());
            }
            lists.into_iter().map(|(owner, list)| (owner, Ranges::from_iter(list))).collect()
        });
        Spans { window, by_owner }
    }

    pub fn contain(&self, thread: &Thread, time: u64) -> bool {
        let is_within = |all: &FxHashMap<Owner, Ranges>| {
            Owner::all_of(thread).iter().filter_map(|it| all.get(it)).any(|it| it.contains(time))
        };
        self.window.contains(&time) && self.by_owner.as_ref().is_none_or(is_within)
    }

    /// The parts of `stretch` that are so, in order.
    pub fn clip(&self, thread: &Thread, stretch: Range<u64>) -> Vec<Range<u64>> {
        let stretch = stretch.start.max(self.window.start)..stretch.end.min(self.window.end);
        let parts: Ranges = match &self.by_owner {
            Some(all) => {
                let owners = Owner::all_of(thread);
                owners
                    .iter()
                    .filter_map(|it| all.get(it))
                    .flat_map(|it| it.clip(&stretch))
                    .collect()
            }
            None => [stretch.clone()].into_iter().collect(),
        };
        parts.clip(&stretch).collect()
    }
}
