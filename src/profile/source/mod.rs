//! Where samples come from. A source resolves them too, as only it knows their addresses.

mod callchain;
mod context;
mod file;
pub mod heap;
mod recording;
mod trace;

pub use context::{Context, Interest, RawSample, Source, Step};
pub use file::File;
