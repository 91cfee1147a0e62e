//! The one pipeline from recordings to the samples that every view reads.
//!
//! ```text
//! source -> resolve -> filter -> weigh -> rewrite stacks -> aggregate -> view
//! ```
//!
//! A [`Profile`] is some input files and the [`Options`] of these stages. Its [`Reader`] pulls
//! small [`Sample`]s through them, whose handles all belong to one [`Tables`]. Equal things have
//! equal handles whichever input they came from, so a view sums by handle and reads names last.

mod aggregate;
pub mod api;
mod filter;
mod gaps;
mod inputs;
mod java;
mod key;
mod metadata;
mod missing_symbols;
mod off_cpu;
mod options;
mod reader;
mod resolver;
mod rewrite;
mod sample;
mod source;
mod stacks;
mod tables;
mod threads;
mod totals;

pub use aggregate::{Aggregate, Grouping, Link, Row, RowId};
pub use filter::FrameFilter;
pub use gaps::Gaps;
pub use inputs::Profile;
#[cfg(perf_events)]
pub use key::RowKey;
pub use key::{Key, Value};
pub use metadata::{EventInfo, Input, Metadata, Unit, event_name};
pub use options::{Depth, OffCpuMode, Options};
pub use reader::Reader;
pub use resolver::{Detail, Naming, Resolver, Side, UnknownName};
pub use rewrite::ThreadPool;
pub use sample::{Details, Item, Sample, UnwindFailure};
pub use source::heap;
pub use stacks::{StackId, Stacks};
pub use tables::{
    Event, EventId, Frame, FrameId, FunctionId, Module, ModuleId, ModuleKind, Name, SymbolId,
    Tables, TaskId, Thread, ThreadId,
};
pub use totals::{Group, Sum, Sums, Totals};
