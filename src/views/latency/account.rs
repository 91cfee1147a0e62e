//! Accounting for a stretch of a thread's time, and following its waits to whoever ended them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::findings::{CpuUser, Part, Site, States, WokenBy};
use super::sites::{self, Place, Sites};
use super::timelines::{Slice, Timelines};
use crate::profile::{StackId, State, ThreadId, Waker};

/// A part that is less than this of its whole is not told.
const LEAST_SHARE: f64 = 0.05;
const MOST_PARTS: usize = 5;

/// How many wakers a wait is followed through.
const LONGEST_CHAIN: usize = 4;

/// A stretch of one thread's time.
#[derive(Clone)]
pub struct Stretch {
    pub thread: ThreadId,
    pub time: Range<u64>,
}

impl Stretch {
    pub fn duration(&self) -> u64 {
        length(&self.time)
    }
}

fn length(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}

/// Waits for a CPU are one group, since where a thread is preempted is chance.
type WaitKey = (State, Option<Place>);

struct Waits {
    total: u64,
    count: usize,
    /// With the part of it that counts.
    longest: (Slice, Range<u64>),
}

/// The sums of some stretches.
#[derive(Default)]
pub struct Sums {
    pub states: States,
    /// By path. Nanoseconds if the samples are of a clock.
    running: BTreeMap<StackId, f64>,
    waits: FxHashMap<WaitKey, Waits>,
    pub stretches: usize,
}

impl Sums {
    pub fn mean(&self, total: u64) -> u64 {
        total / self.stretches.max(1) as u64
    }
}

pub struct Accountant<'a> {
    timelines: &'a Timelines,
    sites: Sites<'a>,
}

impl<'a> Accountant<'a> {
    pub fn new(timelines: &'a Timelines) -> Accountant<'a> {
        Accountant { timelines, sites: Sites::new(&timelines.tables) }
    }

    pub fn sum(&mut self, stretches: &[Stretch]) -> Sums {
        let mut sums = Sums { stretches: stretches.len(), ..Sums::default() };
        let add = |total: &mut u64, more| *total = total.saturating_add(more);
        for stretch @ Stretch { thread, time } in stretches {
            let (timeline, mut running) = (self.timelines.of(*thread), stretch.duration());
            for slice in timeline.waits_in(time) {
                let (state, part) = (slice.state(), slice.clip(time));
                let place = (state != State::Runnable).then(|| self.sites.place(slice.stack));
                let first = || Waits { total: 0, count: 0, longest: (*slice, part.clone()) };
                let waits = sums.waits.entry((state, place)).or_insert_with(first);
                add(&mut waits.total, length(&part));
                add(&mut sums.states.0[state as usize], length(&part));
                running = running.saturating_sub(length(&part));
                waits.count += 1;
                if length(&part) > length(&waits.longest.1) {
                    waits.longest = (*slice, part);
                }
            }
            add(&mut sums.states.0[State::Running as usize], running);
            for slice in timeline.samples_in(time) {
                let path = self.sites.place(slice.stack).path;
                *sums.running.entry(path).or_default() += slice.weight as f64;
            }
        }
        // The switches tell exactly how long it ran, and the samples only where.
        if self.timelines.has_waits() {
            let (exact, sampled) =
                (sums.states.of(State::Running), sums.running.values().sum::<f64>());
            sums.running.values_mut().for_each(|it| *it *= exact as f64 / sampled.max(1.0));
            if sums.running.is_empty() {
                sums.running.insert(StackId::EMPTY, exact as f64);
            }
        }
        sums
    }

    /// The largest parts of `sums`, which are of `stretch`.
    pub fn parts(&mut self, stretch: &Stretch, sums: &Sums, typical: Option<&Sums>) -> Vec<Part> {
        self.parts_within(stretch, sums, typical, LONGEST_CHAIN)
    }

    fn parts_within(
        &mut self,
        stretch: &Stretch,
        sums: &Sums,
        typical: Option<&Sums>,
        depth: usize,
    ) -> Vec<Part> {
        let is_timed = self.timelines.is_timed;
        let whole = if is_timed { stretch.duration() as f64 } else { sums.running.values().sum() };
        let part = |state, amount: f64, site| Part {
            state,
            duration: is_timed.then_some(amount as u64),
            share: amount / whole.max(1.0),
            typical: None,
            waits: 0,
            site,
            woken_by: None,
            cpu_users: Vec::new(),
        };
        let hot = self.hot_paths(&sums.running, whole * LEAST_SHARE);
        let mut parts = Vec::from_iter(hot.iter().map(|(&path, &amount)| Part {
            typical: typical.filter(|_| is_timed).map(|it| {
                let is_its = |at: StackId| {
                    self.sites.callers(at).find(|it| hot.contains_key(it)) == Some(path)
                };
                it.mean(
                    it.running.iter().filter(|it| is_its(*it.0)).map(|it| it.1).sum::<f64>() as u64
                )
            }),
            ..part(State::Running, amount, self.sites.site(Place { call: None, path }))
        }));
        let mut waits =
            Vec::from_iter(sums.waits.iter().filter(|it| it.1.total as f64 >= whole * LEAST_SHARE));
        waits.sort_by_key(|(_, it)| (Reverse(it.total), it.longest.1.start));
        for (key, Waits { total, count, longest: (slice, time) }) in
            waits.into_iter().take(MOST_PARTS)
        {
            let place = self.sites.place(slice.stack);
            let waker = slice.wait.and_then(|wait| wait.waker);
            parts.push(Part {
                typical: typical.map(|it| it.mean(it.waits.get(key).map_or(0, |it| it.total))),
                waits: *count,
                woken_by: waker.map(|waker| self.woken_by(&waker, time, depth)),
                cpu_users: self.cpu_users(slice, stretch, *total),
                ..part(key.0, *total as f64, self.sites.site(place))
            });
        }
        parts.sort_by(|a, b| b.share.total_cmp(&a.share));
        parts.truncate(MOST_PARTS);
        parts
    }

    /// The deepest paths that have at least `least`, not counting what deeper ones among them have.
    fn hot_paths(&self, weights: &BTreeMap<StackId, f64>, least: f64) -> BTreeMap<StackId, f64> {
        let (mut rest, mut hot) = (weights.clone(), BTreeMap::new());
        let mut unplaced = rest.remove(&StackId::EMPTY).unwrap_or(0.0);
        // A callee's id is greater than its caller's.
        while let Some((path, weight)) = rest.pop_last() {
            match self.sites.paths.pop(path) {
                _ if weight >= least => _ = hot.insert(path, weight),
                Some((caller, _)) if caller != StackId::EMPTY => {
                    *rest.entry(caller).or_default() += weight
                }
                _ => unplaced += weight,
            }
        }
        hot.extend((unplaced >= least && unplaced > 0.0).then_some((StackId::EMPTY, unplaced)));
        hot
    }

    fn woken_by(&mut self, waker: &Waker, wait: &Range<u64>, depth: usize) -> WokenBy {
        let Timelines { tables, .. } = self.timelines;
        let Some(thread) = waker.thread else { return sites::interrupt(waker.stack, tables) };
        let start = self.timelines.of(thread).start().map(|start| start.max(wait.start));
        let time = start.map(|start| start..wait.end).filter(|time| depth > 0 && !time.is_empty());
        let meanwhile = time.map(|time| {
            let stretch = [Stretch { thread, time }];
            let sums = self.sum(&stretch);
            self.parts_within(&stretch[0], &sums, None, depth - 1)
        });
        let place = self.sites.place(waker.stack);
        // All that is known of a stranger is the kernel's way of waking.
        let is_recorded = start.is_some() || place.path != StackId::EMPTY;
        let site = if is_recorded { self.sites.site(place) } else { Site::default() };
        WokenBy::Thread {
            thread: (&tables[thread]).into(),
            site,
            meanwhile: meanwhile.unwrap_or_default(),
        }
    }

    /// Who ran during the `total` that `stretch` waited for a CPU, if `wait` is a part of that.
    fn cpu_users(&mut self, wait: &Slice, stretch: &Stretch, total: u64) -> Vec<CpuUser> {
        const MOST_USERS: usize = 3;
        let timelines = self.timelines;
        if wait.state() != State::Runnable {
            return Vec::new();
        }
        let mut users: BTreeMap<ThreadId, BTreeMap<StackId, f64>> = BTreeMap::new();
        let waits = timelines.of(stretch.thread).waits_in(&stretch.time).iter();
        for wait in waits.filter(|it| it.state() == State::Runnable) {
            // A thread that was preempted stays in that CPU's queue, and a woken one goes to its next.
            let was_woken = wait.wait.is_some_and(|it| it.was_woken);
            let cpu = if was_woken { wait.wait.and_then(|it| it.next_cpu) } else { wait.cpu };
            for slice in
                cpu.iter().flat_map(|&cpu| timelines.on_cpu(cpu, &wait.clip(&stretch.time)))
            {
                let path = self.sites.place(slice.stack).path;
                *users.entry(slice.thread).or_default().entry(path).or_default() +=
                    slice.weight as f64;
            }
        }
        let user = |(&thread, paths): (&ThreadId, &BTreeMap<StackId, f64>)| {
            let duration = paths.values().sum::<f64>();
            let hot = self.hot_paths(paths, duration / 2.0);
            let path = hot.keys().next().copied().unwrap_or(StackId::EMPTY);
            let site = self.sites.site(Place { call: None, path });
            CpuUser {
                thread: Some((&timelines.tables[thread]).into()),
                duration: total.min(duration as u64),
                site,
            }
        };
        let mut users = Vec::from_iter(users.iter().map(user));
        let unseen = users.iter().fold(total, |rest, it| rest.saturating_sub(it.duration));
        users.push(CpuUser { thread: None, duration: unseen, site: Site::default() });
        users.retain(|it| it.duration as f64 >= total as f64 * 2.0 * LEAST_SHARE);
        users.sort_by_key(|it| Reverse(it.duration));
        users.truncate(MOST_USERS);
        users
    }
}
