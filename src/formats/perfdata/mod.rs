//! The perf.data file format. `docs/internals/file-format.md` describes the bytes.

#![cfg_attr(
    not(perf_events),
    allow(dead_code, unused_imports, reason = "only the recorder writes records")
)]

pub mod api;
mod attr;
pub mod encode;
pub mod extension;
mod feature;
mod files;
mod group_samples;
mod header;
pub mod heap;
mod jit;
mod memory_budget;
mod merge;
mod reader;
mod record;
mod record_header;
mod sample;
mod source;
mod stream;
mod time_conv;
mod timeline;
mod writer;

pub use attr::{Attr, AttrFlags, Event, ReadFormat, SampleType, event_type};
pub use extension::Extension;
pub use feature::{BuildIdEntry, Feature, Features, MetaInfo};
pub use files::{FileKind, FileSymbols, RecordedLines, RecordedSymbol, numbered_path};
pub use header::{Header, Section};
pub use jit::{JitFunction, JitLine, JitProcess, ProcessIdentity};
pub use merge::merge;
pub use reader::Recording;
pub use record::{Mmap, RawRecord, Record, SampleId, Task, UnwindingResult};
pub use record_header::{CpuMode, RecordHeader, kind};
pub use sample::{Counters, Registers, Sample, StackCopy, context};
pub use source::Source;
pub use stream::Records;
pub use time_conv::TimeConv;
pub use timeline::Timeline;
pub use writer::Writer;

#[cfg(test)]
mod tests;
