//! Which section a sample falls in.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::name::Name;
use super::section::Section;
use super::tables::{Tables, TaskId, Thread};

/// Whose samples a section covers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Owner {
    Thread(TaskId),
    Process(TaskId),
}

impl Owner {
    pub fn of(section: &Section, tables: &Tables) -> Owner {
        Owner::all_of(&tables[section.thread])[usize::from(section.is_async)]
    }

    pub fn all_of(thread: &Thread) -> [Owner; 2] {
        [Owner::Thread(thread.tid), Owner::Process(thread.pid)]
    }
}

/// For each owner, when its innermost section changes, and to which name.
#[derive(Default)]
pub(super) struct Innermost(FxHashMap<Owner, Vec<(u64, Option<Name>)>>);

impl Innermost {
    /// `sections` are sorted.
    pub fn new(sections: &[Section], tables: &Tables) -> Innermost {
        let lasting = sections.iter().enumerate().filter(|(_, it)| !it.time.is_empty());
        let mut edges =
            Vec::from_iter(lasting.flat_map(|(at, it)| [(it.time.start, at), (it.time.end, at)]));
        edges.sort_unstable();
        let mut open: FxHashMap<Owner, BTreeSet<usize>> = FxHashMap::default();
        let mut changes = Innermost::default();
        for (time, index) in edges {
            let owner = Owner::of(&sections[index], tables);
            let open = open.entry(owner).or_default();
            if !open.remove(&index) {
                open.insert(index);
            }
            let name = open.last().map(|&index| sections[index].name.clone());
            changes.0.entry(owner).or_default().push((time, name));
        }
        changes
    }

    /// The section that `thread` is in at `time`, its own before its process's, and until when
    /// that holds at least.
    pub fn at(&self, thread: &Thread, time: u64) -> (Option<&Name>, u64) {
        let of_owner = |owner| {
            let changes = self.0.get(&owner).map_or(&[][..], Vec::as_slice);
            let (past, future) = changes.split_at(changes.partition_point(|it| it.0 <= time));
            (past.last().and_then(|it| it.1.as_ref()), future.first().map_or(u64::MAX, |it| it.0))
        };
        match Owner::all_of(thread).map(of_owner) {
            [own @ (Some(_), _), _] => own,
            [(None, until), (shared, shared_until)] => (shared, until.min(shared_until)),
        }
    }
}
