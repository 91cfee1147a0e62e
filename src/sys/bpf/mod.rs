//! BPF programs that decide which hits of a probe are recorded, and the maps that they keep.

mod code;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};

use super::check;

pub use code::{Code, Helper, Operation, Register, Test};

/// A table that forgets its least used keys when it is full.
pub struct Map(OwnedFd);

impl Map {
    pub fn new(key_size: u32, value_size: u32, capacity: u32) -> io::Result<Map> {
        const MAP_CREATE: libc::c_int = 0;
        const LRU_HASH: u32 = 9;
        // SAFETY: these are the command's first fields, and none is a pointer.
        unsafe { create(MAP_CREATE, &[LRU_HASH, key_size, value_size, capacity]) }.map(Map)
    }
}

/// Runs at each hit, given the thread's saved registers. If it gives 0, no event sees that hit.
pub struct Program(OwnedFd);

impl Program {
    pub fn load(code: &Code) -> io::Result<Program> {
        const PROG_LOAD: libc::c_int = 5;
        const FOR_PROBES: u32 = 2;
        #[repr(C)]
        struct Arguments {
            kind: u32,
            count: u32,
            instructions: u64,
            licence: u64,
        }
        let arguments = Arguments {
            kind: FOR_PROBES,
            count: code.instructions().len() as u32,
            instructions: code.instructions().as_ptr() as usize as u64,
            licence: c"MIT OR Apache-2.0".as_ptr() as usize as u64,
        };
        // SAFETY: these are the command's first fields, and what they point at outlives the call.
        unsafe { create(PROG_LOAD, &arguments) }.map(Program)
    }
}

impl AsFd for Program {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// # Safety
///
/// `command` must make a descriptor, and `arguments` be a valid start of its `bpf_attr`.
unsafe fn create<T>(command: libc::c_int, arguments: &T) -> io::Result<OwnedFd> {
    // SAFETY: the caller vouches for the arguments. Nothing else owns the new descriptor.
    unsafe {
        let fd =
            check(libc::syscall(libc::SYS_bpf, command, &raw const *arguments, size_of::<T>()))?;
        Ok(OwnedFd::from_raw_fd(fd as libc::c_int))
    }
}
