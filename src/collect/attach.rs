//! Opening events for a process that keeps starting threads, so that each thread has them once.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::event_set::Attempt;
use super::inheritance::{Inherited, Markers};
use super::{EventSet, Targets};
use crate::formats::perfdata::AttrFlags;
use crate::sys::{Scope, procfs};

/// Long enough for a `clone` that was under way to finish.
const SETTLING_TIME: Duration = Duration::from_millis(1);

/// How long to retry without progress.
const RETRY_TIMEOUT: Duration = Duration::from_secs(5);

impl EventSet {
    pub(super) fn attach(&mut self, cpus: &[u32]) -> Result<Attempt> {
        let (scopes, mut attempt) = (self.targets.scopes(), self.new_attempt());
        self.open_untried(&scopes, cpus, &mut attempt)?;
        if !matches!(self.targets, Targets::Running(_)) || self.is_settled(&scopes) {
            return Ok(attempt);
        }
        if !self.events().any(|event| event.attr.has(AttrFlags::INHERIT)) {
            self.open_untried(&self.targets.scopes(), cpus, &mut attempt)?;
            return Ok(attempt);
        }
        // The new threads may or may not have inherited events, so start over.
        self.attach_with_markers(cpus).or_else(|error| {
            log::warn!("Threads that started while attaching may be left out: {error:#}.");
            self.close(|_| true);
            let mut attempt = self.new_attempt();
            self.open_untried(&self.targets.scopes(), cpus, &mut attempt).map(|()| attempt)
        })
    }

    fn is_settled(&self, known: &BTreeSet<Scope>) -> bool {
        std::thread::sleep(SETTLING_TIME);
        self.targets.scopes().is_subset(known)
    }

    fn attach_with_markers(&mut self, cpus: &[u32]) -> Result<Attempt> {
        self.close(|_| true);
        let mut markers = Markers::new(cpus).context("cannot map a ring")?;
        let (mut attempt, mut opened) = (self.new_attempt(), BTreeSet::new());
        // Threads that are known to have no events.
        let mut bare = self.targets.scopes();
        let (mut deadline, mut stable_rounds) = (None, 0);
        // Listing threads can skip one while another exits, so require two rounds without change.
        while stable_rounds < 2 {
            for scope in std::mem::take(&mut bare) {
                markers.open(Inherited::Some(scope))?;
                self.open_untried(&BTreeSet::from([scope]), cpus, &mut attempt)?;
                markers.open(Inherited::All(scope))?;
                markers.read()?;
                opened.insert(scope);
            }
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + RETRY_TIMEOUT);
            ensure!(Instant::now() < deadline, "they keep starting");
            std::thread::sleep(SETTLING_TIME);
            stable_rounds += 1;
            let listed = self.targets.scopes();
            markers.read()?;
            for scope in &listed - &opened {
                let tid = scope.tid() as u32;
                while !matches!(markers.inherited(scope), Some(Inherited::All(_))) {
                    let has_run = procfs::has_run(tid);
                    markers.read()?;
                    match (markers.inherited(scope), has_run) {
                        (Some(Inherited::All(_)), _) => break,
                        (_, Some(false)) => {
                            ensure!(Instant::now() < deadline, "one of them does not get to run");
                            std::thread::sleep(SETTLING_TIME);
                            continue;
                        }
                        // It is gone, but may have started a thread that we have yet to see.
                        (_, None) => {}
                        (None, Some(true)) => drop(bare.insert(scope)),
                        (Some(Inherited::Some(parent)), Some(true)) => {
                            self.close(|it| it == parent);
                            markers.close(parent);
                            bare.extend([parent, scope]);
                        }
                    }
                    stable_rounds = 0;
                    break;
                }
            }
        }
        Ok(attempt)
    }
}
