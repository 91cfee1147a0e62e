//! Mapped files, which another program may cut short at any time.
//!
//! Touching a page past a file's new end raises SIGBUS. On Linux the handler here puts a page of
//! zeros in its place, so that the reader goes on, a recording is finished and temporary files are
//! removed. [`check_mappings`] then keeps what was made of the zeros from counting as a result.

use std::fs::File;
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::{Mmap, MmapOptions};

static HAS_LOST_A_PAGE: AtomicBool = AtomicBool::new(false);

pub(super) fn map(file: &File, offset: u64, len: usize) -> io::Result<Mmap> {
    check_len(file, offset + len as u64)?;
    // SAFETY: the mapping is read-only, and no reader relies on the bytes for memory safety, so a
    // file that someone else rewrites gives wrong data at worst.
    unsafe { MmapOptions::new().offset(offset).len(len).map(file) }
}

/// Fails if `file` no longer has `len` bytes.
pub fn check_len(file: &File, len: u64) -> io::Result<()> {
    if file.metadata()?.len() < len {
        return Err(io::Error::other("the file shrank while it was being read"));
    }
    Ok(())
}

/// Fails if anything was read from a part of a file that had gone.
pub fn check_mappings() -> io::Result<()> {
    if HAS_LOST_A_PAGE.load(Relaxed) {
        return Err(io::Error::other(
            "a recording or binary shrank while it was being read, or its disk failed",
        ));
    }
    Ok(())
}

/// Installs the handler. That is for a program to do, and not for a library in someone else's.
#[cfg(perf_events)]
pub fn guard_mappings() {
    extern "C" fn on_bus_error(_: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
        // SAFETY: the kernel passes a valid `info`, and these calls take no locks. Only a page of a
        // file can fault with BUS_ADRERR, and such a page has no contents left to lose.
        unsafe {
            let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let page = (*info).si_addr() as usize & !(size - 1);
            let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            if (*info).si_code == libc::BUS_ADRERR
                && libc::mmap(page as _, size, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED
            {
                return HAS_LOST_A_PAGE.store(true, Relaxed);
            }
            libc::signal(libc::SIGBUS, libc::SIG_DFL);
            libc::raise(libc::SIGBUS);
        }
    }
    // SAFETY: zeros are a valid `sigaction`, and the handler has the type that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO as _;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
}

#[cfg(not(perf_events))]
pub fn guard_mappings() {}
