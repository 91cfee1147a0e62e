//! Reading the files that hold code and names: ELF, APK, dex, Go's tables, kallsyms and ProGuard maps.

pub mod apk;
pub mod dex;
mod elf;
mod go;
mod kallsyms;
mod lines;
mod proguard;
mod symbol_table;

pub use elf::{Elf, SymbolKinds};
pub use go::{GoFunction, GoTable};
pub use kallsyms::parse_kallsyms;
pub use lines::{CompiledSource, Declaration, LineTable, SourceFrame};
pub use proguard::{OriginalMethod, ProguardMap};
pub use symbol_table::{Symbol, SymbolTable, SymbolTableBuilder};
