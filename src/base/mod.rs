//! Small types that everything shares.

pub mod arch;
pub mod build_id;
pub mod bytes;
pub mod cpu_list;
pub mod csv;
pub mod error;
pub mod inflate;
pub mod intern;
pub mod json;
pub mod logger;
pub mod progress;
pub mod ranges;
pub mod screen;
pub mod series;
pub mod staged_file;
#[cfg(perf_events)]
pub mod status_line;
pub mod stopped_by;
pub mod table;
pub mod terminal;
pub mod text;
pub mod values;
pub mod zstd;
