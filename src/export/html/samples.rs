//! Sorting samples into the lanes of the timeline.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::intern::{Interner, Memo, handle};
use crate::profile::StackId;
use crate::profile::shaped::{Catalog, EventId, Input, Sample, ThreadId};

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
    pub name: Rc<str>,
    /// With how often it was used before. `None` where all of one name are joined.
    id: Option<(u32, u32)>,
    /// Of a thread.
    pub process: Option<MemberId>,
}

/// The processes or the threads.
#[derive(Default)]
pub struct Members {
    pub all: Interner<MemberId, Member>,
    /// The pids or tids that each stands for.
    pub ids: BTreeMap<MemberId, BTreeSet<(u32, u32)>>,
}

impl Members {
    fn add(
        &mut self,
        name: &Rc<str>,
        id: (u32, u32),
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
    joins_namesakes: bool,
    thread_ids: Memo<ThreadId, MemberId>,
}

impl Samples {
    pub fn new(joins_namesakes: bool) -> Samples {
        Samples { joins_namesakes, ..Samples::default() }
    }

    pub fn add(&mut self, catalog: &Catalog, sample: &Sample) {
        let &Sample { input, event, time, weight, stack, is_off_cpu, .. } = sample;
        let thread = *self.thread_ids.get(sample.thread, || {
            let (thread, is_joined) = (&catalog[sample.thread], self.joins_namesakes);
            let process = self.processes.add(
                &thread.process_name,
                (thread.pid, thread.pid_reuses),
                None,
                is_joined,
            );
            self.threads.add(&thread.name, (thread.tid, 0), Some(process), is_joined)
        });
        let point = Point { time, weight, stack, input: input as u32 };
        self.tracks.entry(Track { event, thread, is_off_cpu }).or_default().push(point);
    }

    /// Puts the inputs end to end, as their clocks need have nothing to do with each other, and
    /// each track in order of time.
    pub fn lay_out(&mut self, inputs: &[Input]) -> Timeline {
        // A heap holds memory between its samples too.
        let span = |input: &Input| input.facts.heap.as_ref().map(|heap| heap.snapshots.span());
        let mut spans: Vec<_> = inputs.iter().map(|it| span(it).unwrap_or((u64::MAX, 0))).collect();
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
