//! From an address in a mapping to a file, a symbol and a source line.

mod addresses;
pub mod api;
pub mod binary;
pub mod demangle;
mod finder;
mod identity;
mod kernel;
mod libraries;
mod library;
mod lookup;
mod mapping;
mod origin;
mod perf_map;
mod segments;
mod tables;

pub use finder::Finder;
pub use finder::visit_binaries;
pub use identity::{Binary, DELETED};
pub use kernel::KERNEL_PATH;
pub use libraries::{Libraries, SymbolOptions};
pub use library::{Layout, Library};
pub use lookup::Location;
pub use mapping::{ANONYMOUS_PATH, LibraryId, Mapping};
pub use perf_map::{PerfMapSearch, perf_map_name, read_perf_map};
#[cfg(perf_events)]
pub use {
    kernel::{module_build_id, running_kernel_build_id},
    origin::boot_time,
};

#[cfg(test)]
mod tests;
