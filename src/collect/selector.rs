//! From event names to events of this machine, adding the probes that they need.

use anyhow::{Result, bail, ensure};

use super::Event;
use super::probe_sites::{self, Site};
use crate::base::arch::Arch;
use crate::base::values;
use crate::events::{Catalog, Filter, Tracepoints};
use crate::sys::{ProbeKind, Probes, system, tracefs};

/// Looks events up. It owns their probes, so it must outlive the [`EventSet`](super::EventSet).
pub struct Selector {
    pub catalog: Catalog,
    pub probes: Probes,
    /// Where those uprobes are that catch a return, each with the file that its place refers to.
    pub return_probes: Vec<(String, Option<Site>)>,
}

impl Selector {
    pub fn new() -> Selector {
        let tracepoints = Tracepoints::Tracefs(Box::new(tracefs::locate));
        let catalog = Catalog::new("/", Arch::BUILD, tracepoints);
        Selector { catalog, probes: Probes::default(), return_probes: Vec::new() }
    }

    /// Adds a uprobe in the kernel's syntax, in which `PATH:FUNCTION+OFFSET` may be the place.
    pub fn add_uprobe(&mut self, definition: &str) -> Result<()> {
        let mut words = definition.trim().splitn(3, ' ');
        let [head, place, fields] = [(); 3].map(|()| words.next().unwrap_or_default());
        let is_offset = |it: &str| it.starts_with(|first: char| first.is_ascii_digit());
        let is_named = place.rsplit_once(':').is_some_and(|(_, last)| !is_offset(last));
        if !is_named {
            self.probes.add(ProbeKind::User, definition)?;
            self.return_probes.extend(head.starts_with('r').then(|| (place.to_owned(), None)));
            return Ok(());
        }
        let (function, past) =
            place.rsplit_once('+').filter(|it| is_offset(it.1)).unwrap_or((place, "0"));
        let function =
            if function.contains('/') { function.into() } else { format!("./{function}") };
        // Without a name of its own, the event has the function's.
        let name = function.rsplit(':').next().unwrap_or_default();
        let head = match head {
            "p" => format!("p:{name}"),
            "r" => format!("r:{name}__return"),
            _ => head.to_owned(),
        };
        for (index, site) in probe_sites::find(&function, None, None)?.into_iter().enumerate() {
            let (place, probes) = (site.place(values::unsigned(past)?), &mut self.probes);
            let add = if index == 0 { Probes::add } else { Probes::add_to_event };
            add(probes, ProbeKind::User, &format!("{head} {place} {fields}"))?;
            self.return_probes.extend(head.starts_with('r').then_some((place, Some(site))));
        }
        Ok(())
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
