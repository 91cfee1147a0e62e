//! Our records for sections, wake-ups and command lines. Other readers skip them, and so see only the samples.

use super::{CpuMode, RecordHeader, Sample, context, kind};
use crate::base::bytes::{Cursor, Put, Truncated, Words};

/// The meta keys that say which of these records a file may have.
pub const SECTIONS_KEY: &str = "sections";
pub const WAKERS_KEY: &str = "wakers";
pub const COMMAND_LINES_KEY: &str = "cmdlines";

/// The body of a [`kind::EXTENSION`] record, other than a checkpoint.
#[derive(Clone, Copy)]
pub enum Extension<'a> {
    Section(Section<'a>),
    Wakeup(Wakeup<'a>),
    /// The thread is leaving the CPU in state D. For a recording whose samples lack `prev_state`.
    Uninterruptible {
        time: u64,
        tid: u32,
    },
    Loss(Loss),
    /// The process's words from `time` on, quoted as for a shell. Empty if they were missed.
    CommandLine {
        time: u64,
        pid: u32,
        text: &'a [u8],
    },
}

/// A named stretch of a thread's time. It is written when it ends.
#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub start: u64,
    pub end: u64,
    pub pid: u32,
    /// An asynchronous section has the thread that ended it.
    pub tid: u32,
    pub channel: Channel,
    pub is_async: bool,
    /// Whether it began before `start`, or had not ended at `end`.
    pub is_partial: bool,
    pub title: &'a [u8],
}

/// One hit of `sched:sched_waking`.
#[derive(Clone, Copy)]
pub struct Wakeup<'a> {
    pub time: u64,
    /// 0 if this only supplies the chain of the waker's latest wake-up.
    pub wakee: u32,
    pub cpu: u32,
    pub context: WakeContext,
    /// The waker, or 0 in an interrupt.
    pub pid: u32,
    pub tid: u32,
    /// The name of a waker that is not recorded, and so has no COMM record.
    pub name: &'a [u8],
    pub chain: Words<'a>,
}

/// What the CPU was doing when it woke a thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WakeContext {
    Thread,
    SoftIrq,
    HardIrq,
}

/// A stretch in which events may be missing, so that nothing may be paired across it.
#[derive(Clone, Copy)]
pub struct Loss {
    pub start: u64,
    pub end: u64,
    pub channel: Channel,
    /// How many events, where that is known.
    pub count: u64,
}

/// How an event left the kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Channel {
    Perf,
    Ftrace,
}

impl Section<'_> {
    /// The title without a number at its end, so that `DrawFrames 7` and `DrawFrames 8` are two of a kind.
    pub fn name(&self) -> &[u8] {
        let digits = self.title.iter().rev().take_while(|it| it.is_ascii_digit()).count();
        match &self.title[..self.title.len() - digits] {
            [name @ .., b' '] if digits > 0 && !name.is_empty() => name,
            _ => self.title,
        }
    }
}

impl WakeContext {
    /// From a tracepoint's `common_flags`.
    pub fn from_flags(flags: u8) -> WakeContext {
        match flags & 0x18 {
            0 => WakeContext::Thread,
            0x10 => WakeContext::SoftIrq,
            _ => WakeContext::HardIrq,
        }
    }

    fn flags(self) -> u32 {
        [0, 0x10, 0x08][self as usize]
    }
}

impl Channel {
    fn from_bit(flags: u32) -> Channel {
        if flags & 1 == 0 { Channel::Perf } else { Channel::Ftrace }
    }
}

impl<'a> Extension<'a> {
    /// Longer titles and chains are cut, so that a record fits its 16-bit size.
    const LONGEST_TITLE: usize = 4096;
    const LONGEST_COMMAND_LINE: usize = 60_000;
    const LONGEST_CHAIN: usize = 8 * 8000;

    /// `None` for a checkpoint, or a record of a later version.
    pub(super) fn parse(mut f: Cursor<'a>) -> Result<Option<Extension<'a>>, Truncated> {
        let (Ok(magic), Ok(word), Ok(time)) = (f.array(), f.u32(), f.u64()) else {
            return Ok(None);
        };
        Ok(Some(match &magic {
            b"sect" => Extension::Section(Section {
                end: time,
                start: f.u64()?.min(time),
                pid: f.u32()?,
                tid: f.u32()?,
                channel: Channel::from_bit(word),
                is_async: word & 2 != 0,
                is_partial: word & 4 != 0,
                title: f.c_string()?,
            }),
            b"wake" => Extension::Wakeup(Wakeup {
                time,
                context: WakeContext::from_flags(word as u8),
                wakee: f.u32()?,
                cpu: f.u32()?,
                pid: f.u32()?,
                tid: f.u32()?,
                chain: Words::new(f.sized64()?),
                name: f.c_string()?,
            }),
            b"dslp" => Extension::Uninterruptible { time, tid: word },
            b"args" => Extension::CommandLine { time, pid: word, text: f.c_string()? },
            b"loss" => Extension::Loss(Loss {
                start: time,
                end: f.u64()?,
                count: f.u64()?,
                channel: Channel::from_bit(word),
            }),
            _ => return Ok(None),
        }))
    }

    /// Where it belongs among the other records.
    pub fn time(&self) -> u64 {
        match *self {
            Extension::Section(Section { end: time, .. })
            | Extension::Wakeup(Wakeup { time, .. })
            | Extension::Uninterruptible { time, .. }
            | Extension::CommandLine { time, .. }
            | Extension::Loss(Loss { start: time, .. }) => time,
        }
    }

    /// Appends the record to `out`.
    pub fn append_to(&self, out: &mut Vec<u8>) {
        let (magic, word) = match self {
            Extension::Section(it) => (
                b"sect",
                it.channel as u32 | u32::from(it.is_async) << 1 | u32::from(it.is_partial) << 2,
            ),
            Extension::Wakeup(it) => (b"wake", it.context.flags()),
            Extension::Uninterruptible { tid, .. } => (b"dslp", *tid),
            Extension::CommandLine { pid, .. } => (b"args", *pid),
            Extension::Loss(it) => (b"loss", it.channel as u32),
        };
        let start = out.len();
        out.put_u64(0);
        out.extend(magic);
        out.put_u32(word);
        out.put_u64(self.time());
        match self {
            Extension::Section(it) => {
                out.put_u64(it.start);
                [it.pid, it.tid].into_iter().for_each(|field| out.put_u32(field));
                out.put_padded(&it.title[..it.title.len().min(Self::LONGEST_TITLE)], 8);
            }
            Extension::Wakeup(it) => {
                [it.wakee, it.cpu, it.pid, it.tid].into_iter().for_each(|field| out.put_u32(field));
                let chain = it.chain.as_bytes();
                let chain = &chain[..chain.len().min(Self::LONGEST_CHAIN)];
                out.put_u64(chain.len() as u64);
                out.extend_from_slice(chain);
                out.put_padded(it.name, 8);
            }
            Extension::Uninterruptible { .. } => {}
            Extension::CommandLine { text, .. } => {
                out.put_padded(&text[..text.len().min(Self::LONGEST_COMMAND_LINE)], 8)
            }
            Extension::Loss(it) => [it.end, it.count].into_iter().for_each(|it| out.put_u64(it)),
        }
        let header =
            RecordHeader { kind: kind::EXTENSION, misc: 0, size: (out.len() - start) as u32 };
        out[start..][..RecordHeader::SIZE].copy_from_slice(&header.encode());
    }
}

impl<'a> Wakeup<'a> {
    /// The chain as a sample of the waker, unless there is none.
    pub fn as_sample(&self) -> Option<Sample<'a>> {
        let mode =
            if self.chain.get(0)? == context::USER { CpuMode::USER } else { CpuMode::KERNEL };
        let (ip, callchain) = (self.chain.get(1)?, self.chain);
        Some(Sample { mode, ip, callchain, ..Sample::at(self.pid, self.tid, self.time) })
    }
}
