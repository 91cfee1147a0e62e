//! The fields of one record as text.

use std::io::{self, Write};

use anyhow::Result;

use super::extension;
use super::line::Line;
use crate::base::arch::Arch;
use crate::base::bytes::{Buffer, Cursor, Words};
use crate::base::text::cat;

use crate::events::TracingData;
use crate::formats::perfdata::{
    FileKind, Mmap, RawRecord, ReadFormat, Record, RecordHeader, Registers, Sample, SampleId,
    SampleType, StackCopy, UnwindingResult, kind,
};

pub(super) fn kind_name(kind: FileKind) -> &'static str {
    [
        "dso_kernel",
        "dso_kernel_module",
        "dso_elf_file",
        "dso_dex_file",
        "dso_symbol_map_file",
        "unknown",
    ][kind as usize]
}

fn record_name(number: u32) -> Option<&'static str> {
    const OF_KERNEL: [&str; 11] = [
        "mmap",
        "lost",
        "comm",
        "exit",
        "throttle",
        "unthrottle",
        "fork",
        "read",
        "sample",
        "mmap2",
        "aux",
    ];
    Some(match number {
        kind::MMAP..=kind::AUX => OF_KERNEL[number as usize - 1],
        kind::SWITCH => "switch",
        kind::SWITCH_CPU_WIDE => "switch_cpu_wide",
        kind::PERF_TRACING_DATA | kind::TRACING_DATA => "tracing_data",
        kind::BUILD_ID => "build_id",
        kind::AUXTRACE_INFO => "auxtrace_info",
        kind::AUXTRACE => "auxtrace",
        kind::KERNEL_SYMBOL => "kernel_symbol",
        kind::DSO => "dso",
        kind::SYMBOL => "symbol",
        kind::EVENT_ID => "event_id",
        kind::CALLCHAIN => "callchain",
        kind::UNWINDING_RESULT => "unwinding_result",
        kind::DEBUG => "debug",
        kind::HEAP => "heap",
        _ => return None,
    })
}

#[inline(always)]
pub(super) fn print_header(header: RecordHeader, name: &str, out: &mut Buffer) {
    out.text("record ", name).decimal(": type ", header.kind).hex(", misc ", header.misc);
    out.decimal(", size ", header.size).end_line();
}

/// A sample's fields are for [`print_sample`].
pub(super) fn print(raw: &RawRecord, record: &Record, arch: Arch, out: &mut Buffer) -> Result<()> {
    let header = raw.header;
    let name = match record {
        Record::Extension(extension) => Some(extension::name(extension)),
        _ => record_name(header.kind),
    };
    match name {
        Some(name) => print_header(header, name, out),
        None => print_header(header, &format!("unknown({})", header.kind), out),
    }
    match *record {
        Record::Sample(_) | Record::Other => return Ok(()),
        Record::Mmap(ref mmap) => print_mmap(mmap, out),
        Record::Comm { pid, tid, name } => {
            out.decimal("  pid ", pid).decimal(", tid ", tid).text(", comm ", name).end_line()
        }
        Record::Fork(task) | Record::Exit(task) => {
            writeln!(
                out,
                "  pid {}, ppid {}, tid {}, ptid {}",
                task.pid, task.parent_pid, task.tid, task.parent_tid
            )?;
        }
        Record::Lost { id, count } => writeln!(out, "  id {id}, lost {count}")?,
        Record::Switch { other: None, .. } => {}
        Record::Switch { is_out, other: Some((pid, tid)), .. } => {
            writeln!(out, "  {0}_pid {pid}, {0}_tid {tid}", if is_out { "next" } else { "prev" })?;
        }
        Record::Aux { offset, size, flags } => {
            writeln!(out, "  aux_offset {offset}\n  aux_size {size}\n  flags {flags:#x}")?
        }
        Record::AuxTraceInfo(body) => print_trace_units(Cursor(body), out)?,
        Record::AuxTrace { size, offset, index, tid, cpu } => {
            writeln!(
                out,
                "  aux_size {size}\n  offset {offset}\n  idx {index}\n  tid {tid}\n  cpu {cpu}"
            )?;
            writeln!(out, "  location.file_offset {}", raw.offset + u64::from(header.size))?;
        }
        Record::KernelSymbols(list) => out.text("  kallsyms: ", list).end_line(),
        Record::Dso { kind, id, min_vaddr, path } => {
            writeln!(out, "  dso_type: {}({})\n  dso_id: {id}", kind_name(kind), kind as u32)?;
            out.hex("  min_vaddr: ", min_vaddr).text("\n  dso_name: ", path).end_line();
        }
        Record::Symbol { start, len, dso, name } => {
            out.text("  name: ", name).hex("\n  addr: ", start).hex("\n  len: ", len);
            out.decimal("\n  dso_id: ", dso).end_line();
        }
        Record::EventIds(pairs) => {
            writeln!(out, "  count: {}", pairs.len() / 2)?;
            for (index, word) in pairs.iter().enumerate() {
                writeln!(out, "  {}[{}]: {word}", ["attr_id", "event_id"][index % 2], index / 2)?;
            }
        }
        Record::JoinedChain(ref chain) => {
            const STAGES: [&str; 4] =
                ["ORIGINAL_OFFLINE", "ORIGINAL_REMOTE", "JOINED_OFFLINE", "JOINED_REMOTE"];
            let stage = STAGES.get(chain.stage as usize).unwrap_or(&"");
            writeln!(out, "  pid {}\n  tid {}\n  chain_type {stage}", chain.pid, chain.tid)?;
            writeln!(out, "  time {}\n  ip_nr {}", chain.time, chain.ips.len())?;
            for (ip, sp) in chain.ips.iter().zip(chain.sps.iter()) {
                writeln!(out, "    ip {ip:#x}, sp {sp:#x}")?;
            }
        }
        Record::UnwindingResult(ref result) => print_unwinding_result(result, arch, out)?,
        Record::TracingData(data) => print_tracing_data(&TracingData::parse(data)?, out)?,
        Record::Extension(ref it) => extension::print(it, out)?,
        Record::Debug(message) => out.text("  s ", message).end_line(),
    }
    if header.kind < kind::FIRST_OF_PERF {
        print_sample_id(&raw.sample_id()?, SampleId::fields(raw.attr), out)?;
    }
    Ok(())
}

/// Prints a line if any of `$field` is in `$present`.
macro_rules! line_if {
    ($present:expr, $field:expr, $out:expr, $($format:tt)*) => {
        if $present.intersects($field) {
            writeln!($out, $($format)*)?;
        }
    };
}

fn print_sample_id(id: &SampleId, present: SampleType, out: &mut Buffer) -> io::Result<()> {
    use SampleType as S;
    if present.contains(S::TID) {
        out.decimal("  sample_id: pid ", id.pid).decimal(", tid ", id.tid).end_line();
    }
    if present.contains(S::TIME) {
        out.decimal("  sample_id: time ", id.time as i64).end_line();
    }
    if present.intersects(S::ID | S::IDENTIFIER) {
        out.decimal("  sample_id: id ", id.id as i64).end_line();
    }
    line_if!(present, S::STREAM_ID, out, "  sample_id: stream_id {}", id.stream_id as i64);
    if present.contains(S::CPU) {
        out.decimal("  sample_id: cpu ", id.cpu).decimal(", res ", id.cpu_reserved).end_line();
    }
    Ok(())
}

pub(super) fn print_sample(
    raw: &RawRecord,
    sample: &Sample,
    arch: Arch,
    out: &mut Buffer,
) -> io::Result<()> {
    use SampleType as S;
    let present = raw.attr.sample_type;
    out.hex("  sample_type: ", present.bits()).end_line();
    if present.contains(S::IP) {
        out.hex("  ip ", sample.ip).end_line();
    }
    if present.contains(S::TID) {
        out.decimal("  pid ", sample.pid).decimal(", tid ", sample.tid).end_line();
    }
    if present.contains(S::TIME) {
        out.decimal("  time ", sample.time as i64).end_line();
    }
    line_if!(present, S::ADDR, out, "  addr {:#x}", sample.addr);
    if present.intersects(S::ID | S::IDENTIFIER) {
        out.decimal("  id ", sample.id as i64).end_line();
    }
    line_if!(present, S::STREAM_ID, out, "  stream_id {}", sample.stream_id as i64);
    if present.contains(S::CPU) {
        out.decimal("  cpu ", sample.cpu).decimal(", res ", sample.cpu_reserved).end_line();
    }
    if present.contains(S::PERIOD) {
        out.decimal("  period ", sample.period as i64).end_line();
    }
    if present.contains(S::READ) {
        let (counters, format) = (sample.counters, raw.attr.read_format);
        writeln!(out, "  read nr={}", counters.len())?;
        line_if!(
            format,
            ReadFormat::TOTAL_TIME_ENABLED,
            out,
            "    time_enabled {}",
            counters.time_enabled
        );
        line_if!(
            format,
            ReadFormat::TOTAL_TIME_RUNNING,
            out,
            "    time_running {}",
            counters.time_running
        );
        for (index, (count, id)) in counters.iter().enumerate() {
            writeln!(out, "    count[{index}] {count}")?;
            id.iter().try_for_each(|id| writeln!(out, "    id[{index}] {id}"))?;
        }
    }
    if present.contains(S::CALLCHAIN) {
        out.decimal("  callchain nr=", sample.callchain.len() as u64).end_line();
    }
    for address in sample.callchain.iter() {
        out.hex("    ", address).end_line();
    }
    line_if!(present, S::RAW, out, "  raw size={}", sample.raw.len());
    for word in sample.raw.as_chunks().0.iter().copied().map(u32::from_le_bytes) {
        writeln!(out, "    {word:#010x} ({word})")?;
    }
    line_if!(present, S::BRANCH_STACK, out, "  branch_stack nr={}", sample.branches().len());
    for branch in sample.branches() {
        writeln!(
            out,
            "    from {:#x}, to {:#x}, flags {:#x}",
            branch.from, branch.to, branch.flags
        )?;
    }
    if present.contains(S::REGS_USER) {
        print_registers(sample.registers, arch, out)?;
    }
    if present.contains(S::STACK_USER) {
        print_stack(sample.stack, out)?;
    }
    Ok(())
}

/// Upstream leaves the fields for these and for the stack in every sample that it has unwound.
#[inline(always)]
fn print_registers(registers: Registers, kernel: Arch, out: &mut Buffer) -> io::Result<()> {
    out.decimal("  user regs: abi=", registers.abi).end_line();
    if registers.values.is_empty() { Ok(()) } else { print_values(registers, kernel, out) }
}

fn print_values(registers: Registers, kernel: Arch, out: &mut Buffer) -> io::Result<()> {
    const ARM_PC: u32 = 15;
    const ARM64_PC: u32 = 32;
    let arch = kernel.with_width(registers.is_64_bit());
    // A 64-bit kernel leaves a 32-bit process's pc where its own would be.
    let moved_pc = registers.iter().find(|&(index, _)| index == ARM64_PC && arch == Arch::Arm);
    for (index, value) in registers.iter() {
        let value = moved_pc.filter(|_| index == ARM_PC).map_or(value, |(_, pc)| pc);
        writeln!(out, "    reg ({}) {value:#018x}", arch.register_name(index))?;
    }
    Ok(())
}

#[inline(always)]
fn print_stack(stack: StackCopy, out: &mut Buffer) -> io::Result<()> {
    out.decimal("  user stack: size ", stack.bytes.len() as u64);
    out.decimal(" dyn_size ", stack.filled).end_line();
    for line in Words::new(stack.bytes).as_bytes().chunks(32) {
        out.put(b"    ");
        Words::new(line).iter().try_for_each(|word| write!(out, " {word:016x}"))?;
        out.end_line();
    }
    out.end_line();
    Ok(())
}

fn print_mmap(mmap: &Mmap, out: &mut Buffer) {
    out.decimal("  pid ", mmap.pid).decimal(", tid ", mmap.tid);
    out.hex(", addr ", mmap.start).hex(", len ", mmap.len).hex("\n  pgoff ", mmap.file_offset);
    if mmap.is_mmap2 {
        out.decimal(", maj ", mmap.major).decimal(", min ", mmap.minor);
        out.decimal(", ino ", mmap.inode as i64)
            .decimal(", ino_generation ", mmap.inode_generation);
        out.decimal("\n  prot ", mmap.prot).decimal(", flags ", mmap.flags);
    }
    out.text(", filename ", mmap.path).end_line();
}

fn print_unwinding_result(
    result: &UnwindingResult,
    arch: Arch,
    out: &mut Buffer,
) -> io::Result<()> {
    writeln!(out, "  time {}\n  used_time {}", result.time, result.used_time)?;
    writeln!(out, "  error_code {}\n  error_addr {:#x}", result.error_code, result.error_addr)?;
    writeln!(out, "  stack_start {:#x}\n  stack_end {:#x}", result.stack_start, result.stack_end)?;
    if result.registers.mask != 0 {
        print_registers(result.registers, arch, out)?;
    }
    if !result.stack.bytes.is_empty() {
        print_stack(result.stack, out)?;
    }
    if !result.ips.is_empty() {
        writeln!(out, "  callchain length={}:", result.ips.len())?;
    }
    for (number, (ip, sp)) in (1..).zip(result.ips.iter().zip(result.sps.iter())) {
        writeln!(out, "    ip_{number}: {ip:#x}\n    sp_{number}: {sp:#x}")?;
    }
    Ok(())
}

/// The registers of each CPU's CoreSight trace unit. Of other tracers, only the type is known.
fn print_trace_units(mut f: Cursor, out: &mut Buffer) -> Result<()> {
    const CORESIGHT: u32 = 3;
    const ETE_MAGIC: u64 = 0x5050_5050_5050_5050;
    const REGISTERS: [&str; 8] =
        ["configr", "traceidr", "idr0", "idr1", "idr2", "idr8", "authstatus", "devarch"];
    let (tracer, _reserved) = (f.u32()?, f.u32()?);
    writeln!(out, "  aux_type {tracer}")?;
    if tracer != CORESIGHT {
        return Ok(());
    }
    let (version, cpu_count, pmu_type, snapshot) = (f.u64()?, f.u32()?, f.u32()?, f.u64()?);
    writeln!(
        out,
        "  version {version}\n  nr_cpu {cpu_count}\n  pmu_type {pmu_type}\n  snapshot {snapshot}"
    )?;
    if version != 1 {
        return Ok(());
    }
    for _ in 0..cpu_count {
        let magic = f.u64()?;
        writeln!(out, "    magic {magic:#x}\n    cpu {}\n    nrtrcparams {}", f.u64()?, f.u64()?)?;
        for name in &REGISTERS[..if magic == ETE_MAGIC { 8 } else { 7 }] {
            writeln!(out, "    trc{name} {:#x}", f.u64()?)?;
        }
    }
    Ok(())
}

fn print_tracing_data(data: &TracingData, out: &mut Buffer) -> io::Result<()> {
    writeln!(out, "  tracing data:\n    magic: 0x17 0x8 0x44 tracing")?;
    writeln!(out, "    version: {}\n    endian: {}", data.version, data.endian)?;
    let mut file =
        |title: &str, text: &[u8]| out.write_all(&cat!["    ", title, ":\n", text, "\n\n"]);
    file("header_page", &data.header_page)?;
    file("header_event", &data.header_event)?;
    for (number, format) in (1..).zip(&data.ftrace_formats) {
        file(&format!("ftrace format file {number}/{}", data.ftrace_formats.len()), format)?;
    }
    for (number, (system, format)) in (1..).zip(&data.event_formats) {
        file(&format!("event format file {number}/{} {system}", data.event_formats.len()), format)?;
    }
    file("kallsyms", &data.kallsyms)?;
    file("printk_formats", &data.printk_formats)
}
