//! The thread that empties the kernel's rings, so that slow work elsewhere loses nothing.

use std::collections::BTreeMap;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{Builder, JoinHandle};

use anyhow::{Context, Result, anyhow};

use super::Buffers;
use super::batches::{self, BufferReturn};
use super::periods::Periods;
use super::queue::{Pressure, RecordFilter};
use super::ring_reader::{Channels, RingReader};
use super::ring_sizes::{Remedies, is_high_rate, map_rings};
use crate::collect::{EventSet, OpenEvent};
use crate::formats::perfdata::{Attr, TimeConv};
use crate::sys::android::Android;
use crate::sys::{PerfFd, Ring, system};

/// Enough for a fifth of a second in which none gets a second turn.
const STANDBYS: usize = 32;

/// The event that traces instructions, and the size of its buffer on each CPU.
#[derive(Clone, Copy)]
pub struct TraceBuffer {
    pub event: usize,
    pub size: usize,
}

impl TraceBuffer {
    /// The one of `events` that is to own the ring of `cpu`.
    fn owner(self, events: &[OpenEvent], cpu: u32) -> Option<(&PerfFd, usize)> {
        let owner = events.iter().find(|open| open.event == self.event && open.cpu == cpu)?;
        Some((&owner.fd, self.size))
    }
}

/// The main thread's end.
pub struct Drain {
    attr: Attr,
    trace: Option<TraceBuffer>,
    /// For the times in that trace.
    pub time_conv: Option<TimeConv>,
    pages: usize,
    pub remedies: Remedies,
    periods: Option<Periods>,
    owners: BTreeMap<u32, Arc<PerfFd>>,
    new_rings: Sender<Ring>,
    /// A byte announces a new ring, and closing it asks the thread to finish.
    to_thread: Option<PipeWriter>,
    /// A byte announces a batch.
    from_thread: PipeReader,
    batches: Receiver<Vec<u8>>,
    returns: BufferReturn,
    thread: Option<JoinHandle<io::Result<()>>>,
    pub pressure: Arc<Pressure>,
}

impl Drain {
    /// Gives `events`, whose records are all laid out as `attr` says, a ring for each CPU.
    pub fn start(events: &EventSet, attr: &Attr, buffers: Buffers) -> Result<Drain> {
        Drain::start_with(events, attr, buffers, None)
    }

    pub fn start_with(
        events: &EventSet,
        attr: &Attr,
        buffers: Buffers,
        filter: Option<Box<dyn RecordFilter>>,
    ) -> Result<Drain> {
        let (trace, periods, events) = (buffers.trace, Periods::of(events), events.fds());
        let mut cpus: Vec<u32> = events.iter().map(|event| event.cpu).collect();
        cpus.sort_unstable();
        cpus.dedup();
        let map =
            |cpu, pages| Ring::new(cpu, pages, attr, trace.and_then(|it| it.owner(events, cpu)));
        let (rings, pages) =
            map_rings(&cpus, attr, buffers.ring_pages, &map).map_err(|error| match trace {
                Some(_) => {
                    error.context("cannot map the trace's buffers; try a smaller --aux-buffer-size")
                }
                None => error,
            })?;
        let time_conv = trace.and(rings.first()).and_then(Ring::time_conv);
        let owners: BTreeMap<_, _> = cpus.into_iter().zip(rings.iter().map(Ring::owner)).collect();

        let ((commands, to_thread), (from_thread, notices)) = (io::pipe()?, io::pipe()?);
        let ((new_rings, ring_inbox), (batch_outbox, batches)) = (mpsc::channel(), mpsc::channel());
        rings.into_iter().for_each(|ring| _ = new_rings.send(ring));
        let (returns, spares) = batches::pool();
        if is_high_rate(attr) {
            returns.prefault(buffers.queue_size / 2);
        }
        let pressure = Arc::<Pressure>::default();
        let channels = Channels {
            commands,
            new_rings: ring_inbox,
            notices,
            batches: batch_outbox,
            spares,
            pressure: pressure.clone(),
        };
        let reader = RingReader::new(*attr, buffers, filter, periods.clone(), channels);
        // Android lets even an app raise its priority. Without stacks, a ring lasts for seconds.
        let has_priority = system::may_raise_priority() || Android::is_present();
        let standbys = if has_priority || attr.sample_stack_user == 0 { 0 } else { STANDBYS };
        let thread = Builder::new().name("drain".into()).spawn(move || reader.run(standbys))?;
        let mut drain = Drain {
            attr: *attr,
            trace,
            time_conv,
            pages,
            remedies: Remedies::of(attr, pages, owners.len()),
            periods,
            owners,
            new_rings,
            to_thread: Some(to_thread),
            from_thread,
            batches,
            returns,
            thread: Some(thread),
            pressure,
        };
        drain.connect(events)?;
        Ok(drain)
    }

    /// Points `events` at their CPUs' rings, and maps any that is missing.
    pub fn connect(&mut self, events: &[OpenEvent]) -> Result<()> {
        self.periods.iter().for_each(|periods| periods.add(events));
        for OpenEvent { fd, cpu, id, .. } in events {
            if !self.owners.contains_key(cpu) {
                let tracer = self.trace.and_then(|trace| trace.owner(events, *cpu));
                let ring = Ring::new(*cpu, self.pages, &self.attr, tracer)
                    .with_context(|| format!("cannot map a ring for cpu {cpu}"))?;
                self.owners.insert(*cpu, ring.owner());
                self.new_rings
                    .send(ring)
                    .map_err(|_| anyhow!("the thread that reads the rings has ended"))?;
                self.to_thread.iter_mut().try_for_each(|pipe| pipe.write_all(&[0]))?;
            }
            if self.trace.is_none() || self.owners[cpu].id()? != *id {
                fd.set_output(&self.owners[cpu]).context("cannot point an event at its ring")?;
            }
        }
        Ok(())
    }

    /// Waits for the next batch of whole records in time order, and passes it to `take`. Returns
    /// false once the thread has ended and there are no more. Each `aux` record is followed by the
    /// size of its trace, which is 0 if that was lost, and by the trace.
    pub fn receive(&mut self, take: impl FnOnce(&[u8]) -> Result<()>) -> Result<bool> {
        // Once the thread has ended, end-of-file wakes us for any remaining batches.
        let _announced = self.from_thread.read(&mut [0])?;
        let Ok(batch) = self.batches.recv() else {
            let ended = self.thread.take().map(|thread| {
                thread.join().map_err(|_| anyhow!("the thread that reads the rings failed"))
            });
            ended.transpose()?.transpose().context("cannot read the kernel's rings")?;
            return Ok(false);
        };
        take(&batch)?;
        self.pressure.queued_bytes.fetch_sub(batch.len(), Relaxed);
        self.returns.give_back(batch);
        Ok(true)
    }

    /// Takes the memory that an ordinary stall needs now, and not when the first one comes.
    pub fn prefault(&self) {
        self.returns.prefault(8 * batches::BATCH_SIZE);
    }

    /// Whether records wait in the queue.
    pub fn is_behind(&self) -> bool {
        self.pressure.queued_bytes() > 0
    }

    /// Has the thread empty the rings once more and end. Stop the events first.
    pub fn finish(&mut self) {
        self.to_thread = None;
    }
}

impl AsFd for Drain {
    /// Is readable when [`Drain::receive`] would not wait.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.from_thread.as_fd()
    }
}
