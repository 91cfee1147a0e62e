//! Following the allocator with a library in the process, which needs no privilege.
//!
//! The library's sources are in the package's `preload` folder. [`library`] gets it loaded,
//! [`mailbox`] receives its messages, and [`processes`] makes of them the records that probes would
//! have given.

#[allow(dead_code, reason = "the library uses the rest")]
#[path = "../../../../../preload/channel.rs"]
mod channel;
mod library;
mod mailbox;
mod processes;
mod records;
mod source;
mod strays;

pub use library::obstacle_to_running;
pub use source::Preloaded;
