//! Sorting sections into the lanes of the timeline.

use std::collections::BTreeMap;
use std::ops::Range;

use super::samples::{MemberId, Samples};
use crate::base::intern::{Interner, handle};
use crate::profile::{Name, Tables};

handle! {
    pub struct TitleId;
}

/// The sections of one thread, or the asynchronous ones of one process.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane {
    pub is_async: bool,
    /// Among processes or threads.
    pub owner: MemberId,
}

pub struct Slice {
    pub input: usize,
    /// By its input's clock.
    pub time: Range<u64>,
    pub title: TitleId,
    pub is_partial: bool,
}

#[derive(Default)]
pub struct Sections {
    /// Each with the name that it shares with others of its kind.
    pub titles: Interner<TitleId, (Name, Name)>,
    /// Each in order of their starts.
    pub lanes: BTreeMap<Lane, Vec<Slice>>,
}

impl Sections {
    /// Adds to `samples` the threads that have only sections.
    pub fn new(tables: &Tables, samples: &mut Samples) -> Sections {
        let mut sections = Sections::default();
        for (index, input) in tables.inputs.iter().enumerate() {
            for section in &input.sections {
                let thread = samples.member(tables, index, section.thread);
                let process = samples.threads.all[thread].process.filter(|_| section.is_async);
                let lane = Lane { is_async: section.is_async, owner: process.unwrap_or(thread) };
                sections.lanes.entry(lane).or_default().push(Slice {
                    input: index,
                    time: section.time.clone(),
                    title: sections.titles.intern((section.title.clone(), section.name.clone())),
                    is_partial: section.is_partial,
                });
            }
        }
        sections
    }
}

impl Lane {
    /// The threads whose samples it covers. One that was renamed is there under each name.
    pub fn threads(self, Samples { processes, threads, .. }: &Samples) -> Vec<MemberId> {
        let owners = if self.is_async { processes } else { threads };
        let is_owner = |it: MemberId| !owners.tasks[&it].is_disjoint(&owners.tasks[&self.owner]);
        let covered = threads.all.iter().filter(|&(id, thread)| match self.is_async {
            true => thread.process.is_some_and(is_owner),
            false => is_owner(id),
        });
        covered.map(|(id, _)| id).collect()
    }
}
