//! The perf.data file format. `docs/file-format.md` describes the bytes.

mod attr;
pub mod encode;
mod feature;
mod files;
mod header;
pub mod heap;
mod merge;
mod order;
mod reader;
mod record;
mod room;
mod sample;
mod source;
mod spoilt;
mod stream;
mod writer;

pub use attr::{Attr, AttrFlags, ReadFormat, SampleType, event_type};
pub use feature::{BuildIdEntry, Feature, Features, MetaInfo};
pub use files::{FileKind, FileSymbols, RecordedSymbol};
pub use header::{Header, Section};
pub use merge::merge;
pub use reader::{Event, Recording};
pub use record::{
    CpuMode, Mmap, RawRecord, Record, RecordHeader, SampleId, Task, UnwindingResult, kind,
};
pub use sample::{Counters, Registers, Sample, StackCopy, context};
pub use source::Source;
pub use stream::Records;
pub use writer::Writer;

#[cfg(test)]
mod tests;
