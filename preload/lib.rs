//! The library that `heap record` preloads. It stands in front of the allocator, draws the blocks to
//! sample, and hands copies of their stacks to the recorder, which unwinds them.
//!
//! One build serves glibc, musl and bionic, so it links to none of them and uses only what they
//! share. It takes no lock, allocates nothing and leaves `errno` alone.
//! `build.rs` compiles it, and the binary carries it.

#![no_std]

mod arch;
#[allow(dead_code, reason = "the recorder uses the rest")]
mod channel;
mod client;
#[macro_use]
mod functions;
mod hooks;
mod real;
mod stack;
mod thread;

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = at_start;

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

extern "C" fn at_start() {
    real::find_all();
    client::start();
}

extern "C" fn at_exit() {
    client::send_maps(channel::Kind::Exiting);
}

/// Nothing here can panic, so the optimiser removes this.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
