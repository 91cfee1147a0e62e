//! Driving a phone from the host. Everything here goes through the `adb` program.

mod adb;
mod app;
pub mod cache;
pub mod detached;
mod native_libs;
mod phone;
mod recording;
mod remote_process;
pub mod self_profiling;
mod shell;

pub use adb::Adb;
pub use app::{App, Launch};
pub use phone::Phone;
pub use recording::{Plan, Target, record, record_series};
pub use remote_process::run;
pub use shell::split_words;
