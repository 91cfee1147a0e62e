//! Reading the files that hold code and names: ELF, APK, dex, Go's tables, kallsyms and ProGuard maps.

pub mod apk;
pub mod dex;
mod elf;
mod go;
mod kallsyms;
mod lines;
mod plt;
mod proguard;
mod supplement;
mod symbol_table;
mod unwind_entries;

pub use elf::{Elf, SymbolKinds};
pub use go::{GoFunction, GoTable};
pub use kallsyms::parse_kallsyms;
#[cfg(perf_events)]
pub use kallsyms::read_kallsyms;
pub use lines::{CompiledSource, Declaration, LineTable, SourceFrame};
pub use plt::{Plt, SUFFIX as PLT_SUFFIX};
pub use proguard::{ObfuscatedFrame, OriginalFrame, OriginalMethod, ProguardMap, Retraced};
pub use supplement::Supplement;
pub use symbol_table::{Symbol, SymbolTable, SymbolTableBuilder};
pub use unwind_entries::UnwindEntries;
