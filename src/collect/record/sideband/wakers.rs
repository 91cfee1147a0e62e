//! Wake-ups from perf's `sched:sched_waking`.
//!
//! It fires in the waker, so the targets' own event shows whom they wake, with their stacks. Until
//! early 2026 the kernel also gave a hit to the wakee's event. Since then, only an event of the
//! whole CPU sees an interrupt or a stranger wake a target; ours are filtered to just those wakees.

use std::collections::VecDeque;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::threads::{Members, Strangers};
use crate::base::bytes::{Cursor, Words};
use crate::collect::record::drain::Drain;
use crate::collect::record::store::Store;
use crate::collect::{Event, Group, OpenEvent};
use crate::events::Field;
use crate::formats::perfdata::extension::{WakeContext, Wakeup};
use crate::formats::perfdata::{AttrFlags, RawRecord, Record, Sample, context};
use crate::sys::{Scope, system};

/// A filter must fit in a page.
const WAKEES_PER_FILTER: usize = 200;

/// Hits of a closed event may still be in the rings, so its id is forgotten only after this many more.
const CLOSED_IDS_KEPT: usize = 4096;

/// Events of every CPU, for the wake-ups of some threads.
struct Watch {
    wakees: FxHashSet<u32>,
    events: Vec<OpenEvent>,
}

#[derive(Default)]
pub struct Wakers {
    /// The ids of the targets' own event.
    pub ids: FxHashSet<u64>,
    /// The tracepoint's `pid`. Without it, a hit only supplies the waker's stack.
    wakee: Option<Field>,
    /// In a pid namespace, our tid for each that the kernel has.
    local_tids: Option<FxHashMap<u32, u32>>,
    /// Those woken since they last came or went, as one wake-up may arrive twice.
    woken: FxHashSet<u32>,
    strangers: Strangers,
    /// What a [`Watch`] opens, unless none is needed or allowed.
    watching: Option<Event>,
    watches: Vec<Watch>,
    watch_ids: FxHashSet<u64>,
    closed_ids: VecDeque<u64>,
    /// The threads that are yet to get one.
    pub unwatched: Vec<u32>,
}

impl Wakers {
    /// `event` is the targets' own.
    pub fn new(event: &Event, wakee: Option<Field>, is_system_wide: bool) -> Wakers {
        let local_tids =
            (wakee.is_some() && system::is_in_pid_namespace()).then(FxHashMap::default);
        let watching = (wakee.is_some() && local_tids.is_none() && !is_system_wide).then(|| {
            let mut event = event.clone();
            event.attr.flags -= AttrFlags::INHERIT | AttrFlags::ENABLE_ON_EXEC;
            event.attr.flags |= AttrFlags::EXCLUDE_CALLCHAIN_USER;
            event.attr.sample_stack_user = 0;
            event
        });
        Wakers { wakee, local_tids, watching, ..Wakers::default() }
    }

    pub fn watch_new_threads(&mut self, drain: &mut Drain) {
        for wakees in std::mem::take(&mut self.unwatched).chunks(WAKEES_PER_FILTER) {
            if let Err(error) = self.watch(wakees, drain) {
                log::debug!("wake-ups by interrupts and other processes may be missed: {error:#}");
            }
        }
    }

    fn watch(&mut self, wakees: &[u32], drain: &mut Drain) -> Result<()> {
        let Some(event) = &self.watching else { return Ok(()) };
        let group = Group { events: vec![event.clone()], cpus: None };
        let filter = Vec::from_iter(wakees.iter().map(|tid| format!("pid=={tid}"))).join("||");
        let mut events = Vec::new();
        for cpu in system::online_cpus()? {
            for fd in group.open(Scope::System, cpu).map_err(|(_, error)| error)? {
                fd.set_filter(&filter)?;
                events.push(OpenEvent { id: fd.id()?, fd, event: 0, scope: Scope::System, cpu });
            }
        }
        drain.connect(&events)?;
        self.watch_ids.extend(events.iter().map(|it| it.id));
        events.iter().try_for_each(|it| it.fd.enable())?;
        self.watches.push(Watch { wakees: wakees.iter().copied().collect(), events });
        Ok(())
    }

    pub fn follow(&mut self, raw: &RawRecord, record: &Record) {
        match *record {
            Record::Switch { .. } => _ = self.woken.remove(&raw.sample_id().map_or(0, |id| id.tid)),
            Record::Exit(task) => {
                self.woken.remove(&task.tid);
                self.unwatched.retain(|&tid| tid != task.tid);
                self.local_tids.iter_mut().for_each(|all| all.retain(|_, tid| *tid != task.tid));
                let is_over = |it: &mut Watch| it.wakees.remove(&task.tid) && it.wakees.is_empty();
                let closed = self.watches.extract_if(.., is_over).flat_map(|it| it.events);
                self.closed_ids.extend(closed.map(|event| event.id));
                let excess = self.closed_ids.len().saturating_sub(CLOSED_IDS_KEPT);
                self.closed_ids.drain(..excess).for_each(|id| _ = self.watch_ids.remove(&id));
            }
            _ => {}
        }
    }

    /// Returns whether `sample` is a hit of ours.
    pub fn take(&mut self, sample: &Sample, members: &Members, store: &mut Store) -> Result<bool> {
        let mut common = Cursor(sample.raw);
        let (flags, kernels_tid) = (common.array::<4>().map_or(0, |it| it[2]), common.u32().ok());
        let is_member = members.process_of(sample.tid).is_some();
        if let Some((all, tid)) = self.local_tids.as_mut().zip(kernels_tid).filter(|_| is_member) {
            all.insert(tid, sample.tid);
        }
        if !self.ids.contains(&sample.id) {
            // A target's own event has that hit too, with its stack.
            match self.watch_ids.contains(&sample.id) {
                true if !is_member => {}
                is_ours => return Ok(is_ours),
            }
        }
        let Some(wakee) = self.wakee(sample, members, is_member) else { return Ok(true) };
        let &Sample { time, cpu, mut pid, mut tid, .. } = sample;
        // The last thread of a process has lost its id by the time it tells the parent.
        if let Some(last) = kernels_tid.filter(|_| tid == u32::MAX && self.local_tids.is_none()) {
            (pid, tid) = (last, last);
        }
        let (context, chain) = (WakeContext::from_flags(flags), Words::default());
        let mut wakeup = Wakeup { time, wakee, cpu, context, pid, tid, name: b"", chain };
        if is_member && context != WakeContext::HardIrq {
            return store.add_wakeup(wakeup, *sample).map(|()| true);
        }
        match context {
            WakeContext::HardIrq => (wakeup.pid, wakeup.tid) = (0, 0),
            _ if tid == 0 => {}
            _ => wakeup.name = &self.strangers.get(tid).1,
        }
        // A stranger's own stack is none of our business.
        let user = sample.callchain.iter().position(|it| it == context::USER);
        let kernel = &sample.callchain.as_bytes()[..8 * user.unwrap_or(sample.callchain.len())];
        let mut stripped = Sample::at(0, 0, time);
        (stripped.mode, stripped.ip, stripped.callchain) =
            (sample.mode, sample.ip, Words::new(kernel));
        store.add_wakeup(wakeup, stripped).map(|()| true)
    }

    /// `None` if the hit is of no use.
    fn wakee(&mut self, sample: &Sample, members: &Members, is_member: bool) -> Option<u32> {
        let Some(field) = &self.wakee else { return is_member.then_some(0) };
        let tid = field.integer(sample.raw)? as u32;
        let tid = self.local_tids.as_ref().map_or(Some(tid), |all| all.get(&tid).copied())?;
        (members.process_of(tid).is_some() && self.woken.insert(tid)).then_some(tid)
    }
}
