//! Borrowed views of the records in a file's data section or a kernel ring.

use anyhow::{Error, Result};

use super::{
    Attr, AttrFlags, CpuMode, Extension, FileKind, RecordHeader, Registers, Sample, SampleType,
    StackCopy, kind,
};
use crate::base::build_id::BuildId;
use crate::base::bytes::{Cursor, Truncated, Words, until_nul};

/// A record whose fields have not been read yet.
#[derive(Clone, Copy)]
pub struct RawRecord<'a> {
    pub header: RecordHeader,
    /// The whole record, header included.
    pub bytes: &'a [u8],
    /// The index of the event that it came from, and that event's attribute.
    pub event: usize,
    pub attr: &'a Attr,
    /// Its file offset, or that of the compressed record that holds it.
    pub offset: u64,
}

/// A parsed record. Types that nothing here reads are [`Record::Other`].
pub enum Record<'a> {
    Sample(Sample<'a>),
    Mmap(Mmap<'a>),
    Comm {
        pid: u32,
        tid: u32,
        name: &'a [u8],
    },
    Fork(Task),
    Exit(Task),
    Lost {
        id: u64,
        count: u64,
    },
    /// `other` is the process and thread on the other side, in a system-wide recording.
    Switch {
        is_out: bool,
        /// Whether it left though it could have run on. Kernels before 4.17 do not say.
        is_preempted: bool,
        other: Option<(u32, u32)>,
    },
    Aux {
        offset: u64,
        size: u64,
        flags: u64,
    },
    AuxTraceInfo(&'a [u8]),
    /// `size` bytes of instruction trace follow this record in the file.
    AuxTrace {
        size: u64,
        offset: u64,
        index: u32,
        tid: u32,
        cpu: u32,
    },
    /// The text of `/proc/kallsyms`.
    KernelSymbols(&'a [u8]),
    /// With `Symbol`, how files of 2016 held what the `file` features now do.
    Dso {
        kind: FileKind,
        id: u64,
        min_vaddr: u64,
        path: &'a [u8],
    },
    Symbol {
        start: u64,
        len: u64,
        dso: u64,
        name: &'a [u8],
    },
    /// Pairs of an event's index and a new id for it.
    EventIds(Words<'a>),
    JoinedChain(JoinedChain<'a>),
    UnwindingResult(UnwindingResult<'a>),
    TracingData(&'a [u8]),
    Debug(&'a [u8]),
    Extension(Extension<'a>),
    Other,
}

/// A new mapping.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mmap<'a> {
    pub in_kernel: bool,
    pub pid: u32,
    pub tid: u32,
    pub start: u64,
    pub len: u64,
    pub file_offset: u64,
    pub path: &'a [u8],
    /// Whether this is the second version of the record, which alone has the fields below.
    pub is_mmap2: bool,
    pub major: u32,
    pub minor: u32,
    pub inode: u64,
    pub inode_generation: u64,
    /// Replaces the device and inode, when Linux perf was run with `--buildid-mmap`.
    pub build_id: Option<BuildId>,
    pub prot: u32,
    pub flags: u32,
}

/// A thread that began or ended, and its parent.
#[derive(Clone, Copy, Debug)]
pub struct Task {
    pub pid: u32,
    pub parent_pid: u32,
    pub tid: u32,
    pub parent_tid: u32,
}

/// A call chain before or after joining, which old versions kept for debugging.
pub struct JoinedChain<'a> {
    pub pid: u32,
    pub tid: u32,
    pub stage: u64,
    pub time: u64,
    pub ips: Words<'a>,
    pub sps: Words<'a>,
}

/// Why unwinding failed for the sample that follows, and optionally what it had to work with.
#[derive(Clone, Copy, Default)]
pub struct UnwindingResult<'a> {
    pub time: u64,
    pub used_time: u64,
    pub error_code: u64,
    pub error_addr: u64,
    pub stack_start: u64,
    pub stack_end: u64,
    pub registers: Registers<'a>,
    pub stack: StackCopy<'a>,
    pub ips: Words<'a>,
    pub sps: Words<'a>,
}

/// The sample fields that the kernel appends to its other records.
#[derive(Clone, Copy, Debug, Default)]
pub struct SampleId {
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    pub id: u64,
    pub stream_id: u64,
    pub cpu: u32,
    pub cpu_reserved: u32,
}

impl SampleId {
    /// The fields that records of `attr` end with.
    pub fn fields(attr: &Attr) -> SampleType {
        use SampleType as S;
        if !attr.has(AttrFlags::SAMPLE_ID_ALL) {
            return S::empty();
        }
        attr.sample_type & (S::TID | S::TIME | S::ID | S::STREAM_ID | S::CPU | S::IDENTIFIER)
    }

    fn parse(attr: &Attr, body: &[u8]) -> Result<SampleId, Truncated> {
        let present = SampleId::fields(attr);
        let start = body.len().checked_sub(8 * present.bits().count_ones() as usize);
        let mut fields = Cursor(&body[start.ok_or(Truncated)?..]);
        let mut word = |field| if present.contains(field) { fields.u64() } else { Ok(0) };
        let (thread, time) = (word(SampleType::TID)?, word(SampleType::TIME)?);
        let (id, stream_id) = (word(SampleType::ID)?, word(SampleType::STREAM_ID)?);
        let (cpu, identifier) = (word(SampleType::CPU)?, word(SampleType::IDENTIFIER)?);
        Ok(SampleId {
            pid: thread as u32,
            tid: (thread >> 32) as u32,
            time,
            id: id | identifier,
            stream_id,
            cpu: cpu as u32,
            cpu_reserved: (cpu >> 32) as u32,
        })
    }
}

impl<'a> RawRecord<'a> {
    /// Begins the body of a record that carries a piece of a feature section.
    pub(super) const CHECKPOINT_MAGIC: &'static [u8; 4] = b"ckpt";

    /// The records that lie one after another in `bytes`, all laid out as `attr` says.
    pub fn all(mut bytes: &'a [u8], attr: &'a Attr) -> impl Iterator<Item = RawRecord<'a>> {
        std::iter::from_fn(move || {
            let header = RecordHeader::parse(bytes).ok()?;
            Some(RawRecord::alone(header, bytes.split_off(..header.size as usize)?, attr))
        })
    }

    pub fn is_checkpoint(&self) -> bool {
        self.header.kind == kind::EXTENSION && self.body().starts_with(Self::CHECKPOINT_MAGIC)
    }

    /// A record without a file offset or event index, such as one in a ring buffer.
    pub fn alone(header: RecordHeader, bytes: &'a [u8], attr: &'a Attr) -> RawRecord<'a> {
        RawRecord { header, bytes, event: 0, attr, offset: 0 }
    }

    /// The bytes after the header.
    #[inline]
    pub fn body(&self) -> &'a [u8] {
        &self.bytes[RecordHeader::SIZE..]
    }

    pub fn parse(&self) -> Result<Record<'a>> {
        match self.parse_fields() {
            Ok(record) => Ok(record),
            Err(error) => Err(self.damaged(error)),
        }
    }

    /// Parses a sample directly, which is cheaper than going through [`Record`].
    #[inline(always)]
    pub fn sample(&self) -> Result<Sample<'a>> {
        match Sample::parse(self.attr, self.header.misc, self.body()) {
            Ok(sample) => Ok(sample),
            Err(error) => Err(self.damaged(error)),
        }
    }

    /// The `sample_id` at the end of a kernel record other than a sample.
    pub fn sample_id(&self) -> Result<SampleId> {
        SampleId::parse(self.attr, self.body()).map_err(|error| self.damaged(error))
    }

    /// When the kernel wrote the record, or 0 if it does not say.
    #[inline(always)]
    pub fn time(&self) -> u64 {
        let has = |field| usize::from(self.attr.sample_type.contains(field));
        if self.header.kind != kind::SAMPLE || has(SampleType::TIME) == 0 {
            return self.time_of_other();
        }
        let before = 1 + has(SampleType::IDENTIFIER) + has(SampleType::IP) + has(SampleType::TID);
        Words::new(self.bytes).get(before).unwrap_or(0)
    }

    fn time_of_other(&self) -> u64 {
        match self.header.kind {
            kind::EXTENSION => {
                Extension::parse(Cursor(self.body())).ok().flatten().map_or(0, |it| it.time())
            }
            kind::SAMPLE | kind::FIRST_OF_PERF.. => 0,
            _ => SampleId::parse(self.attr, self.body()).map_or(0, |id| id.time),
        }
    }

    #[cold]
    fn damaged(&self, cause: Truncated) -> Error {
        let (kind, offset) = (self.header.kind, self.offset);
        Error::new(cause).context(format!("the record of type {kind} at byte {offset} is damaged"))
    }

    #[inline(always)]
    fn parse_fields(&self) -> Result<Record<'a>, Truncated> {
        const SWITCH_OUT: u16 = 1 << 13;
        const SWITCH_OUT_PREEMPT: u16 = 1 << 14;
        let RecordHeader { kind, misc, .. } = self.header;
        let mut f = Cursor(self.body());
        Ok(match kind {
            kind::SAMPLE => Record::Sample(Sample::parse(self.attr, misc, f.0)?),
            kind::MMAP | kind::MMAP2 => Record::Mmap(Mmap::parse(self.header, f)?),
            kind::COMM => Record::Comm { pid: f.u32()?, tid: f.u32()?, name: f.c_string()? },
            kind::FORK => Record::Fork(Task::parse(f)?),
            kind::EXIT => Record::Exit(Task::parse(f)?),
            kind::LOST => Record::Lost { id: f.u64()?, count: f.u64()? },
            kind::SWITCH | kind::SWITCH_CPU_WIDE => Record::Switch {
                is_out: misc & SWITCH_OUT != 0,
                is_preempted: misc & SWITCH_OUT_PREEMPT != 0,
                other: if kind == kind::SWITCH { None } else { Some((f.u32()?, f.u32()?)) },
            },
            kind::EXTENSION => Extension::parse(f)?.map_or(Record::Other, Record::Extension),
            kind::AUX => Record::Aux { offset: f.u64()?, size: f.u64()?, flags: f.u64()? },
            kind::AUXTRACE_INFO => Record::AuxTraceInfo(f.0),
            kind::AUXTRACE => {
                let (size, offset, _reference) = (f.u64()?, f.u64()?, f.u64()?);
                Record::AuxTrace { size, offset, index: f.u32()?, tid: f.u32()?, cpu: f.u32()? }
            }
            kind::KERNEL_SYMBOL => Record::KernelSymbols(f.sized32()?),
            kind::DSO => Record::Dso {
                kind: FileKind::from_number(f.u64()?),
                id: f.u64()?,
                min_vaddr: f.u64()?,
                path: until_nul(f.0),
            },
            kind::SYMBOL => Record::Symbol {
                start: f.u64()?,
                len: f.u64()?,
                dso: f.u64()?,
                name: until_nul(f.0),
            },
            kind::EVENT_ID => {
                let count = f.u64()?;
                Record::EventIds(f.words(count.saturating_mul(2))?)
            }
            kind::CALLCHAIN => {
                let (pid, tid, stage, time) = (f.u32()?, f.u32()?, f.u64()?, f.u64()?);
                let (ips, sps) = parse_ips_and_sps(f)?;
                Record::JoinedChain(JoinedChain { pid, tid, stage, time, ips, sps })
            }
            kind::UNWINDING_RESULT => Record::UnwindingResult(UnwindingResult::parse(f)?),
            // In Linux perf's pipes the data follows the record; the reader makes it a feature.
            kind::PERF_TRACING_DATA if f.0.len() <= 8 => Record::Other,
            kind::TRACING_DATA | kind::PERF_TRACING_DATA => Record::TracingData(f.sized32()?),
            kind::DEBUG => {
                let _time = f.u64()?;
                Record::Debug(f.c_string()?)
            }
            _ => Record::Other,
        })
    }
}

impl<'a> Mmap<'a> {
    /// Set in `prot` for JIT code, whose symbols are given at their run-time addresses.
    pub const PROT_JIT: u32 = 0x4000;

    fn parse(header: RecordHeader, mut f: Cursor<'a>) -> Result<Mmap<'a>, Truncated> {
        const HAS_BUILD_ID: u16 = 1 << 14;
        let mut mmap = Mmap {
            in_kernel: CpuMode::from_misc(header.misc).is_kernel(),
            pid: f.u32()?,
            tid: f.u32()?,
            start: f.u64()?,
            len: f.u64()?,
            file_offset: f.u64()?,
            is_mmap2: header.kind == kind::MMAP2,
            ..Mmap::default()
        };
        if mmap.is_mmap2 {
            if header.misc & HAS_BUILD_ID != 0 {
                mmap.build_id = f.0.get(4..24).and_then(BuildId::new);
            }
            (mmap.major, mmap.minor) = (f.u32()?, f.u32()?);
            (mmap.inode, mmap.inode_generation) = (f.u64()?, f.u64()?);
            (mmap.prot, mmap.flags) = (f.u32()?, f.u32()?);
        }
        mmap.path = f.c_string()?;
        Ok(mmap)
    }
}

impl Task {
    fn parse(mut f: Cursor) -> Result<Task, Truncated> {
        Ok(Task { pid: f.u32()?, parent_pid: f.u32()?, tid: f.u32()?, parent_tid: f.u32()? })
    }
}

impl<'a> UnwindingResult<'a> {
    fn parse(mut f: Cursor<'a>) -> Result<UnwindingResult<'a>, Truncated> {
        let mut result = UnwindingResult {
            time: f.u64()?,
            used_time: f.u64()?,
            error_code: f.u64()?,
            error_addr: f.u64()?,
            stack_start: f.u64()?,
            stack_end: f.u64()?,
            ..UnwindingResult::default()
        };
        // Fields were added to this record twice; older files lack them.
        if !f.is_empty() {
            result.registers = Registers::parse(f.u64()?, f.u64()?, &mut f)?;
            result.stack = StackCopy::parse(&mut f)?;
        }
        if !f.is_empty() {
            (result.ips, result.sps) = parse_ips_and_sps(f)?;
        }
        Ok(result)
    }
}

fn parse_ips_and_sps(mut f: Cursor<'_>) -> Result<(Words<'_>, Words<'_>), Truncated> {
    let count = f.u64()?;
    Ok((f.words(count)?, f.words(count)?))
}
