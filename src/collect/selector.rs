//! From event names to events of this machine, adding the probes that they need.

use anyhow::{Result, bail, ensure};

use super::Event;
use crate::base::arch::Arch;
use crate::events::{Catalog, Filter, Tracepoints};
use crate::sys::{ProbeKind, Probes, system, tracefs};

/// Looks events up. It owns their probes, so it must outlive the [`EventSet`](super::EventSet).
pub struct Selector {
    pub catalog: Catalog,
    pub probes: Probes,
}

impl Selector {
    pub fn new() -> Selector {
        let tracepoints = Tracepoints::Tracefs(Box::new(tracefs::locate));
        Selector { catalog: Catalog::new("/", Arch::BUILD, tracepoints), probes: Probes::default() }
    }

    /// The event for a name with its modifiers. `kprobes:FUNCTION` gets a probe if it has none.
    pub fn event(&mut self, text: &str) -> Result<Event> {
        let probed = text.strip_prefix("kprobes:").and_then(|rest| rest.split(':').next());
        if let Some(function) = probed
            && self.catalog.tracepoints.find(&format!("kprobes:{function}"))?.is_none()
        {
            self.probes.add(ProbeKind::Kernel, &format!("p:{function} {function}"))?;
        }
        self.catalog.parse(text).map(Event::from)
    }

    /// Makes a tracepoint count only the hits that match `filter`.
    pub fn set_filter(&self, event: &mut Event, filter: &str) -> Result<()> {
        let name = &event.spec.event.name;
        ensure!(event.spec.event.is_tracepoint(), "{name} is no tracepoint, so takes no filter");
        let filter = Filter::parse(filter, system::kernel_version() >= (4, 19))?;
        if let Some(format) = self.catalog.tracepoints.format(name) {
            let known: Vec<&str> = format.fields.iter().map(|field| &*field.name).collect();
            // The kernel offers these for every tracepoint.
            let is_generic = |field: &str| matches!(field, "cpu" | "CPU" | "comm" | "COMM");
            let is_known = |field: &&String| known.contains(&field.as_str()) || is_generic(field);
            if let Some(field) = filter.fields.iter().find(|field| !is_known(field)) {
                bail!("{name} has no field '{field}'; its fields are {}", known.join(", "));
            }
        }
        event.filter = Some(filter.text);
        Ok(())
    }
}
