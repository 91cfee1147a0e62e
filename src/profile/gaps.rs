//! Gaps: runs of a thread's samples whose stacks are broken. A short one would cut a stack chart in
//! two, so views that draw such charts drop it.
//!
//! A stack is known to be broken only if others of its thread reach bionic's start of a thread, and
//! it reaches no start at all. In a thread that has no whole stack there is nothing to cut.

use std::collections::{BTreeMap, VecDeque};

use super::rewrite::is_thread_start;
use super::stacks::StackId;
use super::tables::{Tables, TaskId, ThreadId};
use crate::base::intern::Memo;

/// What runs before a thread has reached bionic's start.
const ENTRY_POINTS: [&str; 5] =
    ["_start", "_start_main", "__dl__start", "__bionic_clone", "ret_from_fork"];

/// How far out a stack goes.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    ThreadStart,
    EntryPoint,
    Nowhere,
}

impl Reach {
    #[cold]
    fn of(stack: StackId, tables: &Tables) -> Reach {
        let frames = || tables.stacks.frames(stack);
        match () {
            _ if frames().skip(1).any(|it| is_thread_start(it, tables)) => Reach::ThreadStart,
            _ if frames().any(|it| ENTRY_POINTS.contains(&tables.mangled_name(it))) => {
                Reach::EntryPoint
            }
            _ => Reach::Nowhere,
        }
    }
}

/// Consecutive samples that do not reach the start of their thread.
struct Run {
    len: u64,
    /// The thread as it was called when the run ended.
    thread: ThreadId,
}

struct Track {
    /// The thread under its last name.
    thread: ThreadId,
    has_whole_stack: bool,
    runs: VecDeque<Run>,
    is_in_run: bool,
    /// How much of the first run [`Gaps::admit`] has seen.
    passed: u64,
}

/// Is shown every sample through [`Gaps::measure`], and then again through [`Gaps::admit`].
#[derive(Default)]
pub struct Gaps {
    longest_dropped: u64,
    reaches: Memo<StackId, Reach>,
    tracks: Vec<Track>,
    /// Indices into those, by input, process and thread; and by the thread's name too, with the input.
    by_task: BTreeMap<(usize, TaskId, TaskId), usize>,
    by_thread: Memo<ThreadId, (usize, usize)>,
    samples: u64,
    dropped: u64,
}

impl Gaps {
    pub fn new(longest_dropped: u64) -> Gaps {
        Gaps { longest_dropped, ..Gaps::default() }
    }

    pub fn is_whole(&mut self, stack: StackId, tables: &Tables) -> bool {
        self.reach(stack, tables) == Reach::ThreadStart
    }

    #[inline(always)]
    fn reach(&mut self, stack: StackId, tables: &Tables) -> Reach {
        *self.reaches.get(stack, || Reach::of(stack, tables))
    }

    #[inline(always)]
    fn track(&mut self, input: usize, thread: ThreadId, tables: &Tables) -> &mut Track {
        let index = match self.by_thread.peek(thread) {
            Some(&(of_input, index)) if of_input == input => index,
            _ => self.find_track(input, thread, tables),
        };
        &mut self.tracks[index]
    }

    #[cold]
    fn find_track(&mut self, input: usize, thread: ThreadId, tables: &Tables) -> usize {
        let task = (input, tables[thread].pid, tables[thread].tid);
        let index = *self.by_task.entry(task).or_insert_with(|| {
            let runs = VecDeque::new();
            self.tracks.push(Track {
                thread,
                has_whole_stack: false,
                runs,
                is_in_run: false,
                passed: 0,
            });
            self.tracks.len() - 1
        });
        *self.by_thread.get(thread, Default::default) = (input, index);
        index
    }

    #[inline]
    pub fn measure(&mut self, input: usize, thread: ThreadId, stack: StackId, tables: &Tables) {
        let is_whole = self.is_whole(stack, tables);
        let track = self.track(input, thread, tables);
        let len = u64::from(!is_whole);
        match track.runs.back_mut().filter(|_| track.is_in_run) {
            Some(run) => *run = Run { len: run.len + len, thread },
            None if is_whole => {}
            None => track.runs.push_back(Run { len, thread }),
        }
        (track.thread, track.is_in_run) = (thread, !is_whole);
        track.has_whole_stack |= is_whole;
        self.samples += 1;
    }

    /// `None` if the sample is dropped. Otherwise its thread, which upstream names as of the end of
    /// the sample's run.
    #[inline]
    pub fn admit(
        &mut self,
        input: usize,
        thread: ThreadId,
        stack: StackId,
        tables: &Tables,
    ) -> Option<ThreadId> {
        let reach = self.reach(stack, tables);
        if reach == Reach::ThreadStart {
            return Some(thread);
        }
        let longest_dropped = self.longest_dropped;
        let track = self.track(input, thread, tables);
        let &Run { len, thread } = track.runs.front()?;
        track.passed += 1;
        if track.passed == len {
            track.runs.pop_front();
            track.passed = 0;
        }
        let is_gap = reach == Reach::Nowhere && track.has_whole_stack && len <= longest_dropped;
        self.dropped += u64::from(is_gap);
        (!is_gap).then_some(thread)
    }

    /// Every thread that had a sample, under its last name, in order of ids.
    pub fn threads(&self) -> Vec<ThreadId> {
        self.by_task.values().map(|&index| self.tracks[index].thread).collect()
    }

    pub fn tell_of_drops(&self) {
        if let Gaps { dropped: dropped @ 1.., samples, .. } = self {
            log::info!(
                "dropped {dropped} of {samples} samples for broken stacks; --remove-gaps 0 keeps them"
            );
        }
    }
}
