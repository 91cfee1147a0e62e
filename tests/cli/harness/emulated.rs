//! A program's every instruction, as QEMU ran it, and the ETM trace that hardware would have made.

use std::collections::BTreeMap;
use std::path::Path;

use regex::Regex;

use super::{Scratch, Skip, tool};

#[derive(Clone, Copy)]
pub struct Step {
    pub address: u64,
    size: u64,
    is_thumb: bool,
    /// Whether a trace has a bit for it.
    is_waypoint: bool,
    is_direct: bool,
    /// Where it went, if not to the next instruction.
    jump: Option<u64>,
}

pub struct Emulated {
    pub path: String,
    /// Where the file's start is mapped.
    pub base: u64,
    pub steps: Vec<Step>,
    is_64_bit: bool,
}

impl Emulated {
    /// Builds `branchy.c` as `name`, and runs it.
    pub fn arm64(scratch: &Scratch, name: &str, flags: &str) -> Result<Emulated, Skip> {
        Emulated::run(scratch, name, flags, true)
    }

    /// The C library is Thumb code, whatever `flags` say.
    pub fn arm(scratch: &Scratch, name: &str, flags: &str) -> Result<Emulated, Skip> {
        Emulated::run(scratch, name, flags, false)
    }

    fn run(scratch: &Scratch, name: &str, flags: &str, is_64_bit: bool) -> Result<Emulated, Skip> {
        let (target, qemu, base) = match is_64_bit {
            true => ("aarch64-linux-gnu", "qemu-aarch64", 0x40_0000),
            false => ("arm-linux-gnueabihf", "qemu-arm", 0x1_0000),
        };
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/branchy.c");
        let build = format!("-static {flags} '{}' -o {name}", source.display());
        scratch.exec(tool(&format!("{target}-gcc"))?, &build).ok();
        let listing = scratch.exec(tool(&format!("{target}-objdump"))?, &format!("-d {name}")).ok();
        let listing: BTreeMap<u64, &str> = listing
            .lines()
            .filter_map(|line| line.split_once(":\t"))
            .filter_map(|(address, rest)| Some((hex(address.trim())?, rest)))
            .collect();
        let mut emulator = scratch.command(tool(qemu)?, &format!("-d exec,nochain -D log {name}"));
        // The two names are those of older and newer versions.
        emulator.env_clear().envs([("QEMU_SINGLESTEP", "1"), ("QEMU_ONE_INSN_PER_TB", "1")]);
        assert!(emulator.status().unwrap().success());
        let log = String::from_utf8(scratch.read("log")).unwrap();
        let addresses: Vec<u64> = log.lines().filter_map(|it| hex(it.split('/').nth(1)?)).collect();

        let waypoint = Regex::new(
            r"^((b|bl|blx|bx|br|blr|ret|cbn?z|tbn?z|tb[bh]|isb)\.?(eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?(\.[nw])?(\t|$)|\S+\t(pc,|.*pc\}))",
        )
        .unwrap();
        let mut known = BTreeMap::new();
        let step = |pair: &[u64]| {
            let step = *known.entry(pair[0]).or_insert_with(|| {
                let (code, text) = listing[&pair[0]].split_once('\t').unwrap();
                Step {
                    address: pair[0],
                    size: code.replace(' ', "").len() as u64 / 2,
                    is_thumb: code.find(' ') == Some(4),
                    is_waypoint: waypoint.is_match(text),
                    is_direct: text.split(['@', ';']).next().unwrap().contains('<'),
                    jump: None,
                }
            });
            Step { jump: Some(pair[1]).filter(|&next| next != step.address + step.size), ..step }
        };
        let steps = addresses.windows(2).map(step).collect();
        let path = scratch.path(name).display().to_string();
        let mut run = Emulated { path, base, steps, is_64_bit };
        run.truncate(usize::MAX);
        Ok(run)
    }

    /// Keeps at most `len` steps, of which the last is a waypoint.
    pub fn truncate(&mut self, len: usize) {
        let last = self.steps.iter().take(len).rposition(|step| step.is_waypoint).unwrap();
        self.steps.truncate(last + 1);
    }

    pub fn ranges(&self) -> impl Iterator<Item = &[Step]> {
        self.steps.split_inclusive(|step| step.is_waypoint)
    }

    /// The unframed trace of thread `tid`.
    pub fn trace(&self, tid: u32) -> Vec<u8> {
        const SYNC_INFO_AND_ON: &[u8] = b"\0\0\0\0\0\0\0\0\0\0\0\x80\x01\0\x04";
        let address = |header: u8, step: &Step| {
            let mut bytes = step.address.to_le_bytes();
            bytes[0] = (step.address >> if step.is_thumb { 1 } else { 2 }) as u8 & 0x7f;
            bytes[1] = if step.is_thumb { bytes[1] } else { bytes[1] >> 1 };
            [&[header + u8::from(step.is_thumb)][..], &bytes].concat()
        };
        let context = [0xa0 | u8::from(self.is_64_bit) << 4];
        let mut trace =
            [SYNC_INFO_AND_ON, &address(0x85, &self.steps[0]), &context, &tid.to_le_bytes()]
                .concat();
        for (index, step) in self.steps.iter().enumerate() {
            assert!(step.is_waypoint || step.jump.is_none(), "{:x} is a branch", step.address);
            trace.extend(step.is_waypoint.then_some(0xf6 | u8::from(step.jump.is_some())));
            if let Some(next) =
                self.steps.get(index + 1).filter(|_| step.jump.is_some() && !step.is_direct)
            {
                trace.extend(address(0x9d, next));
            }
        }
        trace
    }

    /// What `--output bolt` should say of `runs` such runs, but for the comments.
    pub fn bolt(&self, runs: u64) -> String {
        let (mut ranges, mut jumps) = (BTreeMap::new(), BTreeMap::new());
        for range in self.ranges() {
            let last = range[range.len() - 1];
            *ranges.entry((range[0].address, last.address)).or_insert(0) += runs;
            if let Some(target) = last.jump {
                *jumps
                    .entry((last.address, if last.is_direct { target } else { 0 }))
                    .or_insert(0) += runs;
            }
        }
        let ranges = ranges.iter().map(|((first, last), n)| format!("F {first:x} {last:x} {n}\n"));
        ranges
            .chain(jumps.iter().map(|((from, to), n)| format!("B {from:x} {to:x} {n} 0\n")))
            .collect()
    }
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

/// The traces of CPUs 0, 1 and so on, in frames that take turns.
pub fn framed(traces: &[Vec<u8>]) -> Vec<u8> {
    const TRACE_ON: u8 = 4;
    let mut frames = Vec::new();
    for start in (0..traces.iter().map(Vec::len).max().unwrap()).step_by(14) {
        for (cpu, trace) in (0..).zip(traces).filter(|(_, trace)| start < trace.len()) {
            let mut frame = [0; 16];
            frame[0] = (0x10 + 2 * cpu) << 1 | 1;
            for at in 1..15 {
                let byte = trace.get(start + at - 1).copied().unwrap_or(TRACE_ON);
                let moved = byte & u8::from(at % 2 == 0);
                frame[at] = byte - moved;
                frame[15] |= moved << (at / 2);
            }
            frames.extend(frame);
        }
    }
    frames
}

/// The output of `inject FLAGS --output bolt`, but for the comments.
#[track_caller]
pub fn bolt(scratch: &Scratch, flags: &str) -> String {
    let text = scratch.ok(&format!("inject {flags} --output bolt -o /dev/stdout"));
    text.split_inclusive('\n').filter(|line| !line.starts_with("//")).collect()
}
