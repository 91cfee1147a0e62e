//! Unpacking into memory, by what the data holds and never by the size that it claims.

use std::io::{self, Read};

/// Anything may unpack to this much.
pub const ALLOWANCE: u64 = 64 << 20;

/// Beyond that, how many times its size. Code, debug information and samples stay well below.
const MAX_GROWTH: u64 = 200;

const MAX_SIZE: u64 = 8 << 30;

/// All that `decoder` makes of `packed_len` bytes.
pub fn to_end(decoder: &mut dyn Read, packed_len: u64) -> io::Result<Vec<u8>> {
    let limit = packed_len.saturating_mul(MAX_GROWTH).clamp(ALLOWANCE, MAX_SIZE);
    let mut bytes = Vec::new();
    decoder.take(limit).read_to_end(&mut bytes)?;
    if decoder.read(&mut [0])? != 0 {
        let rule = match limit {
            MAX_SIZE => format!("{} GiB", MAX_SIZE >> 30),
            _ => format!("{MAX_GROWTH} times its size"),
        };
        let message = format!("it unpacks to more than the limit of {rule}");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}
