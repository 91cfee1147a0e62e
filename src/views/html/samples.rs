//! Sorting samples into the lanes of the timeline.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::base::intern::{Interner, handle};
use crate::profile::{Details, EventId, Name, Sample, StackId, Tables, TaskId, ThreadId};

handle! {
    /// A [`Member`] among processes or threads.
    pub struct MemberId;
}

/// A process or a thread, as the page shows it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Member {
    pub name: Name,
    /// Its input and its id there, or `None` where all of one name are joined.
    pub task: Option<(usize, TaskId)>,
    /// Of a thread.
    pub process: Option<MemberId>,
}

/// The processes or the threads.
#[derive(Default)]
pub struct Members {
    pub all: Interner<MemberId, Member>,
    /// The tasks that each stands for.
    pub tasks: BTreeMap<MemberId, BTreeSet<(usize, TaskId)>>,
}

impl Members {
    fn add(
        &mut self,
        name: &Name,
        task: (usize, TaskId),
        process: Option<MemberId>,
        is_joined: bool,
    ) -> MemberId {
        let member = Member { name: name.clone(), task: (!is_joined).then_some(task), process };
        let member = self.all.intern(member);
        self.tasks.entry(member).or_default().insert(task);
        member
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Track {
    pub event: EventId,
    pub thread: MemberId,
    pub input: usize,
    pub is_off_cpu: bool,
}

pub struct Point {
    /// By its input's clock.
    pub time: u64,
    pub weight: u64,
    /// Folded, and as it was recorded.
    pub stacks: [StackId; 2],
    /// The chance that a heap's block had of being sampled, and otherwise 0.
    pub chance: f32,
}

#[derive(Default)]
pub struct Samples {
    pub processes: Members,
    pub threads: Members,
    pub tracks: BTreeMap<Track, Vec<Point>>,
    /// Whether folding changed any stack.
    pub are_folded: bool,
    join_namesakes: bool,
    members: FxHashMap<(usize, ThreadId), MemberId>,
}

impl Samples {
    pub fn new(join_namesakes: bool) -> Samples {
        Samples { join_namesakes, ..Samples::default() }
    }

    pub fn add(&mut self, tables: &Tables, sample: &Sample, details: &Details) {
        let &Sample { input, event, time, weight, stack, is_off_cpu, .. } = sample;
        let thread = self.member(tables, input, sample.thread);
        let unfolded = details.unfolded.unwrap_or(stack);
        self.are_folded |= unfolded != stack;
        let chance = details.block.map_or(0.0, |block| block.chance as f32);
        let point = Point { time, weight, stacks: [stack, unfolded], chance };
        self.tracks.entry(Track { event, thread, input, is_off_cpu }).or_default().push(point);
    }

    pub fn member(&mut self, tables: &Tables, input: usize, thread: ThreadId) -> MemberId {
        *self.members.entry((input, thread)).or_insert_with(|| {
            let (thread, is_joined) = (&tables[thread], self.join_namesakes);
            let process =
                self.processes.add(&thread.process_name, (input, thread.pid), None, is_joined);
            self.threads.add(&thread.name, (input, thread.tid), Some(process), is_joined)
        })
    }

    /// Puts each track in order of time.
    pub fn sort(&mut self) {
        self.tracks.values_mut().for_each(|points| points.sort_by_key(|point| point.time));
    }
}
