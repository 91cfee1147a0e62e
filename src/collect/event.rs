//! Events and their groups, as they are to be opened.

use std::io;

use crate::events::{CpuScope, EventSpec};
use crate::formats::perfdata::{Attr, AttrFlags, SampleType};
use crate::sys::android::Android;
use crate::sys::{PerfFd, Scope, system};

/// An event, and how it is to be opened.
#[derive(Clone, Debug)]
pub struct Event {
    pub spec: EventSpec,
    pub attr: Attr,
    /// A tracepoint filter, from [`Selector::set_filter`](super::Selector::set_filter).
    pub filter: Option<String>,
}

impl From<EventSpec> for Event {
    fn from(spec: EventSpec) -> Event {
        Event { attr: spec.attr(), spec, filter: None }
    }
}

impl Event {
    /// Whether some CPU can count the event, for user space at least.
    pub fn is_supported(&self) -> bool {
        let flags = AttrFlags::DISABLED | AttrFlags::EXCLUDE_KERNEL;
        let attr = Attr { flags: self.attr.flags | flags, ..self.attr };
        system::online_cpus().unwrap_or_default().into_iter().any(|cpu| {
            let attr = self.spec.event.attr_on(cpu, &attr);
            attr.is_some_and(|attr| PerfFd::open(&attr, Scope::CALLER, Some(cpu), None).is_ok())
        })
    }

    /// Whether we may have a tracepoint's fields, which can hold kernel addresses.
    pub fn may_show_fields(&self) -> bool {
        let attr = Attr { sample_type: SampleType::RAW, flags: AttrFlags::DISABLED, ..self.attr };
        !Android::hides_kernel() && PerfFd::open(&attr, Scope::CALLER, None, None).is_ok()
    }
}

/// Events that count together or not at all. The first leads.
#[derive(Clone, Debug)]
pub struct Group {
    pub events: Vec<Event>,
    /// The CPUs to count on, if not all.
    pub cpus: Option<Vec<u32>>,
}

impl Group {
    /// Those of the `online` CPUs that the group is to be opened on.
    pub fn cpus_among(&self, online: &[u32]) -> Vec<u32> {
        let is_uncore = |event: &Event| matches!(event.spec.event.reach, CpuScope::Uncore(_));
        let chosen = self.cpus.as_ref().filter(|_| !self.events.iter().any(is_uncore));
        let counts = |&cpu: &u32| {
            chosen.is_none_or(|cpus| cpus.contains(&cpu))
                && self.events.iter().all(|e| e.spec.event.attr_on(cpu, &e.attr).is_some())
        };
        online.iter().copied().filter(counts).collect()
    }

    /// Opens every event, or says which one failed.
    pub(super) fn open(&self, scope: Scope, cpu: u32) -> Result<Vec<PerfFd>, (usize, io::Error)> {
        let mut fds = Vec::with_capacity(self.events.len());
        for (i, event) in self.events.iter().enumerate() {
            let attr = event.spec.event.attr_on(cpu, &event.attr).unwrap_or(event.attr);
            fds.push(PerfFd::open(&attr, scope, Some(cpu), fds.first()).map_err(|e| (i, e))?);
        }
        Ok(fds)
    }
}
