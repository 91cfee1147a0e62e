//! Which of the samples are shown.

use std::mem::discriminant;
use std::ops::Range;

use super::samples::Samples;
use crate::base::intern::Memo;
use crate::profile::{Focus, FrameFilter, Group, Key, RowKey, Sum, Thread};

/// One step of narrowing.
#[derive(Clone, PartialEq)]
pub enum Narrowing {
    /// The threads that have these values.
    Threads(Vec<(Key, String)>),
    Library(String),
    Section {
        name: String,
        is_slowest_only: bool,
    },
    /// Nanoseconds from the start of the recording.
    Time(Range<u64>),
}

impl Narrowing {
    pub fn describe(&self) -> String {
        match self {
            Narrowing::Threads(values) => Vec::from_iter(values.iter().map(|it| &*it.1)).join(" "),
            Narrowing::Library(path) => file_name(path).into(),
            Narrowing::Section { name, is_slowest_only: false } => name.clone(),
            Narrowing::Section { name, .. } => format!("slowest {name}"),
            Narrowing::Time(Range { start, end: u64::MAX }) => {
                format!("from {} s", seconds(*start))
            }
            Narrowing::Time(time) => format!("{} to {} s", seconds(time.start), seconds(time.end)),
        }
    }
}

pub fn seconds(nanos: u64) -> f64 {
    nanos as f64 / 1e9
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[derive(Clone, Default)]
pub struct Scope {
    /// An index into the shown events.
    pub event: usize,
    pub hide_kernel: bool,
    pub hide_user: bool,
    /// The rows that the command line asked for.
    pub only: FrameFilter,
    /// In the order in which they were chosen.
    pub narrowings: Vec<Narrowing>,
}

impl Scope {
    /// The narrowings that no later one has replaced. Those to threads add up.
    pub fn in_effect(&self) -> impl Iterator<Item = &Narrowing> {
        let is_kept = |&(index, it): &(usize, &Narrowing)| {
            let mut later = self.narrowings[index + 1..].iter();
            matches!(it, Narrowing::Threads(_))
                || !later.any(|other| discriminant(other) == discriminant(it))
        };
        self.narrowings.iter().enumerate().filter(is_kept).map(|it| it.1)
    }

    pub fn admits_thread(&self, thread: &Thread) -> bool {
        self.narrowings.iter().all(|narrowing| match narrowing {
            Narrowing::Threads(values) => values.iter().all(|(key, value)| {
                RowKey::of_thread(&[*key], thread).value(*key).to_string() == *value
            }),
            _ => true,
        })
    }

    pub fn groups<'a>(&self, samples: &'a Samples) -> Vec<(&'a Group, Sum, &'a [u64])> {
        let (tables, mut verdicts) = (samples.tables(), Memo::default());
        let is_hidden = |group: &Group| {
            let in_kernel =
                || samples.stacks().pop(group.stack).is_some_and(|it| tables[it.1].in_kernel);
            self.hide_kernel && in_kernel() || self.hide_user && !in_kernel()
        };
        let groups = samples.sums.of_event(samples.events[self.event].id);
        Vec::from_iter(groups.filter(|(group, ..)| {
            *verdicts.get(group.thread, || self.admits_thread(&tables[group.thread]))
                && !is_hidden(group)
        }))
    }

    pub fn frame_filter(&self, samples: &Samples) -> FrameFilter {
        let mut only = self.only.clone();
        for narrowing in self.in_effect() {
            let Narrowing::Library(name) = narrowing else { continue };
            only.libraries = match samples.library_names {
                Some(names) => {
                    names.iter().filter(|it| **it.1 == **name).map(|it| it.0.to_string()).collect()
                }
                None => vec![name.clone()],
            };
        }
        only
    }

    /// The command line's `focus`, with the narrowings that only another reading can apply.
    pub fn focus(&self, mut focus: Focus) -> Focus {
        for narrowing in self.in_effect() {
            match narrowing {
                Narrowing::Section { name, is_slowest_only } => {
                    focus.sections = vec![name.clone()];
                    focus.slowest = is_slowest_only.then_some(1).or(focus.slowest);
                }
                Narrowing::Time(time) => focus.time = Some(time.clone()),
                _ => {}
            }
        }
        focus
    }
}
