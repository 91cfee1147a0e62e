//! Takes the place of musl's `isatty`, which asks for the window's size. Android's policy denies that
//! request on a pipe and logs each denial, so this asks what bionic does.

#[unsafe(no_mangle)]
extern "C" fn isatty(fd: libc::c_int) -> libc::c_int {
    let mut modes = std::mem::MaybeUninit::uninit();
    // SAFETY: the kernel writes at most one `termios`.
    (unsafe { libc::tcgetattr(fd, modes.as_mut_ptr()) } == 0).into()
}
