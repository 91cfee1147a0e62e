//! Turns the names in symbol tables back into the names in the source.

mod itanium;
mod rust;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

/// Android's dynamic linker gives its own symbols this prefix, to tell them from libc's.
const LINKER_PREFIX: &str = "__dl_";

/// The readable form of a symbol's name. A name that is not mangled, or is damaged, stays as it is.
pub fn demangle(name: &str) -> Cow<'_, str> {
    match name.strip_prefix(LINKER_PREFIX) {
        Some(name) => ["[linker]", &in_any_language(name)].concat().into(),
        None => in_any_language(name),
    }
}

/// Demangles a name from a file. One that is not UTF-8 is in no mangling scheme.
pub fn demangle_bytes(name: &[u8]) -> Vec<u8> {
    String::from_utf8(name.to_vec())
        .map_or_else(|it| it.into_bytes(), |it| demangle(&it).into_owned().into())
}

fn in_any_language(name: &str) -> Cow<'_, str> {
    rust::demangle(name).or_else(|| itanium::demangle(name)).map_or(Cow::Borrowed(name), Cow::Owned)
}
