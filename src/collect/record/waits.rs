//! Synthesizes the switch-out of threads that are already blocked when `--trace-offcpu` starts.

use std::collections::BTreeMap;

use crate::base::arch::Arch;
use crate::base::bytes::Put;
use crate::collect::{EventSet, Targets};
use crate::events::Format;
use crate::formats::perfdata::{
    Attr, AttrFlags, CpuMode, RecordHeader, SampleId, SampleType, context, encode, kind,
};
use crate::sys::procfs;

/// Stands for each register that `/proc` does not show. It is no address, so a caller that only
/// such a register leads to is cut off. Zero would pass for the end of the stack.
const UNKNOWN_REGISTER: u64 = 1;

/// The sample and the switch record with which a thread would have left the CPU, or its exit.
pub struct Wait {
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    /// When the events were enabled. The kernel reports any switch-out since.
    pub sampling_start: u64,
    pub records: Vec<u8>,
}

/// Threads, with their process and how often they had left the CPU before sampling started.
pub struct Threads(BTreeMap<u32, (u32, u64)>);

impl Threads {
    /// Those of `targets`, and of the `known` threads, which include the targets' children.
    pub fn of(targets: &Targets, known: impl Iterator<Item = u32>) -> Threads {
        let thread = |tid| Some((tid, (procfs::process_of(tid)?, procfs::switch_count(tid)?)));
        Threads(targets.threads().into_iter().chain(known).filter_map(thread).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, u32, u64)> {
        self.0.iter().map(|(&tid, &(pid, switches))| (pid, tid, switches))
    }
}

pub struct Waits {
    arch: Arch,
    attr: Attr,
    /// The place of `sched:sched_switch` among the events.
    event: usize,
    format: Option<Format>,
    has_switch_records: bool,
}

impl Waits {
    pub fn new(arch: Arch, set: &EventSet, event: usize) -> Option<Waits> {
        let sched_switch = set.events().nth(event)?;
        let formats = super::metadata::tracing_data(&[sched_switch]).ok().flatten();
        let format = formats.and_then(|it| it.format(sched_switch.attr.config));
        let has_switch_records = set.events().any(|it| it.attr.has(AttrFlags::CONTEXT_SWITCH));
        Some(Waits { arch, attr: sched_switch.attr, event, format, has_switch_records })
    }

    /// The wait of a thread, if it is blocked. `start` is when the events were enabled, before
    /// which the thread had left the CPU `switches` times.
    pub fn find(
        &self,
        set: &EventSet,
        (pid, tid, switches): (u32, u32, u64),
        start: u64,
        now: impl Fn() -> u64,
    ) -> Option<Wait> {
        let switches_before = procfs::switch_count(tid)?;
        let blocked = procfs::blocked(tid).filter(|_| pid != std::process::id())?;
        let on_cpu = |event| set.fds().iter().find(|it| it.event == event && it.cpu == blocked.cpu);
        let (sched_switch, clock) = (on_cpu(self.event)?, on_cpu(0)?);
        let place = procfs::blocked_at(tid);
        let mut stack = vec![0; self.attr.sample_stack_user as usize];
        let len = place.map_or(0, |(sp, _)| procfs::read_some_memory(tid, sp, &mut stack));
        let seen_at = now();
        // If it ran meanwhile, the kernel has recorded that, and the copy may be torn.
        procfs::blocked(tid).filter(|_| procfs::switch_count(tid) == Some(switches_before))?;

        let time = if switches == switches_before { start } else { seen_at };
        let id = SampleId { pid, tid, time, cpu: blocked.cpu, ..SampleId::default() };
        let fields = self.fields(tid, blocked.is_interruptible);
        let mut records =
            self.sample(&SampleId { id: sched_switch.id, ..id }, &fields, place, &stack[..len]);
        if self.has_switch_records {
            let (mut switch, is_cpu_wide) = (Vec::new(), clock.scope.is_per_cpu());
            encode::switch_out(
                &mut switch,
                is_cpu_wide,
                &self.attr,
                &SampleId { id: clock.id, ..id },
            );
            records.extend(switch);
        }
        Some(Wait { pid, tid, time, sampling_start: start, records })
    }

    /// The exit of a thread that ended while the events were off, before `start`.
    pub fn exit(&self, set: &EventSet, pid: u32, tid: u32, start: u64) -> Wait {
        let id = SampleId { pid, tid, time: start, id: set.fds()[0].id, ..SampleId::default() };
        let mut records = Vec::new();
        encode::exit(&mut records, &self.attr, &id);
        Wait { pid, tid, time: start, sampling_start: start, records }
    }

    /// The tracepoint's raw data. Those of the next thread stay zero.
    fn fields(&self, tid: u32, is_interruptible: bool) -> Vec<u8> {
        const USUAL_SIZE: usize = 64;
        let fields = self.format.as_ref().map_or(&[][..], |format| &format.fields);
        let size = fields.iter().map(|it| it.offset + it.size()).max().unwrap_or(USUAL_SIZE);
        // With its 32-bit length, it fills whole words.
        let mut raw = vec![0; (size + 4).next_multiple_of(8) - 4];
        for field in fields.iter().filter(|field| !field.is_dynamic) {
            let value = match field.name.as_str() {
                "common_type" => self.attr.config.to_le_bytes().into(),
                "common_pid" | "prev_pid" => tid.to_le_bytes().into(),
                "prev_comm" => procfs::comm(tid).unwrap_or_default().into(),
                "prev_state" => vec![if is_interruptible { 1 } else { 2 }],
                _ => Vec::new(),
            };
            let len = value.len().min(field.size());
            raw[field.offset..][..len].copy_from_slice(&value[..len]);
        }
        raw
    }

    /// `place` is the thread's user stack pointer and address, if we may know them.
    fn sample(
        &self,
        id: &SampleId,
        raw: &[u8],
        place: Option<(u64, u64)>,
        stack: &[u8],
    ) -> Vec<u8> {
        let has = |field| self.attr.sample_type.contains(field);
        let pc = place.map_or(0, |(_, pc)| pc);
        let mut out = vec![0; RecordHeader::SIZE];
        let thread = u64::from(id.pid) | u64::from(id.tid) << 32;
        [pc, thread, id.time, id.id, id.cpu.into(), 1].into_iter().for_each(|it| out.put_u64(it));
        if has(SampleType::CALLCHAIN) {
            // The unwinder adds the user frames, if it is to run.
            let chain = if has(SampleType::STACK_USER) { &[][..] } else { &[context::USER, pc] };
            out.put_u64(chain.len() as u64);
            chain.iter().for_each(|&address| out.put_u64(address));
        }
        if has(SampleType::RAW) {
            out.put_u32(raw.len() as u32);
            out.extend_from_slice(raw);
        }
        if has(SampleType::BRANCH_STACK) {
            out.put_u64(0);
        }
        if has(SampleType::STACK_USER) {
            match place {
                Some((sp, pc)) => self.put_registers(&mut out, sp, pc),
                None => out.put_u64(0),
            }
            let len = stack.len().min(encode::MAX_RECORD_SIZE - out.len() - 16) & !7;
            out.put_u64(len as u64);
            if len > 0 {
                out.extend_from_slice(&stack[..len]);
                out.put_u64(len as u64);
            }
        }
        let header =
            RecordHeader { kind: kind::SAMPLE, misc: CpuMode::USER.0, size: out.len() as u32 };
        out[..RecordHeader::SIZE].copy_from_slice(&header.encode());
        out
    }

    fn put_registers(&self, out: &mut Vec<u8>, sp: u64, pc: u64) {
        let is_64_bit = u32::try_from(sp).is_err();
        // By perf's numbers. A 64-bit kernel gives a 32-bit process's pc in both places.
        let (sp_number, pc_numbers) = match self.arch.with_width(is_64_bit) {
            Arch::X86 | Arch::X86_64 => (7, [8, 8]),
            Arch::Arm => (13, [15, 32]),
            Arch::Arm64 => (31, [32, 32]),
            Arch::Riscv64 => (2, [0, 0]),
        };
        out.put_u64(1 + u64::from(is_64_bit));
        for number in (0..64).filter(|number| self.attr.sample_regs_user >> number & 1 == 1) {
            out.put_u64(match number {
                _ if number == sp_number => sp,
                _ if pc_numbers.contains(&number) => pc,
                _ => UNKNOWN_REGISTER,
            });
        }
    }
}
