//! Facts about the machine.

use anyhow::{Context, Result};
pub use rustix::param::page_size;

use crate::base::cpu_list;

/// What `uname` says.
pub struct Uname {
    /// The kernel's version, as `uname -r` prints it.
    pub release: String,
    /// The architecture, as `uname -m` prints it.
    pub machine: String,
}

pub fn uname() -> Uname {
    let names = rustix::system::uname();
    let [release, machine] =
        [names.release(), names.machine()].map(|it| it.to_string_lossy().into());
    Uname { release, machine }
}

/// The kernel's major and minor version.
pub fn kernel_version() -> (u32, u32) {
    let release = uname().release;
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|n| n.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

/// How much memory the machine has.
pub fn memory_pages() -> usize {
    let info = rustix::system::sysinfo();
    (info.totalram as u128 * u128::from(info.mem_unit) / page_size() as u128) as usize
}

pub fn online_cpus() -> Result<Vec<u32>> {
    const PATH: &str = "/sys/devices/system/cpu/online";
    let list = std::fs::read_to_string(PATH).with_context(|| format!("cannot read {PATH}"))?;
    cpu_list::parse(&list).with_context(|| format!("cannot understand {PATH}"))
}

/// The bits in which this CPU signs return addresses, if it does.
pub fn pointer_signature_mask() -> Option<u64> {
    /// Tells the kernel's half of the address space from the user's.
    const HALF: u64 = 1 << 55;
    #[allow(unused_mut)]
    let mut address = !HALF;
    // SAFETY: XPACLRI only clears the signature in x30, and is a no-op on CPUs that do not sign.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("hint #7", inout("x30") address, options(nomem, nostack, preserves_flags));
    }
    Some(!address & !HALF).filter(|&mask| mask != 0)
}
