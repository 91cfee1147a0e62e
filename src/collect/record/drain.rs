//! The thread that empties the kernel's rings, so that slow work elsewhere loses nothing.

use std::collections::BTreeMap;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use super::Buffers;
use super::batches::{self, BATCH_SIZE, BufferPool, BufferReturn};
use super::periods::{self, Periods};
use super::queue::{Pressure, Queue, RecordFilter};
use crate::base::bytes::{Put, Words};
use crate::collect::{EventSet, OpenEvent};
use crate::formats::perfdata::{
    Attr, AttrFlags, RawRecord, RecordHeader, Sample, SampleType, TimeConv, encode, kind,
};
use crate::sys::{PerfFd, Ring, system, wait_readable};

/// The longest that a record waits in a ring that fills slowly.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

/// Shorter with stacks, since live-stack snapshots begin only once a cut chain has arrived.
const LONGEST_WAIT_FOR_STACKS: Duration = Duration::from_millis(20);

/// The rings of a trace cannot be waited on, so they are read this often.
const LONGEST_WAIT_FOR_TRACE: Duration = Duration::from_millis(10);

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
        let owners = cpus.into_iter().zip(rings.iter().map(Ring::owner)).collect();

        let ((commands, to_thread), (from_thread, notices)) = (io::pipe()?, io::pipe()?);
        let ((new_rings, ring_inbox), (batch_outbox, batches)) = (mpsc::channel(), mpsc::channel());
        let (returns, spares) = batches::pool();
        if is_high_rate(attr) {
            returns.prefault(buffers.queue_size / 2);
        }
        let pressure = Arc::<Pressure>::default();
        let worker = Worker {
            attr: *attr,
            buffers,
            filter,
            periods: periods.clone(),
            fronts: vec![None; rings.len()],
            may_have_lost: vec![false; rings.len()],
            rings,
            batch: Vec::new(),
            batch_outbox,
            spares,
            notices,
            pressure: pressure.clone(),
        };
        let thread = std::thread::Builder::new()
            .name("drain".into())
            .spawn(|| worker.run(commands, ring_inbox))?;
        let mut drain = Drain {
            attr: *attr,
            trace,
            time_conv,
            pages,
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

/// Whether stack copies may come so fast that a moment's delay fills a ring.
pub fn is_high_rate(attr: &Attr) -> bool {
    attr.sample_stack_user > 0 && attr.has(AttrFlags::FREQ) && attr.sample_period >= 10_000
}

/// Maps rings of the wanted size, or the largest that the limit on locked memory allows.
fn map_rings(
    cpus: &[u32],
    attr: &Attr,
    wanted: Option<usize>,
    map: &dyn Fn(u32, usize) -> io::Result<Ring>,
) -> Result<(Vec<Ring>, usize)> {
    const FIX: &str = "raise `ulimit -l`, or run `sysctl kernel.perf_event_mlock_kb=65536` as root";
    let has_stacks = attr.sample_type.contains(SampleType::STACK_USER);
    // A sample occupies the whole stack copy in the ring, however little of it is valid.
    let size = match (has_stacks, attr.sample_type.contains(SampleType::RAW)) {
        (true, _) if cpus.len() <= 2 => 16 << 20,
        (true, _) if cpus.len() <= 4 => 8 << 20,
        (true, _) | (_, true) => 4 << 20,
        _ => 1 << 20,
    };
    let largest_record = attr.sample_stack_user as usize + 1024;
    let first = wanted.unwrap_or(size / system::page_size());
    let fewest = (largest_record + 1).div_ceil(system::page_size()).next_power_of_two();
    if first < fewest {
        bail!(
            "-m {first} is too small for one sample; give at least {fewest}, or copy less stack with --call-graph dwarf,8192"
        );
    }
    let mut pages = first;
    loop {
        match cpus.iter().map(|&cpu| map(cpu, pages)).collect() {
            Ok(rings) => {
                let is_cramped = pages * system::page_size() < 16 * largest_record;
                if pages < first && (wanted.is_some() || is_cramped) {
                    log::info!(
                        "Using rings of {pages} pages, not {first}, for want of locked memory. If samples are lost, {FIX}."
                    );
                }
                return Ok((rings, pages));
            }
            Err(error)
                if !matches!(
                    error.kind(),
                    io::ErrorKind::PermissionDenied | io::ErrorKind::OutOfMemory
                ) =>
            {
                return Err(error).context("cannot map the kernel's rings");
            }
            Err(_) if pages > fewest => pages /= 2,
            Err(_) => bail!(
                "too little memory may be locked for a ring of {pages} pages on each CPU; {FIX}"
            ),
        }
    }
}

struct Worker {
    attr: Attr,
    buffers: Buffers,
    filter: Option<Box<dyn RecordFilter>>,
    periods: Option<Periods>,
    rings: Vec<Ring>,
    /// The time of each ring's oldest record, if it is known to have one.
    fronts: Vec<Option<u64>>,
    may_have_lost: Vec<bool>,
    batch: Vec<u8>,
    batch_outbox: Sender<Vec<u8>>,
    spares: BufferPool,
    notices: PipeWriter,
    pressure: Arc<Pressure>,
}

impl Worker {
    fn run(mut self, mut commands: PipeReader, new_rings: Receiver<Ring>) -> io::Result<()> {
        // Heap probes fire on every call, and a burst of those fills a ring within one time slice.
        if self.filter.is_none() || system::set_realtime_priority(1).is_err() {
            system::raise_priority();
        }
        crate::sys::set_nonblocking(self.notices.as_fd())?;
        loop {
            let fds: Vec<_> = std::iter::once(commands.as_fd())
                .chain(self.rings.iter().filter(|ring| !ring.has_trace()).map(Ring::as_fd))
                .collect();
            let has_trace = self.rings.iter().any(Ring::has_trace);
            let timeout = match has_trace {
                true => LONGEST_WAIT_FOR_TRACE,
                false if self.attr.sample_stack_user > 0 && self.filter.is_none() => {
                    LONGEST_WAIT_FOR_STACKS
                }
                false => LONGEST_WAIT,
            };
            let is_last = wait_readable(&fds, Some(timeout))?[0] && commands.read(&mut [0])? == 0;
            self.rings.extend(new_rings.try_iter());
            self.fronts.resize(self.rings.len(), None);
            self.may_have_lost.resize(self.rings.len(), false);
            self.empty_rings(|_| true);
            if is_last {
                break;
            }
        }
        for (ring, _) in
            self.rings.iter().zip(&self.may_have_lost).filter(|(_, may_have_lost)| **may_have_lost)
        {
            ring.provoke_record()
                .unwrap_or_else(|error| log::debug!("cannot ask a ring for its losses: {error}"));
        }
        self.empty_rings(|header| header.kind == kind::LOST);
        Ok(())
    }

    fn empty_rings(&mut self, is_wanted: impl Fn(RecordHeader) -> bool) {
        while let Some(index) = self.oldest_ring() {
            self.may_have_lost[index] |= self.rings[index].is_nearly_full();
            if self.rings[index].is_half_full() {
                self.pressure.has_backlog.store(true, Relaxed);
            }
            self.take(index, &is_wanted);
            if self.batch.len() >= BATCH_SIZE.min(self.buffers.queue_size / 8) {
                self.send();
            }
        }
        self.pressure.has_backlog.store(false, Relaxed);
        self.send();
    }

    /// The ring with the oldest record. An earlier record may just have arrived on another CPU, so
    /// after finding any record, recheck the empty rings until a whole pass finds nothing new.
    fn oldest_ring(&mut self) -> Option<usize> {
        let mut has_news = true;
        while std::mem::take(&mut has_news) {
            for (ring, front) in
                self.rings.iter_mut().zip(&mut self.fronts).filter(|(_, front)| front.is_none())
            {
                *front = ring
                    .front()
                    .map(|(header, bytes)| RawRecord::alone(header, bytes, &self.attr).time());
                has_news |= front.is_some();
            }
        }
        self.fronts
            .iter()
            .enumerate()
            .filter_map(|(index, time)| Some(((*time)?, index)))
            .min()
            .map(|(_, index)| index)
    }

    /// Moves a ring's oldest record to the batch. Only samples are ever dropped, as later ones need
    /// the other records.
    fn take(&mut self, index: usize, is_wanted: impl Fn(RecordHeader) -> bool) {
        let time = self.fronts[index].take().unwrap_or(0);
        let Some((header, bytes)) = self.rings[index].front() else { return };
        let mut queue = Queue {
            batch: &mut self.batch,
            pressure: &self.pressure,
            buffers: &self.buffers,
            time,
        };
        let sample = || Sample::parse(&self.attr, header.misc, &bytes[RecordHeader::SIZE..]).ok();
        let periods = self.periods.as_ref().filter(|_| header.kind == kind::SAMPLE);
        match (&mut self.filter, periods.and_then(|it| it.missing_from(bytes))) {
            _ if !is_wanted(header) => {}
            (_, Some(period)) => periods::append(&mut queue, &self.attr, header, bytes, period),
            (Some(filter), _) => {
                filter.take(RawRecord::alone(header, bytes, &self.attr), &mut queue)
            }
            (None, _) => match (header.kind == kind::SAMPLE).then(sample).flatten() {
                Some(Sample { stack, .. }) => {
                    if let Some(kept) =
                        queue.admit(bytes.len() - stack.bytes.len(), stack.valid().len())
                    {
                        encode::append_with_less_stack(queue.batch, header, bytes, stack, kept);
                    }
                }
                None => {
                    queue.batch.extend_from_slice(bytes);
                    let room = queue.room();
                    self.follow_trace(index, header, room);
                }
            },
        }
        self.rings[index].pop(header);
    }

    /// If the batch ends with an `aux` record, appends its trace, given the `room`.
    fn follow_trace(&mut self, index: usize, header: RecordHeader, room: usize) {
        let ring = &mut self.rings[index];
        if header.kind == kind::AUX {
            let fields = Words::new(&self.batch[self.batch.len() - header.size as usize..]);
            let [offset, size] = [1, 2].map(|field| fields.get(field).unwrap_or(0));
            let parts =
                ring.trace(offset, size).filter(|_| size <= room as u64).unwrap_or_default();
            self.batch.put_u64(parts.iter().map(|part| part.len() as u64).sum());
            parts.iter().for_each(|part| self.batch.extend_from_slice(part));
            ring.release_trace(offset.saturating_add(size));
        } else if header.kind == kind::LOST && ring.has_trace() {
            // The data of a lost AUX record would otherwise never be released.
            ring.release_trace(u64::MAX);
        }
    }

    fn send(&mut self) {
        if self.batch.is_empty() {
            return;
        }
        let next = self.spares.take();
        self.pressure.queued_bytes.fetch_add(self.batch.len(), Relaxed);
        // These fail only if the main thread has given up, or is 65,536 batches behind.
        let _ = self.batch_outbox.send(std::mem::replace(&mut self.batch, next));
        let _ = self.notices.write(&[0]);
    }
}
