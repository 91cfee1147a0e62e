//! Sections and wake-ups, from events that the file does not list and from the trace buffer.
//!
//! This stage stands between the rings and the preprocessor. It takes out the hits of its own
//! events, and puts in `Extension` records.

mod call_probes;
mod calls;
mod for_app;
mod losses;
mod markers;
mod open_section;
mod stage;
mod threads;
mod trace_feed;
mod trace_reader;
mod wakers;

pub use call_probes::CallProbes;
pub use calls::Calls;
pub use for_app::AppListener;
pub use losses::RingLosses;
pub use stage::{Request, Sideband, WakerSource};
