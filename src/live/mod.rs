//! Views that take the recorder's samples as they happen, with no file in between.

pub mod cpu_usage;
mod monitor;
mod sched;
mod top;

pub use monitor::Monitor;
pub use sched::TraceSched;
pub use top::{Top, TopConfig};
