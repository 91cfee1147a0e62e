//! Turns the names in symbol tables back into the names in the source.

mod itanium;
mod rust;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use bstr::ByteSlice;

use super::binary::PLT_SUFFIX;
use crate::formats::perfdata::Recording;

pub use itanium::Dialect;

/// Android's dynamic linker gives its own symbols this prefix, to tell them from libc's.
const LINKER_PREFIX: &str = "__dl_";

/// The readable form of a symbol's name. A name that is not mangled, or is damaged, stays as it is.
pub fn demangle(name: &str) -> Cow<'_, str> {
    Dialect::Abi.demangle(name)
}

impl Dialect {
    /// Upstream's recordings keep the names that it gives them.
    pub fn of(recording: &Recording) -> Dialect {
        if recording.is_from_upstream() { Dialect::Llvm19 } else { Dialect::Abi }
    }

    /// Demangles a name from a file. One that is not UTF-8 is in no mangling scheme.
    pub fn demangle_bytes(self, name: &[u8]) -> Vec<u8> {
        str::from_utf8(name).map_or(name.into(), |it| self.demangle(it).into_owned().into())
    }

    fn demangle(self, name: &str) -> Cow<'_, str> {
        match name.strip_prefix(LINKER_PREFIX) {
            Some(name) => ["[linker]", &self.function_or_stub(name)].concat().into(),
            None => self.function_or_stub(name),
        }
    }

    fn function_or_stub(self, name: &str) -> Cow<'_, str> {
        let (function, suffix) = name.split_at(name.trim_end_matches(PLT_SUFFIX).len());
        let readable = rust::demangle(function).or_else(|| itanium::demangle(function, self));
        readable.map_or(name.into(), |it| (it + suffix).into())
    }
}

/// `name` without the `$` and MD5 sum by which LLVM's link-time optimization has made it unique.
/// They change from build to build, and no demangler knows them.
pub fn without_module_hash(name: &[u8]) -> Cow<'_, [u8]> {
    let parts = name.rsplit_once_str("$").and_then(|(before, rest)| {
        let (hash, after) = rest.split_at_checked(32)?;
        let is_hash = hash.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        // Java's names are full of dollar signs too.
        let is_native = before.starts_with(b"_Z") || !before.is_empty() && !before.contains(&b'.');
        let is_last = matches!(after, [] | [b'.' | b'@', ..]);
        (is_hash && is_native && is_last).then_some([before, after])
    });
    parts.map_or(name.into(), |parts| parts.concat().into())
}
