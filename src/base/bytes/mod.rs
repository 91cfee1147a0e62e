//! Shared bytes, mapped or owned, and a checked little-endian cursor over them.

mod mapping;

use std::fmt;
use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;

pub use mapping::{check_len, check_mappings, guard_mappings};

/// A cheaply cloned view of immutable bytes.
#[derive(Clone)]
pub struct Bytes {
    owner: Arc<Owner>,
    range: Range<usize>,
}

enum Owner {
    Mapped(memmap2::Mmap),
    Owned(Vec<u8>),
}

impl Bytes {
    /// Maps a whole file. Anything but a regular file is refused, so that a path taken from a
    /// recording cannot make us wait on a FIFO or a device.
    pub fn map_file(path: &Path) -> io::Result<Bytes> {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let file = File::open(path)?;
        Bytes::map_part(
            &file,
            0,
            usize::try_from(file.metadata()?.len()).map_err(io::Error::other)?,
        )
    }

    /// Maps `len` bytes at `offset`.
    pub fn map_part(file: &File, offset: u64, len: usize) -> io::Result<Bytes> {
        if len == 0 {
            return Ok(Bytes::default());
        }
        let map = mapping::map(file, offset, len)?;
        Ok(Bytes { owner: Arc::new(Owner::Mapped(map)), range: 0..len })
    }

    /// The `len` bytes at `offset`, if they are all there.
    pub fn part(&self, offset: u64, len: u64) -> Option<Bytes> {
        let end = offset.checked_add(len).filter(|&end| end <= self.len() as u64)?;
        let range = self.range.start + offset as usize..self.range.start + end as usize;
        Some(Bytes { owner: self.owner.clone(), range })
    }
}

impl Default for Bytes {
    fn default() -> Bytes {
        Vec::new().into()
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Bytes {
        Bytes { range: 0..bytes.len(), owner: Arc::new(Owner::Owned(bytes)) }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &*self.owner {
            Owner::Mapped(map) => &map[self.range.clone()],
            Owner::Owned(bytes) => &bytes[self.range.clone()],
        }
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}

// SAFETY: the bytes lie in a mapping or a heap block that the `Arc` keeps alive and that nothing
// changes, so moving a `Bytes` does not move them.
unsafe impl gimli::StableDeref for Bytes {}
// SAFETY: a clone shares the same `Arc` and range.
unsafe impl gimli::CloneStableDeref for Bytes {}

/// The data ended before a field that it should hold.
#[derive(Clone, Copy, Debug)]
pub struct Truncated;

impl fmt::Display for Truncated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it is too short for its fields")
    }
}

impl std::error::Error for Truncated {}

/// An array of little-endian 64-bit words that need not be aligned.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Words<'a>(&'a [[u8; 8]]);

impl<'a> Words<'a> {
    /// The whole words in `bytes`.
    pub fn new(bytes: &'a [u8]) -> Words<'a> {
        Words(bytes.as_chunks().0)
    }

    pub fn len(self) -> usize {
        self.0.len()
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn get(self, index: usize) -> Option<u64> {
        self.0.get(index).copied().map(u64::from_le_bytes)
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + Clone + 'a {
        self.0.iter().copied().map(u64::from_le_bytes)
    }

    pub fn as_bytes(self) -> &'a [u8] {
        self.0.as_flattened()
    }
}

/// Takes little-endian fields off the front of a slice.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self, len: u64) -> Result<&'a [u8], Truncated> {
        let len = usize::try_from(len).map_err(|_| Truncated)?;
        let (taken, rest) = self.0.split_at_checked(len).ok_or(Truncated)?;
        self.0 = rest;
        Ok(taken)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Truncated> {
        let (taken, rest) = self.0.split_first_chunk().ok_or(Truncated)?;
        self.0 = rest;
        Ok(*taken)
    }

    pub fn u8(&mut self) -> Result<u8, Truncated> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Result<u16, Truncated> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32, Truncated> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64, Truncated> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn words(&mut self, count: u64) -> Result<Words<'a>, Truncated> {
        self.take(count.checked_mul(8).ok_or(Truncated)?).map(Words::new)
    }

    /// Bytes that a 32-bit length precedes.
    pub fn sized32(&mut self) -> Result<&'a [u8], Truncated> {
        let len = self.u32()?;
        self.take(len.into())
    }

    /// Bytes that a 64-bit length precedes.
    pub fn sized64(&mut self) -> Result<&'a [u8], Truncated> {
        let len = self.u64()?;
        self.take(len)
    }

    /// The bytes before the next NUL, which is taken too.
    pub fn c_string(&mut self) -> Result<&'a [u8], Truncated> {
        let string = until_nul(self.0);
        self.take(string.len() as u64 + 1)?;
        Ok(string)
    }
}

/// The bytes before the first NUL, or all of them.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    std::ffi::CStr::from_bytes_until_nul(bytes).map_or(bytes, |string| string.to_bytes())
}

/// Appends little-endian fields: the counterpart of [`Cursor`].
pub trait Put {
    fn put_u32(&mut self, value: u32);
    fn put_u64(&mut self, value: u64);
    /// Appends `string` and enough NULs, at least one, to fill a multiple of `align` bytes.
    fn put_padded(&mut self, string: &[u8], align: usize);
}

impl Put for Vec<u8> {
    fn put_u32(&mut self, value: u32) {
        self.extend_from_slice(&value.to_le_bytes());
    }

    fn put_u64(&mut self, value: u64) {
        self.extend_from_slice(&value.to_le_bytes());
    }

    fn put_padded(&mut self, string: &[u8], align: usize) {
        let end = self.len() + (string.len() + 1).next_multiple_of(align);
        self.extend_from_slice(string);
        self.resize(end, 0);
    }
}
