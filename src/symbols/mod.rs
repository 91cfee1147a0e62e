//! From an address in a mapping to a file, a symbol and a source line.

mod addresses;
pub mod api;
pub mod binary;
mod bytecode;
mod caches;
mod debuginfod;
pub mod demangle;
mod fetching;
mod finder;
mod identity;
pub mod jit;
mod jit_libraries;
mod kernel;
mod libraries;
mod library;
mod lookup;
mod mapping;
mod origin;
mod recorded_lines;
mod segments;
mod tables;
mod unnamed;

pub use debuginfod::Debuginfod;
pub use finder::Finder;
pub use finder::visit_binaries;
pub use identity::{Binary, DELETED};
pub use kernel::KERNEL_PATH;
#[cfg(perf_events)]
pub use kernel::{module_build_id, running_kernel_build_id};
pub use libraries::{Libraries, SymbolOptions};
pub use library::{Layout, Library};
pub use lookup::Location;
pub use mapping::{ANONYMOUS_PATH, LibraryId, Mapping};

#[cfg(test)]
mod tests;
