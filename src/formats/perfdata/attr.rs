//! `perf_event_attr`: what an event counts, and which fields its records carry.
//!
//! The format owns this type because hosts without perf events read it too.

use bitflags::bitflags;

/// The kernel's fixed values of [`Attr::kind`]. Other PMUs publish theirs in sysfs.
pub mod event_type {
    pub const HARDWARE: u32 = 0;
    pub const SOFTWARE: u32 = 1;
    pub const TRACEPOINT: u32 = 2;
    pub const HW_CACHE: u32 = 3;
    pub const RAW: u32 = 4;
}

bitflags! {
    /// The fields of a sample record.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct SampleType: u64 {
        const IP = 1 << 0;
        const TID = 1 << 1;
        const TIME = 1 << 2;
        const ADDR = 1 << 3;
        const READ = 1 << 4;
        const CALLCHAIN = 1 << 5;
        const ID = 1 << 6;
        const CPU = 1 << 7;
        const PERIOD = 1 << 8;
        const STREAM_ID = 1 << 9;
        const RAW = 1 << 10;
        const BRANCH_STACK = 1 << 11;
        const REGS_USER = 1 << 12;
        const STACK_USER = 1 << 13;
        const IDENTIFIER = 1 << 16;
    }

    /// The fields of a counter reading.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct ReadFormat: u64 {
        const TOTAL_TIME_ENABLED = 1 << 0;
        const TOTAL_TIME_RUNNING = 1 << 1;
        const ID = 1 << 2;
        const GROUP = 1 << 3;
        const LOST = 1 << 4;
    }

    /// The attribute's bit field.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct AttrFlags: u64 {
        const DISABLED = 1 << 0;
        const INHERIT = 1 << 1;
        const PINNED = 1 << 2;
        const EXCLUSIVE = 1 << 3;
        const EXCLUDE_USER = 1 << 4;
        const EXCLUDE_KERNEL = 1 << 5;
        const EXCLUDE_HV = 1 << 6;
        const EXCLUDE_IDLE = 1 << 7;
        const MMAP = 1 << 8;
        const COMM = 1 << 9;
        const FREQ = 1 << 10;
        const INHERIT_STAT = 1 << 11;
        const ENABLE_ON_EXEC = 1 << 12;
        const TASK = 1 << 13;
        const WATERMARK = 1 << 14;
        const PRECISE_IP = 3 << 15;
        const MMAP_DATA = 1 << 17;
        const SAMPLE_ID_ALL = 1 << 18;
        const EXCLUDE_HOST = 1 << 19;
        const EXCLUDE_GUEST = 1 << 20;
        const EXCLUDE_CALLCHAIN_KERNEL = 1 << 21;
        const EXCLUDE_CALLCHAIN_USER = 1 << 22;
        const MMAP2 = 1 << 23;
        const COMM_EXEC = 1 << 24;
        const USE_CLOCKID = 1 << 25;
        const CONTEXT_SWITCH = 1 << 26;
    }
}

/// The kernel's `perf_event_attr`, laid out so that it can be handed to the kernel as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Attr {
    /// The kernel's `type`: which PMU counts the event.
    pub kind: u32,
    /// The size of this structure in the version that wrote it.
    pub size: u32,
    pub config: u64,
    /// Events between samples, or with [`AttrFlags::FREQ`], samples a second.
    pub sample_period: u64,
    pub sample_type: SampleType,
    pub read_format: ReadFormat,
    pub flags: AttrFlags,
    /// Samples between wake-ups, or with [`AttrFlags::WATERMARK`], bytes.
    pub wakeup: u32,
    pub bp_type: u32,
    pub config1: u64,
    pub config2: u64,
    pub branch_sample_type: u64,
    pub sample_regs_user: u64,
    pub sample_stack_user: u32,
    pub clockid: i32,
    pub sample_regs_intr: u64,
    pub aux_watermark: u32,
    pub sample_max_stack: u16,
    pub reserved: u16,
    pub aux_sample_size: u32,
    pub aux_action: u32,
    pub sig_data: u64,
    pub config3: u64,
}

const _: () = assert!(size_of::<Attr>() == Attr::SIZE);

/// Lists the fields once, in file order, for both directions of the conversion.
macro_rules! convert_fields {
    ($($field:ident: $int:ty $(as $flags:ty)?),* $(,)?) => {
        /// Reads an attribute of any age: missing fields are zero, and newer ones are ignored.
        pub fn from_bytes(bytes: &[u8]) -> Attr {
            let mut whole = [0; Attr::SIZE];
            let known = bytes.len().min(Attr::SIZE);
            whole[..known].copy_from_slice(&bytes[..known]);
            Attr { $($field: {
                let at = std::mem::offset_of!(Attr, $field);
                let value = <$int>::from_le_bytes(std::array::from_fn(|i| whole[at + i]));
                $(let value = <$flags>::from_bits_retain(value);)?
                value
            }),* }
        }

        /// The attribute as a file holds it.
        pub fn to_bytes(self) -> [u8; Attr::SIZE] {
            let mut whole = [0; Attr::SIZE];
            $(
                let value = self.$field;
                $(let value = <$flags>::bits(&value);)?
                whole[std::mem::offset_of!(Attr, $field)..][..size_of::<$int>()]
                    .copy_from_slice(&value.to_le_bytes());
            )*
            whole
        }
    };
}

/// An event, and the ids that the kernel gave its file descriptors.
#[derive(Clone, Debug, Default)]
pub struct Event {
    pub attr: Attr,
    pub ids: Vec<u64>,
}

/// Linux perf refuses attributes longer than its own, so newer fields that are 0 are left out.
pub(super) fn shortest_attr_size(events: &[Event]) -> usize {
    let is_enough = |&size: &usize| {
        events.iter().all(|event| event.attr.to_bytes()[size..].iter().all(|&byte| byte == 0))
    };
    [112, 120, 128].into_iter().find(is_enough).unwrap_or(Attr::SIZE)
}

impl Attr {
    /// The size of the newest layout that we know.
    pub const SIZE: usize = 136;

    convert_fields! {
        kind: u32, size: u32, config: u64, sample_period: u64, sample_type: u64 as SampleType,
        read_format: u64 as ReadFormat, flags: u64 as AttrFlags, wakeup: u32, bp_type: u32,
        config1: u64, config2: u64, branch_sample_type: u64, sample_regs_user: u64,
        sample_stack_user: u32, clockid: i32, sample_regs_intr: u64, aux_watermark: u32,
        sample_max_stack: u16, reserved: u16, aux_sample_size: u32, aux_action: u32,
        sig_data: u64, config3: u64,
    }

    /// Whether all of `flags` are set.
    pub fn has(&self, flags: AttrFlags) -> bool {
        self.flags.contains(flags)
    }

    /// Whether its records are timed by `CLOCK_MONOTONIC`, as the code that JITs log is.
    pub fn is_monotonic(&self) -> bool {
        self.has(AttrFlags::USE_CLOCKID) && self.clockid == 1
    }

    /// How much skid a sample may have, from 0 (any) to 3 (none).
    pub fn precise_ip(&self) -> u8 {
        ((self.flags & AttrFlags::PRECISE_IP).bits() >> 15) as u8
    }

    /// Sets the two `precise_ip` bits of the flags.
    pub fn set_precise_ip(&mut self, level: u8) {
        self.flags.remove(AttrFlags::PRECISE_IP);
        self.flags |= AttrFlags::from_bits_retain(u64::from(level & 3) << 15);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_survives_a_round_trip() {
        let bytes: [u8; Attr::SIZE] = std::array::from_fn(|i| i as u8 + 1);
        assert_eq!(Attr::from_bytes(&bytes).to_bytes(), bytes);
    }

    #[test]
    fn fields_that_an_old_writer_lacked_are_zero() {
        let attr = Attr::from_bytes(&[0xff; 64]);
        assert_eq!((attr.config1, attr.config2), (u64::MAX, 0));
    }
}
