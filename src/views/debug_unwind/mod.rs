//! Looking into broken call chains: printing what a recorder kept about its failures, unwinding
//! samples once more, and cutting a recording down to the samples in question.

mod test_file;
mod totals;

use std::io::{self, Write};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;

use crate::base::arch::Arch;
use crate::base::bytes::Words;
use crate::base::text::cat;
use crate::formats::perfdata::{RawRecord, Record, Recording, Sample, SampleType, UnwindingResult};
use crate::process::{AddressSpace, Processes};
use crate::symbols::{Libraries, Mapping};
use crate::unwind::{self, Chain, Mode, Unwinder};
use totals::Totals;

pub use test_file::write_test_file;

/// Which samples to unwind once more, and how.
pub struct Replay<'a> {
    pub mode: Mode,
    /// Empty for all samples.
    pub times: &'a [u64],
    pub prints_samples: bool,
}

/// A sample, and all that is known at its time.
struct Selected<'a> {
    raw: RawRecord<'a>,
    sample: Sample<'a>,
    /// The record before it that says why the recorder could not unwind it.
    failure: Option<UnwindingResult<'a>>,
    space: &'a AddressSpace,
    libraries: &'a Libraries,
}

/// Calls `visit` with the samples at `times`, or with all if there are none.
fn select(
    recording: &Recording,
    mut libraries: Libraries,
    times: &[u64],
    mut visit: impl FnMut(Selected) -> Result<()>,
) -> Result<()> {
    let mut processes = Processes::default();
    let (mut failure_header, mut failure_bytes) = (None, Vec::new());
    let mut is_found = vec![false; times.len()];
    recording.visit(|raw| {
        match raw.parse()? {
            Record::Sample(sample) => {
                let failure = failure_header.take();
                let position = times.iter().position(|&time| time == sample.time);
                position.into_iter().for_each(|index| is_found[index] = true);
                if times.is_empty() || position.is_some() {
                    let failure =
                        failure.map(|header| RawRecord { header, bytes: &failure_bytes, ..*raw });
                    let failure = match failure.map(|raw| raw.parse()).transpose()? {
                        Some(Record::UnwindingResult(result)) => Some(result),
                        _ => None,
                    };
                    processes.map_jit_code(sample.pid, sample.time, &libraries);
                    let space = processes.space(sample.pid);
                    visit(Selected { raw: *raw, sample, failure, space, libraries: &libraries })?;
                }
            }
            Record::UnwindingResult(_) => {
                failure_header = Some(raw.header);
                raw.bytes.clone_into(&mut failure_bytes);
            }
            other => processes.apply(&other, &mut libraries),
        }
        Ok(())
    })?;
    for (time, _) in times.iter().zip(is_found).filter(|(_, is_found)| !is_found) {
        log::warn!("{} has no sample at time {time}", recording.name);
    }
    Ok(())
}

fn arch_of(recording: &Recording) -> Result<Arch> {
    recording.arch().with_context(|| {
        format!("{} is not from an architecture whose stacks can be unwound", recording.name)
    })
}

fn was_recorded_with(recording: &Recording, flag: &str) -> bool {
    recording.features.cmdline().is_some_and(|line| line.contains_str(flag))
}

/// Unwinds the stacks that the recording still has, and prints the frames.
pub fn replay(
    recording: &Recording,
    libraries: Libraries,
    replay: &Replay,
    out: &mut dyn Write,
) -> Result<()> {
    ensure!(
        recording.events.iter().any(|it| it.attr.sample_type.contains(SampleType::STACK_USER))
            || was_recorded_with(recording, "--keep-failed-unwinding-debug-info"),
        "{} has no stacks to unwind; record it with -g, and --no-unwind or \
         --keep-failed-unwinding-debug-info",
        recording.name
    );
    let arch = arch_of(recording)?;
    let mut unwinder = Unwinder::new(arch, &recording.meta, replay.mode);
    let (mut chain, mut totals) = (Chain::default(), Totals::new(replay.mode));
    select(
        recording,
        libraries,
        replay.times,
        |Selected { sample, failure, space, libraries, .. }| {
            let (registers, stack) = match failure.filter(|failure| failure.time == sample.time) {
                Some(failure) => (failure.registers, failure.stack.valid()),
                None => (sample.registers, sample.stack.valid()),
            };
            let start = Instant::now();
            let ending = unwinder.unwind(registers, stack, space, libraries, &mut chain);
            let used_time = start.elapsed().as_nanos() as u64;
            let Some(&stack_start) = chain.sps.first() else { return Ok(()) };
            totals.add(sample.tid, &mut chain, ending, used_time);
            if replay.prints_samples {
                print_result(
                    &UnwindingResult {
                        time: sample.time,
                        used_time,
                        error_code: ending.error_code(),
                        error_addr: ending.error_address(),
                        stack_start,
                        stack_end: stack_start.wrapping_add(stack.len() as u64),
                        ..UnwindingResult::default()
                    },
                    out,
                )?;
                for (number, (&ip, sp)) in (1..).zip(chain.ips.iter().zip(&chain.sps)) {
                    writeln!(out, "ip_{number}: {ip:#x}\nsp_{number}: {sp:#x}")?;
                    print_place(number, ip, space, libraries, out)?;
                }
                writeln!(out)?;
            }
            Ok(())
        },
    )?;
    Ok(totals.print(out)?)
}

/// Prints what the recorder kept about each sample that it could not unwind.
pub fn print_failures(
    recording: &Recording,
    libraries: Libraries,
    times: &[u64],
    out: &mut dyn Write,
) -> Result<()> {
    ensure!(
        was_recorded_with(recording, "--keep-failed-unwinding-"),
        "{} does not say where unwinding failed; record it with -g, and \
         --keep-failed-unwinding-result or --keep-failed-unwinding-debug-info",
        recording.name
    );
    let arch = arch_of(recording)?;
    select(recording, libraries, times, |Selected { sample, failure, space, libraries, .. }| {
        let Some(failure) = failure else { return Ok(()) };
        print_result(&UnwindingResult { time: sample.time, ..failure }, out)?;
        let mut unwound = failure.ips.iter().zip(failure.sps.iter());
        for (number, (ip, _)) in (1..).zip(sample.frames().filter(|&(_, in_kernel)| !in_kernel)) {
            writeln!(out, "ip_{number}: {ip:#x}")?;
            if let Some((ip, sp)) = unwound.next() {
                writeln!(out, "unwinding_ip_{number}: {ip:#x}\nunwinding_sp_{number}: {sp:#x}")?;
            }
            print_place(number, ip, space, libraries, out)?;
        }
        Ok(print_registers_and_stack(&failure, arch, out)?)
    })
}

fn print_result(result: &UnwindingResult, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "sample_time: {}", result.time)?;
    writeln!(out, "unwinding_used_time: {:.3} us", result.used_time as f64 / 1e3)?;
    writeln!(out, "unwinding_error_code: {}", result.error_code)?;
    writeln!(out, "unwinding_error_addr: {:#x}", result.error_addr)?;
    writeln!(out, "stack_start: {:#x}\nstack_end: {:#x}", result.stack_start, result.stack_end)
}

fn print_place(
    number: u32,
    ip: u64,
    space: &AddressSpace,
    libraries: &Libraries,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mapping @ Mapping { start, end, file_offset, library, .. } =
        space.find(ip).unwrap_or(&Mapping::UNKNOWN);
    let location = libraries.locate(mapping, ip);
    let name = location.symbol.map_or(&b"unknown"[..], |symbol| symbol.name);
    writeln!(out, "map_{number}: [{start:#x}-{end:#x}], pgoff {file_offset:#x}")?;
    out.write_all(&cat![format!("dso_{number}: "), libraries[*library].path, "\n"])?;
    writeln!(out, "vaddr_in_file_{number}: {:#x}", location.vaddr)?;
    out.write_all(&cat![format!("symbol_{number}: "), libraries.dialect.demangle_bytes(name), "\n"])
}

fn print_registers_and_stack(
    &UnwindingResult { registers, stack, .. }: &UnwindingResult,
    kernel_arch: Arch,
    out: &mut dyn Write,
) -> io::Result<()> {
    let arch = kernel_arch.with_width(registers.is_64_bit());
    for (number, value) in registers.iter() {
        // A 64-bit kernel gives a 32-bit process more registers than that has names for.
        let namer = if arch == Arch::Arm && number >= 16 { Arch::Arm64 } else { arch };
        writeln!(out, "reg_{}: {value:#x}", namer.register_name(number))?;
    }
    let mut address = unwind::stack_pointer(kernel_arch, registers).unwrap_or(0);
    for line in stack.bytes.chunks(32).map(Words::new).filter(|line| !line.is_empty()) {
        write!(out, "stack_{address:x}:")?;
        line.iter().try_for_each(|word| write!(out, " {word:016x}"))?;
        writeln!(out)?;
        address = address.wrapping_add(32);
    }
    if stack.bytes.is_empty() { Ok(()) } else { writeln!(out) }
}
