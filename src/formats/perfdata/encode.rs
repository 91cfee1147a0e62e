//! Building records. Each function replaces the contents of `out` with one record.

use super::{
    Attr, CpuMode, Mmap, RawRecord, RecordHeader, Sample, SampleId, SampleType, StackCopy,
    UnwindingResult, kind,
};
use crate::base::bytes::Put;

/// The most that the 16-bit size of a record allows, in whole words.
pub const MAX_RECORD_SIZE: usize = 0xfff8;

pub(super) fn record(out: &mut Vec<u8>, kind: u32, misc: u16, body: impl FnOnce(&mut Vec<u8>)) {
    out.clear();
    out.put_u64(0);
    body(out);
    let header = RecordHeader { kind, misc, size: out.len() as u32 };
    out[..RecordHeader::SIZE].copy_from_slice(&header.encode());
}

fn put_sample_id(out: &mut Vec<u8>, attr: &Attr, id: &SampleId) {
    let present = SampleId::fields(attr);
    for (field, value) in [
        (SampleType::TID, u64::from(id.pid) | u64::from(id.tid) << 32),
        (SampleType::TIME, id.time),
        (SampleType::ID, id.id),
        (SampleType::STREAM_ID, id.stream_id),
        (SampleType::CPU, id.cpu.into()),
        (SampleType::IDENTIFIER, id.id),
    ] {
        if present.contains(field) {
            out.put_u64(value);
        }
    }
}

pub fn mmap(out: &mut Vec<u8>, mmap: &Mmap, attr: &Attr, id: &SampleId) {
    let kind = if mmap.is_mmap2 { kind::MMAP2 } else { kind::MMAP };
    let CpuMode(misc) = if mmap.in_kernel { CpuMode::KERNEL } else { CpuMode::USER };
    record(out, kind, misc, |out| {
        [mmap.pid, mmap.tid].into_iter().for_each(|field| out.put_u32(field));
        [mmap.start, mmap.len, mmap.file_offset].into_iter().for_each(|field| out.put_u64(field));
        if mmap.is_mmap2 {
            [mmap.major, mmap.minor].into_iter().for_each(|field| out.put_u32(field));
            [mmap.inode, mmap.inode_generation].into_iter().for_each(|field| out.put_u64(field));
            [mmap.prot, mmap.flags].into_iter().for_each(|field| out.put_u32(field));
        }
        out.put_padded(mmap.path, 8);
        put_sample_id(out, attr, id);
    });
}

/// A COMM record for the thread in `id`.
pub fn comm(out: &mut Vec<u8>, name: &[u8], attr: &Attr, id: &SampleId) {
    comm_with(out, 0, name, attr, id);
}

/// The COMM record with which a program begins.
pub fn exec(out: &mut Vec<u8>, name: &[u8], attr: &Attr, id: &SampleId) {
    const COMM_EXEC: u16 = 1 << 13;
    comm_with(out, COMM_EXEC, name, attr, id);
}

fn comm_with(out: &mut Vec<u8>, misc: u16, name: &[u8], attr: &Attr, id: &SampleId) {
    record(out, kind::COMM, misc, |out| {
        out.put_u32(id.pid);
        out.put_u32(id.tid);
        out.put_padded(name, 8);
        put_sample_id(out, attr, id);
    });
}

pub fn lost(out: &mut Vec<u8>, count: u64, attr: &Attr, id: &SampleId) {
    record(out, kind::LOST, 0, |out| {
        out.put_u64(id.id);
        out.put_u64(count);
        put_sample_id(out, attr, id);
    });
}

/// An EXIT record for the thread in `id`, with no parent.
pub fn exit(out: &mut Vec<u8>, attr: &Attr, id: &SampleId) {
    record(out, kind::EXIT, 0, |out| {
        [id.pid, id.pid, id.tid, id.tid].into_iter().for_each(|field| out.put_u32(field));
        out.put_u64(id.time);
        put_sample_id(out, attr, id);
    });
}

/// A switch-out record for the thread in `id`, with no next thread.
pub fn switch_out(out: &mut Vec<u8>, is_cpu_wide: bool, attr: &Attr, id: &SampleId) {
    const SWITCH_OUT: u16 = 1 << 13;
    let kind = if is_cpu_wide { kind::SWITCH_CPU_WIDE } else { kind::SWITCH };
    record(out, kind, SWITCH_OUT, |out| {
        if is_cpu_wide {
            out.put_u64(0);
        }
        put_sample_id(out, attr, id);
    });
}

/// Re-encodes `sample`, parsed from `raw`, with `chain` as its call chain and its current `ip` and
/// `mode`. A chain that is too long for a record loses its outermost frames.
pub fn sample_with_chain(
    out: &mut Vec<u8>,
    raw: &RawRecord,
    sample: &Sample,
    chain: &[u64],
    keep_stack: bool,
) {
    let fields = raw.attr.sample_type;
    let whole_rest = &raw.body()[sample.before_chain.len() + 8 * (1 + sample.callchain.len())..];
    let rest = if keep_stack { whole_rest } else { sample.after_chain };
    record(out, kind::SAMPLE, raw.header.misc & !CpuMode::MASK | sample.mode.0, |out| {
        let ip_at = out.len() + 8 * usize::from(fields.contains(SampleType::IDENTIFIER));
        out.extend_from_slice(sample.before_chain);
        if fields.contains(SampleType::IP) {
            out[ip_at..][..8].copy_from_slice(&sample.ip.to_le_bytes());
        }
        let room = MAX_RECORD_SIZE.saturating_sub(out.len() + 8 + rest.len()) / 8;
        let chain = &chain[..chain.len().min(room)];
        out.put_u64(chain.len() as u64);
        let start = out.len();
        out.resize(start + 8 * chain.len(), 0);
        for (word, address) in out[start..].as_chunks_mut().0.iter_mut().zip(chain) {
            *word = address.to_le_bytes();
        }
        out.extend_from_slice(rest);
    });
}

/// Appends the sample `record` with its `stack`, the last field, truncated to `len` bytes.
#[inline]
pub fn append_with_less_stack(
    out: &mut Vec<u8>,
    header: RecordHeader,
    record: &[u8],
    stack: StackCopy,
    len: usize,
) {
    if stack.bytes.is_empty() {
        return out.extend_from_slice(record);
    }
    // The stack lies between its size and the count of its valid bytes.
    let before = &record[RecordHeader::SIZE..record.len() - stack.bytes.len() - 16];
    let kept = &stack.bytes[..len.next_multiple_of(8).min(stack.bytes.len())];
    let count: &[u8] = if kept.is_empty() { &[] } else { &(len as u64).to_le_bytes() };
    let size = RecordHeader::SIZE + before.len() + 8 + kept.len() + count.len();
    out.extend(RecordHeader { size: size as u32, ..header }.encode());
    out.extend_from_slice(before);
    out.put_u64(kept.len() as u64);
    out.extend_from_slice(kept);
    out.extend_from_slice(count);
}

/// A copy of `raw` that says it happened at `time`.
pub fn retimed(out: &mut Vec<u8>, raw: &RawRecord, time: u64) {
    raw.bytes.clone_into(out);
    let words =
        |fields: SampleType| 8 * (raw.attr.sample_type & fields).bits().count_ones() as usize;
    let at = match raw.header.kind {
        kind::SAMPLE => {
            RecordHeader::SIZE + words(SampleType::IDENTIFIER | SampleType::IP | SampleType::TID)
        }
        kind::EXTENSION => RecordHeader::SIZE + 8,
        _ => out.len().saturating_sub(words(SampleId::fields(raw.attr) - SampleType::TID)),
    };
    if let Some(field) = out.get_mut(at..at + 8) {
        field.copy_from_slice(&time.to_le_bytes());
    }
}

pub fn unwinding_result(out: &mut Vec<u8>, result: &UnwindingResult) {
    let UnwindingResult { registers, stack, .. } = result;
    record(out, kind::UNWINDING_RESULT, 0, |out| {
        [result.time, result.used_time, result.error_code, result.error_addr]
            .into_iter()
            .chain([result.stack_start, result.stack_end, registers.abi, registers.mask])
            .chain(registers.values.iter())
            .for_each(|field| out.put_u64(field));
        out.put_u64(stack.bytes.len() as u64);
        if !stack.bytes.is_empty() {
            out.extend_from_slice(stack.bytes);
            out.put_u64(stack.filled);
        }
        out.put_u64(result.ips.len() as u64);
        out.extend_from_slice(result.ips.as_bytes());
        out.extend_from_slice(result.sps.as_bytes());
    });
}

/// An event id record: pairs of an event's index and a further id.
pub fn event_ids(out: &mut Vec<u8>, ids: &[(usize, u64)]) {
    record(out, kind::EVENT_ID, 0, |out| {
        out.put_u64(ids.len() as u64);
        for &(event, id) in ids {
            out.put_u64(event as u64);
            out.put_u64(id);
        }
    });
}

pub fn aux_trace_info(out: &mut Vec<u8>, body: &[u8]) {
    record(out, kind::AUXTRACE_INFO, 0, |out| out.extend(body));
}

/// An AUXTRACE record for `size` bytes at `offset` in the trace of `cpu`.
pub(super) fn aux_trace(out: &mut Vec<u8>, cpu: u32, offset: u64, size: u64) {
    let (reference, cpu) = (0, cpu.into());
    // The last two are the buffer's index with no thread, and the CPU.
    let words = [size, offset, reference, cpu, cpu];
    record(out, kind::AUXTRACE, 0, |out| words.into_iter().for_each(|word| out.put_u64(word)));
}

pub fn tracing_data(out: &mut Vec<u8>, data: &[u8]) {
    blob(out, kind::TRACING_DATA, data, 64);
}

pub fn kernel_symbols(out: &mut Vec<u8>, kallsyms: &[u8]) {
    blob(out, kind::KERNEL_SYMBOL, kallsyms, 8);
}

fn blob(out: &mut Vec<u8>, kind: u32, data: &[u8], align: usize) {
    record(out, kind, 0, |out| {
        out.put_u32(data.len() as u32);
        let end = out.len() + data.len().next_multiple_of(align);
        out.extend_from_slice(data);
        out.resize(end, 0);
    });
}
