//! Turns probe hits into samples of allocations, and records of their frees.
//!
//! It runs in the thread that empties the rings, so that only the stacks of sampled blocks are ever
//! copied. It remembers the sampled blocks that are still held, and the calls that are under way.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustc_hash::FxHashMap;

use super::backpressure::Backpressure;
use super::calls::{Convention, Hit, Probe, Request};
use crate::collect::record::heap::block::{Block, untagged};
use crate::collect::record::heap::sampler::{Estimate, Sampler};
use crate::collect::record::queue::{Queue, RecordFilter};
use crate::collect::record::sideband::{Calls, RingLosses};
use crate::formats::perfdata::heap::HeapRecord;
use crate::formats::perfdata::{RawRecord, Record, Sample, SampleId, SampleType};
use crate::sys::procfs;

/// The fields of the probes' samples.
pub const HIT_FIELDS: SampleType = SampleType::TID
    .union(SampleType::TIME)
    .union(SampleType::CPU)
    .union(SampleType::RAW)
    .union(SampleType::REGS_USER)
    .union(SampleType::STACK_USER);

/// A call that has yet to return.
struct Call {
    sp: u64,
    request: Request,
    /// The size by which BPF sampled the call. An allocator may round it up before it calls
    /// another.
    drawn_size: u64,
    /// The sample of the block that it replaces. Another thread may be given that address before
    /// this call returns, so it is kept here meanwhile.
    replaced: Option<u64>,
    /// The result of its latest nested allocator call.
    inner_result: Option<u64>,
}

#[derive(Default)]
struct Process {
    /// Each thread's calls, outermost first: one allocator may use another.
    threads: FxHashMap<u32, Vec<Call>>,
    /// The samples of the blocks that are held, by address.
    blocks: FxHashMap<u64, u64>,
}

pub struct Tracker {
    convention: Convention,
    /// What each tracepoint is, by its id.
    probes: Vec<(u64, Probe)>,
    samples_in_bpf: bool,
    sampler: Sampler,
    backpressure: Option<Backpressure>,
    processes: FxHashMap<u32, Process>,
    sample_count: u64,
    /// How many sampled blocks had their address read only some time after the call.
    pub late_reads: Arc<AtomicU64>,
    /// Given if calls are sections. Their probes' hits share the allocators' rings.
    pub sections: Option<(Calls, RingLosses)>,
    scratch: Vec<u8>,
}

impl Tracker {
    pub fn new(
        convention: Convention,
        probes: Vec<(u64, Probe)>,
        samples_in_bpf: bool,
        sampler: Sampler,
        backpressure: Option<Backpressure>,
    ) -> Tracker {
        Tracker {
            convention,
            probes,
            samples_in_bpf,
            sampler,
            backpressure,
            processes: FxHashMap::default(),
            sample_count: 0,
            late_reads: Arc::default(),
            sections: None,
            scratch: Vec::new(),
        }
    }

    /// Notes a thread, whose process lasts at least as long as it does.
    pub fn add_thread(&mut self, pid: u32, tid: u32) {
        self.processes.entry(pid).or_default().threads.entry(tid).or_default();
    }

    fn note(&mut self, note: HeapRecord, time: u64, queue: &mut Queue) {
        note.encode(time, &mut self.scratch);
        queue.batch.extend_from_slice(&self.scratch);
    }

    fn release(&mut self, sample: Option<u64>, time: u64, queue: &mut Queue) {
        sample
            .into_iter()
            .for_each(|sample| self.note(HeapRecord::Release { sample }, time, queue));
    }

    fn follow(&mut self, raw: &RawRecord, record: &Record, queue: &mut Queue) {
        match *record {
            Record::Fork(task) => {
                // The pid's last owner is gone, even if its exit was lost.
                if task.pid == task.tid && self.processes.remove(&task.pid).is_some() {
                    self.note(HeapRecord::Exit { pid: task.pid }, raw.time(), queue);
                }
                self.add_thread(task.pid, task.tid);
            }
            Record::Exit(task) => {
                let Some(process) = self.processes.get_mut(&task.pid) else { return };
                process.threads.remove(&task.tid);
                if process.threads.is_empty() {
                    self.processes.remove(&task.pid);
                    self.note(HeapRecord::Exit { pid: task.pid }, raw.time(), queue);
                }
            }
            Record::Comm { pid, tid, .. } if raw.header.is_after_exec() => {
                self.processes.remove(&pid);
                self.add_thread(pid, tid);
                self.note(HeapRecord::Exec { pid }, raw.time(), queue);
            }
            // Any of the returns may be among what was lost.
            Record::Lost { .. } => {
                let threads = self.processes.values_mut().flat_map(|it| it.threads.values_mut());
                let calls = threads.flat_map(|calls| calls.drain(..));
                for sample in calls.filter_map(|call| call.replaced).collect::<Vec<_>>() {
                    self.note(HeapRecord::Release { sample }, raw.time(), queue);
                }
            }
            _ => {}
        }
    }

    fn read(&self, sample: &Sample) -> Option<Hit> {
        // A tracepoint's data begins with its id.
        let id = u64::from(u16::from_ne_bytes(*sample.raw.first_chunk()?));
        let &(_, probe) = self.probes.iter().find(|it| it.0 == id)?;
        self.convention.read(sample, probe)
    }

    fn hit(&mut self, sample: &Sample, queue: &mut Queue) {
        let Some(hit) = self.read(sample) else { return };
        let Process { threads, blocks } = self.processes.entry(sample.pid).or_default();
        let calls = threads.entry(sample.tid).or_default();
        match hit {
            Hit::Free { address } => {
                let freed = blocks.remove(&untagged(address));
                self.release(freed, sample.time, queue);
            }
            Hit::Call { sp, request } => {
                let mut replaced = blocks.remove(&untagged(request.replaces));
                let mut drawn_size = request.size;
                // An earlier call that is not further up the stack has made a tail call to this
                // one.
                while let Some(earlier) = calls.pop_if(|call| call.sp <= sp) {
                    replaced = replaced.or(earlier.replaced);
                    if earlier.sp == sp {
                        drawn_size = earlier.drawn_size;
                    }
                }
                calls.push(Call { sp, request, drawn_size, replaced, inner_result: None });
            }
            Hit::Return { sp, pc, result, is_bare } => {
                let Some(call) = calls.pop_if(|call| call.sp == sp) else { return };
                let Request { size, replaces, destination } = call.request;
                let has_failed =
                    if destination.is_some() { result as u32 != 0 } else { result == 0 };
                // `realloc` frees the block when asked for no bytes, and otherwise leaves it be.
                if has_failed && size != 0 {
                    return blocks.extend(call.replaced.map(|it| (untagged(replaces), it)));
                }
                let is_inner = calls.last_mut().is_some_and(|outer| {
                    outer.inner_result = destination.is_none().then_some(result);
                    true
                });
                self.release(call.replaced, sample.time, queue);
                if !is_inner && !has_failed {
                    let address = match destination {
                        Some(at) => call.inner_result.or_else(|| word_on_stack(sample, sp, at)),
                        None => Some(result),
                    };
                    let estimate = if self.samples_in_bpf {
                        (!is_bare).then(|| self.sampler.estimate(size, call.drawn_size))
                    } else {
                        self.sampler.draw(size)
                    };
                    self.allocate(sample, pc, call.request, estimate, address, queue);
                }
            }
        }
    }

    fn allocate(
        &mut self,
        hit: &Sample,
        pc: u64,
        request: Request,
        estimate: Option<Estimate>,
        address: Option<u64>,
        queue: &mut Queue,
    ) {
        let address = address.or_else(|| {
            let destination = untagged(request.destination.filter(|_| estimate.is_some())?);
            self.late_reads.fetch_add(1, Relaxed);
            let mut word = [0; 8];
            procfs::read_memory(hit.pid, destination, &mut word).ok()?;
            Some(u64::from_ne_bytes(word))
        });
        let address = address.map_or(0, untagged);
        let ip = pc.wrapping_sub(self.convention.step_back);
        let is_kept = estimate
            .is_some_and(|estimate| append_sample(hit, ip, address, request.size, estimate, queue));
        let number = self.sample_count;
        self.sample_count += u64::from(is_kept);
        if address != 0 {
            // A block that still has this address was freed unseen.
            let blocks = &mut self.processes.entry(hit.pid).or_default().blocks;
            let stale =
                if is_kept { blocks.insert(address, number) } else { blocks.remove(&address) };
            self.release(stale, hit.time, queue);
        }
    }
}

impl RecordFilter for Tracker {
    fn take(&mut self, raw: RawRecord, queue: &mut Queue) {
        let mut repaired = None;
        if let Some((calls, losses)) = &mut self.sections
            && let Ok(record) = raw.parse()
        {
            losses.follow(&raw, &record, queue.batch);
            match &record {
                Record::Sample(sample) if calls.take(sample, queue.batch) => return,
                Record::Sample(sample) => repaired = calls.repair(&raw, sample),
                _ => calls.follow(&raw, &record, queue.batch),
            }
        }
        let raw = repaired.as_ref().map_or(raw, |bytes| RawRecord { bytes, ..raw });
        match raw.parse() {
            Ok(Record::Sample(sample)) => {
                self.hit(&sample, queue);
                if let Some(backpressure) = &mut self.backpressure {
                    backpressure.apply_if_behind(queue, self.processes.keys().copied());
                }
            }
            record => {
                record.iter().for_each(|record| self.follow(&raw, record, queue));
                queue.batch.extend_from_slice(raw.bytes);
            }
        }
    }
}

fn word_on_stack(sample: &Sample, sp: u64, address: u64) -> Option<u64> {
    let offset = usize::try_from(untagged(address).checked_sub(untagged(sp))?).ok()?;
    Some(u64::from_ne_bytes(*sample.stack.valid().get(offset..)?.first_chunk()?))
}

/// Appends a sample of a block, unless there is no room for it.
fn append_sample(
    hit: &Sample,
    ip: u64,
    address: u64,
    size: u64,
    estimate: Estimate,
    queue: &mut Queue,
) -> bool {
    let &Sample { pid, tid, time, cpu, .. } = hit;
    let (abi, registers) = (hit.registers.abi, hit.registers.values.as_bytes());
    let id = SampleId { pid, tid, time, cpu, ..SampleId::default() };
    let (block, stack) =
        (Block { id, ip, address, size, estimate, abi, registers }, hit.stack.valid());
    let Some(kept) = queue.admit(block.size_without_stack(), stack.len()) else { return false };
    block.append_to(queue.batch, &stack[..kept]);
    true
}
