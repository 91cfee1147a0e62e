//! Shared bytes, mapped or owned, and a checked little-endian cursor over them.

mod buffer;
mod mapping;

use std::fmt;
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::Arc;

pub use buffer::Buffer;
pub use mapping::{check_len, check_mappings, guard_mappings};

/// A cheaply cloned view of immutable bytes.
#[derive(Clone)]
pub struct Bytes {
    owner: Arc<dyn AsRef<[u8]> + Send + Sync>,
    /// Some of the owner's bytes, so that reading them need not go through it.
    view: NonNull<[u8]>,
}

impl Bytes {
    /// `owner` is a mapping or a vector, whose bytes stay where they are for as long as it lives.
    fn of(owner: Arc<dyn AsRef<[u8]> + Send + Sync>) -> Bytes {
        Bytes { view: NonNull::from((*owner).as_ref()), owner }
    }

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
        Ok(Bytes::of(Arc::new(mapping::map(file, offset, len)?)))
    }

    /// The `len` bytes at `offset`, if they are all there.
    pub fn part(&self, offset: u64, len: u64) -> Option<Bytes> {
        let end = offset.checked_add(len).filter(|&end| end <= self.len() as u64)?;
        Some(Bytes { owner: self.owner.clone(), view: self[offset as usize..end as usize].into() })
    }
}

impl Default for Bytes {
    fn default() -> Bytes {
        Vec::new().into()
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Bytes {
        Bytes::of(Arc::new(bytes))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the owner lives for as long as `self` does, and nothing changes it.
        unsafe { self.view.as_ref() }
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}

// SAFETY: the view is only read, and its owner may be sent and shared.
unsafe impl Send for Bytes {}
// SAFETY: likewise.
unsafe impl Sync for Bytes {}
// SAFETY: the bytes lie in a mapping or a heap block that the `Arc` keeps alive and that nothing
// changes, so moving a `Bytes` does not move them.
unsafe impl gimli::StableDeref for Bytes {}
// SAFETY: a clone shares the same `Arc` and view.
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

    #[inline]
    pub fn split_at(self, index: usize) -> (Words<'a>, Words<'a>) {
        let (first, rest) = self.0.split_at(index);
        (Words(first), Words(rest))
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

    #[inline(always)]
    pub fn take(&mut self, len: u64) -> Result<&'a [u8], Truncated> {
        let len = usize::try_from(len).map_err(|_| Truncated)?;
        let (taken, rest) = self.0.split_at_checked(len).ok_or(Truncated)?;
        self.0 = rest;
        Ok(taken)
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Truncated> {
        let (taken, rest) = self.0.split_first_chunk().ok_or(Truncated)?;
        self.0 = rest;
        Ok(*taken)
    }

    pub fn u8(&mut self) -> Result<u8, Truncated> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline(always)]
    pub fn u16(&mut self) -> Result<u16, Truncated> {
        self.array().map(u16::from_le_bytes)
    }

    #[inline(always)]
    pub fn u32(&mut self) -> Result<u32, Truncated> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline(always)]
    pub fn u64(&mut self) -> Result<u64, Truncated> {
        self.array().map(u64::from_le_bytes)
    }

    #[inline(always)]
    pub fn words(&mut self, count: u64) -> Result<Words<'a>, Truncated> {
        self.take(count.checked_mul(8).ok_or(Truncated)?).map(Words::new)
    }

    /// Bytes that a 32-bit length precedes.
    #[inline(always)]
    pub fn sized32(&mut self) -> Result<&'a [u8], Truncated> {
        let len = self.u32()?;
        self.take(len.into())
    }

    /// Bytes that a 64-bit length precedes.
    #[inline(always)]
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
