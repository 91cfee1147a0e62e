//! Finding the functions that the program would have called without us.

use core::ffi::{c_char, c_int, c_void};
use core::mem::transmute;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::functions::Signature;
use crate::hooks::reals;
use crate::thread::Thread;

pub type Arguments = [usize; 4];

type Function = extern "C" fn(usize, usize, usize, usize) -> usize;
type LongFunction = extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize) -> usize;

/// How a `dl_phdr_info` begins.
#[repr(C)]
struct Object {
    base: usize,
    path: *const c_char,
}

type Visitor = extern "C" fn(&Object, usize, &mut Wanted) -> c_int;

unsafe extern "C" {
    fn dlsym(handle: usize, name: *const u8) -> usize;
    fn dlopen(path: *const c_char, flags: c_int) -> usize;
    safe fn dlerror() -> *const c_char;
    safe fn dladdr(address: usize, info: &mut [usize; 4]) -> c_int;
    safe fn dl_iterate_phdr(visit: Visitor, wanted: &mut Wanted) -> c_int;
}

pub struct Real {
    /// Ends in a NUL.
    name: &'static str,
    signature: Option<Signature>,
    is_wrapper: bool,
    address: AtomicUsize,
    is_of_allocator: AtomicBool,
}

impl Real {
    pub const fn new(name: &'static str, signature: Option<Signature>, is_wrapper: bool) -> Real {
        Real {
            name,
            signature,
            is_wrapper,
            address: AtomicUsize::new(0),
            is_of_allocator: AtomicBool::new(false),
        }
    }

    #[inline(always)]
    fn address(&self) -> usize {
        match self.address.load(Acquire) {
            0 => self.find(),
            address => address,
        }
    }

    #[inline(always)]
    pub fn call(&self, [a, b, c, d]: Arguments) -> usize {
        // SAFETY: it gets the arguments that the program meant for it, and ignores any more.
        unsafe { transmute::<usize, Function>(self.address())(a, b, c, d) }
    }

    #[inline(always)]
    pub fn call_long(&self, [a, b, c, d, e, f, g, h]: [usize; 8]) -> usize {
        // SAFETY: as above.
        unsafe { transmute::<usize, LongFunction>(self.address())(a, b, c, d, e, f, g, h) }
    }

    /// Whether its library, other than the C library, has a `malloc` that it may bypass.
    #[inline(always)]
    pub fn is_of_allocator(&self) -> bool {
        self.address();
        self.is_of_allocator.load(Relaxed)
    }

    /// Takes the definition that `handle` leads to, if we have none yet.
    fn look_in(&self, handle: usize) -> bool {
        if self.address.load(Acquire) == 0
            && let address @ 1.. = symbol(handle, self.name)
        {
            let is_beside = |name| library_of(symbol(handle, name)) == library_of(address);
            let has_malloc = ["malloc\0", "mallocx\0", "mi_malloc\0", "tc_malloc\0"];
            let is_of_allocator =
                self.is_wrapper && !is_beside("getpid\0") && has_malloc.into_iter().any(is_beside);
            self.is_of_allocator.store(is_of_allocator, Relaxed);
            self.address.store(address, Release);
        }
        self.address.load(Acquire) != 0
    }

    #[cold]
    fn find(&self) -> usize {
        let thread = Thread::current();
        // The loader allocates, and before glibc 2.34 even to find `calloc`. It can do without.
        if thread.lookups.get() > 3 {
            return fail as Function as usize;
        }
        thread.lookups.update(|count| count + 1);
        as_ourselves(|| {
            if !self.look_in(next()) && !self.look_in_plugins() {
                self.address.store(self.substitute(), Release);
            }
        });
        thread.lookups.update(|count| count - 1);
        self.address.load(Acquire)
    }

    /// A library that `dlopen` loaded without `RTLD_GLOBAL` calls us too, but `RTLD_NEXT` skips
    /// what came with it. The handle stays open, as we keep addresses in it.
    fn look_in_plugins(&self) -> bool {
        const LAZY_NO_LOAD: c_int = 1 | 4;
        let mut wanted = Wanted { skip: 0, path: [0; 1024] };
        // The first object is the program.
        for number in 1.. {
            wanted.skip = number;
            if dl_iterate_phdr(copy_path, &mut wanted) == 0 {
                break;
            }
            // SAFETY: the path ends in a NUL, and nothing is loaded.
            let handle = unsafe { dlopen(wanted.path.as_ptr(), LAZY_NO_LOAD) };
            if handle != 0 && self.look_in(handle) {
                reals::ALL.iter().for_each(|real| _ = real.look_in(handle));
                return true;
            } else if handle != 0 {
                reals::dlclose.call([handle, 0, 0, 0]);
            }
        }
        false
    }

    /// For a program that looked whether the function exists, and found ours.
    fn substitute(&self) -> usize {
        match self.signature {
            _ if core::ptr::eq(self, &reals::mallocx) => plain_mallocx as Function as usize,
            Some(Signature::Malloc) => reals::malloc.address(),
            Some(Signature::Calloc) => reals::calloc.address(),
            Some(Signature::Realloc) => reals::realloc.address(),
            Some(Signature::Memalign) => reals::memalign.address(),
            Some(Signature::PosixMemalign) => reals::posix_memalign.address(),
            Some(Signature::Free) => reals::free.address(),
            _ => fail as Function as usize,
        }
    }
}

/// Looks up all that is there at the start. Later, the loader's lock could be held by a thread that
/// waits for the caller.
pub fn find_all() {
    as_ourselves(|| {
        let next = next();
        reals::ALL.iter().for_each(|real| _ = real.look_in(next));
    });
}

/// Keeps what the loader allocates for us, and its complaints, from the program.
fn as_ourselves(look: impl FnOnce()) {
    let thread = Thread::current();
    let was_inside = thread.is_inside.replace(true);
    // A lookup that fails allocates its message, and the next frees it. So these come before any.
    let handle = next();
    _ = [&reals::malloc, &reals::free, &reals::calloc, &reals::realloc]
        .map(|it| it.look_in(handle));
    look();
    // A lookup within another would take the outer one's error from under it. The second call frees it.
    if thread.lookups.get() <= 1 && !dlerror().is_null() {
        dlerror();
    }
    thread.is_inside.set(was_inside);
}

/// `RTLD_NEXT`. In 32-bit bionic, the usual value is `RTLD_DEFAULT`.
fn next() -> usize {
    // There, that finds our own function. It must not fail, as `malloc` may be unknown yet.
    let is_bionic =
        || library_of(symbol(usize::MAX, "dlclose\0")) == library_of(fail as Function as usize);
    usize::MAX - usize::from(cfg!(target_arch = "arm") && is_bionic())
}

/// 0 if there is none but ours.
fn symbol(handle: usize, name: &str) -> usize {
    // SAFETY: every name ends in a NUL.
    let address = unsafe { dlsym(handle, name.as_ptr()) };
    let is_next = handle >= usize::MAX - 1;
    if is_next || library_of(address) != library_of(fail as Function as usize) {
        address
    } else {
        0
    }
}

fn library_of(address: usize) -> usize {
    let mut info = [0; 4];
    if address != 0 && dladdr(address, &mut info) != 0 { info[1] } else { 0 }
}

#[repr(C)]
struct Wanted {
    skip: usize,
    path: [c_char; 1024],
}

extern "C" fn copy_path(object: &Object, _: usize, wanted: &mut Wanted) -> c_int {
    if wanted.skip > 0 {
        wanted.skip -= 1;
        return 0;
    }
    wanted.path.fill(0);
    for (index, place) in wanted.path[..1023].iter_mut().enumerate() {
        // SAFETY: the loader's string is read no further than its NUL.
        *place = if object.path.is_null() { 0 } else { unsafe { *object.path.add(index) } };
        if *place == 0 {
            break;
        }
    }
    1
}

extern "C" fn fail(_: usize, _: usize, _: usize, _: usize) -> usize {
    0
}

extern "C" fn plain_mallocx(size: usize, flags: usize, _: usize, _: usize) -> usize {
    const ZERO: usize = 0x40;
    let block =
        reals::memalign.call([1usize.wrapping_shl(flags as u32 & 0x3f).max(16), size, 0, 0]);
    if block != 0 && flags & ZERO != 0 {
        // SAFETY: the block has that size.
        unsafe { (block as *mut c_void).cast::<u8>().write_bytes(0, size) };
    }
    block
}
