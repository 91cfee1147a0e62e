//! Thread names, paths and symbols, which are bytes: the kernel cuts names in mid-character.

use std::path::PathBuf;

use bstr::ByteVec;

/// A name is repeated for every frame that has it, so a longer one could make any output huge.
pub const MAX_NAME_LEN: usize = 32 << 10;

/// As much of a name as we keep.
pub fn clip(name: &[u8]) -> &[u8] {
    &name[..name.len().min(MAX_NAME_LEN)]
}

/// Bytes as text, with U+FFFD for what is not UTF-8.
///
/// They are copied before they are checked. They may lie in a mapped file, which can change under
/// us, and a `str` must stay valid.
pub fn lossy(bytes: &[u8]) -> String {
    bytes.to_vec().into_string_lossy()
}

/// The path that `bytes` name. Only Windows cannot spell every one.
pub fn to_path(bytes: impl AsRef<[u8]>) -> PathBuf {
    bytes.as_ref().to_vec().into_path_buf_lossy()
}

/// Joins text and bytes into one byte string. `format!` would replace what is not UTF-8.
macro_rules! cat {
    ($($part:expr),+ $(,)?) => {
        bstr::BString::new([$(AsRef::<[u8]>::as_ref(&$part)),+].concat())
    };
}
pub(crate) use cat;
