//! What the drain thread does: it moves records from the rings to the queue, in time order.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Buffers;
use super::batches::{BATCH_SIZE, BufferPool};
use super::periods::{self, Periods};
use super::queue::{Pressure, Queue, RecordFilter};
use crate::base::bytes::{Put, Words};
use crate::formats::perfdata::{Attr, RawRecord, RecordHeader, Sample, SampleType, encode, kind};
use crate::sys::{Epoll, Ring, set_nonblocking, system};

/// The longest that a record waits in a ring that fills slowly.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

/// Shorter with stacks, since live-stack snapshots begin only once a cut chain has arrived.
const LONGEST_WAIT_FOR_STACKS: Duration = Duration::from_millis(20);

/// The rings of a trace cannot be waited on, so they are read this often.
const LONGEST_WAIT_FOR_TRACE: Duration = Duration::from_millis(10);

/// With standbys, a thread asks for turns on the CPU that are shorter than other threads', and so
/// come sooner. It stops well within one, since to be preempted would lock the standbys out.
const SLICE: Duration = Duration::from_micros(600);
const LONGEST_PASS: Duration = Duration::from_micros(250);

enum Pass {
    Complete,
    Interrupted,
    Last,
}

/// The thread's ends of the channels to the main one.
pub struct Channels {
    /// A byte announces one of `new_rings`, and closing it asks the thread to finish.
    pub commands: PipeReader,
    pub new_rings: Receiver<Ring>,
    /// A byte announces a batch.
    pub notices: PipeWriter,
    pub batches: Sender<Vec<u8>>,
    pub spares: BufferPool,
    pub pressure: Arc<Pressure>,
}

pub struct RingReader {
    attr: Attr,
    buffers: Buffers,
    filter: Option<Box<dyn RecordFilter>>,
    periods: Option<Periods>,
    main: Channels,
    rings: Vec<Ring>,
    /// The time of each ring's oldest record, if it is known to have one.
    fronts: Vec<Option<u64>>,
    may_have_lost: Vec<bool>,
    batch: Vec<u8>,
    has_finished: bool,
}

impl RingReader {
    pub fn new(
        attr: Attr,
        buffers: Buffers,
        filter: Option<Box<dyn RecordFilter>>,
        periods: Option<Periods>,
        mut main: Channels,
    ) -> RingReader {
        let (batch, (rings, fronts, may_have_lost, has_finished)) =
            (main.spares.take(), Default::default());
        RingReader {
            attr,
            buffers,
            filter,
            periods,
            main,
            rings,
            fronts,
            may_have_lost,
            batch,
            has_finished,
        }
    }

    /// Reads until the recording ends, with this many threads to stand in for the calling one.
    ///
    /// Without priority, a thread pays for the time that it took by waiting as long for each other busy
    /// one. Among hundreds, that is longer than a ring lasts. But each quarter of a ring wakes one more
    /// waiter, so a thread that owes nothing comes in time. They cost nothing until then.
    pub fn run(mut self, standbys: usize) -> io::Result<()> {
        // Heap probes fire on every call, and a burst of those fills a ring within one time slice.
        if self.filter.is_none() || system::set_realtime_priority(1).is_err() {
            system::raise_priority();
        }
        if standbys > 0 {
            system::ask_for_slices_of(SLICE);
        }
        [self.main.notices.as_fd(), self.main.commands.as_fd()]
            .into_iter()
            .try_for_each(set_nonblocking)?;
        let epoll = Epoll::new()?;
        epoll.add(self.main.commands.as_fd())?;
        self.take_new_rings(&epoll)?;
        let timeout = match self.rings.iter().any(Ring::has_trace) {
            true => LONGEST_WAIT_FOR_TRACE,
            false if self.attr.sample_stack_user > 0 && self.filter.is_none() => {
                LONGEST_WAIT_FOR_STACKS
            }
            false => LONGEST_WAIT,
        };
        let commands = self.main.commands.as_raw_fd();
        let reader = Mutex::new(self);
        let work = |longest_wait| {
            let mut timeout = longest_wait;
            loop {
                let has_command = epoll.wait(timeout, commands)?;
                let deadline = (standbys > 0).then(|| Instant::now() + LONGEST_PASS);
                let mut reader = reader.lock().map_err(|_| io::Error::other("a thread failed"))?;
                timeout = match reader.pass(has_command, deadline, &epoll)? {
                    Pass::Complete => longest_wait,
                    Pass::Interrupted => {
                        drop(reader);
                        std::thread::yield_now();
                        Some(Duration::ZERO)
                    }
                    Pass::Last => return io::Result::Ok(()),
                };
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..standbys {
                // The recording does without any that cannot start, or that fails.
                let _ = std::thread::Builder::new().spawn_scoped(scope, || work(None));
            }
            work(Some(timeout))
        })
    }

    fn take_new_rings(&mut self, epoll: &Epoll) -> io::Result<()> {
        for ring in self.main.new_rings.try_iter() {
            if !ring.has_trace() {
                epoll.add(ring.as_fd())?;
            }
            self.rings.push(ring);
            self.fronts.push(None);
            self.may_have_lost.push(false);
        }
        Ok(())
    }

    /// Empties the rings, or as much as it can by the `deadline`.
    fn pass(
        &mut self,
        has_command: bool,
        deadline: Option<Instant>,
        epoll: &Epoll,
    ) -> io::Result<Pass> {
        if has_command && !self.has_finished {
            self.has_finished = matches!(self.main.commands.read(&mut [0]), Ok(0));
            self.take_new_rings(epoll)?;
            if self.has_finished {
                self.empty_rings(None, None);
                self.ask_for_losses();
            }
        }
        Ok(match () {
            _ if self.has_finished => Pass::Last,
            _ if self.empty_rings(None, deadline) => Pass::Complete,
            _ => Pass::Interrupted,
        })
    }

    fn ask_for_losses(&mut self) {
        for (ring, _) in
            self.rings.iter().zip(&self.may_have_lost).filter(|(_, may_have_lost)| **may_have_lost)
        {
            ring.provoke_record()
                .unwrap_or_else(|error| log::debug!("cannot ask a ring for its losses: {error}"));
        }
        self.empty_rings(Some(kind::LOST), None);
    }

    /// Returns false if it stopped at the `deadline`.
    fn empty_rings(&mut self, only: Option<u32>, deadline: Option<Instant>) -> bool {
        while let Some((index, until)) = self.oldest_ring() {
            self.take(index, until, only);
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return false;
            }
        }
        self.main.pressure.has_backlog.store(false, Relaxed);
        self.send();
        true
    }

    /// The ring with the oldest record, and the time of the oldest in any other. An earlier record may
    /// just have arrived on another CPU, so after finding any, recheck the empty rings until a whole
    /// pass finds nothing new.
    fn oldest_ring(&mut self) -> Option<(usize, u64)> {
        let mut has_news = true;
        while std::mem::take(&mut has_news) {
            for (ring, front) in self.rings.iter_mut().zip(&mut self.fronts) {
                if front.is_none() && ring.refresh() {
                    let record = ring.front();
                    *front =
                        record.map(|(header, it)| RawRecord::alone(header, it, &self.attr).time());
                    has_news |= front.is_some();
                }
            }
        }
        let (mut oldest, mut second) = (None, u64::MAX);
        for (index, front) in self.fronts.iter().enumerate() {
            match (*front, oldest) {
                (None, _) => {}
                (Some(time), Some((_, first))) if time >= first => second = second.min(time),
                (Some(time), last) => {
                    (oldest, second) = (Some((index, time)), last.map_or(second, |it| it.1))
                }
            }
        }
        Some((oldest?.0, second))
    }

    /// Moves a ring's records to the batch, up to the time `until`; if `only` is given, those of that
    /// type. Only samples are ever dropped, as later ones need the other records.
    fn take(&mut self, index: usize, until: u64, only: Option<u32>) {
        let keeps_samples_whole = !self.attr.sample_type.contains(SampleType::STACK_USER)
            && only.is_none()
            && self.filter.is_none()
            && self.periods.is_none();
        let full_batch = BATCH_SIZE.min(self.buffers.queue_size / 8);
        self.fronts[index] = None;
        loop {
            if self.batch.len() >= full_batch {
                self.send();
            }
            let ring = &mut self.rings[index];
            if ring.is_half_full() {
                self.may_have_lost[index] |= ring.is_nearly_full();
                self.main.pressure.has_backlog.store(true, Relaxed);
            }
            let (batch, pressure, buffers) = (&mut self.batch, &self.main.pressure, &self.buffers);
            let queue = Queue { batch, pressure, buffers, time: 0 };
            if keeps_samples_whole {
                let [unread, _] = ring.unread_parts();
                let most = unread
                    .len()
                    .min(queue.room())
                    .min(full_batch.saturating_sub(queue.batch.len()));
                let run = samples_until(&unread[..most], &self.attr, until);
                if !run.is_empty() {
                    self.batch.extend_from_slice(run);
                    ring.release(run.len());
                    continue;
                }
            }
            let Some((header, bytes)) = ring.front() else { return };
            let raw = RawRecord::alone(header, bytes, &self.attr);
            let queue = Queue { time: raw.time(), ..queue };
            if queue.time > until {
                self.fronts[index] = Some(queue.time);
                return;
            }
            if only.is_none_or(|kind| kind == header.kind)
                && let Some(room) = enqueue(raw, self.periods.as_ref(), &mut self.filter, queue)
            {
                self.follow_trace(index, header, room);
            }
            self.rings[index].pop(header);
        }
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
        let next = self.main.spares.take();
        self.main.pressure.queued_bytes.fetch_add(self.batch.len(), Relaxed);
        // These fail only if the main thread has given up, or is 65,536 batches behind.
        let _ = self.main.batches.send(std::mem::replace(&mut self.batch, next));
        let _ = self.main.notices.write(&[0]);
    }
}

/// The whole samples that `bytes` begin with, up to the time `until`.
#[inline(never)]
fn samples_until<'a>(bytes: &'a [u8], attr: &Attr, until: u64) -> &'a [u8] {
    let mut rest = bytes;
    while let Some(header) = RecordHeader::of_kernel(rest)
        && header.kind == kind::SAMPLE
        && RawRecord::alone(header, rest, attr).time() <= until
    {
        rest = &rest[header.size as usize..];
    }
    &bytes[..bytes.len() - rest.len()]
}

/// Queues what is to be kept of `raw`. If that is a record other than a sample, and all of it,
/// returns the room that is left.
fn enqueue(
    raw: RawRecord,
    periods: Option<&Periods>,
    filter: &mut Option<Box<dyn RecordFilter>>,
    mut queue: Queue,
) -> Option<usize> {
    let RawRecord { header, bytes, attr, .. } = raw;
    let is_sample = header.kind == kind::SAMPLE;
    if let Some(period) = periods.filter(|_| is_sample).and_then(|it| it.missing_from(bytes)) {
        periods::append(&mut queue, attr, header, bytes, period);
    } else if let Some(filter) = filter {
        filter.take(raw, &mut queue);
    } else if is_sample
        && let Ok(Sample { stack, .. }) = Sample::parse(attr, header.misc, raw.body())
    {
        let kept = queue.admit(bytes.len() - stack.bytes.len(), stack.valid().len())?;
        encode::append_with_less_stack(queue.batch, header, bytes, stack, kept);
    } else {
        queue.batch.extend_from_slice(bytes);
        return Some(queue.room());
    }
    None
}
