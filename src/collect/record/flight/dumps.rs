//! When the flight recorder writes a file.

use std::collections::BTreeSet;

use crate::formats::perfdata::extension::Section;

/// `--keep-last` and `--dump-when`.
#[derive(Clone)]
pub struct FlightPlan {
    /// Nanoseconds.
    pub length: u64,
    pub triggers: Vec<Trigger>,
}

#[derive(Clone)]
pub struct Trigger {
    pub section: String,
    /// Nanoseconds.
    pub slower_than: u64,
}

pub struct Dumps {
    pub plan: FlightPlan,
    /// The times at which the dumps that are due will end.
    pending: BTreeSet<u64>,
    /// The end of the latest that a section asked for.
    last_triggered: Option<u64>,
    /// By trigger, whether any section has had its name.
    was_seen: Vec<bool>,
}

impl Dumps {
    pub fn new(plan: FlightPlan) -> Dumps {
        let was_seen = vec![false; plan.triggers.len()];
        Dumps { plan, pending: BTreeSet::new(), last_triggered: None, was_seen }
    }

    pub fn request(&mut self, time: u64) {
        self.pending.insert(time);
    }

    pub fn judge(&mut self, section: &Section) {
        let mut is_slow = false;
        for (trigger, was_seen) in self.plan.triggers.iter().zip(&mut self.was_seen) {
            if [section.name(), section.title].contains(&trigger.section.as_bytes()) {
                *was_seen = true;
                is_slow |= section.end - section.start > trigger.slower_than;
            }
        }
        // A run of slow sections must not make a dump each. So the next one waits until half of it
        // is new, but no longer than it can hold this section.
        let length = self.plan.length;
        let end = match self.last_triggered {
            _ if !is_slow => return,
            Some(last) if section.end <= last => return,
            Some(last) => last.saturating_add(length / 2).min(section.start.saturating_add(length)),
            None => 0,
        };
        self.pending.insert(*self.last_triggered.insert(end.max(section.end)));
    }

    /// The end of a dump whose records have all come by `time`.
    pub fn take_due(&mut self, time: u64) -> Option<u64> {
        self.pending.first().filter(|&&end| end <= time)?;
        self.pending.pop_first()
    }

    pub fn unseen_names(&self) -> impl Iterator<Item = &str> {
        let triggers = self.plan.triggers.iter().zip(&self.was_seen);
        triggers.filter(|(_, was_seen)| !**was_seen).map(|(trigger, _)| &*trigger.section)
    }
}
