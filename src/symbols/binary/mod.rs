//! Reading the files that hold code and names: ELF, APK, dex, kallsyms, perf maps and ProGuard maps.

pub mod apk;
pub mod dex;
mod elf;
mod lines;
mod proguard;
mod symbol_lists;
mod symbol_table;

pub use elf::{Elf, SymbolKinds};
pub use lines::{CompiledSource, Declaration, LineTable, SourceFrame};
pub use proguard::{OriginalMethod, ProguardMap};
pub use symbol_lists::{parse_kallsyms, parse_perf_map};
pub use symbol_table::{Symbol, SymbolTable, SymbolTableBuilder};
