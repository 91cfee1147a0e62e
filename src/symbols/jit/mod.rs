//! Names, lines and unwind tables of code that was compiled at run time.
//!
//! A JIT describes its code in a file. Each kind of file is a [`source::Source`], and a line in
//! [`FORMATS`]; the recorder and the reports read all of them alike.

#![cfg_attr(not(perf_events), allow(dead_code, reason = "only the recorder follows a live JIT"))]

mod code;
mod formats;
mod jitdump;
mod perf_map;
mod process;
mod runtime;
mod search;
mod source;

pub use code::JitCode;
pub use formats::{FORMATS, Format, perf_map_name};
pub use process::{boot_time, search_for};
pub use runtime::RuntimeKind;
pub use search::{Search, owner};
#[cfg(perf_events)]
pub use {
    formats::Reader,
    process::{identify, start_ticks, unique_until_forks},
};
