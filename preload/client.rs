//! The process's side of the channel: drawing blocks, and sending messages.

use core::ffi::{CStr, c_char, c_int};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};

use crate::arch::{self, syscall};
use crate::channel::{CHUNK_SIZE, Cell, Channel, Kind, Message, NAME, Pool, VARIABLE};
use crate::stack::{self, Stack};
use crate::thread::Thread;

const AT_FDCWD: usize = -100isize as usize;
const O_CLOEXEC: usize = 0x8_0000;

/// A recorder whose heartbeat has stood still for this long is dead or stopped.
const SILENCE_MS: u32 = 1000;

unsafe extern "C" {
    static environ: *const *const c_char;
    safe fn clock_gettime(clock: c_int, time: &mut [usize; 2]) -> c_int;
    safe fn sched_getcpu() -> c_int;
}

/// It lies in a page that a child of `fork` gets as zeroes, however it was forked.
struct Process {
    /// While this is 0, every block is drawn, and so comes to [`send_block`].
    interval: AtomicU32,
    serial: AtomicU32,
    is_announced: AtomicBool,
    /// The latest sampled blocks. Allocators soon reuse an address, and each of its frees would be
    /// sent until the recorder had taken the watch off. For these, we can do that at once.
    recent: [AtomicUsize; RECENT],
}

const RECENT: usize = 1024;

impl Process {
    fn recent(&self, address: usize) -> &AtomicUsize {
        &self.recent[(address >> 4 ^ address >> 14) % RECENT]
    }
}

static UNCONNECTED: Process = Process {
    interval: AtomicU32::new(0),
    serial: AtomicU32::new(0),
    is_announced: AtomicBool::new(false),
    recent: [const { AtomicUsize::new(0) }; RECENT],
};
static PROCESS: AtomicPtr<Process> = AtomicPtr::new(&raw const UNCONNECTED as *mut _);
static CHANNEL: AtomicPtr<Channel> = AtomicPtr::new(null_mut());
static HAS_TRIED: AtomicBool = AtomicBool::new(false);
/// Unlike [`Process::is_announced`], a child inherits this.
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn process() -> &'static Process {
    // SAFETY: it points to a static, or to a page that is never unmapped.
    unsafe { &*PROCESS.load(Relaxed) }
}

#[inline(always)]
fn channel() -> Option<&'static Channel> {
    // SAFETY: likewise.
    unsafe { CHANNEL.load(Acquire).as_ref() }
}

/// True with the chance `size / interval`, independently of every other draw.
#[inline(always)]
pub fn draws(thread: &Thread, size: usize) -> bool {
    thread.random.update(|state| state.wrapping_mul(0xf135_7aea_2e62_a9c5));
    let below_interval =
        ((thread.random.get() >> 32) * u64::from(process().interval.load(Relaxed))) >> 32;
    (below_interval as usize) < size.max(1)
}

#[inline(always)]
pub fn may_be_sampled(address: usize) -> bool {
    address != 0 && channel().is_some_and(|it| it.watches(address).load(Relaxed) != 0)
}

pub fn follows_mmap() -> bool {
    channel().is_some_and(|it| it.settings.follows_mmap != 0)
}

/// Announces a new program, unless an allocation has done so.
pub fn start() {
    if let Some(sender) = Sender::new() {
        sender.announce();
    }
}

/// Tells that a block is about to be freed or resized. Returns whether we took its watch off.
#[cold]
pub fn send_end(kind: Kind, address: usize) -> bool {
    let is_recent =
        process().recent(address).compare_exchange(address, 0, Relaxed, Relaxed).is_ok();
    if is_recent && let Some(channel) = channel() {
        channel.watches(address).fetch_sub(1, Relaxed);
    }
    send(kind, |it| (it.address, it.is_unwatched) = (address, is_recent.into()));
    is_recent
}

/// Tells how the resizing of a block went, for which [`send_end`] gave `is_unwatched`.
#[cold]
pub fn send_outcome(has_succeeded: bool, address: usize, is_unwatched: bool) {
    if is_unwatched
        && !has_succeeded
        && let Some(channel) = channel()
    {
        channel.watches(address).fetch_add(1, Relaxed);
    }
    send(if has_succeeded { Kind::Resized } else { Kind::NotResized }, |_| {});
}

#[cold]
pub fn send_unmapping(address: usize, size: usize) {
    send(Kind::Unmapping, |it| (it.address, it.size) = (address, size));
}

/// Sends nothing from a process that has no blocks.
fn send(kind: Kind, fill: impl Fn(&mut Message)) {
    let fill = |message: &mut Message| {
        fill(message);
        Some(())
    };
    if process().is_announced.load(Acquire)
        && let Some(sender) = Sender::new()
        && sender.send(kind, fill).is_none()
    {
        sender.channel.lost_frees.fetch_add(1, Relaxed);
    }
}

#[cold]
pub fn send_maps(kind: Kind) {
    if process().is_announced.load(Acquire)
        && let Some(sender) = Sender::new()
    {
        sender.send_maps(kind);
    }
}

/// The recorder unwinds from here, and drops the frames that are ours.
#[cold]
#[inline(never)]
pub fn send_block(kind: Kind, address: usize, size: usize) {
    let thread = Thread::current();
    let was_forced = thread.random.get() == 0 || process().interval.load(Relaxed) == 0;
    let Some(sender @ Sender { channel, .. }) = Sender::new() else { return };
    if kind == Kind::Allocated && was_forced && !draws(thread, size) {
        return;
    }
    let mut registers = Default::default();
    arch::save_registers(&mut registers);
    let fill = |message: &mut Message| {
        let mut stack = Stack::above(registers[arch::SP], channel.settings.stack_size as _, thread);
        // SAFETY: `to` is a whole chunk.
        sender.attach(message, |to| unsafe { stack.read(to.cast(), CHUNK_SIZE) })?;
        (message.address, message.size, message.registers) = (address, size, registers);
        message.cpu = sched_getcpu().max(0) as u32;
        name_thread(message);
        if kind == Kind::Allocated {
            channel.watches(address).fetch_add(1, Relaxed);
            process().recent(address).store(address, Relaxed);
        }
        Some(())
    };
    if sender.announce().and_then(|()| sender.send(kind, fill)).is_none() {
        channel.dropped_blocks.fetch_add(1, Relaxed);
    }
}

#[derive(Clone, Copy)]
struct Sender {
    channel: &'static Channel,
    thread: &'static Thread,
}

impl Sender {
    /// Connects, and sets up a new process or thread. `None` if nobody is listening.
    fn new() -> Option<Sender> {
        let thread = Thread::current();
        // SAFETY: it is only read. The loader allocates before it is set.
        if channel().is_none() && !unsafe { environ }.is_null() && !HAS_TRIED.swap(true, Relaxed) {
            connect();
        }
        let process = process();
        let Some(channel) = channel().filter(|it| !it.is_closed.load(Relaxed)) else {
            if HAS_TRIED.load(Relaxed) {
                process.interval.store(u32::MAX, Relaxed);
                thread.random.update(|state| state | 1);
            }
            return None;
        };
        let fresh_number = || channel.last_serial.fetch_add(1, Relaxed).wrapping_add(1);
        if process.interval.load(Acquire) == 0 {
            let _ = process.serial.compare_exchange(0, fresh_number(), Relaxed, Relaxed);
            process.interval.store(channel.settings.interval, Release);
        }
        let serial = process.serial.load(Relaxed);
        if thread.serial.replace(serial) != serial {
            // SAFETY: it takes no arguments.
            thread.tid.set(unsafe { syscall(arch::GETTID, []) }.unwrap_or(0) as u32);
            let mix = |it: u64| (it ^ it >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            thread.random.set(mix(mix(mix(channel.settings.seed + u64::from(fresh_number())))) | 1);
        }
        Some(Sender { channel, thread })
    }

    /// Two threads may both do so, which is harmless.
    fn announce(self) -> Option<()> {
        if !process().is_announced.load(Acquire) {
            self.send_maps(if HAS_STARTED.load(Relaxed) { Kind::Forked } else { Kind::Started })?;
            HAS_STARTED.store(true, Relaxed);
            process().is_announced.store(true, Release);
        }
        Some(())
    }

    /// The process may be gone by the time that the recorder could read its maps.
    fn send_maps(self, kind: Kind) -> Option<()> {
        self.send(kind, |message| {
            let is_local = link(c"/proc/self/ns/pid") == self.channel.settings.pid_namespace;
            message.pid = if is_local { stack::pid() as u32 } else { 0 };
            name_thread(message);
            let file = File::open(c"/proc/self/maps", 0);
            // SAFETY: `to` is a whole chunk.
            self.attach(message, |to| file.as_ref().map_or(0, |it| unsafe { it.fill_chunk(to) }))
        })
    }

    fn send(self, kind: Kind, fill: impl FnOnce(&mut Message) -> Option<()>) -> Option<()> {
        const CLOCK_MONOTONIC: c_int = 1;
        let (index, cell) = self.take(&self.channel.messages)?;
        // SAFETY: the cell is ours until it is sent or given back.
        let message = unsafe { &mut *cell.value.get() };
        (message.kind, message.attachment) = (kind as u32, 0);
        (message.serial, message.tid) = (self.thread.serial.get(), self.thread.tid.get());
        if fill(message).is_none() {
            self.channel.messages.give_back(index, cell);
            return None;
        }
        let mut time = [0; 2];
        clock_gettime(CLOCK_MONOTONIC, &mut time);
        message.time = time[0] as u64 * 1_000_000_000 + time[1] as u64;
        self.channel.send(index);
        Some(())
    }

    /// Has `fill` fill chunks, until it leaves room in one.
    fn attach(self, message: &mut Message, mut fill: impl FnMut(*mut u8) -> usize) -> Option<()> {
        let chunks = &self.channel.chunks;
        let (first, mut last) = self.take(chunks)?;
        (message.attachment, message.length) = (first, 0);
        loop {
            let length = fill(last.value.get().cast());
            message.length += length as u32;
            if length < CHUNK_SIZE {
                return Some(());
            }
            let Some((index, cell)) = self.take(chunks) else {
                chunks.give_back(first, last);
                return None;
            };
            last.next.store(index, Relaxed);
            last = cell;
        }
    }

    /// Waits for a cell as long as the recorder is alive and allows it.
    fn take<T, const N: usize>(self, pool: &Pool<T, N>) -> Option<(u32, &Cell<T>)> {
        let Channel { settings, heartbeat, is_closed, is_stalled, .. } = self.channel;
        let (mut waited, mut beat) = (0, (heartbeat.load(Relaxed), 0));
        loop {
            let taken = pool.take();
            if taken.is_some() || is_closed.load(Relaxed) || is_stalled.load(Relaxed) {
                return taken;
            }
            // SAFETY: it reads a `timespec`.
            let _ = unsafe { syscall(arch::NANOSLEEP, [[0usize, 1_000_000].as_ptr() as usize]) };
            waited += 1;
            if heartbeat.load(Relaxed) != beat.0 {
                beat = (heartbeat.load(Relaxed), waited);
            }
            if waited >= settings.patience_ms || waited - beat.1 >= SILENCE_MS {
                is_stalled.store(true, Relaxed);
            }
        }
    }
}

fn connect() -> Option<()> {
    const O_RDWR: usize = 2;
    const READ_WRITE: usize = 3;
    const MAP_SHARED: usize = 1;
    const MAP_PRIVATE_ANONYMOUS: usize = 0x22;
    const MADV_WIPEONFORK: usize = 18;
    let path = variable()?;
    let (inherited, path_of_inherited) = inherited(path)?;
    // SAFETY: it ends in a NUL.
    let has_inherited = is_channel(unsafe { CStr::from_ptr(path_of_inherited.as_ptr().cast()) });
    // Android's policy forbids opening it anew, but a parent may have closed its descriptors.
    let opened = (!has_inherited && is_channel(path)).then(|| File::open(path, O_RDWR)).flatten();
    let descriptor = if has_inherited { inherited } else { opened.as_ref()?.0 };
    // SAFETY: these make new mappings, and change only those.
    unsafe {
        let shared = [0, size_of::<Channel>(), READ_WRITE, MAP_SHARED, descriptor];
        let private = [0, size_of::<Process>(), READ_WRITE, MAP_PRIVATE_ANONYMOUS, usize::MAX];
        let page = syscall(arch::MMAP, private).ok()?;
        syscall(arch::MADVISE, [page, size_of::<Process>(), MADV_WIPEONFORK]).ok()?;
        let channel = syscall(arch::MMAP, shared).ok()?;
        PROCESS.store(page as *mut _, Relaxed);
        CHANNEL.store(channel as *mut _, Release);
    }
    Some(())
}

/// The descriptor that `path` ends with, and our own path for that number.
fn inherited(path: &CStr) -> Option<(usize, [u8; 32])> {
    let digits = path.to_bytes().rsplit(|&it| it == b'/').next()?;
    let mut own = [0; 32];
    own.iter_mut()
        .take(31)
        .zip(b"/proc/self/fd/".iter().chain(digits))
        .for_each(|(to, it)| *to = *it);
    let add_digit =
        |number: usize, digit: &u8| number.wrapping_mul(10).wrapping_add((digit % 16).into());
    Some((digits.iter().fold(0, add_digit), own))
}

/// A descriptor's number, or a dead recorder's pid, may have gone to something else.
fn is_channel(path: &CStr) -> bool {
    let target = link(path);
    let rest = target.strip_prefix(b"/memfd:").and_then(|it| it.strip_prefix(NAME.to_bytes()));
    rest.is_some_and(|it| it.starts_with(b" "))
}

/// Not by `getenv`, which a program may define for itself.
fn variable() -> Option<&'static CStr> {
    // SAFETY: `environ` is an array of C strings that ends with null.
    let entries = (0..).map(|at| unsafe { *environ.add(at) }).take_while(|it| !it.is_null());
    // SAFETY: as above.
    entries.map(|entry| unsafe { CStr::from_ptr(entry) }).find_map(|entry| {
        let value =
            entry.to_bytes_with_nul().strip_prefix(VARIABLE.as_bytes())?.strip_prefix(b"=")?;
        // SAFETY: it is the end of a C string.
        Some(unsafe { CStr::from_bytes_with_nul_unchecked(value) })
    })
}

/// The beginning of a symbolic link's target, padded with zeroes.
fn link(path: &CStr) -> [u8; 32] {
    let mut target = [0; 32];
    let arguments = [AT_FDCWD, path.as_ptr() as usize, target.as_mut_ptr() as usize, target.len()];
    // SAFETY: it writes only to `target`.
    let _ = unsafe { syscall(arch::READLINKAT, arguments) };
    target
}

fn name_thread(message: &mut Message) {
    const PR_GET_NAME: usize = 16;
    // SAFETY: it writes 16 bytes.
    let _ = unsafe { syscall(arch::PRCTL, [PR_GET_NAME, message.name.as_mut_ptr() as usize]) };
}

struct File(usize);

impl File {
    fn open(path: &CStr, flags: usize) -> Option<File> {
        let arguments = [AT_FDCWD, path.as_ptr() as usize, flags | O_CLOEXEC];
        // SAFETY: it reads a C string.
        unsafe { syscall(arch::OPENAT, arguments) }.ok().map(File)
    }

    /// # Safety
    ///
    /// `to` must be a whole chunk.
    unsafe fn fill_chunk(&self, to: *mut u8) -> usize {
        let mut filled = 0;
        // SAFETY: it writes within the chunk.
        let read = |at| unsafe { syscall(arch::READ, [self.0, to as usize + at, CHUNK_SIZE - at]) };
        while let Ok(count @ 1..) = read(filled) {
            filled += count;
        }
        filled
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        let _ = unsafe { syscall(arch::CLOSE, [self.0]) };
    }
}
