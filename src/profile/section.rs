//! Sections: named stretches of a thread's time, such as a frame or a request.

use std::cmp::Reverse;
use std::ops::Range;

use super::name::Name;
use crate::base::intern::handle;

handle! {
    /// A thread in the tables.
    pub struct ThreadId;
}

#[derive(Clone)]
pub struct Section {
    /// What the program called it.
    pub title: Name,
    /// The title without a number at its end. Sections of one name are compared with each other.
    pub name: Name,
    /// An asynchronous section has the thread that ended it.
    pub thread: ThreadId,
    pub time: Range<u64>,
    /// Whether it belongs to its whole process, and need not nest with others.
    pub is_async: bool,
    /// Whether it began before the recording did, or had not ended with it.
    pub is_partial: bool,
}

impl Section {
    pub fn duration(&self) -> u64 {
        self.time.end - self.time.start
    }

    /// Sorts by start, with each before those that are nested in it.
    pub(super) fn sort(sections: &mut [Section]) {
        // Of two that coincide, the inner one ended first.
        sections.reverse();
        sections.sort_by_key(|it| (it.time.start, Reverse(it.time.end)));
    }
}
