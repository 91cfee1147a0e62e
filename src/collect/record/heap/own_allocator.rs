//! Recognising a binary that has an allocator in it.

/// Rust's and others' builds of an allocator put one of these before its names.
const PREFIXES: [&str; 5] = ["", "je_", "_rjem_", "mi_", "tc_"];

/// Those under which a binary `defines` the allocator's functions.
pub fn prefixes(defines: impl Fn(&str) -> bool) -> Vec<&'static str> {
    let is_used = |prefix: &&str| {
        let defines = |name| defines(&format!("{prefix}{name}"));
        // The linker drops what Rust never calls.
        (defines("malloc") || defines("malloc_aligned")) && (defines("free") || defines("sdallocx"))
    };
    PREFIXES.into_iter().filter(is_used).collect()
}
