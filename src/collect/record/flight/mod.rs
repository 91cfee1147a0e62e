//! The flight recorder: keeps the latest records in memory, and writes them when asked to.

mod dumps;
mod prologue;
mod window;

pub use dumps::{FlightPlan, Trigger};
pub use window::{Flight, Written};
