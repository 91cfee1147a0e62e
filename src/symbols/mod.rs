//! From an address in a mapping to a file, a symbol and a source line.

mod finder;
mod kernel;
mod libraries;
mod library;

#[cfg(feature = "views")]
pub use finder::visit_binaries;
pub use finder::{Binary, Finder};
pub use kernel::{KERNEL_PATH, running_kernel_build_id};
pub use libraries::{ANONYMOUS_PATH, Libraries, LibraryId, Location, Mapping, SymbolOptions};
pub use library::{Layout, Library};
