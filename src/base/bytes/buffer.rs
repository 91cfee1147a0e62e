//! Output that is put together from many pieces of a few bytes.

use std::io;
use std::ops::Deref;

/// Like a `Vec<u8>`, but a piece of known size is appended by a few moves. In a build for size, a
/// `Vec` calls `memcpy` for each.
#[derive(Default)]
pub struct Buffer {
    room: Vec<u8>,
    len: usize,
}

impl Buffer {
    #[inline(always)]
    pub fn put(&mut self, piece: &[u8]) {
        self.put_start_of(piece, piece.len());
    }

    /// Appends the first `len` bytes of `piece`, by copying it all.
    #[inline(always)]
    pub fn put_start_of(&mut self, piece: &[u8], len: usize) {
        let start = self.len;
        match self.room.get_mut(start..).and_then(|rest| rest.get_mut(..piece.len())) {
            Some(place) => place.copy_from_slice(piece),
            None => self.grow_with(piece),
        }
        self.len = start + len;
    }

    #[cold]
    fn grow_with(&mut self, piece: &[u8]) {
        self.room.truncate(self.len);
        self.room.extend_from_slice(piece);
        self.room.resize(self.room.capacity(), 0);
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.room[..self.len]
    }
}

impl io::Write for Buffer {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        self.put(piece);
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
