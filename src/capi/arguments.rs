//! What crosses the boundary with C: strings come in, and no panic goes out.

use std::ffi::{CStr, c_char, c_int};
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};

use crate::base::text;

/// A string from C. Only C can make one.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn get(&self) -> Result<String> {
        Ok(text::lossy(self.bytes()?))
    }

    pub fn bytes(&self) -> Result<&[u8]> {
        ensure!(!self.0.is_null(), "a string argument is null");
        // SAFETY: the caller passed a string that ends in NUL and lasts for the call.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    /// Absolute, since files are read later, perhaps after the script has changed folder.
    pub fn path(&self) -> Result<PathBuf> {
        Ok(std::path::absolute(text::to_path(self.bytes()?))?)
    }
}

/// An array of strings from C, which comes with its length.
#[repr(transparent)]
pub struct TextList(*const Text);

impl TextList {
    pub fn get(&self, len: c_int) -> Result<Vec<String>> {
        ensure!(len == 0 || len > 0 && !self.0.is_null(), "a list is null, or of negative length");
        // SAFETY: the caller passed `len` strings.
        (0..len as usize).map(|index| unsafe { &*self.0.add(index) }.get()).collect()
    }
}

pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(anyhow!("this is a bug in libsimpleperf_report; please report it")))
}
