//! The functions that we export. Each calls the real one, and tells the client what that did.
//!
//! All arguments are words in registers, so one type fits every function.

#![allow(non_snake_case, non_upper_case_globals, reason = "the names are other libraries'")]

use core::ffi::CStr;

use crate::channel::Kind;
use crate::client;
use crate::functions::Signature;
use crate::real::{Arguments, Real};
use crate::thread::Thread;

macro_rules! export {
    ($name:ident, $arguments:ident => $body:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name(a: usize, b: usize, c: usize, d: usize) -> usize {
            let $arguments = [a, b, c, d];
            $body
        }
    };
}

macro_rules! hooks {
    (
        direct { $($signature:ident: $($direct:ident)*;)* }
        wrappers { $($wrapped:ident: $($wrapper:ident)*;)* }
        throwing_wrappers { $($throwing:ident $twin:ident),* }
    ) => {
        $($(export!($direct, it => call(&reals::$direct, Signature::$signature, it));)*)*
        $($(export!($wrapper, it => wrap(&reals::$wrapper, Signature::$wrapped, it));)*)*
        $(export!($throwing, it => new(&reals::$throwing, &reals::$twin, it));)*
        reals!(
            $($($direct Some(Signature::$signature), false;)*)*
            $($($wrapper Some(Signature::$wrapped), true;)*)*
            $($throwing Some(Signature::Malloc), true;)*
            dlclose None, false; mmap None, false; mmap64 None, false; mremap None, false;
            munmap None, false;
        );
    };
}

macro_rules! reals {
    ($($name:ident $signature:expr, $is_wrapper:expr;)*) => {
        pub mod reals {
            use super::{Real, Signature};
            $(pub static $name: Real =
                Real::new(concat!(stringify!($name), "\0"), $signature, $is_wrapper);)*
            pub static ALL: &[&Real] = &[$(&$name),*];
        }
    };
}

allocator_functions!(hooks);

#[inline(always)]
fn call(real: &Real, signature: Signature, arguments: Arguments) -> usize {
    let first = arguments[0];
    if signature == Signature::Free {
        if client::may_be_sampled(first) {
            client::send_end(Kind::Freeing, first);
        }
        return real.call(arguments);
    }
    // One allocator's function may call another's. The outermost is what the program asked for.
    let thread = Thread::current();
    if thread.is_inside.replace(true) {
        return real.call(arguments);
    }
    let factors = signature.size_factors().iter().filter_map(|&index| arguments.get(index));
    let mut size = factors.fold(1, |size: usize, &factor| size.saturating_mul(factor));
    let replaces_sample = matches!(
        signature,
        Signature::Realloc | Signature::ReallocArray | Signature::ResizeInPlace
    ) && client::may_be_sampled(first);
    let is_unwatched = replaces_sample && client::send_end(Kind::Resizing, first);
    let result = real.call(arguments);
    let block = match signature {
        // SAFETY: the call has just stored the block's address there.
        Signature::PosixMemalign if result as u32 == 0 => unsafe { *(first as *const usize) },
        Signature::ResizeInPlace if result >= size => first,
        Signature::PosixMemalign | Signature::ResizeInPlace => 0,
        _ => result,
    };
    if signature == Signature::Strdup && block != 0 {
        // SAFETY: the call has just made that string.
        size = unsafe { CStr::from_ptr(block as *const _) }.count_bytes() + 1;
    }
    if replaces_sample {
        // Asked for no bytes, `realloc` frees the block. A failure leaves it be.
        client::send_outcome(block != 0 || size == 0, first, is_unwatched);
    }
    if block != 0 && client::draws(thread, size) {
        client::send_block(Kind::Allocated, block, size);
    }
    thread.is_inside.set(false);
    result
}

#[inline(always)]
fn wrap(real: &Real, signature: Signature, arguments: Arguments) -> usize {
    if real.is_of_allocator() { call(real, signature, arguments) } else { real.call(arguments) }
}

/// An exception would leave the thread marked as inside. So the function that may throw is called
/// only once its twin has failed, and last.
#[inline(always)]
fn new(real: &Real, twin: &Real, arguments: Arguments) -> usize {
    if real.is_of_allocator()
        && !Thread::current().is_inside.get()
        && let block @ 1.. = call(twin, Signature::Malloc, arguments)
    {
        return block;
    }
    real.call(arguments)
}

export!(dlclose, arguments => {
    client::send_maps(Kind::Unloading);
    let result = reals::dlclose.call(arguments);
    client::send_maps(Kind::Unloading);
    result
});

export!(munmap, arguments => {
    if client::follows_mmap() {
        client::send_unmapping(arguments[0], arguments[1]);
    }
    reals::munmap.call(arguments)
});

/// With a 64-bit offset on 32-bit ARM, `mmap` takes eight words.
macro_rules! export_long {
    ($($name:ident $hook:ident),*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize, h: usize,
        ) -> usize {
            let result = || reals::$name.call_long([a, b, c, d, e, f, g, h]);
            // What an allocator maps is counted by its blocks.
            match client::follows_mmap() && !Thread::current().is_inside.get() {
                true => $hook([a, b, c, d], result),
                false => result(),
            }
        }
    )*};
}

export_long!(mmap map, mmap64 map, mremap remap);

const MAP_FAILED: usize = usize::MAX;

fn map([_, size, protection, flags]: Arguments, real: impl Fn() -> usize) -> usize {
    const MAP_FIXED: usize = 0x10;
    const MAP_ANONYMOUS: usize = 0x20;
    let address = real();
    if address != MAP_FAILED && flags & MAP_FIXED != 0 {
        client::send_unmapping(address, size);
    }
    // With no access, it only reserves addresses.
    if address != MAP_FAILED && flags & MAP_ANONYMOUS != 0 && protection as u32 != 0 {
        client::send_block(Kind::Mapped, address, size);
    }
    address
}

fn remap([old, old_size, size, _]: Arguments, real: impl Fn() -> usize) -> usize {
    client::send_unmapping(old, old_size);
    let result = real();
    let (address, size) = if result == MAP_FAILED { (old, old_size) } else { (result, size) };
    client::send_block(Kind::Remapped, address, size);
    result
}
