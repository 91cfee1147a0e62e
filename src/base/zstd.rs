//! Zstandard. The choice of library is made here alone.

use std::io::{self, Read};

/// What a frame begins with.
pub const MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";

/// The strongest level that the encoder has.
pub const MAX_LEVEL: u32 = 4;

/// The most that one block of a stream decodes to.
pub const BLOCK_SIZE: usize = 128 << 10;

/// Compresses `bytes` into one frame.
pub fn compress(bytes: &[u8], level: u32) -> io::Result<Vec<u8>> {
    zrip::compress(bytes, level.min(MAX_LEVEL) as i32).map_err(io::Error::other)
}

/// Decodes any number of frames, a block for each `read`, taking no more input than that needs.
pub fn decoder<R: Read>(input: R) -> impl Read + use<R> {
    zrip::FrameDecoder::with_limit(input, usize::MAX)
}
