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
mod focus;
mod gaps;
mod input;
mod inputs;
mod java;
mod key;
mod labels;
mod last_chains;
mod metadata;
mod missing_symbols;
mod name;
mod nesting;
mod off_cpu;
mod options;
mod reader;
mod resolver;
mod retrace;
mod rewrite;
mod runs;
mod sample;
mod scheduler;
mod section;
mod source;
mod stacks;
mod state;
mod tables;
mod threads;
mod totals;
mod wait;

pub use aggregate::{Aggregate, Grouping, Link, Row, RowId};
pub use filter::{Filter, FrameFilter};
pub use focus::Focus;
pub use gaps::Gaps;
pub use input::Input;
pub use inputs::Profile;
pub use key::{Key, RowKey, Value};
#[cfg(perf_events)]
pub use last_chains::LastChains;
pub use metadata::{EventInfo, Metadata, Unit, event_name};
pub use options::{Depth, OffCpuMode, Options};
pub use reader::Reader;
pub use resolver::{Detail, Naming, Resolver, Side, UnknownName};
pub use rewrite::ThreadPool;
pub use sample::{Block, Details, Item, Sample, UnwindFailure};
pub use section::Section;
pub use source::heap;
pub use stacks::{StackId, Stacks};
pub use state::State;
#[cfg(perf_events)]
pub use tables::LabelsId;
pub use tables::{
    Event, EventId, Frame, FrameId, FunctionId, Module, ModuleId, ModuleKind, Name, SymbolId,
    Tables, TaskId, Thread, ThreadId,
};
pub use totals::{Group, Sum, Sums, Totals};
pub use wait::{Wait, Waker};
