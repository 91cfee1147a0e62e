//! `trace-sched` on the running system.

use std::io::Write;

use anyhow::{Context, Result};

use crate::collect::record::{LiveSample, View};
use crate::profile::{EventInfo, Resolver};
use crate::views::sched::{Config, EVENT, Runtimes};

pub struct TraceSched {
    config: Config,
    runtimes: Option<Runtimes>,
}

impl TraceSched {
    pub fn new(config: Config) -> TraceSched {
        TraceSched { config, runtimes: None }
    }
}

impl View for TraceSched {
    fn begin(&mut self, events: Vec<EventInfo>) -> Result<()> {
        let runtimes = Runtimes::new(&events, self.config.clone())
            .with_context(|| format!("cannot read the format of {EVENT}; run as root"))?;
        self.runtimes.insert(runtimes).tracer = Some(std::process::id());
        Ok(())
    }

    fn take(
        &mut self,
        resolver: &Resolver,
        &LiveSample { event, thread, record, .. }: &LiveSample,
    ) {
        if let Some(runtimes) = &mut self.runtimes {
            runtimes.add(event, &resolver.tables[thread], record.time, record.raw);
        }
    }

    fn update(&mut self, _: &mut Resolver, _: u64, _: &mut dyn Write) -> Result<bool> {
        Ok(true)
    }

    fn finish(&mut self, _: &mut Resolver, lost: u64, out: &mut dyn Write) -> Result<()> {
        self.runtimes.iter().try_for_each(|runtimes| runtimes.print(lost, out))
    }
}
