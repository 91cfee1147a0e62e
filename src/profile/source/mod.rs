//! Where samples come from. A source resolves them too, as only it knows their addresses.

mod callchain;
mod context;
mod file;
pub mod heap;
mod recording;
mod sections;
mod short_chains;
mod spe;
mod trace;
mod wakeups;

pub use context::{Context, Interest, Source, Step, Switch};
pub use file::File;
