//! A borrowed view of a sample record.

use super::{Attr, AttrFlags, CpuMode, ReadFormat, SampleType};
use crate::base::bytes::{Cursor, Truncated, Words};

/// The `PERF_CONTEXT_*` markers, which separate kernel and user frames in a call chain.
pub mod context {
    pub const KERNEL: u64 = -128i64 as u64;
    pub const USER: u64 = -512i64 as u64;
    /// Everything from here up is a marker.
    pub const FIRST: u64 = -4095i64 as u64;
}

/// The fields of one word each that simpleperf asks for, and all that there are.
const USUAL_FIELDS: SampleType = (SampleType::IP.union(SampleType::TID).union(SampleType::TIME))
    .union(SampleType::ID.union(SampleType::CPU).union(SampleType::PERIOD));
const FIXED_FIELDS: SampleType =
    USUAL_FIELDS.union(SampleType::IDENTIFIER.union(SampleType::ADDR).union(SampleType::STREAM_ID));

/// One sample. Fields that the event did not ask for are zero or empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample<'a> {
    pub mode: CpuMode,
    pub ip: u64,
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    pub addr: u64,
    pub id: u64,
    pub stream_id: u64,
    pub cpu: u32,
    pub cpu_reserved: u32,
    /// How many events the sample stands for.
    pub period: u64,
    pub counters: Counters<'a>,
    /// Addresses, innermost first, mixed with [`context`] markers.
    pub callchain: Words<'a>,
    /// A tracepoint's fields.
    pub raw: &'a [u8],
    pub(super) branches: Words<'a>,
    pub registers: Registers<'a>,
    pub stack: StackCopy<'a>,
    /// The encoded fields before the call chain.
    pub(super) before_chain: &'a [u8],
    /// The encoded fields between the call chain and the registers.
    pub(super) after_chain: &'a [u8],
}

/// The running totals of the events in the sampled event's group.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters<'a> {
    pub time_enabled: u64,
    pub time_running: u64,
    values: Words<'a>,
    /// The number of words for each counter, and where among them its id is.
    stride: u8,
    id_at: Option<u8>,
}

/// One taken branch.
#[derive(Clone, Copy, Debug)]
pub struct Branch {
    pub from: u64,
    pub to: u64,
    pub flags: u64,
}

/// A thread's user-mode registers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Registers<'a> {
    /// 0 for a kernel thread, which has none; 1 for a 32-bit process; 2 for a 64-bit one.
    pub abi: u64,
    /// Which registers are in `values`, by their perf numbers.
    pub mask: u64,
    pub values: Words<'a>,
}

/// The top of a thread's user-mode stack.
#[derive(Clone, Copy, Debug, Default)]
pub struct StackCopy<'a> {
    /// The whole `data` field, of the size that was asked for.
    pub bytes: &'a [u8],
    /// `dyn_size`: how many of those bytes are valid.
    pub filled: u64,
}

impl<'a> Sample<'a> {
    /// A sample of which only the thread and time are known.
    pub fn at(pid: u32, tid: u32, time: u64) -> Sample<'a> {
        Sample { pid, tid, time, ..Sample::default() }
    }

    /// Reads the record's `body`: its bytes after the header.
    #[inline(always)]
    pub fn parse(attr: &Attr, misc: u16, body: &'a [u8]) -> Result<Sample<'a>, Truncated> {
        let has = |field| attr.sample_type.contains(field);
        let mut fields = Cursor(body);
        let mut sample = Sample { mode: CpuMode::from_misc(misc), ..Sample::default() };
        if attr.sample_type & FIXED_FIELDS == USUAL_FIELDS {
            // With constants for the fields and their size, this is only a load for each.
            let usual = fields.array::<{ 8 * USUAL_FIELDS.bits().count_ones() as usize }>()?;
            sample.parse_fixed(USUAL_FIELDS, &mut Cursor(&usual))?;
        } else {
            sample.parse_fixed(attr.sample_type, &mut fields)?;
            if !has(SampleType::PERIOD) {
                sample.period = if attr.has(AttrFlags::FREQ) { 1 } else { attr.sample_period };
            }
        }
        if has(SampleType::READ) {
            (sample.counters, fields) = Counters::parse(attr.read_format, fields)?;
        }
        sample.before_chain = &body[..body.len() - fields.0.len()];
        if has(SampleType::CALLCHAIN) {
            let count = fields.u64()?;
            sample.callchain = fields.words(count)?;
        }
        let after_chain = fields.0;
        if has(SampleType::RAW) {
            sample.raw = fields.sized32()?;
        }
        if has(SampleType::BRANCH_STACK) {
            (sample.branches, fields) = parse_branches(attr.branch_sample_type, fields)?;
        }
        sample.after_chain = &after_chain[..after_chain.len() - fields.0.len()];
        if has(SampleType::REGS_USER) {
            let abi = fields.u64()?;
            if abi != 0 {
                sample.registers = Registers::parse(abi, attr.sample_regs_user, &mut fields)?;
            }
        }
        if has(SampleType::STACK_USER) {
            sample.stack = StackCopy::parse(&mut fields)?;
        }
        Ok(sample)
    }

    #[inline(always)]
    fn parse_fixed(&mut self, present: SampleType, fields: &mut Cursor) -> Result<(), Truncated> {
        let mut word = |field| if present.contains(field) { fields.u64() } else { Ok(0) };
        let halves = |word: u64| (word as u32, (word >> 32) as u32);
        let identifier = word(SampleType::IDENTIFIER)?;
        self.ip = word(SampleType::IP)?;
        (self.pid, self.tid) = halves(word(SampleType::TID)?);
        self.time = word(SampleType::TIME)?;
        self.addr = word(SampleType::ADDR)?;
        self.id = word(SampleType::ID)? | identifier;
        self.stream_id = word(SampleType::STREAM_ID)?;
        (self.cpu, self.cpu_reserved) = halves(word(SampleType::CPU)?);
        self.period = word(SampleType::PERIOD)?;
        Ok(())
    }

    /// The last branches taken, newest first.
    pub fn branches(&self) -> impl ExactSizeIterator<Item = Branch> + use<'a> {
        self.branches.as_bytes().as_chunks::<24>().0.iter().map(|branch| {
            let word = |index| Words::new(branch).get(index).unwrap_or(0);
            Branch { from: word(0), to: word(1), flags: word(2) }
        })
    }

    /// The sampled address and then its callers, each with whether it is the kernel's.
    pub fn frames(&self) -> impl Iterator<Item = (u64, bool)> + use<'a> {
        self.frames_along(self.callchain.iter())
    }

    /// Like [`Sample::frames`], with `chain` in place of the sample's own.
    #[inline(always)]
    pub fn frames_along<C: Iterator<Item = u64>>(
        &self,
        chain: C,
    ) -> impl Iterator<Item = (u64, bool)> + use<C> {
        Frames { ip: self.ip, in_kernel: self.mode.is_kernel(), met: 0, chain }
    }
}

/// Written out, as a chain of adapters does not compile to one tight loop.
struct Frames<C> {
    ip: u64,
    in_kernel: bool,
    /// How many addresses have been read, starting with the sampled one.
    met: usize,
    chain: C,
}

impl<C: Iterator<Item = u64>> Iterator for Frames<C> {
    type Item = (u64, bool);

    #[inline(always)]
    fn next(&mut self) -> Option<(u64, bool)> {
        if self.met == 0 {
            self.met = 1;
            return Some((self.ip, self.in_kernel));
        }
        loop {
            match self.chain.next()? {
                address @ ..context::FIRST => {
                    self.met += 1;
                    // A chain usually begins by repeating the sampled address.
                    if self.met > 2 || address != self.ip {
                        return Some((address, self.in_kernel));
                    }
                }
                context::KERNEL => self.in_kernel = true,
                context::USER => self.in_kernel = false,
                _ => {}
            }
        }
    }
}

/// Returns the rest too. Lending the cursor would keep it out of registers for every sample.
fn parse_branches(kinds: u64, mut fields: Cursor) -> Result<(Words, Cursor), Truncated> {
    const HW_INDEX: u64 = 1 << 17;
    const COUNTERS: u64 = 1 << 19;
    let count = fields.u64()?;
    fields.words(u64::from(kinds & HW_INDEX != 0))?;
    let branches = fields.words(count.saturating_mul(3))?;
    fields.words(if kinds & COUNTERS != 0 { count } else { 0 })?;
    Ok((branches, fields))
}

impl<'a> Counters<'a> {
    fn parse(format: ReadFormat, mut fields: Cursor<'a>) -> Result<(Self, Cursor<'a>), Truncated> {
        let size = |field| u8::from(format.contains(field));
        let is_group = format.contains(ReadFormat::GROUP);
        let start = fields;
        // A group has its count, the times, and then the counters. A lone counter has the times
        // between its value and its id.
        let count_or_value = fields.u64()?;
        let mut time = |field| if format.contains(field) { fields.u64() } else { Ok(0) };
        let time_enabled = time(ReadFormat::TOTAL_TIME_ENABLED)?;
        let time_running = time(ReadFormat::TOTAL_TIME_RUNNING)?;
        let times = size(ReadFormat::TOTAL_TIME_ENABLED) + size(ReadFormat::TOTAL_TIME_RUNNING);
        let (count, id_at) = if is_group { (count_or_value, 1) } else { (1, 1 + times) };
        if !is_group {
            fields = start;
        }
        let stride = id_at + size(ReadFormat::ID) + size(ReadFormat::LOST);
        let values = fields.words(count.saturating_mul(stride.into()))?;
        let id_at = format.contains(ReadFormat::ID).then_some(id_at);
        Ok((Counters { time_enabled, time_running, values, stride, id_at }, fields))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn len(&self) -> usize {
        self.values.len() / usize::from(self.stride.max(1))
    }

    /// Each counter's total, and its event id if the record has ids.
    pub fn iter(self) -> impl Iterator<Item = (u64, Option<u64>)> + 'a {
        (0..self.len()).map(move |index| {
            let word = |at: u8| self.values.get(index * usize::from(self.stride) + usize::from(at));
            (word(0).unwrap_or(0), self.id_at.and_then(word))
        })
    }
}

impl<'a> Registers<'a> {
    #[inline(always)]
    pub(super) fn parse(abi: u64, mask: u64, fields: &mut Cursor<'a>) -> Result<Self, Truncated> {
        Ok(Registers { abi, mask, values: fields.words(mask.count_ones().into())? })
    }

    pub fn is_64_bit(&self) -> bool {
        self.abi != 1
    }

    /// Each register's perf number and value.
    pub fn iter(self) -> impl Iterator<Item = (u32, u64)> + 'a {
        let mut left = self.mask;
        self.values.iter().map(move |value| {
            let number = left.trailing_zeros();
            left &= left.wrapping_sub(1);
            (number, value)
        })
    }
}

impl<'a> StackCopy<'a> {
    #[inline(always)]
    pub(super) fn parse(fields: &mut Cursor<'a>) -> Result<Self, Truncated> {
        let bytes = fields.sized64()?;
        Ok(StackCopy { bytes, filled: if bytes.is_empty() { 0 } else { fields.u64()? } })
    }

    /// The bytes that the kernel copied from the stack.
    #[inline]
    pub fn valid(&self) -> &'a [u8] {
        &self.bytes[..self.filled.min(self.bytes.len() as u64) as usize]
    }
}
