//! What this kernel's perf events can do. Vendors backport freely, so we try rather than trust
//! the version.

use std::io::ErrorKind;

use super::{PerfFd, Scope, system};
use crate::base::arch::Arch;
use crate::formats::perfdata::{Attr, AttrFlags, SampleType, event_type};

/// Something that not every kernel has, or allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// Samples with the user's registers and stack.
    DwarfStacks,
    Mmap2,
    ClockId,
    SwitchRecords,
    /// Counts in the samples of an event that threads inherit.
    InheritedCounts,
    /// Registers in the samples of tracepoints.
    TraceOffCpu,
    /// Permission to see what happens in the kernel.
    KernelEvents,
    /// A PMU in the CPU.
    HardwareEvents,
}

impl Feature {
    pub fn is_supported(self) -> bool {
        let flags = AttrFlags::DISABLED | AttrFlags::EXCLUDE_KERNEL;
        let mut attr = Attr { kind: event_type::SOFTWARE, flags, ..Attr::default() };
        let since = match self {
            Feature::DwarfStacks => {
                attr.sample_type = SampleType::REGS_USER | SampleType::STACK_USER;
                attr.sample_regs_user = Arch::BUILD.map_or(1, Arch::sampled_registers);
                attr.sample_stack_user = 8192;
                Some((3, 18))
            }
            Feature::Mmap2 => {
                attr.flags |= AttrFlags::MMAP2;
                Some((3, 16))
            }
            Feature::ClockId => {
                attr.flags |= AttrFlags::USE_CLOCKID;
                attr.clockid = libc::CLOCK_MONOTONIC;
                Some((4, 1))
            }
            Feature::SwitchRecords => {
                attr.flags |= AttrFlags::CONTEXT_SWITCH;
                Some((4, 3))
            }
            Feature::InheritedCounts => {
                attr.flags |= AttrFlags::INHERIT;
                attr.sample_type = SampleType::TID | SampleType::READ;
                Some((6, 12))
            }
            // Older Arm kernels accept the event, and then leave its registers zero.
            Feature::TraceOffCpu => {
                let is_arm = matches!(Arch::BUILD, Some(Arch::Arm | Arch::Arm64));
                return !is_arm || system::kernel_version() >= (4, 2);
            }
            Feature::KernelEvents => {
                attr.flags.remove(AttrFlags::EXCLUDE_KERNEL);
                None
            }
            Feature::HardwareEvents => {
                attr.kind = event_type::HARDWARE;
                None
            }
        };
        match PerfFd::open(&attr, Scope::CALLER, None, None) {
            Ok(_) => true,
            // We may not try, but whoever asks may go on to get permission.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                since.is_some_and(|version| system::kernel_version() >= version)
            }
            Err(_) => false,
        }
    }
}
