//! What every kind of JIT file gives.

use anyhow::Result;

use crate::formats::perfdata::JitFunction;

/// Parses one file, piece by piece as the JIT appends to it.
pub trait Source {
    /// Takes the whole entries off the front of `bytes`, and appends their functions to those of
    /// the earlier calls. Unless `is_last`, more bytes will follow what is left.
    ///
    /// An error begins with the line or offset at fault. What could be read is still appended.
    fn parse(
        &mut self,
        bytes: &mut &[u8],
        is_last: bool,
        functions: &mut Vec<JitFunction>,
    ) -> Result<()>;
}
