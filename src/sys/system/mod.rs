//! Small calls about the machine, its clocks, our process and the calling thread.

mod clock;
mod machine;
mod process;
mod thread;

pub use self::{clock::*, machine::*, process::*, thread::*};
