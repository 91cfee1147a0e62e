//! One open perf event.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, RawFd};

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use perf_event_open_sys as kernel;

use super::bpf::Program;
use super::check;
use crate::formats::perfdata::Attr;

/// Whose events are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scope {
    /// Whatever runs.
    System,
    /// Whatever runs in the control group whose folder is open as this descriptor.
    Cgroup(RawFd),
    Thread(u32),
}

impl Scope {
    /// The thread that opens the event.
    pub const CALLER: Scope = Scope::Thread(0);

    /// The thread id as the kernel takes it: -1 for the whole system.
    pub fn tid(self) -> i32 {
        match self {
            Scope::System | Scope::Cgroup(_) => -1,
            Scope::Thread(tid) => tid as i32,
        }
    }

    /// Whether its events belong to a CPU, and not to a thread.
    pub fn is_per_cpu(self) -> bool {
        !matches!(self, Scope::Thread(_))
    }
}

/// The state of a counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub count: u64,
    /// Nanoseconds for which the event was enabled and its thread ran, on any CPU.
    pub enabled: u64,
    /// Nanoseconds for which it counted.
    pub running: u64,
}

impl Reading {
    /// What was gained since an earlier reading.
    pub fn since(self, earlier: Reading) -> Reading {
        Reading {
            count: self.count.saturating_sub(earlier.count),
            enabled: self.enabled.saturating_sub(earlier.enabled),
            running: self.running.saturating_sub(earlier.running),
        }
    }
}

/// An event that is open for one thread or the whole system, on one CPU or all.
#[derive(Debug)]
pub struct PerfFd(File);

impl PerfFd {
    /// Opens an event, in the group of `leader` if there is one. `attr.size` is ignored.
    pub fn open(
        attr: &Attr,
        scope: Scope,
        cpu: Option<u32>,
        leader: Option<&PerfFd>,
    ) -> io::Result<PerfFd> {
        const FD_CLOEXEC: libc::c_ulong = 8;
        const PID_CGROUP: libc::c_ulong = 4;
        let (target, flags) = match scope {
            Scope::Cgroup(folder) => (folder, FD_CLOEXEC | PID_CGROUP),
            _ => (scope.tid(), FD_CLOEXEC),
        };
        let mut attr = Attr { size: smallest_size(attr), ..*attr };
        let cpu = cpu.map_or(-1, |cpu| cpu as i32);
        let leader = leader.map_or(-1, PerfFd::raw);
        // SAFETY: `Attr` has the kernel's layout, and is at least `attr.size` bytes long.
        let fd = check(unsafe {
            kernel::perf_event_open((&raw mut attr).cast(), target, cpu, leader, flags)
        })?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(PerfFd(unsafe { File::from_raw_fd(fd) }))
    }

    /// Another descriptor of the same event.
    pub fn try_clone(&self) -> io::Result<PerfFd> {
        self.0.try_clone().map(PerfFd)
    }

    /// Starts the event, and the copies of it that child threads inherited.
    pub fn enable(&self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        check(unsafe { kernel::ioctls::ENABLE(self.raw(), 0) }).map(drop)
    }

    pub fn disable(&self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        check(unsafe { kernel::ioctls::DISABLE(self.raw(), 0) }).map(drop)
    }

    /// The number by which records name this event.
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: the kernel writes one u64 to `id`.
        check(unsafe { kernel::ioctls::ID(self.raw(), &raw mut id) })?;
        Ok(id)
    }

    /// Lets only the tracepoint hits that match `filter` count.
    pub fn set_filter(&self, filter: &str) -> io::Result<()> {
        let filter = CString::new(filter)?;
        // SAFETY: the kernel only reads the string, which ends in a NUL.
        check(unsafe { kernel::ioctls::SET_FILTER(self.raw(), filter.as_ptr().cast_mut()) })
            .map(drop)
    }

    /// Has `program` judge every hit of this probe, for all its events, until this one, or a
    /// copy of it that a child inherited, is closed.
    pub fn set_program(&self, program: &Program) -> io::Result<()> {
        let program = program.as_fd().as_raw_fd() as u32;
        // SAFETY: the request takes no pointer.
        check(unsafe { kernel::ioctls::SET_BPF(self.raw(), program) }).map(drop)
    }

    /// Sends this event's records to the ring of `owner`, which must be on the same CPU.
    pub fn set_output(&self, owner: &PerfFd) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        check(unsafe { kernel::ioctls::SET_OUTPUT(self.raw(), owner.raw()) }).map(drop)
    }

    /// Reads an event that has the read format of `EventSpec::attr`. Gives `None` for a pinned
    /// event that the kernel gave up on for want of a counter.
    pub fn read(&self) -> io::Result<Option<Reading>> {
        let mut words = [[0; 8]; 4];
        let length = (&self.0).read(words.as_flattened_mut())?;
        let [count, enabled, running, _id] = words.map(u64::from_ne_bytes);
        Ok((length > 0).then_some(Reading { count, enabled, running }))
    }

    fn raw(&self) -> libc::c_int {
        self.0.as_raw_fd()
    }
}

impl AsFd for PerfFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The size of the oldest layout that holds every field that `attr` sets.
fn smallest_size(attr: &Attr) -> u32 {
    const LAYOUTS: [usize; 8] = [64, 72, 80, 96, 104, 112, 120, 128];
    let bytes = attr.to_bytes();
    let fits = |&size: &usize| bytes[size..].iter().all(|&byte| byte == 0);
    LAYOUTS.into_iter().find(fits).unwrap_or(Attr::SIZE) as u32
}

/// The part of perf-event-open-sys that we use, for the architectures that it lacks.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod kernel {
    use libc::{c_int, c_ulong, c_void, pid_t};

    pub unsafe fn perf_event_open(
        attr: *mut c_void,
        tid: pid_t,
        cpu: c_int,
        leader: c_int,
        flags: c_ulong,
    ) -> c_int {
        // SAFETY: the caller vouches for `attr`.
        unsafe { libc::syscall(libc::SYS_perf_event_open, attr, tid, cpu, leader, flags) as c_int }
    }

    #[allow(non_snake_case)]
    pub mod ioctls {
        use libc::{c_char, c_int, c_uint};

        const WRITES_POINTER: u32 = 1 << 30 | (size_of::<usize>() as u32) << 16;
        const WRITES_U32: u32 = 1 << 30 | 4 << 16;
        const READS_POINTER: u32 = 2 << 30 | (size_of::<usize>() as u32) << 16;

        macro_rules! requests {
            ($($name:ident($argument:ty) = $number:expr;)*) => {$(
                pub unsafe fn $name(fd: c_int, argument: $argument) -> c_int {
                    let request: u32 = (b'$' as u32) << 8 | $number;
                    // SAFETY: the caller vouches for `argument`.
                    unsafe { libc::ioctl(fd, request as _, argument) }
                }
            )*};
        }

        requests! {
            ENABLE(c_uint) = 0;
            DISABLE(c_uint) = 1;
            SET_OUTPUT(c_int) = 5;
            SET_FILTER(*mut c_char) = WRITES_POINTER | 6;
            ID(*mut u64) = READS_POINTER | 7;
            SET_BPF(u32) = WRITES_U32 | 8;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attribute_is_as_old_as_its_fields_allow() {
        let plain = Attr::default();
        assert_eq!(smallest_size(&plain), 64);
        assert_eq!(smallest_size(&Attr { sample_stack_user: 8, clockid: 1, ..plain }), 96);
        assert_eq!(smallest_size(&Attr { config3: 1, ..plain }), 136);
    }
}
