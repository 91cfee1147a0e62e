//! Rust names, in the legacy scheme and in v0.

use std::fmt::Write;

/// The path without its hash, and without the `.llvm.123` that ThinLTO appends: both change from
/// build to build, which would keep two profiles of one program from being compared.
pub fn demangle(name: &str) -> Option<String> {
    if !name.starts_with("_R") && !is_legacy(name) {
        return None;
    }
    let mut text = String::new();
    write!(text, "{:#}", rustc_demangle::try_demangle(name).ok()?).ok()?;
    // Damage behind a back reference is found only while printing, and is reported in the text.
    let complaints = ["{invalid syntax}", "{recursion limit reached}", "{size limit reached}"];
    (!complaints.iter().any(|complaint| text.contains(complaint))).then_some(text)
}

/// A legacy name is also a valid C++ name. Only its last component, `h` and 16 hex digits, tells.
fn is_legacy(name: &str) -> bool {
    let Some(path) = name.strip_prefix("_ZN") else { return false };
    path.as_bytes().windows(20).any(|component| match component {
        [b'1', b'7', b'h', hash @ .., b'E'] => hash.iter().all(u8::is_ascii_hexdigit),
        _ => false,
    })
}
