//! What comes out of the pipeline.

use super::stacks::StackId;
use super::tables::{EventId, LabelsId, ThreadId};
use super::wait::Wait;
use crate::formats::perfdata::UnwindingResult;
use crate::symbols::Mapping;

/// Something that happened during a recording.
pub enum Item {
    Sample(Sample),
    /// A thread came onto a CPU, or left it. Only a view that weighs waits itself gets these.
    Switch {
        tid: u32,
        time: u64,
        is_on: bool,
    },
}

/// One sample. Those off the CPU come when their wait ends, so times are in order only by thread.
#[derive(Clone, Copy)]
pub struct Sample {
    /// An index into the tables' inputs.
    pub input: usize,
    pub event: EventId,
    /// Nanoseconds, by the input's own clock.
    pub time: u64,
    /// How much of the event it stands for, in the event's unit.
    pub weight: u64,
    pub thread: ThreadId,
    /// Never empty. For a branch, it is the target and then the source.
    pub stack: StackId,
    /// A protobuf trace does not say, nor by default does Linux perf.
    pub cpu: Option<u32>,
    /// Whether the thread was waiting from `time` on, for `weight` nanoseconds.
    pub is_off_cpu: bool,
    pub labels: LabelsId,
}

/// A sample that has been neither weighed nor rewritten.
#[derive(Clone, Copy)]
pub struct RawSample {
    /// An index into its input's events.
    pub event: usize,
    pub thread: ThreadId,
    pub time: u64,
    pub weight: u64,
    pub cpu: Option<u32>,
    /// Empty if the filters drop it. It still shows that its thread was running.
    pub stack: StackId,
    pub is_off_cpu: bool,
}

/// What only some views ask of a sample.
#[derive(Clone, Default)]
pub struct Details {
    /// An index into the events of the sample's own input.
    pub event: usize,
    /// With `record --add-counter`, how much each event has counted since the sample before.
    pub counts: Vec<u64>,
    /// Why the recorder could not unwind it, if it kept that.
    pub failure: Option<UnwindFailure>,
    /// The memory that it stands for, if it stands for any.
    pub block: Option<Block>,
    /// Of an off-CPU sample. It needs `Options::thread_states`.
    pub wait: Option<Wait>,
    /// Its stack with every Java frame as it was sampled. It needs `Options::keep_unfolded`.
    pub unfolded: Option<StackId>,
    /// A tracepoint's fields. They need `Options::keep_fields`, or `keep_records`.
    pub raw: Vec<u8>,

    // The rest needs `Options::keep_records`.
    /// Whether the sampled address was the kernel's, even if its frame was removed.
    pub in_kernel: bool,
    /// The data address, for an event that has one.
    pub address: u64,
    /// One for each frame of the stack, innermost first.
    pub sites: Vec<Site>,
    /// With `record --add-counter`, each counter's running total and id.
    pub counters: Vec<(u64, Option<u64>)>,
}

/// Where a frame was at run time. A protobuf trace does not say, and gives the address in the file.
#[derive(Clone, Copy)]
pub struct Site {
    pub address: u64,
    pub mapping: Mapping,
}

/// A sampled allocation.
#[derive(Clone, Copy)]
pub struct Block {
    /// The size of the one block that was sampled.
    pub size: u64,
    /// The chance that it had of that.
    pub chance: f64,
    /// How much it stands for.
    pub bytes: u64,
    pub count: u64,
    /// When it was freed, or else the greatest time.
    pub freed: u64,
    /// Likewise, when its process exited or began another program.
    pub abandoned: u64,
}

/// The part of an [`UnwindingResult`] that views show.
#[derive(Clone, Copy)]
pub struct UnwindFailure {
    pub code: u64,
    pub address: u64,
    pub stack_end: u64,
}

impl From<&UnwindingResult<'_>> for UnwindFailure {
    fn from(result: &UnwindingResult) -> UnwindFailure {
        UnwindFailure {
            code: result.error_code,
            address: result.error_addr,
            stack_end: result.stack_end,
        }
    }
}
