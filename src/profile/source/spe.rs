//! The operations that Arm SPE sampled, as samples of its event and of what happened to them.

use std::collections::VecDeque;

use anyhow::Result;

use super::context::Context;
use crate::etm::{self, SpeReader};
use crate::formats::perfdata::{RawRecord, Recording, SampleId};
use crate::formats::spe::{Events, Operation};
use crate::profile::metadata::EventInfo;
use crate::profile::sample::RawSample;
use crate::profile::stacks::StackId;

/// The events that follow the recording's own. The first weighs every operation by its cycles.
const EVENTS: [(&str, Events); 6] = [
    ("latency", Events::empty()),
    ("l1d-miss", Events::L1D_REFILL),
    ("llc-miss", Events::LLC_REFILL),
    ("tlb-miss", Events::TLB_REFILL),
    ("branch-miss", Events::MISPRED),
    ("remote-access", Events::REMOTE_ACCESS),
];

pub fn further_events(recording: &Recording) -> Result<Vec<EventInfo>> {
    let attr = etm::spe_event(recording)?.map(|index| recording.events[index].attr);
    let events =
        attr.iter().flat_map(|&attr| EVENTS.map(|it| EventInfo::new(it.0.into(), Some(attr))));
    Ok(events.collect())
}

pub struct SpeSamples {
    pub reader: SpeReader,
    /// The index of SPE's own event, and of the first of [`EVENTS`].
    event: usize,
    first_further: usize,
    /// How many operations each sampled one stands for.
    period: u64,
    operations: VecDeque<(SampleId, Operation)>,
    /// How many of its events the first of those has been through.
    done: usize,
}

impl SpeSamples {
    pub fn new(recording: &Recording) -> Result<Option<SpeSamples>> {
        let Some(event) = etm::spe_event(recording)? else { return Ok(None) };
        Ok(Some(SpeSamples {
            reader: SpeReader::new(recording)?,
            event,
            first_further: recording.events.len(),
            period: recording.events[event].attr.sample_period.max(1),
            operations: VecDeque::new(),
            done: 0,
        }))
    }

    pub fn take(&mut self, aux: &RawRecord, context: &Context) -> Result<()> {
        self.operations.extend(self.reader.read(aux, &context.resolver.processes)?);
        Ok(())
    }

    pub fn next(&mut self, context: &mut Context) -> Option<RawSample> {
        let (id, operation, event, count) = loop {
            let &(id, operation) = self.operations.front()?;
            let further = self.done.checked_sub(1);
            self.done = (self.done + 1) % (EVENTS.len() + 1);
            self.operations.drain(..usize::from(self.done == 0));
            let count = match further {
                None => 1,
                Some(0) => operation.latency.unwrap_or(0),
                Some(index) => operation.events.contains(EVENTS[index].1).into(),
            };
            if count != 0 {
                break (
                    id,
                    operation,
                    further.map_or(self.event, |it| self.first_further + it),
                    count,
                );
            }
        };
        let mut sample = RawSample {
            event,
            thread: context.threads.get(id.pid, id.tid, &mut context.resolver),
            time: id.time,
            weight: self.period.saturating_mul(count.into()),
            cpu: Some(id.cpu),
            stack: StackId::EMPTY,
            is_off_cpu: false,
        };
        if context.admits(&sample, context.interests[event]) {
            let (resolver, mut frames) = (&mut context.resolver, Vec::new());
            resolver.extend(&mut frames, id.pid, [(operation.pc, operation.in_kernel)].into_iter());
            sample.stack = resolver.tables.stacks.intern(&frames);
            context.details.address = operation.data_address.unwrap_or(0);
            if context.keep_records {
                context.note_sites(id.pid, &frames);
            }
        }
        Some(sample)
    }
}
