//! Sorting samples into the lanes of the timeline.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::base::intern::{Interner, Memo, handle};
use crate::profile::heap::Heap;
use crate::profile::{EventId, Name, Sample, StackId, Tables, TaskId, ThreadId};

/// Times are rounded down to a power of ten that leaves at least this many steps in the whole.
/// Finer ones would be most of the file.
const LEAST_TICKS: u64 = 1 << 20;

handle! {
    /// A [`Member`] among processes or threads.
    pub struct MemberId;
}

/// A process or a thread, as the page shows it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Member {
    pub name: Name,
    /// `None` where all of one name are joined.
    id: Option<TaskId>,
    /// Of a thread.
    pub process: Option<MemberId>,
}

/// The processes or the threads.
#[derive(Default)]
pub struct Members {
    pub all: Interner<MemberId, Member>,
    /// The pids or tids that each stands for.
    pub ids: BTreeMap<MemberId, BTreeSet<TaskId>>,
}

impl Members {
    fn add(
        &mut self,
        name: &Name,
        id: TaskId,
        process: Option<MemberId>,
        is_joined: bool,
    ) -> MemberId {
        let member = Member { name: name.clone(), id: (!is_joined).then_some(id), process };
        let member = self.all.intern(member);
        self.ids.entry(member).or_default().insert(id);
        member
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Track {
    pub event: EventId,
    pub thread: MemberId,
    pub is_off_cpu: bool,
}

pub struct Point {
    /// By its input's clock at first, and from the start of the timeline once that is laid out.
    pub time: u64,
    pub weight: u64,
    pub stack: StackId,
    input: u32,
}

/// Where the inputs lie on the timeline.
pub struct Timeline {
    pub starts: Vec<u64>,
    pub duration: u64,
    /// The nanoseconds in one step of the times that the page gets.
    pub tick: u64,
}

#[derive(Default)]
pub struct Samples {
    pub processes: Members,
    pub threads: Members,
    pub tracks: BTreeMap<Track, Vec<Point>>,
    join_namesakes: bool,
    thread_ids: Memo<ThreadId, MemberId>,
}

impl Samples {
    pub fn new(join_namesakes: bool) -> Samples {
        Samples { join_namesakes, ..Samples::default() }
    }

    pub fn add(&mut self, tables: &Tables, sample: &Sample) {
        let &Sample { input, event, time, weight, stack, is_off_cpu, .. } = sample;
        let thread = *self.thread_ids.get(sample.thread, || {
            let (thread, is_joined) = (&tables[sample.thread], self.join_namesakes);
            let process = self.processes.add(&thread.process_name, thread.pid, None, is_joined);
            self.threads.add(&thread.name, thread.tid, Some(process), is_joined)
        });
        let point = Point { time, weight, stack, input: input as u32 };
        self.tracks.entry(Track { event, thread, is_off_cpu }).or_default().push(point);
    }

    /// Puts the inputs end to end, as their clocks need have nothing to do with each other, and
    /// each track in order of time.
    pub fn lay_out(&mut self, heaps: &[Option<Rc<Heap>>]) -> Timeline {
        // A heap holds memory between its samples too.
        let span =
            |heap: &Option<Rc<Heap>>| heap.as_ref().map_or((u64::MAX, 0), |it| it.snapshots.span());
        let mut spans: Vec<_> = heaps.iter().map(span).collect();
        for (track, points) in &self.tracks {
            for point in points {
                let (first, end) = &mut spans[point.input as usize];
                let length = if track.is_off_cpu { point.weight } else { 1 };
                (*first, *end) =
                    (point.time.min(*first), point.time.saturating_add(length).max(*end));
            }
        }
        let (mut starts, mut duration) = (Vec::new(), 0u64);
        for &(first, end) in &spans {
            starts.push(duration);
            duration = duration.saturating_add(end.saturating_sub(first));
        }
        for points in self.tracks.values_mut() {
            for point in points.iter_mut() {
                let input = point.input as usize;
                point.time = (point.time - spans[input].0).saturating_add(starts[input]);
            }
            points.sort_by_key(|point| point.time);
        }
        let tick = 10u64.pow((duration / LEAST_TICKS).max(1).ilog10());
        Timeline { starts, duration: duration.max(1), tick }
    }
}
