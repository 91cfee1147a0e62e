//! The perf.data file format. `docs/file-format.md` describes the bytes.

mod attr;

#[allow(unused_imports)]
pub use attr::{Attr, AttrFlags, ReadFormat, SampleType, event_type};
